//! Finds the students' crates in the folders that the instructor names.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::tree::is_litter;

/// How many folders down a crate is looked for.
const DEPTH: usize = 3;

/// The name and folder of each submission, and whether they are a class.
///
/// One folder is a class if `may_be_class` and several of its subfolders hold crates.
pub fn list(dirs: &[PathBuf], may_be_class: bool) -> Result<(Vec<(String, PathBuf)>, bool)> {
    let dirs = match dirs {
        [dir] if !dir.exists() => bail!("there is no folder {}", dir.display()),
        [dir] if may_be_class && !is_crate(dir) => {
            let inside = subfolders(dir);
            if inside.iter().filter(|dir| !crates_in(dir).is_empty()).count() > 1 {
                inside
            } else {
                dirs.to_vec()
            }
        }
        _ => dirs.to_vec(),
    };
    let short = |dir: &PathBuf| {
        let dir = std::path::absolute(dir).unwrap_or(dir.clone());
        dir.file_name().unwrap_or(dir.as_os_str()).display().to_string()
    };
    let distinct = dirs.iter().map(short).collect::<BTreeSet<_>>().len() == dirs.len();
    let is_class = dirs.len() > 1;
    Ok((
        dirs.into_iter()
            .map(|dir| (if distinct { short(&dir) } else { dir.display().to_string() }, dir))
            .collect(),
        is_class,
    ))
}

/// The one crate in a submission, which archives often wrap in a folder or two.
pub fn find_crate(dir: &Path) -> Result<PathBuf> {
    ensure!(dir.is_dir(), "The submission is not a folder. If it is an archive, unpack it first.");
    match &crates_in(dir)[..] {
        [] => bail!("The submission has no src folder."),
        [one] => Ok(one.clone()),
        several => {
            let names: Vec<_> = several
                .iter()
                .map(|found| found.strip_prefix(dir).unwrap_or(found).display().to_string())
                .collect();
            bail!("The submission holds several copies: {}.", names.join(", "))
        }
    }
}

/// The crates that are least deep in `dir`.
fn crates_in(dir: &Path) -> Vec<PathBuf> {
    let mut level = vec![dir.to_owned()];
    for _ in 0..DEPTH {
        if level.iter().any(|dir| is_crate(dir)) {
            break;
        }
        level = level.iter().flat_map(|dir| subfolders(dir)).collect();
    }
    level.into_iter().filter(|dir| is_crate(dir)).collect()
}

fn is_crate(dir: &Path) -> bool {
    dir.join("src").is_dir()
}

fn subfolders(dir: &Path) -> Vec<PathBuf> {
    let wanted = |entry: &fs::DirEntry| {
        let name = entry.file_name().display().to_string();
        entry.file_type().is_ok_and(|kind| kind.is_dir())
            && !name.starts_with('.')
            && !is_litter(&name)
    };
    let mut found: Vec<_> = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .filter(wanted)
        .map(|entry| entry.path())
        .collect();
    found.sort();
    found
}
