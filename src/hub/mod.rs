//! Published models, with their tokenizers and image preparation, from the Hugging Face hub or
//! from a folder. Needs the feature `hub`.
//!
//! Downloads follow Python's `huggingface_hub`, and share its cache: see [`Client`].
//!
//! ```no_run
//! use forge::hub::Repo;
//! use forge::models::{Gpt, decode};
//!
//! let repo = Repo::open("distilbert/distilgpt2")?;
//! let (model, tokenizer): (Gpt, _) = (repo.model()?, repo.tokenizer()?);
//! let ends = repo.generation()?.end_tokens;
//!
//! let prompt = tokenizer.encode("The café opened at nine, and")?;
//! let tokens = decode::generate(model.decoder(), &prompt, decode::Sampler::greedy());
//! let tokens: Vec<i64> = tokens.take(20).take_while(|token| !ends.contains(token)).collect();
//! println!("{}", tokenizer.decode(&tokens)?);
//! # Ok::<(), forge::hub::Error>(())
//! ```

mod cache;
mod chat;
mod client;
mod error;
mod fine_tuning;
mod generation;
mod image;
mod models;
mod remote;
mod repo;
mod timm;
mod tokenizer;
mod weights;

pub use chat::{ChatTemplate, Message};
pub use client::Client;
pub use error::Error;
pub use fine_tuning::Classifier;
pub use generation::Generation;
pub use image::ImagePreparation;
pub use models::Pretrained;
pub use repo::Repo;
pub use tokenizer::{TextStream, Token, Tokenizer};
