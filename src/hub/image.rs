//! From a photo to the numbers that a network was trained on.

use std::path::Path;

use serde::Deserialize;

use super::{Error, Repo, timm};
use crate::array::Array;
use crate::autograd::Tensor;
use crate::data::read_image;
use crate::data::transforms::{Interpolation, center_crop, normalize, resize_exact};
use crate::models::{self, config::ensure};

const MOST_SCALED_PIXELS: usize = 1 << 24;

/// How a timm model wants a photo in evaluation: scaled, cropped, and normalised.
///
/// ```no_run
/// use forge::{hub::Repo, models::ResNet, prelude::*};
///
/// let repo = Repo::open("timm/resnet50.a1_in1k")?;
/// let photo = repo.image_preparation()?.open("cat.jpg")?; // [3, 224, 224]
/// let logits = repo.model::<ResNet>()?.forward(&photo.unsqueeze(0)); // [1, 1000]
/// # Ok::<(), forge::hub::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ImagePreparation(Settings);

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
struct Settings {
    input_size: [usize; 3],
    /// The share of each side that the crop keeps.
    crop_pct: f64,
    crop_mode: CropMode,
    interpolation: Filter,
    mean: Vec<f32>,
    std: Vec<f32>,
}

/// How a photo of another shape is scaled before the crop.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum CropMode {
    /// Until it covers the frame.
    Center,
    /// Out of shape, to the frame's own.
    Squash,
    /// Until it fits in the frame. The rest gets the mean colour.
    Border,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Filter {
    Bilinear,
    Bicubic,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            input_size: [3, 224, 224],
            crop_pct: 0.875,
            crop_mode: CropMode::Center,
            interpolation: Filter::Bicubic,
            mean: vec![0.485, 0.456, 0.406],
            std: vec![0.229, 0.224, 0.225],
        }
    }
}

impl Repo {
    /// How the `config.json` of a model from timm says to prepare a photo.
    pub fn image_preparation(&self) -> Result<ImagePreparation, Error> {
        self.config(ImagePreparation::from_json)
    }

    /// The names of the classes of a model from timm, if its `config.json` has them.
    pub fn image_labels(&self) -> Result<Option<Vec<String>>, Error> {
        Ok(self.config(timm::Config::from_json)?.label_names)
    }
}

impl ImagePreparation {
    fn from_json(text: &str) -> Result<Self, models::Error> {
        let mut json = timm::Config::from_json(text)?.pretrained_cfg;
        json.0.retain(|_, value| !value.is_null());
        let settings: Settings = json.read()?;
        ensure!(
            matches!(settings.input_size, [3, 1..=2048, 1..=2048]),
            "input_size must be [3, height, width], with sides from 1 to 2048"
        );
        ensure!((0.25..=2.0).contains(&settings.crop_pct), "crop_pct must be from 0.25 to 2");
        for (name, values) in [("mean", &settings.mean), ("std", &settings.std)] {
            ensure!(matches!(values.len(), 1 | 3), "{name} must have a number for each colour");
        }
        ensure!(settings.std.iter().all(|&std| std > 0.0), "std must be above 0");
        Ok(ImagePreparation(settings))
    }

    /// The height and the width of the network's input.
    pub fn size(&self) -> [usize; 2] {
        [self.0.input_size[1], self.0.input_size[2]]
    }

    /// What is subtracted from each colour, of pixels from 0 to 1.
    pub fn mean(&self) -> &[f32] {
        &self.0.mean
    }

    /// What each colour is then divided by.
    pub fn std(&self) -> &[f32] {
        &self.0.std
    }

    /// [`apply`](Self::apply) to the photo that [`read_image`] finds in a file.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Tensor, Error> {
        Ok(self.apply(&read_image(path)?).into())
    }

    /// From an image `[3, height, width]`, from 0 to 1, to the network's input.
    #[track_caller]
    pub fn apply(&self, image: &Array) -> Array {
        let shape = image.shape();
        assert!(
            matches!(shape, [3, (1..), (1..)]),
            "ImagePreparation: the image is {shape:?}, but must be [3, height, width]"
        );
        let frame = self.size().map(|side| ((side as f64 / self.0.crop_pct) as usize).max(1));
        let cropped = match self.0.crop_mode {
            CropMode::Squash => center_crop(&self.resize(image, frame), self.size()),
            CropMode::Center => {
                // Only the middle counts, and a long thin strip could scale to billions of pixels.
                let aspect = (MOST_SCALED_PIXELS / frame[0].max(frame[1]).pow(2)).max(2);
                let longest = shape[1].min(shape[2]) * aspect;
                let middle = center_crop(image, sides(image).map(|side| side.min(longest)));
                center_crop(&self.resize(&middle, covering(sides(&middle), frame)), self.size())
            }
            CropMode::Border => {
                let scaled = self.resize(image, scaled_by(f64::max, sides(image), frame));
                let mean = Array::from_vec(self.0.mean.clone(), &[self.0.mean.len(), 1, 1]);
                let border = to_levels(&mean);
                center_crop(&(scaled - &border), self.size()) + border
            }
        };
        normalize(&cropped, self.mean(), self.std())
    }

    /// As Pillow does it for timm: across and then down, with bytes after each pass.
    fn resize(&self, image: &Array, [height, width]: [usize; 2]) -> Array {
        let filter = match self.0.interpolation {
            Filter::Bilinear => Interpolation::Bilinear,
            Filter::Bicubic => Interpolation::Bicubic,
        };
        let across = to_levels(&resize_exact(image, [image.size(1), width], filter));
        to_levels(&resize_exact(&across, [height, width], filter))
    }
}

fn sides(image: &Array) -> [usize; 2] {
    [image.size(1), image.size(2)]
}

/// Rounds to the 256 levels of a byte.
fn to_levels(image: &Array) -> Array {
    (image * 255.0 + 0.5).floor().clamp(0.0, 255.0) / 255.0
}

/// The smallest size of this shape that covers `frame`. timm rounds down only for a square one.
fn covering(sides: [usize; 2], frame: [usize; 2]) -> [usize; 2] {
    if frame[0] != frame[1] {
        return scaled_by(f64::min, sides, frame);
    }
    sides.map(|side| side * frame[0] / sides[0].min(sides[1]))
}

/// `sides`, divided by whichever of their ratios to `frame` is chosen.
fn scaled_by(choose: fn(f64, f64) -> f64, sides: [usize; 2], frame: [usize; 2]) -> [usize; 2] {
    let ratio = choose(sides[0] as f64 / frame[0] as f64, sides[1] as f64 / frame[1] as f64);
    sides.map(|side| ((side as f64 / ratio).round_ties_even() as usize).max(1))
}
