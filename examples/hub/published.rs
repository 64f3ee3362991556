//! A published model's files, from a folder or from the Hugging Face hub.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use forge::state::StateDict;

use super::download;
use crate::sequences::read_text;

pub enum Published {
    Folder(PathBuf),
    /// A name such as `distilbert/distilgpt2`.
    Hub(String),
}

impl Published {
    /// A folder if there is one of this name, and otherwise a model on the hub.
    pub fn open(name: &str) -> Result<Published> {
        let path = Path::new(name);
        if path.is_dir() {
            return Ok(Published::Folder(path.into()));
        }
        ensure!(!path.exists(), "{name} is a file: name the folder that holds the model's files");
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_hub_name = name.splitn(2, '/').all(is_word);
        ensure!(is_hub_name, "{name:?} is neither a folder nor a hub name like owner/model");
        Ok(Published::Hub(name.into()))
    }

    /// One of these files, if the model has any. They are in order of preference.
    pub fn find(&self, files: &[&str]) -> Result<Option<PathBuf>> {
        match self {
            Published::Hub(name) => download::first_of(name, files),
            Published::Folder(folder) => {
                Ok(files.iter().map(|file| folder.join(file)).find(|path| path.is_file()))
            }
        }
    }

    /// [`find`](Self::find), for a file that must be there.
    pub fn get(&self, files: &[&str]) -> Result<PathBuf> {
        let files_in_words = files.join(" or ");
        self.find(files)?.with_context(|| match self {
            Published::Folder(folder) => format!("{} has no {files_in_words}", folder.display()),
            Published::Hub(name) => {
                format!("{name} is no folder, and the hub has no {files_in_words} under that name")
            }
        })
    }

    /// What `parse` makes of the text of `config.json`.
    pub fn config<T, E: Into<anyhow::Error>>(&self, parse: fn(&str) -> Result<T, E>) -> Result<T> {
        read(&self.get(&["config.json"])?, parse)
    }

    pub fn weights(&self) -> Result<StateDict> {
        let files = ["model.safetensors", "pytorch_model.bin", "model.onnx", "onnx/model.onnx"];
        Ok(forge::load_state_dict(self.get(&files)?)?)
    }
}

/// What `parse` makes of a file's text. Any error names the file.
pub fn read<T, E: Into<anyhow::Error>>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T> {
    parse(&read_text(path)?)
        .map_err(|error| error.into().context(format!("cannot use {}", path.display())))
}
