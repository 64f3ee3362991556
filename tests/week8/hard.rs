//! Each exercise on the shared hard cases, and on random ones.

use forge::checkpoint::exercises::weight_layout;
use forge::models::decode::{Hypothesis, beam_search};
use forge::prelude::*;
use forge_harness::{numbers, suspect, value};

use crate::from_pytorch::shaped;
use crate::search::{END, Table, decoded};
use crate::support::hard;
use crate::{bert, onnx, sentences, translator};

pub fn positions_take_any_range() {
    for (width, mut dice) in hard::lengths() {
        let (start, len) = (dice.pick(&[0, 1, 700, (1 << 24) + 1]), dice.pick(&[1, 2, 3]));
        suspect(&format!("the width is {width}, and there are {len} positions from {start}"));
        let table = sinusoidal_positions(start..start + len, width);
        shaped("the first column", &table.select(1, 0), &[len])
            .input("positions", start..start + len)
            .otherwise("its angle is the position itself: work in f64, and round only the results")
            .expect(Vec::from_iter((start..start + len).map(|position| (position as f64).sin())));
        // At position 1 the angles are the rates, which fall by one factor from pair to pair.
        let sines = sinusoidal_positions(1..2, width).slice_step(1, 0.., 2).to_vec::<f64>();
        let falls =
            Vec::from_iter(sines.windows(2).map(|pair| (pair[0].asin() / pair[1].asin()).log10()));
        numbers("the decades by which the rate falls from each pair to the next", &falls)
            .input("width", width)
            .otherwise("the exponent is 2i / width, for any width")
            .expect(vec![8.0 / width as f64; width.div_ceil(2) - 1]);
        let squares = table.slice(1, ..width / 2 * 2).square().reshape(&[len, width / 2, 2]);
        numbers("sin² + cos² of each pair", squares.sum_dim(2, false).to_vec::<f64>())
            .otherwise("columns 2i and 2i + 1 share one angle")
            .expect(vec![1.0; len * (width / 2)]);
    }
}

pub fn any_sequences_are_padded() {
    for mut dice in hard::cases(40) {
        // Cut the rows of a finished batch short, all but one.
        let shape @ [rows, longest] = [1 + dice.below(4), dice.below(5)];
        let (pad, whole) = (dice.pick(&[0, 2, -100]), dice.below(rows));
        let (mut batch, mut sequences) = (dice.ids(4, &shape).to_vec::<i64>(), Vec::new());
        for row in 0..rows {
            let (len, tokens) = (
                if row == whole { longest } else { dice.below(longest + 1) },
                &mut batch[row * longest..][..longest],
            );
            tokens[len..].fill(pad);
            sequences.push(tokens[..len].to_vec());
        }
        suspect(&format!("the sequences are {sequences:?}"));
        sentences::padded(&sequences, pad, shape)
            .otherwise("each sequence keeps its place and all its tokens")
            .expect(batch);
    }
}

pub fn any_padding_is_hidden() {
    for mut dice in hard::cases(30) {
        let [batch, heads, queries, keys] = [(); 4].map(|()| 1 + dice.below(3));
        let mut sentence = |_| String::from_iter((0..keys).map(|_| dice.pick(&['w', 'w', '_'])));
        let sentences = Vec::from_iter((0..batch).map(&mut sentence));
        sentences::check_attention(
            &Vec::from_iter(sentences.iter().map(String::as_str)),
            heads,
            queries,
        );
    }
}

pub fn translation_loss_takes_any_batch() {
    let model = translator::model();
    for mut dice in hard::cases(8) {
        let (batch, time, source_time) = (2 + dice.below(2), 2 + dice.below(3), 1 + dice.below(3));
        // Targets of 5, words and 6, some of them cut short and filled up with 4.
        let (source, mut total, mut count) = (dice.ids(4, &[batch, source_time]), 0.0, 0.0);
        let mut rows = Vec::new();
        for row in 0..batch {
            let words = dice.below(time - 1);
            let mut tokens = [vec![5], dice.ids(4, &[words]).to_vec::<i64>(), vec![6]].concat();
            let alone =
                model.loss(&source.narrow(0, row, 1), &Tensor::new(tokens.clone()).unsqueeze(0));
            total += alone.item::<f64>() * (words + 1) as f64;
            count += (words + 1) as f64;
            tokens.resize(time, 4);
            rows.extend(tokens);
        }
        let target = Tensor::from_vec(rows, &[batch, time]);
        shaped(
            "the loss, beside that of one unpadded sentence at a time,",
            &model.loss(&source, &target),
            &[],
        )
        .input("target", &target)
        .input("(pad, start, end)", (4, 5, 6))
        .otherwise("every real token but the start counts the same, and padding for nothing")
        .expect(total / count);
    }
}

pub fn greedy_follows_any_script() {
    for mut dice in hard::cases(60) {
        let max_tokens = 1 + dice.below(6);
        let mut words = |len: Option<usize>| {
            let len = len.unwrap_or_else(|| dice.below(max_tokens + 1));
            Vec::from_iter((0..len).map(|_| dice.pick(&[0, 1, 2, 4, 5])))
        };
        let rows = [(); 4].map(|()| words(None));
        let rows = &rows[..1 + rows[0].len() % 4];
        let feeds = max_tokens.min(1 + rows.iter().map(Vec::len).max().unwrap_or(0));
        // After its end a row goes on with more words, and perhaps another end.
        let script =
            Vec::from_iter(rows.iter().map(|row| {
                [&row[..], &[END], &words(Some(1)), &[END], &words(Some(feeds))].concat()
            }));
        decoded(&Vec::from_iter(script.iter().map(|row| &row[..feeds])), max_tokens)
            .otherwise("a row holds its tokens up to its first end, and no more than `max_tokens`")
            .expect(rows);
    }
}

fn totals(beams: &[Hypothesis]) -> Vec<f64> {
    beams.iter().map(|beam| beam.log_probability).collect()
}

pub fn beams_take_any_width() {
    for (vocab, mut dice) in hard::lengths().take(7) {
        let table = dice.tensor(&[vocab, vocab]) * 3.0;
        suspect(&format!("the vocabulary has {vocab} tokens"));
        let search = |width| beam_search(Table(table.clone()), &[0], -1, width, 2);
        // A search that is wide enough keeps every text, each with the probability that the table gives it.
        let (all, logs) = (search(vocab * vocab + 1), table.log_softmax(1));
        let mut texts = Vec::from_iter(
            all.iter().map(|beam| [beam.tokens[0] as usize, beam.tokens[1] as usize]),
        );
        numbers("the log-probabilities of all texts of two tokens", totals(&all))
            .input("texts", &texts)
            .otherwise("each extension names its own beam and token, and has that beam's total")
            .expect(Vec::from_iter(
                texts.iter().map(|&[a, b]| logs.get::<f64>(&[0, a]) + logs.get::<f64>(&[a, b])),
            ));
        texts.sort();
        texts.dedup();
        value("the number of different texts", texts.len()).expect(vocab * vocab);
        for width in vocab..=(vocab + 2).min(vocab * vocab) {
            numbers(format!("the log-probabilities of {width} beams"), totals(&search(width)))
                .otherwise("all extensions of all beams compete, and exactly `count` are kept")
                .expect(&totals(&all)[..width]);
        }
    }
}

/// As with week 7's top-k, the size is one at which comparing every pair cannot finish.
pub fn beams_take_a_large_vocabulary() {
    const VOCAB: usize = 1 << 18;
    suspect(
        "there are 262,144 tokens: sort or select the totals, and do not compare every pair of them",
    );
    for (stride, second) in [(1, VOCAB - 2), (VOCAB - 1, 2)] {
        let logits = Vec::from_iter((0..VOCAB).map(|i| (i * stride % VOCAB) as f64));
        let beams = beam_search(Table(Tensor::from_vec(logits, &[1, VOCAB])), &[0], -1, 2, 1);
        value("the second best beam", beams.get(1).map(|beam| &beam.tokens[..]))
            .expect(Some(&[second as i64][..]));
    }
}

/// Checks that a text's output does not depend on the other texts, nor on the padding after it.
#[track_caller]
fn check_texts_apart(layers: usize, advice: &str) {
    let model = bert::bert(&bert::config(layers, 0.0, 0.0), DType::F64);
    for mut dice in hard::cases(12) {
        let (batch, time) = (dice.pick(&[1, 2, 3, 6]), dice.pick(&[1, 2, 3, 6]));
        let (ids, types, len) =
            (dice.ids(9, &[batch, time]), dice.ids(2, &[batch, time]), 1 + dice.below(time));
        suspect(&format!("the ids are {:?}: {advice}", ids.shape()));
        let padding = Tensor::arange(0, time).ge(len).expand(&[batch, time]);
        let y =
            model.forward_with(&ids, Some(&types), &AttentionMask::none().key_padding(&padding));
        value("the shape of the output", y.shape()).expect([batch, time, 8]);
        let part = |x: &Tensor| x.slice(0, -1..).slice(1, ..len);
        let alone = model.forward_with(&part(&ids), Some(&part(&types)), &AttentionMask::none());
        shaped(
            &format!("the output for the last text's first {len} tokens alone"),
            &alone,
            &[1, len, 8],
        )
        .input("the shape of the whole batch", ids.shape())
        .otherwise(advice)
        .expect(part(&y).to_vec::<f64>());
    }
}

pub fn bert_embeds_any_batch() {
    check_texts_apart(0, "the positions are 0, 1, 2… along dim 1, whatever the sizes are");
}

pub fn bert_layer_takes_any_batch() {
    check_texts_apart(1, "any size may be 1, and the mask goes to the attention as it is");
}

pub fn weight_is_found_in_any_graph() {
    for mut dice in hard::cases(40) {
        let (own, mut lines, mut expected) = (dice.below(4), Vec::new(), None);
        for layer in 0..4 {
            // The other layers' biases have names that hold this one's.
            let bias = if layer == own { "b" } else { ["b1", "fc.b", "B", "bb"][layer] };
            let (input, weight) =
                (format!("y{}", dice.below(layer + 1)), ["w", "w1", "v", "b.w"][layer]);
            let (output, form) = (format!("y{}", layer + 1), dice.below(5));
            let add = dice.pick(&["Add", "BiasGelu"]);
            lines.push(match form {
                0 => format!("{output} = Gemm {input} {weight} {bias} transB=1 alpha=1"),
                1 => format!("{output} = Gemm {input} {weight} {bias} transA=1"),
                2 => format!("{output} = {add} {bias} p{layer}"),
                _ => format!("{output} = {add} p{layer} {bias}"),
            });
            lines.push(format!(
                "p{layer} = {} {input} {weight}",
                if form == 4 { "Mul" } else { "MatMul" }
            ));
            if layer == own && form != 4 {
                expected = Some((weight, form != 0));
            }
        }
        let shuffled = Vec::from_iter(dice.order(lines.len()).into_iter().map(|i| &lines[i][..]));
        onnx::check(&shuffled, expected, "match whole names, and follow them from this bias alone");
    }
}

pub fn layout_takes_any_sizes() {
    for (rows, mut dice) in hard::lengths().take(8) {
        let (columns, transposed) = (dice.pick(&[1, 2, rows]), dice.coin());
        for transposed in [transposed, !transposed] {
            let (stored, view) =
                (Array::arange(0, rows * columns), weight_layout(rows, columns, transposed));
            let matrix = stored.reshape(&[rows, columns]);
            suspect(&format!("{view:?} must stay within {rows} rows of {columns}"));
            value(
                "the matrix that the view reads",
                forge::array::exercises::strided(&stored, view.offset, &view.shape, &view.strides),
            )
            .input("(rows, columns, transposed)", (rows, columns, transposed))
            .otherwise("`transposed` alone decides, whatever the sizes are")
            .expect(if transposed { matrix.t() } else { matrix });
        }
    }
}
