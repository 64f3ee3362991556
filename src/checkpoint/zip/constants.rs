//! The marks that both the reader and the writer know.

pub const LOCAL_HEADER: &[u8; 4] = b"PK\x03\x04";
pub const CENTRAL_RECORD: &[u8; 4] = b"PK\x01\x02";
pub const END_RECORD: &[u8; 4] = b"PK\x05\x06";
pub const ZIP64_END_RECORD: &[u8; 4] = b"PK\x06\x06";
pub const ZIP64_LOCATOR: &[u8; 4] = b"PK\x06\x07";

/// The id of the extra field that holds sizes and offsets too large for four bytes.
pub const ZIP64_FIELD: u16 = 1;
/// What stands in four bytes for a number that is in the zip64 field.
pub const IN_ZIP64: u64 = u32::MAX as u64;
