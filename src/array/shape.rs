//! Shapes, and the checks that turn a user's dims, ranges and indices into plain positions.

use std::fmt::Debug;
use std::ops::{Bound, Range, RangeBounds};

/// One number for each dimension. It is used like a `Vec`, but a short one needs no allocation.
pub(crate) type Dims = smallvec::SmallVec<[usize; 4]>;

/// The shape that `a` and `b` broadcast to, or `None` if they cannot.
///
/// Shapes are aligned at their right ends, and the shorter is padded with 1s on the left. Two
/// sizes fit if they are equal or one is 1, which stretches to the other, even to 0. So `[4, 1, 3]`
/// with `[2, 1]` gives `[4, 2, 3]`.
// EXERCISE broadcast_shapes
pub(crate) fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return None;
        }
    }
    Some(shape)
}

#[track_caller]
pub(crate) fn broadcast(op: &str, a: &[usize], b: &[usize]) -> Dims {
    match broadcast_shapes(a, b) {
        Some(shape) => shape,
        None => panic!(
            "{op}: cannot broadcast {a:?} with {b:?}: aligned from the right, sizes must be equal or 1"
        ),
    }
}

/// The shape of `numel` elements that `wanted` describes, or `None` if there is not exactly one.
///
/// One entry may be -1, and stands for the size that makes the count right: `[2, -1]` of 6
/// elements is `[2, 3]`. The answer is `None` for a wrong count, for two -1s, for any other
/// negative size, and for a -1 beside a 0, where any size would do.
// EXERCISE infer_shape
pub(crate) fn infer_shape(wanted: &[isize], numel: usize) -> Option<Dims> {
    let sizes = || wanted.iter().filter_map(|&size| usize::try_from(size).ok());
    let known: usize = sizes().product();
    let missing = match wanted.len() - sizes().count() {
        0 if known == numel => 0,
        1 if wanted.contains(&-1) && known > 0 && numel.is_multiple_of(known) => numel / known,
        _ => return None,
    };
    Some(wanted.iter().map(|&size| usize::try_from(size).unwrap_or(missing)).collect())
}

/// A size or a position in any integer type, so that both `-1` and a `usize` can be passed.
pub trait Integer: Copy + Debug + TryInto<isize> {}

impl Integer for i32 {}
impl Integer for i64 {}
impl Integer for isize {}
impl Integer for usize {}

pub(crate) fn signed(integer: impl Integer) -> isize {
    integer.try_into().unwrap_or(isize::MAX)
}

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

/// `shape` after reducing `dims`, which are left with size 1 if `keepdim` is set.
pub(crate) fn reduced(shape: &[usize], dims: &[usize], keepdim: bool) -> Dims {
    let size = |dim| if dims.contains(&dim) { keepdim.then_some(1) } else { Some(shape[dim]) };
    (0..shape.len()).filter_map(size).collect()
}

/// `shape` as `[outer, len, inner]`: the counts before, within and after the given dims.
pub(crate) fn around(shape: &[usize], dims: Range<usize>) -> [usize; 3] {
    let end = dims.end.min(shape.len());
    [&shape[..dims.start], &shape[dims.start..end], &shape[end..]].map(|part| part.iter().product())
}

/// A range as Python reads it: negative bounds count from the end, and both are clipped to `len`.
pub(crate) fn clipped<I: Integer>(range: impl RangeBounds<I>, len: usize) -> Range<usize> {
    let place = |bound: &I, shift: isize| {
        let bound = signed(*bound);
        let from_start = if bound < 0 { bound + len as isize } else { bound };
        from_start.saturating_add(shift).clamp(0, len as isize) as usize
    };
    let start = match range.start_bound() {
        Bound::Included(bound) => place(bound, 0),
        Bound::Excluded(bound) => place(bound, 1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(bound) => place(bound, 1),
        Bound::Excluded(bound) => place(bound, 0),
        Bound::Unbounded => len,
    };
    start..end.max(start)
}

#[track_caller]
pub(crate) fn check_index(op: &str, index: &[usize], shape: &[usize]) {
    let inside = index.len() == shape.len() && index.iter().zip(shape).all(|(i, size)| i < size);
    assert!(inside, "{op}: index {index:?} is out of range for shape {shape:?}");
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

#[track_caller]
pub(crate) fn narrowed(dim: isize, start: usize, length: usize, shape: &[usize]) -> Range<usize> {
    let end = start.saturating_add(length);
    let fits = end <= shape[existing_dim("narrow", dim, shape)];
    assert!(fits, "narrow: {start}..{end} is out of range for dim {dim} of shape {shape:?}");
    start..end
}

#[track_caller]
pub(crate) fn selected(dim: isize, index: isize, shape: &[usize]) -> Range<usize> {
    match wrap(index, shape[existing_dim("select", dim, shape)]) {
        Some(index) => index..index + 1,
        None => panic!("select: index {index} is out of range for dim {dim} of shape {shape:?}"),
    }
}

/// The ranges that cut a dim into pieces of `sizes`.
#[track_caller]
pub(crate) fn pieces(sizes: &[usize], dim: isize, shape: &[usize]) -> Vec<Range<usize>> {
    let fits = sizes.iter().sum::<usize>() == shape[existing_dim("split", dim, shape)];
    assert!(fits, "split: sizes {sizes:?} do not add up to dim {dim} of shape {shape:?}");
    let mut end = 0;
    sizes
        .iter()
        .map(|size| {
            end += size;
            end - size..end
        })
        .collect()
}

/// The sizes that cut a dim into pieces of `size`, and a smaller last one if need be.
#[track_caller]
pub(crate) fn even_sizes(size: usize, dim: isize, shape: &[usize]) -> Vec<usize> {
    let len = shape[existing_dim("split", dim, shape)];
    assert!(size > 0 || len == 0, "split: the size of a piece must be at least 1");
    (0..len.max(1)).step_by(size.max(1)).map(|start| size.min(len - start)).collect()
}

#[track_caller]
pub(crate) fn check_stackable<'a>(mut shapes: impl Iterator<Item = &'a [usize]>, dim: isize) {
    let Some(first) = shapes.next() else { panic!("stack: needs at least one array") };
    new_dim("stack", dim, first);
    for shape in shapes {
        assert!(shape == first, "stack: the shapes {first:?} and {shape:?} differ");
    }
}
