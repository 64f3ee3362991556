//! The causal mask, and the weights of one attention.

use forge::prelude::*;
use forge_harness::{numbers, suspect, value};

use crate::from_pytorch::FLOATS;
use crate::layers::{STAY_IN_THE_GRAPH, check_dtype, compare};
use crate::recorded;
use crate::support::{gradients, leaf};

/// The mask as a word for each query, with `#` for each key that it may see.
pub fn drawn(queries: usize, keys: usize, past: usize) -> String {
    let mask = causal_mask(queries, keys, past);
    value("the shape of the mask", mask.shape())
        .otherwise("it has a row for each query and a column for each key")
        .expect([queries, keys]);
    value("the dtype of the mask", mask.dtype()).expect(DType::Bool);
    let cell = |query, key| if mask.get(&[query, key]) { '#' } else { '.' };
    let row = |query| (0..keys).map(|key| cell(query, key)).collect::<String>();
    (0..queries).map(row).collect::<Vec<_>>().join(" ")
}

pub fn causal_mask_hides_the_future() {
    value("the mask", drawn(3, 3, 0))
        .input("(queries, keys, past)", (3, 3, 0))
        .mistake("... #.. ##.", "off by one: a query may see its own position")
        .mistake("##. ### ###", "off by one: a query sees the very token that it must predict")
        .mistake(".## ..# ...", "it is inverted: true means that the key may be seen")
        .mistake("### .## ..#", "it is transposed: rows are queries and columns are keys")
        .expect("#.. ##. ###");
    value("the number of keys seen among 300", causal_mask(300, 300, 0).sum().item::<i64>())
        .otherwise("a query sees every earlier key, however far back")
        .expect(45150);
}

pub fn causal_mask_follows_a_cache() {
    for (sizes, expected) in [
        ((2, 5, 3), "####. #####"),
        ((1, 4, 3), "####"),
        ((2, 5, 1), "##... ###.."),
        ((2, 4, 0), "#... ##.."),
        ((4, 2, 0), "#. ## ## ##"),
        ((3, 3, 1), "##. ### ###"),
        ((2, 2, 7), "## ##"),
        ((0, 3, 2), ""),
    ] {
        let advice = "query i stands at position past + i, however many queries and keys there are";
        suspect(advice);
        value("the mask", drawn(sizes.0, sizes.1, sizes.2))
            .input("(queries, keys, past)", sizes)
            .otherwise(advice)
            .expect(expected);
    }
}

/// Attention over the rows of an identity matrix gives back its own weights.
pub fn weights(query: &Tensor, key: &Tensor, mask: AttentionMask) -> Tensor {
    suspect("the scores are [.., queries, keys]: transpose the last two dims of `key` alone");
    let rows = Tensor::eye(key.size(-2)).to(key.dtype());
    scaled_dot_product_attention(query, key, &rows, &mask, 0.0)
}

pub fn attention_weighs_keys_by_their_match() {
    let mistakes = [
        ("unscaled", "the scores were not divided by √d"),
        ("over d", "the scores were divided by d, and not by its square root"),
        ("times root", "the scores were multiplied by √d: divide them"),
        ("over root of keys", "d is the length of a key, and not the number of keys"),
        ("over queries", "the softmax ran over the queries: each row must sum to 1"),
        ("swapped", "queries and keys are swapped"),
    ];
    for name in ["square", "batch", "heads", "shared keys"] {
        for (dtype, tolerance) in FLOATS {
            let case = recorded(name);
            let (query, key) = (case.tensor("query", dtype), case.tensor("key", dtype));
            let found = weights(&query, &key, AttentionMask::none());
            check_dtype("the weights", &found, dtype);
            compare("the attention", &found, &case, &mistakes)
                .tolerance(tolerance.max(1e-6))
                .input("query", &query)
                .input("key", &key)
                .otherwise("there may be any number of leading dims, so count dims from the end")
                .expect(case.values("y"));
        }
    }
}

pub fn attention_masks_before_the_softmax() {
    let case = recorded("biased");
    let [query, key, bias] = ["query", "key", "bias"].map(|name| case.tensor(name, DType::F64));
    let bias = bias.masked_fill(&case.tensor("hidden", DType::Bool), f64::NEG_INFINITY);
    let found = weights(&query, &key, AttentionMask::none().bias(&bias));
    let mistakes = [
        ("ignored", "the bias was left out"),
        ("scaled", "the bias was divided by √d too: add it after the division"),
        ("only hides", "the bias is added to the scores, so its finite values count too"),
        ("zeroed after", "the mask came after the softmax, so the rows no longer sum to 1"),
    ];
    compare("the attention under a bias", &found, &case, &mistakes)
        .input("bias", &bias)
        .mistake_if(!found.isfinite().all(), "add the bias to the scores, before the softmax")
        .expect(case.values("y"));
}

pub fn attention_survives_extreme_scores() {
    let (query, key) = (Tensor::new([[1.0], [-1.0]]), Tensor::new([[2e3], [1e3], [1e15]]));
    let mask = AttentionMask::none().allow(&Tensor::new([true, true, false]));
    numbers("the attention", weights(&query, &key, mask).to_vec::<f64>())
        .tolerance(0.0)
        .input("query", &query)
        .input("key, of which the last is hidden", &key)
        .otherwise("use `softmax`, which cannot overflow, and leave the -∞ of the bias as it is")
        .expect([1.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
}

pub fn attention_passes_gradients_back() {
    let (query, key, bias) = (leaf(1, &[2, 3, 5]), leaf(2, &[2, 4, 5]), leaf(3, &[3, 4]));
    let inputs = [("query", &query), ("key", &key), ("bias", &bias)];
    let plain = || weights(&query, &key, AttentionMask::none());
    gradients("attention", &inputs[..2], plain).otherwise(STAY_IN_THE_GRAPH).check();
    let masked = || weights(&query, &key, AttentionMask::causal().bias(&bias));
    gradients("masked attention", &inputs, masked).otherwise(STAY_IN_THE_GRAPH).check();
}
