//! Copies the right side of a product into the order in which a tile reads it.

use std::marker::PhantomData;

use super::Matrix;
use crate::kernel::vector::{MAX_LANES, Vector, compiled_for, prefetch};

/// A `depth × cols` matrix as panels of columns, one after another, each of them row-major.
///
/// A panel is as wide as a tile. The last may be narrower, and is padded to whole vectors.
#[derive(Clone, Copy)]
pub(crate) struct Panels<'a, V> {
    pub(super) data: &'a [f32],
    pub(super) depth: usize,
    pub(super) cols: usize,
    vector: PhantomData<V>,
}

impl<'a, V: Vector> Panels<'a, V> {
    /// A tile of 6 rows by this many vectors leaves registers for a line of the panel, and one more.
    pub(super) const VECTORS: usize = if V::REGISTERS >= 32 { 4 } else { 2 };
    /// The columns of a whole panel.
    pub(crate) const WIDTH: usize = Self::VECTORS * V::LANES;

    /// How many floats the panels of a matrix take.
    pub(crate) fn size(depth: usize, cols: usize) -> usize {
        depth * cols.next_multiple_of(V::LANES)
    }

    /// Where the element in row `i` and column `j` lies in the panels of a matrix.
    // LIBRARY ONLY
    #[inline(always)]
    pub(crate) fn place(depth: usize, cols: usize, i: usize, j: usize) -> usize {
        let first = j - j % Self::WIDTH;
        first * depth
            + i * Self::WIDTH.min(cols.next_multiple_of(V::LANES) - first)
            + j % Self::WIDTH
    }

    /// Views `data`, which is in this order already.
    pub(crate) fn new(data: &'a [f32], depth: usize, cols: usize) -> Self {
        Self { data: &data[..Self::size(depth, cols)], depth, cols, vector: PhantomData }
    }

    /// Packs `b`, which is not empty, into `space`.
    pub(crate) fn pack(b: Matrix<f32>, space: &'a mut [f32]) -> Self {
        let panels = space[..Self::size(b.rows, b.cols)].chunks_mut(b.rows * Self::WIDTH);
        for (first, panel) in (0..).step_by(Self::WIDTH).zip(panels) {
            let from = b.block(0..b.rows, first..b.cols.min(first + Self::WIDTH));
            let width = from.cols.next_multiple_of(V::LANES);
            match (from.row_stride, from.col_stride) {
                (_, 1) => copy_rows::<V>(from, panel, width),
                (1, _) => transpose::<V>(
                    from.t(),
                    #[inline(always)]
                    |p, j, values| {
                        values.store(&mut panel[p * width + j..][..V::LANES]);
                    },
                ),
                _ => {
                    for (p, line) in panel.chunks_exact_mut(width).enumerate() {
                        line.fill(0.0);
                        (0..from.cols).for_each(|j| line[j] = from.at(p, j));
                    }
                }
            }
        }
        Self::new(space, b.rows, b.cols)
    }
}

fn copy_rows<V: Vector>(from: Matrix<f32>, panel: &mut [f32], width: usize) {
    #[inline(always)]
    fn copy<V: Vector>(from: Matrix<f32>, cols: usize, panel: &mut [f32], width: usize) {
        for (p, line) in panel.chunks_exact_mut(width).enumerate() {
            let row = &from.data[p * from.row_stride..][..cols];
            for j in 0..width / V::LANES {
                let values = &row[j * V::LANES..];
                prefetch(values.as_ptr().wrapping_add(from.row_stride.wrapping_mul(8)));
                V::load(values).store(&mut line[j * V::LANES..]);
            }
        }
    }
    // With constant sizes, the copy of a whole panel has no tests in it.
    compiled_for!(V => match from.cols == Panels::<V>::WIDTH {
        true => copy::<V>(from, Panels::<V>::WIDTH, panel, Panels::<V>::WIDTH),
        false => copy::<V>(from, from.cols, panel, width),
    });
}

/// Calls `put(i, j, values)` with row `i` of the transpose of `from`, a vector at a time from
/// column `j`. The last vector of a row is padded with zeros. The rows of `from` are contiguous.
pub(crate) fn transpose<V: Vector>(from: Matrix<f32>, mut put: impl FnMut(usize, usize, V)) {
    compiled_for!(V => for top in (0..from.rows).step_by(V::LANES) {
        for left in (0..from.cols).step_by(V::LANES) {
            let shape = [V::LANES.min(from.rows - top), V::LANES.min(from.cols - left)];
            // With constant sizes, a whole square stays in registers.
            match shape == [V::LANES; 2] {
                true => transpose_square(from, [top, left], [V::LANES; 2], &mut put),
                false => transpose_square(from, [top, left], shape, &mut put),
            }
        }
    });
}

#[inline(always)]
fn transpose_square<V: Vector>(
    from: Matrix<f32>,
    [top, left]: [usize; 2],
    [rows, cols]: [usize; 2],
    put: &mut impl FnMut(usize, usize, V),
) {
    assert!(from.col_stride == 1 && top + rows <= from.rows && left + cols <= from.cols);
    let mut square = [V::splat(0.0); MAX_LANES];
    for (i, vector) in square[..rows].iter_mut().enumerate() {
        let start = (top + i) * from.row_stride + left;
        // SAFETY: these are elements of `from`, all of which lie inside its data.
        let row = unsafe { from.data.get_unchecked(start..start + cols) };
        prefetch(row.as_ptr().wrapping_add(48));
        *vector = V::load(row);
    }
    V::transpose(&mut square);
    for (i, &vector) in square[..cols].iter().enumerate() {
        put(left + i, top, vector);
    }
}
