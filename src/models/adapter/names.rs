//! What `peft` calls a model's layers: their names in `transformers`, behind a prefix.

use crate::models::Gpt;
use crate::models::gpt2::published_name;
use crate::nn::Module;

/// How one model's paths become `transformers`'. Only GPT-2's differ.
#[derive(Clone, Copy)]
pub(super) struct Names {
    gpt2: bool,
}

impl Names {
    pub(super) fn of(model: &dyn Module) -> Names {
        Names { gpt2: model.is::<Gpt>() }
    }

    /// The name in `transformers` of the module or the tensor at `path`.
    pub(super) fn theirs(self, path: &str) -> String {
        if self.gpt2 { published_name(path) } else { path.into() }
    }

    /// The key in the adapter's file for `path`, and then `member` unless that is empty.
    pub(super) fn key(self, path: &str, member: &str) -> String {
        let parts = ["base_model.model", &self.theirs(path), member];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
    }
}
