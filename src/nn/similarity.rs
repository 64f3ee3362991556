//! Directions of vectors, and the angles between them.

use crate::array::shape;
use crate::autograd::Tensor;

/// Scales the vectors along `dim` to a length of 1. A vector of zeros stays as it is.
#[track_caller]
pub fn normalize(x: &Tensor, dim: isize) -> Tensor {
    normalize_with(x, 2.0, dim, 1e-12)
}

/// Divides the vectors along `dim` by their `p`-norm, or by `eps` if that is more. `p` is above 0,
/// and may be infinite.
#[track_caller]
pub fn normalize_with(x: &Tensor, p: f64, dim: isize, eps: f64) -> Tensor {
    x.dtype().check_float("normalize");
    assert!(p > 0.0, "normalize: p must be above 0, not {p}");
    let norm = match p {
        2.0 => x.norm_dim(dim, true),
        f64::INFINITY => x.abs().amax(dim, true),
        _ => power(&power(&x.abs(), p).sum_dim(dim, true), 1.0 / p),
    };
    x / norm.clamp_min(eps)
}

/// `pow`, but with a gradient of 0 at 0, where it may be infinite.
#[track_caller]
fn power(x: &Tensor, exponent: f64) -> Tensor {
    let zero = x.eq(0);
    x.masked_fill(&zero, 1).pow(exponent).masked_fill(&zero, 0)
}

/// The cosines of the angles between the vectors along `dim`, once `a` and `b` are broadcast. A
/// length below 1e-8 counts as 1e-8.
///
/// ```
/// use forge::{Tensor, nn};
///
/// let (rows, query) = (Tensor::new([[3.0, 0.0], [0.0, -2.0]]), Tensor::new([0.0, 5.0]));
/// assert_eq!(nn::cosine_similarity(&rows, &query, 1).to_vec::<f64>(), [0.0, -1.0]);
/// ```
#[track_caller]
pub fn cosine_similarity(a: &Tensor, b: &Tensor, dim: isize) -> Tensor {
    let dtype = a.dtype().promote(b.dtype());
    dtype.check_float("cosine_similarity");
    let shape = shape::broadcast("cosine_similarity", a.shape(), b.shape());
    let (a, b) = (a.to(dtype).expand(&shape), b.to(dtype).expand(&shape));
    (direction(&a, dim) * direction(&b, dim)).sum_dim(dim, false)
}

#[track_caller]
fn direction(x: &Tensor, dim: isize) -> Tensor {
    let length = x.norm_dim(dim, true);
    // As in PyTorch, the bound changes the length's value and not its gradient.
    let shortfall = (1e-8 - length.value()).clamp_min(0);
    x / (length + shortfall)
}
