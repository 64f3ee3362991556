//! Whole networks, built from [`nn`](crate::nn) alone.

mod bert;
mod cnn;
mod config;
pub mod decode;
mod gpt;
mod gpt2;
mod mlp;
mod resnet;
mod translator;

pub use bert::{BertConfig, BertForTokenClassification, BertModel};
pub use cnn::Cnn;
pub use config::{Activation, Error};
pub use gpt::{Gpt, GptConfig};
pub use mlp::Mlp;
pub use resnet::ResNet;
pub use translator::{Translator, TranslatorConfig};
