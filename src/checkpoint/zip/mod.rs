//! As much of the zip format as checkpoints use.
//!
//! ```text
//! local header, data | local header, data | … | central record, central record, … | end record
//! ```
//!
//! A reader starts from the end record, which points to the central records, which point to the
//! local headers. Every number is little-endian.

mod constants;
mod read;
mod write;

pub use read::{Member, members};
pub use write::{ZIP64_FROM, ZipEntry, ZipWriter, alignment_field, central_record, end_record};
