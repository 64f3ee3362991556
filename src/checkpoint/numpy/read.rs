//! Reading `.npy` and `.npz` files.

use super::header::Header;
use crate::checkpoint::contents::{Contents, Layout, Place, Storage, Unread, placeholder};
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::input::Input;
use crate::checkpoint::limits::Budget;
use crate::checkpoint::view::{View, checked_bytes};
use crate::checkpoint::zip::members;
use crate::state::{Dict, Value};

/// The tree is the one tensor.
pub fn read_npy(input: &Input) -> Result<Contents, Cause> {
    let header = Header::read(|len| input.bytes(0, len, "its header"))?;
    let mut contents = Contents::default();
    contents.tree = add_array(&mut contents, "", &header, input.len(), Place::At(header.len))?;
    if !contents.tree.is_tensor() {
        refuse!(
            Unsupported,
            "this array holds text, dates, records or Python objects; save it as numbers, with \
             `array.astype(\"float32\")`"
        );
    }
    Ok(contents)
}

/// The tree is a dict of the arrays. One that does not hold numbers is opaque.
pub fn read_npz(input: &Input) -> Result<Contents, Cause> {
    let (mut contents, mut tree) = (Contents::default(), Dict::new());
    let mut budget = Budget::for_tree(input.len());
    for member in members(input)? {
        contents.entries.push((member.name.clone(), member.size));
        let name = member.name.strip_suffix(".npy").unwrap_or(&member.name);
        let mut read_array = || {
            let header = Header::read(|len| member.start(input, len))?;
            budget.spend(header.len)?;
            let place = Place::Zipped { member: member.clone(), skip: header.len };
            add_array(&mut contents, name, &header, member.size, place)
        };
        let value = match member.name.ends_with(".npy") {
            true => read_array().map_err(|cause| cause.in_tensor(name))?,
            false => Value::Opaque("bytes".into()),
        };
        if tree.insert(name, value).is_some() {
            refuse!(Damaged, "two arrays are named `{}`", name.escape_debug());
        }
    }
    if contents.tensors.is_empty() {
        refuse!(Unsupported, "this .npz archive has no array of numbers");
    }
    Ok(Contents { tree: tree.into(), ..contents })
}

/// Records the array of an `.npy` file of `file_len` bytes, and returns what stands for it in the tree.
fn add_array(
    contents: &mut Contents,
    name: &str,
    header: &Header,
    file_len: u64,
    place: Place,
) -> Result<Value, Cause> {
    let Some(dtype) = header.dtype else { return Ok(Value::Opaque("numpy.ndarray".into())) };
    let shape = header.shape.clone();
    let (bytes, found) = (checked_bytes(dtype, &shape)?, file_len - header.len);
    if found < bytes {
        return Err(Cause::truncated(&format!(
            "{dtype} {shape:?} takes {bytes} bytes, not {found}"
        )));
    } else if found > bytes {
        refuse!(Unsupported, "it goes on after its first array; save several with `numpy.savez`");
    }
    let layout = if header.column_major {
        let strides = (0..shape.len()).map(|dim| shape[..dim].iter().product()).collect();
        Layout::View(View { offset: 0, shape, strides })
    } else {
        Layout::Whole(shape)
    };
    contents.tensors.push(Unread {
        name: name.into(),
        dtype,
        storage: contents.storages.len(),
        layout,
    });
    contents.storages.push(Storage { bytes, place, big_endian: header.big_endian });
    Ok(placeholder())
}
