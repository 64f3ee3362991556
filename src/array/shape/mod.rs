//! Shapes: how they broadcast, reshape and reduce.

mod axes;
mod ranges;

use std::ops::Range;

pub use axes::*;
pub use ranges::*;

/// One number for each dimension. It is used like a `Vec`, but a short one needs no allocation.
pub(crate) type Dims = smallvec::SmallVec<[usize; 4]>;

/// A copy of `dims`. Every op makes several, and `Dims::from_slice` would call `memcpy` for each.
#[inline]
pub(crate) fn copied(dims: &[usize]) -> Dims {
    match dims.len() {
        len @ 0..=4 => {
            Dims::from_buf_and_len(std::array::from_fn(|i| dims.get(i).copied().unwrap_or(0)), len)
        }
        _ => Dims::from_slice(dims),
    }
}

/// The shape that `a` and `b` broadcast to, or `None` if they cannot.
///
/// Shapes are aligned at their right ends, and the shorter is padded with 1s on the left. Two
/// sizes fit if they are equal or one is 1, which stretches to the other, even to 0. So `[4, 1, 3]`
/// with `[2, 1]` gives `[4, 2, 3]`.
// EXERCISE broadcast_shapes
pub(crate) fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = copied(long);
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

/// Whether sizes can be multiplied, in any order, without overflow.
pub(crate) fn is_countable(sizes: impl IntoIterator<Item = usize>) -> bool {
    let grow = |count: isize, size: usize| count.checked_mul(size.max(1).try_into().ok()?);
    sizes.into_iter().try_fold(1, grow).is_some()
}

#[track_caller]
pub(crate) fn check_countable(shape: &[usize]) {
    assert!(is_countable(shape.iter().copied()), "shape {shape:?} has too many elements");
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

#[track_caller]
pub(crate) fn check_stackable<'a>(mut shapes: impl Iterator<Item = &'a [usize]>, dim: isize) {
    let Some(first) = shapes.next() else { panic!("stack: needs at least one array") };
    new_dim("stack", dim, first);
    for shape in shapes {
        assert!(shape == first, "stack: the shapes {first:?} and {shape:?} differ");
    }
}
