//! A tensor as a view of a storage, which is a flat run of elements.

use std::convert::Infallible;
use std::ops::Range;

use super::error::{Cause, refuse};
use super::limits;
use crate::state::{StoredDType, StoredTensor, byte_count};

/// Where a tensor's elements lie in its storage. Everything is counted in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// The position of the first element.
    pub offset: usize,
    /// The size of each dimension.
    pub shape: Vec<usize>,
    /// How far one step along each dimension moves. It is 0 along an expanded dimension.
    pub strides: Vec<usize>,
}

impl View {
    /// Calls `visit` with ranges of the storage which, laid end to end, are the tensor's elements
    /// in row-major order.
    ///
    /// The element at index `[i, j, …]` lies at `offset + i * strides[0] + j * strides[1] + …`.
    /// One range for each element is right; longer ranges, where elements are neighbours, are
    /// faster. A 0-d tensor has one element, and a tensor with a 0 in its shape has none. The view
    /// is known to lie within its storage.
    // EXERCISE storage_runs
    pub fn for_each_run(&self, visit: &mut dyn FnMut(Range<usize>)) {
        if self.shape.contains(&0) {
            return;
        }
        // The last dimensions make up one run for as long as they are contiguous.
        let (mut outer, mut run) = (self.shape.len(), 1);
        while outer > 0 && (self.strides[outer - 1] == run || self.shape[outer - 1] == 1) {
            outer -= 1;
            run *= self.shape[outer];
        }
        // The others count up like an odometer.
        let (mut index, mut start) = (vec![0; outer], self.offset);
        loop {
            visit(start..start + run);
            let Some(dim) = (0..outer).rfind(|&dim| index[dim] + 1 < self.shape[dim]) else {
                return;
            };
            index[dim] += 1;
            start += self.strides[dim];
            for (later, stride) in index.iter_mut().zip(self.strides.iter()).skip(dim + 1) {
                start -= std::mem::take(later) * stride;
            }
        }
    }

    /// Checks that the view lies within a storage of `len` elements, and returns its bytes.
    pub(super) fn check(&self, dtype: StoredDType, len: u64) -> Result<u64, Cause> {
        let bytes = checked_bytes(dtype, &self.shape)?;
        let Self { offset, shape, strides } = self;
        if shape.len() != strides.len() {
            refuse!(Damaged, "it has {} sizes but {} strides", shape.len(), strides.len());
        }
        let last = shape.iter().zip(strides).try_fold(*offset, |last, (size, stride)| {
            last.checked_add(size.saturating_sub(1).checked_mul(*stride)?)
        });
        if bytes > 0 && last.is_none_or(|last| last as u64 >= len) {
            refuse!(Damaged, "its storage is too short: {len} values do not hold this {shape:?}");
        }
        Ok(bytes)
    }

    /// The tensor's own values. One that is the whole of `storage`, in order, is not copied.
    pub(super) fn read(&self, storage: &StoredTensor) -> StoredTensor {
        // Dimensions of size 1 change nothing, but a file could pile them up to slow the walk.
        let dims = self.shape.iter().zip(&self.strides).filter(|(size, _)| **size != 1);
        let (shape, strides) = dims.unzip();
        let squeezed = Self { offset: self.offset, shape, strides };
        if squeezed.is_all_of(storage.numel()) {
            return storage.with_shape(&self.shape);
        }
        let (source, size) = (storage.bytes(), storage.dtype().size());
        let Ok(tensor) = StoredTensor::filled(storage.dtype(), &self.shape, |target| {
            let mut written = 0;
            squeezed.for_each_run(&mut |run| {
                let bytes = &source[run.start * size..run.end * size];
                target[written..][..bytes.len()].copy_from_slice(bytes);
                written += bytes.len();
            });
            Ok::<_, Infallible>(())
        });
        tensor
    }

    fn is_all_of(&self, len: usize) -> bool {
        let (mut in_order, mut end) = (self.shape.iter().product::<usize>() == len, 0);
        if in_order {
            self.for_each_run(&mut |run| {
                in_order &= run.start == end;
                end = run.end;
            });
        }
        in_order
    }
}

/// The bytes in a tensor whose shape comes from a file.
pub fn checked_bytes(dtype: StoredDType, shape: &[usize]) -> Result<u64, Cause> {
    if shape.len() > limits::DIMENSIONS {
        refuse!(Limit, "it has {} dimensions; the limit is {}", shape.len(), limits::DIMENSIONS);
    }
    match byte_count(dtype, shape) {
        Some(bytes) => Ok(bytes as u64),
        None => refuse!(Limit, "its shape {shape:?} is past the limit of any machine"),
    }
}
