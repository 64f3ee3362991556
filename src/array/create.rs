//! Making arrays.

use super::elementwise::build;
use super::{Array, DType, Element, Operand, convert_pair, shape, with_element};

impl Array {
    /// An array of `values` in row-major order. They are not copied.
    #[track_caller]
    pub fn from_vec<T: Element>(values: Vec<T>, shape: &[usize]) -> Array {
        let numel = shape.iter().try_fold(1usize, |numel, &size| numel.checked_mul(size));
        let count = values.len();
        assert!(numel == Some(count), "from_vec: {count} values do not fill shape {shape:?}");
        Array::from_buffer(values.into(), shape)
    }

    /// A 0-d array.
    pub fn scalar<T: Element>(value: T) -> Array {
        Array::from_vec(vec![value], &[])
    }

    /// An array full of a number: `f32` for a float, `i64` for an integer, or `bool`.
    #[track_caller]
    pub fn full(shape: &[usize], value: impl Operand<Array>) -> Array {
        value.into_operand(DType::Bool).repeated(shape)
    }

    /// An `f32` array of zeros.
    #[track_caller]
    pub fn zeros(shape: &[usize]) -> Array {
        Array::full(shape, 0.0)
    }

    /// An `f32` array of ones.
    #[track_caller]
    pub fn ones(shape: &[usize]) -> Array {
        Array::full(shape, 1.0)
    }

    /// An array of this shape and dtype, full of a number.
    #[track_caller]
    pub fn full_like(&self, value: impl Operand<Array>) -> Array {
        value.into_operand(self.dtype()).to(self.dtype()).repeated(self.shape())
    }

    /// Zeros of this shape and dtype.
    pub fn zeros_like(&self) -> Array {
        self.full_like(0)
    }

    /// Ones of this shape and dtype.
    pub fn ones_like(&self) -> Array {
        self.full_like(1)
    }

    pub(crate) fn zeros_of(shape: &[usize], dtype: DType) -> Array {
        with_element!(dtype, T => Array::scalar(T::default())).repeated(shape)
    }

    #[track_caller]
    fn repeated(&self, shape: &[usize]) -> Array {
        assert!(self.numel() == 1, "full: needs one value, not shape {:?}", self.shape());
        shape::check_countable(shape);
        with_element!(self.dtype(), T => {
            let value = self.storage::<T>()[self.layout.offset];
            build(shape, &|_, out| out.fill(value))
        })
    }

    /// `start`, `start + 1`, … below `end`: `i64` for integers, and `f32` for floats.
    #[track_caller]
    pub fn arange(start: impl Operand<Array>, end: impl Operand<Array>) -> Array {
        let (start, end): (Array, Array) = convert_pair(start, end);
        let count = (&end - &start).item::<f64>().ceil() as usize;
        let steps = Array::from_vec((0..count as i64).collect(), &[count]);
        steps.to(start.dtype().promote(end.dtype())) + start
    }

    /// `steps` evenly spaced `f32` values from `start` to `end`, both included.
    pub fn linspace(start: f64, end: f64, steps: usize) -> Array {
        let gap = (end - start) / (steps.max(2) - 1) as f64;
        Array::from_vec((0..steps).map(|i| (start + gap * i as f64) as f32).collect(), &[steps])
    }

    /// The `f32` identity matrix.
    pub fn eye(size: usize) -> Array {
        Array::from_vec(
            (0..size * size).map(|i| f32::from(i % (size + 1) == 0)).collect(),
            &[size, size],
        )
    }
}

impl<T: Element> From<Vec<T>> for Array {
    fn from(values: Vec<T>) -> Array {
        let shape = [values.len()];
        Array::from_vec(values, &shape)
    }
}

impl<T: Element> From<&[T]> for Array {
    fn from(values: &[T]) -> Array {
        values.to_vec().into()
    }
}

impl<T: Element, const N: usize> From<[T; N]> for Array {
    fn from(values: [T; N]) -> Array {
        values.to_vec().into()
    }
}

impl<T: Element, const ROWS: usize, const COLS: usize> From<[[T; COLS]; ROWS]> for Array {
    fn from(rows: [[T; COLS]; ROWS]) -> Array {
        Array::from_vec(rows.as_flattened().to_vec(), &[ROWS, COLS])
    }
}
