//! Into and out of a matrix's diagonal.

use crate::array::Array;
use crate::autograd::Tensor;

impl Tensor {
    /// For a vector, the square matrix that has it on a diagonal and zeros elsewhere. For a matrix,
    /// the vector on that diagonal. Diagonal 0 is the main one, and those above it count up.
    ///
    /// ```
    /// let matrix = forge::Tensor::new([7i64]).diag(1);
    /// assert_eq!(matrix.to_vec::<i64>(), [0, 7, 0, 0]);
    /// assert_eq!(matrix.diag(1).to_vec::<i64>(), [7]);
    /// ```
    #[track_caller]
    pub fn diag(&self, diagonal: i64) -> Tensor {
        match *self.shape() {
            [length] => {
                let size = length + diagonal.unsigned_abs() as usize;
                let numbers = self.to(self.dtype().or_number());
                let zeros = numbers.new_zeros(&[size, size]).flatten(0, 1);
                let matrix = zeros.index_add(0, &positions(size, size, diagonal), &numbers);
                matrix.reshaped(&[size, size]).to(self.dtype())
            }
            [rows, columns] => {
                self.flatten(0, 1).index_select(0, &positions(rows, columns, diagonal))
            }
            _ => panic!("diag: needs a vector or a matrix, not shape {:?}", self.shape()),
        }
    }
}

/// Where a diagonal's elements are in the flattened matrix.
fn positions(rows: usize, columns: usize, diagonal: i64) -> Tensor {
    let distance = diagonal.unsigned_abs() as usize;
    let (first_row, first_column) = if diagonal < 0 { (distance, 0) } else { (0, distance) };
    let places = (first_row..rows).zip(first_column..columns);
    Array::from(places.map(|(row, column)| (row * columns + column) as i64).collect::<Vec<_>>())
        .into()
}
