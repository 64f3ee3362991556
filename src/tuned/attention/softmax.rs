//! Softmax over one query's scores, forward and backward.

use crate::kernel::lanes;
use crate::kernel::math::exp;

/// A query's weights are `e^(score - max) * factor`.
#[derive(Clone, Copy, Default)]
pub(super) struct Softmax {
    max: f32,
    factor: f32,
}

/// A query that may see no key gets weights of 0.
#[inline(always)]
pub(super) fn softmax_in_place(row: &mut [f32]) -> Softmax {
    let max = Some(lanes::max(row)).filter(|&max| max > f32::NEG_INFINITY).unwrap_or(0.0);
    for x in &mut *row {
        *x = exp(*x - max);
    }
    let total = lanes::sum(row);
    let factor = if total == 0.0 { 0.0 } else { 1.0 / total };
    for x in row {
        *x *= factor;
    }
    Softmax { max, factor }
}

/// Turns `scores` into the weights after dropout, and `grads`, which are of those weights, into
/// the gradients of the dot products.
#[inline(always)]
pub(super) fn softmax_backward(
    scores: &mut [f32],
    grads: &mut [f32],
    Softmax { max, factor }: Softmax,
    mean: f32,
    scale: f32,
    dropout: Option<&[f32]>,
) {
    match dropout {
        None => {
            for (score, grad) in scores.iter_mut().zip(grads) {
                let weight = exp(*score - max) * factor;
                (*score, *grad) = (weight, weight * (*grad - mean) * scale);
            }
        }
        Some(dropout) => {
            for ((score, grad), kept) in scores.iter_mut().zip(grads).zip(dropout) {
                let weight = exp(*score - max) * factor;
                (*score, *grad) = (weight * kept, weight * (*grad * kept - mean) * scale);
            }
        }
    }
}
