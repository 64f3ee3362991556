//! Checks what backward gives against finite differences, and says what the errors look like.

use forge::autograd::Backward;
use forge::{Array, DType, Tensor, no_grad};
use forge_harness::{numbers, value};

use super::{leaf, random};

const STEP: f64 = 1e-6;
const TOLERANCE: f64 = 1e-5;

/// A check of gradients, begun by [`gradients`].
#[must_use = "nothing is checked until `check` or `check_second` is called"]
pub struct Gradients<'a> {
    what: String,
    inputs: Vec<(&'a str, Tensor)>,
    forward: Box<dyn Fn() -> Tensor + 'a>,
    advice: String,
}

/// Begins to check the gradients of `forward()`, which `what` names, for each of `inputs`.
///
/// The inputs are `f64` leaves that `forward` reads, such as a layer's parameters. They are nudged
/// in place, and put back. `forward` runs twice for each element, so keep them small.
pub fn gradients<'a>(
    what: impl Into<String>,
    inputs: &[(&'a str, &Tensor)],
    forward: impl Fn() -> Tensor + 'a,
) -> Gradients<'a> {
    for (name, x) in inputs {
        let fit = x.dtype() == DType::F64 && x.is_leaf() && x.requires_grad();
        assert!(fit, "{name} must be an f64 leaf that requires a gradient");
    }
    Gradients {
        what: what.into(),
        inputs: inputs.iter().map(|&(name, x)| (name, x.clone())).collect(),
        forward: Box::new(forward),
        advice: "work the derivative out again on paper, for one element".into(),
    }
}

impl Gradients<'_> {
    /// What a failure advises, after any pattern that it finds in the numbers.
    pub fn otherwise(self, advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), ..self }
    }

    /// Checks every element of every gradient, under a random upstream gradient.
    #[track_caller]
    pub fn check(&self) {
        let output = (self.forward)();
        let upstream = random(101, output.shape());
        let with_ones = self.by_backward(&upstream.ones_like());
        let found = self.by_backward(&upstream);
        for (((name, x), actual), with_ones) in self.inputs.iter().zip(found).zip(with_ones) {
            let what = format!("the backward pass to {name} of {}", self.what);
            let expected = self.by_differences(x, &upstream.to_vec());
            let pattern = pattern(&actual, &expected, &with_ones);
            let comparison = numbers(what, actual).tolerance(TOLERANCE);
            let shown =
                self.inputs.iter().fold(comparison, |c, (name, x)| c.input(name, x.value()));
            shown
                .input("upstream", upstream.value())
                .otherwise(format!("{pattern}{}", self.advice))
                .expect(expected);
        }
    }

    /// Checks the gradients, and then the gradients of each of those.
    #[track_caller]
    pub fn check_second(&self) {
        self.check();
        let upstream = leaf(102, (self.forward)().shape());
        let mut inputs: Vec<_> = self.inputs.iter().map(|(name, x)| (*name, x)).collect();
        inputs.push(("the first seed", &upstream));
        for (name, x) in &self.inputs {
            let slope = || {
                let pass = Backward::of(&(self.forward)()).seed(&upstream).create_graph(true);
                pass.grad(&[x]).remove(0)
            };
            gradients(format!("the gradient of {name} in {}", self.what), &inputs, slope)
                .otherwise(
                    "this is a second derivative, and the first is right: build the gradient with \
                     tensor ops, without `value()`, `detach()` or `no_grad`",
                )
                .check();
        }
    }

    /// The gradient of each input, or zeros where none arrives.
    #[track_caller]
    fn by_backward(&self, upstream: &Tensor) -> Vec<Vec<f64>> {
        self.inputs.iter().for_each(|(_, x)| x.set_grad(None));
        let output = (self.forward)();
        if output.requires_grad() {
            output.backward_with(upstream);
        }
        let mut found = Vec::new();
        for (name, x) in &self.inputs {
            let grad = x.grad().unwrap_or_else(|| x.zeros_like());
            value(format!("the shape of the gradient of {name} in {}", self.what), grad.shape())
                .otherwise(&self.advice)
                .expect(x.shape());
            found.push(grad.to_vec());
            x.set_grad(None);
        }
        found
    }

    /// The slope of `upstream · forward()` along each element of `x`, from a parabola through the
    /// present point and two more on one side of it.
    fn by_differences(&self, x: &Tensor, upstream: &[f64]) -> Vec<f64> {
        let loss_at = |point: &Array| -> f64 {
            no_grad(|| x.copy_(&Tensor::new(point.clone())));
            (self.forward)().to_vec::<f64>().iter().zip(upstream).map(|(y, u)| y * u).sum()
        };
        let start = x.value();
        let (here, places) = (loss_at(&start), Array::arange(0, x.numel()).reshape(x.shape()));
        let slope = |place: usize| {
            let step = places.eq(place).to(DType::F64) * STEP;
            let (near, far) = (loss_at(&(&start + &step)), loss_at(&(&start + &step * 2.0)));
            (2.0 * near - 1.5 * here - 0.5 * far) / STEP
        };
        let slopes = (0..x.numel()).map(slope).collect();
        no_grad(|| x.copy_(&Tensor::new(start)));
        slopes
    }
}

/// How a wrong gradient relates to the right one. `with_ones` came from an upstream of all ones.
fn pattern(actual: &[f64], expected: &[f64], with_ones: &[f64]) -> String {
    let close = |a: &[f64], b: &[f64]| {
        a.iter().zip(b).all(|(a, b)| (a - b).abs() <= 10.0 * TOLERANCE * (1.0 + b.abs()))
    };
    let sorted = |values: &[f64]| {
        let mut values = values.to_vec();
        values.sort_by(f64::total_cmp);
        values
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let factor = dot(actual, expected) / dot(expected, expected);
    let scaled: Vec<f64> = expected.iter().map(|x| x * factor).collect();

    let pattern = if actual.iter().any(|x| !x.is_finite()) {
        "the gradient is not finite, as after 0 / 0 or 0 × ∞".into()
    } else if actual.iter().all(|&x| x == 0.0) {
        "no gradient arrives, as if the graph were cut".into()
    } else if close(actual, with_ones) {
        "the upstream gradient is ignored: any other gives the same result".into()
    } else if close(actual, &scaled) && (factor + 1.0).abs() < 1e-3 {
        "only the sign is wrong".into()
    } else if close(actual, &scaled) && actual.len() > 1 {
        format!("every element is {factor:.4} times what it should be")
    } else if close(&sorted(actual), &sorted(expected)) {
        "the right numbers are in the wrong places".into()
    } else {
        return String::new();
    };
    pattern + "; "
}
