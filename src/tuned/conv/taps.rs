//! Which pixels a window reads, worked out once for all the pixels that read alike.
//!
//! Every pixel in the middle of an image reads with all the taps, every pixel of the top edge with
//! the same few, and so on. So pixels fall into a few classes, and no kernel needs to test for
//! padding or to multiply by it. Read backward, as the input's gradient does, a stride only adds
//! more classes.

use std::ops::Range;

use crate::kernel::unfold::Axis;

/// A tap of the window, and how many pixels after the first one read it reads.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::tuned) struct Tap {
    pub(in crate::tuned) index: usize,
    pub(in crate::tuned) offset: usize,
}

/// How the pixels of a target image read those of a source image.
pub(in crate::tuned) struct Taps {
    y: AxisTaps,
    x: AxisTaps,
    /// The taps of each class, in the window's row-major order.
    pub(in crate::tuned) classes: Vec<Vec<Tap>>,
}

impl Taps {
    /// The outputs read the images.
    pub(in crate::tuned) fn forward(y: Axis, x: Axis) -> Taps {
        let along = |axis: Axis| {
            AxisTaps::new(axis.outputs(), axis.size, axis.kernel, |output, tap| {
                axis.source(output, tap)
            })
        };
        Taps::new(along(y), along(x), x.kernel)
    }

    /// The images' gradients read those of the outputs.
    pub(in crate::tuned) fn backward(y: Axis, x: Axis) -> Taps {
        let along = |axis: Axis| {
            let outputs = axis.outputs();
            AxisTaps::new(axis.size, outputs, axis.kernel, |pixel, tap| {
                let moved = (pixel + axis.padding).checked_sub(tap * axis.dilation)?;
                Some(moved / axis.stride)
                    .filter(|&output| output * axis.stride == moved && output < outputs)
            })
        };
        Taps::new(along(y), along(x), x.kernel)
    }

    fn new(y: AxisTaps, x: AxisTaps, kernel_width: usize) -> Taps {
        let join = |down: &Tap, across: &Tap| Tap {
            index: down.index * kernel_width + across.index,
            offset: down.offset * x.sources + across.offset,
        };
        let class = |down: &[Tap], across: &[Tap]| {
            down.iter()
                .flat_map(|down| across.iter().map(move |across| join(down, across)))
                .collect()
        };
        let classes = y
            .classes
            .iter()
            .flat_map(|down| x.classes.iter().map(move |across| class(down, across)));
        Taps { classes: classes.collect(), y, x }
    }

    /// The pixels of one target image.
    pub(in crate::tuned) fn targets(&self) -> usize {
        self.y.targets.len() * self.x.targets.len()
    }

    /// For each of these target pixels, counted through the batch: its class, and the first source
    /// pixel that it reads.
    #[inline(always)]
    pub(in crate::tuned) fn reads(
        &self,
        pixels: Range<usize>,
    ) -> impl Iterator<Item = (usize, usize)> {
        let (height, width) = (self.y.targets.len(), self.x.targets.len());
        let (mut image, mut row, mut column) =
            (pixels.start / self.targets(), pixels.start / width % height, pixels.start % width);
        pixels.map(move |_| {
            let ((down, top), (across, left)) = (self.y.targets[row], self.x.targets[column]);
            let first = (image * self.y.sources + top) * self.x.sources + left;
            column += 1;
            if column == width {
                (row, column) = (row + 1, 0);
                if row == height {
                    (image, row) = (image + 1, 0);
                }
            }
            (down * self.x.classes.len() + across, first)
        })
    }
}

struct AxisTaps {
    sources: usize,
    classes: Vec<Vec<Tap>>,
    /// For each target, its class and its first source.
    targets: Vec<(usize, usize)>,
}

impl AxisTaps {
    fn new(
        targets: usize,
        sources: usize,
        kernel: usize,
        source: impl Fn(usize, usize) -> Option<usize>,
    ) -> AxisTaps {
        let (mut classes, mut taps) = (Vec::<Vec<Tap>>::new(), Vec::new());
        let classify = |target| {
            taps.clear();
            taps.extend(
                (0..kernel).filter_map(|index| Some(Tap { index, offset: source(target, index)? })),
            );
            let first = taps.iter().map(|tap| tap.offset).min().unwrap_or(0);
            taps.iter_mut().for_each(|tap| tap.offset -= first);
            let class = classes.iter().rposition(|class| *class == taps).unwrap_or_else(|| {
                classes.push(taps.clone());
                classes.len() - 1
            });
            (class, first)
        };
        let targets = (0..targets).map(classify).collect();
        AxisTaps { sources, classes, targets }
    }
}

/// The outputs along `axis` for which `tap` is not in the padding.
pub(super) fn outputs_reading(axis: Axis, tap: usize) -> Range<usize> {
    let reach = tap * axis.dilation;
    let start = axis.padding.saturating_sub(reach).div_ceil(axis.stride);
    let end = (axis.size + axis.padding).saturating_sub(reach).div_ceil(axis.stride);
    start..end.min(axis.outputs())
}
