//! BatchNorm with the channels last: one pass for the statistics and one for the result, each way.

use super::layout::{channels_last, from_channels_last};
use super::op::{all_f32, fused};
use crate::array::Array;
use crate::array::shape::Dims;
use crate::autograd::{Keep, Tensor};
use crate::kernel::buffer::{Buffer, Scratch};
use crate::kernel::parallel::{self, GRAIN};
use crate::kernel::simd::vectorized;
use crate::nn::{BatchNorm, Module};

/// `x` is `[batch, channels, ..]`, and fits the layer.
#[track_caller]
pub(crate) fn batch_norm<const DIMS: usize>(layer: &BatchNorm<DIMS>, x: &Tensor) -> Option<Tensor> {
    let members: [&Tensor; 4] =
        [&layer.weight, &layer.bias, &layer.running_mean, &layer.running_var];
    let channels = x.size(1);
    if !all_f32([x]) || !all_f32(members) || members.iter().any(|x| x.shape() != [channels]) {
        return None;
    }
    let ([weight, bias, running_mean, running_var], eps) = (members, layer.eps);
    let (training, count, rows) =
        (layer.is_training(), x.numel() / channels, channels_last(&x.value()));
    let lines = Lines::new(channels, count);
    let [mean, var] = match training {
        true => lines.mean_and_variance(rows.values()),
        false => [running_mean.to_vec(), running_var.to_vec()],
    };
    if training {
        layer.update_running_stats(&Tensor::new(mean.clone()), &Tensor::new(var.clone()), count);
    }
    let inverse_std: Vec<f32> = var.iter().map(|var| 1.0 / (var + eps as f32).sqrt()).collect();
    let scale: Vec<f32> =
        weight.to_vec::<f32>().iter().zip(&inverse_std).map(|(w, s)| w * s).collect();
    let y =
        lines.map([rows.values()], [&mean, &scale, &bias.to_vec()], |[x], [mean, scale, bias]| {
            (x - mean) * scale + bias
        });

    let running = (!training).then(|| [running_mean.detach(), running_var.detach()]);
    let plain = move |inputs: &[Tensor; 3]| in_tensor_ops(inputs, running.as_ref(), eps);
    let y = from_channels_last(y, x.shape());
    Some(fused("batch_norm", y, [x, weight, bias], Keep::Inputs, plain, move |grad, ctx| {
        let (rows, grads) = (channels_last(&ctx.input(0).value()), channels_last(&grad));
        let (x, g) = (rows.values(), grads.values());
        let [by_bias, moment] = lines.sums(x, &mean, g, |deviation, g| [g, g * deviation]);
        let per_channel = |value: &dyn Fn(usize, f64) -> f64| -> Vec<f32> {
            (0..channels).map(|c| value(c, inverse_std[c].into()) as f32).collect()
        };
        let by_x = ctx.needs(0).then(|| {
            if !training {
                return lines.map([g], [&scale], |[g], [scale]| g * scale);
            }
            // Neither a shift nor a stretch of a channel changes y, so those parts of g go.
            let shift = per_channel(&|c, _| by_bias[c] / count as f64);
            let stretch =
                per_channel(&|c, inverse_std| moment[c] * inverse_std.powi(2) / count as f64);
            lines.map(
                [x, g],
                [&mean, &shift, &stretch, &scale],
                |[x, g], [mean, shift, stretch, scale]| (g - shift - (x - mean) * stretch) * scale,
            )
        });
        [
            by_x.map(|by_x| from_channels_last(by_x, grad.shape())),
            Some(Array::from(per_channel(&|c, inverse_std| moment[c] * inverse_std))),
            Some(Array::from(per_channel(&|c, _| by_bias[c]))),
        ]
    }))
}

/// The layer's own plain path would move the running averages a second time.
fn in_tensor_ops(
    [x, weight, bias]: &[Tensor; 3],
    running: Option<&[Tensor; 2]>,
    eps: f64,
) -> Tensor {
    let shape: Dims = (1..x.ndim()).map(|dim| if dim == 1 { x.size(1) } else { 1 }).collect();
    let others: Vec<isize> = (0..x.ndim() as isize).filter(|&dim| dim != 1).collect();
    let [mean, var] = match running {
        Some(running) => running.each_ref().map(|x| x.reshape(&shape)),
        None => [x.mean_dim(&others, true), x.var_dim(&others, 0, true)],
    };
    (x - mean) * (weight.reshape(&shape) / (var + eps).sqrt()) + bias.reshape(&shape)
}

/// `[rows, channels]` seen as lines of several rows, which are long enough to vectorise well
/// however few the channels are.
#[derive(Clone, Copy)]
struct Lines {
    channels: usize,
    rows_per_line: usize,
}

impl Lines {
    fn new(channels: usize, rows: usize) -> Lines {
        let whole_vectors = (1..=32).find(|rows| (rows * channels).is_multiple_of(32)).unwrap_or(1);
        let rows_per_line =
            if channels > 256 { 1 } else { (256 / channels).next_multiple_of(whole_vectors) };
        Lines { channels, rows_per_line: rows_per_line.min(rows) }
    }

    fn len(&self) -> usize {
        self.rows_per_line * self.channels
    }

    /// A new array of `rule(elements of the inputs, their channel's parameters)`.
    fn map<const I: usize, const P: usize>(
        &self,
        inputs: [&[f32]; I],
        parameters: [&[f32]; P],
        rule: impl Fn([f32; I], [f32; P]) -> f32 + Sync,
    ) -> Buffer<f32> {
        let parameters = parameters.map(|values| values.repeat(self.rows_per_line));
        let mut out = Buffer::dirty(inputs[0].len());
        parallel::for_each_chunk(&mut out, GRAIN.next_multiple_of(self.len()), &|first, out| {
            for (start, out) in (first..).step_by(self.len()).zip(out.chunks_mut(self.len())) {
                vectorized! {
                    let len = out.len();
                    let inputs: [&[f32]; I] = std::array::from_fn(|k| &inputs[k][start..][..len]);
                    let parameters: [&[f32]; P] = std::array::from_fn(|k| &parameters[k][..len]);
                    for (i, out) in (0..len).zip(out) {
                        *out = rule(std::array::from_fn(|k| inputs[k][i]), std::array::from_fn(|k| parameters[k][i]));
                    }
                }
            }
        });
        out
    }

    /// For each channel, the two sums of `terms(x - center, other)`.
    fn sums(
        &self,
        x: &[f32],
        center: &[f32],
        other: &[f32],
        terms: impl Fn(f32, f32) -> [f32; 2] + Sync,
    ) -> [Vec<f64>; 2] {
        // A task adds up few enough lines for f32 to stay accurate. The tasks are joined in f64.
        let (center, per_task, channels) =
            (center.repeat(self.rows_per_line), 64 * self.len(), self.channels);
        let mut partial = vec![0.0; x.len().div_ceil(per_task) * 2 * channels];
        parallel::for_each_chunk(&mut partial, 2 * channels, &|start, partial| {
            let first = start / (2 * channels) * per_task;
            let part = first..x.len().min(first + per_task);
            let mut scratch = Scratch::new(2 * self.len());
            scratch.fill(0.0);
            let (firsts, seconds) = scratch.split_at_mut(self.len());
            for (x, other) in x[part.clone()].chunks(self.len()).zip(other[part].chunks(self.len()))
            {
                vectorized! {
                    let sums = firsts.iter_mut().zip(&mut *seconds);
                    for ((first, second), ((x, center), &other)) in sums.zip(x.iter().zip(&center).zip(other)) {
                        let terms = terms(x - center, other);
                        (*first, *second) = (*first + terms[0], *second + terms[1]);
                    }
                }
            }
            for (totals, line) in partial.chunks_mut(channels).zip(scratch.chunks(self.len())) {
                line.chunks(channels).for_each(|row| add(totals, row));
            }
        });
        [0, 1].map(|which| {
            let mut totals = vec![0.0; channels];
            partial.chunks(channels).skip(which).step_by(2).for_each(|row| add(&mut totals, row));
            totals
        })
    }

    /// The variance is biased. Deviations are taken from the mean of the first lines, which is near
    /// enough to the true one that their squares keep the variance's digits.
    fn mean_and_variance(&self, x: &[f32]) -> [Vec<f32>; 2] {
        let moments = |x: &[f32], center: &[f32]| {
            let rows = (x.len() / self.channels) as f64;
            let [sums, squares] =
                self.sums(x, center, x, |deviation, _| [deviation, deviation * deviation]);
            let mean = center
                .iter()
                .zip(&sums)
                .map(|(&center, sum)| (f64::from(center) + sum / rows) as f32);
            let var = squares
                .iter()
                .zip(&sums)
                .map(|(squares, sum)| squares / rows - (sum / rows).powi(2));
            [
                mean.collect(),
                var.map(|var| if var < 0.0 { 0.0 } else { var as f32 }).collect::<Vec<f32>>(),
            ]
        };
        let [center, _] = moments(&x[..x.len().min(64 * self.len())], &x[..self.channels]);
        moments(x, &center)
    }
}

fn add<T: Copy + Into<f64>>(totals: &mut [f64], row: &[T]) {
    totals.iter_mut().zip(row).for_each(|(total, &x)| *total += x.into());
}
