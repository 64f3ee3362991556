//! Writing a file whole or not at all.
//!
//! The contents go to a hidden file in the same folder, which takes the real name in one step
//! once it is complete. A program that is killed, or a disk that fills, leaves what was there.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use tempfile::NamedTempFile;

const DRAFT_SUFFIX: &str = ".forge-partial";

/// Writes the file at `path` with `write`, replacing any file that is there.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("notes.txt");
/// forge::files::write_atomically(&path, |file| writeln!(file, "all or nothing"))?;
/// assert_eq!(std::fs::read_to_string(&path)?, "all or nothing\n");
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn write_atomically(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // Through a symbolic link, it is the target that is replaced.
    let path = fs::canonicalize(&path).unwrap_or_else(|_| path.as_ref().into());
    let previous = fs::metadata(&path).ok();
    if previous.as_ref().is_some_and(|previous| !previous.is_file()) {
        // A device or a pipe must not be replaced, and a folder gives the system's own error.
        return write_buffered(&File::create(&path)?, write);
    }
    let draft = write_draft(&path, write)?;
    if let Some(previous) = previous {
        draft.as_file().set_permissions(previous.permissions())?;
    }
    draft.persist(&path)?;
    Ok(())
}

/// Like [`write_atomically`], but fails with [`io::ErrorKind::AlreadyExists`] if `path` exists.
pub fn create_atomically(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    write_draft(path.as_ref(), write)?.persist_noclobber(path)?;
    Ok(())
}

fn write_draft(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."));
    remove_abandoned_drafts(folder);
    let draft = tempfile::Builder::new()
        .prefix(".")
        .suffix(DRAFT_SUFFIX)
        .make_in(folder, |path| File::create_new(path))?;
    // Where locks are not supported this fails, but then no draft is taken for abandoned either.
    let _ = draft.as_file().lock();
    write_buffered(draft.as_file(), write)?;
    Ok(draft)
}

fn write_buffered(
    file: &File,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffered = BufWriter::with_capacity(1 << 16, file);
    write(&mut buffered)?;
    buffered.flush()
}

/// A writer locks its draft before the first byte, and the lock ends with the process. So a draft
/// that has bytes and no lock was left by a writer that was killed.
fn remove_abandoned_drafts(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().ends_with(DRAFT_SUFFIX)
            && entry.metadata().is_ok_and(|draft| draft.is_file() && draft.len() > 0)
            && File::open(entry.path()).is_ok_and(|draft| draft.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
