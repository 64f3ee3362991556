//! The header of an `.npy` file: a mark, a version, a length, and a Python dict of that length.
//!
//! ```text
//! {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
//! ```

use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::input::little_endian;
use crate::checkpoint::limits;
use crate::state::StoredDType;

const MAGIC: &[u8] = b"\x93NUMPY";
/// The values start at a multiple of this.
const ALIGNMENT: usize = 64;

/// NumPy's codes: a letter for the kind, and the size in bytes.
const DTYPES: [(StoredDType, &str); 14] = [
    (StoredDType::F64, "f8"),
    (StoredDType::F32, "f4"),
    (StoredDType::F16, "f2"),
    (StoredDType::I64, "i8"),
    (StoredDType::I32, "i4"),
    (StoredDType::I16, "i2"),
    (StoredDType::I8, "i1"),
    (StoredDType::U64, "u8"),
    (StoredDType::U32, "u4"),
    (StoredDType::U16, "u2"),
    (StoredDType::U8, "u1"),
    (StoredDType::Bool, "b1"),
    (StoredDType::Complex64, "c8"),
    (StoredDType::Complex128, "c16"),
];

pub struct Header {
    /// Its own length in bytes, which is where the values start.
    pub len: u64,
    /// `None` for an array of text, dates, records or Python objects.
    pub dtype: Option<StoredDType>,
    pub big_endian: bool,
    /// Whether the first index changes fastest.
    pub column_major: bool,
    pub shape: Vec<usize>,
}

impl Header {
    /// `start(len)` gives the first `len` bytes of the file.
    pub fn read(start: impl Fn(u64) -> Result<Vec<u8>, Cause>) -> Result<Header, Cause> {
        let head = start(12)?;
        let (text_start, text_len) = match head.strip_prefix(MAGIC) {
            Some([1, ..]) => (10, little_endian(&head[8..10])),
            Some([2 | 3, ..]) => (12, little_endian(&head[8..12])),
            Some([version, ..]) => {
                refuse!(Unsupported, "forge does not read version {version} of .npy")
            }
            _ => refuse!(Damaged, "it does not start as an .npy file does"),
        };
        if text_len > limits::NPY_HEADER_BYTES {
            let limit = limits::NPY_HEADER_BYTES;
            refuse!(Limit, "its header has {text_len} bytes; the limit is {limit}");
        }
        let len = text_start + text_len;
        let text = String::from_utf8_lossy(&start(len)?[text_start as usize..]).replace('"', "'");
        Header::parse(&text, len).ok_or(Cause::Damaged("its .npy header is damaged".into()))
    }

    fn parse(text: &str, len: u64) -> Option<Header> {
        let after =
            |key: &str| Some(text.rsplit_once(key)?.1.trim_start().strip_prefix(':')?.trim_start());
        // An array of records has a list here.
        let code = match after("'descr'")?.strip_prefix('\'') {
            Some(quoted) => quoted.split_once('\'')?.0,
            None => "",
        };
        let kind = code.trim_start_matches(['<', '>', '|', '=']);
        let column_major = after("'fortran_order'")?.split([',', '}']).next()?.trim();
        let sizes = after("'shape'")?.strip_prefix('(')?.split_once(')')?.0.trim();
        // Python 2 wrote `3L`.
        let shape =
            sizes.split_terminator(',').map(|size| size.trim().trim_end_matches('L').parse().ok());
        Some(Header {
            len,
            dtype: DTYPES.iter().find(|(_, known)| *known == kind).map(|(dtype, _)| *dtype),
            big_endian: code.starts_with('>'),
            column_major: ["False", "True"].iter().position(|word| *word == column_major)? == 1,
            shape: shape.collect::<Option<_>>()?,
        })
    }
}

/// The header, in version 1, for row-major little-endian values.
pub fn encode(dtype: StoredDType, shape: &[usize]) -> Result<Vec<u8>, Cause> {
    let Some((_, code)) = DTYPES.iter().find(|(known, _)| *known == dtype) else {
        refuse!(Unsupported, "NumPy has no {dtype}; convert it first (--dtype float32)");
    };
    if shape.len() > limits::DIMENSIONS {
        refuse!(Limit, "it has {} dimensions; the limit is {}", shape.len(), limits::DIMENSIONS);
    }
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let sizes = match shape {
        [size] => format!("{size},"),
        _ => shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
    };
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    // Ten bytes come before the text, and spaces and a newline after it.
    let text_len = (10 + text.len() + 1).next_multiple_of(ALIGNMENT) - 10;
    let text = format!("{text:<0$}\n", text_len - 1);
    Ok([MAGIC, &[1, 0], &(text_len as u16).to_le_bytes(), text.as_bytes()].concat())
}
