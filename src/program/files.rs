//! The guard that keeps a program from writing over its own inputs and outputs.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::cannot;

/// A path, or an `Option` of one, as a flag that may be left out gives.
pub trait OptionalPath {
    /// The path, if there is one.
    fn path(&self) -> Option<&Path>;
}

macro_rules! always_a_path {
    ($($type:ty),*) => {$(
        impl OptionalPath for $type {
            fn path(&self) -> Option<&Path> {
                Some(self.as_ref())
            }
        }
    )*};
}

always_a_path!(Path, PathBuf, str, String);

impl<P: OptionalPath> OptionalPath for Option<P> {
    fn path(&self) -> Option<&Path> {
        self.as_ref()?.path()
    }
}

impl<P: OptionalPath + ?Sized> OptionalPath for &P {
    fn path(&self) -> Option<&Path> {
        P::path(self)
    }
}

/// The files that a program will read and write, each under the name that messages give it.
///
/// ```
/// use forge::program::Files;
///
/// let files = Files::new().input("--data", "notes.txt").output("--log", "./notes.txt");
/// let refusal = files.check().unwrap_err().to_string();
/// assert!(refusal.starts_with("--data and --log must be different files"));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "nothing is checked until `check` is called"]
pub struct Files {
    inputs: Vec<(String, PathBuf)>,
    outputs: Vec<(String, PathBuf)>,
}

impl Files {
    /// No files yet.
    pub fn new() -> Files {
        Files::default()
    }

    /// Adds a file that will be read. A folder stands for all the files that are in it now.
    pub fn input(self, name: &str, path: impl OptionalPath) -> Files {
        self.inputs(name, path.path())
    }

    /// Adds several files that will be read.
    pub fn inputs(mut self, name: &str, paths: impl IntoIterator<Item: AsRef<Path>>) -> Files {
        self.inputs.extend(paths.into_iter().map(|path| (name.into(), path.as_ref().into())));
        self
    }

    /// Adds a file that will be written.
    pub fn output(mut self, name: &str, path: impl OptionalPath) -> Files {
        self.outputs.extend(path.path().map(|path| (name.into(), path.into())));
        self
    }

    /// Fails if an output cannot be written, or is also an input or another output, under any
    /// spelling or through a link. Nothing is changed.
    pub fn check(&self) -> io::Result<()> {
        let mut taken: Vec<_> =
            self.inputs.iter().map(|(name, path)| (name, Place::of(path))).collect();
        for (name, path) in &self.outputs {
            // A device or a pipe, such as /dev/null, holds nothing that could be lost.
            if fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir()) {
                continue;
            }
            let place = Place::of(path);
            check_writable(path, &place).map_err(|error| cannot("write", path, &error))?;
            if let Some((other, _)) = taken.iter().find(|(_, other)| other.holds(&place)) {
                let message = format!(
                    "{other} and {name} must be different files, but both name {}",
                    path.display()
                );
                return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
            }
            taken.push((name, place));
        }
        Ok(())
    }
}

fn check_writable(path: &Path, place: &Place) -> io::Result<()> {
    let ends_in_slash = path.to_string_lossy().ends_with(std::path::is_separator);
    let folder = place.path.parent().filter(|_| !place.path.is_dir() && !ends_in_slash);
    let folder = folder.ok_or(io::Error::new(io::ErrorKind::IsADirectory, "it is a folder"))?;
    // The kind alone, as the whole error would name the trial file.
    tempfile::tempfile_in(folder).map(drop).map_err(|error| error.kind().into())
}

/// Where a path leads, whether or not a file is there yet.
struct Place {
    /// Absolute, with no links and no `..`.
    path: PathBuf,
    /// The device and the inode of a file that exists, which all its names share.
    inode: Option<(u64, u64)>,
}

impl Place {
    fn of(path: &Path) -> Place {
        Place { path: resolve(path), inode: inode(path) }
    }

    /// Whether writing to `output` would replace this file, or a file in this folder.
    fn holds(&self, output: &Place) -> bool {
        self.path == output.path
            || (self.inode.is_some() && self.inode == output.inode)
            || (output.path.starts_with(&self.path) && output.path.exists())
    }
}

/// `fs::canonicalize`, for a file that need not exist.
fn resolve(path: &Path) -> PathBuf {
    /// As many as Linux follows, so that a circle of links ends.
    const MOST_LINKS: usize = 40;
    let mut path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    let in_real_folder = || Some(fs::canonicalize(path.parent()?).ok()?.join(path.file_name()?));
    fs::canonicalize(&path).ok().or_else(in_real_folder).unwrap_or(path)
}

#[cfg(unix)]
fn inode(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

#[cfg(not(unix))]
fn inode(_: &Path) -> Option<(u64, u64)> {
    None
}
