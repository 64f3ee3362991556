//! The convolutional layer.

use super::linear::initial_parameters;
use super::{Forward, Mode, PadMode, Parameter, pad};
use crate::autograd::{Tensor, Window, convolution};
use crate::kernel::conv::Conv;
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
    border: Border,
}

module!(Conv2d { weight, bias; skip window, groups, border }, hooks);

impl Conv2d {
    /// A layer with a bias, whose parameters are uniform within `±1 / √fan_in`.
    pub fn new(in_channels: usize, out_channels: usize, kernel_size: impl Pair) -> Conv2d {
        let kernel = kernel_size.pair();
        let (weight, bias) = initial_parameters(&[out_channels, in_channels, kernel[0], kernel[1]]);
        let (window, border) = (Window::new(kernel), Border::default());
        Conv2d { mode: Mode::default(), weight, bias: Some(bias), window, groups: 1, border }
    }

    window_setters! {
        /// How far the filters move at a time, 1 by default.
        stride;
        /// How many zeros surround the image, none by default.
        padding;
        /// How far apart a filter's taps are, 1 by default.
        dilation;
    }

    /// Pads so that the output is as large as the input: PyTorch's `padding="same"`.
    #[must_use]
    pub fn padding_same(mut self) -> Conv2d {
        self.border.same = true;
        self
    }

    /// What the padding holds, zeros by default.
    #[must_use]
    pub fn padding_mode(mut self, padding_mode: PadMode) -> Conv2d {
        self.border.mode = padding_mode;
        self
    }

    /// Splits the channels into groups, each with its own share of the filters. The parameters are
    /// drawn again, since the weight's shape changes.
    #[must_use]
    #[track_caller]
    pub fn groups(self, groups: usize) -> Conv2d {
        let (outputs, inputs) = (self.weight.size(0), self.weight.size(1) * self.groups);
        check_groups("Conv2d", groups, inputs, outputs);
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
        let (Window { stride, dilation, .. }, bias) = (self.window, self.bias.as_deref());
        let (x, padding) = self.border.apply(x, self.window);
        self.mode.run_hooks(conv2d(&x, &self.weight, bias, stride, padding, dilation, self.groups))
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
    let &[filters, in_channels, height, width] = weight.shape() else {
        panic!("conv2d: the weight is {:?}, but must be [out, in, height, width]", weight.shape());
    };
    let (stride, padding, dilation) = (stride.pair(), padding.pair(), dilation.pair());
    let window = Window { kernel: [height, width], stride, padding, dilation };
    let ([y_axis, x_axis], channels) = (window.fitting_axes("conv2d", x.shape()), x.size(-3));
    assert!(
        filters > 0 && channels == groups * in_channels && filters.is_multiple_of(groups),
        "conv2d: a weight of {:?} in {groups} group(s) does not fit the {channels} channels of {:?}",
        weight.shape(),
        x.shape(),
    );
    check_bias("conv2d", bias, filters);
    let (batch, out_channels) = (x.shape()[..x.ndim() - 3].iter().product(), filters / groups);
    let conv = Conv { batch, groups, in_channels, out_channels, y: y_axis, x: x_axis };
    convolution(x, weight, bias, conv)
}

/// The settings for padding other than an equal number of zeros on each side.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Border {
    pub(super) mode: PadMode,
    pub(super) same: bool,
}

impl Border {
    /// `x` with any padding that a convolution cannot add itself, and the padding left to it.
    #[track_caller]
    pub(super) fn apply(self, x: &Tensor, window: Window) -> (Tensor, [usize; 2]) {
        let (mut before, mut after) = (window.padding, window.padding);
        if self.same {
            assert!(window.stride == [1, 1], "padding_same: needs a stride of 1: use padding");
            let lost = [0, 1].map(|i| window.dilation[i] * window.kernel[i].saturating_sub(1));
            (before, after) = (lost.map(|n| n / 2), lost.map(|n| n.div_ceil(2)));
        }
        if self.mode == PadMode::default() && before == after {
            return (x.clone(), before);
        }
        let amounts = [before[1], after[1], before[0], after[0]].map(|n| n as isize);
        (pad(x, &amounts, self.mode), [0, 0])
    }
}

#[track_caller]
pub(super) fn check_groups(layer: &str, groups: usize, inputs: usize, outputs: usize) {
    assert!(
        groups > 0 && inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups),
        "{layer}: {groups} groups do not divide {inputs} input and {outputs} output channels"
    );
}

#[track_caller]
pub(super) fn check_bias(op: &str, bias: Option<&Tensor>, channels: usize) {
    if let Some(shape) = bias.map(Tensor::shape) {
        assert!(shape == [channels], "{op}: the bias is {shape:?}, but must be [{channels}]");
    }
}
