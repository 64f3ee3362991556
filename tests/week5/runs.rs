//! The week's parts together, used as a program uses them.

use forge::checkpoint::{self, GrowOptions};
use forge::dict;
use forge::models::Mlp;
use forge::prelude::*;
use forge::state::Value;
use forge_harness::value;

fn train(model: &Mlp, optimizer: &mut Adam, steps: std::ops::Range<u64>) {
    for step in steps {
        optimizer.zero_grad();
        model.forward(&Tensor::new(Generator::new(step).randn(&[8, 3]))).square().mean().backward();
        optimizer.step();
    }
}

fn start(widths: &[usize], seed: u64) -> (Mlp, Adam) {
    manual_seed(seed);
    let model = Mlp::new(widths);
    let optimizer = Adam::new(model.parameters()).lr(0.01);
    (model, optimizer)
}

fn state(model: &Mlp, optimizer: &Adam) -> Value {
    dict! { "model" => model.state_dict(), "optimizer" => optimizer.state_dict() }
}

pub fn a_saved_run_resumes_exactly() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.pt");
    let (unbroken, mut optimizer) = start(&[3, 5, 2], 1);
    train(&unbroken, &mut optimizer, 0..3);
    forge::save(state(&unbroken, &optimizer), &path).unwrap();
    train(&unbroken, &mut optimizer, 3..6);

    let (resumed, mut optimizer) = start(&[3, 5, 2], 2);
    let saved = forge::load(&path).unwrap();
    resumed.load_state_dict(&saved.get("model").unwrap()).unwrap();
    optimizer.load_state_dict(saved.get("optimizer").unwrap()).unwrap();
    train(&resumed, &mut optimizer, 3..6);
    value("the resumed run's weights", resumed.state_dict()).expect(unbroken.state_dict());
}

pub fn a_grown_run_keeps_its_moments() {
    let (small, mut optimizer) = start(&[3, 5, 2], 1);
    train(&small, &mut optimizer, 0..3);
    let (large, fresh) = start(&[3, 5, 5, 2], 2);
    let options = GrowOptions::new().rename("layers.2", "layers.4");
    let grown = checkpoint::grow(&state(&small, &optimizer), &state(&large, &fresh), &options)
        .unwrap()
        .tree;

    let parameters = large.parameters();
    let mut optimizer = Adam::new([&parameters[..2], &parameters[4..]].concat());
    optimizer.add_param_group(parameters[2..4].to_vec());
    large.load_state_dict(&grown.get("model").unwrap()).unwrap();
    optimizer.load_state_dict(grown.get("optimizer").unwrap()).unwrap();
    value("the output layer", &large.state_dict()["layers.4.weight"])
        .expect(&small.state_dict()["layers.2.weight"]);

    train(&large, &mut optimizer, 3..4);
    let saved = optimizer.state_dict();
    let steps = [0, 1, 2, 3, 4, 5].map(|id| saved.get::<u64>(&format!("state.{id}.step")).unwrap());
    value("each parameter's steps", steps).expect([4, 4, 4, 4, 1, 1]);
}
