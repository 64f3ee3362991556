//! An `f32` product for AVX2, built on a 6 × 16 tile of the output that stays in registers.
//!
//! A block of `b` is packed once into panels 16 wide, and stays in the L2 cache. Strips of six
//! rows of `a` are read where they lie, and each passes over all the panels from L1.

use std::arch::x86_64::*;
use std::cell::RefCell;
use std::hint::black_box;

use super::{Matrix, MatrixMut, Write, assert_shapes_agree};

const TILE_ROWS: usize = 6;
const TILE_COLS: usize = 16;
/// The packed block is at most `DEPTH × WIDTH`: 256 KB.
const DEPTH: usize = 256;
const WIDTH: usize = 256;
/// Stands for a column stride that is known only at run time.
const ANY_STEP: usize = 0;

/// One row of a panel: two vectors, one cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Line([f32; TILE_COLS]);

#[derive(Default)]
struct Scratch {
    panels: Vec<Line>,
    strip: Vec<f32>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

#[target_feature(enable = "avx2,fma")]
pub(super) fn product(a: Matrix<f32>, b: Matrix<f32>, mut c: MatrixMut<f32>, write: Write) {
    assert_shapes_agree(&a, &b, &c);
    let mut scratch = SCRATCH.take();
    // Blocks of equal depth, so that the last is not a sliver.
    let depth = a.cols.div_ceil(a.cols.div_ceil(DEPTH)).next_multiple_of(8);
    for j in (0..b.cols).step_by(WIDTH) {
        let cols = j..b.cols.min(j + WIDTH);
        for p in (0..a.cols).step_by(depth) {
            let inner = p..a.cols.min(p + depth);
            let add = p > 0 || write == Write::Add;
            let panels = pack_panels(b.block(inner.clone(), cols.clone()), &mut scratch.panels);
            for i in (0..a.rows).step_by(TILE_ROWS) {
                let mut strip = a.block(i..a.rows.min(i + TILE_ROWS), inner.clone());
                if strip.row_stride == 1 && strip.col_stride > 16 && cols.len() > TILE_COLS {
                    strip = pack_strip(strip, &mut scratch.strip);
                }
                multiply_strip(strip, panels, &mut c, [i, j], add);
            }
        }
    }
    SCRATCH.set(scratch);
}

/// Fills the tiles of `c` that start at row `i` and column `j`: one for each panel.
#[target_feature(enable = "avx2,fma")]
fn multiply_strip(
    strip: Matrix<f32>,
    panels: &[Line],
    c: &mut MatrixMut<f32>,
    [i, j]: [usize; 2],
    add: bool,
) {
    assert!(i + strip.rows <= c.rows);
    let starts = (j..c.cols).step_by(TILE_COLS);
    for (nth, (panel, j)) in panels.chunks_exact(strip.cols).zip(starts).enumerate() {
        if strip.col_stride == 1 && nth < TILE_ROWS {
            prefetch_row(&strip, TILE_ROWS + nth);
        }
        let out = Tile {
            start: c.start.wrapping_add(i * c.row_stride + j),
            row_stride: c.row_stride,
            cols: TILE_COLS.min(c.cols - j),
            add,
        };
        // SAFETY: the strip has the rows and step that each arm names, and as many columns as the
        // panel has lines. The tile's rows and columns were checked or clipped to lie inside `c`.
        unsafe {
            match (strip.rows, strip.col_stride) {
                (6, 1) => multiply_tile::<6, 1>(&strip, panel, out),
                (6, 8) => multiply_tile::<6, 8>(&strip, panel, out),
                (6, _) => multiply_tile::<6, ANY_STEP>(&strip, panel, out),
                (5, _) => multiply_tile::<5, ANY_STEP>(&strip, panel, out),
                (4, _) => multiply_tile::<4, ANY_STEP>(&strip, panel, out),
                (3, _) => multiply_tile::<3, ANY_STEP>(&strip, panel, out),
                (2, _) => multiply_tile::<2, ANY_STEP>(&strip, panel, out),
                (1, _) => multiply_tile::<1, ANY_STEP>(&strip, panel, out),
                (rows, _) => unreachable!("a strip of {rows} rows"),
            }
        }
    }
}

/// Starts to fetch a row of the next strip. It may lie past the matrix: a prefetch never faults.
#[target_feature(enable = "avx2,fma")]
fn prefetch_row(strip: &Matrix<f32>, row: usize) {
    let start = strip.data.as_ptr().wrapping_add(row.wrapping_mul(strip.row_stride));
    for column in (0..strip.cols).step_by(TILE_COLS) {
        _mm_prefetch::<_MM_HINT_T1>(start.wrapping_add(column).cast());
    }
}

struct Tile {
    start: *mut f32,
    row_stride: usize,
    cols: usize,
    add: bool,
}

/// Twelve registers hold the sums, two hold a line of the panel, and one an element of `a`.
///
/// # Safety
/// `a` must be `ROWS × panel.len()`, with `STEP` as its column stride unless that is `ANY_STEP`.
/// `ROWS × out.cols` elements of `out` must be ours to write.
#[target_feature(enable = "avx2,fma")]
#[inline]
unsafe fn multiply_tile<const ROWS: usize, const STEP: usize>(
    a: &Matrix<f32>,
    panel: &[Line],
    out: Tile,
) {
    let mut sums = [[_mm256_setzero_ps(); 2]; ROWS];
    for i in 0..ROWS {
        _mm_prefetch::<_MM_HINT_T0>(out.start.wrapping_add(i * out.row_stride).cast());
    }
    // Opaque, or the compiler derives each row's address from the last one's, in a slow chain.
    let rows: [*const f32; ROWS] =
        black_box(std::array::from_fn(|i| a.data.as_ptr().wrapping_add(i * a.row_stride)));
    let mut column = 0;
    let mut add_line = |line: &Line| {
        let b: [__m256; 2] = bytemuck::cast(line.0);
        for (sums, row) in sums.iter_mut().zip(rows) {
            // SAFETY: this row and column are an element of `a`, by the caller's promise.
            let x = _mm256_set1_ps(unsafe { *row.add(column) });
            sums[0] = _mm256_fmadd_ps(x, b[0], sums[0]);
            sums[1] = _mm256_fmadd_ps(x, b[1], sums[1]);
        }
        column = column.wrapping_add(if STEP == ANY_STEP { a.col_stride } else { STEP });
    };
    // With a constant step, four lines can share one round of counting and jumping.
    let (fours, rest) = if STEP == ANY_STEP { (&[][..], panel) } else { panel.as_chunks::<4>() };
    for four in fours {
        for line in four {
            add_line(line);
        }
    }
    for line in rest {
        add_line(line);
    }
    if out.cols < TILE_COLS {
        let lines = sums.map(|sums| Line(bytemuck::cast(sums)));
        // SAFETY: the tile is ours to write, by the caller's promise.
        return unsafe { store_partly(&lines, &out) };
    }
    for (i, sums) in sums.into_iter().enumerate() {
        for (start, sum) in [0, 8].into_iter().zip(sums) {
            // SAFETY: the tile is ours to write, and its rows have all sixteen elements.
            unsafe {
                let to = out.start.add(i * out.row_stride + start);
                let sum = if out.add { _mm256_add_ps(_mm256_loadu_ps(to), sum) } else { sum };
                _mm256_storeu_ps(to, sum);
            }
        }
    }
}

/// Writes or adds a tile at the right edge of the output.
///
/// # Safety
/// `lines.len() × out.cols` elements of `out` must be ours to write.
#[inline(never)]
unsafe fn store_partly(lines: &[Line], out: &Tile) {
    for (i, line) in lines.iter().enumerate() {
        // SAFETY: by the caller's promise.
        let row =
            unsafe { std::slice::from_raw_parts_mut(out.start.add(i * out.row_stride), out.cols) };
        for (to, &sum) in row.iter_mut().zip(&line.0) {
            *to = if out.add { *to + sum } else { sum };
        }
    }
}

/// Copies a column-major strip, whose far-apart columns would evict each other from the cache.
#[target_feature(enable = "avx2,fma")]
fn pack_strip<'a>(strip: Matrix<f32>, packed: &'a mut Vec<f32>) -> Matrix<'a, f32> {
    packed.resize(8 * DEPTH, 0.0);
    for (p, to) in packed.as_chunks_mut::<8>().0[..strip.cols].iter_mut().enumerate() {
        let column = &strip.data[p * strip.col_stride..];
        _mm_prefetch::<_MM_HINT_T1>(column.as_ptr().wrapping_add(24).cast());
        match column.first_chunk() {
            Some(eight) => *to = *eight,
            None => to[..strip.rows].copy_from_slice(&column[..strip.rows]),
        }
    }
    Matrix::strided(packed, [strip.rows, strip.cols], [1, 8])
}

/// Copies `b` into panels of 16 columns, one after another. The last is padded with zeros.
#[target_feature(enable = "avx2,fma")]
fn pack_panels<'a>(b: Matrix<f32>, packed: &'a mut Vec<Line>) -> &'a [Line] {
    let lines = b.cols.div_ceil(TILE_COLS) * b.rows;
    packed.resize(lines.max(packed.len()), Line::default());
    if b.col_stride == 1 {
        copy_rows(b, packed);
    }
    for (panel, j) in packed[..lines].chunks_exact_mut(b.rows).zip((0..).step_by(TILE_COLS)) {
        let from = b.block(0..b.rows, j..b.cols.min(j + TILE_COLS));
        let done = match (from.cols, from.row_stride, from.col_stride) {
            (TILE_COLS, _, 1) => panel.len(),
            (TILE_COLS, 1, _) => transpose_columns(from, panel),
            _ => 0,
        };
        for (p, line) in panel.iter_mut().enumerate().skip(done) {
            *line = Line::default();
            (0..from.cols).for_each(|j| line.0[j] = from.at(p, j));
        }
    }
    &packed[..lines]
}

/// Packs all the full panels of a `b` with contiguous rows, reading along four rows at a time.
#[target_feature(enable = "avx2,fma")]
fn copy_rows(b: Matrix<f32>, packed: &mut [Line]) {
    for first in (0..b.rows).step_by(4) {
        for panel in 0..b.cols / TILE_COLS {
            for p in first..b.rows.min(first + 4) {
                let from = &b.data[p * b.row_stride + panel * TILE_COLS..][..TILE_COLS];
                let ahead = from.as_ptr().wrapping_add(b.row_stride.wrapping_mul(8));
                _mm_prefetch::<_MM_HINT_T0>(ahead.cast());
                packed[panel * b.rows + p].0.copy_from_slice(from);
            }
        }
    }
}

/// Packs a full panel with contiguous columns, 8 × 8 at a time, and returns the lines filled.
#[target_feature(enable = "avx2,fma")]
fn transpose_columns(from: Matrix<f32>, panel: &mut [Line]) -> usize {
    let (groups, _) = panel.as_chunks_mut::<8>();
    for half in [0, 8] {
        let columns: [&[[f32; 8]]; 8] = std::array::from_fn(|j| {
            &from.data[(half + j) * from.col_stride..].as_chunks().0[..groups.len()]
        });
        for (g, lines) in groups.iter_mut().enumerate() {
            let mut square = [_mm256_setzero_ps(); 8];
            for (vector, column) in square.iter_mut().zip(columns) {
                *vector = bytemuck::cast(column[g]);
            }
            for (line, row) in lines.iter_mut().zip(transpose(square)) {
                line.0[half..][..8].copy_from_slice(&bytemuck::cast::<_, [f32; 8]>(row));
            }
        }
    }
    groups.len() * 8
}

/// Interleaves single values, then pairs, then halves.
#[target_feature(enable = "avx2,fma")]
#[inline]
fn transpose(mut v: [__m256; 8]) -> [__m256; 8] {
    for i in [0, 2, 4, 6] {
        (v[i], v[i + 1]) = (_mm256_unpacklo_ps(v[i], v[i + 1]), _mm256_unpackhi_ps(v[i], v[i + 1]));
    }
    for i in [0, 4] {
        let [a, b, c, d] = [v[i], v[i + 1], v[i + 2], v[i + 3]];
        (v[i], v[i + 1]) = (_mm256_shuffle_ps::<0x44>(a, c), _mm256_shuffle_ps::<0xEE>(a, c));
        (v[i + 2], v[i + 3]) = (_mm256_shuffle_ps::<0x44>(b, d), _mm256_shuffle_ps::<0xEE>(b, d));
    }
    for i in 0..4 {
        let (a, b) = (v[i], v[i + 4]);
        v[i] = _mm256_permute2f128_ps::<0x20>(a, b);
        v[i + 4] = _mm256_permute2f128_ps::<0x31>(a, b);
    }
    v
}
