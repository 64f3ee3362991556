//! The heart of every `f32` product: a tile of the output that stays in registers.
//!
//! The left side is read where it lies, one value at a time, so it need not be a matrix in memory.
//! It is enough that each value's position is a row's part plus a column's part, which is also
//! true of the patches of an image.

use std::hint::black_box;

use super::pack::Panels;
use super::{MatrixMut, Write};
use crate::kernel::vector::{MAX_LANES, Vector, compiled_for, prefetch};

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

/// No tile is wider than this.
const WIDEST: usize = 4 * MAX_LANES;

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
    check_bounds(&a, &b, bias, c);
    let (width, panels) = (Panels::<V>::WIDTH, b.cols / Panels::<V>::WIDTH);
    // The columns after the whole panels, which end in part of a vector if they are ragged.
    let (first, cols) = (panels * width, b.cols % width);
    let ragged = !cols.is_multiple_of(V::LANES);
    let mut spare = if ragged { Some([[0.0; WIDEST]; TILE_ROWS]) } else { None };
    let mut rest = a.rows;
    while !rest.is_empty() {
        // Two rows alone would wait on their loads, so eight are cut into four and four.
        let height = if matches!(rest.len(), 7 | 8) { 4 } else { rest.len().min(TILE_ROWS) };
        let rows;
        (rows, rest) = rest.split_at(height);
        let mut strip = Strip {
            a: Left { rows, ..a },
            panels: b.data,
            depth: b.depth,
            count: panels,
            out: [c.start; TILE_ROWS],
            addend: match write {
                Write::Over if bias.is_empty() => Addend::Nothing,
                Write::Over => Addend::Bias(bias),
                Write::Add => Addend::Output,
            },
        };
        for (out, row) in strip.out.iter_mut().zip(rows) {
            *out = out.wrapping_add(row.output * c.row_stride);
        }
        if panels > 0 {
            // SAFETY: `check_bounds` has covered the runs, the bias and the output's rows, and
            // these panels and their columns exist.
            unsafe { any_strip::<V>(&strip, Panels::<V>::VECTORS) };
        }
        if cols == 0 {
            continue;
        }
        (strip.panels, strip.count) = (&b.data[first * b.depth..], 1);
        if let Some(spare) = &mut spare {
            (strip.out, strip.addend) =
                (spare.each_mut().map(|row| row.as_mut_ptr()), Addend::Nothing);
        } else {
            strip.out = strip.out.map(|out| out.wrapping_add(first));
            if let Addend::Bias(bias) = &mut strip.addend {
                *bias = &bias[first..];
            }
        }
        // SAFETY: as above. The last panel is padded to whole vectors. If the output has no room
        // for those, the sums go to `spare`, which has.
        unsafe { any_strip::<V>(&strip, cols.div_ceil(V::LANES)) };
        if let Some(spare) = &spare {
            compiled_for!(V => for (row, sums) in rows.iter().zip(spare) {
                store_ragged::<V>(sums, bias.get(first..), &mut c.row(row.output)[first..], write);
            });
        }
    }
}

fn check_bounds<V>(a: &Left, b: &Panels<V>, bias: &[f32], c: &MatrixMut<f32>) {
    let (mut last_start, mut last_output) = (0, 0);
    for row in a.rows {
        (last_start, last_output) = (last_start.max(row.start), last_output.max(row.output));
    }
    let fits =
        b.cols == c.cols && last_output < c.rows && (bias.is_empty() || bias.len() >= b.cols);
    assert!(fits, "gemm: shapes disagree");
    for run in a.runs.iter().filter(|run| run.len > 0) {
        let last_column = run.offset.saturating_add((run.len - 1).saturating_mul(a.step));
        let inside = last_start.saturating_add(last_column) < a.data.len();
        assert!(
            inside && run.first.saturating_add(run.len) <= b.depth,
            "gemm: a run is out of bounds"
        );
    }
}

#[inline(always)]
fn store_ragged<V: Vector>(sums: &[f32], bias: Option<&[f32]>, out: &mut [f32], write: Write) {
    for (j, out) in (0..).step_by(V::LANES).zip(out.chunks_mut(V::LANES)) {
        let addend = if write == Write::Add {
            &*out
        } else {
            bias.and_then(|bias| bias.get(j..)).unwrap_or(&[])
        };
        (V::load(&sums[j..]) + V::load(addend)).store(out);
    }
}

/// Up to [`TILE_ROWS`] rows, times some panels of one width.
struct Strip<'a> {
    a: Left<'a>,
    panels: &'a [f32],
    depth: usize,
    /// How many panels.
    count: usize,
    /// Where each row's results start.
    out: [*mut f32; TILE_ROWS],
    addend: Addend<'a>,
}

#[derive(Clone, Copy)]
enum Addend<'a> {
    Nothing,
    Bias(&'a [f32]),
    Output,
}

/// Runs the smallest [`tiles`] that have room for the strip's rows.
///
/// # Safety
/// As for `tiles`, with `vectors` for `VECTORS`.
#[inline(never)]
unsafe fn any_strip<V: Vector>(strip: &Strip, vectors: usize) {
    macro_rules! by_height {
        ($vectors:literal) => {
            // SAFETY: by the caller's promise.
            unsafe {
                match strip.a.rows.len() {
                    ..=2 => compiled_for!(V => tiles::<V, 2, $vectors>(strip)),
                    3..=4 => compiled_for!(V => tiles::<V, 4, $vectors>(strip)),
                    _ => compiled_for!(V => tiles::<V, 6, $vectors>(strip)),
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

/// A tile of `ROWS × VECTORS` registers for each panel. The strip has `ROWS` rows, or one fewer.
///
/// # Safety
/// Each run of each row must lie inside the left side's data, and name only rows below `depth`.
/// Each panel must have `depth` lines of `VECTORS` vectors. The bias, and each row of the output,
/// must have a value for every column of the panels, and the output must be ours to write.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "these loops must unroll into registers")]
unsafe fn tiles<V: Vector, const ROWS: usize, const VECTORS: usize>(strip: &Strip) {
    let (a, width) = (&strip.a, VECTORS * V::LANES);
    // If a row is missing, the one before stands in for it, and its sums are dropped.
    let mut rows = [a.data.as_ptr(); ROWS];
    for i in 0..ROWS {
        rows[i] = rows[i].wrapping_add(a.rows[i.min(a.rows.len() - 1)].start);
    }
    for panel in 0..strip.count {
        let first = panel * width;
        for i in 0..ROWS {
            for line in 0..width.div_ceil(16) {
                prefetch(strip.out[i].wrapping_add(first + 16 * line));
            }
        }
        // SAFETY: the runs and this panel are in bounds, by the caller's promise.
        let sums = unsafe {
            tile::<V, ROWS, VECTORS>(rows, a, strip.panels.as_ptr().add(first * strip.depth))
        };
        // Written out, since the compiler would keep so long a loop, and the sums in memory for it.
        macro_rules! store_rows {
            ($($i:literal)*) => {$(
                if let Some(&sums) = sums.get($i) && $i < a.rows.len() {
                    // SAFETY: this row exists, so the caller's promise covers these columns.
                    unsafe { store(sums, strip.out[$i].add(first), strip.addend, first) };
                }
            )*};
        }
        store_rows!(0 1 2 3 4 5);
    }
}

/// # Safety
/// `VECTORS` vectors from `out` must be ours to write.
#[inline(always)]
unsafe fn store<V: Vector, const VECTORS: usize>(
    mut sums: [V; VECTORS],
    out: *mut f32,
    addend: Addend,
    first: usize,
) {
    // SAFETY: by the caller's promise.
    let out = unsafe { std::slice::from_raw_parts_mut(out, VECTORS * V::LANES) };
    let addend = match addend {
        Addend::Nothing => &[0.0; WIDEST][..out.len()],
        Addend::Bias(bias) => &bias[first..][..out.len()],
        Addend::Output => &*out,
    };
    for (j, sum) in sums.iter_mut().enumerate() {
        *sum = *sum + V::load(&addend[j * V::LANES..]);
    }
    for (j, sum) in sums.iter().enumerate() {
        sum.store(&mut out[j * V::LANES..]);
    }
}

/// The product of the `rows` of `a` and one panel.
///
/// # Safety
/// As for [`tiles`].
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "these loops must unroll into registers")]
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
    rows: [*const f32; ROWS],
    a: &Left,
    panel: *const f32,
) -> [[V; VECTORS]; ROWS] {
    // Opaque, or the compiler spends additions on the rows' addresses inside the loop.
    let rows = black_box(rows);
    let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
    for run in a.runs {
        let mut column = run.offset;
        let mut next = panel.wrapping_add(run.first * VECTORS * V::LANES);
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
    sums
}
