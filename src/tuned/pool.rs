//! Pooling of images that have their channels last already, as a convolution leaves them.

use std::hint::select_unpredictable;

use super::conv::taps::Taps;
use super::conv::{conv2d, conv2d_input_grad};
use super::layout::{as_channels_last, channels_last, defer, from_channels_last};
use super::op::{all_f32, fused};
use crate::array::{Array, shape};
use crate::autograd::{Keep, Tensor, Window};
use crate::kernel::buffer::Buffer;
use crate::kernel::conv::Conv;
use crate::kernel::parallel;
use crate::kernel::unfold::Axis;
use crate::kernel::vector::{compiled_for, with_vector};

fn covered(images: &Tensor) -> Option<Array> {
    let fits = all_f32([images]) && images.ndim() == 4 && images.size(1) >= 8;
    fits.then(|| as_channels_last(&images.value()))?
}

#[track_caller]
pub(crate) fn max_pool2d(images: &Tensor, window: Window, [y, x]: [Axis; 2]) -> Option<Tensor> {
    let (pixels, batch, channels) = (covered(images)?, images.size(0), images.size(-3));
    let (largest, winners) = maxima(pixels.values(), &Taps::forward(y, x), batch, channels);
    let largest = from_channels_last(largest, &[batch, channels, y.outputs(), x.outputs()]);
    let plain = move |[images]: &[Tensor; 1]| images.max_pool2d(window);
    Some(fused("max_pool2d", largest, [images], Keep::Inputs, plain, move |grad, ctx| {
        let by_pixel = to_winners(
            channels_last(&grad).values(),
            &winners,
            &Taps::backward(y, x),
            batch,
            channels,
        );
        [Some(from_channels_last(by_pixel, ctx.input_shape(0)))]
    }))
}

/// The largest value of each window, and the tap that read it.
fn maxima(
    pixels: &[f32],
    reads: &Taps,
    batch: usize,
    channels: usize,
) -> (Buffer<f32>, Buffer<u32>) {
    let (len, per_task) =
        (batch * reads.targets() * channels, parallel::rows_per_task(4 * channels));
    let (mut largest, mut winners) = (Buffer::dirty(len), Buffer::dirty(len));
    let parts =
        largest.chunks_mut(per_task * channels).zip(winners.chunks_mut(per_task * channels));
    parallel::for_each_part(parts, &|task, (largest, winners)| {
        let windows = reads.reads(task * per_task..task * per_task + largest.len() / channels);
        let results = largest.chunks_exact_mut(channels).zip(winners.chunks_exact_mut(channels));
        with_vector!(V => compiled_for!(V => for ((class, first), (largest, winners)) in windows.zip(results) {
            let taps = &reads.classes[class];
            largest.fill(f32::NEG_INFINITY);
            winners.fill(taps.first().map_or(0, |tap| tap.index as u32));
            for tap in taps {
                keep_larger(&pixels[(first + tap.offset) * channels..], tap.index as u32, largest, winners);
            }
        }));
    });
    (largest, winners)
}

#[inline(always)]
fn keep_larger(pixel: &[f32], tap: u32, largest: &mut [f32], winners: &mut [u32]) {
    for ((best, winner), &x) in largest.iter_mut().zip(winners).zip(pixel) {
        let wins = (x > *best) | x.is_nan();
        (*best, *winner) =
            (select_unpredictable(wins, x, *best), select_unpredictable(wins, tap, *winner));
    }
}

/// Each pixel sums the gradients of the windows that it won.
fn to_winners(
    grads: &[f32],
    winners: &[u32],
    reads: &Taps,
    batch: usize,
    channels: usize,
) -> Buffer<f32> {
    let mut out = Buffer::dirty(batch * reads.targets() * channels);
    parallel::for_each_chunk(
        &mut out,
        parallel::rows_per_task(channels) * channels,
        &|start, out| {
            let pixels = reads.reads(start / channels..(start + out.len()) / channels);
            with_vector!(V => compiled_for!(V => for ((class, first), out) in pixels.zip(out.chunks_exact_mut(channels)) {
                out.fill(0.0);
                for tap in &reads.classes[class] {
                    let window = (first + tap.offset) * channels;
                    add_if_won(&grads[window..], &winners[window..], tap.index as u32, out);
                }
            }));
        },
    );
    out
}

#[inline(always)]
fn add_if_won(grads: &[f32], winners: &[u32], tap: u32, sums: &mut [f32]) {
    for ((sum, &grad), &winner) in sums.iter_mut().zip(grads).zip(winners) {
        *sum += select_unpredictable(winner == tap, grad, 0.0);
    }
}

/// A depthwise convolution whose weights are all the same.
#[track_caller]
pub(crate) fn avg_pool2d(images: &Tensor, window: Window, [y, x]: [Axis; 2]) -> Option<Tensor> {
    let (_, batch, groups) = (covered(images)?, images.size(0), images.size(-3));
    let conv = Conv { batch, groups, in_channels: 1, out_channels: 1, y, x };
    let weight = Array::ones(&[groups, 1, y.kernel, x.kernel]) / (y.kernel * x.kernel);
    let means = conv2d(&images.value(), &weight, &Array::zeros(&[groups]), conv)?;
    let plain = move |[images]: &[Tensor; 1]| images.avg_pool2d(window);
    Some(fused("avg_pool2d", means, [images], Keep::Inputs, plain, move |grad, _| {
        [conv2d_input_grad(&grad, &weight, conv)]
    }))
}

/// Adaptive pooling down to one pixel is one mean, which is taken where the values lie.
#[track_caller]
pub(crate) fn global_avg_pool2d(images: &Tensor, output_size: [usize; 2]) -> Option<Tensor> {
    let pixels = covered(images).filter(|_| output_size == [1, 1])?;
    let means = pixels.mean_dim([1, 2], true).permute(&[0, 3, 1, 2]);
    let shape = shape::copied(pixels.shape());
    let plain = |[images]: &[Tensor; 1]| images.mean_dim([-2, -1], true);
    Some(fused("adaptive_avg_pool2d", means, [images], Keep::Inputs, plain, move |grad, _| {
        let share = grad.permute(&[0, 2, 3, 1]) / (shape[1] * shape[2]);
        [Some(defer(share.expand(&shape).contiguous().permute(&[0, 3, 1, 2])))]
    }))
}
