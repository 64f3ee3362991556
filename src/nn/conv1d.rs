//! Convolution along a sequence, which is an image one pixel high.

use super::conv::{Border, check_groups};
use super::linear::initial_parameters;
use super::{Forward, Mode, PadMode, Parameter, conv2d};
use crate::autograd::{Tensor, Window};
use crate::module;

/// Slides learned filters along sequences of shape `[batch, channels, length]`.
///
/// ```
/// use forge::{nn, prelude::*};
///
/// let conv = nn::Conv1d::new(3, 8, 5).stride(2).padding(2);
/// assert_eq!(conv.forward(&Tensor::zeros(&[4, 3, 20])).shape(), [4, 8, 10]);
/// ```
#[derive(Debug)]
pub struct Conv1d {
    mode: Mode,
    /// `[out_channels, in_channels / groups, kernel_size]`.
    pub weight: Parameter,
    /// `[out_channels]`.
    pub bias: Option<Parameter>,
    window: Window,
    groups: usize,
    border: Border,
}

module!(Conv1d { weight, bias; skip window, groups, border }, hooks);

impl Conv1d {
    /// A layer with a bias, whose parameters are uniform within `±1 / √fan_in`.
    pub fn new(in_channels: usize, out_channels: usize, kernel_size: usize) -> Conv1d {
        let (weight, bias) = initial_parameters(&[out_channels, in_channels, kernel_size]);
        let (window, border) = (Window::new([1, kernel_size]), Border::default());
        Conv1d { mode: Mode::default(), weight, bias: Some(bias), window, groups: 1, border }
    }

    /// How far the filters move at a time, 1 by default.
    #[must_use]
    pub fn stride(mut self, stride: usize) -> Conv1d {
        self.window.stride[1] = stride;
        self
    }

    /// How many zeros are added at each end, none by default.
    #[must_use]
    pub fn padding(mut self, padding: usize) -> Conv1d {
        self.window.padding[1] = padding;
        self
    }

    /// How far apart a filter's taps are, 1 by default.
    #[must_use]
    pub fn dilation(mut self, dilation: usize) -> Conv1d {
        self.window.dilation[1] = dilation;
        self
    }

    /// Pads so that the output is as long as the input: PyTorch's `padding="same"`.
    #[must_use]
    pub fn padding_same(mut self) -> Conv1d {
        self.border.same = true;
        self
    }

    /// What the padding holds, zeros by default.
    #[must_use]
    pub fn padding_mode(mut self, padding_mode: PadMode) -> Conv1d {
        self.border.mode = padding_mode;
        self
    }

    /// Splits the channels into groups, as [`Conv2d::groups`](super::Conv2d::groups) does.
    #[must_use]
    #[track_caller]
    pub fn groups(self, groups: usize) -> Conv1d {
        let (outputs, inputs) = (self.weight.size(0), self.weight.size(1) * self.groups);
        check_groups("Conv1d", groups, inputs, outputs);
        let (weight, bias) = initial_parameters(&[outputs, inputs / groups, self.weight.size(2)]);
        Conv1d { weight, bias: self.bias.and(Some(bias)), groups, ..self }
    }

    /// The same layer without its bias.
    #[must_use]
    pub fn without_bias(self) -> Conv1d {
        Conv1d { bias: None, ..self }
    }
}

impl Forward for Conv1d {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        let Window { stride: [_, stride], dilation: [_, dilation], .. } = self.window;
        let (x, [_, padding]) = self.border.apply(&as_images(x), self.window);
        let (x, bias) = (x.squeeze(-2), self.bias.as_deref());
        self.mode.run_hooks(conv1d(&x, &self.weight, bias, stride, padding, dilation, self.groups))
    }
}

/// [`Conv1d`] as a function.
#[track_caller]
pub fn conv1d(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    stride: usize,
    padding: usize,
    dilation: usize,
    groups: usize,
) -> Tensor {
    let shape = weight.shape();
    assert!(shape.len() == 3, "conv1d: the weight is {shape:?}, but must be [out, in, length]");
    let (x, weight) = (as_images(x), weight.unsqueeze(2));
    conv2d(&x, &weight, bias, [1, stride], [0, padding], [1, dilation], groups).squeeze(-2)
}

#[track_caller]
fn as_images(x: &Tensor) -> Tensor {
    assert!(
        matches!(x.ndim(), 2 | 3),
        "conv1d: the input is {:?}, but must be [batch, channels, length]",
        x.shape()
    );
    x.unsqueeze(-2)
}
