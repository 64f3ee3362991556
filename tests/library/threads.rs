//! Results do not depend on how many threads there are, or on what the others are doing.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::thread;

use forge::prelude::*;
use forge::train::train_epoch;

/// Wide enough that its ops are cut into tasks.
fn network() -> Sequential {
    sequential![
        Conv2d::new(2, 16, 3).padding(1),
        BatchNorm2d::new(16),
        GELU::new(),
        MaxPool2d::new(2),
        Flatten::new(),
        Dropout::new(0.1),
        Linear::new(16 * 7 * 7, 96),
        LayerNorm::new(96),
        Tanh::new(),
        Linear::new(96, 10),
    ]
}

/// A hash of every bit of a model that has been made, shuffled for and trained from `seed`.
fn trained(seed: u64) -> u64 {
    manual_seed(seed);
    let model = network();
    let (images, labels) = (Array::randn(&[150, 2, 14, 14]), Array::randint(0, 10, &[150]));
    let loader = DataLoader::from_arrays(images, labels, 64).shuffle(true);
    let mut hasher = DefaultHasher::new();
    let loss = train_epoch(&model, &mut AdamW::new(model.parameters()), &loader);
    assert!(loss.is_finite());
    for (_, stored) in model.state_dict().iter() {
        stored.to_array().to_vec::<f32>().iter().for_each(|x| x.to_bits().hash(&mut hasher));
    }
    hasher.finish()
}

#[test]
fn training_gives_the_same_bits_on_1_2_and_5_threads() {
    // The thread count is fixed when a process starts, so this test runs itself again.
    const CHILD: &str = "FORGE_TEST_CHILD";
    let report = format!("<{}>", trained(1));
    if std::env::var_os(CHILD).is_some() {
        return println!("{report}");
    }
    for threads in ["1", "2", "5"] {
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["training_gives_the_same_bits", "--nocapture"])
            .envs([(CHILD, "1"), ("RAYON_NUM_THREADS", threads)])
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&child.stdout);
        assert!(printed.contains(&report), "{threads} threads gave {printed}, not {report}");
    }
}

#[test]
fn two_models_training_in_two_threads_give_the_serial_results() {
    let serial = [1, 2].map(trained);
    let together = [1, 2].map(|seed| thread::spawn(move || trained(seed)));
    assert_eq!(together.map(|thread| thread.join().unwrap()), serial);
    assert_ne!(serial[0], serial[1]);
}

#[test]
fn a_model_shared_between_threads_gives_the_serial_results() {
    let model = network();
    model.eval();
    let predict = |seed| {
        let images = Tensor::new(Generator::new(seed).randn(&[20, 2, 14, 14]));
        // Threads that record a graph run beside threads that do not.
        let logits = forge::autograd::with_grad_enabled(seed % 2 == 0, || model.forward(&images));
        (logits.requires_grad(), logits.value())
    };
    let seeds = [0, 1, 2, 3];
    let together = thread::scope(|scope| {
        seeds.map(|seed| scope.spawn(move || predict(seed))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(together, seeds.map(predict));
}

#[test]
fn backward_passes_in_several_threads_all_add_to_a_shared_leaf() {
    let x = Tensor::new([1.0]).with_grad();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..500).for_each(|_| x.square().backward()));
        }
    });
    assert_eq!(x.grad().unwrap().item::<f64>(), 4000.0);
}
