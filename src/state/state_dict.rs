//! A model's tensors by name.

use std::ops::Index;

use indexmap::IndexMap;

use super::StoredTensor;

/// Named tensors, in the order in which they were inserted.
///
/// ```
/// use forge::array::Array;
/// use forge::state::StateDict;
///
/// let mut state = StateDict::new();
/// state.insert("module.bias", Array::from_vec(vec![0.5f32], &[1]));
/// assert_eq!(state.strip_prefix("module.")["bias"].shape(), [1]);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StateDict(IndexMap<String, StoredTensor>);

impl StateDict {
    /// An empty state dict.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor at the end. If `key` is there already, replaces and returns its tensor.
    pub fn insert(
        &mut self,
        key: impl Into<String>,
        tensor: impl Into<StoredTensor>,
    ) -> Option<StoredTensor> {
        self.0.insert(key.into(), tensor.into())
    }

    /// The tensor named `key`.
    pub fn get(&self, key: &str) -> Option<&StoredTensor> {
        self.0.get(key)
    }

    /// Takes out the tensor named `key`. The rest keep their order.
    pub fn remove(&mut self, key: &str) -> Option<StoredTensor> {
        self.0.shift_remove(key)
    }

    /// Keeps only the entries for which `keep` is true.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &StoredTensor) -> bool) {
        self.0.retain(|key, tensor| keep(key, tensor));
    }

    /// Whether a tensor is named `key`.
    pub fn contains_key(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// The number of tensors.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no tensors.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names, in order.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        self.0.keys().map(String::as_str)
    }

    /// The names and their tensors, in order.
    pub fn iter(&self) -> <&Self as IntoIterator>::IntoIter {
        self.0.iter()
    }

    /// The same tensors, with `prefix` taken off the keys that start with it.
    ///
    /// PyTorch's `DataParallel` adds `module.` and `torch.compile` adds `_orig_mod.`. The final
    /// dot may be left out. A key keeps its prefix if its short name is taken, so no tensor is lost.
    #[must_use = "this returns a new state dict"]
    pub fn strip_prefix(&self, prefix: &str) -> Self {
        let mut stripped = Self::new();
        for (key, tensor) in self {
            let short = key.strip_prefix(prefix).and_then(|rest| match rest.strip_prefix('.') {
                Some(rest) => Some(rest),
                // `module` is no prefix of `modules.0.weight`.
                None => prefix.ends_with(|c: char| !c.is_alphanumeric()).then_some(rest),
            });
            let short = short.filter(|s| !self.contains_key(s) && !stripped.contains_key(s));
            stripped.insert(short.unwrap_or(key), tensor.clone());
        }
        stripped
    }
}

impl Index<&str> for StateDict {
    type Output = StoredTensor;

    #[track_caller]
    fn index(&self, key: &str) -> &StoredTensor {
        match self.get(key) {
            Some(tensor) => tensor,
            None => panic!("the state dict has no `{key}`; its keys are {:?}", self.0.keys()),
        }
    }
}

impl<K: Into<String>, T: Into<StoredTensor>> FromIterator<(K, T)> for StateDict {
    fn from_iter<I: IntoIterator<Item = (K, T)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, tensor)| (key.into(), tensor.into())).collect())
    }
}

impl IntoIterator for StateDict {
    type Item = (String, StoredTensor);
    type IntoIter = indexmap::map::IntoIter<String, StoredTensor>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a StateDict {
    type Item = (&'a String, &'a StoredTensor);
    type IntoIter = indexmap::map::Iter<'a, String, StoredTensor>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}
