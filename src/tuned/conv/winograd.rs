//! Winograd's F(2 × 2, 3 × 3): a 2 × 2 tile of outputs from 16 multiplications instead of 36.
//!
//! `Y = Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A`, for a filter `g` and the 4 × 4 pixels `d` under the tile. Summed
//! over channels, each of the 16 points is a matrix product. Larger tiles would save more, but lose
//! digits, and would let a NaN reach outputs whose window does not hold it.

use std::ops::Range;

use super::Direction;
use super::filters::Filters;
use super::weight_grad::by_blocks;
use crate::kernel::buffer::{Buffer, Scratch};
use crate::kernel::conv::Conv;
use crate::kernel::gemm::pack::Panels;
use crate::kernel::gemm::tile::{Left, Row, Run, multiply};
use crate::kernel::gemm::{MatrixMut, Write};
use crate::kernel::parallel;
use crate::kernel::unfold::Axis;
use crate::kernel::vector::{Vector, compiled_for};

const POINTS: usize = 16;
/// How many tiles are transformed at a time, and for how many target channels.
const TILES: usize = 60;
const COLUMNS: usize = 64;

/// Whether this convolution is of the right kind, and large enough to repay the transforms.
pub(super) fn pays(conv: Conv) -> bool {
    let Conv { batch, y, x, in_channels, out_channels, .. } = conv;
    let fits =
        |axis: Axis| (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1) && axis.padding <= 2;
    if conv.groups > 1 || !fits(y) || !fits(x) || in_channels.min(out_channels) < 16 {
        return false;
    }
    // Multiplications for one pair of channels, with the transforms charged as more of them.
    let reads =
        |axis| (0..3).map(|tap| super::taps::outputs_reading(axis, tap).len()).sum::<usize>();
    let tiles = batch * y.outputs().div_ceil(2) * x.outputs().div_ceil(2);
    tiles * (POINTS + 2 + 128 / in_channels + 128 / out_channels) + 400
        < batch * reads(y) * reads(x)
}

/// The tiles of a batch of target images, and the source images that they read.
#[derive(Clone, Copy)]
struct Tiling {
    /// Each is a height and a width.
    source: [usize; 2],
    target: [usize; 2],
    padding: [usize; 2],
    tiles: [usize; 2],
}

impl Tiling {
    fn new(Conv { y, x, .. }: Conv, direction: Direction) -> Tiling {
        let (images, outputs) = ([y.size, x.size], [y.outputs(), x.outputs()]);
        let (source, target, padding) = match direction {
            Direction::Forward => (images, outputs, [y.padding, x.padding]),
            // The input's gradient is a convolution with the flipped filters.
            Direction::Backward => (outputs, images, [2 - y.padding, 2 - x.padding]),
        };
        Tiling { source, target, padding, tiles: target.map(|size| size.div_ceil(2)) }
    }

    /// The `N × N` pixels from the corner of `tile`, in images of `size` with `padding` round them.
    #[inline(always)]
    fn pixels<const N: usize>(
        &self,
        tile: usize,
        size: [usize; 2],
        padding: [usize; 2],
    ) -> [[Option<usize>; N]; N] {
        let (line, left) = (tile / self.tiles[1], tile % self.tiles[1] * 2);
        let (image, top) = (line / self.tiles[0], line % self.tiles[0] * 2);
        let mut pixels = [[None; N]; N];
        for (i, pixels) in pixels.iter_mut().enumerate() {
            for (j, pixel) in pixels.iter_mut().enumerate() {
                let (row, column) =
                    ((top + i).wrapping_sub(padding[0]), (left + j).wrapping_sub(padding[1]));
                if row < size[0] && column < size[1] {
                    *pixel = Some((image * size[0] + row) * size[1] + column);
                }
            }
        }
        pixels
    }

    /// The first target pixel of a line of tiles, counted through the batch.
    fn first_pixel(&self, line: usize) -> usize {
        (line / self.tiles[0] * self.target[0] + line % self.tiles[0] * 2) * self.target[1]
    }
}

/// `M x Mᵀ`, given the function that multiplies a column by `M`.
macro_rules! both_sides {
    ($by:ident, $x:expr, $n:literal -> $m:literal) => {{
        let (x, zero) = ($x, V::splat(0.0));
        let (mut half, mut out) = ([[zero; $n]; $m], [[zero; $m]; $m]);
        for i in 0..$n {
            let row = $by(x[i]);
            for j in 0..$m {
                half[j][i] = row[j];
            }
        }
        for j in 0..$m {
            let column = $by(half[j]);
            for i in 0..$m {
                out[i][j] = column[i];
            }
        }
        out
    }};
}

#[inline(always)]
fn b_transposed<V: Vector>([a, b, c, d]: [V; 4]) -> [V; 4] {
    [a - c, b + c, c - b, d - b]
}

#[inline(always)]
fn g<V: Vector>([a, b, c]: [V; 3]) -> [V; 4] {
    [a, (a + c + b) * V::splat(0.5), (a + c - b) * V::splat(0.5), c]
}

#[inline(always)]
fn g_transposed<V: Vector>([a, b, c, d]: [V; 4]) -> [V; 3] {
    let half = V::splat(0.5);
    [a + (b + c) * half, (b - c) * half, (b + c) * half + d]
}

#[inline(always)]
fn a<V: Vector>([a, b]: [V; 2]) -> [V; 4] {
    [a, a + b, a - b, b]
}

#[inline(always)]
fn a_transposed<V: Vector>([a, b, c, d]: [V; 4]) -> [V; 2] {
    [a + b + c, b - c + d]
}

/// `N × N` vectors of `len` values, each `apart` after the last.
#[inline(always)]
fn load<V: Vector, const N: usize>(from: &[f32], apart: usize, len: usize) -> [[V; N]; N] {
    let mut square = [[V::splat(0.0); N]; N];
    for (k, vector) in square.as_flattened_mut().iter_mut().enumerate() {
        *vector = V::load(&from[k * apart..][..len]);
    }
    square
}

/// Undoes [`load`].
#[inline(always)]
fn store<V: Vector, const N: usize>(square: [[V; N]; N], to: &mut [f32], apart: usize, len: usize) {
    for (k, vector) in square.as_flattened().iter().enumerate() {
        vector.store(&mut to[k * apart..][..len]);
    }
}

/// `len` channels of these pixels, each `channels` wide. The padding is zero.
#[inline(always)]
fn load_pixels<V: Vector, const N: usize>(
    from: &[f32],
    pixels: &[[Option<usize>; N]; N],
    channels: usize,
    len: usize,
) -> [[V; N]; N] {
    let mut square = [[V::splat(0.0); N]; N];
    for (vector, pixel) in square.as_flattened_mut().iter_mut().zip(pixels.as_flattened()) {
        if let Some(pixel) = pixel {
            *vector = V::load(&from[pixel * channels..][..len]);
        }
    }
    square
}

/// `G g Gᵀ`: for each panel of target channels, a panel for each point.
pub(super) fn pack<V: Vector>(filters: Filters) -> Buffer<f32> {
    let [sources, _] = filters.direction.channels(filters.conv);
    filters.for_each_panel::<V>(POINTS * sources, &|group, cols, panels| {
        let size = panels.len() / POINTS;
        let mut taps = Scratch::new(9 * size);
        filters.pack_panel::<V>(group, cols, &mut taps);
        compiled_for!(V => for i in (0..size).step_by(V::LANES) {
            let mut filter = load::<V, 3>(&taps[i..], size, V::LANES);
            if filters.direction == Direction::Backward {
                filter.as_flattened_mut().reverse();
            }
            store(both_sides!(g, filter, 3 -> 4), &mut panels[i..], size, V::LANES);
        });
    })
}

/// `Bᵀ d B` for some tiles and channels: `[tiles, points, channels]`.
struct Transformed {
    values: Scratch,
    /// Between points, and between tiles, where a spare cache line spreads them over the cache's sets.
    strides: [usize; 2],
}

impl Transformed {
    fn of<V: Vector>(
        tiling: Tiling,
        source: &[f32],
        all_channels: usize,
        tiles: Range<usize>,
        channels: Range<usize>,
    ) -> Self {
        let width = channels.len().next_multiple_of(V::LANES);
        let (strides, mut values) =
            ([width, POINTS * width + 16], Scratch::new(TILES * (POINTS * width + 16)));
        compiled_for!(V => for (tile, out) in tiles.zip(values.chunks_exact_mut(strides[1])) {
            let pixels = tiling.pixels::<4>(tile, tiling.source, tiling.padding);
            for c in (0..channels.len()).step_by(V::LANES) {
                let len = V::LANES.min(channels.len() - c);
                let d = load_pixels::<V, 4>(&source[channels.start + c..], &pixels, all_channels, len);
                store(both_sides!(b_transposed, d, 4 -> 4), &mut out[c..], width, V::LANES);
            }
        });
        Transformed { values, strides }
    }
}

/// `packed` comes from [`pack`], and `bias` may be empty.
pub(super) fn convolve<V: Vector>(
    conv: Conv,
    direction: Direction,
    source: &[f32],
    packed: &[f32],
    bias: &[f32],
) -> Buffer<f32> {
    let (tiling, [sources, targets]) = (Tiling::new(conv, direction), direction.channels(conv));
    let (lines, per_line) = (conv.batch * tiling.tiles[0], tiling.tiles[1]);
    // A task has whole lines of tiles. If they are too few for the threads, it has some columns.
    let lines_per_task = lines.div_ceil(lines.div_ceil((TILES / per_line).max(1)));
    let parts = (4 * parallel::threads()).div_ceil(lines.div_ceil(lines_per_task));
    let width = targets.div_ceil(parts).next_multiple_of(COLUMNS);
    let mut out = Buffer::dirty(tiling.first_pixel(lines) * targets);
    let (mut tasks, mut rest) = (Vec::new(), &mut *out);
    for first in (0..lines).step_by(lines_per_task) {
        let end = lines.min(first + lines_per_task);
        let (pixels, part) =
            (tiling.first_pixel(end) - tiling.first_pixel(first), std::mem::take(&mut rest));
        let (part, later) = part.split_at_mut(pixels * targets);
        rest = later;
        let blocks = MatrixMut::row_major(part, pixels, targets).into_blocks([pixels, width]);
        tasks.extend(blocks.into_iter().map(|([_, column], out)| (first..end, column, out)));
    }

    parallel::for_each_part(tasks.into_iter(), &|_, (lines, first_column, mut out)| {
        const APART: usize = POINTS * COLUMNS + 16;
        let (first_pixel, all) =
            (tiling.first_pixel(lines.start), lines.start * per_line..lines.end * per_line);
        let mut products = Scratch::new(TILES * APART);
        let count = all.len().div_ceil(all.len().div_ceil(TILES));
        for tiles in all.clone().step_by(count).map(|first| first..all.end.min(first + count)) {
            let d = Transformed::of::<V>(tiling, source, sources, tiles.clone(), 0..sources);
            let rows: Vec<_> =
                (0..tiles.len()).map(|i| Row { start: i * d.strides[1], output: i }).collect();
            for done in (0..out.shape()[1]).step_by(COLUMNS) {
                let (column, cols) = (first_column + done, COLUMNS.min(out.shape()[1] - done));
                for point in 0..POINTS {
                    let runs = &[Run { offset: point * d.strides[0], first: 0, len: sources }];
                    for j in (0..cols).step_by(Panels::<V>::WIDTH) {
                        let cols = Panels::<V>::WIDTH.min(cols - j);
                        let start = (column + j) * POINTS * sources
                            + point * Panels::<V>::size(sources, cols);
                        let mut c = MatrixMut::strided(
                            &mut products[point * COLUMNS + j..],
                            rows.len(),
                            cols,
                            APART,
                        );
                        let panel = Panels::<V>::new(&packed[start..], sources, cols);
                        multiply(
                            Left { data: &d.values, rows: &rows, runs, step: 1 },
                            panel,
                            &[],
                            &mut c,
                            Write::Over,
                        );
                    }
                }
                compiled_for!(V => for (tile, products) in tiles.clone().zip(products.chunks_exact(APART)) {
                    let pixels = tiling.pixels::<2>(tile, tiling.target, [0, 0]);
                    for j in (0..cols).step_by(V::LANES) {
                        let y = both_sides!(a_transposed, load::<V, 4>(&products[j..], COLUMNS, V::LANES), 4 -> 2);
                        let bias = V::load(bias.get(column + j..).unwrap_or_default());
                        for (&y, pixel) in y.as_flattened().iter().zip(pixels.as_flattened()) {
                            if let Some(pixel) = pixel {
                                (y + bias).store(&mut out.row(pixel - first_pixel)[done + j..]);
                            }
                        }
                    }
                });
            }
        }
    });
    out
}

/// `Gᵀ [Σ (A dY Aᵀ) ⊙ (Bᵀ d B)] G`, where the sum is over the tiles.
pub(super) fn weight_grad<V: Vector>(conv: Conv, grads: &[f32], images: &[f32]) -> Buffer<f32> {
    let tiling = Tiling::new(conv, Direction::Forward);
    by_blocks::<V>(
        conv,
        [COLUMNS; 2],
        conv.batch * tiling.tiles[0] * tiling.tiles[1],
        &|block, out| {
            let (channels, filters, terms) =
                (block.channels.len(), block.filters.len(), &block.terms);
            let rows: Vec<_> = (0..channels).map(|c| Row { start: c, output: c }).collect();
            let (sums_apart, panels_apart) =
                (channels * filters + 16, Panels::<V>::size(TILES, filters) + 16);
            let (mut sums, mut panels) =
                (Scratch::new(POINTS * sums_apart), Scratch::new(POINTS * panels_apart));
            let count = terms.len().div_ceil(terms.len().div_ceil(TILES));
            for tiles in
                terms.clone().step_by(count).map(|first| first..terms.end.min(first + count))
            {
                let d = Transformed::of::<V>(
                    tiling,
                    images,
                    conv.in_channels,
                    tiles.clone(),
                    block.channels.clone(),
                );
                compiled_for!(V => for (row, tile) in tiles.clone().enumerate() {
                    let pixels = tiling.pixels::<2>(tile, tiling.target, [0, 0]);
                    for j in (0..filters).step_by(V::LANES) {
                        let len = V::LANES.min(filters - j);
                        let by_y = load_pixels::<V, 2>(&grads[block.filters.start + j..], &pixels, conv.out_channels, len);
                        let place = Panels::<V>::place(tiles.len(), filters, row, j);
                        store(both_sides!(a, by_y, 2 -> 4), &mut panels[place..], panels_apart, V::LANES);
                    }
                });
                let write = if tiles.start == terms.start { Write::Over } else { Write::Add };
                for point in 0..POINTS {
                    let runs = &[Run { offset: point * d.strides[0], first: 0, len: tiles.len() }];
                    let by_y =
                        Panels::<V>::new(&panels[point * panels_apart..], tiles.len(), filters);
                    let mut c =
                        MatrixMut::row_major(&mut sums[point * sums_apart..], channels, filters);
                    multiply(
                        Left { data: &d.values, rows: &rows, runs, step: d.strides[1] },
                        by_y,
                        &[],
                        &mut c,
                        write,
                    );
                }
            }
            compiled_for!(V => for channel in 0..channels {
                for j in (0..filters).step_by(V::LANES) {
                    let len = V::LANES.min(filters - j);
                    let sums = load::<V, 4>(&sums[channel * filters + j..], sums_apart, len);
                    store(both_sides!(g_transposed, sums, 4 -> 3), &mut out[channel * 9 * filters + j..], filters, len);
                }
            });
        },
    )
}
