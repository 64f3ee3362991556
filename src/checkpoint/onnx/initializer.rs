//! ONNX's `TensorProto`, and the three places where its values may be.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use super::wire::{Field, Packing, Wire};
use crate::checkpoint::contents::{Place, Storage};
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::input::Input;
use crate::checkpoint::limits;
use crate::checkpoint::view::checked_bytes;
use crate::state::StoredDType;

pub struct Initializer {
    pub name: String,
    dtype: StoredDType,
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
        21..=23 => refuse!(Unsupported, "it is quantised to four bits, which forge does not read"),
        _ => refuse!(Unsupported, "forge does not know ONNX's data type {code}"),
    })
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
        let dtype = dtype_of(code).map_err(|cause| cause.in_tensor(&name))?;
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
                        dtype.size().min(8)
                    };
                    wire.numbers(field, packing, |number| {
                        bytes.extend(&number.to_le_bytes()[..width])
                    })?;
                }
                Values::Decoded(bytes)
            }
        };
        Ok(Self { name, dtype, shape, values })
    }

    pub fn locate(
        self,
        files: &mut ExternalFiles,
    ) -> Result<(StoredDType, Vec<usize>, Storage), Cause> {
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
                let bytes = number("length", checked_bytes(self.dtype, &self.shape)?)?;
                let location = keys.get("location").map_or("", String::as_str);
                (bytes, Place::OtherFile(files.find(location, offset, bytes)?, offset))
            }
        };
        Ok((self.dtype, self.shape, Storage { bytes, place }))
    }
}

/// The files beside a model that hold its values. A model must not get us to read any other.
pub struct ExternalFiles<'a> {
    model: Option<&'a Path>,
    sizes: HashMap<PathBuf, u64>,
}

impl<'a> ExternalFiles<'a> {
    pub fn beside(model: &'a Input) -> Self {
        let model = if let Input::File { path, .. } = model { Some(path.as_path()) } else { None };
        Self { model, sizes: HashMap::new() }
    }

    pub fn total_bytes(&self) -> u64 {
        self.sizes.values().fold(0, |total, &size| total.saturating_add(size))
    }

    fn find(&mut self, location: &str, offset: u64, bytes: u64) -> Result<PathBuf, Cause> {
        let Some(model) = self.model else {
            refuse!(
                Unsupported,
                "its values are in another file, so the model must be read from its folder"
            );
        };
        let outside = || {
            Cause::Unsupported(format!(
                "its external file {location:?} is outside the model's folder"
            ))
        };
        if !Path::new(location)
            .components()
            .all(|c| matches!(c, Component::Normal(_) | Component::CurDir))
        {
            return Err(outside());
        }
        let folder = fs::canonicalize(std::path::absolute(model)?.with_file_name(""))?;
        let path = fs::canonicalize(folder.join(location)).map_err(|error| {
            Cause::Damaged(format!("its external file {location:?} is missing: {error}"))
        })?;
        // In a download cache, the model and its data are both links into one other folder.
        if !path.starts_with(&folder) && path.parent() != fs::canonicalize(model)?.parent() {
            return Err(outside());
        }
        let file = Input::open(&path)?;
        if file.range(offset, bytes, "").is_err() {
            refuse!(Damaged, "its external file {location:?} is truncated");
        }
        self.sizes.insert(path.clone(), file.len());
        Ok(path)
    }
}
