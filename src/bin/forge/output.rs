//! What the commands share in writing files and text.

use std::path::Path;

use forge::checkpoint::{SaveOptions, check_name};
use sha2::{Digest, Sha256};

/// Any failure. It is printed on standard error, and the exit status is 2.
pub type Failure = Box<dyn std::error::Error>;

/// How to save to `path`. Fails before any work is done if that would overwrite without `force`.
pub fn destination(path: &Path, force: bool) -> Result<SaveOptions, Failure> {
    check_name(path)?;
    if !force && path.symlink_metadata().is_ok() {
        return Err(format!("{} already exists; add --force to replace it", path.display()).into());
    }
    Ok(SaveOptions::new().overwrite(force))
}

/// `text` with its control characters spelled out, since names in it come from files.
pub fn printable(text: &str) -> String {
    let safe =
        |c: char| if c.is_control() && c != '\n' { c.escape_debug().to_string() } else { c.into() };
    text.chars().map(safe).collect()
}

/// The finished hash, in hexadecimal.
pub fn hex(hasher: Sha256) -> String {
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}
