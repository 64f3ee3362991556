//! forge's half of `scripts/check/pytorch_checkpoints.py`, which runs these and checks their files.

use std::fs;
use std::path::PathBuf;

use forge::checkpoint::{load, save};
use forge::dict;
use forge::prelude::*;
use forge::state::{StoredDType, StoredTensor, Value};

use crate::fixture;

fn folder() -> PathBuf {
    std::env::var_os("FORGE_EXCHANGE").expect("the script names a folder").into()
}

fn network() -> Sequential {
    sequential![Linear::new(4, 8), Tanh::new(), BatchNorm1d::new(8), Linear::new(8, 3)]
}

fn descend(model: &Sequential, optimizer: &mut dyn Optimizer, data: &Value, step: usize) {
    let batch = |name| Tensor::new(data.get::<Array>(&format!("{name}.{step}")).unwrap());
    optimizer.zero_grad();
    cross_entropy(&model.forward(&batch("inputs")), &batch("labels")).backward();
    optimizer.step();
}

/// Continues PyTorch's run from step 5 to step 15, and makes a run of forge's own for it to continue.
macro_rules! exchange {
    ($name:literal, $kind:ident $(.$setting:ident $arguments:tt)*, $schedule:ident($($argument:expr),*)) => {
        for origin in ["torch", "forge"] {
            let path = |step: usize, by: &str| folder().join(format!("{}-{origin}-{step}-{by}.pt", $name));
            let (model, data) = (network(), load(folder().join("data.pt")).unwrap());
            let parameters = model.parameters();
            let mut optimizer = $kind::new(parameters[..2].to_vec())$(.$setting $arguments)*;
            optimizer.add_param_group(parameters[2..].to_vec()).lr *= 0.5;
            let mut scheduler = $schedule::new(&mut optimizer, $($argument),*);
            if origin == "torch" {
                let state = load(path(5, "torch")).unwrap();
                model.load_state_dict(&state.get("model").unwrap()).unwrap();
                optimizer.load_state_dict(state.get("optimizer").unwrap()).unwrap();
                scheduler.load_state_dict(state.get("scheduler").unwrap()).unwrap();
            }
            for step in scheduler.last_epoch()..15 {
                descend(&model, &mut optimizer, &data, step);
                scheduler.step(&mut optimizer);
                let state = dict! {
                    "model" => model.state_dict(),
                    "optimizer" => optimizer.state_dict(),
                    "scheduler" => scheduler.state_dict(),
                };
                save(state, path(step + 1, "forge")).unwrap();
            }
        }
    };
}

#[test]
#[ignore = "run by scripts/check/pytorch_checkpoints.py"]
fn small_runs() {
    manual_seed(0);
    // None of these settings are the script's, so they have to come across in the files.
    exchange!("adam", Adam.lr(0.02).betas(0.85, 0.95).weight_decay(0.02), StepLR(4, 0.6));
    exchange!("adamw", AdamW.lr(0.03).eps(1e-6).weight_decay(0.2), CosineAnnealingLR(18, 0.002));
    exchange!(
        "sgd",
        SGD.lr(0.2).momentum(0.8).nesterov(true).weight_decay(0.02),
        LinearLR(0.2, 0.9, 9)
    );
}

#[test]
#[ignore = "run by scripts/check/pytorch_checkpoints.py"]
fn small_copies() {
    for name in ["views.pt", "dtypes.pt", "values.pt", "bare_tensor.pt", "module.pt"] {
        save(load(fixture("readable").join(name)).unwrap(), folder().join(name)).unwrap();
    }
    let name = "dtypes.safetensors";
    save(load(fixture("readable").join(name)).unwrap(), folder().join(name)).unwrap();
}

/// The first entry is past 4 GiB in size, and so the second is in offset.
#[test]
#[ignore = "run by scripts/check/pytorch_checkpoints.py --large"]
fn large_file() {
    let tree = load(folder().join("large-torch.pt")).unwrap();
    let first: &StoredTensor = tree.get("first").unwrap();
    assert!(first.dtype() == StoredDType::I64 && first.bytes().len() > 1 << 32);
    fs::remove_file(folder().join("large-torch.pt")).unwrap();
    save(&tree, folder().join("large-forge.pt")).unwrap();
    assert!(load(folder().join("large-forge.pt")).unwrap() == tree);
}
