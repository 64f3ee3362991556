//! Reading and writing the elements of a strided layout in row-major order.

use std::ops::Range;

use super::Layout;
use super::shape::Dims;

/// A layout seen as runs: stretches of evenly spaced elements, made as long as possible.
pub(super) struct Runs(Layout);

impl Runs {
    pub(super) fn of(layout: &Layout) -> Runs {
        Runs(layout.merged())
    }

    /// After how many elements the values start over, if the outermost dim is a broadcast.
    pub(super) fn period(&self) -> Option<usize> {
        (self.0.strides[0] == 0).then(|| self.0.shape[1..].iter().product())
    }

    fn stride(&self) -> usize {
        self.0.strides[self.0.strides.len() - 1]
    }

    /// Calls `visit(position, part)` for the runs that hold `count` elements from the `first` on.
    /// `position` is where the run starts in storage, and `part` is its share of `0..count`.
    #[inline(always)]
    fn for_each(&self, first: usize, count: usize, mut visit: impl FnMut(usize, Range<usize>)) {
        if count == 0 {
            return;
        }
        let shape = self.0.shape.as_slice();
        let last = shape.len() - 1;
        let mut index = Dims::from_elem(0, shape.len());
        let index = index.as_mut_slice();
        let mut rest = first;
        for (i, size) in index.iter_mut().zip(shape).rev() {
            (*i, rest) = (rest % size, rest / size);
        }
        let mut done = 0;
        while done < count {
            let end = count.min(done + shape[last] - index[last]);
            visit(self.0.position(index), done..end);
            done = end;
            // Move to the next run, as an odometer does.
            index[last] = 0;
            for dim in (0..last).rev() {
                index[dim] += 1;
                if index[dim] < shape[dim] {
                    break;
                }
                index[dim] = 0;
            }
        }
    }

    /// Where the `nth` element lies in storage.
    pub(super) fn position_of(&self, nth: usize) -> usize {
        let mut found = 0;
        self.for_each(nth, 1, |position, _| found = position);
        found
    }

    /// Fills `out` with the elements from the `first` on.
    pub(super) fn read<T: Copy>(&self, storage: &[T], first: usize, out: &mut [T]) {
        let stride = self.stride();
        let mut done = self.period().filter(|_| stride > 0).map_or(out.len(), |n| n.min(out.len()));
        self.for_each(first, done, |position, part| {
            let (from, to) = (&storage[position..], &mut out[part]);
            match stride {
                0 => to.fill(from[0]),
                1 => to.copy_from_slice(&from[..to.len()]),
                _ => to.iter_mut().enumerate().for_each(|(i, to)| *to = from[i * stride]),
            }
        });
        // A short bias repeats many times, so double what we have instead of copying it row by row.
        while done < out.len() {
            let more = done.min(out.len() - done);
            out.copy_within(..more, done);
            done += more;
        }
    }

    /// Overwrites the elements with `values`.
    pub(super) fn write<T: Copy>(&self, storage: &mut [T], values: &[T]) {
        let stride = self.stride();
        self.for_each(0, values.len(), |position, part| {
            let (from, to) = (&values[part], &mut storage[position..]);
            match stride {
                1 => to[..from.len()].copy_from_slice(from),
                _ => from.iter().enumerate().for_each(|(i, &from)| to[i * stride] = from),
            }
        });
    }
}
