//! Room for the scores of some queries and keys.

use crate::kernel::buffer::Scratch;
use crate::kernel::gemm::{Matrix, MatrixMut};

/// A scratch matrix, whose rows are padded so that they fall in different sets of the cache.
pub(super) struct Block {
    values: Scratch,
    shape: [usize; 2],
    stride: usize,
}

impl Block {
    pub(super) fn new(rows: usize, cols: usize) -> Block {
        let stride = cols.next_multiple_of(32) + 16;
        Block { values: Scratch::new(rows * stride), shape: [rows, cols], stride }
    }

    #[inline(always)]
    pub(super) fn row(&mut self, i: usize) -> &mut [f32] {
        &mut self.values[i * self.stride..][..self.shape[1]]
    }

    pub(super) fn matrix(&self) -> Matrix<'_, f32> {
        Matrix::strided(&self.values, self.shape, [self.stride, 1])
    }

    pub(super) fn matrix_mut(&mut self) -> MatrixMut<'_, f32> {
        MatrixMut::strided(&mut self.values, self.shape[0], self.shape[1], self.stride)
    }
}
