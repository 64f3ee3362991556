//! Greedy and beam search, on models whose answers are known.

use forge::models::decode::{Decoder, Hypothesis, beam_search, greedy};
use forge::prelude::*;
use forge_harness::{Check, numbers, suspect, value};

use crate::from_pytorch::FLOATS;
use crate::recorded;

pub const END: i64 = 3;
const VOCAB: usize = 8;

/// Favours the tokens of a script, which has a row for each sequence, and checks what it is fed.
struct Scripted<'a> {
    prompts: &'a Tensor,
    script: &'a [&'a [i64]],
    steps: &'a mut usize,
}

impl Decoder for Scripted<'_> {
    fn feed(&mut self, tokens: &Tensor) -> Tensor {
        let (step, batch) = (*self.steps, self.script.len());
        if step == 0 {
            value("the first feed", tokens.value())
                .otherwise("feed the whole prompts first")
                .expect(self.prompts.value());
        } else {
            value("the shape and dtype of a later feed", (tokens.shape(), tokens.dtype()))
                .otherwise("the model remembers, so feed only the newest token of each row")
                .expect((&[batch, 1][..], DType::I64));
            for (i, row) in
                self.script.iter().enumerate().filter(|(_, row)| !row[..step].contains(&END))
            {
                value(
                    format!("the token fed to row {i} at step {step}"),
                    tokens.get::<i64>(&[i, 0]),
                )
                .otherwise("feed each row the token that was just chosen for it")
                .expect(row[step - 1]);
            }
        }
        assert!(
            step < self.script[0].len(),
            "fed too often: stop when all rows have ended, or at max_tokens"
        );
        *self.steps += 1;

        // Every logit is below 0, and the last token ties with the favourite.
        let mut logits = vec![-7.0f32; batch * VOCAB];
        for (logits, row) in logits.chunks_mut(VOCAB).zip(self.script) {
            (logits[row[step] as usize], logits[VOCAB - 1]) = (-2.0, -2.0);
        }
        Tensor::from_vec(logits, &[batch, VOCAB])
    }

    fn select(&mut self, _: &Tensor) {
        panic!("greedy search keeps every row to the end, so it has no use for `select`");
    }
}

/// Decodes `script`, which is exactly as long as the number of feeds that it should take.
pub fn decoded(script: &[&[i64]], max_tokens: usize) -> Check<Vec<Vec<i64>>> {
    // An end token in a prompt ends nothing.
    let prompts = (0..script.len() as i64).flat_map(|row| [row, 6, END]).collect();
    let (prompts, mut steps) = (Tensor::from_vec(prompts, &[script.len(), 3]), 0);
    suspect("a row is over at its first end token, and the search is over when all rows are");
    let rows = greedy(
        Scripted { prompts: &prompts, script, steps: &mut steps },
        &prompts,
        END,
        max_tokens,
    );
    let has = |token| rows.concat().contains(&token);
    value("the decoded rows", rows.clone())
        .input("the likeliest tokens", script)
        .input("(end, max_tokens)", (END, max_tokens))
        .mistake_if(has(7), "of equal logits the first wins")
        .mistake_if(has(6), "the result holds only the new tokens, without the prompt")
        .mistake_if(has(END), "leave the end token out of the result")
        .mistake_if(
            steps < script[0].len(),
            "it stopped too soon: go on while any row is unfinished",
        )
}

pub fn greedy_follows_the_likeliest_tokens() {
    decoded(&[&[2, 0, 5, 5, END]], 9).expect([[2, 0, 5, 5]]);
    decoded(&[&[4, 1, END], &[0, 2, END]], 9).expect([[4, 1], [0, 2]]);
}

pub fn greedy_lets_rows_end_apart() {
    decoded(&[&[1, END, 4, END, 2], &[5, 0, 2, 4, END], &[END, 1, 1, 2, 5]], 9)
        .otherwise("a row that has ended stays ended, whatever the model says after")
        .expect([&[1][..], &[5, 0, 2, 4], &[]]);
    decoded(&[&[1, 2, END], &[END, 4, 5]], 9).expect([&[1, 2][..], &[]]);
}

pub fn greedy_stops_at_max_tokens() {
    let advice = "a row has at most `max_tokens` new tokens, and the prompt does not count";
    decoded(&[&[1, 2, 4, 5], &[0, END, 1, 1]], 4)
        .otherwise(advice)
        .expect([&[1, 2, 4, 5][..], &[0]]);
    decoded(&[&[2], &[END]], 1).otherwise(advice).expect([&[2][..], &[]]);
    decoded(&[&[], &[]], 0).otherwise(advice).expect([[0; 0]; 2]);
}

/// A model whose logits are the row of this table that the last token names.
pub struct Table(pub Tensor);

impl Decoder for Table {
    fn feed(&mut self, tokens: &Tensor) -> Tensor {
        self.0.index_select(0, &tokens.select(1, -1))
    }

    fn select(&mut self, _: &Tensor) {}
}

/// A search from token 0 that never ends, where row `i` of `chances` is for what follows token `i`.
fn search(chances: [[f64; 3]; 3], width: usize, steps: usize) -> Vec<Hypothesis> {
    // Adding a number to a whole row of logits changes no probability.
    let logits = Tensor::new(chances).log() + Tensor::new([[2.0], [-900.0], [900.0]]);
    beam_search(Table(logits), &[0], -1, width, steps)
}

#[track_caller]
fn check_beams(found: &[Hypothesis], expected: &[(&[i64], f64)], advice: &str) {
    let (tokens, chances): (Vec<_>, Vec<_>) = expected.iter().copied().unzip();
    value("the beams", found.iter().map(|beam| &beam.tokens[..]).collect::<Vec<_>>())
        .otherwise(advice)
        .expect(&tokens[..]);
    numbers("their log-probabilities", found.iter().map(|b| b.log_probability).collect::<Vec<_>>())
        .input("beams", tokens)
        .otherwise("add each beam's total so far to the `log_softmax` of its row")
        .expect(chances.iter().map(|chance| chance.ln()).collect::<Vec<_>>());
}

/// The likeliest first token leads nowhere.
const TRAP: [[f64; 3]; 3] = [[0.1, 0.5, 0.4], [0.36, 0.34, 0.3], [0.04, 0.06, 0.9]];

pub fn beam_keeps_the_likeliest_tokens() {
    let advice = "keep the `count` largest totals, or all of them if there are fewer";
    suspect(advice);
    check_beams(&search(TRAP, 2, 1), &[(&[1], 0.5), (&[2], 0.4)], advice);
    check_beams(&search(TRAP, 5, 1), &[(&[1], 0.5), (&[2], 0.4), (&[0], 0.1)], advice);

    let unlikely = beam_search(Table(Tensor::new([[0.0, -800.0, -900.0]; 3])), &[0], -1, 3, 1);
    numbers(
        "the list of log-probabilities",
        unlikely.iter().map(|b| b.log_probability).collect::<Vec<_>>(),
    )
    .input("logits", [0, -800, -900])
    .otherwise(
        "a tiny probability rounds to 0, so use `log_softmax`, not the logarithm of `softmax`",
    )
    .expect([0.0, -800.0, -900.0]);

    let mut tied: Vec<_> = search([[0.25; 3]; 3], 2, 2).into_iter().map(|b| b.tokens).collect();
    tied.dedup();
    value("the number of different beams when all extensions tie", tied.len())
        .otherwise("keep exactly `count`, each a different extension")
        .expect(2);
}

pub fn beams_compete_on_their_totals() {
    let advice = "all extensions of all beams compete, each with its beam's total so far";
    suspect("a place in the flattened totals is beam × vocab + token");
    check_beams(&search(TRAP, 2, 2), &[(&[2, 2], 0.36), (&[1, 0], 0.18)], advice);
    let lopsided = [[0.1, 0.7, 0.2], [0.45, 0.15, 0.4], [0.1, 0.1, 0.8]];
    check_beams(&search(lopsided, 2, 2), &[(&[1, 0], 0.315), (&[1, 2], 0.28)], advice);
    let wide: [(&[i64], f64); 5] =
        [(&[2, 2], 0.36), (&[1, 0], 0.18), (&[1, 1], 0.17), (&[1, 2], 0.15), (&[0, 1], 0.05)];
    check_beams(&search(TRAP, 5, 2), &wide, "`count` may be larger than the vocabulary");
}

pub fn beams_last_for_many_steps() {
    let case = recorded("beams");
    for (dtype, _) in FLOATS {
        let found = beam_search(Table(case.tensor("table", dtype)), &[0], 6, 3, 6);
        let mut totals: Vec<_> = found.iter().map(|beam| beam.log_probability).collect();
        totals.sort_by(f64::total_cmp);
        numbers("the log-probabilities of three beams", totals)
            .tolerance(1e-4)
            .expect(case.values("y"));
    }
    numbers("that of a long beam", search([[0.3, 0.5, 0.2]; 3], 1, 1200)[0].log_probability)
        .tolerance(1e-3)
        .otherwise("add logarithms: a product of many probabilities rounds to 0")
        .expect(1200.0 * 0.5f64.ln());
}
