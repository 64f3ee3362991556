//! Constructors, and the ops whose results have no gradient. Each is [`Array`]'s op of that name.

use crate::array::{Array, Axes, Element, Operand};
use crate::autograd::{Keep, Tensor};

macro_rules! constructors {
    ($($name:ident $(<$T:ident>)? ($($arg:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("A tensor of [`Array::", stringify!($name), "`].")]
        #[track_caller]
        pub fn $name $(<$T: Element>)? ($($arg: $type),*) -> Tensor {
            Tensor::new(Array::$name($($arg),*))
        }
    )*};
}

/// `$arg` is passed on as it is, and `$other` is a second operand.
macro_rules! without_gradient {
    ($($name:ident($($arg:ident: $type:ty),* $(; $other:ident)?);)*) => {$(
        #[doc = concat!("[`Array::", stringify!($name), "`]. The result has no gradient.")]
        #[track_caller]
        pub fn $name(&self, $($arg: $type,)* $($other: impl Operand<Tensor>)?) -> Tensor {
            $(let $other = $other.into_operand(self.dtype());)?
            let y = self.value().$name($($arg,)* $(&$other.value())?);
            Tensor::record_without_grad(stringify!($name), y, &[self, $(&$other)?])
        }
    )*};
}

impl Tensor {
    constructors! {
        from_vec<T>(values: Vec<T>, shape: &[usize]);
        scalar<T>(value: T);
        full(shape: &[usize], value: impl Operand<Array>);
        zeros(shape: &[usize]);
        ones(shape: &[usize]);
        arange(start: impl Operand<Array>, end: impl Operand<Array>);
        linspace(start: f64, end: f64, steps: usize);
        eye(size: usize);
        rand(shape: &[usize]);
        randn(shape: &[usize]);
        randint(low: i64, high: i64, shape: &[usize]);
        randperm(count: usize);
    }

    without_gradient! {
        eq(; other);
        ne(; other);
        lt(; other);
        le(; other);
        gt(; other);
        ge(; other);
        logical_and(; other);
        logical_or(; other);
        logical_xor(; other);
        logical_not();
        isnan();
        isinf();
        isfinite();
        any_dim(dims: impl Axes, keepdim: bool);
        all_dim(dims: impl Axes, keepdim: bool);
        argmax();
        argmin();
        argmax_dim(dim: isize, keepdim: bool);
        argmin_dim(dim: isize, keepdim: bool);
        argsort(dim: isize, descending: bool);
    }

    /// The result is a mask or indices, so it gets no node, but the profiler still sees the op.
    #[track_caller]
    pub(super) fn record_without_grad(op: &'static str, y: Array, inputs: &[&Tensor]) -> Tensor {
        Tensor::record(op, y, inputs, Keep::Nothing, Box::new(|_, _| Default::default()))
    }

    /// A tensor of this shape and dtype, full of a number.
    #[track_caller]
    pub fn full_like(&self, value: impl Operand<Array>) -> Tensor {
        Tensor::new(self.value().full_like(value))
    }

    /// Zeros of this shape and dtype.
    pub fn zeros_like(&self) -> Tensor {
        self.full_like(0)
    }

    /// Ones of this shape and dtype.
    pub fn ones_like(&self) -> Tensor {
        self.full_like(1)
    }

    /// Zeros of this dtype, in another shape.
    pub fn new_zeros(&self, shape: &[usize]) -> Tensor {
        Tensor::new(Array::zeros_of(shape, self.dtype()))
    }

    /// Whether any element is true or non-zero.
    pub fn any(&self) -> bool {
        self.value().any()
    }

    /// Whether every element is true or non-zero.
    pub fn all(&self) -> bool {
        self.value().all()
    }

    /// [`Array::allclose`] on the two values.
    #[track_caller]
    pub fn allclose(&self, other: &Tensor, rtol: f64, atol: f64) -> bool {
        self.value().allclose(&other.value(), rtol, atol)
    }
}
