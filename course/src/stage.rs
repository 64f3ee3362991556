//! A scratch crate under `target/course/`, in which a set of files is built.
//!
//! A stage stays between runs and shares the repository's built dependencies, so only what has
//! changed is compiled.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::tree::Tree;
use crate::{cargo, manifest};

pub struct Stage {
    /// The root of the scratch crate.
    pub root: PathBuf,
    /// Where its executables go.
    pub output: PathBuf,
    shared_builds: PathBuf,
    _lock: File,
}

impl Stage {
    /// Opens the stage `name` of the crate at `root`, and waits if another command is using it.
    pub fn open(root: &Path, name: &str) -> Result<Self> {
        let folders = cargo::folders(root)?;
        let home = folders.target_directory.join("course").join(name);
        fs::create_dir_all(home.join("output"))
            .with_context(|| format!("cannot create {}", home.display()))?;
        let lock = File::create(home.join("lock"))?;
        lock.lock()?;
        Ok(Self {
            root: home.join("crate"),
            output: home.join("output"),
            shared_builds: folders.build_directory,
            _lock: lock,
        })
    }

    /// Makes the stage hold these files and no others.
    pub fn set(&self, mut files: Tree) -> Result<()> {
        let tag = crc32fast::hash(self.root.as_os_str().as_encoded_bytes());
        manifest::for_stage(&mut files, &format!("{tag:08x}"))?;
        remove_others(&self.root, "", &files)?;
        files.write(&self.root)
    }

    /// `cargo SUBCOMMAND`, in the stage.
    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut command = cargo::cargo(&self.root);
        command
            .arg(subcommand)
            .env("CARGO_TARGET_DIR", &self.output)
            .env("CARGO_BUILD_BUILD_DIR", &self.shared_builds);
        command
    }
}

/// Removes the files in `dir` that are not among `files`, where its path is `prefix`.
fn remove_others(dir: &Path, prefix: &str, files: &Tree) -> Result<()> {
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let path = format!("{prefix}{}", entry.file_name().display());
        if entry.file_type()?.is_dir() {
            remove_others(&entry.path(), &format!("{path}/"), files)?;
        } else if files.get(&path).is_none() || entry.file_type()?.is_symlink() {
            fs::remove_file(entry.path())
                .with_context(|| format!("cannot remove {}", entry.path().display()))?;
        }
    }
    Ok(())
}
