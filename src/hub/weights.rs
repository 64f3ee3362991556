//! A model's weights, in one file or in shards.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use serde::Deserialize;

use super::repo::parse_file;
use super::{Error, Repo};
use crate::checkpoint;
use crate::state::{StateDict, StoredTensor};

/// The files that may hold the weights or list their shards, in order of preference.
const FILES: [&str; 6] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "model.onnx",
    "onnx/model.onnx",
];

#[derive(Deserialize)]
struct Index {
    /// The shard of each key.
    weight_map: BTreeMap<String, String>,
}

impl Repo {
    /// All the weights, under the keys and in the dtypes that the files have.
    pub fn weights(&self) -> Result<StateDict, Error> {
        let mut state = StateDict::new();
        self.for_each_weight(|key, tensor| {
            state.insert(key, tensor);
            Ok(())
        })?;
        Ok(state)
    }

    /// Reads the weights in turn. From safetensors, only one is in memory at a time.
    pub(super) fn for_each_weight(
        &self,
        mut visit: impl FnMut(&str, StoredTensor) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let path = self.first_of(&FILES)?;
        if path.extension().is_none_or(|extension| extension != "json") {
            return checkpoint::for_each_tensor(&path, visit);
        }
        let index: Index = parse_file(&path, |text| serde_json::from_str(text))?;
        let names = BTreeSet::from_iter(index.weight_map.values());
        if names.is_empty() {
            return Err(Error::file(&path, "it lists no weights"));
        }
        let shards = names.into_iter().map(|name| self.file(name));
        let mut seen = HashSet::new();
        for shard in shards.collect::<Result<Vec<PathBuf>, _>>()? {
            checkpoint::for_each_tensor(&shard, |key, tensor| {
                match seen.insert(key.to_string()) {
                    true => visit(key, tensor),
                    false => Err(Error::file(&shard, format!("{key} is in another shard too"))),
                }
            })?;
        }
        match index.weight_map.iter().find(|(key, _)| !seen.contains(*key)) {
            Some((key, shard)) => Err(Error::file(&path, format!("{key} is not in {shard}"))),
            None => Ok(()),
        }
    }
}
