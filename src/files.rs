//! Writing a file whole or not at all.
//!
//! The contents go to a hidden file in the same folder, which takes the real name in one step
//! once it is complete and on the disk. A program that is killed, a disk that fills or a power cut
//! leaves the old file or the new one.

use std::cell::Cell;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const DRAFT_SUFFIX: &str = ".forge-partial";

/// Extensions that promise a format, so that other programs choose their reader by them.
const FORMAT_EXTENSIONS: &str = "bmp eps gif jpeg jpg pdf png ps svg svgz tif tiff webp \
    csv docx htm html json jsonl ods parquet toml tsv xls xlsx yaml yml bz2 gz xz zst \
    ggml gguf h5 hdf5 keras mat mlmodel msgpack npy npz onnx pb safetensors tflite";

thread_local! {
    static SYNC: Cell<bool> = const { Cell::new(true) };
}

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
    let path = follow_links(path.as_ref());
    let previous = fs::metadata(&path).ok();
    if previous.as_ref().is_some_and(|previous| !previous.is_file()) {
        // A device or a pipe must not be replaced, and a folder gives the system's own error.
        return write_buffered(&File::create(&path)?, write);
    }
    let mut draft = write_draft(&path, previous.map(|previous| previous.permissions()), write)?;
    // Unlike `persist`, this replaces a file that another program has open on Windows.
    fs::rename(draft.path(), &path)?;
    draft.disable_cleanup(true);
    sync_folder(&path);
    Ok(())
}

/// Like [`write_atomically`], but fails with [`io::ErrorKind::AlreadyExists`] if `path` exists.
pub fn create_atomically(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let path = path.as_ref();
    write_draft(path, None, write)?.persist_noclobber(path)?;
    sync_folder(path);
    Ok(())
}

/// Whether saves on this thread wait until the file is on the disk, as they do at first. Returns
/// the setting that it replaces.
///
/// Without the wait a save is faster, and still safe from a program that is killed. But a power cut
/// soon after it may leave neither the old file nor the new.
pub fn set_sync(sync: bool) -> bool {
    SYNC.replace(sync)
}

/// Refuses a name that promises another format than those `written`, whose first is the usual one.
/// A name that promises nothing, such as `log.txt` or `model.best`, will do for any.
///
/// ```
/// use forge::files::check_extension;
///
/// assert!(check_extension("log.txt", &["csv"]).is_ok());
/// assert!(check_extension("log.xlsx", &["csv"]).is_err());
/// ```
pub fn check_extension(path: impl AsRef<Path>, written: &[&str]) -> io::Result<()> {
    let extension = path.as_ref().extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let promises_format = FORMAT_EXTENSIONS.split(' ').any(|known| known == extension);
    if promises_format && !written.contains(&extension.as_str()) {
        let usual = written.first().unwrap_or(&"out");
        let cause = format!("forge does not write this as .{extension}: name the file .{usual}");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    Ok(())
}

/// Through a symbolic link it is the target that is written, even if that does not exist yet.
fn follow_links(path: &Path) -> PathBuf {
    match (fs::canonicalize(path), fs::read_link(path)) {
        (Ok(real), _) => real,
        (Err(error), Ok(target)) if error.kind() == io::ErrorKind::NotFound && !path.exists() => {
            follow_links(&folder_of(path).join(target))
        }
        _ => path.into(),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Writes a hidden file beside `path`, with the `permissions` of the file that it will replace.
fn write_draft(
    path: &Path,
    permissions: Option<Permissions>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    let draft = create_draft(folder_of(path), permissions.is_some())?;
    write_buffered(draft.as_file(), write)?;
    if let Some(permissions) = permissions {
        draft.as_file().set_permissions(permissions)?;
    }
    if SYNC.get() {
        draft.as_file().sync_all()?;
    }
    Ok(draft)
}

/// A `private` draft can be opened by its owner alone, so it is never more open than its target.
fn create_draft(folder: &Path, private: bool) -> io::Result<NamedTempFile> {
    remove_abandoned_drafts(folder);
    let mut options = OpenOptions::new();
    options.read(true).write(true).create_new(true);
    if private {
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let draft = tempfile::Builder::new()
        .prefix(".")
        .suffix(DRAFT_SUFFIX)
        .make_in(folder, |path| options.open(path))?;
    // Where locks are not supported this fails, but then no draft is taken for abandoned either.
    let _ = draft.as_file().lock();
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

/// Puts the new name on the disk too. Not every system can, and then a power cut leaves the old file.
fn sync_folder(path: &Path) {
    if SYNC.get() {
        let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
    }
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
