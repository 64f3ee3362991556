//! The top rungs: a tile of the product held in registers, and then the same on every core.

use rayon::prelude::*;

use super::Scalar;
use super::matrix::{Matrix, has_work};
use crate::kernel::simd::vectorized;

/// The height of a register tile.
pub const TILE_ROWS: usize = 4;
/// The width of a register tile: two AVX2 registers of `f32`.
pub const TILE_COLS: usize = 16;
/// A product with fewer multiplications than this is not worth waking a thread for.
pub const SMALL_PRODUCT: usize = 1 << 16;

/// Overwrites `panel` with the [`TILE_COLS`] columns of `b` that start at column `first`.
///
/// `panel` has an entry for each row of `b`, and arrives holding leftovers. `first` is less than
/// `b.cols()`, but the last panel may reach past the edge: fill the places there with zeros.
/// Allocate nothing.
// EXERCISE pack_panel
#[inline(always)]
pub fn pack_panel<T: Scalar>(b: Matrix<T>, first: usize, panel: &mut [[T; TILE_COLS]]) {
    for (p, packed) in panel.iter_mut().enumerate() {
        let rest = &b.row(p)[first..];
        if let Some(whole) = rest.first_chunk() {
            *packed = *whole;
        } else {
            *packed = [T::ZERO; TILE_COLS];
            packed[..rest.len()].copy_from_slice(rest);
        }
    }
}

/// The product of [`TILE_ROWS`] rows and a panel, which all have one length, perhaps 0.
///
/// Entry `[r][c]` is the sum over `p` of `rows[r][p] * panel[p][c]`. Keep all the sums in a local
/// array and make a single pass over `p`, so that each value is loaded just once. Allocate nothing,
/// and skip no zeros.
// EXERCISE register_tile
#[inline(always)]
pub fn register_tile<T: Scalar>(
    rows: [&[T]; TILE_ROWS],
    panel: &[[T; TILE_COLS]],
) -> [[T; TILE_COLS]; TILE_ROWS] {
    let mut sums = [[T::ZERO; TILE_COLS]; TILE_ROWS];
    for (p, packed) in panel.iter().enumerate() {
        for r in 0..TILE_ROWS {
            let weight = rows[r][p];
            for c in 0..TILE_COLS {
                sums[r][c] += weight * packed[c];
            }
        }
    }
    sums
}

/// Adds the product of `a` and `b` to the row-major `out`, with [`pack_panel`] and
/// [`register_tile`].
#[track_caller]
pub fn matmul_packed<T: Scalar>(a: Matrix<T>, b: Matrix<T>, out: &mut [T]) {
    if !has_work(&a, &b, out) {
        return;
    }
    let mut panel = vec![[T::ZERO; TILE_COLS]; b.rows()];
    for first in (0..b.cols()).step_by(TILE_COLS) {
        vectorized!(pack_panel(b, first, &mut panel));
        for (top, band) in (0..).step_by(TILE_ROWS).zip(out.chunks_mut(TILE_ROWS * b.cols())) {
            // Past the bottom edge the last row stands in, and its extra sums are dropped.
            let rows = std::array::from_fn(|r| a.row((top + r).min(a.rows() - 1)));
            let sums = vectorized!(register_tile(rows, &panel));
            for (out_row, sums) in band.chunks_exact_mut(b.cols()).zip(sums) {
                out_row[first..].iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
            }
        }
    }
}

/// Adds the product of `a` and `b` to the row-major `out`, on all of rayon's threads.
#[track_caller]
pub fn matmul_threaded<T: Scalar>(a: Matrix<T>, b: Matrix<T>, out: &mut [T]) {
    if has_work(&a, &b, out) {
        in_bands(a, b, out);
    }
}

/// Does what `matmul_packed` does, by calling it on bands of rows in rayon's pool of threads.
///
/// No size is 0, and `a.band(rows)` gives some rows of `a`. Each call packs all of `b` again, so
/// bands should be tall, but 256 rows must be enough to occupy two threads at once. A product of
/// fewer than [`SMALL_PRODUCT`] multiplications stays on the calling thread. The result must have
/// the same bits on any number of threads.
// EXERCISE matmul_threaded
fn in_bands<T: Scalar>(a: Matrix<T>, b: Matrix<T>, out: &mut [T]) {
    const BAND: usize = 16 * TILE_ROWS;
    if out.len() * a.cols() < SMALL_PRODUCT {
        return matmul_packed(a, b, out);
    }
    out.par_chunks_mut(BAND * b.cols()).enumerate().for_each(|(i, band)| {
        let top = i * BAND;
        matmul_packed(a.band(top..top + band.len() / b.cols()), b, band);
    });
}
