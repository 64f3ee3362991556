//! GPT-2's published files, which [`Gpt`](super::Gpt) runs.

mod config;
mod weights;

pub use config::GptConfig;
pub(super) use weights::published_name;
