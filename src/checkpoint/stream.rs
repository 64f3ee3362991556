//! Reading a model's weights one at a time.

use std::path::Path;

use super::contents::Contents;
use super::error::Error;
use super::format::Format;
use super::input::Input;
use super::read::load_state_dict;
use crate::state::StoredTensor;

/// Hands `visit` each entry that [`load_state_dict`] would give. A safetensors file is read as it
/// goes, so that the caller can convert a model that would not fit in memory twice.
pub(crate) fn for_each_tensor<E: From<Error>>(
    path: &Path,
    mut visit: impl FnMut(&str, StoredTensor) -> Result<(), E>,
) -> Result<(), E> {
    let blame = |cause| Error::new(path, cause);
    let input = Input::open(path).map_err(blame)?;
    if Format::detect(&input).map_err(blame)? != Format::Safetensors {
        return load_state_dict(path)?
            .into_iter()
            .try_for_each(|(key, tensor)| visit(&key, tensor));
    }
    let contents = Contents::read(&input).map_err(blame)?;
    for tensor in &contents.tensors {
        let values = contents.read_storage(tensor, &input);
        let values = values.map_err(|cause| blame(cause.in_tensor(&tensor.name)))?;
        visit(&tensor.name, values.with_shape(tensor.shape()))?;
    }
    Ok(())
}
