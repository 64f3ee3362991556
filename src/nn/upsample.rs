//! Resizing images, and sequences, of shape `[batch, channels, ..]`.

use super::{Forward, Mode};
use crate::array::DType;
use crate::autograd::Tensor;
use crate::module;

/// How a new pixel is made from the old ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// A copy of the pixel in which its top left corner falls.
    #[default]
    Nearest,
    /// A weighted mean of the two nearest pixels along each axis. For one axis or three, this is
    /// PyTorch's `linear` or `trilinear`.
    Bilinear {
        /// Whether the centres of the corner pixels stay in place, rather than the image's edges.
        /// PyTorch's default is false.
        align_corners: bool,
    },
}

/// Resizes the dims after the batch and the channels to `size`, which may be smaller too.
///
/// [`Upsample::scale_factor`] takes a factor in place of a size.
///
/// ```
/// use forge::{Tensor, nn::{Interpolation, interpolate}};
///
/// let x = Tensor::from_vec(vec![0.0, 4.0], &[1, 1, 2]);
/// let y = interpolate(&x, &[4], Interpolation::Bilinear { align_corners: false });
/// assert_eq!(y.to_vec::<f64>(), [0.0, 1.0, 3.0, 4.0]);
/// ```
#[track_caller]
pub fn interpolate(x: &Tensor, size: &[usize], interpolation: Interpolation) -> Tensor {
    resize(x, size, None, interpolation)
}

/// [`interpolate`] as a layer.
///
/// ```
/// use forge::{nn, prelude::*};
///
/// let y = nn::Upsample::scale_factor(2.0).forward(&Tensor::zeros(&[1, 3, 4, 5]));
/// assert_eq!(y.shape(), [1, 3, 8, 10]);
/// ```
#[derive(Debug)]
pub struct Upsample {
    mode: Mode,
    target: Target,
    interpolation: Interpolation,
}

module!(Upsample { ; skip target, interpolation }, hooks);

#[derive(Clone, Debug)]
enum Target {
    Size(Vec<usize>),
    ScaleFactor(f64),
}

impl Upsample {
    /// A layer whose results have this size, such as `&[height, width]`.
    pub fn size(size: &[usize]) -> Upsample {
        Upsample::to_target(Target::Size(size.to_vec()))
    }

    /// A layer that multiplies each size by `factor`, rounding down.
    #[track_caller]
    pub fn scale_factor(factor: f64) -> Upsample {
        let valid = factor > 0.0 && factor.is_finite();
        assert!(valid, "Upsample: the scale factor must be a positive number, not {factor}");
        Upsample::to_target(Target::ScaleFactor(factor))
    }

    fn to_target(target: Target) -> Upsample {
        Upsample { mode: Mode::default(), target, interpolation: Interpolation::default() }
    }

    /// PyTorch's `mode`, which is nearest by default.
    #[must_use]
    pub fn interpolation(self, interpolation: Interpolation) -> Upsample {
        Upsample { interpolation, ..self }
    }
}

impl Forward for Upsample {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        self.mode.run_hooks(match self.target {
            Target::Size(ref size) => interpolate(x, size, self.interpolation),
            Target::ScaleFactor(factor) => {
                let scaled = x.shape().iter().skip(2).map(|&size| (size as f64 * factor) as usize);
                resize(x, &scaled.collect::<Vec<_>>(), Some(factor), self.interpolation)
            }
        })
    }
}

/// Resizes one axis at a time. A `factor` places the pixels as if `size` had not been rounded.
#[track_caller]
fn resize(x: &Tensor, size: &[usize], factor: Option<f64>, interpolation: Interpolation) -> Tensor {
    let shape = x.shape();
    assert!(
        !size.is_empty() && size.len() + 2 == shape.len(),
        "interpolate: the input is {shape:?}, but must be [batch, channels] and then one dim for \
         each size in {size:?}"
    );
    assert!(
        !size.contains(&0) && !shape[2..].contains(&0),
        "interpolate: cannot resize {:?} to {size:?}: every size must be at least 1",
        &shape[2..],
    );
    let mut y = x.clone();
    for (axis, &outputs) in size.iter().enumerate().rev() {
        let (dim, inputs) = (axis as isize + 2, shape[axis + 2]);
        // Input pixels for each output pixel.
        let step = match factor {
            Some(factor) if outputs != inputs => 1.0 / factor,
            _ => inputs as f64 / outputs as f64,
        };
        y = match interpolation {
            Interpolation::Nearest => nearest(&y, dim, outputs, step),
            Interpolation::Bilinear { align_corners: true } => {
                let step = (inputs - 1) as f64 / (outputs - 1).max(1) as f64;
                linear(&y, dim, (0..outputs).map(|i| i as f64 * step).collect())
            }
            Interpolation::Bilinear { align_corners: false } => {
                linear(&y, dim, (0..outputs).map(|i| (i as f64 + 0.5) * step - 0.5).collect())
            }
        };
    }
    y
}

#[track_caller]
fn nearest(x: &Tensor, dim: isize, outputs: usize, step: f64) -> Tensor {
    // In `f32`, as PyTorch does it for `f32` images: the rounding decides which pixel is taken at a boundary.
    let source = |i| ((i as f32 * step as f32) as i64).min(x.size(dim) as i64 - 1);
    x.index_select(dim, &Tensor::new((0..outputs).map(source).collect::<Vec<_>>()))
}

/// Reads `dim` at places that may lie between its pixels.
#[track_caller]
fn linear(x: &Tensor, dim: isize, places: Vec<f64>) -> Tensor {
    x.dtype().check_float("interpolate");
    let last = x.size(dim) - 1;
    let places = Tensor::new(places).clamp(0, last);
    let read = |pixels: Tensor| x.index_select(dim, &pixels.to(DType::I64));
    let mut shape = vec![1; x.ndim()];
    shape[dim as usize] = places.numel();
    let share = (&places - places.floor()).to(x.dtype()).reshape(&shape);
    read(places.floor()) * (1.0 - &share) + read(places.ceil()) * share
}
