//! Changing an image's size, with antialiasing.

use crate::array::{Array, DType};

/// How a new pixel is made from the old ones near it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// torchvision's default.
    Bilinear,
    /// Sharper. Beside an edge, it may leave the range of the old values.
    Bicubic,
}

impl Interpolation {
    /// The distance in pixels from which the weight is zero.
    fn radius(self) -> f64 {
        match self {
            Interpolation::Bilinear => 1.0,
            Interpolation::Bicubic => 2.0,
        }
    }

    fn weight(self, distance: f64) -> f64 {
        match (self, distance.abs()) {
            (Interpolation::Bilinear, x @ ..1.0) => 1.0 - x,
            // The Catmull-Rom spline.
            (Interpolation::Bicubic, x @ ..1.0) => (1.5 * x - 2.5) * x * x + 1.0,
            (Interpolation::Bicubic, x @ ..2.0) => ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0,
            _ => 0.0,
        }
    }
}

/// Scales the image so that its shorter side has `size` pixels.
#[track_caller]
pub fn resize(image: &Array, size: usize, interpolation: Interpolation) -> Array {
    let sides = sides("resize", image);
    let shorter = sides[0].min(sides[1]);
    resize_exact(image, sides.map(|side| side * size / shorter), interpolation)
}

/// Stretches the image to `[height, width]`. It is computed in `f32`.
#[track_caller]
pub fn resize_exact(image: &Array, size: [usize; 2], interpolation: Interpolation) -> Array {
    sides("resize", image);
    image.dtype().check_float("resize");
    assert!(!size.contains(&0), "resize: the size {size:?} has no pixels");
    let turned = resize_height(image, size[0], interpolation).transpose(-2, -1);
    resize_height(&turned, size[1], interpolation).transpose(-2, -1).contiguous().to(image.dtype())
}

/// The height and the width of an image, which must have pixels.
#[track_caller]
pub(super) fn sides(op: &str, image: &Array) -> [usize; 2] {
    match *image.shape() {
        [.., height @ (1..), width @ (1..)] => [height, width],
        ref shape => panic!("{op}: expected an image, [..., height, width], not {shape:?}"),
    }
}

/// Each new row is a weighted sum of the old rows near it.
fn resize_height(image: &Array, height: usize, interpolation: Interpolation) -> Array {
    let image = image.to(DType::F32).contiguous();
    let (old_height, width) = (image.size(-2), image.size(-1));
    let mut shape = image.shape().to_vec();
    shape[image.ndim() - 2] = height;

    let weights: Vec<_> =
        (0..height).map(|y| row_weights(y, old_height, height, interpolation)).collect();
    let mut resized = vec![0.0; shape.iter().product()];
    let old_planes = image.values::<f32>().chunks(old_height * width);
    for (plane, old_plane) in resized.chunks_mut(height * width).zip(old_planes) {
        for (row, weights) in plane.chunks_mut(width).zip(&weights) {
            for &(old_y, weight) in weights {
                for (pixel, old_pixel) in row.iter_mut().zip(&old_plane[old_y * width..]) {
                    *pixel += weight * old_pixel;
                }
            }
        }
    }
    Array::from_vec(resized, &shape)
}

/// The old rows that make new row `y`, with weights that add up to 1.
fn row_weights(
    y: usize,
    old_height: usize,
    height: usize,
    interpolation: Interpolation,
) -> Vec<(usize, f32)> {
    let scale = old_height as f64 / height as f64;
    let centre = (y as f64 + 0.5) * scale;
    // Antialiasing: when the image shrinks the filter widens, so that every old row counts.
    let stretch = scale.max(1.0);
    let reach = interpolation.radius() * stretch;
    let rows = (centre - reach).max(0.0) as usize..old_height.min((centre + reach).ceil() as usize);
    let weight = |row: usize| interpolation.weight((row as f64 + 0.5 - centre) / stretch);
    let total: f64 = rows.clone().map(weight).sum();
    rows.map(|row| (row, (weight(row) / total) as f32)).collect()
}
