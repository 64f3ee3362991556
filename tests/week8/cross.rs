//! Cross-attention alone, beside the layer's own `multihead_attn`.

use forge::nn::exercises::cross_attention;
use forge::prelude::*;
use forge_harness::{numbers, suspect, value};

use crate::from_pytorch::shaped;
use crate::support::{gradients, hard, leaf};

const WHO_ASKS: &str = "the queries come from x, and both keys and values from the memory";

/// A layer in evaluation mode, with an `x` and a memory of each of some sizes.
fn scenes() -> impl Iterator<Item = (TransformerDecoderLayer, Tensor, Tensor)> {
    manual_seed(0);
    let sizes = [[2, 3, 3], [2, 2, 5], [1, 4, 2], [3, 1, 1]];
    sizes.into_iter().zip(hard::cases(4)).map(|([batch, time, memory], mut dice)| {
        let layer = TransformerDecoderLayer::new(4, 2, 3);
        layer.eval().to(DType::F64);
        (layer, dice.tensor(&[batch, time, 4]), dice.tensor(&[batch, memory, 4]))
    })
}

pub fn cross_attention_reads_the_memory() {
    suspect(WHO_ASKS);
    let none = AttentionMask::none();
    for (layer, x, memory) in scenes() {
        let read = |by: &MultiheadAttention, from: &Tensor| {
            by.forward(&x, from, from, &none).to_vec::<f64>()
        };
        shaped(
            "the output",
            &cross_attention(&layer, [&x, &memory], &none, &mut KvCache::new()),
            x.shape(),
        )
        .mistake(
            read(&layer.multihead_attn, &x),
            "the keys and values come from the wrong sequence: take the memory",
        )
        .mistake(
            read(&layer.self_attn, &memory),
            "cross-attention has weights of its own, in `multihead_attn`",
        )
        .otherwise(WHO_ASKS)
        .expect(read(&layer.multihead_attn, &memory));
    }
}

pub fn cross_attention_skips_padding() {
    for (layer, x, memory) in scenes().take(3) {
        let padding = Tensor::arange(0, memory.size(1)).eq(0).expand(&memory.shape()[..2]);
        let (mask, mut cache) = (AttentionMask::none().key_padding(&padding), KvCache::new());
        let words = memory.slice(1, 1..);
        let expected =
            cross_attention(&layer, [&x, &words], &AttentionMask::none(), &mut KvCache::new());
        for step in 1..=2 {
            let y = cross_attention(&layer, [&x, &memory], &mask, &mut cache);
            numbers(
                format!("the output at step {step}, when the memory starts with padding"),
                y.to_vec::<f64>(),
            )
            .otherwise("the memory's padding is attended to: pass its mask on, at every step")
            .expect(expected.to_vec::<f64>());
        }
    }
}

pub fn cross_attention_caches_the_memory_once() {
    let advice = "the cache takes the memory's positions once, at the first step";
    suspect(advice);
    for (layer, x, memory) in scenes() {
        let (none, mut cache) = (AttentionMask::none(), KvCache::new());
        let whole = cross_attention(&layer, [&x, &memory], &none, &mut KvCache::new());
        for at in 0..x.size(1) {
            let y = cross_attention(&layer, [&x.narrow(1, at, 1), &memory], &none, &mut cache);
            value("the length of the cache", cache.len()).otherwise(advice).expect(memory.size(1));
            numbers(format!("the output for position {at}"), y.to_vec::<f64>())
                .otherwise(advice)
                .expect(whole.select(1, at).to_vec::<f64>());
        }
    }
}

pub fn cross_attention_passes_gradients_to_the_memory() {
    let advice = "cut `memory` with tensor ops, so that it stays in the graph and its gradient reaches the encoder";
    suspect(advice);
    let (layer, ..) = scenes().next().unwrap();
    let (x, memory) = (leaf(1, &[1, 2, 4]), leaf(2, &[1, 3, 4]));
    let forward =
        || cross_attention(&layer, [&x, &memory], &AttentionMask::none(), &mut KvCache::new());
    gradients("cross-attention", &[("memory", &memory), ("x", &x)], forward)
        .otherwise(advice)
        .check();
}
