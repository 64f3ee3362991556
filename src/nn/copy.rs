//! Deep copies of modules. `module!` copies a struct field by field, with what is here.

use std::any::{Any, type_name};
use std::collections::HashMap;

use super::summary::short_name;
use super::{Buffer, Mode, ModuleError, Parameter};
use crate::array::Generator;
use crate::autograd::Tensor;

/// One deep copy in progress. It remembers the copy of each shared thing, so ties are kept.
#[derive(Default)]
pub struct Copier {
    /// By the address of the original.
    copies: HashMap<usize, Box<dyn Any>>,
}

impl Copier {
    /// A copy of a module's `mode` field.
    pub fn mode<Field: From<Mode>>(&self, mode: &Mode) -> Field {
        mode.copied().into()
    }

    pub(super) fn earlier_copy<T: Clone + 'static>(&self, address: usize) -> Option<T> {
        self.copies.get(&address)?.downcast_ref().cloned()
    }

    pub(super) fn remember<T: Clone + 'static>(&mut self, address: usize, copy: T) -> T {
        self.copies.insert(address, Box::new(copy.clone()));
        copy
    }

    /// A new leaf, frozen if the original is, with no gradient yet.
    pub(super) fn tensor(&mut self, original: &Tensor) -> Tensor {
        self.earlier_copy(original.id()).unwrap_or_else(|| {
            let copy = Tensor::new(original.value());
            copy.set_requires_grad(original.requires_grad());
            self.remember(original.id(), copy)
        })
    }

    fn generator(&mut self, original: &Generator) -> Generator {
        self.earlier_copy(original.id()).unwrap_or_else(|| {
            let copy = Generator::new(0);
            copy.set_state(original.state());
            self.remember(original.id(), copy)
        })
    }

    /// A clone of a handle is the same object, so any in `data` are replaced by real copies.
    fn copy_handles(&mut self, data: &mut dyn Any) {
        items::<Tensor>(data).iter_mut().for_each(|x| *x = self.tensor(x));
        items::<Parameter>(data).iter_mut().for_each(|x| x.0 = self.tensor(x));
        items::<Buffer>(data).iter_mut().for_each(|x| x.0 = self.tensor(x));
        items::<Generator>(data).iter_mut().for_each(|x| *x = self.generator(x));
    }
}

/// The `T`s in `data`, if it is a `T`, an `Option<T>` or a `Vec<T>`.
fn items<T: 'static>(data: &mut dyn Any) -> &mut [T] {
    if data.is::<T>() {
        data.downcast_mut().map(std::slice::from_mut).unwrap_or_default()
    } else if data.is::<Option<T>>() {
        data.downcast_mut().map(Option::as_mut_slice).unwrap_or_default()
    } else {
        data.downcast_mut().map(Vec::<T>::as_mut_slice).unwrap_or_default()
    }
}

/// A field that `module!` skips, and its name. It need not be `Clone`: Rust prefers a type's own
/// method to a trait's, so `copy` is the one below where it is, and [`NotClone::copy`] where not.
pub struct Skipped<'a, T>(pub &'a T, pub &'static str);

impl<T: Clone + 'static> Skipped<'_, T> {
    /// A copy of the field.
    pub fn copy(self, copier: &mut Copier) -> Result<T, ModuleError> {
        let mut copy = self.0.clone();
        copier.copy_handles(&mut copy);
        Ok(copy)
    }
}

/// What [`Skipped`] falls back on.
pub trait NotClone<T> {
    /// An error that names the field.
    fn copy(self, copier: &mut Copier) -> Result<T, ModuleError>;
}

impl<T> NotClone<T> for Skipped<'_, T> {
    fn copy(self, _: &mut Copier) -> Result<T, ModuleError> {
        let part = format!("the field {}", self.1);
        Err(ModuleError::NotCopyable { part, remedy: "its type must be Clone" })
    }
}

/// The error for a module or a member whose trait was implemented by hand.
pub(super) fn not_copyable<T: ?Sized>() -> ModuleError {
    let part = format!("a {}", short_name(type_name::<T>()));
    ModuleError::NotCopyable { part, remedy: "make it a module with module!" }
}
