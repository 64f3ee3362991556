//! Checking derivative rules against finite differences.

use super::{Backward, Tensor};
use crate::array::{Array, DType, Generator};

/// Checks the gradients of `f` at `inputs`, with [`Gradcheck`]'s default tolerances.
///
/// ```
/// use forge::{Tensor, autograd::gradcheck};
///
/// let (a, b) = (Tensor::randn(&[2, 3]), Tensor::randn(&[3]));
/// gradcheck(|x| (&x[0] * &x[1]).tanh(), &[a, b]).unwrap();
/// ```
pub fn gradcheck(f: impl Fn(&[Tensor]) -> Tensor, inputs: &[Tensor]) -> Result<(), GradcheckError> {
    Gradcheck::default().first(f, inputs)
}

/// Checks the second derivatives of `f` at `inputs`, with [`Gradcheck`]'s default tolerances.
pub fn gradgradcheck(
    f: impl Fn(&[Tensor]) -> Tensor,
    inputs: &[Tensor],
) -> Result<(), GradcheckError> {
    Gradcheck::default().second(f, inputs)
}

/// Compares each derivative of each output with a finite difference.
///
/// The function is given `f64` copies of the float inputs, since `f32` is too coarse for the
/// purpose. The inputs themselves, and their gradients, are left alone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gradcheck {
    /// The step of the finite difference, 1e-6 by default.
    pub eps: f64,
    /// The error allowed outright, 1e-5 by default.
    pub atol: f64,
    /// The further error allowed in proportion to the derivative, 1e-3 by default.
    pub rtol: f64,
}

impl Default for Gradcheck {
    fn default() -> Self {
        Self { eps: 1e-6, atol: 1e-5, rtol: 1e-3 }
    }
}

/// The first derivative on which backward and the finite difference disagree.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "the derivative of output element {output_element} by element {element} of input {input} is \
     {analytic} by backward, but {numeric} by finite differences"
)]
#[non_exhaustive]
pub struct GradcheckError {
    /// Which input.
    pub input: usize,
    /// The row-major position within that input.
    pub element: usize,
    /// The row-major position within the output.
    pub output_element: usize,
    /// What backward gave.
    pub analytic: f64,
    /// What the finite difference gave.
    pub numeric: f64,
}

/// Estimates how each output of `f` changes with each entry of `point`.
///
/// `result[i][j]` is the derivative of output `j` by `point[i]`: the central difference, between
/// that entry raised by `eps` and lowered by `eps`, with all the others as they were.
// EXERCISE numeric_jacobian
fn numeric_jacobian(f: &dyn Fn(&[f64]) -> Vec<f64>, point: &[f64], eps: f64) -> Vec<Vec<f64>> {
    let nudged = |i: usize, by: f64| {
        let mut point = point.to_vec();
        point[i] += by;
        f(&point)
    };
    let slopes = |i| {
        let (above, below) = (nudged(i, eps), nudged(i, -eps));
        above.iter().zip(below).map(|(above, below)| (above - below) / (2.0 * eps)).collect()
    };
    (0..point.len()).map(slopes).collect()
}

impl Gradcheck {
    /// Checks the first derivatives.
    pub fn first(
        &self,
        f: impl Fn(&[Tensor]) -> Tensor,
        inputs: &[Tensor],
    ) -> Result<(), GradcheckError> {
        super::with_grad_enabled(true, || self.compare(&f, inputs))
    }

    /// Checks the second derivatives, by checking the first derivatives of the backward pass.
    ///
    /// In an error, the outputs are the gradients of all the inputs end to end, and the input after
    /// the last is the gradient that the pass starts from.
    pub fn second(
        &self,
        f: impl Fn(&[Tensor]) -> Tensor,
        inputs: &[Tensor],
    ) -> Result<(), GradcheckError> {
        let seed = Tensor::new(Generator::new(0).randn(f(&as_leaves(inputs)).shape()));
        let backward = |all: &[Tensor]| {
            let (inputs, seed) = (&all[..inputs.len()], &all[inputs.len()]);
            let grads = float_gradients(&f(inputs), seed, inputs, true);
            Tensor::cat(&grads.iter().map(|grad| grad.flatten(0, -1)).collect::<Vec<_>>(), 0)
        };
        self.first(backward, &[inputs, &[seed]].concat())
    }

    fn compare(
        &self,
        f: &dyn Fn(&[Tensor]) -> Tensor,
        inputs: &[Tensor],
    ) -> Result<(), GradcheckError> {
        let inputs = as_leaves(inputs);
        let output = f(&inputs);
        let row = |j: usize| {
            let seed = Array::arange(0, output.numel()).eq(j).reshape(output.shape());
            float_gradients(&output, &seed.into(), &inputs, false)
                .iter()
                .map(Tensor::to_vec)
                .collect()
        };
        // [output element][float input][input element]
        let by_backward: Vec<Vec<Vec<f64>>> = (0..output.numel()).map(row).collect();

        let floats = inputs.iter().enumerate().filter(|(_, x)| x.requires_grad());
        for (nth, (input, x)) in floats.enumerate() {
            let with_values = |values: &[f64]| {
                let mut inputs = inputs.clone();
                inputs[input] = Tensor::from_vec(values.to_vec(), x.shape()).with_grad();
                f(&inputs).to_vec()
            };
            let estimates = numeric_jacobian(&with_values, &x.to_vec(), self.eps);
            for element in 0..x.numel() {
                for (output_element, grads) in by_backward.iter().enumerate() {
                    let (analytic, numeric) =
                        (grads[nth][element], estimates[element][output_element]);
                    let close = numeric.is_finite()
                        && (analytic - numeric).abs() <= self.atol + self.rtol * numeric.abs();
                    if !close {
                        return Err(GradcheckError {
                            input,
                            element,
                            output_element,
                            analytic,
                            numeric,
                        });
                    }
                }
            }
        }
        Ok(())
    }
}

fn as_leaves(inputs: &[Tensor]) -> Vec<Tensor> {
    assert!(
        inputs.iter().any(|x| x.dtype().is_float()),
        "gradcheck: needs at least one float input"
    );
    let leaf = |x: &Tensor| match x.dtype().is_float() {
        true => x.detach().to(DType::F64).with_grad(),
        false => x.clone(),
    };
    inputs.iter().map(leaf).collect()
}

fn float_gradients(
    output: &Tensor,
    seed: &Tensor,
    inputs: &[Tensor],
    create_graph: bool,
) -> Vec<Tensor> {
    let floats: Vec<_> = inputs.iter().filter(|x| x.requires_grad()).collect();
    if !output.requires_grad() {
        return floats.into_iter().map(Tensor::zeros_like).collect();
    }
    Backward::of(output).seed(seed).retain_graph(true).create_graph(create_graph).grad(&floats)
}
