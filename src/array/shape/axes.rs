//! Checks the dims that a user names, which may count from the end, and makes them plain.

use super::Dims;

/// One dimension or several: `-1`, `[0, 2]`, or a slice or `Vec` of `isize`.
///
/// As in PyTorch, an empty list stands for all dimensions.
pub trait Axes {
    /// The dimensions as given. Negative ones count from the end.
    fn as_dims(&self) -> &[isize];
}

impl Axes for isize {
    fn as_dims(&self) -> &[isize] {
        std::slice::from_ref(self)
    }
}

impl Axes for [isize] {
    fn as_dims(&self) -> &[isize] {
        self
    }
}

impl<const N: usize> Axes for [isize; N] {
    fn as_dims(&self) -> &[isize] {
        self
    }
}

impl Axes for Vec<isize> {
    fn as_dims(&self) -> &[isize] {
        self
    }
}

impl<A: Axes + ?Sized> Axes for &A {
    fn as_dims(&self) -> &[isize] {
        (**self).as_dims()
    }
}

/// `i` as one of `count` places, counted from the end if it is negative.
pub(crate) fn wrap(i: isize, count: usize) -> Option<usize> {
    let place = if i < 0 { count.checked_add_signed(i)? } else { i as usize };
    (place < count).then_some(place)
}

#[track_caller]
fn dim_among(op: &str, dim: isize, count: usize, shape: &[usize]) -> usize {
    match wrap(dim, count) {
        Some(dim) => dim,
        None => panic!("{op}: dim {dim} is out of range for shape {shape:?}"),
    }
}

#[track_caller]
pub(crate) fn existing_dim(op: &str, dim: isize, shape: &[usize]) -> usize {
    dim_among(op, dim, shape.len(), shape)
}

/// Like `existing_dim`, for the ops that treat a 0-d array as having one dim of size 1.
#[track_caller]
pub(crate) fn dim_or_scalar(op: &str, dim: isize, shape: &[usize]) -> usize {
    dim_among(op, dim, shape.len().max(1), shape)
}

/// The place of a dim that is about to be inserted.
#[track_caller]
pub(crate) fn new_dim(op: &str, dim: isize, shape: &[usize]) -> usize {
    dim_among(op, dim, shape.len() + 1, shape)
}

/// The dims that a reduction removes, in increasing order.
#[track_caller]
pub(crate) fn reduced_dims(op: &str, dims: &[isize], shape: &[usize]) -> Dims {
    let mut places = Dims::new();
    for &dim in dims {
        let place = dim_or_scalar(op, dim, shape);
        assert!(!places.contains(&place), "{op}: dim {place} appears twice in {dims:?}");
        places.push(place);
    }
    (0..shape.len()).filter(|dim| dims.is_empty() || places.contains(dim)).collect()
}

#[track_caller]
pub(crate) fn check_at_most_matrix(shape: &[usize]) {
    assert!(shape.len() <= 2, "t: shape {shape:?} is not a matrix: use transpose or permute");
}

#[track_caller]
pub(crate) fn permutation(dims: &[isize], shape: &[usize]) -> Dims {
    let order: Dims = dims.iter().filter_map(|&dim| wrap(dim, shape.len())).collect();
    let valid = dims.len() == shape.len() && (0..shape.len()).all(|dim| order.contains(&dim));
    assert!(valid, "permute: {dims:?} must name each dim of shape {shape:?} once");
    order
}

/// The permutation that swaps two dims.
#[track_caller]
pub(crate) fn swapped(dim0: isize, dim1: isize, shape: &[usize]) -> Dims {
    let (a, b) = (dim_or_scalar("transpose", dim0, shape), dim_or_scalar("transpose", dim1, shape));
    let mut order: Dims = (0..shape.len()).collect();
    if a != b {
        order.swap(a, b);
    }
    order
}
