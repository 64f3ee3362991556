//! Recurrent networks, which read a sequence one step at a time and carry a state along.
//!
//! `step.rs` has the formulas, `cell.rs` their parameters, `direction.rs` the loop over time, and
//! `layers.rs` stacks such loops. The three kinds differ only in their step, and in the number of
//! gates whose weights are stacked in each matrix: 1 for an RNN, 3 for a GRU and 4 for an LSTM.

mod cell;
mod direction;
mod layers;
mod step;

// LIBRARY ONLY
pub(crate) use {direction::Recurrence, step::Step};

pub use cell::{GRUCell, LSTMCell, RNNCell, RecurrentCell};
pub use layers::{GRU, LSTM, RNN, Recurrent};
