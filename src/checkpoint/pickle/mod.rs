//! Python's pickle: a program for a small stack machine, which builds one object.

mod object;
pub mod op;
mod read;
mod write;

pub use object::{Id, Instance, Object, Pickle};
pub use read::unpickle;
pub use write::Pickler;
