//! ONNX's `TensorProto`, and the three places where its values may be.

use std::collections::HashMap;
use std::ops::Range;

use super::external::ExternalFiles;
use super::names::is_pytorch_name;
use super::wire::{Field, Packing, Wire};
use crate::checkpoint::contents::{Place, Storage};
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::limits;
use crate::checkpoint::view::checked_bytes;
use crate::state::StoredDType;

pub struct Initializer {
    pub name: String,
    /// ONNX's number for the data type.
    code: u64,
    shape: Vec<usize>,
    values: Values,
}

enum Values {
    Raw(Range<u64>),
    Decoded(Vec<u8>),
    /// The keys are `location`, `offset` and `length`.
    External(HashMap<String, String>),
}

fn dtype_of(code: u64) -> Result<StoredDType, Cause> {
    use StoredDType::*;
    Ok(match code {
        1 => F32,
        2 => U8,
        3 => I8,
        4 => U16,
        5 => I16,
        6 => I32,
        7 => I64,
        9 => Bool,
        10 => F16,
        11 => F64,
        12 => U32,
        13 => U64,
        14 => Complex64,
        15 => Complex128,
        16 => BF16,
        17 => F8E4M3,
        19 => F8E5M2,
        _ if values_per_byte(code).is_some() => U8,
        _ => refuse!(Unsupported, "forge does not know ONNX's data type {code}"),
    })
}

/// For the types of quantised models that forge has no dtype for. They are read as their bytes.
fn values_per_byte(code: u64) -> Option<usize> {
    match code {
        18 | 20 | 24 => Some(1),
        21..=23 => Some(2),
        25 | 26 => Some(4),
        _ => None,
    }
}

impl Initializer {
    pub fn read(wire: &mut Wire, message: Field) -> Result<Self, Cause> {
        let (mut name, mut code, mut shape) = (String::new(), 0, Vec::new());
        let (mut raw, mut typed, mut external) = (None, Vec::new(), HashMap::new());
        wire.fields(message, |wire, number, field| {
            match (number, field) {
                (1, field) => wire.numbers(field, Packing::Varint, |size| {
                    // One more than the limit is enough to be refused for it.
                    if shape.len() <= limits::DIMENSIONS {
                        shape.push(usize::try_from(size).unwrap_or(usize::MAX));
                    }
                })?,
                (2, Field::Number(number)) => code = number,
                (8, field) => name = wire.text(field)?,
                (9, Field::Bytes(range)) => raw = Some(range),
                (13, field) => external.extend([wire.text_pair(field)?]),
                (4, field) => typed.push((field, Packing::Fixed(4))),
                (10, field) => typed.push((field, Packing::Fixed(8))),
                (5 | 7 | 11, field) => typed.push((field, Packing::Varint)),
                _ => {}
            }
            Ok(())
        })?;
        let values = match raw {
            _ if !external.is_empty() => Values::External(external),
            Some(range) => Values::Raw(range),
            None => {
                // Small types come in wider integers, and a float16 as its bits.
                let mut bytes = Vec::new();
                for (field, packing) in typed {
                    let width = if let Packing::Fixed(width) = packing {
                        width
                    } else {
                        dtype_of(code).map_or(8, |dtype| dtype.size().min(8))
                    };
                    wire.numbers(field, packing, |number| {
                        bytes.extend(&number.to_le_bytes()[..width])
                    })?;
                }
                Values::Decoded(bytes)
            }
        };
        Ok(Self { name, code, shape, values })
    }

    /// A vector of `f32`, which is how a `Constant` node may hold its value too.
    pub fn of_floats(bytes: Vec<u8>) -> Self {
        Self {
            name: String::new(),
            code: 1,
            shape: vec![bytes.len() / 4],
            values: Values::Decoded(bytes),
        }
    }

    pub fn is_quantised(&self) -> bool {
        values_per_byte(self.code).is_some()
    }

    /// Most `Constant` nodes hold shapes, indices, masks and single numbers, which are not weights.
    pub fn may_be_weight(&self) -> bool {
        use StoredDType::*;
        let is_single = self.shape.len() < 2 && self.shape.iter().all(|&size| size <= 1);
        dtype_of(self.code).is_ok_and(|dtype| {
            is_pytorch_name(&self.name) || !is_single && !matches!(dtype, I64 | I32 | Bool)
        })
    }

    pub fn locate(
        self,
        files: &mut ExternalFiles,
    ) -> Result<(StoredDType, Vec<usize>, Storage), Cause> {
        let (dtype, mut shape) = (dtype_of(self.code)?, self.shape);
        if let Some(count @ 2..) = values_per_byte(self.code) {
            shape = vec![(checked_bytes(dtype, &shape)? as usize).div_ceil(count)];
        }
        let (bytes, place) = match self.values {
            Values::Raw(range) => (range.end - range.start, Place::At(range.start)),
            Values::Decoded(bytes) => (bytes.len() as u64, Place::Decoded(bytes)),
            Values::External(keys) => {
                let number = |key: &str, default: u64| match keys.get(key).map(|text| text.parse())
                {
                    Some(Err(_)) => refuse!(Damaged, "its external {key} is not a number"),
                    number => Ok(number.and_then(Result::ok).unwrap_or(default)),
                };
                let offset = number("offset", 0)?;
                let bytes = number("length", checked_bytes(dtype, &shape)?)?;
                let location = keys.get("location").map_or("", String::as_str);
                (bytes, Place::OtherFile(files.find(location, offset, bytes)?, offset))
            }
        };
        Ok((dtype, shape, Storage::little_endian(bytes, place)))
    }
}
