//! Layers that shrink images, of shape `[batch, channels, height, width]`, channel by channel.

use std::ops::Range;

use super::conv::window_setters;
use super::{Forward, Mode, PadMode, Pair, pad};
use crate::autograd::{Tensor, Window};
use crate::kernel::unfold::Axis;
use crate::module;

/// Windows that lie side by side.
fn tiling(kernel: [usize; 2]) -> Window {
    Window { stride: kernel, ..Window::new(kernel) }
}

/// By how many pixels the last windows hang over the padding, at the bottom and at the right.
#[track_caller]
fn overhang(op: &str, x: &Tensor, window: Window, ceil_mode: bool) -> [isize; 2] {
    window.axes(op, x.shape()).map(|axis: Axis| {
        let outputs = |extra| Axis { size: axis.size + extra, ..axis }.outputs();
        // The window that would come next must start before the image ends.
        let starts_inside = outputs(0) * axis.stride < axis.padding + axis.size;
        let extra = (1..axis.stride).find(|&extra| outputs(extra) > outputs(0));
        extra.filter(|_| ceil_mode && starts_inside).unwrap_or(0) as isize
    })
}

/// The largest pixel of each window. The first of a tie gets the gradient.
#[derive(Debug)]
pub struct MaxPool2d {
    mode: Mode,
    window: Window,
    ceil_mode: bool,
}

module!(MaxPool2d { ; skip window, ceil_mode }, hooks);

impl MaxPool2d {
    /// A layer whose windows lie side by side.
    pub fn new(kernel_size: impl Pair) -> Self {
        Self { mode: Mode::default(), window: tiling(kernel_size.pair()), ceil_mode: false }
    }

    window_setters! {
        /// How far the window moves at a time. The default is its own size.
        stride;
        /// How many pixels of -∞ surround the image, none by default.
        padding;
        /// How far apart the window's taps are, 1 by default.
        dilation;
    }

    /// Whether a last window may hang over the bottom or the right edge, which rounds the output's
    /// size up. By default it may not.
    #[must_use]
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }
}

impl Forward for MaxPool2d {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        let y = if self.ceil_mode {
            let [bottom, right] = overhang("max_pool2d", x, self.window, true);
            pad(x, &[0, right, 0, bottom], PadMode::Constant(f64::NEG_INFINITY))
                .max_pool2d(self.window)
        } else {
            x.max_pool2d(self.window)
        };
        self.mode.run_hooks(y)
    }
}

/// The mean of each window.
#[derive(Debug)]
pub struct AvgPool2d {
    mode: Mode,
    window: Window,
    ceil_mode: bool,
    count_include_pad: bool,
}

module!(AvgPool2d { ; skip window, ceil_mode, count_include_pad }, hooks);

impl AvgPool2d {
    /// A layer whose windows lie side by side.
    pub fn new(kernel_size: impl Pair) -> Self {
        let window = tiling(kernel_size.pair());
        Self { mode: Mode::default(), window, ceil_mode: false, count_include_pad: true }
    }

    window_setters! {
        /// How far the window moves at a time. The default is its own size.
        stride;
        /// How many zeros surround the image, none by default.
        padding;
    }

    /// Whether a last window may hang over the bottom or the right edge, which rounds the output's
    /// size up. By default it may not.
    #[must_use]
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    /// Whether the padding's zeros count in the mean, as they do by default.
    #[must_use]
    pub fn count_include_pad(self, count_include_pad: bool) -> Self {
        Self { count_include_pad, ..self }
    }

    /// The share of each window that counts in its mean, which pooling an image of ones gives.
    fn counted(&self, x: &Tensor) -> Tensor {
        let ones = x.new_zeros(&[1, x.size(-2), x.size(-1)]) + 1;
        let [above, left] = self.window.padding.map(|n| n as isize);
        let [bottom, right] = overhang("avg_pool2d", x, self.window, self.ceil_mode);
        let padding = PadMode::Constant(if self.count_include_pad { 1.0 } else { 0.0 });
        let padded = pad(&ones, &[left, left, above, above], padding);
        pad(&padded, &[0, right, 0, bottom], PadMode::default())
            .avg_pool2d(Window { padding: [0, 0], ..self.window })
    }
}

impl Forward for AvgPool2d {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        let y = if self.ceil_mode || !self.count_include_pad {
            let [bottom, right] = overhang("avg_pool2d", x, self.window, self.ceil_mode);
            let x_and_overhang = pad(x, &[0, right, 0, bottom], PadMode::default());
            x_and_overhang.avg_pool2d(self.window) / self.counted(x)
        } else {
            x.avg_pool2d(self.window)
        };
        self.mode.run_hooks(y)
    }
}

/// Averages images of any size down to one size.
#[derive(Debug)]
pub struct AdaptiveAvgPool2d {
    mode: Mode,
    output_size: [usize; 2],
}

module!(AdaptiveAvgPool2d { ; skip output_size }, hooks);

impl AdaptiveAvgPool2d {
    /// A layer whose results have this height and width.
    #[track_caller]
    pub fn new(output_size: impl Pair) -> Self {
        let output_size = output_size.pair();
        assert!(!output_size.contains(&0), "AdaptiveAvgPool2d: the output size must be at least 1");
        Self { mode: Mode::default(), output_size }
    }
}

/// The pixels, out of `size`, that output `i` of `outputs` averages.
///
/// Cut the line from 0 to `size` into `outputs` equal parts. Output `i` takes every pixel that
/// part `i` overlaps, where pixel `p` covers `p` to `p + 1`. So 5 pixels in 3 parts give `0..2`,
/// `1..4` and `3..5`. There may be more outputs than pixels.
// EXERCISE adaptive_window
fn adaptive_window(i: usize, outputs: usize, size: usize) -> Range<usize> {
    i * size / outputs..((i + 1) * size).div_ceil(outputs)
}

impl Forward for AdaptiveAvgPool2d {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        let (&[_, _, 1..=usize::MAX, 1..=usize::MAX] | &[_, 1..=usize::MAX, 1..=usize::MAX]) =
            x.shape()
        else {
            panic!(
                "AdaptiveAvgPool2d: the input is {:?}, but must be [batch, channels, height, width]",
                x.shape()
            );
        };
        self.mode.run_hooks(adaptive_avg_pool2d(x, self.output_size))
    }
}

#[track_caller]
fn adaptive_avg_pool2d(x: &Tensor, output_size: [usize; 2]) -> Tensor {
    tuned!(global_avg_pool2d(x, output_size));
    // The mean of a rectangle is the mean of its rows' means, so one axis is done at a time.
    let along = |x: &Tensor, dim: isize, outputs: usize| {
        let mean = |i| x.slice(dim, adaptive_window(i, outputs, x.size(dim))).mean_dim(dim, true);
        Tensor::cat(&(0..outputs).map(mean).collect::<Vec<_>>(), dim)
    };
    along(&along(x, -1, output_size[1]), -2, output_size[0])
}
