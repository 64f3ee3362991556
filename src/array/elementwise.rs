//! Applies a function to every element, with broadcasting, threads and vector instructions.
//!
//! Strided and broadcast inputs are gathered a block at a time into a small scratch buffer. So each
//! op is one loop over plain slices, which vectorises well and compiles quickly.

use super::walk::Runs;
use super::{Array, Element, shape};
use crate::kernel::buffer::Buffer;
use crate::kernel::parallel::{self, GRAIN};
use crate::kernel::simd::vectorized;

/// A few blocks of this many elements fit in the L1 cache.
const BLOCK: usize = 2048;

/// `f(x)` for each element, after converting `x` to `A`.
pub(super) fn map<A: Element, Out: Element>(x: &Array, f: impl Fn(A) -> Out + Sync) -> Array {
    apply("map", [x], &|[x], out: &mut [Out]| {
        vectorized! {
            for (out, &x) in out.iter_mut().zip(x) {
                *out = f(x);
            }
        }
    })
}

/// `f(a, b)` for each pair of elements, after converting both arrays to `A`.
#[track_caller]
pub(crate) fn zip<A: Element, Out: Element>(
    op: &str,
    a: &Array,
    b: &Array,
    f: impl Fn(A, A) -> Out + Sync,
) -> Array {
    apply(op, [a, b], &|[a, b], out: &mut [Out]| {
        vectorized! {
            for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
                *out = f(a, b);
            }
        }
    })
}

/// `a` where `mask` holds and `b` elsewhere, after converting both to `T`.
#[track_caller]
pub(super) fn choose<T: Element>(op: &str, mask: &Array, a: &Array, b: &Array) -> Array {
    let shape = shape::broadcast(op, &shape::broadcast(op, mask.shape(), a.shape()), b.shape());
    tuned!(elementwise([mask, a, b], &shape, &|[mask, a, b]| choose::<T>(op, mask, a, b)));
    let mask = Input::new::<bool>(mask, &shape);
    let (a, b) = (Input::new::<T>(a, &shape), Input::new::<T>(b, &shape));
    build(&shape, &|start, out: &mut [T]| {
        let (mut mask_scratch, mut a_scratch, mut b_scratch) = Default::default();
        for (out, first) in out.chunks_mut(BLOCK).zip((start..).step_by(BLOCK)) {
            let mask: &[bool] = mask.read(first, out.len(), &mut mask_scratch);
            let a = a.read(first, out.len(), &mut a_scratch);
            let b = b.read(first, out.len(), &mut b_scratch);
            vectorized! {
                for (((out, &mask), &a), &b) in out.iter_mut().zip(mask).zip(a).zip(b) {
                    *out = std::hint::select_unpredictable(mask, a, b);
                }
            }
        }
    })
}

/// A new array, filled in parallel by `fill(start, chunk)`.
pub(super) fn build<T: Element>(shape: &[usize], fill: &(dyn Fn(usize, &mut [T]) + Sync)) -> Array {
    let mut out = Buffer::dirty(shape.iter().product());
    parallel::for_each_chunk(&mut out, GRAIN, fill);
    Array::from_buffer(out, shape)
}

type BlockRule<'a, A, Out, const N: usize> = dyn Fn([&[A]; N], &mut [Out]) + Sync + 'a;

#[track_caller]
pub(crate) fn apply<A: Element, Out: Element, const N: usize>(
    op: &str,
    arrays: [&Array; N],
    rule: &BlockRule<A, Out, N>,
) -> Array {
    let mut shape = shape::copied(arrays[0].shape());
    for array in &arrays[1..] {
        shape = shape::broadcast(op, &shape, array.shape());
    }
    tuned!(elementwise(arrays, &shape, &|arrays| apply(op, arrays, rule)));
    let inputs = arrays.map(|array| Input::new::<A>(array, &shape));
    build(&shape, &|start, out: &mut [Out]| {
        let mut scratches = [(); N].map(|()| Buffer::default());
        for (out, first) in out.chunks_mut(BLOCK).zip((start..).step_by(BLOCK)) {
            let mut blocks: [&[A]; N] = [&[]; N];
            for ((block, input), scratch) in blocks.iter_mut().zip(&inputs).zip(&mut scratches) {
                *block = input.read(first, out.len(), scratch);
            }
            rule(blocks, out);
        }
    })
}

/// An operand, converted and broadcast to the result's shape.
struct Input<'a> {
    array: std::borrow::Cow<'a, Array>,
    /// `None` if the elements can be read in place.
    runs: Option<Runs>,
}

impl<'a> Input<'a> {
    fn new<T: Element>(array: &'a Array, shape: &[usize]) -> Self {
        let array = match array.dtype() == T::DTYPE {
            true => std::borrow::Cow::Borrowed(array),
            false => std::borrow::Cow::Owned(array.to(T::DTYPE)),
        };
        let in_place = array.shape() == shape && array.is_contiguous();
        let runs = (!in_place).then(|| Runs::of(&array.expanded_layout("broadcast", shape)));
        Self { array, runs }
    }

    fn read<'s, T: Element>(
        &'s self,
        first: usize,
        len: usize,
        scratch: &'s mut Buffer<T>,
    ) -> &'s [T] {
        let storage = self.array.storage();
        let Some(runs) = &self.runs else {
            return &storage[self.array.layout.offset + first..][..len];
        };
        // Every block of a repeating operand, such as a scalar or most biases, is the same.
        let repeats = runs.period().is_some_and(|n| BLOCK.is_multiple_of(n));
        if scratch.len() < len {
            *scratch = Buffer::dirty(len);
        } else if repeats {
            return &scratch[..len];
        }
        runs.read(storage, first, &mut scratch[..len]);
        &scratch[..len]
    }
}
