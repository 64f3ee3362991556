//! Arithmetic on pairs of tensors. Backward undoes the broadcasting, so the rules need not.

use crate::array::{Array, Operand, impl_operators};
use crate::autograd::{Keep, Tensor};

impl_operators!(Tensor => Tensor);

impl Tensor {
    /// `a + b`.
    #[track_caller]
    pub(crate) fn plus(&self, other: &Tensor) -> Tensor {
        let y = self.value().plus(&other.value());
        Tensor::from_op("add", y, [self, other], Keep::Nothing, |grad, _| {
            [grad.clone(), grad.clone()]
        })
    }

    /// `a - b`, as the op "sub". `plus`, just above, is the pattern to follow.
    ///
    /// The value is `self.value() - other.value()`. The rule turns the gradient of the result into
    /// one for each input, using tensor ops.
    // EXERCISE sub
    #[track_caller]
    pub(crate) fn minus(&self, other: &Tensor) -> Tensor {
        let y = self.value() - other.value();
        Tensor::from_op("sub", y, [self, other], Keep::Nothing, |grad, ctx| {
            [Some(grad.clone()), ctx.needs(1).then(|| -grad)]
        })
    }

    /// `a * b`, as the op "mul".
    ///
    /// With `Keep::Inputs` the rule can read `ctx.input(0)` and `ctx.input(1)`. Read them there,
    /// rather than capturing the tensors, which may be changed in place before backward. To skip
    /// a gradient that nobody wants, return `ctx.needs(i).then(|| …)` for each input.
    // EXERCISE mul
    #[track_caller]
    pub(crate) fn times(&self, other: &Tensor) -> Tensor {
        let y = self.value() * other.value();
        Tensor::from_op("mul", y, [self, other], Keep::Inputs, |grad, ctx| {
            [ctx.needs(0).then(|| grad * ctx.input(1)), ctx.needs(1).then(|| grad * ctx.input(0))]
        })
    }

    /// `a / b`, as the op "div". The value is `self.value() / other.value()`.
    ///
    /// Read the inputs from `ctx`, as in `times`.
    // EXERCISE div
    #[track_caller]
    pub(crate) fn over(&self, other: &Tensor) -> Tensor {
        let y = self.value() / other.value();
        // dy/da = 1 / b, and dy/db = -a / b²
        Tensor::from_op("div", y, [self, other], Keep::Inputs, |grad, ctx| {
            let (a, b) = (ctx.input(0), ctx.input(1));
            [ctx.needs(0).then(|| grad / &b), ctx.needs(1).then(|| -grad * (a / &b / &b))]
        })
    }

    #[track_caller]
    pub(crate) fn negated(&self) -> Tensor {
        Tensor::from_op("neg", -self.value(), [self], Keep::Nothing, |grad, _| [-grad])
    }

    /// Each element raised to `exponent`.
    #[track_caller]
    pub fn pow(&self, exponent: impl Operand<Tensor>) -> Tensor {
        let exponent = exponent.into_operand(self.dtype());
        let y = self.value().pow(exponent.value());
        // dy/dx = e x^(e-1), and dy/de = y ln x. The masks keep 0 × ∞ from becoming NaN.
        Tensor::from_op("pow", y, [self, &exponent], Keep::All, |grad, ctx| {
            let (x, e) = (ctx.input(0), ctx.input(1));
            let by_base = || {
                // The slope at e = 0 is 0 for any x, but how it changes with e depends on x.
                let mut flat = e.eq(0);
                if e.requires_grad() {
                    flat = flat.logical_and(x.abs().gt(0).logical_not());
                }
                grad * &e * x.pow((e.to(grad.dtype()) - 1).masked_fill(&flat, 0))
            };
            let by_exponent = || {
                let flat = x.eq(0).logical_and(e.ge(0));
                grad * ctx.output() * x.to(grad.dtype()).masked_fill(&flat, 1).log()
            };
            [ctx.needs(0).then(by_base), ctx.needs(1).then(by_exponent)]
        })
    }

    /// The larger of each pair of elements. NaN wins, and a tie shares the gradient.
    #[track_caller]
    pub fn maximum(&self, other: impl Operand<Tensor>) -> Tensor {
        let other = other.into_operand(self.dtype());
        self.extreme_of_pair("maximum", self.value().maximum(other.value()), &other, |a, b| a.lt(b))
    }

    /// The smaller of each pair of elements. NaN wins, and a tie shares the gradient.
    #[track_caller]
    pub fn minimum(&self, other: impl Operand<Tensor>) -> Tensor {
        let other = other.into_operand(self.dtype());
        self.extreme_of_pair("minimum", self.value().minimum(other.value()), &other, |a, b| a.gt(b))
    }

    /// The rule of `maximum` and `minimum`. `loses(a, b)` is where `a` was not chosen.
    #[track_caller]
    fn extreme_of_pair(
        &self,
        op: &'static str,
        y: Array,
        other: &Tensor,
        loses: fn(&Tensor, &Tensor) -> Tensor,
    ) -> Tensor {
        Tensor::from_op(op, y, [self, other], Keep::Inputs, move |grad, ctx| {
            let (a, b) = (ctx.input(0), ctx.input(1));
            let share = a.eq(&b).where_cond(grad / 2, grad);
            [share.masked_fill(&loses(&a, &b), 0), share.masked_fill(&loses(&b, &a), 0)]
        })
    }

    /// Each element limited to the range from `min` to `max`. At a bound the gradient is 0.
    #[track_caller]
    pub fn clamp(&self, min: impl Operand<Array>, max: impl Operand<Array>) -> Tensor {
        self.clamp_min(min).clamp_max(max)
    }

    /// Each element raised to at least `min`.
    #[track_caller]
    pub fn clamp_min(&self, min: impl Operand<Array>) -> Tensor {
        let (x, min) = (self.value(), min.into_operand(self.dtype()));
        self.clamped(x.clamp_min(&min), x.gt(&min))
    }

    /// Each element lowered to at most `max`.
    #[track_caller]
    pub fn clamp_max(&self, max: impl Operand<Array>) -> Tensor {
        let (x, max) = (self.value(), max.into_operand(self.dtype()));
        self.clamped(x.clamp_max(&max), x.lt(&max))
    }

    #[track_caller]
    fn clamped(&self, y: Array, inside: Array) -> Tensor {
        Tensor::from_op("clamp", y, [self, &inside.into()], Keep::Input(1), |grad, ctx| {
            [Some(ctx.input(1).where_cond(grad, 0)), None]
        })
    }
}
