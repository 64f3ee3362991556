//! Reductions: sums, means, variances and extremes, over everything or over some dims.

use super::shape::{self, Dims};
use super::{Array, Axes, DType, Element, with_number};
use crate::kernel::buffer::Buffer;
use crate::kernel::parallel;
use crate::kernel::reduce::{argmax_row, sum_middle};

impl Array {
    /// The sum of all elements. Bools are counted.
    pub fn sum(&self) -> Array {
        self.sum_dim([], false)
    }

    /// The sums over `dims`, which stay with size 1 if `keepdim` is set.
    #[track_caller]
    pub fn sum_dim(&self, dims: impl Axes, keepdim: bool) -> Array {
        self.sum_over(&shape::reduced_dims("sum", dims.as_dims(), self.shape()), keepdim)
    }

    /// `sum_dim` for dims that are distinct and in increasing order. No dims means no summing.
    pub(crate) fn sum_over(&self, dims: &[usize], keepdim: bool) -> Array {
        tuned!(sum(self, dims, keepdim));
        let mut sums = self.to(self.dtype().or_number()).contiguous();
        // Neighbouring dims are summed in one pass.
        for group in dims.chunk_by(|a, b| a + 1 == *b).rev() {
            let sizes = shape::around(sums.shape(), group[0]..group[0] + group.len());
            let shape = shape::reduced(sums.shape(), group, keepdim);
            sums = with_number!(sums.dtype(), T => {
                Array::from_buffer(sum_middle(sums.values::<T>(), sizes), &shape)
            });
        }
        sums
    }

    /// The mean of all elements, which must be floats.
    #[track_caller]
    pub fn mean(&self) -> Array {
        self.mean_dim([], false)
    }

    /// The means over `dims`, which stay with size 1 if `keepdim` is set.
    #[track_caller]
    pub fn mean_dim(&self, dims: impl Axes, keepdim: bool) -> Array {
        self.dtype().check_float("mean");
        self.mean_over(&shape::reduced_dims("mean", dims.as_dims(), self.shape()), keepdim)
    }

    /// The means of a float array over `dims`, which are distinct and in increasing order.
    ///
    /// The result has the shape of `self.sum_over(dims, keepdim)`. An array can be divided by a
    /// plain number, a `usize` too. The mean of no elements is 0 / 0, which is NaN.
    // EXERCISE mean
    fn mean_over(&self, dims: &[usize], keepdim: bool) -> Array {
        let count: usize = dims.iter().map(|&dim| self.shape()[dim]).product();
        self.sum_over(dims, keepdim) / count
    }

    /// The unbiased variance of all elements.
    #[track_caller]
    pub fn var(&self) -> Array {
        self.var_dim([], 1, false)
    }

    /// The variances over `dims`: squared deviations summed, and divided by `count - correction`.
    #[track_caller]
    pub fn var_dim(&self, dims: impl Axes, correction: usize, keepdim: bool) -> Array {
        self.var_in_f64(dims.as_dims(), correction, keepdim).to(self.dtype())
    }

    /// In `f32` the mean of large values is too coarse, and squares overflow long before `std` does.
    #[track_caller]
    fn var_in_f64(&self, dims: &[isize], correction: usize, keepdim: bool) -> Array {
        self.dtype().check_float("var");
        let (x, dims) = (self.to(DType::F64), shape::reduced_dims("var", dims, self.shape()));
        let squares = (&x - x.mean_over(&dims, true)).square().sum_over(&dims, keepdim);
        let count = self.numel() / squares.numel().max(1);
        squares / count.saturating_sub(correction)
    }

    /// The square root of `var`.
    #[track_caller]
    pub fn std(&self) -> Array {
        self.std_dim([], 1, false)
    }

    /// The square root of `var_dim`.
    #[track_caller]
    pub fn std_dim(&self, dims: impl Axes, correction: usize, keepdim: bool) -> Array {
        self.var_in_f64(dims.as_dims(), correction, keepdim).sqrt().to(self.dtype())
    }

    /// The product of all elements.
    pub fn prod(&self) -> Array {
        self.prod_dim([], false)
    }

    /// The products over `dims`.
    #[track_caller]
    pub fn prod_dim(&self, dims: impl Axes, keepdim: bool) -> Array {
        let rows = Rows::new("prod", self, dims.as_dims(), keepdim);
        with_number!(rows.array.dtype(), T => rows.reduce(|row: &[T]| row.iter().product::<T>()))
    }

    /// The running totals along `dim`.
    #[track_caller]
    pub fn cumsum(&self, dim: isize) -> Array {
        let dim = shape::dim_or_scalar("cumsum", dim, self.shape());
        let [_, len, inner] = shape::around(self.shape(), dim..dim + 1);
        // An f32 total would soon stop noticing its addends.
        let mut totals = self.to(if self.dtype().is_float() { DType::F64 } else { DType::I64 });
        with_number!(totals.dtype(), T => {
            for slab in totals.values_mut::<T>().chunks_mut((len * inner).max(1)) {
                (inner..slab.len()).for_each(|i| slab[i] += slab[i - inner]);
            }
        });
        totals.to(self.dtype().or_number())
    }

    /// Whether any element is true or non-zero.
    pub fn any(&self) -> bool {
        self.to_vec().contains(&true)
    }

    /// Whether every element is true or non-zero.
    pub fn all(&self) -> bool {
        !self.to_vec().contains(&false)
    }

    /// `any` over `dims`.
    #[track_caller]
    pub fn any_dim(&self, dims: impl Axes, keepdim: bool) -> Array {
        self.to(DType::Bool).sum_dim(dims, keepdim).to(DType::Bool)
    }

    /// `all` over `dims`.
    #[track_caller]
    pub fn all_dim(&self, dims: impl Axes, keepdim: bool) -> Array {
        self.logical_not().any_dim(dims, keepdim).logical_not()
    }

    /// The largest element. NaN wins.
    #[track_caller]
    pub fn max(&self) -> Array {
        self.amax([], false)
    }

    /// The smallest element. NaN wins.
    #[track_caller]
    pub fn min(&self) -> Array {
        self.amin([], false)
    }

    /// The largest elements over `dims`.
    #[track_caller]
    pub fn amax(&self, dims: impl Axes, keepdim: bool) -> Array {
        Rows::new("max", self, dims.as_dims(), keepdim).largest().to(self.dtype())
    }

    /// The smallest elements over `dims`.
    #[track_caller]
    pub fn amin(&self, dims: impl Axes, keepdim: bool) -> Array {
        let largest = Rows::new("min", &self.order_reversed(), dims.as_dims(), keepdim).largest();
        largest.order_reversed().to(self.dtype())
    }

    /// The row-major position of the first largest element.
    #[track_caller]
    pub fn argmax(&self) -> Array {
        Rows::new("argmax", self, &[], false).position_of_largest()
    }

    /// The row-major position of the first smallest element.
    #[track_caller]
    pub fn argmin(&self) -> Array {
        Rows::new("argmin", &self.order_reversed(), &[], false).position_of_largest()
    }

    /// The positions of the first largest elements along `dim`.
    #[track_caller]
    pub fn argmax_dim(&self, dim: isize, keepdim: bool) -> Array {
        Rows::new("argmax", self, &[dim], keepdim).position_of_largest()
    }

    /// The positions of the first smallest elements along `dim`.
    #[track_caller]
    pub fn argmin_dim(&self, dim: isize, keepdim: bool) -> Array {
        Rows::new("argmin", &self.order_reversed(), &[dim], keepdim).position_of_largest()
    }

    /// The largest elements along `dim`, and their positions.
    #[track_caller]
    pub fn max_dim(&self, dim: isize, keepdim: bool) -> (Array, Array) {
        (self.amax(dim, keepdim), self.argmax_dim(dim, keepdim))
    }

    /// The smallest elements along `dim`, and their positions.
    #[track_caller]
    pub fn min_dim(&self, dim: isize, keepdim: bool) -> (Array, Array) {
        (self.amin(dim, keepdim), self.argmin_dim(dim, keepdim))
    }

    /// Reverses the order of values, and undoes itself. `-x` would overflow on the lowest integer.
    fn order_reversed(&self) -> Array {
        if self.dtype().is_float() { -self } else { -1 - self.to(DType::I64) }
    }
}

/// An array rearranged so that each result of a reduction comes from one contiguous row.
struct Rows {
    op: &'static str,
    array: Array,
    len: usize,
    input_shape: Dims,
    result_shape: Dims,
}

impl Rows {
    #[track_caller]
    fn new(op: &'static str, array: &Array, dims: &[isize], keepdim: bool) -> Rows {
        let dims = shape::reduced_dims(op, dims, array.shape());
        let kept = (0..array.ndim()).filter(|dim| !dims.contains(dim));
        let order: Dims = kept.chain(dims.iter().copied()).collect();
        let rows = array.to(array.dtype().or_number()).permuted(&order).contiguous();
        Rows {
            op,
            len: rows.shape()[order.len() - dims.len()..].iter().product(),
            array: rows,
            input_shape: Dims::from_slice(array.shape()),
            result_shape: shape::reduced(array.shape(), &dims, keepdim),
        }
    }

    fn reduce<T: Element, Out: Element>(&self, rule: impl Fn(&[T]) -> Out + Sync) -> Array {
        let (values, len) = (self.array.values(), self.len);
        let mut out = Buffer::dirty(self.result_shape.iter().product());
        parallel::for_each_row(&mut out, 1, len, |i, out| out[0] = rule(&values[i * len..][..len]));
        Array::from_buffer(out, &self.result_shape)
    }

    #[track_caller]
    fn largest(&self) -> Array {
        self.check_not_empty();
        with_number!(self.array.dtype(), T => self.reduce(|row: &[T]| row[argmax_row(row)]))
    }

    #[track_caller]
    fn position_of_largest(&self) -> Array {
        self.check_not_empty();
        with_number!(self.array.dtype(), T => self.reduce(|row: &[T]| argmax_row(row) as i64))
    }

    #[track_caller]
    fn check_not_empty(&self) {
        let (op, shape) = (self.op, &self.input_shape);
        assert!(self.len > 0, "{op}: there is nothing to choose from: shape {shape:?} is empty");
    }
}
