//! Reads a student's code out of what they handed in.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::archive::Archive;
use super::released;
use super::upload::{Kind, Place, Upload};
use crate::library_only;
use crate::student::Record;
use crate::tree::{Links, Tree};

const MAX_SOURCE_BYTES: usize = 10 << 20;
/// How many zips deep a crate is looked for, and how many are tried side by side.
const MAX_NESTING: usize = 2;
const MAX_ZIPS: usize = 20;

/// A student's code.
pub struct Work {
    /// The files under `src/`.
    pub src: Tree,
    /// The source files in their record. Empty if the submission lacks it.
    record: Tree,
    edited: Option<SystemTime>,
}

impl Work {
    /// What they were handed out, as far as that is known. `today` is the course's present code.
    pub fn provided(&self, today: &Tree) -> &Tree {
        if self.record.iter().next().is_some() {
            return &self.record;
        }
        released::handed_out(&self.src, today).unwrap_or(&self.record)
    }
}

/// The latest of `uploads` that holds a crate or cannot be read, or else the first.
///
/// Each of the others is named in `skipped`. An error is the student's alone.
pub fn latest<'a>(
    uploads: &'a [Upload],
    nesting: usize,
    skipped: &mut Vec<String>,
) -> (&'a Upload, Result<Option<Work>>) {
    if let [only] = uploads {
        return (only, read(only, nesting, skipped));
    }
    let mut best: Option<(_, &Upload, Result<Option<Work>>)> = None;
    let mut later = Vec::new();
    for upload in uploads {
        let work = read(upload, nesting, skipped);
        let code = work.as_ref().ok().and_then(Option::as_ref);
        // A zip keeps times to two seconds. Where an export gives all files one time, the code's decides.
        let since = upload.modified().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let rank = (
            !matches!(work, Ok(None)),
            upload.label().map(|label| label.file_number),
            since.map(|since| since.as_secs() / 2),
            code.map(|work| work.edited),
        );
        later.push((upload, rank.0));
        match &mut best {
            Some((top, ..)) if rank < *top => {}
            Some((top, first, kept)) if rank == *top => {
                let src = kept.as_ref().ok().and_then(Option::as_ref).map(|work| &work.src);
                if src != code.map(|work| &work.src) {
                    let names = format!("{}, {}", first.name, upload.name);
                    *kept =
                        Err(anyhow!("The submission holds several copies of one date: {names}."));
                }
            }
            _ => best = Some((rank, upload, work)),
        }
    }
    let (_, chosen, work) = best.expect("a student has at least one upload");
    for (other, has_code) in later.into_iter().filter(|(other, _)| !std::ptr::eq(*other, chosen)) {
        let why = if has_code { format!("{} is later", chosen.name) } else { "no code".to_owned() };
        skipped.push(format!("{} ({why})", other.name));
    }
    (chosen, work)
}

fn read(upload: &Upload, nesting: usize, skipped: &mut Vec<String>) -> Result<Option<Work>> {
    let refused = || format!("The archive {} is refused", upload.name);
    match (&upload.place, upload.kind) {
        (Place::Disk(path), _) if !path.exists() => bail!("There is no {}.", path.display()),
        (_, Kind::OtherFile | Kind::Link) => Ok(None),
        (Place::Packed(archive, path, entries), _) => {
            let dir = tempfile::tempdir()?;
            archive.unpack(entries, dir.path()).with_context(refused)?;
            let unpacked = dir.path().join(path);
            if unpacked.exists() {
                read(&Upload::at(&unpacked), nesting, skipped)
            } else {
                Ok(None)
            }
        }
        (Place::Disk(_), Kind::Zip) if nesting == MAX_NESTING => Ok(None),
        (Place::Disk(path), Kind::Zip) => {
            let (archive, dir) = (Archive::open(path).with_context(refused)?, tempfile::tempdir()?);
            let all: Vec<usize> = (0..archive.entries.len()).collect();
            archive.unpack(&all, dir.path()).with_context(refused)?;
            read(
                &Upload { name: upload.name.clone(), ..Upload::at(dir.path()) },
                nesting + 1,
                skipped,
            )
        }
        (Place::Disk(dir), Kind::Folder) => match &upload.copies()[..] {
            [] => Ok(None),
            zips @ [Upload { kind: Kind::Zip, .. }, ..] => {
                ensure!(zips.len() <= MAX_ZIPS, "The submission holds more than {MAX_ZIPS} zips.");
                let mut inside = Vec::new();
                let (_, work) = latest(zips, nesting, &mut inside);
                skipped.extend(inside.iter().map(|what| format!("{}/{what}", upload.name)));
                work
            }
            [Upload { place: Place::Disk(root), .. }] => read_crate(root).map(Some),
            several => {
                let name = |copy: &Upload| match &copy.place {
                    Place::Disk(path) => {
                        path.strip_prefix(dir).unwrap_or(path).display().to_string()
                    }
                    Place::Packed(..) => copy.name.clone(),
                };
                let names: Vec<String> = several.iter().map(name).collect();
                bail!("The submission holds several copies: {}.", names.join(", "))
            }
        },
    }
}

fn read_crate(root: &Path) -> Result<Work> {
    let mut src = Tree::read(root, ["src"], Links::Skip)?;
    src.retain(|path| path.ends_with(".rs"));
    ensure!(
        src.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() <= MAX_SOURCE_BYTES,
        "The submission has more than {} MB of Rust in src/.",
        MAX_SOURCE_BYTES >> 20
    );
    // The full repository, which an instructor grades to try their tests.
    if root.join("course/catalogue").is_dir() {
        library_only::strip(&mut src)?;
    }
    let record = Record::read(root).map(|record| record.sources()).unwrap_or_default();
    Ok(Work { src, record, edited: Upload::at(&root.join("src")).modified() })
}
