//! Layers with recorded weights, and comparisons that know the answers of common mistakes.

// Each suite uses only a part of this.
#![allow(dead_code)]

use forge::prelude::*;
use forge_harness::{Numbers, value};

use crate::from_pytorch::{Case, shaped};
use crate::support::gradients;

/// `module` in evaluation mode and in `dtype`, with the parameters that `weights` holds.
pub fn loaded<M: Module>(module: M, weights: &Case, dtype: DType) -> M {
    for (name, parameter) in module.eval().to(dtype).named_parameters() {
        no_grad(|| parameter.copy_(&weights.tensor(&name, dtype)));
    }
    module
}

/// Begins to compare `actual` with a tensor of `case`, once its shape is that of `y` there.
///
/// Each mistake is the name of another tensor of the case, and what to say if that is the answer.
#[track_caller]
pub fn compare(what: &str, actual: &Tensor, case: &Case, mistakes: &[(&str, &str)]) -> Numbers {
    let tolerance = if actual.dtype() == DType::F32 { 1e-4 } else { 1e-6 };
    let comparison = shaped(what, actual, &case.shape("y")).tolerance(tolerance);
    mistakes.iter().fold(comparison, |c, (name, advice)| c.mistake(case.values(name), *advice))
}

#[track_caller]
pub fn check_dtype(what: &str, actual: &Tensor, dtype: DType) {
    value(format!("the dtype of {what}"), actual.dtype())
        .otherwise(
            "a tensor of another dtype converts whatever it meets, and a plain number does not",
        )
        .expect(dtype);
}

/// Checks the gradients that `forward` gives to `inputs` and to every parameter of `module`.
#[track_caller]
pub fn check_all_gradients(
    what: &str,
    module: &dyn Module,
    inputs: &[(&str, &Tensor)],
    forward: impl Fn() -> Tensor,
) {
    let parameters = module.named_parameters();
    let mut all = inputs.to_vec();
    all.extend(parameters.iter().map(|(name, parameter)| (name.as_str(), &**parameter)));
    gradients(what, &all, forward).otherwise(STAY_IN_THE_GRAPH).check();
}

pub const STAY_IN_THE_GRAPH: &str = "build the result with tensor ops alone: `value()`, `to_vec()`, \
                                     `detach()` and `no_grad` cut the graph";

/// Runs `step` on `x`, `[batch, time, ..]`, a few positions at a time, and joins the results.
pub fn in_steps(x: &Tensor, sizes: &[usize], step: impl FnMut(&Tensor) -> Tensor) -> Tensor {
    Tensor::cat(&x.split_with_sizes(sizes, 1).iter().map(step).collect::<Vec<_>>(), 1)
}

/// How many different rows `x` has along its last dim, to four decimal places.
pub fn distinct_rows(x: &Tensor) -> usize {
    let mut seen: Vec<&[f64]> = Vec::new();
    let values = x.to_vec::<f64>();
    for row in values.chunks(x.size(-1)) {
        if !seen.iter().any(|other| row.iter().zip(*other).all(|(a, b)| (a - b).abs() < 1e-4)) {
            seen.push(row);
        }
    }
    seen.len()
}

/// Sets each parameter of `module` to 0, except those whose names end as one of `ones` does.
pub fn fill_with_zeros_but(module: &dyn Module, ones: &[&str]) {
    for (name, parameter) in module.named_parameters() {
        no_grad(|| parameter.fill_(f64::from(ones.iter().any(|end| name.ends_with(end)))));
    }
}

/// Checks that about a quarter of `x`, which has thousands of elements, is 0 or less.
#[track_caller]
pub fn check_a_quarter_is_dropped(what: &str, x: &Tensor) {
    let share = x.le(0).sum().item::<f64>() / x.numel() as f64;
    value(format!("the share that is dropped of {what}"), share)
        .input("the chance of dropout", 0.25)
        .mistake_if((0.39..0.49).contains(&share), "dropout is applied twice")
        .otherwise("apply dropout once, with the layer's own chance")
        .expect_that("about 0.25", |share| (0.2..0.3).contains(share));
}
