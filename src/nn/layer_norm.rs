//! Layer normalisation.

use super::{Forward, Mode, Parameter};
use crate::array::Array;
use crate::autograd::Tensor;
use crate::module;

/// Brings each example's last dim to mean 0 and variance 1, then scales and shifts it.
///
/// Unlike BatchNorm it looks at no other example, so training and evaluation are the same.
///
/// ```
/// use forge::prelude::*;
///
/// let y = LayerNorm::new(2).eps(0.0).forward(&Tensor::new([10.0, 14.0]));
/// assert_eq!(y.to_vec::<f64>(), [-1.0, 1.0]);
/// ```
#[derive(Debug)]
pub struct LayerNorm {
    mode: Mode,
    /// The scale of each feature.
    pub weight: Parameter,
    /// The shift of each feature.
    pub bias: Parameter,
    eps: f64,
}

module!(LayerNorm { weight, bias; skip eps }, hooks);

impl LayerNorm {
    /// A layer for inputs whose last dim is `width`.
    pub fn new(width: usize) -> LayerNorm {
        LayerNorm::with_shape(&[width])
    }

    /// A layer that normalises several last dims together.
    #[track_caller]
    pub fn with_shape(normalized_shape: &[usize]) -> LayerNorm {
        assert!(!normalized_shape.is_empty(), "LayerNorm: needs at least one dim to normalise");
        LayerNorm {
            mode: Mode::default(),
            weight: Parameter::new(Array::ones(normalized_shape)),
            bias: Parameter::new(Array::zeros(normalized_shape)),
            eps: 1e-5,
        }
    }

    /// What is added to the variance before its square root, 1e-5 by default.
    #[must_use]
    pub fn eps(self, eps: f64) -> LayerNorm {
        LayerNorm { eps, ..self }
    }
}

impl Forward for LayerNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        let (shape, last) = (x.shape(), self.weight.shape());
        assert!(
            shape.ends_with(last),
            "LayerNorm: the input is {shape:?}, but must end in {last:?}"
        );
        self.mode.run_hooks(layer_norm(x, &self.weight, &self.bias, self.eps))
    }
}

/// `x` ends in the shape of `weight`.
#[track_caller]
fn layer_norm(x: &Tensor, weight: &Tensor, bias: &Tensor, eps: f64) -> Tensor {
    tuned!(layer_norm(x, weight, bias, eps));
    let rows = x.reshaped(&[&x.shape()[..x.ndim() - weight.ndim()], &[weight.numel()]].concat());
    rows.standardize(eps).reshaped(x.shape()) * weight + bias
}
