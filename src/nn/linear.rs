//! The fully connected layer.

use super::{Forward, Mode, Parameter, init};
use crate::autograd::Tensor;
use crate::module;

/// `x Wᵀ + b`, applied to the last dim of its input.
#[derive(Debug)]
pub struct Linear {
    mode: Mode,
    /// `[out_features, in_features]`.
    pub weight: Parameter,
    /// `[out_features]`.
    pub bias: Option<Parameter>,
}

module!(Linear { weight, bias }, hooks);

impl Linear {
    /// A layer with a bias, whose parameters are uniform within `±1 / √in_features`.
    pub fn new(in_features: usize, out_features: usize) -> Linear {
        let (weight, bias) = initial_parameters(&[out_features, in_features]);
        Linear { mode: Mode::default(), weight, bias: Some(bias) }
    }

    /// The same layer without its bias.
    #[must_use]
    pub fn without_bias(self) -> Linear {
        Linear { bias: None, ..self }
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
    let product = x.matmul(&weight.t());
    match bias {
        Some(bias) => product + bias,
        None => product,
    }
}

impl Forward for Linear {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        self.mode.run_hooks(linear(x, &self.weight, self.bias.as_deref()))
    }
}
