//! The convolutional layer.

use super::linear::initial_parameters;
use super::{Forward, Mode, Parameter};
use crate::autograd::{Tensor, Window};
use crate::module;

/// A setting for an image's two axes: one number for both, or `[height, width]`.
pub trait Pair {
    /// The height's value, then the width's.
    fn pair(self) -> [usize; 2];
}

impl Pair for usize {
    fn pair(self) -> [usize; 2] {
        [self, self]
    }
}

impl Pair for [usize; 2] {
    fn pair(self) -> [usize; 2] {
        self
    }
}

/// Defines builder methods that set the field of their name in `self.window`.
macro_rules! window_setters {
    ($($(#[$doc:meta])* $setting:ident;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $setting(mut self, $setting: impl Pair) -> Self {
            self.window.$setting = $setting.pair();
            self
        }
    )*};
}
pub(super) use window_setters;

/// Slides learned filters over images of shape `[batch, channels, height, width]`.
///
/// ```
/// use forge::prelude::*;
///
/// let conv = Conv2d::new(3, 8, 3).stride(2).padding(1);
/// assert_eq!(conv.forward(&Tensor::zeros(&[5, 3, 32, 20])).shape(), [5, 8, 16, 10]);
/// ```
#[derive(Debug)]
pub struct Conv2d {
    mode: Mode,
    /// `[out_channels, in_channels / groups, kernel height, kernel width]`.
    pub weight: Parameter,
    /// `[out_channels]`.
    pub bias: Option<Parameter>,
    window: Window,
    groups: usize,
}

module!(Conv2d { weight, bias; skip window, groups });

impl Conv2d {
    /// A layer with a bias, whose parameters are uniform within `±1 / √fan_in`.
    pub fn new(in_channels: usize, out_channels: usize, kernel_size: impl Pair) -> Conv2d {
        let kernel = kernel_size.pair();
        let (weight, bias) = initial_parameters(&[out_channels, in_channels, kernel[0], kernel[1]]);
        let window = Window { kernel, stride: [1, 1], padding: [0, 0], dilation: [1, 1] };
        Conv2d { mode: Mode::default(), weight, bias: Some(bias), window, groups: 1 }
    }

    window_setters! {
        /// How far the filters move at a time, 1 by default.
        stride;
        /// How many zeros surround the image, none by default.
        padding;
        /// How far apart a filter's taps are, 1 by default.
        dilation;
    }

    /// Splits the channels into groups, each with its own share of the filters. The parameters are
    /// drawn again, since the weight's shape changes.
    #[must_use]
    #[track_caller]
    pub fn groups(self, groups: usize) -> Conv2d {
        let (outputs, inputs) = (self.weight.size(0), self.weight.size(1) * self.groups);
        let divides = groups > 0 && inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups);
        assert!(
            divides,
            "Conv2d: {groups} groups do not divide {inputs} input and {outputs} output channels"
        );
        let [height, width] = self.window.kernel;
        let (weight, bias) = initial_parameters(&[outputs, inputs / groups, height, width]);
        Conv2d { weight, bias: self.bias.and(Some(bias)), groups, ..self }
    }

    /// The same layer without its bias.
    #[must_use]
    pub fn without_bias(self) -> Conv2d {
        Conv2d { bias: None, ..self }
    }
}

impl Forward for Conv2d {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        let Window { stride, padding, dilation, .. } = self.window;
        conv2d(x, &self.weight, self.bias.as_deref(), stride, padding, dilation, self.groups)
    }
}

/// [`Conv2d`] as a function.
#[track_caller]
pub fn conv2d(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    stride: impl Pair,
    padding: impl Pair,
    dilation: impl Pair,
    groups: usize,
) -> Tensor {
    let &[_, _, height, width] = weight.shape() else {
        panic!("conv2d: the weight is {:?}, but must be [out, in, height, width]", weight.shape());
    };
    let (stride, padding, dilation) = (stride.pair(), padding.pair(), dilation.pair());
    x.conv2d(weight, bias, Window { kernel: [height, width], stride, padding, dilation }, groups)
}
