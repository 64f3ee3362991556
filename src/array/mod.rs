//! N-dimensional arrays: storage, dtypes, views, broadcasting and reductions. No gradients.

pub(crate) mod activation;
mod arithmetic;
mod assign;
mod compare;
mod create;
mod dtype;
pub(crate) mod elementwise;
#[doc(hidden)]
pub mod exercises;
mod index;
mod join;
mod layout;
mod math;
mod matmul;
mod operand;
mod print;
mod random;
mod reduce;
mod rowwise;
pub(crate) mod shape;
mod sort;
mod storage;
mod view;
mod walk;

use std::sync::Arc;

pub use dtype::{DType, Element};
pub(crate) use dtype::{with_element, with_float, with_number};
pub(crate) use layout::Layout;
pub(crate) use matmul::MatmulPlan;
pub use operand::Operand;
pub(crate) use operand::{convert_pair, impl_operators};
pub(crate) use random::{Draw, record_draws, repeat_draws};
pub use random::{Generator, default_generator, manual_seed};
pub use shape::{Axes, Integer};
#[cfg(test)]
pub(crate) use storage::ALLOCATED;

// LIBRARY ONLY
pub(crate) use {dtype::Storage, matmul::Matrices, random::UniformDraw};

use crate::kernel::buffer::Buffer;
use storage::Shared;

/// An n-dimensional array of `f32`, `f64`, `i64` or `bool`.
///
/// Clones and views share their storage until one of them is written to, so they are cheap, and a
/// write changes only the array written to. A mistake in shapes is a panic that names the op.
///
/// ```
/// use forge::Array;
///
/// let x = Array::arange(0, 6).reshape(&[2, 3]);
/// let y = (&x * 10).t().sum_dim(-1, false);
/// assert_eq!(y.to_vec::<i64>(), [30, 50, 70]);
/// ```
#[derive(Clone)]
pub struct Array {
    storage: Arc<Shared>,
    layout: Layout,
}

impl Array {
    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// How far apart in storage the neighbours along each dimension are, in elements.
    pub fn strides(&self) -> &[usize] {
        &self.layout.strides
    }

    /// The size of one dimension. A negative `dim` counts from the end.
    #[track_caller]
    pub fn size(&self, dim: isize) -> usize {
        self.shape()[shape::existing_dim("size", dim, self.shape())]
    }

    /// The number of dimensions.
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn numel(&self) -> usize {
        self.layout.numel()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.storage.dtype()
    }

    /// Whether the elements lie in storage in row-major order, with no gaps.
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// Whether both arrays look at the same storage, as an array and its views do.
    pub fn shares_storage(&self, other: &Array) -> bool {
        Arc::ptr_eq(&self.storage, &other.storage)
    }

    /// The elements in place, if the array is contiguous and holds `T`s.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        let values = T::in_storage(self.storage.values())?;
        self.is_contiguous().then(|| &values[self.layout.span()])
    }

    /// The elements in row-major order, converted to `T`.
    pub fn to_vec<T: Element>(&self) -> Vec<T> {
        self.to(T::DTYPE).contiguous().values().to_vec()
    }

    /// The element at `index`, converted to `T`.
    #[track_caller]
    pub fn get<T: Element>(&self, index: &[usize]) -> T {
        shape::check_index("get", index, self.shape());
        let position = self.layout.position(index);
        with_element!(self.dtype(), Stored => dtype::cast(self.storage::<Stored>()[position]))
    }

    /// The only element, converted to `T`.
    #[track_caller]
    pub fn item<T: Element>(&self) -> T {
        assert!(self.numel() == 1, "item: needs exactly one element, not {:?}", self.shape());
        self.get(&shape::Dims::from_elem(0, self.ndim()))
    }

    pub(crate) fn from_buffer<T: Element>(buffer: Buffer<T>, shape: &[usize]) -> Array {
        // LIBRARY ONLY
        #[cfg(test)]
        ALLOCATED.set(ALLOCATED.get() + buffer.len());
        Array {
            storage: Arc::new(Shared::new(T::into_storage(buffer))),
            layout: Layout::contiguous(shape),
        }
    }

    // LIBRARY ONLY
    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Another view of the same storage.
    pub(crate) fn with_layout(&self, layout: Layout) -> Array {
        Array { storage: self.storage.clone(), layout }
    }

    /// The elements of an array that is known to be contiguous and to hold `T`s.
    pub(crate) fn values<T: Element>(&self) -> &[T] {
        &self.storage()[self.layout.span()]
    }

    /// The whole storage, which is known to hold `T`s.
    pub(crate) fn storage<T: Element>(&self) -> &[T] {
        T::in_storage(self.storage.values()).expect("the caller matched on the dtype")
    }
}

/// Arrays are equal if their shapes, dtypes and values are. `Array::eq` compares elementwise.
impl PartialEq for Array {
    fn eq(&self, other: &Array) -> bool {
        self.shape() == other.shape()
            && self.dtype() == other.dtype()
            && with_element!(self.dtype(), T => {
                self.contiguous().values::<T>() == other.contiguous().values::<T>()
            })
    }
}
