//! What can go wrong in reaching, replacing, copying or hooking a module.

/// Why a module could not be reached, replaced, copied or given a hook.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ModuleError {
    /// No module has this path.
    #[error("there is no module {path:?}: {parent} holds {children:?}")]
    #[non_exhaustive]
    NotFound {
        /// The path that was asked for.
        path: String,
        /// The last module on that path that does exist.
        parent: String,
        /// The names of that module's children.
        children: Vec<String>,
    },
    /// The module is there, but its owner gives no way to change it.
    #[error(
        "cannot change {path:?}: it is shared through an Arc, or is inside a module that was not \
         made with module!"
    )]
    #[non_exhaustive]
    Immutable {
        /// The module's path.
        path: String,
    },
    /// The replacement has another type.
    #[error("cannot replace {path:?}, which is a {found}, with a {given}")]
    #[non_exhaustive]
    WrongType {
        /// The module's path.
        path: String,
        /// The module's type.
        found: String,
        /// The replacement's type.
        given: String,
    },
    /// A part of the module cannot be copied.
    #[error("cannot copy {part}: {remedy}")]
    #[non_exhaustive]
    NotCopyable {
        /// The type or the field.
        part: String,
        /// What would make it copyable.
        remedy: &'static str,
    },
    /// The module's forward pass does not run hooks.
    #[error(
        "a hook on a {module} would never fire: put it on a layer inside, or, if the module is \
         yours, end its forward with `self.mode.run_hooks(output)` and write `module!(.., hooks)`"
    )]
    #[non_exhaustive]
    NoHooks {
        /// The module's type.
        module: String,
    },
}
