//! Writing the archive that `torch.load(weights_only=True)` opens.

use std::collections::HashMap;
use std::io::{self, Write};

use super::storage_class::{STORAGE_CLASSES, UNTYPED_STORAGE};
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::limits;
use crate::checkpoint::pickle::{Pickler, op};
use crate::checkpoint::zip::ZipWriter;
use crate::state::{self, Dict, StoredTensor, Value, join_path};

/// The folder in the archive. It is not the file's name, so that equal trees give equal files.
const ROOT: &str = "archive";

/// What a pickle says of a tensor that is the whole of its storage, in row-major order.
#[derive(Clone, Debug)]
pub struct TensorRecord<'a> {
    /// The function that makes the tensor, such as `torch._utils._rebuild_tensor_v2`.
    pub rebuild: &'a str,
    /// The class of its storage, such as `torch.FloatStorage`.
    pub storage_class: &'a str,
    /// The storage's name: it is the entry `data/KEY` of the archive.
    pub key: &'a str,
    /// The number of elements in the storage.
    pub storage_len: usize,
    /// The size of each dimension.
    pub shape: &'a [usize],
    /// A dtype such as `torch.uint16`, where the class of the storage does not tell it.
    pub dtype: Option<&'a str>,
}

/// Pushes a tensor, as the call that would rebuild it:
///
/// ```text
/// rebuild(storage, 0, shape, strides, False, collections.OrderedDict())
/// storage = the persistent id ("storage", storage_class, key, "cpu", storage_len)
/// ```
///
/// The 0 is the offset into the storage. `shape` and `strides` are tuples of integers, and the
/// strides are row-major and in elements. If there is a `dtype`, it is a seventh argument.
/// `rebuild`, `storage_class` and `dtype` are pushed with [`Pickler::global`].
///
/// - A tuple is `op::MARK`, its items, and `op::TUPLE`.
/// - A call is the function, the tuple of its arguments, and `op::REDUCE`.
/// - A persistent id is its tuple, and `op::BINPERSID`.
// EXERCISE pickle_tensor
pub fn pickle_tensor(pickler: &mut Pickler, tensor: &TensorRecord) {
    let shape = tensor.shape;
    let strides: Vec<usize> = (1..=shape.len()).map(|dim| shape[dim..].iter().product()).collect();

    pickler.global(tensor.rebuild);
    pickler.op(op::MARK);

    pickler.op(op::MARK);
    pickler.str("storage");
    pickler.global(tensor.storage_class);
    pickler.str(tensor.key);
    pickler.str("cpu");
    pickler.int(tensor.storage_len as i64);
    pickler.op(op::TUPLE);
    pickler.op(op::BINPERSID);

    pickler.int(0);
    for sizes in [shape, &strides] {
        pickler.op(op::MARK);
        sizes.iter().for_each(|&size| pickler.int(size as i64));
        pickler.op(op::TUPLE);
    }
    pickler.bool(false);
    pickler.global("collections.OrderedDict");
    pickler.op(op::EMPTY_TUPLE);
    pickler.op(op::REDUCE);
    if let Some(dtype) = tensor.dtype {
        pickler.global(dtype);
    }
    pickler.op(op::TUPLE);
    pickler.op(op::REDUCE);
}

/// A file that is known to be writable, and only has to be written.
pub struct Prepared<'a> {
    pickle: Vec<u8>,
    storages: Vec<&'a StoredTensor>,
}

impl<'a> Prepared<'a> {
    pub fn new(tree: &'a Value) -> Result<Self, Cause> {
        let mut encoder = Encoder::default();
        encoder.pickler.op_with(op::PROTO, &[2]);
        encoder.value(tree, "", 0)?;
        encoder.pickler.op(op::STOP);
        let (steps, pickle) = (encoder.pickler.steps(), encoder.pickler.into_bytes());
        if steps > limits::STEPS || pickle.len() as u64 > limits::INDEX_BYTES {
            refuse!(
                Limit,
                "its plain values are past the limit for a pickle; store them as tensors"
            );
        }
        Ok(Self { pickle, storages: encoder.storages })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (mut zip, mut entries) = (ZipWriter::new(out), Vec::new());
        let mut add = |name: &str, data: &[u8]| {
            zip.write_entry(&format!("{ROOT}/{name}"), data).map(|entry| entries.push(entry))
        };
        add("data.pkl", &self.pickle)?;
        add("byteorder", b"little")?;
        for (key, storage) in self.storages.iter().enumerate() {
            add(&format!("data/{key}"), storage.bytes())?;
        }
        add("version", b"3\n")?;
        zip.finish(&entries)
    }
}

/// Whether `key` is `MultiStepLR`'s milestones. In a `SequentialLR`, PyTorch needs their class.
fn is_counter(dict: &Dict, key: &state::Key) -> bool {
    matches!(key, state::Key::Str(name) if name == "milestones")
        && matches!(dict.get("milestones"), Some(Value::Dict(_)))
        && dict.get("base_lrs").is_some()
}

#[derive(Default)]
struct Encoder<'a> {
    pickler: Pickler,
    /// A storage's key is its position here.
    storages: Vec<&'a StoredTensor>,
}

impl<'a> Encoder<'a> {
    fn value(&mut self, value: &'a Value, path: &str, depth: usize) -> Result<(), Cause> {
        if depth > limits::NESTING {
            refuse!(Limit, "the tree is nested past the limit of {} levels", limits::NESTING);
        }
        let unsavable = |what: String| {
            Cause::from(state::Error::invalid(path, format!("is {what}, which cannot be saved")))
        };
        match value {
            Value::None => self.pickler.op(op::NONE),
            Value::Bool(truth) => self.pickler.bool(*truth),
            Value::Int(number) => self.pickler.int(*number),
            Value::BigInt(bytes) => {
                let len = u8::try_from(bytes.len());
                let len = len.map_err(|_| unsavable("an integer of over 255 bytes".into()))?;
                self.pickler.op_with(op::LONG1, &[&[len], &bytes[..]].concat());
            }
            Value::Float(number) => self.pickler.float(*number),
            Value::Str(text) => self.pickler.str(text),
            Value::Bytes(bytes) => self.pickler.bytes(bytes),
            Value::List(items) | Value::Tuple(items) => {
                let is_list = matches!(value, Value::List(_));
                if is_list {
                    self.pickler.op(op::EMPTY_LIST);
                }
                self.pickler.op(op::MARK);
                for (index, item) in items.iter().enumerate() {
                    self.value(item, &join_path(path, index), depth + 1)?;
                }
                self.pickler.op(if is_list { op::APPENDS } else { op::TUPLE });
            }
            Value::Dict(dict) => self.dict(dict, path, depth)?,
            Value::Tensor(tensor) => {
                let key = self.new_storage(tensor);
                self.tensor(tensor, key);
            }
            Value::Opaque(class) => return Err(unsavable(format!("a Python object ({class})"))),
        }
        Ok(())
    }

    fn dict(&mut self, dict: &'a Dict, path: &str, depth: usize) -> Result<(), Cause> {
        // A tied weight is stored once. That stops at the edge of its dict: PyTorch writes through
        // a shared storage, which must not join, say, the moments of two parameters.
        let mut storage_keys = HashMap::new();
        self.pickler.op(op::EMPTY_DICT);
        self.pickler.op(op::MARK);
        for (key, value) in dict.iter() {
            let path = join_path(path, key);
            match key {
                state::Key::Str(name) => self.pickler.str(name),
                state::Key::Int(number) => self.pickler.int(*number),
                state::Key::Other(key) => self.value(key, &path, depth + 1)?,
            }
            match value.as_tensor().and_then(|tensor| Some((tensor, tensor.identity()?))) {
                Some((tensor, identity)) if depth < limits::NESTING => {
                    let key =
                        *storage_keys.entry(identity).or_insert_with(|| self.new_storage(tensor));
                    self.tensor(tensor, key);
                }
                _ if is_counter(dict, key) => self.counter(value, &path, depth + 1)?,
                _ => self.value(value, &path, depth + 1)?,
            }
        }
        self.pickler.op(op::SETITEMS);
        Ok(())
    }

    fn counter(&mut self, counts: &'a Value, path: &str, depth: usize) -> Result<(), Cause> {
        self.pickler.global("collections.Counter");
        self.pickler.op(op::MARK);
        self.value(counts, path, depth)?;
        self.pickler.op(op::TUPLE);
        self.pickler.op(op::REDUCE);
        Ok(())
    }

    fn new_storage(&mut self, tensor: &'a StoredTensor) -> usize {
        self.storages.push(tensor);
        self.storages.len() - 1
    }

    fn tensor(&mut self, tensor: &StoredTensor, key: usize) {
        let (key, dtype) = (key.to_string(), format!("torch.{}", tensor.dtype()));
        let untyped = TensorRecord {
            rebuild: "torch._utils._rebuild_tensor_v3",
            storage_class: UNTYPED_STORAGE,
            key: &key,
            storage_len: tensor.bytes().len(),
            shape: tensor.shape(),
            dtype: Some(&dtype),
        };
        let record = match STORAGE_CLASSES.iter().find(|(dtype, _)| *dtype == tensor.dtype()) {
            Some((_, storage_class)) => TensorRecord {
                rebuild: "torch._utils._rebuild_tensor_v2",
                storage_class,
                storage_len: tensor.numel(),
                dtype: None,
                ..untyped
            },
            None => untyped,
        };
        pickle_tensor(&mut self.pickler, &record);
    }
}
