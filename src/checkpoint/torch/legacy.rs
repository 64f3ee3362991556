//! The format before PyTorch 1.6: five pickles, then each storage as a count and its elements.

use std::collections::HashMap;
use std::io::BufReader;

use super::tensor::StorageReference;
use super::tree::read_tree;
use crate::checkpoint::contents::{Contents, Place, Storage};
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::input::{Input, little_endian};
use crate::checkpoint::pickle::{Id, Object, unpickle};

const MAGIC: [u8; 10] = [0x6c, 0xfc, 0x9c, 0x46, 0xf9, 0x20, 0x6a, 0xa8, 0x50, 0x19];
const VERSION: usize = 1001;

pub fn read_legacy(input: &Input) -> Result<Contents, Cause> {
    let mut reader = BufReader::new(input.section(0..input.len()));
    let mut position = 0;
    let mut next = || unpickle(&mut reader).inspect(|pickle| position += pickle.len);

    if !next().map(|magic| matches!(&magic[magic.root], Object::BigInt(n) if *n == MAGIC))? {
        refuse!(
            Unsupported,
            "this is a plain pickle, not a checkpoint; write it with `torch.save`"
        );
    }
    if next().map(|version| version.count(version.root))? != Some(VERSION) {
        refuse!(Unsupported, "this is an unknown version of PyTorch's old format");
    }
    next()?; // It describes the writer's machine, but the data is little-endian in any case.
    let (pickle, keys) = (next()?, next()?);

    // A storage's count is in elements, whose size only the references to it tell.
    let element_sizes: HashMap<&str, usize> = (0..pickle.objects.len() as Id)
        .filter_map(|id| StorageReference::parse(&pickle, id))
        .map(|storage| (storage.key, storage.dtype.size()))
        .collect();
    let mut ranges = HashMap::new();
    for &key in keys.items(keys.root).unwrap_or_default() {
        let known = keys.str(key).and_then(|key| element_sizes.get_key_value(key));
        let Some((&key, &size)) = known else {
            refuse!(Unsupported, "it holds a storage of an unknown type, such as a quantised one");
        };
        let count = little_endian(&input.bytes(position, 8, "a storage")?);
        let range = input.range(position + 8, count.saturating_mul(size as u64), "a storage")?;
        position = range.end;
        ranges.insert(key, range);
    }
    read_tree(&pickle, &|key| {
        let range = ranges.get(key)?;
        Some(Storage::little_endian(range.end - range.start, Place::At(range.start)))
    })
}
