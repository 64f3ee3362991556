//! Transformers and recurrent networks of the sizes that people train.

use forge::models::{self, GptConfig};
use forge::nn::LSTM;
use forge::prelude::*;

use crate::step::{Scale, Step, descend, differentiate};

/// 6 blocks of width 384, context 256, vocabulary 8192, batch 8, AdamW.
pub fn gpt_large(scale: Scale) -> Step {
    let sizes =
        r#""vocab_size": 8192, "n_positions": 256, "n_embd": 384, "n_layer": 6, "n_head": 6"#;
    gpt(sizes, 0.0, 8 * scale.batch)
}

/// 4 blocks of width 128, context 4096, vocabulary 256, batch 1, with dropout, AdamW.
pub fn gpt_long(scale: Scale) -> Step {
    let sizes =
        r#""vocab_size": 256, "n_positions": 4096, "n_embd": 128, "n_layer": 4, "n_head": 4"#;
    gpt(sizes, 0.1, scale.batch)
}

fn gpt(sizes: &str, p: f64, batch: usize) -> Step {
    let json = format!(r#"{{{sizes}, "resid_pdrop": {p}, "attn_pdrop": {p}, "embd_pdrop": {p}}}"#);
    let config = GptConfig::from_json(&json).expect("the config is valid");
    let model = models::Gpt::new(&config).expect("the config is valid");
    descend(AdamW::new(model.parameters()).lr(1e-3), move || {
        model.loss(&Tensor::randint(0, config.vocab_size as i64, &[batch, model.context() + 1]))
    })
}

/// Causal, 8 heads × 2048 × 64, forward and backward.
pub fn attention(scale: Scale) -> Step {
    causal_attention([scale.batch, 8, 2048, 64])
}

/// The same with padded keys and dropout.
pub fn attention_masked(scale: Scale) -> Step {
    let padding = Tensor::arange(0, 2048).ge(2000).unsqueeze(0);
    attend([scale.batch, 8, 2048, 64], AttentionMask::causal().key_padding(&padding), 0.1)
}

/// `shape` is `[batch, heads, time, width]`.
pub fn causal_attention(shape: [usize; 4]) -> Step {
    attend(shape, AttentionMask::causal(), 0.0)
}

fn attend(shape: [usize; 4], mask: AttentionMask, dropout: f64) -> Step {
    let [q, k, v] = [(); 3].map(|()| Tensor::randn(&shape).with_grad());
    differentiate(vec![q.clone(), k.clone(), v.clone()], move || {
        scaled_dot_product_attention(&q, &k, &v, &mask, dropout)
    })
}

/// Two layers of width 256 on 20 sequences of 35 tokens, from a vocabulary of 65, SGD.
pub fn lstm(scale: Scale) -> Step {
    let (tokens, head) = (Embedding::new(65, 256), Linear::new(256, 65));
    let lstm = LSTM::new(256, 256).num_layers(2);
    let parameters = [tokens.parameters(), lstm.parameters(), head.parameters()].concat();
    descend(SGD::new(parameters).lr(0.1), move || {
        let ids = Tensor::randint(0, 65, &[36, 20 * scale.batch]);
        let (states, _) = lstm.forward(&tokens.forward(&ids.slice(0, ..35)), None);
        cross_entropy(&head.forward(&states).flatten(0, 1), &ids.slice(0, 1..).flatten(0, 1))
    })
}

/// A Linear, forward and backward.
pub fn linear_layer([rows, inputs, outputs]: [usize; 3]) -> Step {
    let (layer, x) = (Linear::new(inputs, outputs), Tensor::randn(&[rows, inputs]).with_grad());
    let leaves = layer.parameters().iter().map(|p| Tensor::clone(p)).chain([x.clone()]).collect();
    differentiate(leaves, move || layer.forward(&x))
}
