//! As much of the zip format as checkpoints use.
//!
//! ```text
//! local header, data | local header, data | … | central record, central record, … | end record
//! ```
//!
//! A reader starts from the end record, which points to the central records, which point to the
//! local headers. Every number is little-endian.

mod read;
mod write;

pub use read::{Member, members};
pub use write::{ZIP64_FROM, ZipEntry, ZipWriter, alignment_field, central_record, end_record};

const LOCAL_HEADER: &[u8; 4] = b"PK\x03\x04";
const CENTRAL_RECORD: &[u8; 4] = b"PK\x01\x02";
const END_RECORD: &[u8; 4] = b"PK\x05\x06";
const ZIP64_END_RECORD: &[u8; 4] = b"PK\x06\x06";
const ZIP64_LOCATOR: &[u8; 4] = b"PK\x06\x07";

/// The id of the extra field that holds sizes and offsets too large for four bytes.
const ZIP64_FIELD: u16 = 1;
/// What stands in four bytes for a number that is in the zip64 field.
const IN_ZIP64: u64 = u32::MAX as u64;
