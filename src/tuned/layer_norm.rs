//! LayerNorm with its weight and bias, in one pass each way.

use super::op::{all_f32, fused};
use crate::array::Array;
use crate::autograd::{Keep, Tensor};
use crate::kernel::buffer::{Buffer, Scratch};
use crate::kernel::normalize::{standardize_row, standardize_row_backward};
use crate::kernel::parallel;
use crate::kernel::simd::vectorized;

/// `x` ends in the shape of `weight`.
#[track_caller]
pub(crate) fn layer_norm(x: &Tensor, weight: &Tensor, bias: &Tensor, eps: f64) -> Option<Tensor> {
    if !all_f32([x, weight, bias]) || weight.ndim() != 1 || bias.shape() != weight.shape() {
        return None;
    }
    let [rows, weights, biases] = [x, weight, bias].map(|x| x.value().contiguous());
    let y = forward(rows.values(), weights.values(), biases.values(), eps as f32);
    let plain = move |[x, weight, bias]: &[Tensor; 3]| x.standardize(eps) * weight + bias;
    let y = Array::from_buffer(y, x.shape());
    Some(fused("layer_norm", y, [x, weight, bias], Keep::Inputs, plain, move |grad, ctx| {
        let [x, weight, grad] =
            [ctx.input(0).value(), ctx.input(1).value(), grad].map(|x| x.contiguous());
        let (by_x, by_parameters) =
            backward(x.values(), weight.values(), grad.values(), eps as f32);
        let [by_weight, by_bias] = [0, 1].map(|i| by_parameters.select(0, i));
        [Array::from_buffer(by_x, x.shape()), by_weight, by_bias].map(Some)
    }))
}

fn forward(x: &[f32], weight: &[f32], bias: &[f32], eps: f32) -> Buffer<f32> {
    let (width, mut y) = (weight.len(), Buffer::dirty(x.len()));
    parallel::for_each_row(&mut y, width, 2 * width, |i, y| {
        vectorized! {
            standardize_row(&x[i * width..][..width], eps, y);
            for ((y, weight), bias) in y.iter_mut().zip(weight).zip(bias) {
                *y = *y * weight + bias;
            }
        }
    });
    y
}

/// The gradient of `x`, and those of the weight and the bias as `[2, width]`.
///
/// Each row is standardised again while it is in cache, which costs less than keeping it.
fn backward(x: &[f32], weight: &[f32], grad: &[f32], eps: f32) -> (Buffer<f32>, Array) {
    let width = weight.len();
    let per_task = parallel::rows_per_task(2 * width).max(16) * width;
    let tasks = x.len().div_ceil(per_task);
    let (mut by_x, mut sums) = (Buffer::dirty(x.len()), Buffer::filled(tasks * 2 * width, 0.0f32));
    let parts = by_x.chunks_mut(per_task).zip(sums.chunks_mut(2 * width));
    parallel::for_each_part(parts, &|task, (by_x, sums)| {
        let mut scratch = Scratch::new(2 * width);
        let ((y, by_y), (by_weight, by_bias)) =
            (scratch.split_at_mut(width), sums.split_at_mut(width));
        for (start, by_x) in (task * per_task..).step_by(width).zip(by_x.chunks_mut(width)) {
            let grad = &grad[start..][..width];
            vectorized! {
                let scale = standardize_row(&x[start..][..width], eps, y);
                for ((by_y, grad), weight) in by_y.iter_mut().zip(grad).zip(weight) {
                    *by_y = grad * weight;
                }
                for (((by_weight, by_bias), grad), y) in by_weight.iter_mut().zip(&mut *by_bias).zip(grad).zip(&*y) {
                    *by_weight += grad * y;
                    *by_bias += grad;
                }
                standardize_row_backward(y, scale, by_y, by_x);
            }
        }
    });
    (by_x, Array::from_buffer(sums, &[tasks, 2, width]).sum_over(&[0], false))
}
