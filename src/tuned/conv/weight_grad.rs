//! The gradient of a convolution's weights: a sum over all pixels, of patches times gradients.

use std::ops::Range;

use super::direct::append;
use super::filters::taps;
use super::taps::outputs_reading;
use crate::kernel::buffer::{Buffer, Scratch};
use crate::kernel::conv::Conv;
use crate::kernel::gemm::pack::{Panels, transpose};
use crate::kernel::gemm::tile::{Left, Row, Run, multiply};
use crate::kernel::gemm::{Matrix, MatrixMut, Write};
use crate::kernel::parallel;
use crate::kernel::reduce::sum_middle;
use crate::kernel::vector::Vector;

/// One task: a block of the weights, summed over one share of the batch.
pub(super) struct Block {
    /// Counted through all groups, as `filters` are.
    pub(super) channels: Range<usize>,
    pub(super) filters: Range<usize>,
    /// Of whatever the sum is over, such as pixels.
    pub(super) terms: Range<usize>,
}

/// Overwrites `[channels, taps, filters]` with the sums of a block.
type BlockSums<'a> = dyn Fn(&Block, &mut [f32]) + Sync + 'a;

/// The gradient in the weights' own layout, from blocks of at most `[channels, filters]`.
///
/// Large weights make enough blocks for the threads. For small ones the sum over `terms` is also
/// cut into shares, whose number depends on the sizes alone.
pub(super) fn by_blocks<V: Vector>(
    conv: Conv,
    [channels, filters]: [usize; 2],
    terms: usize,
    sum: &BlockSums,
) -> Buffer<f32> {
    let (Conv { groups, in_channels, out_channels, .. }, patch, taps) =
        (conv, conv.patch(), taps(conv));
    let blocks = groups * in_channels.div_ceil(channels) * out_channels.div_ceil(filters);
    let shares = 16usize.div_ceil(blocks).min(terms.div_ceil(384));
    let mut sums = Buffer::dirty(shares * groups * out_channels * patch);
    let mut tasks = Vec::new();
    for (i, sums) in sums.chunks_mut(out_channels * patch).enumerate() {
        let (share, group) = (i / groups, i % groups);
        for ([filter, column], out) in
            MatrixMut::row_major(sums, out_channels, patch).into_blocks([filters, channels * taps])
        {
            let (filter, channel) =
                (group * out_channels + filter, group * in_channels + column / taps);
            let block = Block {
                channels: channel..channel + out.shape()[1] / taps,
                filters: filter..filter + out.shape()[0],
                terms: share * terms / shares..(share + 1) * terms / shares,
            };
            tasks.push((block, out));
        }
    }
    parallel::for_each_part(tasks.into_iter(), &|_, (block, mut out)| {
        let [filters, rows] = out.shape();
        let mut sums = Scratch::new(rows * filters);
        sum(&block, &mut sums);
        transpose::<V>(
            Matrix::row_major(&sums, rows, filters),
            #[inline(always)]
            |filter, row, values| {
                values.store(&mut out.row(filter)[row..]);
            },
        );
    });
    if shares == 1 { sums } else { sum_middle(&sums, [1, shares, groups * out_channels * patch]) }
}

/// The gradients of this many output pixels are packed at a time.
const PIXELS: usize = 192;

/// Each tile has a few channels of one tap for its rows, which it reads in the images themselves.
pub(super) fn direct<V: Vector>(conv: Conv, grads: &[f32], images: &[f32]) -> Buffer<f32> {
    let (Conv { y, x, .. }, taps) = (conv, taps(conv));
    let (channels, filters) = (conv.groups * conv.in_channels, conv.groups * conv.out_channels);
    let pixels = conv.batch * y.outputs() * x.outputs();
    let grads = Matrix::row_major(grads, pixels, filters);
    // Without padding all taps read the same pixels, but for an offset, so a tile may mix them.
    let together = if y.padding + x.padding == 0 { taps } else { 1 };

    let block_channels = (576 / taps).clamp(1, 256).min(conv.in_channels);
    let block_filters = if block_channels * taps > 128 { 64 } else { 256 };
    by_blocks::<V>(conv, [block_channels, block_filters], pixels, &|block, sums| {
        let mut rows = Vec::with_capacity(taps * block.channels.len());
        for tap in 0..taps {
            let apart = tap % together;
            let offset = apart / x.kernel * y.dilation * x.size + apart % x.kernel * x.dilation;
            let row =
                |(i, channel)| Row { start: offset * channels + channel, output: i * taps + tap };
            rows.extend(block.channels.clone().enumerate().map(row));
        }
        let mut sums = MatrixMut::row_major(sums, rows.len(), block.filters.len());
        let (mut packed, mut runs) =
            (Scratch::new(Panels::<V>::size(PIXELS, block.filters.len())), Vec::new());
        for first in block.terms.clone().step_by(PIXELS) {
            let outputs = first..block.terms.end.min(first + PIXELS);
            let panels =
                Panels::<V>::pack(grads.block(outputs.clone(), block.filters.clone()), &mut packed);
            let write = if first == block.terms.start { Write::Over } else { Write::Add };
            for (tap, rows) in
                (0..).step_by(together).zip(rows.chunks(together * block.channels.len()))
            {
                pixels_of_tap(conv, tap, outputs.clone(), &mut runs);
                multiply(
                    Left { data: images, rows, runs: &runs, step: x.stride * channels },
                    panels,
                    &[],
                    &mut sums,
                    write,
                );
            }
        }
    })
}

/// Overwrites `runs` with the pixels that `tap` reads for these outputs, a row of the image at a time.
fn pixels_of_tap(conv: Conv, tap: usize, outputs: Range<usize>, runs: &mut Vec<Run>) {
    let (Conv { y, x, .. }, channels) = (conv, conv.groups * conv.in_channels);
    let (height, width, inside) = (y.outputs(), x.outputs(), outputs_reading(x, tap % x.kernel));
    runs.clear();
    for line in outputs.start / width..outputs.end.div_ceil(width) {
        let start = (line * width + inside.start).max(outputs.start);
        let end = (line * width + inside.end).min(outputs.end);
        if start < end
            && let Some(row) = y.source(line % height, tap / x.kernel)
            && let Some(column) = x.source(start - line * width, tap % x.kernel)
        {
            let offset = ((line / height * y.size + row) * x.size + column) * channels;
            append(
                runs,
                Run { offset, first: start - outputs.start, len: end - start },
                x.stride * channels,
            );
        }
    }
}
