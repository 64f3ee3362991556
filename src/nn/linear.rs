//! The fully connected layer.

use super::int8::Int8Weight;
use super::lora::Lora;
use super::projection::Projection;
use super::{Forward, Mode, Parameter, init};
use crate::autograd::Tensor;
use crate::module;

/// `x Wᵀ + b`, applied to the last dim of its input.
#[derive(Debug)]
pub struct Linear {
    mode: Mode,
    /// `[out_features, in_features]`. It is empty after [`quantize_int8`](super::quantize_int8).
    pub weight: Parameter,
    /// `[out_features]`.
    pub bias: Option<Parameter>,
    int8: Option<Int8Weight>,
    lora: Option<Lora>,
}

module!(Linear { weight, bias, int8, lora }, hooks);

impl Linear {
    /// A layer with a bias, whose parameters are uniform within `±1 / √in_features`.
    pub fn new(in_features: usize, out_features: usize) -> Linear {
        let (weight, bias) = initial_parameters(&[out_features, in_features]);
        Linear { mode: Mode::default(), weight, bias: Some(bias), int8: None, lora: None }
    }

    /// The same layer without its bias.
    #[must_use]
    pub fn without_bias(self) -> Linear {
        Linear { bias: None, ..self }
    }

    pub(super) fn projection(&mut self) -> Projection<'_> {
        Projection { weight: &mut self.weight, int8: &mut self.int8, lora: &mut self.lora }
    }
}

/// A new weight of `weight_shape`, and a new bias with one value for each output.
///
/// The shape is `[outputs, …]`, and the product of its other sizes is the fan-in: the number of
/// inputs that feed one output. Draw both with `init::uniform`, within `±1 / √fan_in`. A fan-in
/// of 0 gives a bias of zeros.
// EXERCISE linear_init
pub(super) fn initial_parameters(weight_shape: &[usize]) -> (Parameter, Parameter) {
    let fan_in: usize = weight_shape[1..].iter().product();
    let bound = if fan_in == 0 { 0.0 } else { 1.0 / (fan_in as f64).sqrt() };
    let draw = |shape| Parameter::new(init::uniform(shape, -bound, bound));
    (draw(weight_shape), draw(&weight_shape[..1]))
}

/// `x Wᵀ + b`: from `[.., in]` to `[.., out]`, with `weight` `[out, in]` and `bias` `[out]`.
///
/// `x` may have any number of leading dims, even none.
// EXERCISE linear
#[track_caller]
pub fn linear(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Tensor {
    tuned!(linear(x, weight, bias));
    let product = x.matmul(&weight.t());
    match bias {
        Some(bias) => product + bias,
        None => product,
    }
}

impl Linear {
    #[track_caller]
    fn check_input(&self, x: &Tensor) {
        let inputs = self.int8.as_ref().map_or(self.weight.size(1), |int8| int8.width());
        let (shape, outputs) = (x.shape(), self.weight.size(0));
        assert!(
            shape.last() == Some(&inputs),
            "Linear({inputs}, {outputs}){}: cannot multiply {shape:?} by [{inputs}, {outputs}]: \
             the input's last dim must be {inputs}",
            super::running::take_position().map_or(String::new(), |place| format!(", {place}")),
        );
    }
}

impl Forward for Linear {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        self.check_input(x);
        let (rows, bias) = (0..self.weight.size(0), self.bias.as_deref());
        let y = match &self.int8 {
            Some(int8) => int8.linear(x, rows.clone(), bias),
            None => linear(x, &self.weight, bias),
        };
        self.mode.run_hooks(match &self.lora {
            Some(lora) => y + lora.forward(x, rows),
            None => y,
        })
    }
}
