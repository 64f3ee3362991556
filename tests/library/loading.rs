//! Loaders: examples that fail, worker threads, and shards.

use std::panic::{AssertUnwindSafe, RefUnwindSafe, UnwindSafe, catch_unwind};
use std::sync::mpsc;

use forge::array::default_generator;
use forge::data::{Batches, FnDataset, Subset, Transformed};
use forge::prelude::*;

/// Example `i` is `[i, noise]`, with the label `i`.
fn noisy(len: usize) -> impl Dataset + Clone + Send + Sync + 'static {
    let plain = TensorDataset::new(Array::arange(0.0, len as f64), Array::arange(0, len as i64));
    Transformed::new(plain, |input| Array::stack(&[input, Array::rand(&[])], 0))
}

fn epoch(loader: &DataLoader<impl Dataset>) -> Vec<(Array, Array)> {
    // A model with dropout draws between batches.
    let batches = loader.iter().inspect(|_| _ = Array::rand(&[]));
    batches.map(|(inputs, labels)| (inputs.value(), labels.value())).collect()
}

fn panic_message(body: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(body)).unwrap_err().downcast::<String>().unwrap()
}

#[test]
fn batches_and_augmentation_are_the_same_at_any_worker_count() {
    for shuffle in [false, true] {
        let run = |workers| {
            manual_seed(3);
            let loader = DataLoader::new(noisy(23), 4).shuffle(shuffle).num_workers(workers);
            (epoch(&loader), epoch(&loader), default_generator().state())
        };
        for workers in [1, 2, 3, 50] {
            assert_eq!(run(workers), run(0), "{workers} workers");
        }
    }
}

#[test]
fn no_two_examples_epochs_or_loaders_share_their_augmentation() {
    let loader = || DataLoader::new(Subset::new(noisy(3), vec![0, 0, 1, 2, 0]), 2);
    let (a, b) = (loader(), loader().num_workers(2));
    manual_seed(0);
    let mut noise = Vec::new();
    for _ in 0..3 {
        for ((x, _), (y, _)) in a.iter().zip(&b) {
            noise.extend(Tensor::cat(&[x, y], 0).select(1, 1).to_vec::<f32>());
        }
    }
    noise.sort_by(f32::total_cmp);
    noise.dedup();
    assert_eq!(noise.len(), 3 * 2 * 5);
}

#[test]
fn a_dataset_that_draws_nothing_leaves_the_generator_alone() {
    manual_seed(5);
    let loader = DataLoader::from_arrays(Array::zeros(&[9, 2]), Array::arange(0, 9), 2);
    assert_eq!(loader.num_workers(2).iter().count(), 5);
    assert_eq!(default_generator().state(), [5, 0]);
}

#[test]
fn the_shards_of_a_batch_make_the_whole_batch() {
    for (len, batch_size, world_size) in [(23, 5, 2), (9, 4, 3), (8, 4, 2), (7, 2, 5)] {
        let run = |rank, world_size| {
            manual_seed(1);
            let loader = DataLoader::new(noisy(len), batch_size).shuffle(true);
            let loader = loader.shard(rank, world_size).num_workers(rank);
            [epoch(&loader), epoch(&loader)].concat()
        };
        let ranks: Vec<_> = (0..world_size).map(|rank| run(rank, world_size)).collect();
        for (step, whole) in run(0, 1).into_iter().enumerate() {
            let (inputs, labels): (Vec<_>, Vec<_>) = ranks.iter().map(|r| r[step].clone()).unzip();
            assert!(labels.iter().all(|part| part.numel().abs_diff(labels[0].numel()) <= 1));
            assert_eq!((Array::cat(&inputs, 0), Array::cat(&labels, 0)), whole);
        }
    }
}

#[test]
fn workers_load_a_batch_before_it_is_asked_for() {
    let (sender, loaded) = mpsc::channel();
    let dataset = FnDataset::new(1000, move |index| {
        sender.send(index)?;
        Ok((Array::scalar(0.0f32), Array::scalar(0i64)))
    });
    let loader = DataLoader::new(dataset, 1).num_workers(1);
    let mut batches = loader.iter();
    batches.next();
    assert_eq!(Vec::from_iter(loaded.iter().take(3)), [0, 1, 2]);
    drop(batches);
    assert_eq!(loaded.try_iter().count(), 0, "they stay only a little ahead");
}

#[test]
fn an_example_that_fails_is_named_through_every_wrapper() {
    let dataset = FnDataset::new(10, |index| match index {
        7 => Err("the sensor was off".into()),
        _ => Ok((Array::zeros(&[2]), Array::scalar(0i64))),
    });
    let wrapped = Transformed::new(Subset::new(dataset, vec![1, 2, 7, 3, 4]), |input| input + 1.0);
    let message = "cannot load example 7: the sensor was off";
    for workers in [0, 2] {
        let loader = DataLoader::new(wrapped.clone(), 2).num_workers(workers);
        assert_eq!(
            Vec::from_iter(loader.try_iter().map(|batch| batch.is_ok())),
            [true, false, true]
        );
        let error = loader.try_epoch(|batches| assert_eq!(batches.count(), 1)).unwrap_err();
        assert_eq!(error.to_string(), message);
        assert!(panic_message(|| _ = epoch(&loader)).ends_with(message));
    }
}

#[derive(Clone)]
struct Ragged;

impl Dataset for Ragged {
    fn len(&self) -> usize {
        8
    }

    fn get(&self, index: usize) -> (Array, Array) {
        (Array::zeros(&[if index == 6 { 5 } else { 3 }]), Array::scalar(0i64))
    }
}

#[test]
fn a_ragged_batch_names_its_examples() {
    for workers in [0, 2] {
        manual_seed(9);
        let loader = DataLoader::new(Ragged, 4).num_workers(workers);
        let message = panic_message(|| _ = loader.iter().count());
        assert!(message.contains("example 6: its input has shape [5]"), "{message}");
        assert!(message.contains("example 4, in the same batch, has [3]"), "{message}");
        assert_eq!(default_generator().state(), [9, 0]);
    }
}

#[test]
fn a_loader_can_cross_threads_and_panics() {
    fn check<T: Send + Sync + UnwindSafe + RefUnwindSafe>(_: T) {}
    let loader = DataLoader::new(Ragged, 4).num_workers(1);
    check::<Batches<Ragged>>(loader.iter());
    check(loader);
}
