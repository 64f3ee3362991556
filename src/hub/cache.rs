//! One model's part of the cache, laid out as `huggingface_hub` does it.
//!
//! ```text
//! models--owner--name/
//!     refs/main                  the commit that this revision was last seen at
//!     blobs/<etag>               the contents of a file, which commits may share
//!     snapshots/<commit>/<file>  a link to its blob
//!     .no_exist/<commit>/<file>  an empty file, where the commit is known to lack one
//! ```

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::files::write_atomically;

#[derive(Debug)]
pub(super) struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub(super) fn new(root: &Path, model: &str) -> Cache {
        Cache { folder: root.join(format!("models--{}", model.replace('/', "--"))) }
    }

    /// The commit that `revision` was last seen at, which is itself if it is one that we hold.
    pub(super) fn commit(&self, revision: &str) -> Option<String> {
        match fs::read_to_string(self.folder.join("refs").join(revision)) {
            Ok(commit) => Some(commit.trim().to_string()),
            Err(_) => self.snapshot(revision).is_dir().then(|| revision.to_string()),
        }
    }

    pub(super) fn set_commit(&self, revision: &str, commit: &str) -> io::Result<()> {
        if revision == commit || self.commit(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        let path = with_folder(self.folder.join("refs").join(revision))?;
        write_atomically(path, |file| file.write_all(commit.as_bytes()))
    }

    pub(super) fn get(&self, commit: &str, file: &str) -> Option<PathBuf> {
        Some(self.snapshot(commit).join(file)).filter(|path| path.is_file())
    }

    pub(super) fn is_known_absent(&self, commit: &str, file: &str) -> bool {
        self.absence(commit, file).is_file()
    }

    pub(super) fn record_absent(&self, commit: &str, file: &str) -> io::Result<()> {
        fs::write(with_folder(self.absence(commit, file))?, "")
    }

    /// Adds a file to a commit. `download` writes its contents, unless another commit has them.
    pub(super) fn insert(
        &self,
        commit: &str,
        file: &str,
        etag: &str,
        download: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        let blob = with_folder(self.folder.join("blobs").join(etag))?;
        if !blob.is_file() {
            write_atomically(&blob, download)?;
        }
        let path = with_folder(self.snapshot(commit).join(file))?;
        let up = "../".repeat(1 + file.split('/').count());
        // Another program may have just made the link. Where there are no links, the file moves.
        if symlink(&Path::new(&up).join("blobs").join(etag), &path).is_err() && !path.is_file() {
            fs::rename(blob, &path)?;
        }
        Ok(path)
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    fn absence(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(file)
    }
}

/// Whether this is an ordinary name for a file, which can neither leave its folder nor change the
/// meaning of a URL.
pub(super) fn is_plain_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.+= ()".contains(c);
    name.chars().all(is_plain) && !name.trim_matches(['.', ' ']).is_empty()
}

/// `path`, once the folder for it exists.
fn with_folder(path: PathBuf) -> io::Result<PathBuf> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(path)
}

#[cfg(unix)]
fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

#[cfg(not(unix))]
fn symlink(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
