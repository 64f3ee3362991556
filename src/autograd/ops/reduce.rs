//! Reductions.

use crate::array::shape::{self, Dims};
use crate::array::{Array, Axes};
use crate::autograd::{Keep, Tensor};

/// The gradient of the input of a sum, from `grad`, the gradient of its result.
///
/// The input had shape `input_shape`, and was summed over `dims`, which are distinct and in
/// increasing order. `grad` has one element for each sum, and may or may not still have those dims
/// with size 1. The result has exactly `input_shape`. Use the tensor ops `reshape` and `expand`.
// EXERCISE sum_rule
fn spread(grad: &Tensor, input_shape: &[usize], dims: &[usize]) -> Tensor {
    let mut kept = Dims::from_slice(input_shape);
    for &dim in dims {
        kept[dim] = 1;
    }
    grad.reshape(&kept).expand(input_shape)
}

/// The gradient of the input of a maximum or minimum over `dims`.
///
/// `winners` has the input's shape, and is 1.0 where an element equals its group's extreme and 0.0
/// elsewhere. `grad` has that shape too: each element holds its group's whole gradient. The winners
/// of a group share that gradient equally, and the others get none. `sum_dim` takes `dims` as is.
/// Use tensor ops, so that second derivatives work.
// EXERCISE max_rule
fn share_among_winners(grad: &Tensor, winners: &Tensor, dims: &[isize]) -> Tensor {
    grad * (winners / winners.sum_dim(dims, true))
}

/// `grad (x - mean) / (count - correction)`, where `grad` has one element for each mean over `dims`.
fn times_deviations(grad: &Tensor, x: &Tensor, dims: &[usize], correction: usize) -> Tensor {
    let count: usize = dims.iter().map(|&dim| x.shape()[dim]).product();
    let axes: Vec<isize> = dims.iter().map(|&dim| dim as isize).collect();
    spread(&(grad / count.saturating_sub(correction)), x.shape(), dims)
        * (x - x.mean_dim(axes, true))
}

impl Tensor {
    /// The sum of all elements.
    #[track_caller]
    pub fn sum(&self) -> Tensor {
        self.sum_dim([], false)
    }

    /// The sums over `dims`, which stay with size 1 if `keepdim` is set.
    ///
    /// ```
    /// assert_eq!(forge::Tensor::ones(&[2, 3, 4]).sum_dim([0, -1], true).shape(), [1, 3, 1]);
    /// ```
    #[track_caller]
    pub fn sum_dim(&self, dims: impl Axes, keepdim: bool) -> Tensor {
        let dims = shape::reduced_dims("sum", dims.as_dims(), self.shape());
        let y = self.value().sum_over(&dims, keepdim);
        Tensor::from_op("sum", y, [self], Keep::Nothing, move |grad, ctx| {
            [spread(grad, ctx.input_shape(0), &dims)]
        })
    }

    /// The mean of all elements, which must be floats.
    #[track_caller]
    pub fn mean(&self) -> Tensor {
        self.mean_dim([], false)
    }

    /// The means over `dims`, which stay with size 1 if `keepdim` is set.
    #[track_caller]
    pub fn mean_dim(&self, dims: impl Axes, keepdim: bool) -> Tensor {
        let y = self.value().mean_dim(&dims, keepdim);
        let count = self.numel() / y.numel().max(1);
        let dims = shape::reduced_dims("mean", dims.as_dims(), self.shape());
        Tensor::from_op("mean", y, [self], Keep::Nothing, move |grad, ctx| {
            [spread(&(grad / count), ctx.input_shape(0), &dims)]
        })
    }

    /// The unbiased variance of all elements.
    #[track_caller]
    pub fn var(&self) -> Tensor {
        self.var_dim([], 1, false)
    }

    /// The variances over `dims`: squared deviations summed, and divided by `count - correction`.
    /// A correction of 1 gives the unbiased variance, and 0 the biased one.
    #[track_caller]
    pub fn var_dim(&self, dims: impl Axes, correction: usize, keepdim: bool) -> Tensor {
        let y = self.value().var_dim(&dims, correction, keepdim);
        let dims = shape::reduced_dims("var", dims.as_dims(), self.shape());
        // dy/dx = 2 (x - mean) / (count - correction)
        Tensor::from_op("var", y, [self], Keep::Inputs, move |grad, ctx| {
            [times_deviations(&(grad * 2), &ctx.input(0), &dims, correction)]
        })
    }

    /// The square root of [`var`](Self::var).
    #[track_caller]
    pub fn std(&self) -> Tensor {
        self.std_dim([], 1, false)
    }

    /// The square root of [`var_dim`](Self::var_dim).
    #[track_caller]
    pub fn std_dim(&self, dims: impl Axes, correction: usize, keepdim: bool) -> Tensor {
        let y = self.value().std_dim(&dims, correction, keepdim);
        let dims = shape::reduced_dims("std", dims.as_dims(), self.shape());
        // dy/dx = (x - mean) / ((count - correction) y), or 0 where y is 0
        Tensor::from_op("std", y, [self], Keep::All, move |grad, ctx| {
            let (y, zero) = (ctx.output(), ctx.output().eq(0));
            let grad = (grad / y.masked_fill(&zero, 1)).masked_fill(&zero, 0);
            [times_deviations(&grad, &ctx.input(0), &dims, correction)]
        })
    }

    /// The Euclidean norm of all elements.
    #[track_caller]
    pub fn norm(&self) -> Tensor {
        self.norm_dim([], false)
    }

    /// The Euclidean norms over `dims`.
    #[track_caller]
    pub fn norm_dim(&self, dims: impl Axes, keepdim: bool) -> Tensor {
        self.square().sum_dim(dims, keepdim).root_of_squares()
    }

    /// `sqrt`, but with a gradient of 0 at 0, where it would give 0 × ∞.
    #[track_caller]
    fn root_of_squares(&self) -> Tensor {
        let zero = self.eq(0);
        self.masked_fill(&zero, 1).sqrt().masked_fill(&zero, 0)
    }

    /// `log(sum(exp(x)))` over `dims`, without overflow.
    #[track_caller]
    pub fn logsumexp(&self, dims: impl Axes, keepdim: bool) -> Tensor {
        if self.numel() == 0 {
            return self.exp().sum_dim(dims, keepdim).log();
        }
        let largest = self.detach().amax(&dims, true);
        let shift = largest.masked_fill(&largest.isinf(), 0);
        let logs = (self - &shift).exp().sum_dim(&dims, keepdim).log();
        shift.reshaped(logs.shape()) + logs
    }

    /// The running totals along `dim`.
    #[track_caller]
    pub fn cumsum(&self, dim: isize) -> Tensor {
        // An element is in its own total, and in all the later ones.
        Tensor::from_op(
            "cumsum",
            self.value().cumsum(dim),
            [self],
            Keep::Nothing,
            move |grad, _| [grad.flip(dim).cumsum(dim).flip(dim)],
        )
    }

    /// The product of all elements.
    #[track_caller]
    pub fn prod(&self) -> Tensor {
        self.flatten(0, -1).prod_dim(0, false)
    }

    /// The products along `dim`.
    #[track_caller]
    pub fn prod_dim(&self, dim: isize, keepdim: bool) -> Tensor {
        if self.numel() == 0 || self.ndim() == 0 {
            return self.sum_dim(dim, keepdim) + usize::from(self.numel() == 0);
        }
        // Multiplying halves together needs no division, so zeros get the right gradient.
        let mut factors = self.clone();
        while let half @ 1.. = factors.size(dim) / 2 {
            let pairs = factors.slice(dim, ..half) * factors.slice(dim, half..2 * half);
            factors = Tensor::cat(&[pairs, factors.slice(dim, 2 * half..)], dim);
        }
        factors.sum_dim(dim, keepdim)
    }

    /// The largest element. NaN wins, and ties share the gradient.
    #[track_caller]
    pub fn max(&self) -> Tensor {
        self.extreme("max", self.value().max(), &[], true)
    }

    /// The smallest element. NaN wins, and ties share the gradient.
    #[track_caller]
    pub fn min(&self) -> Tensor {
        self.extreme("min", self.value().min(), &[], true)
    }

    /// The largest elements over `dims`. Ties share the gradient.
    #[track_caller]
    pub fn amax(&self, dims: impl Axes, keepdim: bool) -> Tensor {
        self.extreme("amax", self.value().amax(&dims, keepdim), dims.as_dims(), false)
    }

    /// The smallest elements over `dims`. Ties share the gradient.
    #[track_caller]
    pub fn amin(&self, dims: impl Axes, keepdim: bool) -> Tensor {
        self.extreme("amin", self.value().amin(&dims, keepdim), dims.as_dims(), false)
    }

    /// PyTorch's `max` gives the gradient to a NaN, while its `amax` finds no winner and gives NaN.
    #[track_caller]
    fn extreme(&self, op: &'static str, y: Array, dims: &[isize], nan_wins: bool) -> Tensor {
        let (places, dims) = (shape::reduced_dims(op, dims, self.shape()), dims.to_vec());
        Tensor::from_op(op, y, [self], Keep::All, move |grad, ctx| {
            let x = ctx.input(0);
            let equal = x.eq(spread(&ctx.output().detach(), x.shape(), &places));
            let winners = if nan_wins { equal.logical_or(x.isnan()) } else { equal };
            [share_among_winners(&spread(grad, x.shape(), &places), &winners.to(x.dtype()), &dims)]
        })
    }

    /// The largest elements along `dim`, and their positions. The first of a tie gets the gradient.
    #[track_caller]
    pub fn max_dim(&self, dim: isize, keepdim: bool) -> (Tensor, Tensor) {
        self.picked(dim, self.argmax_dim(dim, true), keepdim)
    }

    /// The smallest elements along `dim`, and their positions. The first of a tie gets the gradient.
    #[track_caller]
    pub fn min_dim(&self, dim: isize, keepdim: bool) -> (Tensor, Tensor) {
        self.picked(dim, self.argmin_dim(dim, true), keepdim)
    }

    #[track_caller]
    fn picked(&self, dim: isize, indices: Tensor, keepdim: bool) -> (Tensor, Tensor) {
        let values = self.gather(dim, &indices);
        if keepdim { (values, indices) } else { (values.squeeze(dim), indices.squeeze(dim)) }
    }
}
