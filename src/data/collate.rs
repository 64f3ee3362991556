//! Stacking examples into a batch.

use super::{Error, seeding};
use crate::array::Array;

/// An input and its label, or a batch of each.
pub(super) type Loaded = Result<(Array, Array), Error>;

/// Stacks the examples that `get` gives for `indices`. An error calls an example by its `name`.
pub(super) fn collate(
    indices: &[usize],
    get: &dyn Fn(usize) -> Loaded,
    name: &dyn Fn(usize) -> String,
) -> Loaded {
    let (inputs, labels): (Vec<_>, Vec<_>) =
        seeding::each_example(indices, get)?.into_iter().unzip();
    for (part, arrays) in [("input", &inputs), ("label", &labels)] {
        if let Some(odd) = arrays.iter().position(|array| array.shape() != arrays[0].shape()) {
            let cause = format!(
                "its {part} has shape {:?}, but that of {}, in the same batch, has {:?}: resize, \
                 crop or pad the examples to one shape",
                arrays[odd].shape(),
                name(indices[0]),
                arrays[0].shape(),
            );
            return Err(Error::Example { name: name(indices[odd]), cause });
        }
    }
    Ok((Array::stack(&inputs, 0), Array::stack(&labels, 0)))
}

/// For the methods of a dataset that cannot return an error.
#[track_caller]
pub(super) fn or_panic(loaded: Loaded) -> (Array, Array) {
    match loaded {
        Ok(arrays) => arrays,
        Err(error) => panic!("{error}"),
    }
}
