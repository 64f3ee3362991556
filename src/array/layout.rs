//! Where each element of an array lies in its storage. A view is a new layout and nothing more.

use std::ops::Range;

use super::shape::{Dims, copied};

#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) shape: Dims,
    /// How many places of storage one step along each dim moves.
    pub(crate) strides: Dims,
    /// The place in storage of the first element.
    pub(crate) offset: usize,
}

/// The strides of a row-major array of this shape, whose last dim varies fastest.
///
/// `[2, 3, 4]` has strides `[12, 4, 1]`, and a 0-d shape has none. As in PyTorch, a size of 0
/// counts as 1 here, so `[2, 0, 4]` has strides `[4, 4, 1]`. `Dims` works like a `Vec<usize>`:
/// start from `Dims::new()` or `Dims::from_elem(0, len)`, or `collect()` into one.
// EXERCISE contiguous_strides
fn contiguous_strides(shape: &[usize]) -> Dims {
    let mut strides = Dims::from_elem(1, shape.len());
    for dim in (1..shape.len()).rev() {
        strides[dim - 1] = strides[dim] * shape[dim].max(1);
    }
    strides
}

impl Layout {
    pub(crate) fn contiguous(shape: &[usize]) -> Layout {
        Layout { shape: copied(shape), strides: contiguous_strides(shape), offset: 0 }
    }

    pub(crate) fn numel(&self) -> usize {
        self.shape.iter().product()
    }

    /// The part of storage that a contiguous layout covers.
    pub(super) fn span(&self) -> Range<usize> {
        match self.numel() {
            0 => 0..0,
            numel => self.offset..self.offset + numel,
        }
    }

    /// The place in storage of the element at `index`, which has one valid entry for each dim.
    ///
    /// The element whose index is all zeros lies at `self.offset`, and each step along a dim moves
    /// by that dim's stride.
    // EXERCISE position
    #[inline]
    pub(super) fn position(&self, index: &[usize]) -> usize {
        self.offset + index.iter().zip(&self.strides).map(|(i, stride)| i * stride).sum::<usize>()
    }

    /// Whether visiting the elements in row-major order reads storage straight through, no gaps.
    ///
    /// The offset does not matter. Nor does the stride of a dim of size 1, which is never stepped
    /// along. A layout with no elements is contiguous.
    // EXERCISE is_contiguous
    pub(super) fn is_contiguous(&self) -> bool {
        let mut covered = 1;
        for (&size, &stride) in self.shape.iter().zip(&self.strides).rev() {
            if size != 1 && stride != covered {
                return self.numel() == 0;
            }
            covered *= size;
        }
        true
    }

    /// The same elements with the dims reordered: dim `i` of the result is dim `order[i]` of this.
    ///
    /// `order` names each dim once. Shape `[2, 3, 4]` in order `[2, 0, 1]` becomes `[4, 2, 3]`.
    // EXERCISE permute
    pub(crate) fn permute(&self, order: &[usize]) -> Layout {
        Layout {
            shape: order.iter().map(|&dim| self.shape[dim]).collect(),
            strides: order.iter().map(|&dim| self.strides[dim]).collect(),
            offset: self.offset,
        }
    }

    /// Keeps positions `range.start`, `range.start + step`, … below `range.end` along `dim`.
    ///
    /// The range lies within the dim and may be empty, and `step` is at least 1. This layout may
    /// itself be a slice already. `1..6` with step 2 keeps three positions: 1, 3 and 5.
    // EXERCISE slice
    pub(crate) fn slice(&self, dim: usize, range: Range<usize>, step: usize) -> Layout {
        let mut sliced = self.clone();
        sliced.offset += range.start * self.strides[dim];
        sliced.shape[dim] = range.len().div_ceil(step);
        sliced.strides[dim] *= step;
        sliced
    }

    /// This layout broadcast to `shape` without copying, or `None` if it cannot be.
    ///
    /// Dims are matched from the right. One of the same size stays as it is. One of size 1 is
    /// stretched, and extra dims on the left are new: a step along either must stay on the same
    /// element. Any other size, or a `shape` with fewer dims, gives `None`.
    // EXERCISE expand
    pub(super) fn expand(&self, shape: &[usize]) -> Option<Layout> {
        let new_dims = shape.len().checked_sub(self.shape.len())?;
        let mut strides = Dims::from_elem(0, shape.len());
        for (dim, &size) in self.shape.iter().enumerate() {
            if size == shape[new_dims + dim] {
                strides[new_dims + dim] = self.strides[dim];
            } else if size != 1 {
                return None;
            }
        }
        Some(Layout { shape: Dims::from_slice(shape), strides, offset: self.offset })
    }

    /// The same elements in the same order, in as few dims as possible, and at least one.
    pub(crate) fn merged(&self) -> Layout {
        let (mut shape, mut strides) = (Dims::new(), Dims::new());
        for (&size, &stride) in self.shape.iter().zip(&self.strides).filter(|(size, _)| **size != 1)
        {
            match (shape.last_mut(), strides.last_mut()) {
                (Some(outer_size), Some(outer_stride)) if *outer_stride == size * stride => {
                    (*outer_size, *outer_stride) = (*outer_size * size, stride);
                }
                _ => {
                    shape.push(size);
                    strides.push(stride);
                }
            }
        }
        if shape.is_empty() {
            shape.push(1);
            strides.push(1);
        }
        Layout { shape, strides, offset: self.offset }
    }

    /// The same elements in the same order under another shape of equal count, if any strides can
    /// do that. They can when each new dim falls within one evenly spaced run of the old ones.
    pub(super) fn view(&self, shape: &[usize]) -> Option<Layout> {
        let mut view = Layout { offset: self.offset, ..Layout::contiguous(shape) };
        if self.is_contiguous() {
            return Some(view);
        }
        let merged = self.merged();
        let mut runs = merged.shape.iter().copied().zip(merged.strides.iter().copied());
        let (mut left, mut stride) = runs.next_back()?;
        for (dim, &size) in shape.iter().enumerate().rev() {
            if left == 1 && size != 1 {
                (left, stride) = runs.next_back()?;
            }
            if !left.is_multiple_of(size) {
                return None;
            }
            view.strides[dim] = stride;
            (left, stride) = (left / size, stride * size);
        }
        Some(view)
    }
}

// The derived `clone` would copy the dims one at a time, and every op clones a few layouts.
impl Clone for Layout {
    #[inline(always)]
    fn clone(&self) -> Layout {
        Layout { shape: copied(&self.shape), strides: copied(&self.strides), offset: self.offset }
    }
}
