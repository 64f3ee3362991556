//! safetensors: the length of a JSON header, the header, and then the tensors' bytes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};

use serde::de::{Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::contents::{Contents, Place, Storage};
use super::error::{Cause, refuse};
use super::input::{Input, little_endian};
use super::limits;
use crate::state::{self, StateDict, StoredDType, StoredTensor, Value};

const METADATA: &str = "__metadata__";

const DTYPES: [(StoredDType, &str); 16] = [
    (StoredDType::F64, "F64"),
    (StoredDType::F32, "F32"),
    (StoredDType::F16, "F16"),
    (StoredDType::BF16, "BF16"),
    (StoredDType::F8E4M3, "F8_E4M3"),
    (StoredDType::F8E5M2, "F8_E5M2"),
    (StoredDType::I64, "I64"),
    (StoredDType::I32, "I32"),
    (StoredDType::I16, "I16"),
    (StoredDType::I8, "I8"),
    (StoredDType::U64, "U64"),
    (StoredDType::U32, "U32"),
    (StoredDType::U16, "U16"),
    (StoredDType::U8, "U8"),
    (StoredDType::Bool, "BOOL"),
    (StoredDType::Complex64, "C64"),
];

#[derive(Deserialize, Serialize)]
struct Description {
    dtype: String,
    shape: Vec<usize>,
    /// The start and the end, counted from the end of the header.
    data_offsets: (u64, u64),
}

/// The header is one JSON object, in which one key is not a tensor, and order matters to us.
#[derive(Default)]
struct Header {
    tensors: Vec<(String, Description)>,
    metadata: Option<BTreeMap<String, String>>,
}

impl<'de> Visitor<'de> for Header {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if name == METADATA {
                self.metadata = map.next_value()?;
            } else {
                self.tensors.push((name, map.next_value()?));
            }
        }
        Ok(self)
    }
}

pub fn read(input: &Input) -> Result<Contents, Cause> {
    let len = little_endian(&input.bytes(0, 8, "its header")?);
    let data_start = input.range(8, len, "its header")?.end;
    if len > limits::INDEX_BYTES {
        refuse!(Limit, "its header has {len} bytes; the limit is {}", limits::INDEX_BYTES);
    }
    let text = input.bytes(8, len, "its header")?;
    let mut json = serde_json::Deserializer::from_slice(&text);
    let header = json.deserialize_map(Header::default()).and_then(|h| json.end().map(|()| h));
    let header = header.map_err(|e| Cause::Damaged(format!("its header is damaged: {e}")))?;

    let mut spans: Vec<_> = header.tensors.iter().map(|(n, t)| (t.data_offsets, n)).collect();
    spans.retain(|((start, end), _)| start != end);
    spans.sort_unstable();
    if let Some([(_, a), (_, b)]) = spans.array_windows().find(|[(a, _), (b, _)]| a.1 > b.0) {
        refuse!(Damaged, "the tensors {a:?} and {b:?} overlap");
    }
    let tensors = header.tensors.into_iter().map(|(name, tensor)| {
        let (dtype, storage) =
            locate(&tensor, data_start, input).map_err(|c| c.in_tensor(&name))?;
        Ok((name, dtype, tensor.shape, storage))
    });
    let contents = Contents::of_tensors(tensors.collect::<Result<_, Cause>>()?)?;
    Ok(Contents { metadata: header.metadata.unwrap_or_default(), ..contents })
}

fn locate(
    tensor: &Description,
    data_start: u64,
    input: &Input,
) -> Result<(StoredDType, Storage), Cause> {
    let Some(&(dtype, _)) = DTYPES.iter().find(|(_, word)| *word == tensor.dtype) else {
        refuse!(Unsupported, "forge does not know the dtype {:?}", tensor.dtype);
    };
    let (start, end) = tensor.data_offsets;
    let Some(bytes) = end.checked_sub(start) else { refuse!(Damaged, "it ends before it starts") };
    let range = input.range(data_start.saturating_add(start), bytes, "this tensor")?;
    Ok((dtype, Storage::little_endian(bytes, Place::At(range.start))))
}

/// A file that is known to be writable, and only has to be written.
pub struct Prepared {
    header: String,
    tensors: Vec<StoredTensor>,
}

impl Prepared {
    /// A tied weight is written under each of its names.
    pub fn new(tree: &Value, mut metadata: BTreeMap<String, String>) -> Result<Self, Cause> {
        let state: StateDict = tree.get("").map_err(|error| {
            Cause::Unsupported(format!("safetensors holds only named tensors ({error}); use .pt"))
        })?;
        // `transformers` looks here to tell which framework's layouts the weights have.
        metadata.entry("format".into()).or_insert("pt".into());
        let mut header = json!({ METADATA: metadata });
        for name in state.keys() {
            if name == METADATA {
                return Err(
                    state::Error::invalid(name, "is a name that safetensors reserves").into()
                );
            }
            header[name] = json!(null); // Keeps the state dict's order in the header.
        }
        // With the widest elements first, every tensor is aligned without gaps.
        let mut in_file: Vec<_> = state.into_iter().collect();
        in_file.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().size()));
        let mut end = 0;
        for (name, tensor) in &in_file {
            let Some((_, word)) = DTYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()) else {
                refuse!(Unsupported, "`{name}` is {}, which safetensors lacks", tensor.dtype());
            };
            let data_offsets = (end, end + tensor.bytes().len() as u64);
            let shape = tensor.shape().to_vec();
            header[name] = json!(Description { dtype: word.to_string(), shape, data_offsets });
            end = data_offsets.1;
        }
        let mut header = header.to_string();
        header += &" ".repeat(header.len().next_multiple_of(8) - header.len());
        Ok(Self { header, tensors: in_file.into_iter().map(|(_, tensor)| tensor).collect() })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&(self.header.len() as u64).to_le_bytes())?;
        out.write_all(self.header.as_bytes())?;
        self.tensors.iter().try_for_each(|tensor| out.write_all(tensor.bytes()))
    }
}
