//! Activations with one pass forward and one backward.

use std::f32::consts::FRAC_1_SQRT_2;

use super::op::{all_f32, fused};
use crate::array::activation::{GELU_CUBIC, NORMAL_PEAK};
use crate::array::elementwise::{apply, zip};
use crate::autograd::{Keep, Tensor, is_grad_enabled};
use crate::kernel::math::{erfc, exp};
use crate::kernel::vector::{compiled_for, with_vector};

#[track_caller]
pub(crate) fn relu(x: &Tensor) -> Option<Tensor> {
    if !all_f32([x]) {
        return None;
    }
    // The output says as much as the input, and the next layer keeps it anyway.
    Some(Tensor::from_op("relu", x.value().relu(), [x], Keep::Output, |grad, ctx| {
        let y = ctx.output();
        if is_grad_enabled() {
            return [grad.masked_fill(&y.le(0), 0)];
        }
        let rule = |y: f32, grad: f32| if y <= 0.0 { 0.0 } else { grad };
        [Tensor::new(zip("relu", &y.value(), &grad.value(), rule))]
    }))
}

#[track_caller]
pub(crate) fn leaky_relu(x: &Tensor, negative_slope: f64) -> Option<Tensor> {
    let slope = move |x: f32| if x > 0.0 { 1.0 } else { negative_slope as f32 };
    pointwise("leaky_relu", x, move |x| x.leaky_relu(negative_slope), move |x| x * slope(x), slope)
}

#[track_caller]
pub(crate) fn silu(x: &Tensor) -> Option<Tensor> {
    pointwise(
        "silu",
        x,
        Tensor::silu,
        #[inline(always)]
        |x| x * sigmoid(x),
        #[inline(always)]
        |x| {
            let s = sigmoid(x);
            s * (1.0 + x * (1.0 - s))
        },
    )
}

#[track_caller]
pub(crate) fn gelu(x: &Tensor) -> Option<Tensor> {
    #[inline(always)]
    fn normal_cdf(x: f32) -> f32 {
        0.5 * erfc(x * -FRAC_1_SQRT_2)
    }
    pointwise(
        "gelu",
        x,
        Tensor::gelu,
        #[inline(always)]
        |x| x * normal_cdf(x),
        #[inline(always)]
        |x| normal_cdf(x) + x * NORMAL_PEAK as f32 * exp(-0.5 * x * x),
    )
}

#[track_caller]
pub(crate) fn gelu_tanh(x: &Tensor) -> Option<Tensor> {
    // y = x σ(u), where u = SCALE (x + CUBIC x³).
    const SCALE: f32 = 4.0 * NORMAL_PEAK as f32;
    const CUBIC: f32 = GELU_CUBIC as f32;
    #[inline(always)]
    fn gate(x: f32) -> f32 {
        sigmoid(SCALE * x * (1.0 + CUBIC * x * x))
    }
    pointwise(
        "gelu_tanh",
        x,
        Tensor::gelu_tanh,
        #[inline(always)]
        |x| x * gate(x),
        #[inline(always)]
        |x| {
            let s = gate(x);
            s + s * (1.0 - s) * x * (SCALE * (1.0 + 3.0 * CUBIC * x * x))
        },
    )
}

#[inline(always)]
pub(super) fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// The op that applies `value` to each element, and whose derivative is `slope`.
#[track_caller]
fn pointwise(
    name: &'static str,
    x: &Tensor,
    plain: impl Fn(&Tensor) -> Tensor + Send + Sync + 'static,
    value: impl Fn(f32) -> f32 + Sync,
    slope: impl Fn(f32) -> f32 + Send + Sync + 'static,
) -> Option<Tensor> {
    if !all_f32([x]) {
        return None;
    }
    let y = apply(name, [&x.value()], &|[x], out: &mut [f32]| {
        with_vector!(V => compiled_for!(V => for (out, &x) in out.iter_mut().zip(x) {
            *out = value(x);
        }));
    });
    Some(fused(
        name,
        y,
        [x],
        Keep::Inputs,
        move |[x]| plain(x),
        move |grad, ctx| {
            [Some(apply(name, [&ctx.input(0).value(), &grad], &|[x, grad], out: &mut [f32]| {
                with_vector!(V => compiled_for!(V => for ((out, &x), grad) in out.iter_mut().zip(x).zip(grad) {
                    *out = grad * slope(x);
                }));
            }))]
        },
    ))
}
