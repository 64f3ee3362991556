//! How a module lists its members. Everything else about modules follows from that list.

use std::sync::Arc;

use super::{Buffer, Module, Parameter};

/// What one module holds directly, by name, in the order of declaration.
#[derive(Default)]
pub struct Members<'a> {
    pub(super) parameters: Vec<(String, &'a Parameter)>,
    pub(super) buffers: Vec<(String, &'a Buffer)>,
    pub(super) children: Vec<(String, &'a dyn Module)>,
}

impl<'a> Members<'a> {
    /// Adds a member to the list.
    #[must_use]
    pub fn with(mut self, name: &str, member: &'a impl Member) -> Self {
        member.add_to(&mut self, name);
        self
    }
}

/// What a module can hold: a [`Parameter`], a [`Buffer`], another [`Module`], or an `Option` or
/// `Arc` of one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a parameter, a buffer or a module",
    note = "name plain data after `skip`, as in `module!(Net {{ head; skip table }})`, and keep a list of modules in a `ModuleList`"
)]
pub trait Member {
    /// Adds this to a list under `name`.
    fn add_to<'a>(&'a self, members: &mut Members<'a>, name: &str);
}

impl Member for Parameter {
    fn add_to<'a>(&'a self, members: &mut Members<'a>, name: &str) {
        members.parameters.push((name.into(), self));
    }
}

impl Member for Buffer {
    fn add_to<'a>(&'a self, members: &mut Members<'a>, name: &str) {
        members.buffers.push((name.into(), self));
    }
}

impl<M: Module> Member for M {
    fn add_to<'a>(&'a self, members: &mut Members<'a>, name: &str) {
        members.children.push((name.into(), self));
    }
}

impl Member for Box<dyn super::Layer> {
    fn add_to<'a>(&'a self, members: &mut Members<'a>, name: &str) {
        members.children.push((name.into(), self.as_ref()));
    }
}

impl<M: Member> Member for Option<M> {
    fn add_to<'a>(&'a self, members: &mut Members<'a>, name: &str) {
        if let Some(member) = self {
            member.add_to(members, name);
        }
    }
}

impl<M: Member> Member for Arc<M> {
    fn add_to<'a>(&'a self, members: &mut Members<'a>, name: &str) {
        M::add_to(self, members, name);
    }
}

/// Makes a struct a [`Module`](crate::nn::Module), by listing its members.
///
/// The struct needs a field `mode: Mode`. Every other field must be named, either as a member or
/// after `skip`, so a forgotten one is a compile error. Generic parameters go in square brackets
/// first, as in `module!([M: Module] Twice<M> { inner })`.
///
/// ```
/// use forge::prelude::*;
///
/// struct Net { mode: Mode, head: Linear, temperature: f64 }
/// module!(Net { head; skip temperature });
///
/// let net = Net { mode: Mode::default(), head: Linear::new(4, 2), temperature: 0.5 };
/// assert_eq!(net.named_parameters()[0].0, "head.weight");
/// ```
///
/// ```compile_fail
/// use forge::prelude::*;
///
/// struct Net { mode: Mode, head: Linear, forgotten: Linear }
/// module!(Net { head });
/// ```
#[macro_export]
macro_rules! module {
    ([$($generics:tt)*] $type:ty { $($member:ident),* $(,)? $(; skip $($plain:ident),+ $(,)?)? }) => {
        impl<$($generics)*> $crate::nn::Module for $type {
            fn members(&self) -> $crate::nn::Members<'_> {
                let Self { mode: _, $($member,)* $($($plain: _,)+)? } = self;
                $crate::nn::Members::default()$(.with(stringify!($member), $member))*
            }

            fn mode(&self) -> &$crate::nn::Mode {
                &self.mode
            }
        }
    };
    ($type:ty { $($fields:tt)* }) => {
        $crate::module!([] $type { $($fields)* });
    };
}
