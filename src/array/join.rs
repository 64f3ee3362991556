//! Joining arrays, and cutting them apart.

use std::borrow::Borrow;

use super::shape::{self, Dims};
use super::{Array, Layout, with_element};
use crate::kernel::buffer::Buffer;

impl Array {
    /// Joins arrays end to end along `dim`. Their other dims must agree.
    #[track_caller]
    pub fn cat(arrays: &[impl Borrow<Array>], dim: isize) -> Array {
        concatenate(&arrays.iter().map(Borrow::borrow).collect::<Vec<_>>(), dim)
    }

    /// Joins arrays of one shape along a new dim.
    #[track_caller]
    pub fn stack(arrays: &[impl Borrow<Array>], dim: isize) -> Array {
        shape::check_stackable(arrays.iter().map(|array| array.borrow().shape()), dim);
        Array::cat(
            &arrays.iter().map(|array| array.borrow().unsqueeze(dim)).collect::<Vec<_>>(),
            dim,
        )
    }

    /// Cuts `dim` into views of `size` elements. The last may be smaller.
    #[track_caller]
    pub fn split(&self, size: usize, dim: isize) -> Vec<Array> {
        self.split_with_sizes(&shape::even_sizes(size, dim, self.shape()), dim)
    }

    /// Cuts `dim` into views of the given sizes.
    #[track_caller]
    pub fn split_with_sizes(&self, sizes: &[usize], dim: isize) -> Vec<Array> {
        shape::pieces(sizes, dim, self.shape())
            .into_iter()
            .map(|range| self.slice(dim, range))
            .collect()
    }
}

#[track_caller]
fn concatenate(arrays: &[&Array], dim: isize) -> Array {
    let Some(first) = arrays.first() else { panic!("cat: needs at least one array") };
    let dim = shape::existing_dim("cat", dim, first.shape());
    let other_dims = |array: &Array| shape::reduced(array.shape(), &[dim], true);
    let (mut shape, mut dtype) = (Dims::from_slice(first.shape()), first.dtype());
    for array in &arrays[1..] {
        let (a, b) = (first.shape(), array.shape());
        let fits = other_dims(array) == other_dims(first);
        assert!(fits, "cat: cannot join {a:?} and {b:?} along dim {dim}: the other dims differ");
        shape[dim] += b[dim];
        dtype = dtype.promote(array.dtype());
    }
    let numel = shape.iter().product();
    let mut joined =
        with_element!(dtype, T => Array::from_buffer(Buffer::<T>::dirty(numel), &shape));
    let (whole, mut start) = (Layout::contiguous(&shape), 0);
    for array in arrays {
        let end = start + array.shape()[dim];
        joined.write(&whole.slice(dim, start..end, 1), array);
        start = end;
    }
    joined
}
