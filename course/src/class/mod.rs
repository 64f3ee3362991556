//! A class as it arrives: folders, zips, or the one archive that Canvas or Moodle exports.

mod archive;
mod gradebook;
mod platform;
mod released;
mod upload;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

pub use self::gradebook::{Gradebook, Score};
use self::platform::Platform;
use self::upload::{Kind, Upload, is_crate};
pub use self::work::Work;

/// The students whose work is at the paths that the instructor names.
pub struct Class {
    pub students: Vec<Student>,
    /// Whether it is a class, and not the copy of one student.
    pub is_class: bool,
    /// What is not graded, each with the reason.
    pub skipped: Vec<String>,
}

/// All that one student handed in. Nothing is unpacked until it is opened.
pub struct Student {
    /// Their row in the gradebook.
    pub row: Option<usize>,
    /// What to call them, where an upload's own name is not theirs alone.
    name: Option<String>,
    uploads: Vec<Upload>,
}

/// The upload of a student's that counts.
pub struct Submission {
    pub name: String,
    pub is_late: bool,
    /// An error is the reason why it scores nothing.
    pub work: Result<Work>,
}

/// What makes several uploads one student's.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Identity {
    Row(usize),
    Labelled(String, String),
    Unknown(usize),
}

impl Class {
    /// One folder is a class if `may_be_class` and several things in it hold crates.
    pub fn find(
        paths: &[PathBuf],
        may_be_class: bool,
        gradebook: Option<&Gradebook>,
    ) -> Result<Self> {
        let (mut uploads, mut skipped, mut is_class) = (Vec::new(), Vec::new(), paths.len() > 1);
        for path in paths {
            ensure!(paths.len() > 1 || path.exists(), "there is no folder {}", path.display());
            let upload = Upload::at(path);
            // Among several paths, only a platform's export is a class.
            let fewest = match (paths.len(), gradebook) {
                (1, Some(_)) => 1,
                (1, None) => 2,
                _ => usize::MAX,
            };
            let inside = may_be_class.then(|| members(&upload, fewest, &mut skipped)).flatten();
            is_class |= inside.is_some();
            match inside {
                Some(inside) => uploads.extend(inside.into_iter().map(|one| (path, one))),
                None => uploads.push((path, upload)),
            }
        }
        ensure!(
            is_class
                || gradebook.is_none()
                || uploads[0].1.label().is_some()
                || !uploads[0].1.copies().is_empty(),
            "{} holds no submissions, or is a damaged zip",
            paths[0].display()
        );

        // One number in all the names, as in `lab_2026_1_ada.zip`, is no student's id.
        let ids: BTreeSet<_> =
            uploads.iter().filter_map(|(_, one)| Some(one.label()?.id)).collect();
        let identity = |index: usize, upload: &Upload| {
            let label =
                upload.label().filter(|label| label.platform == Platform::Moodle || ids.len() > 1);
            match (gradebook.and_then(|gradebook| gradebook.row_of(upload)), label) {
                (Some(row), _) => Identity::Row(row),
                (None, Some(label)) => Identity::Labelled(label.student, label.id.to_owned()),
                (None, None) => Identity::Unknown(index),
            }
        };
        let mut stems: BTreeMap<&str, usize> = BTreeMap::new();
        uploads.iter().for_each(|(_, upload)| *stems.entry(upload.stem()).or_default() += 1);

        let (mut students, mut places) = (Vec::new(), BTreeMap::new());
        for (index, (path, upload)) in uploads.iter().enumerate() {
            let identity = identity(index, upload);
            let place = *places.entry(identity.clone()).or_insert(students.len());
            if place == students.len() {
                let is_shared =
                    stems[upload.stem()] > 1 && matches!(identity, Identity::Unknown(_));
                let full =
                    if paths.len() > 1 { path.display().to_string() } else { upload.name.clone() };
                let row = if let Identity::Row(row) = identity { Some(row) } else { None };
                students.push(Student {
                    row,
                    name: is_shared.then_some(full),
                    uploads: Vec::new(),
                });
            }
            students[place].uploads.push(upload.clone());
        }
        Ok(Self { students, is_class, skipped })
    }
}

impl Student {
    /// Reads their latest upload, and names the others in `skipped`.
    pub fn open(&self, skipped: &mut Vec<String>) -> Submission {
        let (upload, work) = work::latest(&self.uploads, 0, skipped);
        let missing = match upload.kind {
            Kind::OtherFile => {
                "The submission is not a folder or a zip. If it is an archive, unpack it first."
            }
            _ => "The submission has no src folder.",
        };
        Submission {
            name: self.name.clone().unwrap_or(upload.stem().to_owned()),
            is_late: upload.label().is_some_and(|label| label.is_late),
            work: work.and_then(|work| work.context(missing)),
        }
    }
}

/// The submissions in `upload` if it is a class: if a platform named them, or if at least `fewest`
/// hold code. A folder or a zip around the class is looked through.
fn members(upload: &Upload, fewest: usize, skipped: &mut Vec<String>) -> Option<Vec<Upload>> {
    let mut contents = upload.contents().ok().filter(|_| upload.label().is_none())?;
    let mut passed = Vec::new();
    let holds_code =
        |one: &Upload| one.is_submission() && (one.kind == Kind::Zip || !one.copies().is_empty());
    let is_export = |contents: &[Upload]| {
        contents.iter().any(|one| one.is_submission() && one.label().is_some())
    };
    let mut is_packed = upload.kind == Kind::Zip;
    for _ in 0..3 {
        let with_code: Vec<&Upload> = contents.iter().filter(|one| holds_code(one)).collect();
        let (false, false, [only]) = (is_crate(&contents), is_export(&contents), &with_code[..])
        else {
            break;
        };
        is_packed |= only.kind == Kind::Zip;
        let inside = only.contents().unwrap_or_default();
        // On the disk, a folder with several copies in it is one student's.
        if is_crate(&inside)
            || !(is_export(&inside) || (is_packed && inside.iter().any(holds_code)))
        {
            break;
        }
        passed.extend(contents.iter().filter(|other| other.name != only.name).cloned());
        contents = inside;
    }
    if is_crate(&contents) {
        return None;
    }

    let count = contents.iter().filter(|one| holds_code(one)).count();
    let is_class = is_export(&contents) || count >= fewest;
    let is_graded = |one: &Upload| if is_class { one.is_submission() } else { holds_code(one) };
    let (graded, others): (Vec<_>, Vec<_>) = contents.into_iter().partition(is_graded);
    if is_class || count == 1 {
        let describe = |one: &Upload| match one.kind {
            Kind::Link => format!("{} (a symbolic link)", one.name),
            _ => format!("{} (not a student's folder or zip)", one.name),
        };
        skipped.extend(passed.iter().chain(&others).map(describe));
    }
    is_class.then_some(graded)
}

/// Tells the instructor what was left out.
pub fn name_skipped(heading: &str, skipped: &[String]) {
    skipped.iter().for_each(|what| eprintln!("{heading}: {}", printable(what)));
}

/// What a submission says must not be able to steer the instructor's terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

/// Gives each student a file name that is safe, and theirs alone, on every system.
#[derive(Default)]
pub struct FileNames(BTreeSet<String>);

impl FileNames {
    pub fn for_student(&mut self, name: &str, extension: &str) -> String {
        let safe = name.replace(|c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c), "_");
        let safe = safe.trim_start_matches(['.', '-', ' ']);
        let stem = &safe[..safe.floor_char_boundary(200)];
        let mut file = format!("{stem}.{extension}");
        for number in 2.. {
            if self.0.insert(file.to_lowercase()) {
                break;
            }
            file = format!("{stem} ({number}).{extension}");
        }
        file
    }
}
