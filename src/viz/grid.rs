//! A batch of images as one PNG file.

use std::io;
use std::path::Path;

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};

use crate::autograd::Tensor;
use crate::files::{check_extension, write_atomically};

/// Images side by side, `nrow` to a row, with `padding` black pixels round each: `[3, height, width]`.
///
/// `images` is `[count, channels, height, width]`, with one channel or three, or a single image,
/// which gets no padding. Needs the feature `vision`.
#[track_caller]
pub fn make_grid(images: &Tensor, nrow: usize, padding: usize) -> Tensor {
    let [count, channels, height, width] = match *images.shape() {
        [height, width] => [1, 1, height, width],
        [channels @ (1 | 3), height, width] => [1, channels, height, width],
        [count, channels @ (1 | 3), height, width] => [count, channels, height, width],
        ref shape => panic!("make_grid: expected [count, 1 or 3, height, width], not {shape:?}"),
    };
    assert!(images.numel() > 0, "make_grid: {:?} has no pixels", images.shape());
    assert!(nrow > 0, "make_grid: a row must hold at least one image");
    let padding = if count == 1 { 0 } else { padding };
    let columns = nrow.min(count);
    let grid_height = count.div_ceil(columns) * (height + padding) + padding;
    let grid_width = columns * (width + padding) + padding;

    let mut grid = vec![0.0f32; 3 * grid_height * grid_width];
    for (i, image) in images.to_vec::<f32>().chunks(channels * height * width).enumerate() {
        let top = i / columns * (height + padding) + padding;
        let left = i % columns * (width + padding) + padding;
        for channel in 0..3 {
            for y in 0..height {
                let row = &image[(channel % channels * height + y) * width..][..width];
                let start = (channel * grid_height + top + y) * grid_width + left;
                grid[start..][..width].copy_from_slice(row);
            }
        }
    }
    Tensor::from_vec(grid, &[3, grid_height, grid_width])
}

/// Writes an image as a `.png` file, or a batch as a grid of eight to a row. 0 is black and 1 is
/// white, and values beyond them are clamped. Needs the feature `vision`.
///
/// ```
/// use forge::{Tensor, viz};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("samples.png");
/// let samples = Tensor::randn(&[20, 1, 28, 28]).tanh();
/// viz::save_image(&viz::make_grid(&((samples + 1.0) / 2.0), 5, 2), &path)?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[track_caller]
pub fn save_image(images: &Tensor, path: impl AsRef<Path>) -> io::Result<()> {
    check_extension(&path, &["png"])?;
    let grid = make_grid(images, 8, 2);
    let (height, width) = (grid.size(1) as u32, grid.size(2) as u32);
    let values = grid.permute(&[1, 2, 0]).to_vec::<f32>();
    let pixels: Vec<u8> = values.iter().map(|value| (value * 255.0 + 0.5) as u8).collect();
    write_atomically(path, |file| {
        let encoder = PngEncoder::new(file);
        encoder
            .write_image(&pixels, width, height, ExtendedColorType::Rgb8)
            .map_err(io::Error::other)
    })
}
