//! What must stay the same for a run to be the same run: its settings and its data.

use std::sync::OnceLock;

use crc32fast::Hasher;

use crate::state::{Dict, Value};

#[derive(Debug, Default)]
pub(super) struct Settings {
    /// Under the names that messages give them, such as `--lr`.
    pub(super) named: Vec<(String, Value)>,
    pub(super) data: Vec<Value>,
    /// Worked out when it is first needed, so that a run that keeps no state never pays for it.
    checksum: OnceLock<u32>,
}

impl Settings {
    /// Notes the settings and the data's checksum in a training checkpoint.
    pub(super) fn note_in(&self, state: &mut Dict) {
        let flags = self.named.iter().map(|(name, value)| (key(name), value));
        state.insert("flags", flags.collect::<Dict>());
        if !self.data.is_empty() {
            state.insert("data_checksum", self.checksum());
        }
    }

    /// Each difference from the run that made `saved`, as in `--lr 0.1, not 0.2`. What a checkpoint
    /// does not note, as one from PyTorch does not, cannot differ.
    pub(super) fn changes_since(&self, saved: &Value) -> Vec<String> {
        let mut changes = Vec::new();
        for (name, now) in &self.named {
            let then = saved.get(&format!("flags.{}", key(name))).unwrap_or(now);
            if then != now {
                changes.push(format!("{name} {then}, not {now}"));
            }
        }
        let then = saved.get::<i64>("data_checksum").ok().filter(|_| !self.data.is_empty());
        if then.is_some_and(|then| then != i64::from(self.checksum())) {
            changes.push("other data".into());
        }
        changes
    }

    fn checksum(&self) -> u32 {
        *self.checksum.get_or_init(|| {
            let mut hasher = Hasher::new();
            self.data.iter().for_each(|data| feed(&mut hasher, data));
            hasher.finalize()
        })
    }
}

/// A flag is stored without its dashes.
fn key(name: &str) -> &str {
    name.trim_start_matches('-')
}

/// Stored checksums depend on these very bytes, so they may never change.
fn feed(hasher: &mut Hasher, data: &Value) {
    // Each piece starts with its size, so that moving a boundary changes the checksum.
    let mut piece = |bytes: &[u8]| {
        hasher.update(&(bytes.len() as u64).to_le_bytes());
        hasher.update(bytes);
    };
    match data {
        Value::Tensor(tensor) => {
            tensor.shape().iter().for_each(|&size| piece(&(size as u64).to_le_bytes()));
            piece(tensor.bytes());
        }
        Value::Str(text) => piece(text.as_bytes()),
        Value::Bytes(bytes) => piece(bytes),
        Value::List(_) | Value::Tuple(_) | Value::Dict(_) => {
            let children = data.children();
            piece(&(children.len() as u64).to_le_bytes());
            for (key, child) in children {
                feed(hasher, &key.to_value());
                feed(hasher, child);
            }
        }
        number => piece(number.to_string().as_bytes()),
    }
}
