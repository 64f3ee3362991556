//! The operands of a product. Their constructors check the bounds that the unsafe code relies on.

use std::marker::PhantomData;
use std::ops::Range;

/// A matrix with any strides, so a transpose costs nothing. Every element lies inside `data`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix<'a, T> {
    pub(crate) data: &'a [T],
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) row_stride: usize,
    pub(crate) col_stride: usize,
}

fn assert_fits(len: usize, [rows, cols]: [usize; 2], [row_stride, col_stride]: [usize; 2]) {
    if rows > 0 && cols > 0 {
        let last_row = (rows - 1).saturating_mul(row_stride);
        let last = last_row.saturating_add((cols - 1).saturating_mul(col_stride));
        assert!(last < len, "a {rows} x {cols} matrix reaches position {last} of {len} values");
    }
}

impl<'a, T: Copy> Matrix<'a, T> {
    pub(crate) fn strided(data: &'a [T], shape: [usize; 2], strides: [usize; 2]) -> Self {
        assert_fits(data.len(), shape, strides);
        Self {
            data,
            rows: shape[0],
            cols: shape[1],
            row_stride: strides[0],
            col_stride: strides[1],
        }
    }

    pub(crate) fn row_major(data: &'a [T], rows: usize, cols: usize) -> Self {
        Self::strided(data, [rows, cols], [cols, 1])
    }

    pub(crate) fn t(self) -> Self {
        Self::strided(self.data, [self.cols, self.rows], [self.col_stride, self.row_stride])
    }

    /// The block made of some rows and columns. Neither range may be empty.
    pub(crate) fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let start = rows.start * self.row_stride + cols.start * self.col_stride;
        let strides = [self.row_stride, self.col_stride];
        Self::strided(&self.data[start..], [rows.len(), cols.len()], strides)
    }

    /// The element in row `i` and column `j`.
    pub(crate) fn at(&self, i: usize, j: usize) -> T {
        self.data[i * self.row_stride + j * self.col_stride]
    }
}

/// Exclusive access to a matrix whose rows are contiguous and do not overlap.
///
/// It holds a pointer because two blocks of columns interleave in memory, as no two slices may.
pub(crate) struct MatrixMut<'a, T> {
    pub(super) start: *mut T,
    pub(super) rows: usize,
    pub(super) cols: usize,
    pub(super) row_stride: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: it stands for a `&mut` to its elements, which no other value can reach.
unsafe impl<T: Send> Send for MatrixMut<'_, T> {}

impl<'a, T> MatrixMut<'a, T> {
    pub(crate) fn strided(data: &'a mut [T], rows: usize, cols: usize, row_stride: usize) -> Self {
        assert!(cols <= row_stride, "the rows of an output must not overlap");
        assert_fits(data.len(), [rows, cols], [row_stride, 1]);
        Self { start: data.as_mut_ptr(), rows, cols, row_stride, borrow: PhantomData }
    }

    pub(crate) fn row_major(data: &'a mut [T], rows: usize, cols: usize) -> Self {
        Self::strided(data, rows, cols, cols)
    }

    pub(crate) fn shape(&self) -> [usize; 2] {
        [self.rows, self.cols]
    }

    #[inline(always)]
    pub(crate) fn row(&mut self, i: usize) -> &mut [T] {
        assert!(i < self.rows && self.cols > 0);
        // SAFETY: row `i` exists, so its `cols` elements are in bounds, and are ours alone.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(i * self.row_stride), self.cols) }
    }

    /// The block made of some rows and columns.
    pub(crate) fn block(&mut self, rows: Range<usize>, cols: Range<usize>) -> MatrixMut<'_, T> {
        assert!(rows.end <= self.rows && cols.end <= self.cols);
        let start = self.start.wrapping_add(rows.start * self.row_stride + cols.start);
        MatrixMut { start, rows: rows.len(), cols: cols.len(), ..*self }
    }

    /// Cuts the matrix into a grid of disjoint blocks, each with its first row and column.
    pub(crate) fn into_blocks(self, [height, width]: [usize; 2]) -> Vec<([usize; 2], Self)> {
        let mut blocks = Vec::new();
        for i in (0..self.rows).step_by(height) {
            for j in (0..self.cols).step_by(width) {
                let start = self.start.wrapping_add(i * self.row_stride + j);
                let (rows, cols) = (height.min(self.rows - i), width.min(self.cols - j));
                blocks.push(([i, j], Self { start, rows, cols, ..self }));
            }
        }
        blocks
    }
}
