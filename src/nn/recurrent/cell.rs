//! Cells: the parameters of a recurrent layer, which take one step at a time.

use super::direction::Weights;
use super::step::Step;
use crate::autograd::Tensor;
use crate::module;
use crate::nn::{Mode, Parameter, init, linear};

/// One step of a recurrent network, for loops of your own. Use it as [`RNNCell`], [`GRUCell`] or
/// [`LSTMCell`].
///
/// The input is `[batch, input_size]` and each state is `[batch, hidden_size]`, or both lack the
/// batch dim. A state of `None` is zeros.
///
/// ```
/// use forge::{nn, prelude::*};
///
/// let (cell, mut state) = (nn::LSTMCell::new(3, 8), None);
/// for x in Tensor::randn(&[5, 2, 3]).unbind(0) {
///     state = Some(cell.forward(&x, state.as_ref()));
/// }
/// assert_eq!(state.unwrap().0.shape(), [2, 8]);
/// ```
#[derive(Debug)]
pub struct RecurrentCell<const GATES: usize> {
    mode: Mode,
    /// `[GATES × hidden_size, input_size]`.
    pub weight_ih: Parameter,
    /// `[GATES × hidden_size, hidden_size]`.
    pub weight_hh: Parameter,
    /// `[GATES × hidden_size]`.
    pub bias_ih: Option<Parameter>,
    /// `[GATES × hidden_size]`.
    pub bias_hh: Option<Parameter>,
    step: Step,
}

/// A [`RecurrentCell`] whose next state is `tanh(x Wᵀ + b + h Uᵀ + c)`.
pub type RNNCell = RecurrentCell<1>;
/// A [`RecurrentCell`] with a reset gate, an update gate and a candidate, in that order.
pub type GRUCell = RecurrentCell<3>;
/// A [`RecurrentCell`] with an input gate, a forget gate, a candidate and an output gate, in that
/// order.
pub type LSTMCell = RecurrentCell<4>;

module!([const GATES: usize] RecurrentCell<GATES> { weight_ih, weight_hh, bias_ih, bias_hh; skip step });

impl<const GATES: usize> RecurrentCell<GATES> {
    /// A cell with biases, whose parameters are uniform within `±1 / √hidden_size`.
    #[track_caller]
    pub fn new(input_size: usize, hidden_size: usize) -> Self {
        let (step, rows) = (Step::with_gates(GATES), GATES * hidden_size);
        assert!(hidden_size > 0, "{}: hidden_size must be at least 1", step.name());
        let bound = (hidden_size as f64).powf(-0.5);
        let draw = |shape: &[usize]| Parameter::new(init::uniform(shape, -bound, bound));
        Self {
            mode: Mode::default(),
            weight_ih: draw(&[rows, input_size]),
            weight_hh: draw(&[rows, hidden_size]),
            bias_ih: Some(draw(&[rows])),
            bias_hh: Some(draw(&[rows])),
            step,
        }
    }

    /// The same cell without its two biases.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias_ih: None, bias_hh: None, ..self }
    }

    pub(super) fn weights(&self) -> Weights<'_> {
        Weights {
            input: &self.weight_ih,
            hidden: &self.weight_hh,
            input_bias: self.bias_ih.as_deref(),
            hidden_bias: self.bias_hh.as_deref(),
        }
    }

    #[track_caller]
    fn next_state(&self, x: &Tensor, given: &[&Tensor]) -> Vec<Tensor> {
        let (weights, shape, inputs) = (self.weights(), x.shape(), self.weight_ih.size(1));
        assert!(
            matches!(shape, [size] | [_, size] if *size == inputs),
            "{}Cell: the input is {shape:?}, but must be [batch, {inputs}]",
            self.step.name(),
        );
        let state_shape = [&shape[..shape.len() - 1], &[weights.hidden.size(1)]].concat();
        let state = self.step.first_state(given, &state_shape, x);
        let from_input = linear(x, weights.input, weights.input_bias);
        let from_hidden = linear(&state[0], weights.hidden, weights.hidden_bias);
        self.step.next(&from_input, &from_hidden, &state)
    }
}

impl RNNCell {
    /// Uses ReLU in place of tanh: PyTorch's `nonlinearity="relu"`.
    #[must_use]
    pub fn relu(self) -> Self {
        Self { step: Step::Relu, ..self }
    }

    /// The next hidden state.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, hidden: Option<&Tensor>) -> Tensor {
        self.next_state(x, hidden.as_slice()).remove(0)
    }
}

impl GRUCell {
    /// The next hidden state.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, hidden: Option<&Tensor>) -> Tensor {
        self.next_state(x, hidden.as_slice()).remove(0)
    }
}

impl LSTMCell {
    /// The next hidden state and cell state.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, state: Option<&(Tensor, Tensor)>) -> (Tensor, Tensor) {
        let mut next = self.next_state(x, &state.map_or(vec![], |(h, c)| vec![h, c]));
        (next.remove(0), next.remove(0))
    }
}
