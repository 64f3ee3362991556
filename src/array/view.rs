//! Views: the same storage under another shape.

use std::ops::RangeBounds;

use super::elementwise::build;
use super::shape::{self, Dims};
use super::walk::Runs;
use super::{Array, Integer, Layout, with_element};

impl Array {
    /// The same values in row-major storage. An array that is contiguous already is not copied.
    pub fn contiguous(&self) -> Array {
        if self.is_contiguous() {
            return self.clone();
        }
        tuned!(contiguous(self));
        self.copied()
    }

    /// The same values in new, contiguous storage.
    pub(crate) fn copied(&self) -> Array {
        tuned!(copy(self));
        let runs = Runs::of(&self.layout);
        with_element!(self.dtype(), T => {
            build::<T>(self.shape(), &|first, out| runs.read(self.storage(), first, out))
        })
    }

    /// The same elements in another shape, where one size may be -1. It copies only if it must.
    #[track_caller]
    pub fn reshape<I: Integer>(&self, shape: &[I]) -> Array {
        let wanted: smallvec::SmallVec<[isize; 4]> =
            shape.iter().map(|&size| shape::signed(size)).collect();
        let countable = shape::is_countable(wanted.iter().map(|size| size.unsigned_abs()));
        match countable.then(|| shape::infer_shape(&wanted, self.numel())).flatten() {
            Some(shape) => self.reshaped(&shape),
            None => panic!(
                "reshape: cannot turn {:?} into {shape:?}: the sizes must multiply to {}, with at most one -1 and no 0 beside it",
                self.shape(),
                self.numel(),
            ),
        }
    }

    /// The same elements, in the same row-major order, under `shape`, which has the right count.
    ///
    /// `self.layout.view(shape)` gives a layout for the present storage, if one exists: then the
    /// result must be a view (`with_layout`), not a copy. One always exists for a contiguous
    /// array, and `self.contiguous()` copies the elements into such an array.
    // EXERCISE reshape
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Array {
        match self.layout.view(shape) {
            Some(layout) => self.with_layout(layout),
            None => self.contiguous().with_layout(Layout::contiguous(shape)),
        }
    }

    /// Merges the dims from `start_dim` to `end_dim`, both included, into one.
    #[track_caller]
    pub fn flatten(&self, start_dim: isize, end_dim: isize) -> Array {
        let start = shape::dim_or_scalar("flatten", start_dim, self.shape());
        let end = shape::dim_or_scalar("flatten", end_dim, self.shape());
        assert!(start <= end, "flatten: start_dim {start_dim} comes after end_dim {end_dim}");
        let mut shape = Dims::from_slice(self.shape());
        let merged = shape.drain(start..self.ndim().min(end + 1)).product();
        shape.insert(start, merged);
        self.reshaped(&shape)
    }

    /// Removes `dim` if its size is 1.
    #[track_caller]
    pub fn squeeze(&self, dim: isize) -> Array {
        let dim = shape::dim_or_scalar("squeeze", dim, self.shape());
        match self.shape().get(dim) {
            Some(1) => self.reshaped(&shape::reduced(self.shape(), &[dim], false)),
            _ => self.clone(),
        }
    }

    /// Inserts a dim of size 1 at `dim`.
    #[track_caller]
    pub fn unsqueeze(&self, dim: isize) -> Array {
        let mut shape = Dims::from_slice(self.shape());
        shape.insert(shape::new_dim("unsqueeze", dim, self.shape()), 1);
        self.reshaped(&shape)
    }

    /// Reorders the dims: dim `i` of the result is dim `dims[i]` of this array.
    #[track_caller]
    pub fn permute(&self, dims: &[isize]) -> Array {
        self.permuted(&shape::permutation(dims, self.shape()))
    }

    pub(crate) fn permuted(&self, order: &[usize]) -> Array {
        self.with_layout(self.layout.permute(order))
    }

    /// Swaps two dims.
    #[track_caller]
    pub fn transpose(&self, dim0: isize, dim1: isize) -> Array {
        self.permuted(&shape::swapped(dim0, dim1, self.shape()))
    }

    /// The transpose of a matrix. A vector or a scalar stays as it is.
    #[track_caller]
    pub fn t(&self) -> Array {
        shape::check_at_most_matrix(self.shape());
        self.transpose(0, -1)
    }

    /// Broadcasts to `shape` without copying. A size of -1 keeps that dim as it is.
    #[track_caller]
    pub fn expand<I: Integer>(&self, shape: &[I]) -> Array {
        let mut sizes = Dims::new();
        for (i, &size) in shape.iter().enumerate() {
            let own = (i + self.ndim()).checked_sub(shape.len()).map(|dim| self.shape()[dim]);
            sizes.push(match (shape::signed(size), own) {
                (-1, Some(own)) => own,
                (size @ 0.., _) => size as usize,
                _ => panic!("expand: cannot broadcast {:?} to {shape:?}", self.shape()),
            });
        }
        shape::check_countable(&sizes);
        self.expanded("expand", &sizes)
    }

    #[track_caller]
    pub(crate) fn expanded(&self, op: &str, shape: &[usize]) -> Array {
        self.with_layout(self.expanded_layout(op, shape))
    }

    #[track_caller]
    pub(super) fn expanded_layout(&self, op: &str, shape: &[usize]) -> Layout {
        match self.layout.expand(shape) {
            Some(layout) => layout,
            None => panic!("{op}: cannot broadcast {:?} to {shape:?}", self.shape()),
        }
    }

    /// A range of `dim`, as in Python: negative bounds count from the end, and both are clipped.
    ///
    /// ```
    /// let x = forge::Array::arange(0, 5);
    /// assert_eq!(x.slice(0, -3..).to_vec::<i64>(), [2, 3, 4]);
    /// ```
    #[track_caller]
    pub fn slice<I: Integer>(&self, dim: isize, range: impl RangeBounds<I>) -> Array {
        self.slice_step(dim, range, 1)
    }

    /// Every `step`th element of a range of `dim`.
    #[track_caller]
    pub fn slice_step<I: Integer>(
        &self,
        dim: isize,
        range: impl RangeBounds<I>,
        step: usize,
    ) -> Array {
        self.with_layout(self.layout.checked_slice(dim, range, step)).shared_or_copied()
    }

    /// `length` elements of `dim` from `start` on, all of which must exist.
    #[track_caller]
    pub fn narrow(&self, dim: isize, start: usize, length: usize) -> Array {
        self.slice(dim, shape::narrowed(dim, start, length, self.shape()))
    }

    /// The elements at one `index` of `dim`, without that dim. A negative index counts from the end.
    #[track_caller]
    pub fn select(&self, dim: isize, index: impl Integer) -> Array {
        self.slice(dim, shape::selected(dim, shape::signed(index), self.shape())).squeeze(dim)
    }
}

impl Layout {
    #[track_caller]
    pub(crate) fn checked_slice<I: Integer>(
        &self,
        dim: isize,
        range: impl RangeBounds<I>,
        step: usize,
    ) -> Layout {
        assert!(step > 0, "slice: the step must be at least 1");
        let dim = shape::existing_dim("slice", dim, &self.shape);
        let size = self.shape[dim];
        self.slice(dim, shape::clipped(range, size), step.min(size.max(1)))
    }
}
