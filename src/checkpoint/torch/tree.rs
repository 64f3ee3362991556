//! From a pickle's web of objects to a tree of values.
//!
//! A few calls are understood by name. Any other gives an opaque value, whatever it holds.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::scalar::scalar;
use super::tensor::PickledTensor;
use crate::checkpoint::contents::{Contents, Layout, Storage, Unread, placeholder};
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::limits::{self, Budget};
use crate::checkpoint::pickle::{Id, Instance, Object, Pickle};
use crate::state::{Dict, Key, StoredDType, Value, join_path};

/// `find_storage` says where the storage with a given key is in the file.
pub fn read_tree(
    pickle: &Pickle,
    find_storage: &dyn Fn(&str) -> Option<Storage>,
) -> Result<Contents, Cause> {
    let mut builder = Builder {
        pickle,
        find_storage,
        budget: Budget::for_tree(pickle.len),
        contents: Contents::default(),
        storages: HashMap::new(),
    };
    let tree = builder.value(pickle.root, At { path: "", depth: 0, in_key: false })?;
    Ok(Contents { tree, ..builder.contents })
}

struct Builder<'a> {
    pickle: &'a Pickle,
    find_storage: &'a dyn Fn(&str) -> Option<Storage>,
    /// An object is copied for each reference to it, so all the work done here is charged for.
    budget: Budget,
    contents: Contents,
    /// The position in `contents.storages` of those met so far.
    storages: HashMap<(&'a str, StoredDType), usize>,
}

/// A place in the tree.
#[derive(Clone, Copy)]
struct At<'p> {
    path: &'p str,
    depth: usize,
    in_key: bool,
}

impl At<'_> {
    fn deeper(self) -> Result<Self, Cause> {
        if self.depth > limits::NESTING {
            let limit = limits::NESTING;
            refuse!(
                Limit,
                "a value contains itself, or is nested past the limit of {limit} levels"
            );
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'a> Builder<'a> {
    fn charge(&mut self, bytes: usize) -> Result<(), Cause> {
        self.budget.spend(bytes as u64)
    }

    fn value(&mut self, id: Id, at: At) -> Result<Value, Cause> {
        self.charge(size_of::<Value>() + at.path.len())?;
        let (pickle, at) = (self.pickle, at.deeper()?);
        let value = match &pickle[id] {
            Object::None => Value::None,
            Object::Bool(truth) => Value::Bool(*truth),
            Object::Int(number) => Value::Int(*number),
            Object::BigInt(bytes) => Value::BigInt(bytes.clone()),
            Object::Float(number) => Value::Float(*number),
            Object::Str(text) => Value::Str(text.clone()),
            Object::Bytes(bytes) => Value::Bytes(bytes.clone()),
            Object::Tuple(items) => Value::Tuple(self.items(items, at)?),
            Object::List(items) => Value::List(self.items(items, at)?),
            Object::Dict(_) => self.dict(id, at)?,
            Object::Global(name) => Value::Opaque(name.clone()),
            Object::Persistent(_) => Value::Opaque("torch.Storage".into()),
            Object::Instance(instance) => match scalar(pickle, id) {
                Some(scalar) => scalar,
                // The id tells apart the objects that one dict has as keys.
                None if at.in_key => Value::Opaque(format!("object {id}")),
                None => self.instance(id, instance, at)?,
            },
        };
        self.charge(match &value {
            Value::Str(text) | Value::Opaque(text) => text.len(),
            Value::Bytes(bytes) | Value::BigInt(bytes) => bytes.len(),
            _ => 0,
        })?;
        Ok(value)
    }

    fn items(&mut self, items: &[Id], at: At) -> Result<Vec<Value>, Cause> {
        let item = |(index, &id)| self.value(id, At { path: &join_path(at.path, index), ..at });
        items.iter().enumerate().map(item).collect()
    }

    fn dict(&mut self, id: Id, at: At) -> Result<Value, Cause> {
        let mut unique = IndexMap::new();
        for (key, value) in self.entries(id)? {
            unique.insert(Key::from(self.value(key, At { in_key: true, ..at })?), value);
        }
        self.dict_of(unique, at)
    }

    /// Keys are settled before values are built, so no tensor is recorded and then replaced.
    fn dict_of(&mut self, entries: IndexMap<Key, Id>, at: At) -> Result<Value, Cause> {
        let mut dict = Dict::new();
        for (key, id) in entries {
            let value = self.value(id, At { path: &join_path(at.path, &key), ..at })?;
            dict.insert(key, value);
        }
        Ok(dict.into())
    }

    fn instance(&mut self, id: Id, instance: &'a Instance, at: At) -> Result<Value, Cause> {
        let pickle = self.pickle;
        let mut function = self.class_name(instance.callable);
        let mut arguments = pickle.items(instance.arguments).unwrap_or_default();
        // A subclass of Tensor, or a tensor with attributes, wraps the usual call.
        if let (true, &[inner, _class, inner_arguments, _state]) =
            (function.starts_with("torch._tensor._rebuild_from_type"), arguments)
        {
            function = self.class_name(inner);
            arguments = pickle.items(inner_arguments).unwrap_or_default();
        }
        let tensor = PickledTensor::parse(pickle, function, arguments);
        if let Some(tensor) = tensor.map_err(|cause| cause.in_tensor(at.path))? {
            return self.tensor(tensor, at).map_err(|cause| cause.in_tensor(at.path));
        }
        match (function, arguments) {
            (
                "torch._utils._rebuild_parameter"
                | "torch._utils._rebuild_parameter_with_state"
                | "torch._utils._rebuild_device_tensor_from_cpu_tensor"
                | "torch.nn.parameter.Parameter"
                | "torch.Size"
                | "builtins.set"
                | "builtins.frozenset"
                | "builtins.bytearray"
                | "collections.Counter",
                &[inner, ..],
            ) => self.value(inner, at),
            ("collections.OrderedDict" | "collections.defaultdict", _) => self.dict(id, at),
            ("builtins.bytes" | "builtins.bytearray", []) => Ok(Value::Bytes(Vec::new())),
            // Only subclasses of dict and list are given entries and items.
            _ if !instance.entries.is_empty() => self.dict(id, at),
            _ if !instance.items.is_empty() => self.items(&instance.items, at).map(Value::List),
            _ if self.is_module(instance)? => {
                let mut weights = IndexMap::new();
                self.module(instance, At { path: "", ..at }, &mut weights)?;
                self.dict_of(weights, at)
            }
            _ => Ok(Value::Opaque(function.into())),
        }
    }

    fn class_name(&self, id: Id) -> &'a str {
        let pickle = self.pickle;
        // The old format refers to a module's class as `("module", class, file, source)`.
        let class = match pickle[id] {
            Object::Persistent(id) => pickle.items(id).and_then(|items| items.get(1).copied()),
            _ => Some(id),
        };
        class.and_then(|class| pickle.global(class)).unwrap_or("object")
    }

    fn tensor(&mut self, tensor: PickledTensor<'a>, at: At) -> Result<Value, Cause> {
        let PickledTensor { key, dtype, view } = tensor;
        self.charge(size_of::<Unread>() + 2 * size_of_val(&view.shape[..]) + key.len())?;
        let storages = &mut self.contents.storages;
        let storage = *self.storages.entry((key, dtype)).or_insert(storages.len());
        if storage == storages.len() {
            match (self.find_storage)(key) {
                Some(found) => storages.push(found),
                None => refuse!(Damaged, "its storage {key:?} is missing from the file"),
            }
        }
        let (name, layout) = (at.path.into(), Layout::View(view));
        self.contents.tensors.push(Unread { name, dtype, storage, layout });
        Ok(placeholder())
    }

    /// Collects the weights of a whole pickled module, under the names in its state dict.
    fn module(
        &mut self,
        module: &Instance,
        at: At,
        weights: &mut IndexMap<Key, Id>,
    ) -> Result<(), Cause> {
        let (pickle, at) = (self.pickle, at.deeper()?);
        if let Some(original) = self.compiled_module(module) {
            return self.submodule(
                original,
                At { path: &join_path(at.path, "_orig_mod"), ..at },
                weights,
            );
        }
        let unsaved = self.unsaved_buffers(module)?;
        for kind in ["_parameters", "_buffers", "_modules"] {
            let Some(members) = self.attribute(module, kind)? else { continue };
            for (name, id) in self.named(members)? {
                let path = join_path(at.path, name);
                self.charge(size_of::<Value>() + path.len())?;
                match &pickle[id] {
                    Object::Instance(_) if kind == "_modules" => {
                        self.submodule(id, At { path: &path, ..at }, weights)?;
                    }
                    Object::Instance(_) if !unsaved.contains(name) => {
                        weights.insert(path.into(), id);
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// A module that is pickled in a way of its own stays as an opaque value, so that it can be named.
    fn submodule(&mut self, id: Id, at: At, weights: &mut IndexMap<Key, Id>) -> Result<(), Cause> {
        let pickle = self.pickle;
        match &pickle[id] {
            Object::Instance(child) if self.is_module(child)? => self.module(child, at, weights)?,
            _ => drop(weights.insert(at.path.into(), id)),
        }
        Ok(())
    }

    /// A quantised module does not count, as its weights are not among its parameters.
    fn is_module(&mut self, instance: &Instance) -> Result<bool, Cause> {
        let is_quantised = self.class_name(instance.callable).starts_with("torch.ao.nn.quantized");
        let has_parameters = self.attribute(instance, "_parameters")?.is_some();
        Ok(has_parameters && !is_quantised || self.compiled_module(instance).is_some())
    }

    /// The module that `torch.compile` wrapped, if `instance` is such a wrapper.
    fn compiled_module(&self, instance: &Instance) -> Option<Id> {
        let is_wrapper =
            self.class_name(instance.callable) == "torch._dynamo.eval_frame.OptimizedModule";
        self.pickle.items(instance.arguments).filter(|_| is_wrapper)?.first().copied()
    }

    fn unsaved_buffers(&mut self, module: &Instance) -> Result<HashSet<&'a str>, Cause> {
        let pickle = self.pickle;
        let set = self.attribute(module, "_non_persistent_buffers_set")?;
        // Before protocol 4, a set is a call with a list.
        let list =
            set.map(|set| if let Some((_, &[list])) = pickle.call(set) { list } else { set });
        let items = list.and_then(|list| pickle.items(list)).unwrap_or_default();
        let names = items.iter().map(|&name| pickle.str(name).unwrap_or_default());
        names.map(|name| self.charge(1 + name.len()).map(|()| name)).collect()
    }

    fn attribute(&mut self, instance: &Instance, name: &str) -> Result<Option<Id>, Cause> {
        let Some(state) = instance.state else { return Ok(None) };
        Ok(self.named(state)?.into_iter().find(|(key, _)| *key == name).map(|(_, id)| id))
    }

    /// The entries of a dict whose keys are strings.
    fn named(&mut self, dict: Id) -> Result<Vec<(&'a str, Id)>, Cause> {
        let pickle = self.pickle;
        let entries = self.entries(dict)?.into_iter();
        Ok(entries.filter_map(|(key, value)| Some((pickle.str(key)?, value))).collect())
    }

    fn entries(&mut self, dict: Id) -> Result<Vec<(Id, Id)>, Cause> {
        let pickle = self.pickle;
        // Python 2 gave an ordered dict its entries as a list of pairs.
        let pairs = match pickle.call(dict) {
            Some(("collections.OrderedDict", &[pairs])) => pickle.items(pairs).unwrap_or_default(),
            _ => &[],
        };
        self.charge(size_of_val(pairs) + size_of_val(pickle.entries(dict)))?;
        let pairs = pairs.iter().filter_map(|&pair| pickle.items(pair)?.first_chunk());
        Ok(pairs
            .map(|&[key, value]| (key, value))
            .chain(pickle.entries(dict).iter().copied())
            .collect())
    }
}
