//! The heart of every `f32` product: a tile of the output that stays in registers.
//!
//! The left side is read where it lies, one value at a time, so it need not be a matrix in memory.
//! It is enough that each value's position is a row's part plus a column's part, which is also
//! true of the patches of an image.

use std::hint::black_box;

use super::pack::Panels;
use super::{MatrixMut, Write};
use crate::kernel::vector::{Vector, compiled_for, prefetch};

/// The height of a whole tile.
pub(crate) const TILE_ROWS: usize = 6;

/// The left side of a product.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a> {
    pub(crate) data: &'a [f32],
    pub(crate) rows: &'a [Row],
    /// The columns. Rows of the right side that no run names count for nothing.
    pub(crate) runs: &'a [Run],
    /// How far apart the columns of a run are.
    pub(crate) step: usize,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Row {
    /// Where the row starts in the data.
    pub(crate) start: usize,
    /// The row of the output that it gives.
    pub(crate) output: usize,
}

/// `len` columns that start `offset` into each row, and meet the right side's rows from `first`.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub(crate) offset: usize,
    pub(crate) first: usize,
    pub(crate) len: usize,
}

type Sums<V> = [[V; 4]; TILE_ROWS];

/// Writes `a b + bias` over the rows of `c` that `a` names, or adds `a b` to them.
///
/// `bias` has a value for each column, or is empty.
pub(crate) fn multiply<V: Vector>(
    a: Left,
    b: Panels<V>,
    bias: &[f32],
    c: &mut MatrixMut<f32>,
    write: Write,
) {
    assert!(b.cols == c.cols, "gemm: shapes disagree");
    let last_row = a.rows.iter().map(|row| row.start).max().unwrap_or(0);
    for run in a.runs.iter().filter(|run| run.len > 0) {
        let last_column = run.offset.saturating_add((run.len - 1).saturating_mul(a.step));
        let inside = last_row.saturating_add(last_column) < a.data.len();
        assert!(
            inside && run.first.saturating_add(run.len) <= b.depth,
            "gemm: a run is out of bounds"
        );
    }
    compiled_for!(V => {
        let mut sums = [[V::splat(0.0); 4]; TILE_ROWS];
        let mut rest = a.rows;
        while !rest.is_empty() {
            // Two rows alone would wait on their loads, so eight are cut into four and four.
            let height = if matches!(rest.len(), 7 | 8) { 4 } else { rest.len().min(TILE_ROWS) };
            let rows;
            (rows, rest) = rest.split_at(height);
            for first in (0..b.cols).step_by(Panels::<V>::WIDTH) {
                let cols = first..b.cols.min(first + Panels::<V>::WIDTH);
                for row in rows {
                    let out = &c.row(row.output)[cols.clone()];
                    out.chunks(16).for_each(|line| prefetch(line.as_ptr()));
                }
                let (panel, vectors) = (&b.data[first * b.depth..], cols.len().div_ceil(V::LANES));
                // SAFETY: every run of every row was checked to lie inside the data, and to name
                // rows below `b.depth`. The panel has that many lines, of `vectors` vectors each.
                unsafe { any_tile(&Left { rows, ..a }, panel, vectors, &mut sums) };
                let bias = bias.get(cols.clone());
                for (row, sums) in rows.iter().zip(&sums) {
                    store(sums, bias, &mut c.row(row.output)[cols.clone()], write);
                }
            }
        }
    });
}

#[inline(always)]
fn store<V: Vector>(sums: &[V; 4], bias: Option<&[f32]>, out: &mut [f32], write: Write) {
    for (j, (out, &sum)) in out.chunks_mut(V::LANES).zip(sums).enumerate() {
        match (write, bias) {
            (Write::Add, _) => (sum + V::load(out)).store(out),
            (Write::Over, Some(bias)) => (sum + V::load(&bias[j * V::LANES..])).store(out),
            (Write::Over, None) => sum.store(out),
        }
    }
}

/// Runs the smallest [`tile`] that has room for the rows of `a`.
///
/// # Safety
/// As for `tile`, with `vectors` for `VECTORS`.
#[inline(never)]
unsafe fn any_tile<V: Vector>(a: &Left, panel: &[f32], vectors: usize, sums: &mut Sums<V>) {
    macro_rules! by_height {
        ($vectors:literal) => {
            // SAFETY: by the caller's promise.
            unsafe {
                match a.rows.len() {
                    ..=2 => compiled_for!(V => tile::<V, 2, $vectors>(a, panel, sums)),
                    3..=4 => compiled_for!(V => tile::<V, 4, $vectors>(a, panel, sums)),
                    _ => compiled_for!(V => tile::<V, 6, $vectors>(a, panel, sums)),
                }
            }
        };
    }
    match vectors {
        1 => by_height!(1),
        2 => by_height!(2),
        3 if const { Panels::<V>::VECTORS == 4 } => by_height!(3),
        4 if const { Panels::<V>::VECTORS == 4 } => by_height!(4),
        _ => unreachable!("a panel of {vectors} vectors"),
    }
}

/// Overwrites the first `ROWS × VECTORS` of `out` with the product of `a` and a panel.
///
/// # Safety
/// Each run of each row must lie inside `a.data`. `panel` must have a line of `VECTORS` vectors for
/// every row that a run names.
#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "these loops must unroll, so that the sums are registers"
)]
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
    a: &Left,
    panel: &[f32],
    out: &mut Sums<V>,
) {
    // If there are too few rows, the last stands in for the others.
    let mut rows = [a.data.as_ptr(); ROWS];
    for i in 0..ROWS {
        rows[i] = rows[i].wrapping_add(a.rows[i.min(a.rows.len() - 1)].start);
    }
    // Opaque, or the compiler spends additions on the rows' addresses inside the loop.
    let rows = black_box(rows);
    let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
    for run in a.runs {
        let mut column = run.offset;
        let mut next = panel.as_ptr().wrapping_add(run.first * VECTORS * V::LANES);
        for _ in 0..run.len {
            let mut line = [V::splat(0.0); VECTORS];
            for j in 0..VECTORS {
                // SAFETY: this line is in the panel, by the caller's promise.
                line[j] = V::load(unsafe { std::slice::from_raw_parts(next, V::LANES) });
                next = next.wrapping_add(V::LANES);
            }
            for i in 0..ROWS {
                // SAFETY: this column of this row is in the data, by the caller's promise.
                let x = V::splat(unsafe { *rows[i].add(column) });
                for j in 0..VECTORS {
                    sums[i][j] = x.mul_add(line[j], sums[i][j]);
                }
            }
            column = column.wrapping_add(a.step);
        }
    }
    for i in 0..ROWS {
        for j in 0..VECTORS {
            out[i][j] = sums[i][j];
        }
    }
}
