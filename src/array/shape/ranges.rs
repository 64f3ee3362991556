//! Checks the positions and ranges that a user names within a dim, and makes them plain.

use std::fmt::Debug;
use std::ops::{Bound, Range, RangeBounds};

use super::{existing_dim, wrap};

/// A size or a position in any integer type, so that both `-1` and a `usize` can be passed.
pub trait Integer: Copy + Debug + TryInto<isize> {}

impl Integer for i32 {}
impl Integer for i64 {}
impl Integer for isize {}
impl Integer for usize {}

pub(crate) fn signed(integer: impl Integer) -> isize {
    integer.try_into().unwrap_or(isize::MAX)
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
