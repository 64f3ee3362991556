//! The other files in which a model may keep its values.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::input::Input;

/// The files beside a model that hold its values. A model must not get us to read any other.
pub struct ExternalFiles<'a> {
    model: Option<&'a Path>,
    sizes: HashMap<PathBuf, u64>,
}

impl<'a> ExternalFiles<'a> {
    pub fn beside(model: &'a Input) -> Self {
        let model = if let Input::File { path, .. } = model { Some(path.as_path()) } else { None };
        Self { model, sizes: HashMap::new() }
    }

    pub fn total_bytes(&self) -> u64 {
        self.sizes.values().fold(0, |total, &size| total.saturating_add(size))
    }

    pub fn find(&mut self, location: &str, offset: u64, bytes: u64) -> Result<PathBuf, Cause> {
        let Some(model) = self.model else {
            refuse!(
                Unsupported,
                "its values are in another file, so the model must be read from its folder"
            );
        };
        let outside = || {
            Cause::Unsupported(format!(
                "its external file {location:?} is outside the model's folder"
            ))
        };
        if !Path::new(location)
            .components()
            .all(|c| matches!(c, Component::Normal(_) | Component::CurDir))
        {
            return Err(outside());
        }
        let folder = fs::canonicalize(std::path::absolute(model)?.with_file_name(""))?;
        let path = fs::canonicalize(folder.join(location)).map_err(|error| {
            Cause::Damaged(format!("its external file {location:?} is missing: {error}"))
        })?;
        // In a download cache, the model and its data are both links to somewhere else.
        let is_beside = path.parent() == fs::canonicalize(model)?.parent();
        if !path.starts_with(&folder) && !is_beside && !is_in_hub_cache(&folder, &path) {
            return Err(outside());
        }
        let file = Input::open(&path)?;
        if file.range(offset, bytes, "").is_err() {
            refuse!(Damaged, "its external file {location:?} is truncated");
        }
        self.sizes.insert(path.clone(), file.len());
        Ok(path)
    }
}

/// Whether `folder` is in a snapshot of Hugging Face's cache, and `file` is among that cache's data.
///
/// The files of `CACHE/models--NAME/snapshots/REVISION` are links into `CACHE/models--NAME/blobs`,
/// and those may be links again, into `CACHE/blobs/<2 hex digits>`.
fn is_in_hub_cache(folder: &Path, file: &Path) -> bool {
    let snapshots = folder.ancestors().filter(|ancestor| ancestor.ends_with("snapshots"));
    let repository_and_cache =
        snapshots.flat_map(|snapshots| snapshots.ancestors().skip(1).take(2));
    let mut stores = repository_and_cache.map(|parent| parent.join("blobs"));
    // `file` has no links left in it, so a `blobs` that is itself a link lets nothing through.
    stores.any(|store| file.starts_with(store))
}
