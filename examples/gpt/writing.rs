//! Continuing a prompt.

use std::path::PathBuf;

use anyhow::Result;
use forge::dict;
use forge::models::Gpt;
use forge::models::decode::{self, Sampler};
use forge::prelude::*;
use forge::program::{count, positive, print_now};

/// Turns text into token ids, and back.
pub trait Tokenizer {
    fn encode(&self, text: &str) -> Result<Vec<i64>>;
    fn decode(&self, ids: &[i64]) -> Result<String>;
}

#[derive(clap::Args)]
pub struct Writing {
    /// The text to continue
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    #[arg(allow_hyphen_values = true)]
    pub prompt: String,
    /// How many tokens to add
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = count)]
    tokens: usize,
    /// Always take the likeliest token
    #[arg(long, conflicts_with_all = ["temperature", "top_k", "beam"])]
    greedy: bool,
    /// Below 1 favours the likely tokens more, and above 1 less
    #[arg(long, default_value_t = 0.8, value_parser = positive, allow_negative_numbers = true)]
    temperature: f64,
    /// Sample among the K likeliest tokens only
    #[arg(long, value_name = "K", default_value_t = 50, value_parser = count)]
    top_k: usize,
    /// Search for the likeliest text, with a beam of this width
    #[arg(long, value_name = "WIDTH", value_parser = clap::value_parser!(u8).range(1..=64))]
    #[arg(conflicts_with_all = ["temperature", "top_k"])]
    beam: Option<u8>,
    /// Save the prompt's ids and logits, to compare them with another program's
    #[arg(long, value_name = "FILE")]
    pub logits: Option<PathBuf>,
}

impl Writing {
    /// Prints the prompt and its continuation as it comes, and returns them. The model starts from
    /// the token `start` if there is no prompt, and stops early at any of `ends`.
    pub fn write(
        &self,
        model: &Gpt,
        tokenizer: &impl Tokenizer,
        start: i64,
        ends: &[i64],
    ) -> Result<String> {
        let mut prompt = tokenizer.encode(&self.prompt)?;
        if prompt.is_empty() {
            prompt.push(start);
        }
        if let Some(path) = &self.logits {
            let seen = &prompt[prompt.len().saturating_sub(model.context())..];
            let ids = Tensor::new(seen.to_vec()).unsqueeze(0);
            let logits = no_grad(|| model.forward(&ids));
            forge::save(dict! { "input" => ids.value(), "logits" => logits.value() }, path)?;
        }

        let mut whole = String::new();
        let mut print = |text: &str| {
            whole.push_str(text);
            print_now(text);
        };
        print(&self.prompt);
        let mut unprinted = Vec::new();
        for token in self.continuation(model, &prompt, ends) {
            unprinted.push(token);
            // One character's bytes may be spread over several tokens.
            let text = tokenizer.decode(&unprinted)?;
            if !text.ends_with(char::REPLACEMENT_CHARACTER) {
                print(&text);
                unprinted.clear();
            }
        }
        print(&(tokenizer.decode(&unprinted)? + "\n"));
        Ok(whole)
    }

    fn continuation<'a>(
        &self,
        model: &'a Gpt,
        prompt: &[i64],
        ends: &'a [i64],
    ) -> Box<dyn Iterator<Item = i64> + 'a> {
        let decoder = model.eval().decoder();
        let goes_on = |token: &i64| !ends.contains(token);
        if let Some(width) = self.beam {
            // The search knows one end token, and its text is cut at any other.
            let end = ends.first().copied().unwrap_or(-1);
            let mut found = decode::beam_search(decoder, prompt, end, width.into(), self.tokens);
            return Box::new(found.remove(0).tokens.into_iter().take_while(goes_on));
        }
        let sampler = match self.greedy {
            true => Sampler::greedy(),
            false => Sampler::new().temperature(self.temperature).top_k(self.top_k),
        };
        let tokens = decode::generate(decoder, prompt, sampler).take(self.tokens);
        Box::new(tokens.take_while(goes_on))
    }
}
