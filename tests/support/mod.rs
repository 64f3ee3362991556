//! What the weeks' suites share.

// Each suite compiles this module for itself, and uses only a part of it.
#![allow(dead_code, unused_imports)]

mod gradients;

use forge::{Array, DType, Generator, Tensor};
pub use gradients::gradients;

/// Standard normal `f64` values, the same for the same seed.
pub fn random(seed: u64, shape: &[usize]) -> Tensor {
    Tensor::new(Generator::new(seed).randn(shape).to(DType::F64))
}

/// [`random`] values that require a gradient.
pub fn leaf(seed: u64, shape: &[usize]) -> Tensor {
    random(seed, shape).with_grad()
}

/// The gradient that backward left on `x`, which a failure calls `name`.
#[track_caller]
pub fn grad_of(name: &str, x: &Tensor) -> Vec<f64> {
    match x.grad() {
        Some(grad) => grad.to_vec(),
        None => panic!("backward left no gradient on {name}: is the graph cut on the way to it?"),
    }
}

/// Makes the next result of this shape and dtype start out full of 77s.
///
/// Buffers of 4 KB or more are reused, and this leaves a used one behind. Smaller ones happen to
/// arrive zeroed, which would hide a kernel that adds to its output instead of overwriting it.
pub fn leave_leftovers(shape: &[usize], dtype: DType) {
    let leftovers = match dtype {
        DType::F32 => Array::scalar(77f32),
        DType::F64 => Array::scalar(77f64),
        _ => Array::scalar(77i64),
    };
    drop(Array::full(shape, leftovers));
}
