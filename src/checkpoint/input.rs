//! The bytes of a file, read by position so that several threads can share it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::error::{Cause, Error, refuse};

/// Small enough to be still in the cache when its checksum is taken.
const CHUNK: usize = 256 << 10;
/// Less than this is not worth waking other threads for.
const PARALLEL_FROM: usize = 8 * CHUNK;

pub enum Input<'a> {
    File { file: File, len: u64, path: PathBuf },
    Memory(&'a [u8]),
}

/// Opens `path` for `read`, and names it in any error.
pub fn with_file<T>(
    path: &Path,
    read: impl FnOnce(&Input) -> Result<T, Cause>,
) -> Result<T, Error> {
    Input::open(path).and_then(|input| read(&input)).map_err(|cause| Error::new(path, cause))
}

impl Input<'_> {
    pub fn open(path: &Path) -> Result<Self, Cause> {
        // Asked before opening, because opening a named pipe waits for a writer.
        let kind = fs::metadata(path)?.file_type();
        if kind.is_dir() {
            refuse!(Unsupported, "this is a folder; name the checkpoint file in it");
        } else if !kind.is_file() {
            refuse!(Unsupported, "this is a pipe or a device; copy it to a file first");
        }
        let file = File::open(path)?;
        Ok(Self::File { len: file.metadata()?.len(), file, path: path.into() })
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::File { len, .. } => *len,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// The `len` bytes from `start`, if the file has them. `what` is their name in the error.
    pub fn range(&self, start: u64, len: u64, what: &str) -> Result<Range<u64>, Cause> {
        match start.checked_add(len) {
            Some(end) if end <= self.len() => Ok(start..end),
            _ => Err(Cause::truncated(&format!("it ends before {what} does"))),
        }
    }

    pub fn section(&self, range: Range<u64>) -> Section<'_> {
        Section { input: self, range }
    }

    /// Reads `len` bytes from `start`, having checked that the file has them.
    pub fn bytes(&self, start: u64, len: u64, what: &str) -> Result<Vec<u8>, Cause> {
        let range = self.range(start, len, what)?;
        let mut bytes = vec![0; len as usize];
        self.section(range).read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Fills `target` from `start`, and returns what `digest` makes of each chunk, in order.
    pub fn fill<T: Send>(
        &self,
        start: u64,
        target: &mut [u8],
        digest: impl Fn(&[u8]) -> T + Sync,
    ) -> io::Result<Vec<T>> {
        let read = |(index, chunk): (usize, &mut [u8])| {
            self.section(start + (index * CHUNK) as u64..self.len()).read_exact(chunk)?;
            Ok(digest(chunk))
        };
        if target.len() < PARALLEL_FROM {
            target.chunks_mut(CHUNK).enumerate().map(read).collect()
        } else {
            target.par_chunks_mut(CHUNK).enumerate().map(read).collect()
        }
    }

    fn read_at(&self, target: &mut [u8], position: u64) -> io::Result<usize> {
        match self {
            #[cfg(unix)]
            Self::File { file, .. } => std::os::unix::fs::FileExt::read_at(file, target, position),
            #[cfg(windows)]
            Self::File { file, .. } => {
                std::os::windows::fs::FileExt::seek_read(file, target, position)
            }
            Self::Memory(bytes) => bytes.get(position as usize..).unwrap_or_default().read(target),
        }
    }
}

/// A reader of part of an [`Input`].
pub struct Section<'a> {
    input: &'a Input<'a>,
    range: Range<u64>,
}

impl Read for Section<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let len = self.range.end.saturating_sub(self.range.start).min(target.len() as u64);
        let count = self.input.read_at(&mut target[..len as usize], self.range.start)?;
        self.range.start += count as u64;
        Ok(count)
    }
}

/// The number in up to eight little-endian `bytes`.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
