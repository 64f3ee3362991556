//! What the user says about a model that has grown.

/// What [`grow`](super::grow) cannot work out for itself.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GrowOptions {
    pub(super) renames: Vec<(String, String)>,
    pub(super) buffers: Vec<String>,
    pub(super) parameters: Vec<(String, Vec<String>)>,
}

impl GrowOptions {
    /// No renames and no hints.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the old key `from`, and all under it, to `to`: `layers.2` takes `layers.2.weight`
    /// along, but not `layers.20.weight`. All renames happen at once, so they may form a chain or a
    /// swap. Put a model's path in front to rename in that model alone.
    pub fn rename(mut self, from: &str, to: &str) -> Self {
        self.renames.push((from.trim_end_matches('.').into(), to.trim_end_matches('.').into()));
        self
    }

    /// Says that no optimizer holds the tensors with `key` in their path: they are buffers, are
    /// frozen, or repeat a tied weight. BatchNorm's buffers and integer tensors are known already.
    pub fn buffer(mut self, key: &str) -> Self {
        self.buffers.push(key.into());
        self
    }

    /// Says which old parameters the optimizer at the path `optimizer` holds, in its order, group
    /// after group. Each key names a parameter, or a layer or model with all of its parameters.
    pub fn parameters<K: Into<String>>(
        mut self,
        optimizer: &str,
        keys: impl IntoIterator<Item = K>,
    ) -> Self {
        self.parameters.push((optimizer.into(), keys.into_iter().map(Into::into).collect()));
        self
    }
}
