//! Matrix products of arrays: vectors, batches and broadcasting.

use super::shape::{self, Dims};
use super::walk::Runs;
use super::{Array, DType, Element, Layout, with_float};
use crate::kernel::buffer::Buffer;
use crate::kernel::gemm::{Matrix, MatrixMut, SMALL_PRODUCT, Write, gemm, plain_matmul};
use crate::kernel::parallel;

impl Array {
    /// The matrix product over the last two dims. The dims before them are broadcast.
    ///
    /// A vector counts as one row on the left and as one column on the right, and that dim is
    /// dropped from the result.
    #[track_caller]
    pub fn matmul(&self, other: &Array) -> Array {
        crate::notice::if_slow(self.numel().max(other.numel()));
        let plan = MatmulPlan::new(self.shape(), other.shape());
        self.reshaped(&plan.left)
            .matmul_batches(&other.reshaped(&plan.right))
            .reshaped(&plan.result)
    }

    /// `[.., m, k]` times `[.., k, n]`, for shapes that a `MatmulPlan` has checked.
    pub(crate) fn matmul_batches(&self, other: &Array) -> Array {
        match self.dtype().promote(other.dtype()).or_number() {
            DType::I64 => {
                for_each_product::<i64>(self, other, |a, b, out, _| plain_matmul(a, b, out))
            }
            float => {
                with_float!(float, T => for_each_product::<T>(self, other, |a, b, out, [m, n]| {
                    gemm(a, b, MatrixMut::row_major(out, m, n), Write::Over);
                }))
            }
        }
    }
}

/// The shapes that turn any `matmul` into a product of matrices or of batches of them.
pub(crate) struct MatmulPlan {
    pub(crate) left: Dims,
    pub(crate) right: Dims,
    pub(crate) result: Dims,
}

impl MatmulPlan {
    #[track_caller]
    pub(crate) fn new(a: &[usize], b: &[usize]) -> MatmulPlan {
        let cannot = format_args!("matmul: cannot multiply {a:?} by {b:?}");
        let (a_batch, m, k) = match a {
            [] => panic!("{cannot}: use * for scalars"),
            [k] => (&[][..], None, *k),
            [batch @ .., m, k] => (batch, Some(*m), *k),
        };
        let (b_batch, b_rows, n) = match b {
            [] => panic!("{cannot}: use * for scalars"),
            [k] => (&[][..], *k, None),
            [batch @ .., k, n] => (batch, *k, Some(*n)),
        };
        assert!(k == b_rows, "{cannot}: the inner sizes {k} and {b_rows} differ");
        let Some(mut result) = shape::broadcast_shapes(a_batch, b_batch) else {
            panic!("{cannot}: the batch dims {a_batch:?} and {b_batch:?} do not broadcast");
        };
        result.extend(m.into_iter().chain(n));

        let (m, n) = (m.unwrap_or(1), n.unwrap_or(1));
        let left = match b_batch {
            // Against a single matrix, a batch is just more rows: one large product is faster.
            [] => Dims::from_slice(&[a_batch.iter().product::<usize>() * m, k]),
            _ => a_batch.iter().copied().chain([m, k]).collect(),
        };
        MatmulPlan { left, right: b_batch.iter().copied().chain([k, n]).collect(), result }
    }
}

/// Overwrites a row-major matrix, whose shape is the last argument, with a product.
type Multiply<T> = fn(Matrix<T>, Matrix<T>, &mut [T], [usize; 2]);

fn for_each_product<T: Element>(a: &Array, b: &Array, multiply: Multiply<T>) -> Array {
    let (a, b) = (a.to(T::DTYPE), b.to(T::DTYPE));
    let ([a_batch @ .., m, k], [b_batch @ .., _, n]) = (a.shape(), b.shape()) else {
        unreachable!("both sides have at least two dims");
    };
    let batch = shape::broadcast("matmul", a_batch, b_batch);
    let shape: Dims = batch.iter().chain([m, n]).copied().collect();
    let mut out = Buffer::dirty(shape.iter().product());
    let (a, b) = (Matrices::new(&a, &batch), Matrices::new(&b, &batch));
    let cost = (m * k * n).div_ceil(SMALL_PRODUCT / parallel::GRAIN);
    parallel::for_each_row(&mut out, m * n, cost, |i, out| {
        multiply(a.get(i), b.get(i), out, [*m, *n])
    });
    Array::from_buffer(out, &shape)
}

/// The matrices of an array that is broadcast to a batch shape.
pub(crate) struct Matrices<'a> {
    array: &'a Array,
    /// Where each matrix starts, unless there is just one.
    starts: Option<Runs>,
}

impl<'a> Matrices<'a> {
    pub(crate) fn new(array: &'a Array, batch: &[usize]) -> Self {
        let starts = (!batch.is_empty()).then(|| {
            let shape: Dims =
                batch.iter().chain(&array.shape()[array.ndim() - 2..]).copied().collect();
            let Layout { mut strides, offset, .. } = array.expanded_layout("matmul", &shape);
            strides.truncate(batch.len());
            Runs::of(&Layout { shape: Dims::from_slice(batch), strides, offset })
        });
        Self { array, starts }
    }

    pub(crate) fn get<T: Element>(&self, i: usize) -> Matrix<'a, T> {
        let start =
            self.starts.as_ref().map_or(self.array.layout.offset, |starts| starts.position_of(i));
        let last_two = |dims: &[usize]| [dims[dims.len() - 2], dims[dims.len() - 1]];
        let data = self.array.storage().get(start..).unwrap_or_default();
        Matrix::strided(data, last_two(self.array.shape()), last_two(self.array.strides()))
    }
}
