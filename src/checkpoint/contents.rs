//! What a file holds, short of its tensors' values; and the step that fetches those.
//!
//! Each format's reader gives a [`Contents`]. Sizes are checked here, once for all formats, before
//! anything is allocated for them.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use super::error::{Cause, refuse};
use super::input::Input;
use super::limits::Budget;
use super::view::{View, checked_bytes};
use super::zip;
use crate::array::Array;
use crate::state::{StoredDType, StoredTensor, Value};

#[derive(Default)]
pub struct Contents {
    /// The tree, with a [`placeholder`] for each tensor.
    pub tree: Value,
    /// The tensors, in the order of their placeholders.
    pub tensors: Vec<Unread>,
    pub storages: Vec<Storage>,
    /// The names and sizes of an archive's entries.
    pub entries: Vec<(String, u64)>,
    pub metadata: BTreeMap<String, String>,
    /// The bytes in other files that this one refers to.
    pub external_bytes: u64,
}

/// A tensor whose values are still in the file.
pub struct Unread {
    pub name: String,
    pub dtype: StoredDType,
    /// A position in [`Contents::storages`].
    pub storage: usize,
    pub layout: Layout,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Layout {
    /// All of the storage, in row-major order, with this shape.
    Whole(Vec<usize>),
    View(View),
}

pub struct Storage {
    pub bytes: u64,
    pub place: Place,
    pub big_endian: bool,
}

impl Storage {
    pub fn little_endian(bytes: u64, place: Place) -> Storage {
        Storage { bytes, place, big_endian: false }
    }
}

pub enum Place {
    At(u64),
    /// An entry of an archive, after its first `skip` bytes.
    Zipped {
        member: zip::Member,
        skip: u64,
    },
    OtherFile(PathBuf, u64),
    /// Values that had to be decoded in order to be counted.
    Decoded(Vec<u8>),
}

pub fn placeholder() -> Value {
    Array::from_vec(Vec::<f32>::new(), &[0]).into()
}

impl Contents {
    /// The contents of a format that holds only named tensors, each with a storage of its own.
    pub fn of_tensors(
        tensors: Vec<(String, StoredDType, Vec<usize>, Storage)>,
    ) -> Result<Self, Cause> {
        let (mut contents, mut tree) = (Self::default(), crate::state::Dict::new());
        for (index, (name, dtype, shape, storage)) in tensors.into_iter().enumerate() {
            if tree.insert(&name, placeholder()).is_some() {
                refuse!(Damaged, "two tensors are named `{}`", name.escape_debug());
            }
            contents.tensors.push(Unread {
                name,
                dtype,
                storage: index,
                layout: Layout::Whole(shape),
            });
            contents.storages.push(storage);
        }
        Ok(Self { tree: tree.into(), ..contents })
    }

    pub fn checked(self, input: &Input) -> Result<Self, Cause> {
        let budget = || Budget::for_data(input.len().saturating_add(self.external_bytes));
        let (mut for_storages, mut for_tensors) = (budget(), budget());
        self.storages.iter().try_for_each(|storage| for_storages.spend(storage.bytes))?;
        for tensor in &self.tensors {
            let bytes = tensor.check(&self.storages[tensor.storage]);
            for_tensors.spend(bytes.map_err(|cause| cause.in_tensor(&tensor.name))?)?;
        }
        Ok(self)
    }

    /// Reads every tensor's values, and returns the finished tree.
    pub fn load(mut self, input: &Input) -> Result<Value, Cause> {
        let mut tree = std::mem::take(&mut self.tree);
        let mut slots: Vec<_> =
            tree.find_all_mut(Value::is_tensor).into_iter().enumerate().collect();
        // One storage at a time, so that one which is only viewed is dropped before the next.
        slots.sort_by_key(|(index, _)| self.tensors[*index].storage);
        let storage_of = |index: usize| self.tensors[index].storage;
        for sharers in slots.chunk_by_mut(|a, b| storage_of(a.0) == storage_of(b.0)) {
            let first = &self.tensors[sharers[0].0];
            let storage = self.read_storage(first, input).map_err(|c| c.in_tensor(&first.name))?;
            // A tied weight is the same view twice. It stays one tensor.
            let mut made = HashMap::new();
            for (index, (_, slot)) in sharers {
                let layout = &self.tensors[*index].layout;
                let tensor = made.entry(layout).or_insert_with(|| match layout {
                    Layout::Whole(shape) => storage.with_shape(shape),
                    Layout::View(view) => view.read(&storage),
                });
                **slot = tensor.clone().into();
            }
        }
        Ok(tree)
    }

    pub fn read_storage(&self, tensor: &Unread, input: &Input) -> Result<StoredTensor, Cause> {
        let Storage { bytes, place, big_endian } = &self.storages[tensor.storage];
        let dtype = tensor.dtype;
        StoredTensor::filled(dtype, &[*bytes as usize / dtype.size()], |target| {
            match place {
                Place::At(start) => drop(input.fill(*start, target, |_| ())?),
                Place::Zipped { member, skip } => member.read_into(input, *skip, target)?,
                Place::OtherFile(path, start) => {
                    drop(Input::open(path)?.fill(*start, target, |_| ())?)
                }
                Place::Decoded(values) => target.copy_from_slice(values),
            }
            if *big_endian {
                let complex = matches!(dtype, StoredDType::Complex64 | StoredDType::Complex128);
                let width = if complex { dtype.size() / 2 } else { dtype.size() };
                target.chunks_mut(width).for_each(<[u8]>::reverse);
            }
            Ok(())
        })
    }
}

impl Unread {
    pub fn shape(&self) -> &[usize] {
        match &self.layout {
            Layout::Whole(shape) | Layout::View(View { shape, .. }) => shape,
        }
    }

    /// Checks the tensor against its storage, and returns its size in bytes.
    fn check(&self, storage: &Storage) -> Result<u64, Cause> {
        let (dtype, stored) = (self.dtype, storage.bytes);
        let size = dtype.size() as u64;
        match &self.layout {
            Layout::View(view) if stored % size == 0 => view.check(dtype, stored / size),
            Layout::Whole(shape) if checked_bytes(dtype, shape)? == stored => Ok(stored),
            _ => refuse!(Damaged, "its {stored} bytes do not make {dtype} {:?}", self.shape()),
        }
    }
}
