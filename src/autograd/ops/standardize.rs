//! The heart of LayerNorm, as one op: built from smaller ones it would pass over its input twenty
//! times.

use crate::autograd::{Keep, Tensor, is_grad_enabled};

impl Tensor {
    /// Each row of the last dim, shifted to mean 0 and scaled to variance 1.
    #[track_caller]
    pub(crate) fn standardize(&self, eps: f64) -> Tensor {
        let (y, scale) = self.value().standardize(eps);
        // dx = (g - mean(g) - y mean(g y)) scale, where scale = 1 / √(var + eps)
        Tensor::from_op("layer_norm", y, [self, &scale.into()], Keep::All, move |grad, ctx| {
            let (y, scale) = (ctx.output(), ctx.input(1));
            if !is_grad_enabled() {
                return [
                    Some(y.value().standardize_backward(&scale.value(), &grad.value()).into()),
                    None,
                ];
            }
            // The same rule in tensor ops, with a scale that depends on x in the graph too.
            let scale = (ctx.input(0).var_dim(-1, 0, true) + eps).rsqrt();
            [
                Some(
                    (grad - grad.mean_dim(-1, true) - &y * (grad * &y).mean_dim(-1, true)) * scale,
                ),
                None,
            ]
        })
    }
}
