//! Growing a tensor at its edges.

use crate::autograd::Tensor;

/// What [`pad`] puts beyond the edges. The examples add two elements to each end of `1 2 3`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PadMode {
    /// One number: `0 0 1 2 3 0 0`.
    Constant(f64),
    /// A mirror image, in which the edge is not repeated: `3 2 1 2 3 2 1`.
    Reflect,
    /// The nearest edge: `1 1 1 2 3 3 3`.
    Replicate,
    /// The other end: `2 3 1 2 3 1 2`.
    Circular,
}

impl Default for PadMode {
    /// Zeros.
    fn default() -> Self {
        PadMode::Constant(0.0)
    }
}

/// Adds elements before and after the last dims of `x`. A negative amount removes them.
///
/// As in PyTorch, `amounts` starts from the last dim: for images it is `[left, right, top, bottom]`.
///
/// ```
/// use forge::{Tensor, nn::{PadMode, pad}};
///
/// let x = Tensor::new([[1i64, 2, 3]]);
/// assert_eq!(pad(&x, &[2, 1], PadMode::Reflect).to_vec::<i64>(), [3, 2, 1, 2, 3, 2]);
/// assert_eq!(pad(&x, &[0, -1, 1, 0], PadMode::Constant(9.0)).to_vec::<i64>(), [9, 9, 1, 2]);
/// ```
#[track_caller]
pub fn pad(x: &Tensor, amounts: &[isize], mode: PadMode) -> Tensor {
    let (pairs, odd_one) = amounts.as_chunks::<2>();
    assert!(
        odd_one.is_empty() && pairs.len() <= x.ndim(),
        "pad: {amounts:?} must be two amounts, before and after, for each of the last dims of {:?}",
        x.shape(),
    );
    // A tensor of its own, even if nothing is added.
    let mut padded = x.reshape(x.shape());
    for (i, &pair) in pairs.iter().enumerate().filter(|(_, pair)| **pair != [0, 0]) {
        padded = pad_dim(&padded, -1 - i as isize, pair, mode);
    }
    padded
}

#[track_caller]
fn pad_dim(x: &Tensor, dim: isize, [before, after]: [isize; 2], mode: PadMode) -> Tensor {
    let size = x.size(dim) as isize;
    // The part of the dim that negative amounts leave.
    let (start, end) = (-before.min(0), size + after.min(0));
    let most = match mode {
        PadMode::Constant(_) => isize::MAX,
        PadMode::Replicate if size > 0 => isize::MAX,
        PadMode::Replicate | PadMode::Reflect => size - 1,
        PadMode::Circular => end - start,
    };
    assert!(start <= end, "pad: cannot remove {start} and {} of {size} elements", size - end);
    assert!(
        before.max(after) <= most,
        "pad: dim {dim} of {:?} is too short to add {before} and {after} in mode {mode:?}",
        x.shape(),
    );
    let copy_from = |source: &dyn Fn(isize) -> isize| {
        let sources: Vec<i64> = (-before..size + after).map(|i| source(i) as i64).collect();
        x.index_select(dim, &Tensor::new(sources))
    };
    match mode {
        PadMode::Reflect => copy_from(&|i| size - 1 - (size - 1 - i.abs()).abs()),
        PadMode::Replicate => copy_from(&|i| i.clamp(0, size - 1)),
        PadMode::Circular => copy_from(&|i| start + (i - start).rem_euclid(end - start)),
        PadMode::Constant(value) => {
            let border = |amount: isize| {
                let mut shape = x.shape().to_vec();
                shape[x.ndim() - dim.unsigned_abs()] = amount.max(0) as usize;
                Tensor::scalar(value).to(x.dtype()).expand(&shape)
            };
            Tensor::cat(&[border(before), x.slice(dim, start..end), border(after)], dim)
        }
    }
}
