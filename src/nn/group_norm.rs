//! Group normalisation.

use super::{Forward, Mode, Parameter};
use crate::array::Array;
use crate::autograd::Tensor;
use crate::module;

/// Brings each group of channels of each example, `[batch, channels, ..]`, to mean 0 and variance
/// 1, then scales and shifts each channel.
///
/// Unlike BatchNorm it looks at no other example, so it suits small batches.
///
/// ```
/// use forge::{nn, prelude::*};
///
/// let y = nn::GroupNorm::new(2, 4).eps(0.0).forward(&Tensor::new([[1.0, 3.0, 50.0, 10.0]]));
/// assert_eq!(y.to_vec::<f64>(), [-1.0, 1.0, 1.0, -1.0]);
/// ```
#[derive(Debug)]
pub struct GroupNorm {
    mode: Mode,
    /// The scale of each channel.
    pub weight: Option<Parameter>,
    /// The shift of each channel.
    pub bias: Option<Parameter>,
    num_groups: usize,
    num_channels: usize,
    eps: f64,
}

module!(GroupNorm { weight, bias; skip num_groups, num_channels, eps }, hooks);

impl GroupNorm {
    /// A layer whose groups share the channels evenly.
    #[track_caller]
    pub fn new(num_groups: usize, num_channels: usize) -> GroupNorm {
        assert!(
            num_groups > 0 && num_channels.is_multiple_of(num_groups),
            "GroupNorm: {num_groups} groups cannot share {num_channels} channels evenly"
        );
        let mode = Mode::default();
        GroupNorm { mode, weight: None, bias: None, num_groups, num_channels, eps: 1e-5 }
            .affine(true)
    }

    /// What is added to the variance before its square root, 1e-5 by default.
    #[must_use]
    pub fn eps(self, eps: f64) -> GroupNorm {
        GroupNorm { eps, ..self }
    }

    /// Whether the layer has a weight and a bias, as it does by default.
    #[must_use]
    pub fn affine(self, affine: bool) -> GroupNorm {
        let weight = affine.then(|| Parameter::new(Array::ones(&[self.num_channels])));
        let bias = affine.then(|| Parameter::new(Array::zeros(&[self.num_channels])));
        GroupNorm { weight, bias, ..self }
    }
}

impl Forward for GroupNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        let (shape, channels, groups) = (x.shape(), self.num_channels, self.num_groups);
        assert!(
            shape.get(1) == Some(&channels),
            "GroupNorm: the input is {shape:?}, but must be [batch, {channels}, ..]"
        );
        let (batch, pixels) = (shape[0], shape[2..].iter().product::<usize>());
        let grouped = x.reshape(&[batch, groups, channels / groups * pixels]);
        let y = grouped.standardize(self.eps).reshape(&[batch, channels, pixels]);
        let y = match &self.weight {
            Some(weight) => y * weight.unsqueeze(1),
            None => y,
        };
        let y = match &self.bias {
            Some(bias) => y + bias.unsqueeze(1),
            None => y,
        };
        self.mode.run_hooks(y.reshape(shape))
    }
}
