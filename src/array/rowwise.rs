//! Ops that map each row to a new row. The kernels do one row, and this file spreads them.

use super::{Array, Element, shape, with_float};
use crate::kernel::buffer::Buffer;
use crate::kernel::simd::vectorized;
use crate::kernel::{normalize, parallel, softmax};

impl Array {
    /// Probabilities along `dim`, in proportion to `e^x`.
    #[track_caller]
    pub fn softmax(&self, dim: isize) -> Array {
        let rows = self.dim_last("softmax", dim);
        let y = with_float!(self.dtype(), T => {
            rows.map_rows(|_, x: &[T], y| vectorized!(softmax::softmax_row(x, y)))
        });
        y.transpose(dim, -1)
    }

    /// The logarithm of [`softmax`](Self::softmax).
    #[track_caller]
    pub fn log_softmax(&self, dim: isize) -> Array {
        let rows = self.dim_last("log_softmax", dim);
        let y = with_float!(self.dtype(), T => {
            rows.map_rows(|_, x: &[T], y| vectorized!(softmax::log_softmax_row(x, y)))
        });
        y.transpose(dim, -1)
    }

    /// Each row of the last dim with mean 0 and variance 1, and the factor it was scaled by.
    #[track_caller]
    pub(crate) fn standardize(&self, eps: f64) -> (Array, Array) {
        let x = self.dim_last("layer_norm", -1);
        let [rows, len, _] = shape::around(x.shape(), x.ndim() - 1..x.ndim());
        with_float!(x.dtype(), T => {
            let (mut y, mut scales) = (Buffer::<T>::dirty(x.numel()), Buffer::filled(rows, 0.0));
            let (per_task, len) = (parallel::rows_per_task(2 * len), len.max(1));
            let parts = x.values().chunks(per_task * len).zip(y.chunks_mut(per_task * len));
            parallel::for_each_part(parts.zip(scales.chunks_mut(per_task)), &|_, ((x, y), scales)| {
                for ((x, y), scale) in x.chunks(len).zip(y.chunks_mut(len)).zip(scales) {
                    *scale = vectorized!(normalize::standardize_row(x, eps as T, y));
                }
            });
            (Array::from_buffer(y, x.shape()), Array::from_buffer(scales, &[rows]))
        })
    }

    /// The gradient of `standardize`'s input, from its two results and the gradient of the first.
    pub(crate) fn standardize_backward(&self, scales: &Array, grad: &Array) -> Array {
        let grad = grad.contiguous();
        with_float!(self.dtype(), T => self.map_rows(|i, y: &[T], out| {
            let grad = &grad.values()[i * y.len()..][..y.len()];
            vectorized!(normalize::standardize_row_backward(y, scales.values()[i], grad, out));
        }))
    }

    #[track_caller]
    fn dim_last(&self, op: &str, dim: isize) -> Array {
        self.dtype().check_float(op);
        shape::dim_or_scalar(op, dim, self.shape());
        self.transpose(dim, -1).contiguous()
    }

    /// Calls `rule(i, row, out)` for each row of a contiguous array.
    fn map_rows<T: Element>(&self, rule: impl Fn(usize, &[T], &mut [T]) + Sync) -> Array {
        let (values, len) = (self.values(), self.shape().last().copied().unwrap_or(1));
        let mut out = Buffer::dirty(values.len());
        parallel::for_each_row(&mut out, len, 2 * len, |i, out| {
            rule(i, &values[i * len..][..len], out)
        });
        Array::from_buffer(out, self.shape())
    }
}
