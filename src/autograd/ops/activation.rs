//! The nonlinear functions that sit between layers.

use std::f64::consts::FRAC_1_SQRT_2;

use crate::array::activation::{GELU_CUBIC, NORMAL_PEAK};
use crate::autograd::{Keep, Tensor, is_grad_enabled};

impl Tensor {
    /// `max(x, 0)`, as the op "relu". The value is `self.value().relu()`.
    ///
    /// The slope is 0 where `x <= 0`, even at 0 itself, and 1 elsewhere.
    /// Comparisons such as `le` give masks, which `masked_fill` and `where_cond` take. Read what
    /// the rule needs from `ctx`.
    ///
    /// ```
    /// assert_eq!(forge::Tensor::new([-1.0, 2.0]).relu().to_vec::<f64>(), [0.0, 2.0]);
    /// ```
    // EXERCISE relu
    #[track_caller]
    pub fn relu(&self) -> Tensor {
        tuned!(relu(self));
        let y = self.value().relu();
        // y is 0 exactly where x <= 0, and the next layer keeps y anyway.
        Tensor::from_op("relu", y, [self], Keep::Output, |grad, ctx| {
            [grad.masked_fill(&ctx.output().le(0), 0)]
        })
    }

    /// The logistic function, `1 / (1 + e^-x)`, as the op "sigmoid".
    ///
    /// The value is `self.value().sigmoid()`. The gradient stays finite for any `x`, which is
    /// easiest if it is written in terms of the result: see [`Keep::Output`].
    ///
    /// ```
    /// assert_eq!(forge::Tensor::scalar(0.0).sigmoid().item::<f64>(), 0.5);
    /// ```
    // EXERCISE sigmoid
    #[track_caller]
    pub fn sigmoid(&self) -> Tensor {
        let y = self.value().sigmoid();
        // dy/dx = y (1 - y)
        Tensor::from_op("sigmoid", y, [self], Keep::Output, |grad, ctx| {
            [grad * ctx.output() * (1.0 - ctx.output())]
        })
    }

    /// The hyperbolic tangent, as the op "tanh". The value is `self.value().tanh()`.
    ///
    /// The gradient stays finite for any `x`.
    // EXERCISE tanh
    #[track_caller]
    pub fn tanh(&self) -> Tensor {
        let y = self.value().tanh();
        // dy/dx = 1 - y²
        Tensor::from_op("tanh", y, [self], Keep::Output, |grad, ctx| {
            [grad * (1.0 - ctx.output().square())]
        })
    }

    /// The logarithm of the sigmoid, which stays exact where the sigmoid itself underflows.
    #[track_caller]
    pub fn log_sigmoid(&self) -> Tensor {
        let x = self.value();
        let y = x.minimum(0.0) - (-x.abs()).exp().log1p();
        Tensor::from_op("log_sigmoid", y, [self], Keep::Inputs, |grad, ctx| {
            [grad * (-ctx.input(0)).sigmoid()]
        })
    }

    /// `x` where it is positive, and `negative_slope * x` elsewhere.
    #[track_caller]
    pub fn leaky_relu(&self, negative_slope: f64) -> Tensor {
        tuned!(leaky_relu(self, negative_slope));
        self.gt(0).where_cond(self, self * negative_slope)
    }

    /// `x sigmoid(x)`, also called swish.
    #[track_caller]
    pub fn silu(&self) -> Tensor {
        tuned!(silu(self));
        self * self.sigmoid()
    }

    /// `log(1 + e^x)`, a smooth [`relu`](Self::relu).
    #[track_caller]
    pub fn softplus(&self) -> Tensor {
        -(-self).log_sigmoid()
    }

    /// `x Φ(x)`, where `Φ` is the standard normal distribution function.
    #[track_caller]
    pub fn gelu(&self) -> Tensor {
        tuned!(gelu(self));
        // dy/dx = Φ(x) + x φ(x)
        Tensor::from_op("gelu", self.value().gelu(), [self], Keep::Inputs, |grad, ctx| {
            let x = ctx.input(0);
            if !is_grad_enabled() {
                return [Tensor::new(x.value().gelu_backward(&grad.value()))];
            }
            // The same rule in tensor ops, which can be differentiated again.
            let density = (x.square() * -0.5).exp() * NORMAL_PEAK;
            [grad * (((&x * FRAC_1_SQRT_2).erf() + 1) * 0.5 + x * density)]
        })
    }

    /// GPT-2's approximation to [`gelu`](Self::gelu): `x (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2`.
    #[track_caller]
    pub fn gelu_tanh(&self) -> Tensor {
        tuned!(gelu_tanh(self));
        // With u twice the argument of tanh, y = x σ(u), so dy/dx = σ(u) (1 + x σ(-u) du/dx).
        Tensor::from_op("gelu_tanh", self.value().gelu_tanh(), [self], Keep::Inputs, |grad, ctx| {
            let (x, scale) = (ctx.input(0), 4.0 * NORMAL_PEAK);
            let cubic = x.square() * GELU_CUBIC;
            let (u, du) = (&x * (&cubic + 1) * scale, (cubic * 3 + 1) * scale);
            [grad * u.sigmoid() * (x * (-u).sigmoid() * du + 1)]
        })
    }
}
