//! MNIST, and datasets in its layout such as Fashion-MNIST.
//!
//! Images are `f32` `[count, 1, height, width]` with their pixels divided by 255, and labels are
//! `i64` `[count]`. The files may be gzipped or not, named with `-idx` or `.idx`, each in a folder
//! of its own name, or under torchvision's `MNIST/raw`.

#[cfg(feature = "download")]
mod download;

use std::path::{Path, PathBuf};

#[cfg(feature = "download")]
pub use download::{download, download_from};

use super::idx::Idx;
use super::{Error, TensorDataset};
use crate::array::Array;

const CLASSES: u8 = 10;

/// The training set in `folder`.
///
/// ```no_run
/// let train = forge::data::mnist::train("data/mnist")?;
/// assert_eq!(train.inputs().shape(), [60_000, 1, 28, 28]);
/// # Ok::<(), forge::data::Error>(())
/// ```
pub fn train(folder: impl AsRef<Path>) -> Result<TensorDataset, Error> {
    load(folder.as_ref(), "train")
}

/// The test set in `folder`.
pub fn test(folder: impl AsRef<Path>) -> Result<TensorDataset, Error> {
    load(folder.as_ref(), "t10k")
}

/// The training set and the test set, for a network that takes 28 × 28 images: any other size is
/// an error. With a `limit`, each has only its first so many.
pub fn digits(
    folder: impl AsRef<Path>,
    limit: Option<usize>,
) -> Result<(TensorDataset, TensorDataset), Error> {
    let first_images = |part| {
        let all = load(folder.as_ref(), part)?;
        let size = &all.inputs().shape()[2..];
        if size != [28, 28] {
            let cause = format!("the images are {size:?}, but the network takes [28, 28]");
            return Err(Error::Invalid { path: folder.as_ref().into(), cause });
        }
        let rows = ..limit.unwrap_or(all.labels().numel());
        Ok(TensorDataset::new(all.inputs().slice(0, rows), all.labels().slice(0, rows)))
    };
    Ok((first_images("train")?, first_images("t10k")?))
}

/// The four files that [`train`] and [`test()`] read.
pub fn paths(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
    Ok([find_pair(folder.as_ref(), "train")?, find_pair(folder.as_ref(), "t10k")?].concat())
}

/// The files of one part's images and labels.
fn find_pair(folder: &Path, part: &str) -> Result<[PathBuf; 2], Error> {
    let images = find(folder, &format!("{part}-images-idx3-ubyte"))?;
    Ok([images, find(folder, &format!("{part}-labels-idx1-ubyte"))?])
}

fn load(folder: &Path, part: &str) -> Result<TensorDataset, Error> {
    let [images_path, labels_path] = find_pair(folder, part)?;
    let (images, labels) = (Idx::open(&images_path)?, Idx::open(&labels_path)?);
    let invalid = |path: PathBuf, cause: String| Err(Error::Invalid { path, cause });

    let (&[count @ (1..), height, width], Some(pixels)) = (images.shape(), images.as_bytes())
    else {
        return invalid(
            images_path,
            format!("it should hold images of bytes, but has shape {:?}", images.shape()),
        );
    };
    let Some(digits) = labels.as_bytes().filter(|_| labels.shape() == [count]) else {
        return invalid(
            labels_path,
            format!(
                "it should hold a byte for each of {count} images, but has shape {:?}",
                labels.shape()
            ),
        );
    };
    if let Some(label) = digits.iter().find(|&&label| label >= CLASSES) {
        return invalid(
            labels_path,
            format!("it has the label {label}, but the classes are 0 to 9"),
        );
    }
    let pixels = pixels.iter().map(|&pixel| f32::from(pixel) / 255.0).collect();
    Ok(TensorDataset::new(Array::from_vec(pixels, &[count, 1, height, width]), labels.to_array()))
}

fn find(folder: &Path, name: &str) -> Result<PathBuf, Error> {
    let dotted = name.replace("-idx", ".idx");
    let names = [name.into(), format!("{name}.gz"), format!("{dotted}.gz"), dotted];
    let torchvision = ["raw", "MNIST/raw", "FashionMNIST/raw"].map(|inner| folder.join(inner));
    [folder.into()]
        .into_iter()
        .chain(torchvision)
        .flat_map(|folder: PathBuf| names.clone().map(|name| folder.join(name)))
        .flat_map(|path| {
            [path.clone()].into_iter().chain(names.clone().map(|name| path.join(name)))
        })
        .find(|path| path.is_file())
        .ok_or_else(|| Error::NotFound { folder: folder.into(), name: name.into() })
}
