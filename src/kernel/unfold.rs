//! Sliding a window over an image.
//!
//! Unfolding copies each place of the window into a column of a matrix. A convolution is then a
//! matrix product, and pooling is a reduction of each column.

use std::ops::Range;

use super::number::Float;

/// How a window slides along one axis of an image.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    /// The image's pixels, without padding.
    pub(crate) size: usize,
    /// The window's taps: the pixels that it reads.
    pub(crate) kernel: usize,
    /// How far the window moves from one output to the next.
    pub(crate) stride: usize,
    /// The imagined pixels added at each end of the image.
    pub(crate) padding: usize,
    /// How far apart the taps are. Neighbours are 1 apart.
    pub(crate) dilation: usize,
}

impl Axis {
    /// At how many places the whole window fits inside the padded image; 0 if at none.
    ///
    /// The first place starts at the first padded pixel. `kernel`, `stride` and `dilation` are at
    /// least 1. Take care not to subtract a larger `usize` from a smaller.
    // EXERCISE output_size
    pub(crate) fn outputs(&self) -> usize {
        let span = self.dilation * (self.kernel - 1) + 1;
        (self.size + 2 * self.padding).checked_sub(span).map_or(0, |room| room / self.stride + 1)
    }

    /// The pixel of the image that tap `tap` reads for output `output`, or `None` in the padding.
    ///
    /// All three count from 0. With padding 1, tap 0 of output 0 is in the padding, and with
    /// dilation 1, tap 1 reads pixel 0.
    // EXERCISE tap_source
    #[inline(always)]
    pub(crate) fn source(&self, output: usize, tap: usize) -> Option<usize> {
        let padded = output * self.stride + tap * self.dilation;
        padded.checked_sub(self.padding).filter(|&pixel| pixel < self.size)
    }

    /// The outputs for which `tap` is not in the padding, and the pixel that the first of them
    /// reads. With these, a whole run can be copied without asking `source` about each pixel.
    #[inline(always)]
    fn run(&self, outputs: usize, tap: usize) -> (Range<usize>, usize) {
        let inside = |&output: &usize| self.source(output, tap).is_some();
        let start = (0..outputs).find(inside).unwrap_or(0);
        let end = (0..outputs).rfind(inside).map_or(0, |last| last + 1);
        (start..end, self.source(start, tap).unwrap_or(0))
    }
}

/// The output rows that one matrix of columns covers, and the window that slides over them.
#[derive(Clone, Debug)]
pub(crate) struct Tile {
    pub(crate) y: Axis,
    pub(crate) x: Axis,
    pub(crate) rows: Range<usize>,
}

impl Tile {
    /// The tile's outputs, as positions in a row-major plane of all outputs.
    pub(crate) fn positions(&self) -> Range<usize> {
        self.rows.start * self.x.outputs()..self.rows.end * self.x.outputs()
    }
}

/// Overwrites all of `columns` with the pixels that the window reads from `image`.
///
/// `image` is `[channels, tile.y.size, tile.x.size]`, and `columns` is
/// `[channels, tile.y.kernel, tile.x.kernel, tile.rows.len(), tile.x.outputs()]`, both row-major
/// and not empty. Entry `[c, ky, kx, r, ox]` is the pixel of channel `c` that tap `(ky, kx)` reads
/// for the output in row `tile.rows.start + r` and column `ox`, or `pad` if that is in the padding.
/// `Axis::source` says which pixel it is.
// EXERCISE unfold
#[inline(always)]
pub(crate) fn unfold<T: Float>(image: &[T], tile: &Tile, pad: T, columns: &mut [T]) {
    let (Tile { y, x, rows }, width) = (tile, tile.x.outputs());
    let tap_len = rows.len() * width;
    for kx in 0..x.kernel {
        let (run, first) = x.run(width, kx);
        let channels = columns.chunks_exact_mut(y.kernel * x.kernel * tap_len);
        for (plane, taps) in image.chunks_exact(y.size * x.size).zip(channels) {
            for ky in 0..y.kernel {
                let tap = &mut taps[(ky * x.kernel + kx) * tap_len..][..tap_len];
                if x.padding + y.padding > 0 {
                    tap.fill(pad);
                }
                for (r, oy) in rows.clone().enumerate() {
                    let Some(iy) = y.source(oy, ky) else { continue };
                    let to = &mut tap[r * width..][run.clone()];
                    gather(&plane[iy * x.size + first..], x.stride, to);
                }
            }
        }
    }
}

/// The gradient of `unfold`: adds each entry of `columns` to the pixel of `image` it was read from.
///
/// The shapes are `unfold`'s. Entries in the padding are dropped. Windows overlap, and other tiles
/// have added to `image` already, so never overwrite a pixel.
// EXERCISE fold
#[inline(always)]
pub(crate) fn fold<T: Float>(columns: &[T], tile: &Tile, image: &mut [T]) {
    let (Tile { y, x, rows }, width) = (tile, tile.x.outputs());
    let tap_len = rows.len() * width;
    for (kx, ky) in (0..x.kernel).flat_map(|kx| (0..y.kernel).map(move |ky| (kx, ky))) {
        let (run, first) = x.run(width, kx);
        let channels = columns.chunks_exact(y.kernel * x.kernel * tap_len);
        for (plane, taps) in image.chunks_exact_mut(y.size * x.size).zip(channels) {
            let tap = &taps[(ky * x.kernel + kx) * tap_len..][..tap_len];
            for (r, oy) in rows.clone().enumerate() {
                let Some(iy) = y.source(oy, ky) else { continue };
                let from = &tap[r * width..][run.clone()];
                scatter_add(from, &mut plane[iy * x.size + first..], x.stride);
            }
        }
    }
}

/// `to[i] = from[i * stride]`, in steps that suit rows as short as an image's.
#[inline(always)]
fn gather<T: Float>(from: &[T], stride: usize, to: &mut [T]) {
    let mut done = 0;
    if stride == 1 {
        for (to, from) in to.as_chunks_mut::<8>().0.iter_mut().zip(from.as_chunks::<8>().0) {
            // Opaque, or the compiler turns the loop into a call to `memcpy`, which is slower here.
            *std::hint::black_box(to) = *from;
            done += 8;
        }
    } else if stride == 2 {
        for (to, from) in to.as_chunks_mut::<4>().0.iter_mut().zip(from.as_chunks::<8>().0) {
            *to = [from[0], from[2], from[4], from[6]];
            done += 4;
        }
    }
    for (i, to) in to.iter_mut().enumerate().skip(done) {
        *to = from[i * stride];
    }
}

/// `to[i * stride] += from[i]`.
#[inline(always)]
fn scatter_add<T: Float>(from: &[T], to: &mut [T], stride: usize) {
    let mut done = 0;
    if stride == 1 {
        for (from, to) in from.as_chunks::<8>().0.iter().zip(to.as_chunks_mut::<8>().0) {
            *std::hint::black_box(to) = std::array::from_fn(|i| to[i] + from[i]);
            done += 8;
        }
    }
    for (i, &from) in from.iter().enumerate().skip(done) {
        to[i * stride] += from;
    }
}
