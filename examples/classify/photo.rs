//! From a photo's file to the numbers that a network was trained on.

use std::path::Path;

use anyhow::{Result, ensure};
use forge::Tensor;
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader, Limits};

/// The photo, turned upright if the camera was not.
pub fn open(path: &Path) -> Result<DynamicImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut photo = DynamicImage::from_decoder(decoder)?;
    photo.apply_orientation(orientation);
    Ok(photo)
}

/// How a timm model wants its input.
#[derive(serde::Deserialize)]
pub struct Preparation {
    input_size: [u32; 3],
    /// The share of the shorter side that is kept.
    crop_pct: f64,
    interpolation: Interpolation,
    mean: [f32; 3],
    std: [f32; 3],
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Interpolation {
    Bilinear,
    Bicubic,
}

impl Preparation {
    /// Scales the photo, cuts out its centre, and normalises each colour: `[3, size, size]`.
    pub fn apply(&self, photo: DynamicImage) -> Result<Tensor> {
        let size = self.input_size[1];
        ensure!(
            self.input_size == [3, size, size] && (1..=2048).contains(&size),
            "input_size in config.json must be [3, N, N], with N up to 2048"
        );
        ensure!((0.25..=1.0).contains(&self.crop_pct), "crop_pct in config.json must be 0.25 to 1");

        // Only the centre counts, and a long thin strip could scale to billions of pixels.
        let shorter = photo.width().min(photo.height());
        let photo = DynamicImage::from(centre(&photo, shorter.saturating_mul(4)).into_rgb8());
        let scaled = (f64::from(size) / self.crop_pct) as u64;
        let [width, height] = [photo.width(), photo.height()]
            .map(|side| (u64::from(side) * scaled / u64::from(shorter.max(1))) as u32);
        let filter = match self.interpolation {
            Interpolation::Bilinear => FilterType::Triangle,
            Interpolation::Bicubic => FilterType::CatmullRom,
        };
        let square = centre(&photo.resize_exact(width, height, filter), size).into_rgb32f();

        let pixels = Tensor::from_vec(square.into_raw(), &[size as usize, size as usize, 3]);
        Ok(((pixels - Tensor::new(self.mean)) / Tensor::new(self.std)).permute(&[2, 0, 1]))
    }
}

/// The middle of the photo, at most `size` pixels each way. Halves round as in torchvision.
fn centre(photo: &DynamicImage, size: u32) -> DynamicImage {
    let margin = |side: u32| (f64::from(side.saturating_sub(size)) / 2.0).round_ties_even() as u32;
    photo.crop_imm(margin(photo.width()), margin(photo.height()), size, size)
}
