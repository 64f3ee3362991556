//! Images that are sorted into a folder for each class.

use std::fs;
use std::path::{Path, PathBuf};

use super::collate::{Loaded, collate, or_panic};
use super::{Dataset, Error, read_image};
use crate::array::Array;

const EXTENSIONS: [&str; 10] =
    ["jpg", "jpeg", "jfif", "png", "webp", "bmp", "tif", "tiff", "ppm", "pgm"];

/// Resizing the shorter side of a thinner strip than this would take gigabytes.
const MAX_ASPECT_RATIO: usize = 500;

/// The images under `root/cat/`, `root/dog/` and so on. Needs the feature `vision`.
///
/// Classes are numbered in the order of their names, as in torchvision. An example is what
/// [`read_image`] gives and an `i64` label, and its file is read each time that it is asked for.
///
/// ```no_run
/// use forge::data::transforms::{random_horizontal_flip, random_resized_crop};
/// use forge::data::{DataLoader, ImageFolder, Transformed};
///
/// let photos = Transformed::new(ImageFolder::open("pets")?, |image| {
///     random_horizontal_flip(&random_resized_crop(&image, [224, 224], 0.08..=1.0))
/// });
/// for batch in DataLoader::new(photos, 32).shuffle(true).num_workers(2).try_iter() {
///     let (images, labels) = batch?;
/// }
/// # Ok::<(), forge::data::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ImageFolder {
    classes: Vec<String>,
    samples: Vec<(PathBuf, usize)>,
    skipped: Vec<PathBuf>,
}

impl ImageFolder {
    /// Lists the images in each folder of `root`, at any depth. Hidden files and folders are left
    /// out, and a class with no image is an error.
    pub fn open(root: impl AsRef<Path>) -> Result<ImageFolder, Error> {
        let root = root.as_ref();
        let (skipped, folders) = list(root)?;
        if folders.is_empty() {
            let cause = "it has no folders: put the images of each class in a folder of its name";
            return Err(Error::Invalid { path: root.into(), cause: cause.into() });
        }
        let mut dataset = ImageFolder { classes: Vec::new(), samples: Vec::new(), skipped };
        for (label, folder) in folders.into_iter().enumerate() {
            let (images, others): (Vec<_>, Vec<_>) =
                files_under(&folder, &[])?.into_iter().partition(|path| is_image(path));
            if images.is_empty() {
                let cause = format!("this class has no images (.{})", EXTENSIONS.join(", ."));
                return Err(Error::Invalid { path: folder, cause });
            }
            dataset.classes.push(folder.file_name().unwrap_or_default().to_string_lossy().into());
            dataset.samples.extend(images.into_iter().map(|path| (path, label)));
            dataset.skipped.extend(others);
        }
        Ok(dataset)
    }

    /// The name of each class, by its label.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// The file and the label of each example.
    pub fn samples(&self) -> &[(PathBuf, usize)] {
        &self.samples
    }

    /// The files that are not examples: those in no class, or not named as an image that we read.
    pub fn skipped(&self) -> &[PathBuf] {
        &self.skipped
    }

    fn load(&self, index: usize) -> Loaded {
        let (path, label) = &self.samples[index];
        let image = read_image(path)?;
        let (height, width) = (image.size(1), image.size(2));
        if height.max(width) > MAX_ASPECT_RATIO * height.min(width) {
            let cause = format!(
                "it has {width} × {height} pixels, and one side may be at most {MAX_ASPECT_RATIO} times the other"
            );
            return Err(Error::Invalid { path: path.clone(), cause });
        }
        Ok((image, Array::scalar(*label as i64)))
    }
}

impl Dataset for ImageFolder {
    fn len(&self) -> usize {
        self.samples.len()
    }

    fn get(&self, index: usize) -> (Array, Array) {
        or_panic(self.load(index))
    }

    fn try_batch(&self, indices: &[usize]) -> Loaded {
        collate(indices, &|index| self.load(index), &|index| self.example_name(index))
    }

    fn example_name(&self, index: usize) -> String {
        self.samples[index].0.display().to_string()
    }
}

fn is_image(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    // Opening a pipe would wait for ever. A broken link stays, to be named when it is read.
    let is_special = path.exists() && !path.is_file();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) && !is_special
}

/// The files of `folder`, then those of each folder in it. Links are followed, unless they lead
/// back to one of the `ancestors`.
fn files_under(folder: &Path, ancestors: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let real = folder.canonicalize().map_err(|cause| Error::Io { path: folder.into(), cause })?;
    if ancestors.iter().any(|ancestor| ancestor.starts_with(&real)) {
        let cause = "it links to a folder that it is in: remove the link".into();
        return Err(Error::Invalid { path: folder.into(), cause });
    }
    let ancestors = [ancestors, &[real]].concat();
    let (mut files, folders) = list(folder)?;
    for inner in folders {
        files.extend(files_under(&inner, &ancestors)?);
    }
    Ok(files)
}

/// The files and the folders in `folder`, sorted, without what systems and editors leave there.
fn list(folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>), Error> {
    let unreadable = |cause| Error::Io { path: folder.into(), cause };
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && !["__MACOSX", "Thumbs.db", "desktop.ini"].contains(&&*name) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths.into_iter().partition(|path| !path.is_dir()))
}
