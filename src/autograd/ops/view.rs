//! Views. Each rule moves the gradient's elements back to where they came from.

use std::ops::RangeBounds;

use crate::array::{Array, Integer, Layout, shape};
use crate::autograd::lost_write::Alias;
use crate::autograd::pieces::Piece;
use crate::autograd::{Keep, Tensor};

impl Tensor {
    /// An op that keeps the elements in order, and changes only the shape.
    #[track_caller]
    fn in_order(&self, op: &'static str, y: Array) -> Tensor {
        Tensor::from_op(op, y, [self], Keep::Nothing, |grad, ctx| {
            [grad.reshaped(ctx.input_shape(0))]
        })
        .into_alias(Alias::View)
    }

    /// Records nothing if the shape is the same, so the result may be this very tensor.
    #[track_caller]
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Tensor {
        if shape == self.shape() {
            self.clone()
        } else {
            self.in_order("reshape", self.value().reshaped(shape))
        }
    }

    /// The same elements in another shape, where one size may be -1. It copies only if it must.
    ///
    /// ```
    /// let x = forge::Tensor::zeros(&[4, 3, 2]);
    /// assert_eq!(x.reshape(&[3, -1]).shape(), [3, 8]);
    /// // A `usize` cannot be -1, so convert the sizes that stand in one list with it.
    /// assert_eq!(x.reshape(&[x.size(0) as isize, -1]).shape(), [4, 6]);
    /// ```
    #[track_caller]
    pub fn reshape<I: Integer>(&self, shape: &[I]) -> Tensor {
        self.in_order("reshape", self.value().reshape(shape))
    }

    /// Merges the dims from `start_dim` to `end_dim`, both included, into one.
    #[track_caller]
    pub fn flatten(&self, start_dim: isize, end_dim: isize) -> Tensor {
        self.in_order("flatten", self.value().flatten(start_dim, end_dim))
    }

    /// Removes `dim` if its size is 1.
    #[track_caller]
    pub fn squeeze(&self, dim: isize) -> Tensor {
        self.in_order("squeeze", self.value().squeeze(dim))
    }

    /// Inserts a dim of size 1 at `dim`.
    #[track_caller]
    pub fn unsqueeze(&self, dim: isize) -> Tensor {
        self.in_order("unsqueeze", self.value().unsqueeze(dim))
    }

    /// The same values in row-major storage.
    #[track_caller]
    pub fn contiguous(&self) -> Tensor {
        self.in_order("contiguous", self.value().contiguous())
    }

    /// Whether the elements lie in storage in row-major order, with no gaps.
    pub fn is_contiguous(&self) -> bool {
        self.state().value.is_contiguous()
    }

    /// Reorders the dims, as the op "permute": dim `i` of the result is dim `order[i]` of this.
    ///
    /// `order` names each dim once, and the value is `self.value().permuted(order)`. The rule must
    /// put the gradient's dims back in the input's order, and may call this method to do so. It
    /// outlives this call, so it has to own what it uses: write `move |grad, ctx| …`.
    // EXERCISE permute_rule
    #[track_caller]
    fn permuted(&self, order: &[usize]) -> Tensor {
        let mut inverse = shape::copied(order);
        for (place, &dim) in order.iter().enumerate() {
            inverse[dim] = place;
        }
        let y = self.value().permuted(order);
        Tensor::from_op("permute", y, [self], Keep::Nothing, move |grad, _| {
            [grad.permuted(&inverse)]
        })
    }

    /// Reorders the dims: dim `i` of the result is dim `dims[i]` of this tensor.
    #[track_caller]
    pub fn permute(&self, dims: &[isize]) -> Tensor {
        self.permuted(&shape::permutation(dims, self.shape())).into_alias(Alias::View)
    }

    /// Swaps two dims.
    #[track_caller]
    pub fn transpose(&self, dim0: isize, dim1: isize) -> Tensor {
        self.permuted(&shape::swapped(dim0, dim1, self.shape())).into_alias(Alias::View)
    }

    /// The transpose of a matrix. A vector or a scalar stays as it is.
    #[track_caller]
    pub fn t(&self) -> Tensor {
        shape::check_at_most_matrix(self.shape());
        self.transpose(0, -1)
    }

    /// Broadcasts to `shape` without copying. A size of -1 keeps that dim as it is.
    #[track_caller]
    pub fn expand<I: Integer>(&self, shape: &[I]) -> Tensor {
        // Backward sums the copies, as it does for any broadcast.
        Tensor::from_op("expand", self.value().expand(shape), [self], Keep::Nothing, |grad, _| {
            [grad.clone()]
        })
        .into_alias(Alias::View)
    }

    /// A range of `dim`, as in Python: negative bounds count from the end, and both are clipped.
    #[track_caller]
    pub fn slice<I: Integer>(&self, dim: isize, range: impl RangeBounds<I>) -> Tensor {
        self.slice_step(dim, range, 1)
    }

    /// Every `step`th element of a range of `dim`.
    #[track_caller]
    pub fn slice_step<I: Integer>(
        &self,
        dim: isize,
        range: impl RangeBounds<I>,
        step: usize,
    ) -> Tensor {
        let range = (range.start_bound().cloned(), range.end_bound().cloned());
        let y = self.value().slice_step(dim, range, step);
        self.sliced(y, Layout::contiguous(self.shape()).checked_slice(dim, range, step))
            .into_alias(Alias::View)
    }

    /// `y` is the part of this tensor that `region` covers.
    #[track_caller]
    pub(super) fn sliced(&self, y: Array, region: Layout) -> Tensor {
        Tensor::from_op("slice", y, [self], Keep::Nothing, move |grad, ctx| {
            ctx.piece.set(Some(Piece::Region { region: region.clone(), grad: grad.clone() }));
            [None]
        })
    }

    /// `length` elements of `dim` from `start` on, all of which must exist.
    #[track_caller]
    pub fn narrow(&self, dim: isize, start: usize, length: usize) -> Tensor {
        self.slice(dim, shape::narrowed(dim, start, length, self.shape()))
    }

    /// The elements at one `index` of `dim`, without that dim. A negative index counts from the end.
    #[track_caller]
    pub fn select(&self, dim: isize, index: impl Integer) -> Tensor {
        self.slice(dim, shape::selected(dim, shape::signed(index), self.shape())).squeeze(dim)
    }
}
