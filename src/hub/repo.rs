//! A published model's files.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::cache::is_plain_name;
use super::remote::Remote;
use super::{Client, Error};
use crate::models::config::Json;
use crate::program::read_text;

/// The largest tokenizers are a tenth of this.
const MOST_TEXT_BYTES: u64 = 256 << 20;

/// The files of a published model: a repository on the hub, or a folder that is laid out like one.
///
/// Each file is downloaded when it is first needed.
#[derive(Debug)]
pub struct Repo {
    source: Source,
    found: Mutex<BTreeSet<PathBuf>>,
}

#[derive(Debug)]
enum Source {
    Folder(PathBuf),
    Hub(Box<Remote>),
}

impl Repo {
    /// The folder of this name if there is one, and otherwise the model of this name on the hub,
    /// such as `distilbert/distilgpt2`. [`Client`] has the settings for downloads.
    pub fn open(name: impl AsRef<Path>) -> Result<Repo, Error> {
        Client::from_env().open(name)
    }

    pub(super) fn in_folder(folder: &Path) -> Repo {
        Repo { source: Source::Folder(folder.into()), found: Mutex::default() }
    }

    pub(super) fn on_hub(remote: Remote) -> Repo {
        Repo { source: Source::Hub(remote.into()), found: Mutex::default() }
    }

    /// Where one of the model's files is on this machine.
    pub fn file(&self, name: &str) -> Result<PathBuf, Error> {
        self.first_of(&[name])
    }

    /// [`file`](Self::file), for one that the model may lack. While the hub cannot be reached, it
    /// lacks whatever the cache lacks.
    pub fn find(&self, name: &str) -> Result<Option<PathBuf>, Error> {
        if !name.split('/').all(is_plain_name) {
            return Err(Error::NotFound(format!("{name:?} is no name for a file of a model")));
        }
        let path = match &self.source {
            Source::Folder(folder) => Some(folder.join(name)).filter(|path| path.is_file()),
            Source::Hub(remote) => remote.find(name)?,
        };
        self.found.lock().unwrap_or_else(PoisonError::into_inner).extend(path.clone());
        Ok(path)
    }

    /// The files that have been used so far, which a program should not write over: see
    /// [`Files::inputs`](crate::program::Files::inputs).
    pub fn files(&self) -> Vec<PathBuf> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    /// What `parse`, such as [`GptConfig::from_json`](crate::models::GptConfig::from_json), makes
    /// of the text of `config.json`.
    pub fn config<T, E: Display>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, Error> {
        parse_file(&self.file("config.json")?, parse)
    }

    /// The first of these files that the model has.
    pub(super) fn first_of(&self, names: &[&str]) -> Result<PathBuf, Error> {
        for name in names {
            if let Some(path) = self.find(name)? {
                return Ok(path);
            }
        }
        let names = names.join(" or ");
        Err(match &self.source {
            Source::Folder(folder) => {
                Error::NotFound(format!("{} has no {names}", folder.display()))
            }
            Source::Hub(remote) => remote.missing(&names),
        })
    }

    /// What `parse` makes of the settings in a JSON file, if the model has that.
    pub(super) fn settings<T>(
        &self,
        name: &str,
        parse: impl FnOnce(Json) -> Result<T, crate::models::Error>,
    ) -> Result<Option<T>, Error> {
        let read = |path: PathBuf| parse_file(&path, |text| parse(Json::parse(text)?));
        self.find(name)?.map(read).transpose()
    }
}

/// What `parse` makes of a file's text. Any error names the file.
pub(super) fn parse_file<T, E: Display>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, Error> {
    if path.metadata().is_ok_and(|file| file.len() > MOST_TEXT_BYTES) {
        return Err(Error::file(path, format!("it has more than {MOST_TEXT_BYTES} bytes")));
    }
    parse(&read_text(path)?).map_err(|cause| Error::file(path, cause))
}
