//! Writing an archive whose entries are stored as they are, and aligned for memory mapping.

use std::cell::Cell;
use std::fmt;
use std::io::{self, Write};

use super::constants::*;

/// Every entry's data starts at a multiple of this.
const ALIGNMENT: u64 = 64;
/// The id of the extra field that only takes up room. PyTorch uses the same.
const PADDING_FIELD: &[u8; 2] = b"FB";
/// Version 4.5 of the zip specification, the first with zip64.
const VERSION: u16 = 45;
/// The flag that says that names are UTF-8.
const UTF8_NAMES: u16 = 1 << 11;
/// 1 January 1980, the earliest date there is, so that equal trees give equal files.
const DATE: u16 = 0x21;

thread_local! {
    /// The least number that goes into a zip64 field. Tests lower it, to do without 4 GiB of data.
    pub static ZIP64_FROM: Cell<u64> = const { Cell::new(IN_ZIP64) };
}

/// What the central directory has to know of an entry that has been written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZipEntry {
    /// Its path in the archive.
    pub name: String,
    /// The bytes in its data.
    pub size: u64,
    /// The CRC-32 of its data.
    pub crc: u32,
    /// Where in the archive its local header starts.
    pub offset: u64,
}

/// Writes an archive, counting its bytes.
pub struct ZipWriter<'a> {
    out: &'a mut dyn Write,
    /// The number of bytes written so far.
    position: u64,
}

impl fmt::Debug for ZipWriter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("ZipWriter").field("position", &self.position).finish_non_exhaustive()
    }
}

/// The extra field that pads a local header, so that the data after it is aligned.
///
/// The field will be written at `position` in the archive, and must end at the first multiple of
/// `ALIGNMENT` that leaves room for it. It is the two bytes of `PADDING_FIELD`, then the number
/// of padding bytes as a little-endian `u16`, then that many zeros. So it is never under 4 bytes.
// EXERCISE zip_alignment
pub fn alignment_field(position: u64) -> Vec<u8> {
    let padding_start = position + 4;
    let padding = padding_start.next_multiple_of(ALIGNMENT) - padding_start;
    let mut field = PADDING_FIELD.to_vec();
    field.extend((padding as u16).to_le_bytes());
    field.resize(4 + padding as usize, 0);
    field
}

impl<'a> ZipWriter<'a> {
    /// Starts an archive at the start of `out`.
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, position: 0 }
    }

    /// Writes `bytes`, and moves `self.position` past them.
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    /// Writes a local header and then `data`, both with `self.put`, and describes the entry.
    ///
    /// Numbers are little-endian, and lengths are in bytes. `crc32fast::hash` gives a CRC-32.
    ///
    /// | Bytes | The local header holds |
    /// |---|---|
    /// | 4 | `LOCAL_HEADER` |
    /// | 10 | `fixed_fields` |
    /// | 4 | the CRC-32 of `data` |
    /// | 4, 4 | the length of `data`, through `narrow`, twice: packed and unpacked |
    /// | 2, 2 | the length of the name, and that of the two extra fields together |
    /// | | the name |
    /// | | the extra field `zip64_field(&[size, size])`, which is empty below 4 GiB |
    /// | | the extra field [`alignment_field`], for its position after the name and the zip64 field |
    ///
    /// Leave it to `narrow` and `zip64_field` to say what is large: the tests lower their limit.
    // EXERCISE zip_entry
    pub fn write_entry(&mut self, name: &str, data: &[u8]) -> io::Result<ZipEntry> {
        let (offset, size, crc) = (self.position, data.len() as u64, crc32fast::hash(data));
        let mut extra = zip64_field(&[size, size]);
        extra.extend(alignment_field(offset + (30 + name.len() + extra.len()) as u64));

        self.put(LOCAL_HEADER)?;
        self.put(&fixed_fields())?;
        self.put(&crc.to_le_bytes())?;
        self.put(&narrow(size).to_le_bytes())?;
        self.put(&narrow(size).to_le_bytes())?;
        self.put(&(name.len() as u16).to_le_bytes())?;
        self.put(&(extra.len() as u16).to_le_bytes())?;
        self.put(name.as_bytes())?;
        self.put(&extra)?;
        self.put(data)?;
        Ok(ZipEntry { name: name.into(), size, crc, offset })
    }

    /// Ends the archive with the directory of its `entries`.
    pub fn finish(mut self, entries: &[ZipEntry]) -> io::Result<()> {
        let offset = self.position;
        entries.iter().try_for_each(|entry| self.put(&central_record(entry)))?;
        let (count, size) = (entries.len() as u64, self.position - offset);
        let short_count = u16::try_from(count).unwrap_or(u16::MAX);
        if short_count == u16::MAX || self.position >= IN_ZIP64 {
            self.put(&zip64_end(count, size, offset))?;
        }
        self.put(&end_record(short_count, narrow(size), narrow(offset)))
    }
}

/// The record of `entry` in the central directory. Numbers are little-endian.
///
/// | Bytes | The record holds |
/// |---|---|
/// | 4 | `CENTRAL_RECORD` |
/// | 2 | `VERSION`, as the version that made the archive |
/// | 10 | `fixed_fields` |
/// | 4 | the CRC-32 |
/// | 4, 4 | the size, through `narrow`, twice |
/// | 2, 2 | the length of the name in bytes, and that of the extra field |
/// | 10 | zeros: no comment, the first disk, no attributes |
/// | 4 | the offset of the local header, through `narrow` |
/// | | the name |
/// | | the extra field `zip64_field(&[size, size, offset])` |
// EXERCISE zip_central_record
pub fn central_record(entry: &ZipEntry) -> Vec<u8> {
    let extra = zip64_field(&[entry.size, entry.size, entry.offset]);
    let mut record = CENTRAL_RECORD.to_vec();
    record.extend(VERSION.to_le_bytes());
    record.extend(fixed_fields());
    record.extend(entry.crc.to_le_bytes());
    record.extend(narrow(entry.size).to_le_bytes());
    record.extend(narrow(entry.size).to_le_bytes());
    record.extend((entry.name.len() as u16).to_le_bytes());
    record.extend((extra.len() as u16).to_le_bytes());
    record.extend([0; 10]);
    record.extend(narrow(entry.offset).to_le_bytes());
    record.extend(entry.name.as_bytes());
    record.extend(extra);
    record
}

/// The last 22 bytes of an archive whose directory has `count` records in `size` bytes, and starts
/// at `offset`. Numbers are little-endian.
///
/// | Bytes | The record holds |
/// |---|---|
/// | 4 | `END_RECORD` |
/// | 4 | zeros: this is the first disk, and the directory is on it |
/// | 2, 2 | `count`, twice: on this disk and in all |
/// | 4, 4 | `size`, then `offset` |
/// | 2 | zeros: no comment |
// EXERCISE zip_end_record
pub fn end_record(count: u16, size: u32, offset: u32) -> Vec<u8> {
    let mut record = END_RECORD.to_vec();
    record.extend([0; 4]);
    record.extend(count.to_le_bytes());
    record.extend(count.to_le_bytes());
    record.extend(size.to_le_bytes());
    record.extend(offset.to_le_bytes());
    record.extend([0; 2]);
    record
}

/// The ten bytes that are the same for every entry: the version needed to read it, the flags, the
/// method (stored), the time and the date.
fn fixed_fields() -> Vec<u8> {
    [VERSION, UTF8_NAMES, 0, 0, DATE].map(u16::to_le_bytes).concat()
}

/// A size or an offset in four bytes. One that does not fit becomes the mark for "see zip64".
fn narrow(number: u64) -> u32 {
    (if number < ZIP64_FROM.get() { number } else { IN_ZIP64 }) as u32
}

/// The extra field for those of `numbers` that `narrow` cannot hold. Empty if there are none.
fn zip64_field(numbers: &[u64]) -> Vec<u8> {
    let large = numbers.iter().filter(|&&number| number >= ZIP64_FROM.get());
    let body: Vec<u8> = large.flat_map(|number| number.to_le_bytes()).collect();
    if body.is_empty() {
        return body;
    }
    [[ZIP64_FIELD, body.len() as u16].map(u16::to_le_bytes).concat(), body].concat()
}

/// The wide form of the end record, and the locator that points back at it.
fn zip64_end(count: u64, size: u64, offset: u64) -> Vec<u8> {
    const REST_OF_RECORD: u64 = 44;
    [
        ZIP64_END_RECORD,
        &REST_OF_RECORD.to_le_bytes()[..],
        &[VERSION, VERSION].map(u16::to_le_bytes).concat(),
        &[0, count, count, size, offset].map(u64::to_le_bytes).concat(), // 0: the disk numbers
        ZIP64_LOCATOR,
        &0u32.to_le_bytes(), // on the first disk
        &(offset + size).to_le_bytes(),
        &1u32.to_le_bytes(), // of one
    ]
    .concat()
}
