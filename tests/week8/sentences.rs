//! Sentences of any length: their positions, their padding, and the mask that hides it.

use forge::data::pad_sequence;
use forge::prelude::*;
use forge_harness::{suspect, value};

use crate::from_pytorch::shaped;
use crate::layers::compare;
use crate::recorded;

#[track_caller]
fn check_positions(start: usize, end: usize, width: usize, advice: &str) {
    suspect(advice);
    let case = recorded(&format!("positions {start}..{end} by {width}"));
    let table = sinusoidal_positions(start..end, width);
    value("the dtype of the table", table.dtype()).expect(DType::F32);
    let mistakes = [
        ("halves", "sines and cosines alternate, column by column"),
        ("cosine first", "the even columns are the sines"),
        ("by column", "columns 2i and 2i + 1 share one angle, whose exponent has 2i in it"),
        ("by pair", "the exponent is 2i / width, and not i / width"),
        ("from zero", "the positions start where the range does, and not at 0"),
    ];
    compare("the table", &table, &case, &mistakes)
        .tolerance(1e-6)
        .input("positions", start..end)
        .input("width", width)
        .otherwise(advice)
        .expect(case.values("y"));
}

pub fn positions_are_sines_and_cosines() {
    let advice = "the exponent 2i / width is a fraction: divide floats, and not integers";
    check_positions(0, 3, 6, advice);
    check_positions(5, 9, 6, advice);
}

pub fn positions_take_any_width_and_distance() {
    let advice = "an odd width ends with a sine, and is the exponent's divisor as it is";
    check_positions(2, 4, 5, advice);
    check_positions(1, 3, 1, advice);
    check_positions(1_000_000, 1_000_002, 10, "work in f64, and round only the results to f32");
    suspect("the range may be empty");
    value("the shape for no positions", sinusoidal_positions(4..4, 6).shape()).expect([0, 6]);
}

pub fn padded(
    sequences: &[Vec<i64>],
    pad: i64,
    shape: [usize; 2],
) -> forge_harness::Check<Vec<i64>> {
    let batch = pad_sequence(sequences, pad);
    value("the shape of the batch", batch.shape())
        .input("sequences", sequences)
        .otherwise("it has a row for each sequence, as long as the longest of them all")
        .expect(shape);
    value("the dtype of the batch", batch.dtype()).expect(DType::I64);
    value("the batch", batch.to_vec()).input("sequences", sequences).input("pad", pad)
}

pub fn padding_fills_up_short_sequences() {
    suspect("the longest sequence may be anywhere in the list");
    padded(&[vec![5, 0], vec![8, 6, 7, 1], vec![3]], 9, [3, 4])
        .mistake([5, 0, 0, 0, 8, 6, 7, 1, 3, 0, 0, 0], "fill up with `pad`, and not with 0")
        .mistake([9, 9, 5, 0, 8, 6, 7, 1, 9, 9, 9, 3], "the padding goes at the end")
        .otherwise("each sequence keeps its place and its tokens")
        .expect([5, 0, 9, 9, 8, 6, 7, 1, 3, 9, 9, 9]);
    let large = (1 << 53) + 1;
    padded(&[vec![large], vec![-1, 4, -1]], -1, [2, 3])
        .otherwise("copy every token as it is, even one that equals `pad`")
        .expect([large, -1, -1, -1, 4, -1]);
}

pub fn padding_takes_empty_sequences() {
    suspect("a sequence may be empty, and so may the list");
    padded(&[vec![], vec![4, 2], vec![]], 7, [3, 2]).expect([7, 7, 4, 2, 7, 7]);
    padded(&[vec![], vec![]], 7, [2, 0]).expect([0; 0]);
    padded(&[], 7, [0, 0]).expect([0; 0]);
}

/// Checks where each head and query attends when all keys match alike. In `sentences`, `w` is a
/// word and `_` is padding.
#[track_caller]
pub fn check_attention(sentences: &[&str], heads: usize, queries: usize) {
    let advice = "the mask's batch dim must line up with that of [batch, heads, queries, keys]";
    suspect(advice);
    let (batch, keys) = (sentences.len(), sentences[0].len());
    let padding = sentences.concat().chars().map(|c| c == '_').collect();
    let mask = AttentionMask::none().key_padding(&Tensor::from_vec(padding, &[batch, keys]));
    let [query, key] = [queries, keys].map(|count| Tensor::ones(&[batch, heads, count, 1]));
    let weights = scaled_dot_product_attention(&query, &key, &Tensor::eye(keys), &mask, 0.0);

    let even_over = |kind: char| -> Vec<f64> {
        let rows = |sentence: &&str| {
            let share = 1.0 / sentence.matches(kind).count() as f64;
            let row = sentence.chars().map(|c| if c == kind { share } else { 0.0 });
            row.collect::<Vec<_>>().repeat(heads * queries)
        };
        sentences.iter().flat_map(rows).collect()
    };
    shaped("the attention", &weights, &[batch, heads, queries, keys])
        .input("sentences", sentences)
        .mistake(even_over('_'), "only the padding is attended to: true must mean may be seen")
        .mistake_if(weights.gt(0).all(), "the padding is attended to like any word")
        .otherwise(advice)
        .expect(even_over('w'));
}

pub fn padding_is_hidden_from_every_query() {
    check_attention(&["ww_", "w__", "www"], 3, 3);
    check_attention(&["www__", "ww___"], 3, 4);
}

pub fn padding_may_be_anywhere() {
    check_attention(&["_w_w"], 2, 1);
    check_attention(&["__www", "w_ww_", "_____"], 1, 2);
    check_attention(&["w", "_"], 2, 3);
}
