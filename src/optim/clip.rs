//! Limiting gradients, so that one bad batch cannot throw the weights far.

use crate::nn::Parameter;

/// Scales the gradients down together so that their norm is at most about `max_norm`, and returns
/// the norm that they had.
///
/// That norm is the Euclidean norm of all the gradients as one long vector. Each is multiplied by
/// `max_norm / (norm + 1e-6)` if that is below 1, and is left alone if not. A parameter whose
/// `grad()` is `None` is skipped. `set_grad` replaces a gradient.
// EXERCISE clip_grad_norm
pub fn clip_grad_norm(parameters: &[Parameter], max_norm: f64) -> f64 {
    let grads = parameters.iter().filter_map(|parameter| parameter.grad());
    let norm = grads.fold(0.0, |sum, grad| sum + grad.square().sum().item::<f64>()).sqrt();
    let scale = max_norm / (norm + 1e-6);
    if scale < 1.0 || scale.is_nan() {
        for parameter in parameters {
            parameter.set_grad(parameter.grad().map(|grad| grad * scale));
        }
    }
    norm
}

/// Limits each element of each gradient to `±clip_value`.
pub fn clip_grad_value(parameters: &[Parameter], clip_value: f64) {
    for parameter in parameters {
        parameter.set_grad(parameter.grad().map(|grad| grad.clamp(-clip_value, clip_value)));
    }
}
