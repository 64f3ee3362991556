//! Writing into an array. Shared storage is copied first, so no other array sees the write.

use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use super::dtype::Stored;
use super::walk::Runs;
use super::{Array, Element, Integer, Layout, Operand, shape, with_element};

impl Array {
    /// The elements in row-major order, to change in place, if the array holds `T`s.
    pub fn as_slice_mut<T: Element>(&mut self) -> Option<&mut [T]> {
        (self.dtype() == T::DTYPE).then(|| {
            self.copy_on_write();
            self.values_mut()
        })
    }

    /// `as_slice_mut` for an array that is known to hold `T`s.
    pub(crate) fn values_mut<T: Element>(&mut self) -> &mut [T] {
        if !self.is_contiguous() || Arc::get_mut(&mut self.storage).is_none() {
            *self = self.copied();
        }
        let storage = Arc::get_mut(&mut self.storage)
            .and_then(|shared| <T as Stored>::in_storage_mut(shared.values_mut()));
        &mut storage.expect("the caller matched on the dtype")[self.layout.span()]
    }

    /// Takes storage of its own before a write to a part, and notes that it had to: see `Shared`.
    fn copy_on_write(&mut self) {
        if Arc::get_mut(&mut self.storage).is_none() {
            let budget = if self.storage.copied_on_write { self.numel() } else { 0 };
            *self = self.copied();
            let storage = Arc::get_mut(&mut self.storage).expect("the copy is not shared yet");
            (storage.copied_on_write, storage.slice_budget) = (true, budget.into());
        }
    }

    /// This slice, or a copy of it if it would probably get in the way of a write.
    #[inline]
    pub(super) fn shared_or_copied(self) -> Array {
        if self.storage.should_copy_slice(self.numel()) { self.copied() } else { self }
    }

    /// Sets the element at `index`.
    #[track_caller]
    pub fn set(&mut self, index: &[usize], value: impl Operand<Array>) {
        self.write(&Layout::of_element(self.shape(), index), &value.into_operand(self.dtype()));
    }

    /// Sets a range of one dim to `source`, which is broadcast and converted to fit.
    ///
    /// ```
    /// let mut x = forge::Array::zeros(&[2, 3]);
    /// x.slice_assign(1, 1.., 7);
    /// assert_eq!(x.to_vec::<i64>(), [0, 7, 7, 0, 7, 7]);
    /// ```
    #[track_caller]
    pub fn slice_assign<I: Integer>(
        &mut self,
        dim: isize,
        range: impl RangeBounds<I>,
        source: impl Operand<Array>,
    ) {
        let region = Layout::contiguous(self.shape()).checked_slice(dim, range, 1);
        self.write(&region, &source.into_operand(self.dtype()));
    }

    /// Sets a block, given by a range for each leading dim: `x[1:3, 0:2] = source` in Python.
    #[track_caller]
    pub fn assign<I: Integer>(&mut self, ranges: &[Range<I>], source: impl Operand<Array>) {
        self.write(&Layout::of_block(self.shape(), ranges), &source.into_operand(self.dtype()));
    }

    /// Overwrites every element with `source`, which is broadcast and converted to fit.
    #[track_caller]
    pub fn copy_(&mut self, source: &Array) {
        self.write(&Layout::contiguous(self.shape()), source);
    }

    /// Sets every element to a number.
    #[track_caller]
    pub fn fill_(&mut self, value: impl Operand<Array>) {
        *self = self.full_like(value);
    }

    /// Overwrites a `region`, which is a view of the contiguous layout of this shape.
    #[track_caller]
    pub(crate) fn write(&mut self, region: &Layout, source: &Array) {
        let source = source.to(self.dtype()).expanded("assign", &region.shape).contiguous();
        // Nothing of the old value is left, so the source can be shared rather than copied.
        if source.shape() == self.shape() {
            *self = source;
            return;
        }
        self.copy_on_write();
        with_element!(self.dtype(), T => Runs::of(region).write(self.values_mut::<T>(), source.values()));
    }

    /// The elements that `write` would overwrite.
    pub(crate) fn read(&self, region: &Layout) -> Array {
        let whole = self.contiguous();
        whole.with_layout(Layout { offset: whole.layout.offset + region.offset, ..region.clone() })
    }

    /// `read`, into storage that will not get in the way of a write to this array.
    pub(crate) fn read_copy(&self, region: &Layout) -> Array {
        self.read(region).copied()
    }
}

impl Layout {
    #[track_caller]
    pub(crate) fn of_element(shape: &[usize], index: &[usize]) -> Layout {
        shape::check_index("set", index, shape);
        Layout { offset: Layout::contiguous(shape).position(index), ..Layout::contiguous(&[]) }
    }

    #[track_caller]
    pub(crate) fn of_block<I: Integer>(shape: &[usize], ranges: &[Range<I>]) -> Layout {
        let mut block = Layout::contiguous(shape);
        for (dim, range) in (0..).zip(ranges) {
            block = block.checked_slice(dim, range.clone(), 1);
        }
        block
    }
}
