//! Functions of one element.

use std::f64::consts::FRAC_2_SQRT_PI;

use crate::array::{Array, DType};
use crate::autograd::{Keep, Tensor};

impl Tensor {
    /// An op whose rule is `rule(grad, x)`.
    #[track_caller]
    fn by_input(&self, op: &'static str, y: Array, rule: fn(&Tensor, Tensor) -> Tensor) -> Tensor {
        Tensor::from_op(op, y, [self], Keep::Inputs, move |grad, ctx| [rule(grad, ctx.input(0))])
    }

    /// An op whose rule is `rule(grad, y)`.
    #[track_caller]
    fn by_output(&self, op: &'static str, y: Array, rule: fn(&Tensor, Tensor) -> Tensor) -> Tensor {
        Tensor::from_op(op, y, [self], Keep::Output, move |grad, ctx| [rule(grad, ctx.output())])
    }

    /// An op that is flat wherever it has a derivative.
    #[track_caller]
    fn stepwise(&self, op: &'static str, y: Array) -> Tensor {
        Tensor::from_op(op, y, [self], Keep::Nothing, |grad, _| [grad.zeros_like()])
    }

    /// `e^x`.
    #[track_caller]
    pub fn exp(&self) -> Tensor {
        self.by_output("exp", self.value().exp(), |grad, y| grad * y)
    }

    /// `e^x - 1`, accurate near zero.
    #[track_caller]
    pub fn expm1(&self) -> Tensor {
        self.by_output("expm1", self.value().expm1(), |grad, y| grad * (y + 1))
    }

    /// The natural logarithm.
    #[track_caller]
    pub fn log(&self) -> Tensor {
        self.by_input("log", self.value().log(), |grad, x| grad / x)
    }

    /// `log(1 + x)`, accurate near zero.
    #[track_caller]
    pub fn log1p(&self) -> Tensor {
        self.by_input("log1p", self.value().log1p(), |grad, x| grad / (x + 1))
    }

    /// `x²`.
    #[track_caller]
    pub fn square(&self) -> Tensor {
        self.by_input("square", self.value().square(), |grad, x| grad * (x * 2))
    }

    /// `√x`.
    #[track_caller]
    pub fn sqrt(&self) -> Tensor {
        self.by_output("sqrt", self.value().sqrt(), |grad, y| grad / (y * 2))
    }

    /// `1 / √x`.
    #[track_caller]
    pub fn rsqrt(&self) -> Tensor {
        self.by_output("rsqrt", self.value().rsqrt(), |grad, y| grad * (y.square() * y * -0.5))
    }

    /// `1 / x`.
    #[track_caller]
    pub fn reciprocal(&self) -> Tensor {
        self.by_output("reciprocal", self.value().reciprocal(), |grad, y| -grad * y.square())
    }

    /// The sine.
    #[track_caller]
    pub fn sin(&self) -> Tensor {
        self.by_input("sin", self.value().sin(), |grad, x| grad * x.cos())
    }

    /// The cosine.
    #[track_caller]
    pub fn cos(&self) -> Tensor {
        self.by_input("cos", self.value().cos(), |grad, x| -grad * x.sin())
    }

    /// The tangent.
    #[track_caller]
    pub fn tan(&self) -> Tensor {
        self.by_output("tan", self.value().tan(), |grad, y| grad * (y.square() + 1))
    }

    /// The error function.
    #[track_caller]
    pub fn erf(&self) -> Tensor {
        self.by_input("erf", self.value().erf(), |grad, x| {
            grad * FRAC_2_SQRT_PI * (-x.square()).exp()
        })
    }

    /// The absolute value. Its derivative at 0 is 0.
    #[track_caller]
    pub fn abs(&self) -> Tensor {
        self.by_input("abs", self.value().abs(), |grad, x| grad * x.sign())
    }

    /// -1, 0 or 1 by the sign of each element.
    #[track_caller]
    pub fn sign(&self) -> Tensor {
        self.stepwise("sign", self.value().sign())
    }

    /// Rounds down.
    #[track_caller]
    pub fn floor(&self) -> Tensor {
        self.stepwise("floor", self.value().floor())
    }

    /// Rounds up.
    #[track_caller]
    pub fn ceil(&self) -> Tensor {
        self.stepwise("ceil", self.value().ceil())
    }

    /// Rounds to the nearest integer, and halves to the even one.
    #[track_caller]
    pub fn round(&self) -> Tensor {
        self.stepwise("round", self.value().round())
    }

    /// The same values in another dtype, or this very tensor if it has that dtype already.
    #[track_caller]
    pub fn to(&self, dtype: DType) -> Tensor {
        if dtype == self.dtype() {
            return self.clone();
        }
        Tensor::from_op("to", self.value().to(dtype), [self], Keep::Nothing, |grad, _| {
            [grad.clone()]
        })
    }
}
