//! RNN, GRU and LSTM: stacked layers that read whole sequences, in one direction or both.

use super::RecurrentCell;
use super::direction::run_direction;
use super::step::Step;
use crate::autograd::Tensor;
use crate::module;
use crate::nn::{Copier, Member, Members, Mode, Module, ModuleError, dropout};

/// A recurrent network over whole sequences. Use it as [`RNN`], [`GRU`] or [`LSTM`].
///
/// | Tensor | Shape |
/// |---|---|
/// | input | `[time, batch, input_size]` |
/// | output: the last layer's hidden state at each step | `[time, batch, directions × hidden_size]` |
/// | each state, where `None` is zeros | `[num_layers × directions, batch, hidden_size]` |
///
/// [`batch_first`](Self::batch_first) swaps the first two dims of the input and the output. For a
/// single sequence, all three may lack the batch dim.
///
/// ```
/// use forge::{nn, prelude::*};
///
/// let lstm = nn::LSTM::new(3, 8).num_layers(2).bidirectional(true).batch_first(true);
/// let x = Tensor::randn(&[4, 5, 3]);
/// let (output, (hidden, _cell)) = lstm.forward_padded(&x, &[5, 2, 4, 1], None);
/// assert_eq!([output.shape(), hidden.shape()], [[4, 5, 16], [4, 4, 8]]);
/// ```
#[derive(Debug)]
pub struct Recurrent<const GATES: usize> {
    mode: Mode,
    cells: Cells<GATES>,
    step: Step,
    batch_first: bool,
    dropout: f64,
}

/// A [`Recurrent`] network of [`RNNCell`](super::RNNCell)s.
pub type RNN = Recurrent<1>;
/// A [`Recurrent`] network of [`GRUCell`](super::GRUCell)s: gated recurrent units.
pub type GRU = Recurrent<3>;
/// A [`Recurrent`] network of [`LSTMCell`](super::LSTMCell)s: long short-term memory.
pub type LSTM = Recurrent<4>;

module!([const GATES: usize] Recurrent<GATES> { cells; skip step, batch_first, dropout });

/// For each layer, a cell for each direction.
#[derive(Debug)]
struct Cells<const GATES: usize>(Vec<Vec<RecurrentCell<GATES>>>);

/// The cells' parameters are listed as the network's own, such as `weight_ih_l1_reverse`.
impl<const GATES: usize> Member for Cells<GATES> {
    fn add_to<'a>(&'a self, members: &mut Members<'a>, _: &str) {
        for (layer, cells) in self.0.iter().enumerate() {
            for (cell, direction) in cells.iter().zip(["", "_reverse"]) {
                for (name, parameter) in cell.members().parameters {
                    parameter.add_to(members, &format!("{name}_l{layer}{direction}"));
                }
            }
        }
    }

    fn copy_member(&self, copier: &mut Copier) -> Result<Self, ModuleError> {
        let copy = |cells: &Vec<RecurrentCell<GATES>>| {
            cells.iter().map(|cell| cell.copy_member(copier)).collect()
        };
        self.0.iter().map(copy).collect::<Result<_, _>>().map(Cells)
    }
}

impl<const GATES: usize> Recurrent<GATES> {
    /// One layer in one direction, whose parameters are uniform within `±1 / √hidden_size`.
    #[track_caller]
    pub fn new(input_size: usize, hidden_size: usize) -> Self {
        let cells = Cells(vec![vec![RecurrentCell::new(input_size, hidden_size)]]);
        let step = Step::with_gates(GATES);
        Self { mode: Mode::default(), cells, step, batch_first: false, dropout: 0.0 }
    }

    /// Stacks layers, each reading the output of the one below. The parameters are drawn again.
    #[must_use]
    #[track_caller]
    pub fn num_layers(self, num_layers: usize) -> Self {
        assert!(num_layers > 0, "{}: num_layers must be at least 1", self.step.name());
        let directions = self.cells.0[0].len();
        self.redrawn(num_layers, directions)
    }

    /// Whether each layer also reads the sequence backwards. The parameters are drawn again.
    #[must_use]
    pub fn bidirectional(self, bidirectional: bool) -> Self {
        let layers = self.cells.0.len();
        self.redrawn(layers, if bidirectional { 2 } else { 1 })
    }

    /// Whether the input and the output are `[batch, time, ..]`. It does not change the states.
    #[must_use]
    pub fn batch_first(self, batch_first: bool) -> Self {
        Self { batch_first, ..self }
    }

    /// The chance of a zero between one layer and the next in training, 0 by default.
    #[must_use]
    #[track_caller]
    pub fn dropout(self, p: f64) -> Self {
        assert!((0.0..=1.0).contains(&p), "{}: dropout {p} must be from 0 to 1", self.step.name());
        Self { dropout: p, ..self }
    }

    /// The same network without its biases.
    #[must_use]
    pub fn without_bias(mut self) -> Self {
        for cell in self.cells.0.iter_mut().flatten() {
            (cell.bias_ih, cell.bias_hh) = (None, None);
        }
        self
    }

    /// The parameters of one layer: the forward direction's, then the reverse one's if it has one.
    #[track_caller]
    pub fn cells(&self, layer: usize) -> &[RecurrentCell<GATES>] {
        &self.cells.0[layer]
    }

    fn redrawn(self, layers: usize, directions: usize) -> Self {
        let first = &self.cells.0[0][0];
        let (inputs, hidden) = (first.weight_ih.size(1), first.weight_hh.size(1));
        let layer = |i| {
            let inputs = if i == 0 { inputs } else { directions * hidden };
            (0..directions).map(|_| RecurrentCell::new(inputs, hidden)).collect()
        };
        let has_bias = first.bias_ih.is_some();
        let network = Self { cells: Cells((0..layers).map(layer).collect()), ..self };
        if has_bias { network } else { network.without_bias() }
    }

    /// Checks the caller's shapes, and brings them to those of `run_layers` and back.
    #[track_caller]
    fn run(
        &self,
        x: &Tensor,
        lengths: Option<&[usize]>,
        given: &[&Tensor],
    ) -> (Tensor, Vec<Tensor>) {
        let (first, name, shape) = (&self.cells.0[0][0], self.step.name(), x.shape());
        let (inputs, hidden) = (first.weight_ih.size(1), first.weight_hh.size(1));
        let order = if self.batch_first { "batch, time" } else { "time, batch" };
        assert!(
            matches!(shape, [_, size] | [_, _, size] if *size == inputs),
            "{name}: the input is {shape:?}, but must be [{order}, {inputs}]"
        );
        let cells = self.cells.0.len() * self.cells.0[0].len();
        if x.ndim() == 2 {
            let state = self.step.first_state(given, &[cells, hidden], x);
            let state: Vec<_> = state.iter().map(|part| part.unsqueeze(1)).collect();
            let (y, state) = self.run_layers(&x.unsqueeze(1), lengths, &state);
            return (y.squeeze(1), state.iter().map(|part| part.squeeze(1)).collect());
        }
        let swap = |x: &Tensor| if self.batch_first { x.transpose(0, 1) } else { x.clone() };
        let x = swap(x);
        let state = self.step.first_state(given, &[cells, x.size(1), hidden], &x);
        let (y, state) = self.run_layers(&x, lengths, &state);
        (swap(&y), state)
    }

    /// `x` is `[time, batch, inputs]`, and each part of the state is `[cells, batch, hidden]`.
    #[track_caller]
    fn run_layers(
        &self,
        x: &Tensor,
        lengths: Option<&[usize]>,
        state: &[Tensor],
    ) -> (Tensor, Vec<Tensor>) {
        assert!(x.size(0) > 0, "{}: the sequences must have at least one step", self.step.name());
        let (mut x, mut padding) = (x.clone(), None);
        if let Some(lengths) = lengths {
            let mask = self.padding(x.size(0), x.size(1), lengths);
            // The padding may hold anything, and a NaN there would reach the gradients.
            (x, padding) = (x.masked_fill(&mask, 0), Some(mask));
        }
        let mut final_states = Vec::new();
        for (layer, cells) in self.cells.0.iter().enumerate() {
            if layer > 0 {
                x = dropout(&x, self.dropout, self.is_training());
            }
            let mut outputs = Vec::new();
            for (cell, reverse) in cells.iter().zip([false, true]) {
                let first: Vec<_> = state.iter().map(|s| s.select(0, final_states.len())).collect();
                let (output, last) =
                    run_direction(self.step, cell.weights(), &x, &first, padding.as_ref(), reverse);
                outputs.push(output);
                final_states.push(last);
            }
            x = if outputs.len() == 1 { outputs.remove(0) } else { Tensor::cat(&outputs, -1) };
        }
        let part = |i| Tensor::stack(&final_states.iter().map(|s| &s[i]).collect::<Vec<_>>(), 0);
        (x, (0..state.len()).map(part).collect())
    }

    /// Bool `[time, batch, 1]`, true past the end of each sequence.
    #[track_caller]
    fn padding(&self, time: usize, batch: usize, lengths: &[usize]) -> Tensor {
        assert!(
            lengths.len() == batch && lengths.iter().all(|&length| length <= time),
            "{}: a batch of {batch} needs that many lengths, of at most {time}, not {lengths:?}",
            self.step.name(),
        );
        let lengths = Tensor::new(lengths.iter().map(|&n| n as i64).collect::<Vec<_>>());
        Tensor::arange(0, time).unsqueeze(1).ge(lengths).unsqueeze(2)
    }
}

impl RNN {
    /// Uses ReLU in place of tanh: PyTorch's `nonlinearity="relu"`.
    #[must_use]
    pub fn relu(self) -> Self {
        Self { step: Step::Relu, ..self }
    }
}

/// The forward passes of the networks whose state is the hidden state alone.
macro_rules! forward_with_hidden_state {
    ($($network:ty),*) => {$(
        impl $network {
            /// The output, and the final hidden state.
            #[track_caller]
            pub fn forward(&self, x: &Tensor, hidden: Option<&Tensor>) -> (Tensor, Tensor) {
                let (y, mut state) = self.run(x, None, hidden.as_slice());
                (y, state.remove(0))
            }

            /// `forward` for sequences of different lengths, as [`LSTM::forward_padded`] describes.
            #[track_caller]
            pub fn forward_padded(
                &self,
                x: &Tensor,
                lengths: &[usize],
                hidden: Option<&Tensor>,
            ) -> (Tensor, Tensor) {
                let (y, mut state) = self.run(x, Some(lengths), hidden.as_slice());
                (y, state.remove(0))
            }
        }
    )*};
}

forward_with_hidden_state!(RNN, GRU);

impl LSTM {
    /// The output, and the final hidden state and cell state.
    #[track_caller]
    pub fn forward(
        &self,
        x: &Tensor,
        state: Option<&(Tensor, Tensor)>,
    ) -> (Tensor, (Tensor, Tensor)) {
        let (y, mut state) = self.run(x, None, &state.map_or(vec![], |(h, c)| vec![h, c]));
        (y, (state.remove(0), state.remove(0)))
    }

    /// `forward` for sequences of different `lengths`, in any order, that are padded at the end.
    ///
    /// Each sequence gets the results that it would get alone: its final state is that of its own
    /// last step, and the reverse direction starts there. Its output is zero in the padding. In
    /// PyTorch this takes `pack_padded_sequence` and `pad_packed_sequence`.
    #[track_caller]
    pub fn forward_padded(
        &self,
        x: &Tensor,
        lengths: &[usize],
        state: Option<&(Tensor, Tensor)>,
    ) -> (Tensor, (Tensor, Tensor)) {
        let (y, mut state) = self.run(x, Some(lengths), &state.map_or(vec![], |(h, c)| vec![h, c]));
        (y, (state.remove(0), state.remove(0)))
    }
}
