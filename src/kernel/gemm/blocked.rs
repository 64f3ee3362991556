//! An `f32` product on one thread, cut into blocks that fit the caches.
//!
//! A block of `b` is packed once, and stays in the L2 cache. A few rows of `a` at a time pass over
//! all of it from L1.

use super::pack::Panels;
use super::tile::{Left, Row, Run, TILE_ROWS, multiply};
use super::{Matrix, MatrixMut, Write};
use crate::kernel::buffer::Scratch;
use crate::kernel::vector::{Vector, compiled_for, prefetch};

/// The rows of `a` that are handed to the tiles at once.
const BAND: usize = 8 * TILE_ROWS;
/// The most columns in a block of `b`.
const WIDTH: usize = 256;
/// A packed strip holds the rows of one tile, padded to this many.
const STRIP: usize = 8;

pub(super) fn product<V: Vector>(
    a: Matrix<f32>,
    b: Matrix<f32>,
    bias: &[f32],
    mut c: MatrixMut<f32>,
    write: Write,
) {
    // CPUs with wider vectors have larger caches. The blocks are equal, so the last is no sliver.
    let deepest = if V::LANES >= 16 { 512 } else { 256 };
    let depth = a.cols.div_ceil(a.cols.div_ceil(deepest)).next_multiple_of(16).min(a.cols);
    let mut packed = Scratch::new(Panels::<V>::size(depth, b.cols.min(WIDTH)));
    let far_apart = a.row_stride == 1 && a.col_stride > 16 && b.cols > Panels::<V>::WIDTH;
    let mut strips = far_apart.then(|| Scratch::new(BAND / TILE_ROWS * STRIP * depth));
    let mut rows = [Row::default(); BAND];

    for j in (0..b.cols).step_by(WIDTH) {
        let cols = j..b.cols.min(j + WIDTH);
        let (bias, mut c) =
            (bias.get(cols.clone()).unwrap_or_default(), c.block(0..a.rows, cols.clone()));
        for p in (0..a.cols).step_by(depth) {
            let inner = p..a.cols.min(p + depth);
            let panels = Panels::<V>::pack(b.block(inner.clone(), cols.clone()), &mut packed);
            let runs = &[Run { offset: 0, first: 0, len: inner.len() }];
            for top in (0..a.rows).step_by(BAND) {
                let band = a.block(top..a.rows.min(top + BAND), inner.clone());
                let rows = &mut rows[..band.rows];
                for (i, row) in rows.iter_mut().enumerate() {
                    let in_strips = i / TILE_ROWS * STRIP * band.cols + i % TILE_ROWS;
                    let start = if far_apart { in_strips } else { i * band.row_stride };
                    *row = Row { start, output: top + i };
                }
                let left = match &mut strips {
                    Some(strips) => {
                        Left { data: pack_strips::<V>(band, strips), rows, runs, step: STRIP }
                    }
                    None => Left { data: band.data, rows, runs, step: band.col_stride },
                };
                multiply(left, panels, bias, &mut c, if p == 0 { write } else { Write::Add });
            }
        }
    }
}

/// Copies a column-major band, whose far-apart columns would evict each other from the cache.
fn pack_strips<'a, V: Vector>(band: Matrix<f32>, strips: &'a mut [f32]) -> &'a [f32] {
    let lines = strips.as_chunks_mut::<STRIP>().0;
    let count = band.rows.div_ceil(TILE_ROWS);
    compiled_for!(V => for p in 0..band.cols {
        let column = &band.data[p * band.col_stride..];
        for ahead in [0, 16, 32, 47] {
            prefetch(column.as_ptr().wrapping_add(band.col_stride.wrapping_mul(8).wrapping_add(ahead)));
        }
        // Each copy takes two values too many, which is quicker than taking six.
        if let Some(column) = column.first_chunk::<{ BAND + STRIP - TILE_ROWS }>() {
            for strip in 0..BAND / TILE_ROWS {
                lines[strip * band.cols + p].copy_from_slice(&column[strip * TILE_ROWS..][..STRIP]);
            }
        } else {
            for (strip, values) in column.chunks(TILE_ROWS).take(count).enumerate() {
                lines[strip * band.cols + p][..values.len()].copy_from_slice(values);
            }
        }
    });
    strips
}
