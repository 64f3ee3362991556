//! Resizing, cropping, flipping and normalising images, as torchvision does it to tensors.
//!
//! An image is a float array `[..., height, width]`, and a size is `[height, width]`. The random
//! transforms draw from the default generator, which a loader seeds for each example. Put them in a
//! [`Transformed`](super::Transformed) dataset. Needs the feature `vision`.
//!
//! ```
//! use forge::Array;
//! use forge::data::transforms::{Interpolation, center_crop, normalize, resize};
//!
//! let photo = Array::rand(&[3, 48, 64]);
//! let square = center_crop(&resize(&photo, 36, Interpolation::Bilinear), [32, 32]);
//! let input = normalize(&square, &[0.485, 0.456, 0.406], &[0.229, 0.224, 0.225]);
//! assert_eq!(input.shape(), [3, 32, 32]);
//! ```

mod crop;
mod resize;

pub use crop::{center_crop, crop, random_crop, random_resized_crop};
pub use resize::{Interpolation, resize, resize_exact};

use crate::array::Array;

/// The image mirrored left to right.
#[track_caller]
pub fn hflip(image: &Array) -> Array {
    reversed(image, -1)
}

/// The image mirrored top to bottom.
#[track_caller]
pub fn vflip(image: &Array) -> Array {
    reversed(image, -2)
}

/// [`hflip`], half of the time.
#[track_caller]
pub fn random_horizontal_flip(image: &Array) -> Array {
    if Array::rand(&[]).item::<f32>() < 0.5 { hflip(image) } else { image.clone() }
}

/// [`vflip`], half of the time.
#[track_caller]
pub fn random_vertical_flip(image: &Array) -> Array {
    if Array::rand(&[]).item::<f32>() < 0.5 { vflip(image) } else { image.clone() }
}

/// `(image - mean) / std`, with a value for each channel of `[..., channels, height, width]`, or one
/// for all.
#[track_caller]
pub fn normalize(image: &Array, mean: &[f32], std: &[f32]) -> Array {
    let shape = image.shape();
    let fits = |values: &[f32]| shape.len() >= 3 && [1, image.size(-3)].contains(&values.len());
    assert!(
        fits(mean) && fits(std),
        "normalize: mean {mean:?} and std {std:?} need a value for each channel of {shape:?}"
    );
    assert!(!std.contains(&0.0), "normalize: std {std:?} would divide by zero");
    let by_channel = |values: &[f32]| Array::from_vec(values.to_vec(), &[values.len(), 1, 1]);
    (image - by_channel(mean)) / by_channel(std)
}

#[track_caller]
fn reversed(image: &Array, dim: isize) -> Array {
    let order: Vec<i64> = (0..image.size(dim) as i64).rev().collect();
    image.index_select(dim, &order.into())
}
