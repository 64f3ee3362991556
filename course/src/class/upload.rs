//! A file or a folder that was handed in, on the disk or inside a platform's archive.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::Result;

use super::archive::{Archive, is_zip};
use super::platform::{Label, Platform};
use crate::tree::is_litter;

/// How many folders down a crate is looked for.
const DEPTH: usize = 3;

#[derive(Clone)]
pub struct Upload {
    pub name: String,
    pub kind: Kind,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Folder,
    Zip,
    OtherFile,
    /// Never followed, as it could point at the reference.
    Link,
}

#[derive(Clone)]
pub enum Place {
    Disk(PathBuf),
    /// Its path in the archive, and the entries at or below that.
    Packed(Rc<Archive>, String, Vec<usize>),
}

impl Upload {
    pub fn at(path: &Path) -> Self {
        let full = std::path::absolute(path).unwrap_or(path.to_owned());
        let name = full.file_name().unwrap_or(full.as_os_str()).display().to_string();
        Self { kind: kind(&name, path.is_dir()), name, place: Place::Disk(path.to_owned()) }
    }

    /// Its name, without `.zip`.
    pub fn stem(&self) -> &str {
        let end = self.name.len() - if self.kind == Kind::Zip { ".zip".len() } else { 0 };
        &self.name[..end]
    }

    /// What its name says, if a platform chose that. Canvas exports no folders.
    pub fn label(&self) -> Option<Label<'_>> {
        Label::read(&self.name)
            .filter(|label| label.platform == Platform::Moodle || self.kind != Kind::Folder)
    }

    /// Whether it may be a student's, unlike a hidden folder or a stray file.
    pub fn is_submission(&self) -> bool {
        let is_hidden = self.name.is_empty() || self.name.starts_with('.') || is_litter(&self.name);
        match self.kind {
            Kind::Folder | Kind::Zip => !is_hidden,
            Kind::OtherFile => !is_hidden && self.label().is_some(),
            Kind::Link => false,
        }
    }

    /// What a folder holds, or a zip on the disk, in the order of their names.
    pub fn contents(&self) -> Result<Vec<Self>> {
        match (&self.place, self.kind) {
            (Place::Disk(dir), Kind::Folder) => {
                let mut found = Vec::new();
                for entry in fs::read_dir(dir)? {
                    let (path, link) = (entry?.path(), Kind::Link);
                    let upload = Self::at(&path);
                    found.push(if path.is_symlink() {
                        Self { kind: link, ..upload }
                    } else {
                        upload
                    });
                }
                found.sort_by(|a, b| a.name.cmp(&b.name));
                Ok(found)
            }
            (Place::Disk(file), Kind::Zip) => {
                let archive = Rc::new(Archive::open(file)?);
                Ok(packed(&archive, "", 0..archive.entries.len()))
            }
            (Place::Packed(archive, path, entries), Kind::Folder) => {
                Ok(packed(archive, &format!("{path}/"), entries.iter().copied()))
            }
            _ => Ok(Vec::new()),
        }
    }

    /// The least deep crates in a folder, or else the least deep zips.
    pub fn copies(&self) -> Vec<Self> {
        let (mut level, mut zips) = (vec![self.clone()], Vec::new());
        for _ in 0..=DEPTH {
            level.retain(|upload| upload.kind == Kind::Folder);
            let inside: Vec<_> =
                level.iter().map(|dir| dir.contents().unwrap_or_default()).collect();
            let crates = level.into_iter().zip(&inside).filter(|(_, inside)| is_crate(inside));
            let crates: Vec<Self> = crates.map(|(dir, _)| dir).collect();
            if !crates.is_empty() {
                return crates;
            }
            level = inside.into_iter().flatten().filter(Self::is_submission).collect();
            if zips.is_empty() {
                zips.extend(level.iter().filter(|upload| upload.kind == Kind::Zip).cloned());
            }
        }
        zips
    }

    /// When a file was written, or the latest of the files in a folder.
    pub fn modified(&self) -> Option<SystemTime> {
        match &self.place {
            _ if self.kind == Kind::Folder => {
                let inside = self.contents().unwrap_or_default().into_iter();
                let counts =
                    |upload: &Self| upload.kind == Kind::OtherFile || upload.is_submission();
                inside.filter(counts).filter_map(|upload| upload.modified()).max()
            }
            Place::Disk(path) => fs::metadata(path).ok()?.modified().ok(),
            Place::Packed(archive, _, entries) => {
                entries.iter().map(|&index| archive.entries[index].modified).max()
            }
        }
    }
}

/// Whether these are the contents of a crate.
pub fn is_crate(contents: &[Upload]) -> bool {
    contents.iter().any(|upload| upload.name == "src" && upload.kind == Kind::Folder)
}

fn kind(name: &str, is_folder: bool) -> Kind {
    match (is_folder, is_zip(name)) {
        (true, _) => Kind::Folder,
        (false, true) => Kind::Zip,
        (false, false) => Kind::OtherFile,
    }
}

/// What lies right inside the folder `prefix` of an archive.
fn packed(
    archive: &Rc<Archive>,
    prefix: &str,
    entries: impl Iterator<Item = usize>,
) -> Vec<Upload> {
    let mut groups: BTreeMap<(&str, bool), Vec<usize>> = BTreeMap::new();
    for index in entries {
        let rest = &archive.entries[index].path[prefix.len()..];
        if !rest.is_empty() {
            let key = rest.split_once('/').map_or((rest, false), |(folder, _)| (folder, true));
            groups.entry(key).or_default().push(index);
        }
    }
    let upload = |((name, is_folder), entries): ((&str, bool), _)| Upload {
        name: name.to_owned(),
        kind: kind(name, is_folder),
        place: Place::Packed(archive.clone(), format!("{prefix}{name}"), entries),
    };
    groups.into_iter().map(upload).collect()
}
