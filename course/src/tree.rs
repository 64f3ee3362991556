//! A set of files in memory, and the ways to and from folders and zip archives.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Cursor, Read, Write};
use std::path::{Component, Path};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// The most that one tree may hold. The course with its data is under 20 MB.
const MAX_BYTES: usize = 200 << 20;

/// Files by their path from the root, with `/` between its parts.
///
/// Source files are held with `\n` line ends and without a byte order mark, however they were saved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tree(BTreeMap<String, Arc<[u8]>>);

/// Whether `path` is `folder` or lies inside it.
pub fn is_under(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether a file is source text, whose line ends do not matter.
pub fn is_source(path: &str) -> bool {
    [".rs", ".toml", ".md", ".lock", ".gitignore", ".yml"]
        .iter()
        .any(|extension| path.ends_with(extension))
}

/// Refuses a path that would lead out of the folder that it is joined to.
pub fn ensure_inside(path: &str) -> Result<()> {
    let plain = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(
        plain && !path.is_empty(),
        "the path `{path}` must be relative, and without `.` or `..`"
    );
    Ok(())
}

/// What builds, editors and file managers leave behind. An editor's backup may hold an answer.
pub fn is_litter(name: &str) -> bool {
    ["target", ".git", ".DS_Store", "__MACOSX", "__pycache__"].contains(&name)
        || ["~", ".orig", ".bak", ".rej", ".swp"].iter().any(|ending| name.ends_with(ending))
}

/// What reading a folder does with symbolic links.
#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    Follow,
    /// For submissions, where a link could point at the reference.
    Skip,
}

impl Tree {
    /// Reads those of the files and folders `paths` that exist under `root`.
    pub fn read(
        root: &Path,
        paths: impl IntoIterator<Item = impl Into<String>>,
        links: Links,
    ) -> Result<Self> {
        let mut pending: Vec<String> =
            paths.into_iter().map(|path| path.into().trim_end_matches('/').to_owned()).collect();
        let (mut tree, mut room) = (Self::default(), MAX_BYTES);
        while let Some(path) = pending.pop() {
            ensure_inside(&path)?;
            let full = root.join(&path);
            let context = || format!("cannot read {}", full.display());
            if links == Links::Skip && full.is_symlink() {
                continue;
            } else if full.is_dir() {
                for entry in fs::read_dir(&full).with_context(context)? {
                    let name = entry.with_context(context)?.file_name().into_string().ok();
                    pending.extend(
                        name.filter(|name| !is_litter(name)).map(|name| format!("{path}/{name}")),
                    );
                }
            } else if full.is_file() {
                tree.read_file(path, File::open(&full).with_context(context)?, &mut room)
                    .with_context(context)?;
            }
        }
        Ok(tree)
    }

    /// Reads a whole zip archive.
    pub fn read_zip(path: &Path) -> Result<Self> {
        Self::unzipped(File::open(path)?)
    }

    pub fn unzipped(zip: impl Read + std::io::Seek) -> Result<Self> {
        let mut archive = ZipArchive::new(zip)?;
        let (mut tree, mut room) = (Self::default(), MAX_BYTES);
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
            if entry.is_file() && !name.split('/').any(is_litter) {
                ensure_inside(&name)?;
                tree.read_file(name, entry, &mut room)?;
            }
        }
        Ok(tree)
    }

    fn read_file(&mut self, path: String, file: impl Read, room: &mut usize) -> Result<()> {
        let mut bytes = Vec::new();
        file.take(*room as u64 + 1).read_to_end(&mut bytes)?;
        *room = room
            .checked_sub(bytes.len())
            .with_context(|| format!("the files take more than {} MB", MAX_BYTES >> 20))?;
        match is_source(&path).then(|| str::from_utf8(&bytes)) {
            Some(Ok(text)) => {
                self.insert(path, text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
            }
            _ => self.insert(path, bytes),
        }
        Ok(())
    }

    pub fn insert(&mut self, path: impl Into<String>, contents: impl Into<Vec<u8>>) {
        self.0.insert(path.into(), contents.into().into());
    }

    pub fn get(&self, path: &str) -> Option<&[u8]> {
        self.0.get(path).map(|bytes| &**bytes)
    }

    pub fn text(&self, path: &str) -> Result<&str> {
        let bytes = self.get(path).with_context(|| format!("{path} is missing"))?;
        str::from_utf8(bytes).with_context(|| format!("{path} is not saved as UTF-8"))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(path, bytes)| (path.as_str(), &**bytes))
    }

    /// The paths of the Rust files in a folder, or in the whole tree for `""`.
    pub fn rust_files(&self, folder: &str) -> Vec<String> {
        let wanted =
            |path: &&String| path.ends_with(".rs") && (folder.is_empty() || is_under(path, folder));
        self.0.keys().filter(wanted).cloned().collect()
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|path, _| keep(path));
    }

    /// Adds the files of `other`, with `prefix` before their paths.
    pub fn add(&mut self, prefix: &str, other: &Self) {
        self.0
            .extend(other.0.iter().map(|(path, bytes)| (format!("{prefix}{path}"), bytes.clone())));
    }

    /// The files whose path starts with `prefix`, without it.
    pub fn strip_prefix(&self, prefix: &str) -> Self {
        Self(
            self.0
                .iter()
                .filter_map(|(path, bytes)| {
                    Some((path.strip_prefix(prefix)?.to_owned(), bytes.clone()))
                })
                .collect(),
        )
    }

    /// Writes the files that differ from those under `root`, so that cargo rebuilds no more than it must.
    pub fn write(&self, root: &Path) -> Result<()> {
        for (path, bytes) in self.iter() {
            let full = root.join(path);
            if fs::read(&full).ok().as_deref() != Some(bytes) {
                let written = fs::create_dir_all(full.parent().unwrap_or(root))
                    .and_then(|()| fs::write(&full, bytes));
                written.with_context(|| format!("cannot write {}", full.display()))?;
            }
        }
        Ok(())
    }

    /// Creates the folder `dir` whole or not at all. It may exist if it is empty.
    pub fn create_dir(&self, dir: &Path) -> Result<()> {
        if dir.exists() && fs::read_dir(dir).map_or(true, |mut entries| entries.next().is_some()) {
            bail!("{} already exists and is not empty: name a new folder", dir.display());
        }
        let dir = std::path::absolute(dir)?;
        let scratch = tempfile::tempdir_in(parent_of(&dir)?)
            .with_context(|| format!("cannot create {}", dir.display()))?;
        let made = scratch.path().join("new");
        self.write(&made)?;
        // Windows cannot rename onto a folder, even an empty one.
        let _ = fs::remove_dir(&dir);
        fs::rename(made, &dir).with_context(|| format!("cannot create {}", dir.display()))
    }

    /// Creates a zip archive whole or not at all. Scripts are marked as executable.
    pub fn create_zip(&self, file: &Path) -> Result<()> {
        ensure!(!file.exists(), "{} already exists: name a new file", file.display());
        write_whole(file, &self.zipped()?)
    }

    pub fn zipped(&self) -> Result<Vec<u8>> {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for (path, bytes) in self.iter() {
            let method = if is_source(path) {
                CompressionMethod::Deflated
            } else {
                CompressionMethod::Stored
            };
            let mode = if bytes.starts_with(b"#!/") { 0o755 } else { 0o644 };
            zip.start_file(
                path,
                SimpleFileOptions::default().compression_method(method).unix_permissions(mode),
            )?;
            zip.write_all(bytes)?;
        }
        Ok(zip.finish()?.into_inner())
    }
}

/// Creates or replaces a file, whole or not at all.
pub fn write_whole(file: &Path, bytes: &[u8]) -> Result<()> {
    let file = std::path::absolute(file)?;
    let context = || format!("cannot create {}", file.display());
    let scratch = tempfile::tempdir_in(parent_of(&file)?).with_context(context)?;
    let made = scratch.path().join("new");
    fs::write(&made, bytes).and_then(|()| fs::rename(made, &file)).with_context(context)
}

/// The folder that holds `path`, created if it is missing.
pub fn parent_of(path: &Path) -> Result<&Path> {
    let parent =
        path.parent().with_context(|| format!("{} has no parent folder", path.display()))?;
    fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;
    Ok(parent)
}
