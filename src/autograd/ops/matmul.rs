//! The matrix product.

use crate::array::MatmulPlan;
use crate::autograd::{Keep, Tensor};

impl Tensor {
    /// The matrix product over the last two dims. The dims before them are broadcast.
    ///
    /// A vector counts as one row on the left and as one column on the right, and that dim is
    /// dropped from the result.
    ///
    /// ```
    /// use forge::Tensor;
    ///
    /// assert_eq!(Tensor::ones(&[5, 2, 3]).matmul(&Tensor::ones(&[3, 4])).shape(), [5, 2, 4]);
    /// ```
    #[track_caller]
    pub fn matmul(&self, other: &Tensor) -> Tensor {
        let plan = MatmulPlan::new(self.shape(), other.shape());
        self.reshaped(&plan.left)
            .matmul_batches(&other.reshaped(&plan.right))
            .reshaped(&plan.result)
    }

    /// `[.., m, k]` times `[.., k, n]`, as the op "matmul". Both have at least two dims.
    ///
    /// The value is `self.value().matmul_batches(&other.value())`. Each gradient is itself a
    /// `matmul`, of the incoming gradient with the other input. There may be batch dims in front,
    /// so transpose with `transpose(-2, -1)`. Backward sums over the batch dims that were broadcast.
    /// Read the inputs from `ctx`, as in `times`.
    // EXERCISE matmul_rule
    #[track_caller]
    fn matmul_batches(&self, other: &Tensor) -> Tensor {
        let y = self.value().matmul_batches(&other.value());
        Tensor::from_op("matmul", y, [self, other], Keep::Inputs, |grad, ctx| {
            let (a, b) = (ctx.input(0), ctx.input(1));
            let t = |x: &Tensor| x.transpose(-2, -1);
            // Both forms are aᵀ grad. The second is laid out as a transposed `b` is, so the
            // gradient of a Linear's weight arrives contiguous.
            let by_b =
                || if b.is_contiguous() { t(&a).matmul(grad) } else { t(&t(grad).matmul(&a)) };
            [ctx.needs(0).then(|| grad.matmul(&t(&b))), ctx.needs(1).then(by_b)]
        })
    }
}
