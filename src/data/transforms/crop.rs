//! Cutting a rectangle out of an image.

use std::ops::RangeInclusive;

use super::resize::{Interpolation, resize_exact, sides};
use crate::array::Array;

/// The rectangle of `size` whose top left pixel is at `corner`, `[row, column]`. Where it lies
/// outside the image, it is zero.
#[track_caller]
pub fn crop(image: &Array, corner: [isize; 2], size: [usize; 2]) -> Array {
    sides("crop", image);
    window(&window(image, -2, corner[0], size[0]), -1, corner[1], size[1])
}

/// The middle of the image. One that is too small gets a border of zeros.
#[track_caller]
pub fn center_crop(image: &Array, size: [usize; 2]) -> Array {
    let sides = sides("center_crop", image);
    let corner = [0, 1].map(|axis| {
        let margin = (sides[axis] as f64 - size[axis] as f64) / 2.0;
        // Halves round as in torchvision.
        (if margin < 0.0 { margin.trunc() } else { margin.round_ties_even() }) as isize
    });
    crop(image, corner, size)
}

/// A rectangle from anywhere in the image, once that has a border of `padding` zeros.
#[track_caller]
pub fn random_crop(image: &Array, size: [usize; 2], padding: usize) -> Array {
    let padded = sides("random_crop", image).map(|side| side + 2 * padding);
    assert!(
        size[0] <= padded[0] && size[1] <= padded[1],
        "random_crop: {size:?} does not fit in an image of {padded:?}: resize it first"
    );
    crop(image, random_corner(padded, size).map(|at| at - padding as isize), size)
}

/// A random rectangle, resized to `size`. Its share of the image's area is drawn from `scale`,
/// which is `0.08..=1.0` in torchvision, and its aspect ratio from 3/4 to 4/3.
#[track_caller]
pub fn random_resized_crop(image: &Array, size: [usize; 2], scale: RangeInclusive<f64>) -> Array {
    const WIDEST: f64 = 4.0 / 3.0;
    const ATTEMPTS: usize = 10;
    let [height, width] = sides("random_resized_crop", image);
    assert!(
        *scale.start() >= 0.0 && !scale.is_empty(),
        "random_resized_crop: the scale {scale:?} is not a range of shares of the area"
    );
    let rounded = |side: f64| side.round_ties_even() as usize;
    for _ in 0..ATTEMPTS {
        let area = (height * width) as f64 * uniform(*scale.start(), *scale.end());
        let ratio = WIDEST.powf(uniform(-1.0, 1.0));
        let part = [rounded((area / ratio).sqrt()), rounded((area * ratio).sqrt())];
        if (1..=height).contains(&part[0]) && (1..=width).contains(&part[1]) {
            let corner = random_corner([height, width], part);
            return resize_exact(&crop(image, corner, part), size, Interpolation::Bilinear);
        }
    }
    // None fitted, so take as much of the middle as the aspect ratio allows.
    let part =
        [height.min(rounded(width as f64 * WIDEST)), width.min(rounded(height as f64 * WIDEST))];
    let corner = [(height - part[0]) / 2, (width - part[1]) / 2].map(|at| at as isize);
    resize_exact(&crop(image, corner, part), size, Interpolation::Bilinear)
}

/// `len` positions along `dim` from `start`, with zeros for those before and after the image.
fn window(image: &Array, dim: isize, start: isize, len: usize) -> Array {
    let side = image.size(dim) as isize;
    let (first, end) = (start.clamp(0, side), (start + len as isize).clamp(0, side));
    let inside = image.slice(dim, first..end);
    if inside.size(dim) == len {
        return inside;
    }
    let zeros = |count: usize| {
        let mut shape = image.shape().to_vec();
        shape[image.ndim() - dim.unsigned_abs()] = count;
        Array::zeros(&shape).to(image.dtype())
    };
    let before = (-start).clamp(0, len as isize) as usize;
    let after = len - before - inside.size(dim);
    Array::cat(&[zeros(before), inside, zeros(after)], dim)
}

fn random_corner(whole: [usize; 2], part: [usize; 2]) -> [isize; 2] {
    [0, 1].map(|axis| {
        Array::randint(0, (whole[axis] - part[axis] + 1) as i64, &[]).item::<i64>() as isize
    })
}

fn uniform(low: f64, high: f64) -> f64 {
    low + (high - low) * Array::rand(&[]).item::<f64>()
}
