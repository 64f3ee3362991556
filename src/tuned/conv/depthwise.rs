//! Convolution with one filter for each channel. There is no product to speak of, so the vectors run
//! along the channels.

use super::Direction;
use super::filters::taps;
use super::taps::outputs_reading;
use crate::kernel::buffer::Buffer;
use crate::kernel::conv::Conv;
use crate::kernel::parallel;
use crate::kernel::reduce::sum_middle;
use crate::kernel::vector::{Vector, compiled_for};

/// `weights` is `[taps, channels]`, and `bias` may be empty.
pub(super) fn convolve<V: Vector>(
    conv: Conv,
    direction: Direction,
    source: &[f32],
    weights: &[f32],
    bias: &[f32],
) -> Buffer<f32> {
    let (reads, channels) = (direction.taps(conv), conv.groups);
    let mut out = Buffer::dirty(conv.batch * reads.targets() * channels);
    parallel::for_each_chunk(
        &mut out,
        parallel::rows_per_task(channels) * channels,
        &|start, out| {
            let pixels = start / channels..(start + out.len()) / channels;
            compiled_for!(V => for ((class, first), out) in reads.reads(pixels).zip(out.chunks_exact_mut(channels)) {
                match bias {
                    [] => out.fill(0.0),
                    _ => out.copy_from_slice(bias),
                }
                let pairs = reads.classes[class].iter().map(|tap| [(first + tap.offset) * channels, tap.index * channels]);
                add_products::<V>(source, weights, pairs, out);
            });
        },
    );
    out
}

/// The gradient of the weights, as `[taps, channels]`.
pub(super) fn weight_grad<V: Vector>(conv: Conv, grads: &[f32], images: &[f32]) -> Buffer<f32> {
    let (Conv { y, x, groups: channels, .. }, taps) = (conv, taps(conv));
    let (height, width) = (y.outputs(), x.outputs());
    let (lines, shares) = (conv.batch * height, (grads.len() / parallel::GRAIN).clamp(1, 16));
    let mut sums = Buffer::filled(shares * taps * channels, 0.0);
    parallel::for_each_part(sums.chunks_mut(taps * channels), &|share, sums| {
        compiled_for!(V => for line in share * lines / shares..(share + 1) * lines / shares {
            for (tap, sums) in sums.chunks_exact_mut(channels).enumerate() {
                let Some(row) = y.source(line % height, tap / x.kernel) else { continue };
                let outputs = outputs_reading(x, tap % x.kernel);
                let Some(column) = x.source(outputs.start, tap % x.kernel) else { continue };
                let (pixel, output) = ((line / height * y.size + row) * x.size + column, line * width + outputs.start);
                let pairs = (0..outputs.len()).map(|i| [(pixel + i * x.stride) * channels, (output + i) * channels]);
                add_products::<V>(images, grads, pairs, sums);
            }
        });
    });
    sum_middle(&sums, [1, shares, taps * channels])
}

/// `out[c] += Σ a[i + c] b[j + c]`, over the pairs `[i, j]`.
#[inline(always)]
fn add_products<V: Vector>(
    a: &[f32],
    b: &[f32],
    pairs: impl Iterator<Item = [usize; 2]> + Clone,
    out: &mut [f32],
) {
    let mut c = 0;
    while c < out.len() {
        let (a, b, pairs, out) = (&a[c..], &b[c..], pairs.clone(), &mut out[c..]);
        c += match out.len() / V::LANES {
            4.. => in_registers::<V, 4>(a, b, pairs, &mut out[..4 * V::LANES]),
            2.. => in_registers::<V, 2>(a, b, pairs, &mut out[..2 * V::LANES]),
            1 => in_registers::<V, 1>(a, b, pairs, &mut out[..V::LANES]),
            0 => in_registers::<V, 1>(a, b, pairs, out),
        };
    }
}

/// [`add_products`] for channels that fill `N` vectors. Returns how many they are.
#[inline(always)]
fn in_registers<V: Vector, const N: usize>(
    a: &[f32],
    b: &[f32],
    pairs: impl Iterator<Item = [usize; 2]>,
    out: &mut [f32],
) -> usize {
    let mut sums = [V::splat(0.0); N];
    for [i, j] in pairs {
        let (a, b) = (&a[i..][..out.len()], &b[j..][..out.len()]);
        for (k, sum) in sums.iter_mut().enumerate() {
            *sum = V::load(&a[k * V::LANES..]).mul_add(V::load(&b[k * V::LANES..]), *sum);
        }
    }
    for (k, &sum) in sums.iter().enumerate() {
        let out = &mut out[k * V::LANES..];
        (sum + V::load(out)).store(out);
    }
    out.len()
}
