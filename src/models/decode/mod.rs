//! Making a model write: by sampling, greedily, or with a beam.

mod sample;
mod search;

// For the course's tests, which choose the random number.
#[doc(hidden)]
pub use sample::draw;
pub use sample::{Sampler, generate};
pub use search::{Hypothesis, beam_search, greedy};

use crate::autograd::Tensor;

/// A model in the middle of writing a batch of sequences. It remembers what it has been fed.
pub trait Decoder {
    /// Appends `tokens`, `i64` `[batch, time]`, and returns the next token's logits, `[batch, vocab]`.
    fn feed(&mut self, tokens: &Tensor) -> Tensor;

    /// Goes on with the sequences that `rows` names, in that order. They may repeat.
    fn select(&mut self, rows: &Tensor);
}

/// A batch of one sequence.
#[track_caller]
fn single(prompt: &[i64]) -> Tensor {
    assert!(!prompt.is_empty(), "decode: the prompt needs at least one token");
    Tensor::from_vec(prompt.to_vec(), &[1, prompt.len()])
}
