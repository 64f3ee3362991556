//! Turning scores into probabilities.

use crate::autograd::{Keep, Tensor};

impl Tensor {
    /// Probabilities along `dim`, in proportion to `e^x`.
    ///
    /// This is the op "softmax", of value `self.value().softmax(dim)`. Every output of a row
    /// depends on every input of that row: `∂y[i]/∂x[j]` is `y[i] (1 - y[i])` if `i = j`, and
    /// `-y[i] y[j]` if not. The rule sums these against the gradient without building the matrix.
    /// Write it in tensor ops on the values from `ctx`, so that it can be differentiated again.
    ///
    /// ```
    /// assert_eq!(forge::Tensor::new([7.0, 7.0]).softmax(-1).to_vec::<f64>(), [0.5, 0.5]);
    /// ```
    // EXERCISE softmax_rule
    #[track_caller]
    pub fn softmax(&self, dim: isize) -> Tensor {
        let y = self.value().softmax(dim);
        Tensor::from_op("softmax", y, [self], Keep::Output, move |grad, ctx| {
            let y = ctx.output();
            [(grad - (grad * &y).sum_dim(dim, true)) * y]
        })
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays finite where that underflows.
    ///
    /// This is the op "log_softmax", of value `self.value().log_softmax(dim)`. With `p = e^y`,
    /// `∂y[i]/∂x[j]` is `1 - p[j]` if `i = j`, and `-p[j]` if not. Write the rule in tensor ops on
    /// the values from `ctx`, so that it can be differentiated again.
    // EXERCISE log_softmax_rule
    #[track_caller]
    pub fn log_softmax(&self, dim: isize) -> Tensor {
        let y = self.value().log_softmax(dim);
        Tensor::from_op("log_softmax", y, [self], Keep::Output, move |grad, ctx| {
            [grad - ctx.output().exp() * grad.sum_dim(dim, true)]
        })
    }
}
