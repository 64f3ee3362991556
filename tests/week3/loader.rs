//! Datasets and batches.

use std::collections::{BTreeMap, BTreeSet};

use forge::array::default_generator;
use forge::prelude::*;
use forge_harness::{numbers, suspect, value};

/// A loader of `count` examples. Example `i` has the label `i`, and the input `[10 i, 10 i + 1]`.
pub fn loader(count: usize, batch_size: usize) -> DataLoader {
    let labels = Array::arange(0, count);
    DataLoader::from_arrays(labels.unsqueeze(1) * 10.0 + Array::arange(0, 2), labels, batch_size)
}

fn shuffled(count: usize, batch_size: usize, seed: u64) -> DataLoader {
    loader(count, batch_size).shuffle(true).generator(&Generator::new(seed))
}

/// The labels in each batch of one epoch.
pub fn epoch(loader: &DataLoader) -> Vec<Vec<i64>> {
    loader.iter().map(|(_, labels)| labels.to_vec()).collect()
}

pub fn a_batch_holds_the_named_rows() {
    let images = Array::arange(0, 30).reshape(&[5, 2, 3]).to(DType::F64) / 7.0;
    let classes = Array::from([7i64, 5, (1 << 40) + 1, 6, 8]);
    let targets = Array::arange(0, 10).reshape(&[5, 2]) * 0.5;
    for (inputs, labels) in [(images, classes.clone()), (classes, targets)] {
        let dataset = TensorDataset::new(inputs, labels);
        for indices in [&[1, 2][..], &[3, 0, 4], &[2, 2, 1, 2, 0, 3], &[4]] {
            let (inputs, labels) = dataset.batch(indices);
            value("the first dims of a batch", [inputs.shape().first(), labels.shape().first()])
                .input("indices", indices)
                .otherwise("a batch has one row for each index, even a repeated or a lone one")
                .expect([Some(&indices.len()); 2]);
            for (row, &index) in indices.iter().enumerate() {
                let found = (inputs.select(0, row), labels.select(0, row));
                value(format!("row {row} of a batch, as (input, label),"), found)
                    .input("indices", indices)
                    .otherwise(
                        "take the same rows of both, in the order given, in their own dtypes",
                    )
                    .expect(dataset.get(index));
            }
        }
    }
}

pub fn a_loader_knows_its_length() {
    suspect("a dataset may be empty, or smaller than a batch");
    let cases =
        [(10, 4, 3, 2), (9, 4, 3, 2), (8, 4, 2, 2), (3, 4, 1, 0), (5, 1, 5, 5), (0, 4, 0, 0)];
    for (count, batch_size, all, full) in cases {
        for (drop_last, expected) in [(false, all), (true, full)] {
            let len = loader(count, batch_size).drop_last(drop_last).len();
            value(format!("the length for {count} examples in batches of {batch_size}"), len)
                .input("drop_last", drop_last)
                .mistake_if(all == full, "when the size divides the count, nothing is left over")
                .mistake_if(drop_last, "with `drop_last`, only full batches count")
                .otherwise("the tail is dropped, but what is left over makes one more batch")
                .expect(expected);
        }
    }
}

pub fn batches_come_in_order() {
    suspect("the last batch may be smaller, and a dataset may be empty");
    let cases: [(usize, bool, &[&[i64]]); 7] = [
        (7, false, &[&[0, 1, 2], &[3, 4, 5], &[6]]),
        (7, true, &[&[0, 1, 2], &[3, 4, 5]]),
        (6, false, &[&[0, 1, 2], &[3, 4, 5]]),
        (6, true, &[&[0, 1, 2], &[3, 4, 5]]),
        (2, false, &[&[0, 1]]),
        (2, true, &[]),
        (0, false, &[]),
    ];
    for (count, drop_last, expected) in cases {
        let loader = loader(count, 3).drop_last(drop_last);
        for batches in [epoch(&loader), epoch(&loader)] {
            let (fewer, more) = (batches.len() < expected.len(), batches.len() > expected.len());
            value(format!("the epoch for {count} examples in batches of 3"), batches)
                .input("drop_last", drop_last)
                .mistake_if(fewer, "the tail is dropped, but there must be `self.len()` batches")
                .mistake_if(more, "there must be just `self.len()` batches: mind `drop_last`")
                .otherwise("without `shuffle`, each example comes once, in order")
                .expect(expected);
        }
    }
}

pub fn shuffling_keeps_pairs_together() {
    let loader = shuffled(23, 5, 1);
    for (inputs, labels) in &loader {
        value("the dtype of the labels", labels.dtype()).expect(DType::I64);
        numbers(
            "the inputs, which should be ten times their labels,",
            inputs.select(1, 0).to_vec::<f64>(),
        )
        .otherwise("the labels are shuffled apart from their inputs")
        .expect((labels * 10).to_vec::<f64>());
    }
    for _ in 0..10 {
        let batches = epoch(&loader);
        value("the sizes of the batches", batches.iter().map(Vec::len).collect::<Vec<_>>())
            .otherwise("shuffle the examples, and then cut them into batches")
            .expect([5, 5, 5, 5, 3]);
        let mut seen = batches.concat();
        seen.sort();
        value("the examples of a shuffled epoch, sorted", seen)
            .otherwise("each example must come exactly once: draw a permutation")
            .expect((0..23).collect::<Vec<_>>());
    }
    value("a shuffled epoch of no examples", epoch(&shuffled(0, 5, 1)).len()).expect(0);
}

pub fn each_epoch_has_a_new_order() {
    let untouched = default_generator().state();
    let three_epochs = |seed| {
        let loader = shuffled(20, 6, seed);
        [(); 3].map(|()| epoch(&loader).concat())
    };
    let orders = three_epochs(1);
    value("the order of three epochs", &orders)
        .mistake_if(orders[0].is_sorted(), "`shuffle` is ignored")
        .otherwise("it is the same order each epoch: draw from `generator` every time")
        .expect_that("three different orders", |all| BTreeSet::from_iter(*all).len() == 3);
    let advice = "draw only from `generator`";
    value("the epochs from the same seed again", three_epochs(1))
        .otherwise(advice)
        .expect(orders.clone());
    value("the epochs from another seed", three_epochs(2))
        .otherwise(advice)
        .expect_that("other orders", |other| *other != orders);
    value("the default generator's state", default_generator().state())
        .otherwise(advice)
        .expect(untouched);
}

pub fn shuffling_covers_the_whole_dataset() {
    let (loader, mut counts) = (shuffled(4, 2, 1), BTreeMap::new());
    for _ in 0..2400 {
        *counts.entry(epoch(&loader).concat()).or_insert(0) += 1;
    }
    value("how often each order of 4 examples came in 2400 epochs", counts)
        .otherwise("shuffle over the whole dataset, so that every order is as likely as any other")
        .expect_that("24 orders, each about 100 times", |counts| {
            counts.len() == 24 && counts.values().all(|count| (40..180).contains(count))
        });

    let (loader, mut left_out) = (shuffled(5, 2, 2).drop_last(true), BTreeSet::new());
    for _ in 0..200 {
        let seen = epoch(&loader).concat();
        value("the number of examples, of 5 in full batches of 2", seen.len())
            .otherwise("`drop_last` holds for a shuffled epoch too")
            .expect(4);
        left_out.extend((0..5).filter(|example| !seen.contains(example)));
    }
    value("the set of examples that `drop_last` ever left out", left_out)
        .otherwise("shuffle first and drop afterwards, or the last examples are never seen")
        .expect(BTreeSet::from_iter(0..5));
}
