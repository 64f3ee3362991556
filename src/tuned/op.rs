//! Putting a tuned op into the graph.

use super::plainly;
use crate::array::{Array, DType};
use crate::autograd::{Backward, Context, Keep, Tensor, is_grad_enabled};

/// Whether all of these are `f32` and have elements, as the tuned kernels require.
pub(super) fn all_f32<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> bool {
    tensors.into_iter().all(|x| x.dtype() == DType::F32 && x.numel() > 0)
}

/// The result of an op whose `rule` runs kernels on arrays. It must keep every input.
///
/// Such a rule cannot be differentiated. So when a second derivative is wanted, `plain` computes
/// the op again in tensor ops, and its gradients are taken instead.
#[track_caller]
pub(super) fn fused<const N: usize>(
    name: &'static str,
    value: Array,
    inputs: [&Tensor; N],
    keep: Keep,
    plain: impl Fn(&[Tensor; N]) -> Tensor + Send + Sync + 'static,
    rule: impl Fn(Array, &Context) -> [Option<Array>; N] + Send + Sync + 'static,
) -> Tensor {
    Tensor::from_op(name, value, inputs, keep, move |grad, ctx| {
        if !is_grad_enabled() {
            return rule(grad.value(), ctx).map(|grad| grad.map(Tensor::new));
        }
        let inputs: [Tensor; N] = std::array::from_fn(|i| alias(&ctx.input(i)));
        let output = plainly(|| plain(&inputs));
        let wanted: Vec<&Tensor> = (0..N).filter(|&i| ctx.needs(i)).map(|i| &inputs[i]).collect();
        let mut grads =
            Backward::of(&output).seed(grad).create_graph(true).grad(&wanted).into_iter();
        std::array::from_fn(|i| if ctx.needs(i) { grads.next() } else { None })
    })
}

/// `x` under a node of its own. One input may be computed from another, or be the same tensor, and
/// each must get only the gradient that reaches it directly.
fn alias(x: &Tensor) -> Tensor {
    Tensor::from_op("alias", x.value(), [x], Keep::Nothing, |grad, _| [grad.clone()])
}
