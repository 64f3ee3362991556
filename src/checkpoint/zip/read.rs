//! Reading an archive.

use std::io::{self, Read};
use std::ops::Range;

use crc32fast::Hasher;
use flate2::read::DeflateDecoder;

use super::constants::*;
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::input::{Input, little_endian};

const STORED: u64 = 0;
const DEFLATED: u64 = 8;
/// Deflate cannot do better than this.
const BEST_RATIO: u64 = 1032;

/// An entry, as the central directory describes it.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub size: u64,
    /// `None` once it is known that the writer took no checksums.
    pub crc: Option<u32>,
    packed_size: u64,
    deflated: bool,
    header_offset: u64,
}

/// Takes fields from the front of a record.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, len: u64) -> Result<&'a [u8], Cause> {
        self.0.split_off(..len as usize).ok_or_else(damaged_directory)
    }

    fn numbers<const N: usize>(&mut self, widths: [u64; N]) -> Result<[u64; N], Cause> {
        let mut numbers = widths;
        for number in &mut numbers {
            *number = little_endian(self.bytes(*number)?);
        }
        Ok(numbers)
    }

    fn expect(&mut self, signature: &[u8; 4]) -> Result<(), Cause> {
        if self.bytes(4)? == signature { Ok(()) } else { Err(damaged_directory()) }
    }
}

fn damaged_directory() -> Cause {
    Cause::Damaged("the zip archive's directory is damaged".into())
}

/// Reads the central directory.
pub fn members(input: &Input) -> Result<Vec<Member>, Cause> {
    let (size, offset) = find_directory(input)?;
    let directory = input.bytes(offset, size, "the zip archive's directory")?;
    let (mut fields, mut members) = (Fields(&directory), Vec::new());
    while !fields.0.is_empty() {
        members.push(Member::parse(&mut fields, input)?);
    }
    Ok(members)
}

/// The size and the offset of the central directory.
fn find_directory(input: &Input) -> Result<(u64, u64), Cause> {
    // The end record has 22 bytes, a zip64 locator of 20 before it and a comment after it.
    let len = input.len().min(20 + 22 + u64::from(u16::MAX));
    let tail = input.bytes(input.len() - len, len, "its end")?;
    let Some(at) = tail.windows(22).rposition(|record| record.starts_with(END_RECORD)) else {
        return Err(Cause::truncated("the zip archive has no end record"));
    };
    if let Some(locator) = tail[..at].last_chunk::<20>().filter(|l| l.starts_with(ZIP64_LOCATOR)) {
        let record = input.bytes(little_endian(&locator[8..16]), 56, "the zip64 end record")?;
        Fields(&record).expect(ZIP64_END_RECORD)?;
        return Ok(Fields(&record[40..]).numbers([8, 8])?.into());
    }
    Ok(Fields(&tail[at + 12..]).numbers([4, 4])?.into())
}

impl Member {
    fn parse(record: &mut Fields, input: &Input) -> Result<Self, Cause> {
        record.expect(CENTRAL_RECORD)?;
        let [_versions, flags, method, _time, crc] = record.numbers([4, 2, 2, 4, 4])?;
        let [mut packed_size, mut size] = record.numbers([4, 4])?;
        let [name_len, extra_len, comment_len] = record.numbers([2, 2, 2])?;
        let [_attributes, mut header_offset] = record.numbers([8, 4])?;
        // Some archivers on Windows write backslashes.
        let name = String::from_utf8_lossy(record.bytes(name_len)?).replace('\\', "/");
        let mut extra = Fields(record.bytes(extra_len)?);
        record.bytes(comment_len)?;

        while let Ok([id, len]) = extra.numbers([2, 2]) {
            let Ok(mut field) = extra.bytes(len).map(Fields) else { break };
            for number in [&mut size, &mut packed_size, &mut header_offset] {
                if id == u64::from(ZIP64_FIELD) && *number == IN_ZIP64 {
                    [*number] = field.numbers([8])?;
                }
            }
        }
        let possible = match method {
            _ if flags & 1 != 0 => refuse!(Unsupported, "the entry {name:?} is encrypted"),
            STORED => size == packed_size,
            DEFLATED => size / BEST_RATIO <= packed_size,
            _ => {
                refuse!(Unsupported, "the entry {name:?} is packed by method {method}; use deflate")
            }
        };
        if !possible || input.range(header_offset, packed_size, "").is_err() {
            refuse!(Damaged, "the entry {name:?} claims {size} bytes that the file does not hold");
        }
        let (crc, deflated) = (Some(crc as u32), method == DEFLATED);
        Ok(Self { name, size, crc, packed_size, deflated, header_offset })
    }

    /// The first `len` bytes of the entry, unpacked but not checked.
    pub fn start(&self, input: &Input, len: u64) -> Result<Vec<u8>, Cause> {
        if len > self.size {
            refuse!(Damaged, "the entry {:?} is cut short", self.name);
        }
        let (mut data, mut bytes) = (input.section(self.data(input)?), vec![0; len as usize]);
        match self.deflated {
            true => self.inflate(&mut DeflateDecoder::new(data), &mut bytes)?,
            false => data.read_exact(&mut bytes)?,
        }
        Ok(bytes)
    }

    /// Unpacks all but the first `skip` bytes of the entry into `target`, which has their size, and
    /// checks the CRC of the whole.
    pub fn read_into(&self, input: &Input, skip: u64, target: &mut [u8]) -> Result<(), Cause> {
        let (data, mut skipped) = (self.data(input)?, vec![0; skip as usize]);
        let checksum = |bytes: &[u8]| {
            let mut hasher = Hasher::new();
            hasher.update(bytes);
            hasher
        };
        let parts = if self.deflated {
            let mut decoder = DeflateDecoder::new(input.section(data));
            self.inflate(&mut decoder, &mut skipped)?;
            self.inflate(&mut decoder, target)?;
            vec![checksum(target)]
        } else {
            input.section(data.clone()).read_exact(&mut skipped)?;
            input.fill(data.start + skip, target, checksum)?
        };
        let mut whole = checksum(&skipped);
        parts.iter().for_each(|part| whole.combine(part));
        if self.crc.is_some_and(|crc| crc != whole.finalize()) {
            let name = &self.name;
            refuse!(Damaged, "the entry {name:?} fails its CRC checksum, so the file is damaged");
        }
        Ok(())
    }

    /// Where the packed bytes lie: after the local header.
    fn data(&self, input: &Input) -> Result<Range<u64>, Cause> {
        let header = input.bytes(self.header_offset, 30, "an entry's header")?;
        if !header.starts_with(LOCAL_HEADER) {
            let name = &self.name;
            refuse!(Damaged, "the entry {name:?} is not at the offset that the directory gives");
        }
        let [name_len, extra_len] = Fields(&header[26..]).numbers([2, 2])?;
        input.range(self.header_offset + 30 + name_len + extra_len, self.packed_size, "an entry")
    }

    fn inflate(&self, decoder: &mut dyn Read, target: &mut [u8]) -> Result<(), Cause> {
        use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        decoder.read_exact(target).map_err(|error| match error.kind() {
            InvalidData | InvalidInput | UnexpectedEof => {
                Cause::Damaged(format!("the entry {:?} does not unpack: {error}", self.name))
            }
            _ => error.into(),
        })
    }
}
