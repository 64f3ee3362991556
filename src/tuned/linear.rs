//! `x Wᵀ + b` as one op, in which the product adds the bias as it stores each tile.

use super::op::{all_f32, fused};
use crate::array::Array;
use crate::array::shape::Dims;
use crate::autograd::{Context, Keep, Tensor};
use crate::kernel::buffer::Buffer;
use crate::kernel::gemm::{Matrix, MatrixMut, Write, gemm_with_bias};
use crate::nn;

#[track_caller]
pub(crate) fn linear(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Option<Tensor> {
    let (&[outputs, inputs], [leading @ .., width]) = (weight.shape(), x.shape()) else {
        return None;
    };
    let fits = *width == inputs && bias.is_none_or(|bias| bias.shape() == [outputs]);
    if !fits || !all_f32([x, weight].into_iter().chain(bias)) {
        return None;
    }
    let shape: Dims = leading.iter().copied().chain([outputs]).collect();
    let biases = bias.map(|bias| bias.value().contiguous());
    let biases = biases.as_ref().map_or(&[][..], Array::values);
    let y = product(matrix(&rows(x.value())), matrix(&weight.value()).t(), biases, &shape);
    Some(match bias {
        None => {
            let plain = |[x, weight]: &[Tensor; 2]| nn::linear(x, weight, None);
            fused("linear", y, [x, weight], Keep::Inputs, plain, |grad, ctx| {
                gradients(&rows(grad), ctx)
            })
        }
        Some(bias) => {
            let plain = |[x, weight, bias]: &[Tensor; 3]| nn::linear(x, weight, Some(bias));
            fused("linear", y, [x, weight, bias], Keep::Inputs, plain, |grad, ctx| {
                let grad = rows(grad);
                let [by_x, by_weight] = gradients(&grad, ctx);
                [by_x, by_weight, ctx.needs(2).then(|| grad.sum_over(&[0], false))]
            })
        }
    })
}

/// The gradients of the input and of the weight, from `grad` of `[rows, outputs]`.
fn gradients(grad: &Array, ctx: &Context) -> [Option<Array>; 2] {
    let (x, weight, grad) = (ctx.input(0).value(), ctx.input(1).value(), matrix(grad));
    let by_x = ctx.needs(0).then(|| product(grad, matrix(&weight), &[], x.shape()));
    [by_x, ctx.needs(1).then(|| product(grad.t(), matrix(&rows(x)), &[], weight.shape()))]
}

/// `x` with its leading dims as one.
fn rows(x: Array) -> Array {
    match *x.shape() {
        [_, _] => x,
        _ => x.reshaped(&[x.numel() / x.size(-1), x.size(-1)]),
    }
}

/// An `f32` array of two dims, as the kernels take it.
pub(super) fn matrix(x: &Array) -> Matrix<'_, f32> {
    let (shape, strides) = (x.shape(), x.strides());
    Matrix::strided(
        &x.storage()[x.layout().offset..],
        [shape[0], shape[1]],
        [strides[0], strides[1]],
    )
}

/// `a b + bias`, under `shape`.
pub(super) fn product(a: Matrix<f32>, b: Matrix<f32>, bias: &[f32], shape: &[usize]) -> Array {
    let mut out = Buffer::dirty(a.rows * b.cols);
    gemm_with_bias(a, b, bias, MatrixMut::row_major(&mut out, a.rows, b.cols), Write::Over);
    Array::from_buffer(out, shape)
}
