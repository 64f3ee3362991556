//! The IDX format: a short header, then an array's values, all big-endian.

use std::io::{self, Read};
use std::path::Path;

use byteorder::{BigEndian, ByteOrder};
use flate2::read::MultiGzDecoder;

use super::Error;
use crate::array::{Array, Element};

/// The most values that a file may hold. MNIST's largest has 47 million.
const MAX_VALUES: usize = 1 << 30;
const LONGEST_HEADER: u64 = 4 + 4 * 255;

#[derive(Debug)]
struct Header {
    /// Names the type of the values.
    type_code: u8,
    shape: Vec<usize>,
    /// The header's own length in bytes, which is where the values start.
    len: usize,
}

#[derive(Debug)]
enum HeaderFault {
    /// The first two bytes are not both zero.
    NotIdx,
    /// The bytes end inside the header.
    CutShort,
}

/// Reads the header at the start of `bytes`, which may go on past it, or stop too soon.
///
/// A header is two zero bytes, the type code, one byte that counts the dims, and then the size of
/// each dim as a big-endian `u32` (see `BigEndian::read_u32` or `u32::from_be_bytes`). Fewer than
/// four bytes are always `CutShort`. Any type code is accepted here. It must never panic.
// EXERCISE idx_header
fn parse_header(bytes: &[u8]) -> Result<Header, HeaderFault> {
    let (type_code, ndim) = match bytes.first_chunk() {
        Some(&[0, 0, type_code, ndim]) => (type_code, usize::from(ndim)),
        Some(_) => return Err(HeaderFault::NotIdx),
        None => return Err(HeaderFault::CutShort),
    };
    let len = 4 + 4 * ndim;
    let sizes = bytes.get(4..len).ok_or(HeaderFault::CutShort)?;
    let shape = sizes.chunks(4).map(|size| BigEndian::read_u32(size) as usize).collect();
    Ok(Header { type_code, shape, len })
}

/// Reads an IDX file, gzipped or not. Integers become `i64`, and floats keep their type.
pub fn read_idx(path: impl AsRef<Path>) -> Result<Array, Error> {
    Ok(Idx::open(path.as_ref())?.to_array())
}

/// [`read_idx`] for a file that is in memory already.
pub fn parse_idx(bytes: &[u8]) -> Result<Array, Error> {
    let idx =
        Idx::parse(bytes).map_err(|cause| Error::Invalid { path: "the IDX data".into(), cause })?;
    Ok(idx.to_array())
}

/// A checked file, with its values still as bytes.
pub(super) struct Idx {
    header: Header,
    /// The whole file, after any gzip is undone.
    pub(super) bytes: Vec<u8>,
}

impl Idx {
    pub(super) fn open(path: &Path) -> Result<Idx, Error> {
        let file =
            std::fs::File::open(path).map_err(|cause| Error::Io { path: path.into(), cause })?;
        Idx::parse(file).map_err(|cause| Error::Invalid { path: path.into(), cause })
    }

    /// Memory grows with the bytes that arrive, never with the sizes that the header claims.
    pub(super) fn parse(source: impl Read) -> Result<Idx, String> {
        let mut source = unzipped(source).map_err(describe)?;
        let mut bytes = Vec::new();
        source.by_ref().take(LONGEST_HEADER).read_to_end(&mut bytes).map_err(describe)?;
        let header = parse_header(&bytes).map_err(|fault| explain(fault, &bytes))?;

        let expected = header.len + header.data_len()?;
        let unread = (expected + 1).saturating_sub(bytes.len());
        source.take(unread as u64).read_to_end(&mut bytes).map_err(describe)?;
        let (shape, found) = (&header.shape, bytes.len());
        match found.cmp(&expected) {
            std::cmp::Ordering::Equal => Ok(Idx { header, bytes }),
            std::cmp::Ordering::Less => Err(format!(
                "it is cut short: shape {shape:?} takes {expected} bytes, but there are {found}; fetch it again"
            )),
            std::cmp::Ordering::Greater => Err(format!(
                "it is damaged: it goes on past the {expected} bytes that shape {shape:?} takes"
            )),
        }
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// The values, if they are unsigned bytes.
    pub(super) fn as_bytes(&self) -> Option<&[u8]> {
        (self.header.type_code == 0x08).then(|| &self.bytes[self.header.len..])
    }

    pub(super) fn to_array(&self) -> Array {
        match self.header.type_code {
            0x08 => self.decode(|[byte]| i64::from(byte)),
            0x09 => self.decode(|bytes| i64::from(i8::from_be_bytes(bytes))),
            0x0B => self.decode(|bytes| i64::from(i16::from_be_bytes(bytes))),
            0x0C => self.decode(|bytes| i64::from(i32::from_be_bytes(bytes))),
            0x0D => self.decode(f32::from_be_bytes),
            _ => self.decode(f64::from_be_bytes),
        }
    }

    fn decode<T: Element, const N: usize>(&self, value: impl Fn([u8; N]) -> T) -> Array {
        let (values, _) = self.bytes[self.header.len..].as_chunks();
        Array::from_vec(values.iter().copied().map(value).collect(), self.shape())
    }
}

impl Header {
    fn data_len(&self) -> Result<usize, String> {
        let value_len = match self.type_code {
            0x08 | 0x09 => 1,
            0x0B => 2,
            0x0C | 0x0D => 4,
            0x0E => 8,
            other => return Err(format!("it is not an IDX file: {other:#04x} is no IDX type")),
        };
        // Empty dims count as 1, so that the sizes beside them are bounded too.
        if self.shape.iter().fold(1, |count, &size| size.max(1).saturating_mul(count)) > MAX_VALUES
        {
            return Err(format!("shape {:?} is past the limit of {MAX_VALUES} values", self.shape));
        }
        Ok(self.shape.iter().product::<usize>() * value_len)
    }
}

/// Goes by the contents, since gzipped files turn up under plain names, and the other way round.
fn unzipped<'a>(mut source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    source.by_ref().take(2).read_to_end(&mut magic)?;
    let gzipped = magic == [0x1f, 0x8b];
    let whole = io::Cursor::new(magic).chain(source);
    Ok(if gzipped { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) })
}

fn describe(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "its gzip stream is cut short; fetch it again".into(),
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
            format!("it is damaged ({error}); fetch it again")
        }
        _ => error.to_string(),
    }
}

fn explain(fault: HeaderFault, bytes: &[u8]) -> String {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    match fault {
        HeaderFault::CutShort if bytes.is_empty() => "it is empty; fetch it again",
        HeaderFault::CutShort => "it is cut short inside its header; fetch it again",
        _ if text.starts_with(b"<") => {
            "it is an HTML page, left by a failed download; fetch it again"
        }
        _ if text.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer; run `git lfs pull`"
        }
        HeaderFault::NotIdx => "it is not an IDX file: those start with two zero bytes",
    }
    .into()
}
