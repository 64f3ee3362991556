//! The format since PyTorch 1.6: a zip archive of `data.pkl` and an entry for each storage.

use std::collections::HashMap;

use super::tree::read_tree;
use crate::checkpoint::contents::{Contents, Place, Storage};
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::input::Input;
use crate::checkpoint::limits;
use crate::checkpoint::pickle::unpickle;
use crate::checkpoint::zip::{Member, members};

pub fn read_archive(input: &Input) -> Result<Contents, Cause> {
    let mut members = members(input)?;
    // The root folder has whatever name the file had when it was saved.
    let pickles = members.iter().filter_map(|member| {
        let root = member.name.strip_suffix("data.pkl")?;
        (root.is_empty() || root.ends_with('/')).then(|| (root.to_string(), member.crc))
    });
    let Some((root, pickle_crc)) = pickles.min_by_key(|(root, _)| root.len()) else {
        refuse!(Unsupported, "this zip archive has no data.pkl, so it is not a PyTorch checkpoint");
    };
    if pickle_crc == Some(0) {
        // PyTorch can be told to skip the checksums, and then leaves zeros in all of them.
        members.iter_mut().filter(|m| m.crc == Some(0)).for_each(|member| member.crc = None);
    }
    let by_name: HashMap<&str, &Member> =
        members.iter().filter_map(|m| Some((m.name.strip_prefix(&root)?, m))).collect();
    if by_name.contains_key("constants.pkl") {
        refuse!(
            Unsupported,
            "this is a TorchScript program, not a checkpoint; save its weights in Python with \
             `torch.save(torch.jit.load(FILE).state_dict(), OUT)`"
        );
    }
    let read = |name: &str| by_name.get(name).map_or(Ok(Vec::new()), |m| read_whole(m, input));

    let pickle = unpickle(&mut &read("data.pkl")?[..])?;
    let big_endian = read("byteorder")? == b"big";
    let contents = read_tree(&pickle, &|key| {
        let member = *by_name.get(format!("data/{key}").as_str())?;
        let place = Place::Zipped { member: member.clone(), skip: 0 };
        Some(Storage { bytes: member.size, place, big_endian })
    })?;
    Ok(Contents {
        entries: members.iter().map(|member| (member.name.clone(), member.size)).collect(),
        ..contents
    })
}

fn read_whole(member: &Member, input: &Input) -> Result<Vec<u8>, Cause> {
    let Member { name, size, .. } = member;
    if *size > limits::INDEX_BYTES {
        refuse!(Limit, "the entry {name:?} has {size} bytes; the limit is {}", limits::INDEX_BYTES);
    }
    let mut bytes = vec![0; *size as usize];
    member.read_into(input, 0, &mut bytes)?;
    Ok(bytes)
}
