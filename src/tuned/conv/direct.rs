//! Convolution as one matrix product over the whole batch, whose left side is never built: the
//! tiles read the patches in the images themselves.

use std::ops::Range;

use super::Direction;
use super::filters::taps;
use super::taps::{Tap, Taps};
use crate::kernel::buffer::Buffer;
use crate::kernel::conv::Conv;
use crate::kernel::gemm::pack::Panels;
use crate::kernel::gemm::tile::{Left, Row, Run, TILE_ROWS, multiply};
use crate::kernel::gemm::{MatrixMut, SMALL_PRODUCT, Write};
use crate::kernel::parallel;
use crate::kernel::vector::Vector;

/// A block of the weights has about this many values, and stays in the L2 cache.
const BLOCK: usize = 72 << 10;

/// `packed` comes from `Filters::pack`, and `bias` may be empty.
pub(super) fn convolve<V: Vector>(
    conv: Conv,
    direction: Direction,
    source: &[f32],
    packed: &[f32],
    bias: &[f32],
) -> Buffer<f32> {
    let (reads, [sources, targets]) = (direction.taps(conv), direction.channels(conv));
    let (pixels, depth, channels) =
        (conv.batch * reads.targets(), taps(conv) * sources, conv.groups * sources);
    let block_depth = depth.div_ceil(depth.div_ceil(BLOCK / 64));
    let block_width = (BLOCK / block_depth / 64 * 64).min(512);
    // runs[block][class]
    let runs: Vec<Vec<Vec<Run>>> = (0..depth)
        .step_by(block_depth)
        .map(|p| {
            reads
                .classes
                .iter()
                .map(|taps| runs(taps, sources, channels, p..p + block_depth))
                .collect()
        })
        .collect();

    let all_targets = conv.groups * targets;
    let width = if conv.groups == 1 { block_width } else { all_targets };
    let height = match pixels * depth * all_targets {
        ..SMALL_PRODUCT => pixels,
        _ => task_height(pixels, all_targets.div_ceil(width)),
    };
    let mut out = Buffer::dirty(pixels * all_targets);
    let tasks = MatrixMut::row_major(&mut out, pixels, all_targets).into_blocks([height, width]);
    parallel::for_each_part(tasks.into_iter(), &|_, ([first_pixel, first_column], mut out)| {
        let [height, width] = out.shape();
        let rows = rows_by_class(&reads, first_pixel..first_pixel + height, channels);
        let mut done = 0;
        while done < width {
            let (group, column) =
                ((first_column + done) / targets, (first_column + done) % targets);
            let cols = block_width.min(targets - column);
            let start = group * Panels::<V>::size(depth, targets) + column * depth;
            let panels = Panels::<V>::new(&packed[start..], depth, cols);
            let bias = bias.get(first_column + done..).unwrap_or_default();
            let mut out = out.block(0..height, done..done + cols);
            for (block, runs) in runs.iter().enumerate() {
                let write = if block == 0 { Write::Over } else { Write::Add };
                for (rows, runs) in rows.iter().zip(runs) {
                    if !rows.is_empty() && (block == 0 || !runs.is_empty()) {
                        let patches =
                            Left { data: &source[group * sources..], rows, runs, step: 1 };
                        multiply(patches, panels, bias, &mut out, write);
                    }
                }
            }
            done += cols;
        }
    });
    out
}

/// The pixels of a task: enough to pay for fetching the weights, and few enough to stay in cache
/// and to give each thread several tasks. It does not affect the order of any sum.
fn task_height(pixels: usize, column_blocks: usize) -> usize {
    let tasks = (4 * parallel::threads()).div_ceil(column_blocks).max(pixels.div_ceil(768));
    pixels.div_ceil(tasks).max(24).next_multiple_of(TILE_ROWS)
}

fn rows_by_class(reads: &Taps, pixels: Range<usize>, channels: usize) -> Vec<Vec<Row>> {
    let mut rows = vec![Vec::new(); reads.classes.len()];
    for (output, (class, first)) in reads.reads(pixels).enumerate() {
        rows[class].push(Row { start: first * channels, output });
    }
    rows
}

/// The parts of a patch that meet these rows of the weights. Each tap reads `sources` of a pixel's
/// `channels`, and neighbouring taps make one run where they can.
fn runs(taps: &[Tap], sources: usize, channels: usize, rows: Range<usize>) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for tap in taps {
        let own = tap.index * sources;
        let (first, end) = (own.max(rows.start), (own + sources).min(rows.end));
        if first < end {
            append(
                &mut runs,
                Run { offset: tap.offset * channels + first - own, first, len: end - first },
                1,
            );
        }
    }
    runs
}

/// Adds `run` to the list, as more of the last one if it continues that.
pub(super) fn append(runs: &mut Vec<Run>, run: Run, step: usize) {
    match runs.last_mut() {
        Some(last)
            if [last.offset + last.len * step, last.first + last.len]
                == [run.offset, run.first] =>
        {
            last.len += run.len;
        }
        _ => runs.push(run),
    }
}
