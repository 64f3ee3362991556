//! What a pickle describes, as inert data.

use std::ops::Index;

/// An object's position in its [`Pickle`].
pub type Id = u32;

/// Objects refer to one another by position. So a cycle or a million references to one list cost
/// nothing here, and dropping a deeply nested pickle does not recurse.
#[derive(Default)]
pub struct Pickle {
    pub objects: Vec<Object>,
    pub root: Id,
    /// The bytes that it took up.
    pub len: u64,
}

pub enum Object {
    None,
    Bool(bool),
    Int(i64),
    /// Too large for `Int`, in little-endian two's complement.
    BigInt(Vec<u8>),
    Float(f64),
    Str(String),
    Bytes(Vec<u8>),
    Tuple(Vec<Id>),
    /// A list or a set.
    List(Vec<Id>),
    Dict(Vec<(Id, Id)>),
    /// A function or a class by name, such as `collections.OrderedDict`. It is never looked up.
    Global(String),
    Instance(Box<Instance>),
    /// A reference to something outside the pickle.
    Persistent(Id),
}

/// A call that Python would have made, and what it would then have done to the result.
pub struct Instance {
    pub callable: Id,
    pub arguments: Id,
    pub state: Option<Id>,
    pub items: Vec<Id>,
    pub entries: Vec<(Id, Id)>,
}

impl Index<Id> for Pickle {
    type Output = Object;

    fn index(&self, id: Id) -> &Object {
        &self.objects[id as usize]
    }
}

impl Pickle {
    pub fn str(&self, id: Id) -> Option<&str> {
        if let Object::Str(text) = &self[id] { Some(text) } else { None }
    }

    pub fn global(&self, id: Id) -> Option<&str> {
        if let Object::Global(name) = &self[id] { Some(name) } else { None }
    }

    pub fn count(&self, id: Id) -> Option<usize> {
        if let Object::Int(number) = self[id] { number.try_into().ok() } else { None }
    }

    /// The items of a tuple or a list.
    pub fn items(&self, id: Id) -> Option<&[Id]> {
        if let Object::Tuple(items) | Object::List(items) = &self[id] { Some(items) } else { None }
    }

    /// The name of what an instance was made by, and the arguments.
    pub fn call(&self, id: Id) -> Option<(&str, &[Id])> {
        let Object::Instance(instance) = &self[id] else { return None };
        Some((self.global(instance.callable)?, self.items(instance.arguments)?))
    }

    /// The entries of a dict, or of an instance of a subclass of `dict`. Others have none.
    pub fn entries(&self, id: Id) -> &[(Id, Id)] {
        match &self[id] {
            Object::Dict(entries) => entries,
            Object::Instance(instance) => &instance.entries,
            _ => &[],
        }
    }
}
