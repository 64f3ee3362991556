//! Zip archives from students and learning platforms, of which only what grading reads is unpacked.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use crate::student::Record;
use crate::tree::{ensure_inside, is_litter, parent_of};

/// What one submission may expand to, without `target/` and `.git/`.
const MAX_BYTES: u64 = 200 << 20;
/// The zips inside it, which may hold a `target/`, are counted apart.
const MAX_ZIP_BYTES: u64 = 2 << 30;
const MAX_FILES: usize = 20_000;

pub struct Archive {
    zip: RefCell<ZipArchive<File>>,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    /// With `/` between its parts, and after a folder.
    pub path: String,
    pub modified: SystemTime,
    size: u64,
    is_file: bool,
}

pub fn is_zip(name: &str) -> bool {
    name.to_lowercase().ends_with(".zip")
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let zip = ZipArchive::new(File::open(path)?).context("it is damaged, or not a zip")?;
        let entry = |index| {
            let entry = zip.by_index_data(index)?;
            let path = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
            let time = entry.last_modified().map(|time| time.to_string()).unwrap_or_default();
            Ok(Entry {
                is_file: entry.is_file() && !path.ends_with('/'),
                path: path.trim_start_matches("./").to_owned(),
                modified: humantime::parse_rfc3339_weak(&time).unwrap_or(SystemTime::UNIX_EPOCH),
                size: entry.size(),
            })
        };
        let entries = (0..zip.len()).map(entry).collect::<Result<_>>()?;
        Ok(Self { zip: RefCell::new(zip), entries })
    }

    /// Unpacks the sources, the records and the zips among `entries`, after checking them all.
    pub fn unpack(&self, entries: &[usize], dir: &Path) -> Result<()> {
        let mut files = Vec::new();
        for &index in entries.iter().filter(|&&index| !self.entries[index].path.is_empty()) {
            let entry = &self.entries[index];
            ensure!(ensure_inside(&entry.path).is_ok(), "`{}` escapes its folder", entry.path);
            if entry.is_file && !entry.path.split('/').any(is_litter) {
                files.push((index, entry));
            }
        }
        ensure!(files.len() <= MAX_FILES, "it holds more than {MAX_FILES} files");
        for (zips, limit) in [(false, MAX_BYTES), (true, MAX_ZIP_BYTES)] {
            let counted = files.iter().filter(|(_, entry)| is_zip(&entry.path) == zips);
            let size = counted.fold(0, |size: u64, (_, entry)| size.saturating_add(entry.size));
            ensure!(size <= limit, "it expands to more than {} MB", limit >> 20);
        }

        for (index, Entry { path, modified, size, .. }) in files {
            let is_source = path.split('/').rev().skip(1).any(|folder| folder == "src");
            if is_source || is_zip(path) || path.ends_with(Record::PATH) {
                let (mut zip, target) = (self.zip.borrow_mut(), dir.join(path));
                parent_of(&target)?;
                let (mut file, context) =
                    (File::create(target)?, || format!("cannot read `{path}`"));
                let mut packed = zip.by_index(index).with_context(context)?.take(size + 1);
                let written = io::copy(&mut packed, &mut file).with_context(context)?;
                ensure!(written == *size, "`{path}` does not have the size that it claims");
                file.set_modified(*modified)?;
            }
        }
        Ok(())
    }
}
