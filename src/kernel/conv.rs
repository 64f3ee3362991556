//! Convolution and its gradients, as matrix products over unfolded tiles.
//!
//! Unfolding a whole batch would make a matrix many times its size, and the product would wait on
//! memory. A tile of a few output rows stays in cache from the unfolding to the product.

use super::buffer::Buffer;
use super::gemm::{Gemm, Matrix, MatrixMut, SMALL_PRODUCT, Write, gemm};
use super::parallel::{self, GRAIN};
use super::reduce::sum_middle;
use super::simd::vectorized;
use super::unfold::{Axis, Tile, fold, unfold};

/// The sizes of a convolution, of which only the batch may be 0. A slab is one group of channels of one image.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Conv {
    pub(crate) batch: usize,
    pub(crate) groups: usize,
    /// In each group.
    pub(crate) in_channels: usize,
    /// In each group.
    pub(crate) out_channels: usize,
    pub(crate) y: Axis,
    pub(crate) x: Axis,
}

impl Conv {
    /// `[batch, groups, out_channels, positions]`, from weights `[groups, out_channels, patch]`.
    pub(crate) fn forward<T: Gemm>(&self, images: &[T], weights: &[T], bias: &[T]) -> Buffer<T> {
        let (filters, patch, positions) = (self.out_channels, self.patch(), self.positions());
        let mut out = Buffer::dirty(self.batch * self.groups * self.out_slab());
        parallel::for_each_row(&mut out, self.out_slab(), self.slab_cost(), |slab, out| {
            let group = slab % self.groups;
            let weights = Matrix::row_major(nth(weights, group, filters * patch), filters, patch);
            self.for_each_tile(|tile, columns| {
                let place = tile.positions();
                vectorized!(unfold(nth(images, slab, self.in_slab()), tile, T::ZERO, columns));
                for (filter, plane) in out.chunks_exact_mut(positions).enumerate() {
                    plane[place.clone()].fill(bias[group * filters + filter]);
                }
                let out =
                    MatrixMut::strided(&mut out[place.start..], filters, place.len(), positions);
                gemm(weights, Matrix::row_major(columns, patch, place.len()), out, Write::Add);
            });
        });
        out
    }

    /// The gradient of the images, from weights that are transposed: `[groups, patch, out_channels]`.
    pub(crate) fn image_grads<T: Gemm>(&self, grads: &[T], weights: &[T]) -> Buffer<T> {
        let (filters, patch) = (self.out_channels, self.patch());
        let mut out = Buffer::dirty(self.batch * self.groups * self.in_slab());
        parallel::for_each_row(&mut out, self.in_slab(), self.slab_cost(), |slab, image| {
            let weights = nth(weights, slab % self.groups, patch * filters);
            image.fill(T::ZERO);
            self.for_each_tile(|tile, columns| {
                let product = MatrixMut::row_major(columns, patch, tile.positions().len());
                let weights = Matrix::row_major(weights, patch, filters);
                gemm(weights, self.tile_of(grads, slab, tile), product, Write::Over);
                vectorized!(fold(columns, tile, image));
            });
        });
        out
    }

    /// The gradient of the weights, transposed: `[groups, patch, out_channels]`.
    pub(crate) fn weight_grads<T: Gemm>(&self, grads: &[T], images: &[T]) -> Buffer<T> {
        // Each share of the batch has its own sum, so that threads need not take turns.
        let (filters, patch, shares) = (self.out_channels, self.patch(), self.batch.min(16));
        let mut sums = Buffer::dirty(shares * self.groups * patch * filters);
        let cost = self.slab_cost() * self.batch / shares.max(1);
        parallel::for_each_row(&mut sums, patch * filters, cost, |task, sum| {
            let (share, group) = (task / self.groups, task % self.groups);
            sum.fill(T::ZERO);
            for image in share * self.batch / shares..(share + 1) * self.batch / shares {
                let slab = image * self.groups + group;
                self.for_each_tile(|tile, columns| {
                    vectorized!(unfold(nth(images, slab, self.in_slab()), tile, T::ZERO, columns));
                    let columns = Matrix::row_major(columns, patch, tile.positions().len());
                    let sum = MatrixMut::row_major(sum, patch, filters);
                    gemm(columns, self.tile_of(grads, slab, tile).t(), sum, Write::Add);
                });
            }
        });
        sum_middle(&sums, [1, shares, self.groups * patch * filters])
    }

    /// Calls `visit` on each tile of one slab, with room for its `[patch, positions]` columns.
    fn for_each_tile<T: Gemm>(&self, mut visit: impl FnMut(&Tile, &mut [T])) {
        // About 128 KB of f32, but never so narrow that the product is inefficient.
        let positions = ((32 << 10) / self.patch()).max(96);
        let (height, width) = (self.y.outputs(), self.x.outputs());
        let rows = (positions / width).clamp(1, height);
        let mut columns = Buffer::dirty(self.patch() * rows * width);
        for first in (0..height).step_by(rows) {
            let tile = Tile { y: self.y, x: self.x, rows: first..height.min(first + rows) };
            visit(&tile, &mut columns[..self.patch() * tile.positions().len()]);
        }
    }

    /// One tile of one slab of the output: `[out_channels, positions]`.
    fn tile_of<'a, T: Gemm>(&self, outputs: &'a [T], slab: usize, tile: &Tile) -> Matrix<'a, T> {
        Matrix::row_major(nth(outputs, slab, self.out_slab()), self.out_channels, self.positions())
            .block(0..self.out_channels, tile.positions())
    }

    /// How many pixels one filter reads at one place.
    pub(crate) fn patch(&self) -> usize {
        self.in_channels * self.y.kernel * self.x.kernel
    }

    fn positions(&self) -> usize {
        self.y.outputs() * self.x.outputs()
    }

    fn in_slab(&self) -> usize {
        self.in_channels * self.y.size * self.x.size
    }

    fn out_slab(&self) -> usize {
        self.out_channels * self.positions()
    }

    fn slab_cost(&self) -> usize {
        self.patch() * (self.positions() + self.out_slab() / (SMALL_PRODUCT / GRAIN))
    }
}

fn nth<T>(values: &[T], n: usize, len: usize) -> &[T] {
    &values[n * len..][..len]
}
