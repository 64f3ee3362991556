//! Layers that shrink images, of shape `[batch, channels, height, width]`, channel by channel.

use std::ops::Range;

use super::conv::window_setters;
use super::{Forward, Mode, Pair};
use crate::autograd::{Tensor, Window};
use crate::module;

/// Windows that lie side by side.
fn tiling(kernel: [usize; 2]) -> Window {
    Window { kernel, stride: kernel, padding: [0, 0], dilation: [1, 1] }
}

/// The largest pixel of each window. The first of a tie gets the gradient.
#[derive(Debug)]
pub struct MaxPool2d {
    mode: Mode,
    window: Window,
}

module!(MaxPool2d { ; skip window });

impl MaxPool2d {
    /// A layer whose windows lie side by side.
    pub fn new(kernel_size: impl Pair) -> Self {
        Self { mode: Mode::default(), window: tiling(kernel_size.pair()) }
    }

    window_setters! {
        /// How far the window moves at a time. The default is its own size.
        stride;
        /// How many pixels of -∞ surround the image, none by default.
        padding;
        /// How far apart the window's taps are, 1 by default.
        dilation;
    }
}

impl Forward for MaxPool2d {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        x.max_pool2d(self.window)
    }
}

/// The mean of each window.
#[derive(Debug)]
pub struct AvgPool2d {
    mode: Mode,
    window: Window,
}

module!(AvgPool2d { ; skip window });

impl AvgPool2d {
    /// A layer whose windows lie side by side.
    pub fn new(kernel_size: impl Pair) -> Self {
        Self { mode: Mode::default(), window: tiling(kernel_size.pair()) }
    }

    window_setters! {
        /// How far the window moves at a time. The default is its own size.
        stride;
        /// How many zeros surround the image, none by default. They count in the mean.
        padding;
    }
}

impl Forward for AvgPool2d {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        x.avg_pool2d(self.window)
    }
}

/// Averages images of any size down to one size.
#[derive(Debug)]
pub struct AdaptiveAvgPool2d {
    mode: Mode,
    output_size: [usize; 2],
}

module!(AdaptiveAvgPool2d { ; skip output_size });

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
        // The mean of a rectangle is the mean of its rows' means, so one axis is done at a time.
        let along = |x: &Tensor, dim: isize, outputs: usize| {
            let mean =
                |i| x.slice(dim, adaptive_window(i, outputs, x.size(dim))).mean_dim(dim, true);
            Tensor::cat(&(0..outputs).map(mean).collect::<Vec<_>>(), dim)
        };
        along(&along(x, -1, self.output_size[1]), -2, self.output_size[0])
    }
}
