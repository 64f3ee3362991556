//! Cross-entropy that never stores the log-probabilities, which are as large as the logits.

use super::op::{all_f32, fused};
use crate::array::Array;
use crate::autograd::{Keep, Tensor};
use crate::kernel::buffer::{Buffer, Scratch};
use crate::kernel::math::exp;
use crate::kernel::vector::{compiled_for, with_vector};
use crate::kernel::{lanes, parallel};

/// The loss of each row of `logits`. The `targets` are valid classes.
#[track_caller]
pub(crate) fn cross_entropy(
    logits: &Tensor,
    targets: &Tensor,
    smoothing: f64,
    plain: fn(&Tensor, &Tensor, f64) -> Tensor,
) -> Option<Tensor> {
    if !all_f32([logits]) {
        return None;
    }
    let (x, classes, share) = (logits.value().contiguous(), logits.size(1), smoothing as f32);
    let (x, labels) = (x.values::<f32>(), targets.to_vec::<i64>());
    // For each row: its loss, its largest logit, and Σ e^(logit - largest).
    let mut rows = vec![[0.0f32; 3]; labels.len()];
    parallel::for_each_chunk(&mut rows, parallel::rows_per_task(2 * classes), &|first, rows| {
        let mut scratch = Scratch::new(classes);
        with_vector!(V => compiled_for!(V => for (i, out) in (first..).zip(rows.iter_mut()) {
            *out = row_loss(&x[i * classes..][..classes], labels[i] as usize, share, &mut scratch);
        }));
    });
    let losses = Array::from(rows.iter().map(|row| row[0]).collect::<Vec<_>>());
    let targets = targets.detach();
    let plain = move |[logits]: &[Tensor; 1]| plain(logits, &targets, smoothing);
    Some(fused("cross_entropy", losses, [logits], Keep::Inputs, plain, move |grad, ctx| {
        let (logits, grads) = (ctx.input(0).value().contiguous(), grad.to_vec::<f32>());
        let (x, mut by_x) = (logits.values::<f32>(), Buffer::<f32>::dirty(logits.numel()));
        parallel::for_each_row(&mut by_x, classes, 2 * classes, |i, by_x| {
            // The gradient is the probabilities less the smoothed one-hot target.
            let ([_, max, total], grad) = (rows[i], grads[i]);
            let (scale, even) = (grad / total, grad * share / classes as f32);
            with_vector!(V => compiled_for!(V => for (by_x, x) in by_x.iter_mut().zip(&x[i * classes..]) {
                *by_x = exp(x - max) * scale - even;
            }));
            by_x[labels[i] as usize] -= grad * (1.0 - share);
        });
        [Some(Array::from_buffer(by_x, logits.shape()))]
    }))
}

#[inline(always)]
fn row_loss(logits: &[f32], target: usize, smoothing: f32, scratch: &mut [f32]) -> [f32; 3] {
    let max = lanes::max(logits);
    for (out, x) in scratch.iter_mut().zip(logits) {
        *out = exp(x - max);
    }
    let total = lanes::sum(scratch);
    let mut shortfall = max - logits[target];
    if smoothing != 0.0 {
        for (out, x) in scratch.iter_mut().zip(logits) {
            *out = max - x;
        }
        shortfall =
            (1.0 - smoothing) * shortfall + smoothing * lanes::sum(scratch) / logits.len() as f32;
    }
    [shortfall + total.ln(), max, total]
}
