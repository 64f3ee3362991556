//! Week 3: a network that tells two arms of a spiral apart.

use std::f64::consts::PI;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use forge::prelude::*;
use forge::program;

/// Trains a small network on a spiral, and draws what it has learned.
#[derive(Parser)]
#[command(name = "spiral")]
struct Flags {
    /// How many times to go through the points
    #[arg(long, default_value_t = 100, value_parser = program::count)]
    epochs: usize,
    /// The size of a step, as a multiple of the gradient
    #[arg(long, default_value_t = 0.05, value_parser = program::positive, allow_negative_numbers = true)]
    lr: f64,
    /// Decides the points, the starting weights and the order of the batches
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// Random points, `[count, 2]`, and the arm that each lies on, -1 or 1, as `[count, 1]`.
fn spiral(count: usize) -> (Array, Array) {
    let arm = Array::rand(&[count, 1]).lt(0.5).where_cond(-1.0, 1.0);
    let radius = Array::rand(&[count, 1]) * 0.9 + 0.1;
    let angle = &radius * (3.0 * PI);
    let points = Array::cat(&[angle.cos(), angle.sin()], 1) * radius * &arm;
    (points + Array::randn(&[count, 2]) * 0.02, arm)
}

// ANCHOR: train
fn network() -> Sequential {
    let block = |inputs| sequential![Linear::new(inputs, 64), BatchNorm1d::new(64), ReLU::new()];
    sequential![block(2), block(64), Dropout::new(0.1), Linear::new(64, 1)]
}

fn train_one_epoch(model: &Sequential, loader: &DataLoader, lr: f64) {
    model.train();
    for (points, arms) in loader {
        model.zero_grad();
        (model.forward(&points) - arms).square().mean().backward();
        for parameter in model.parameters() {
            let grad = parameter.grad().expect("the loss depends on every parameter");
            no_grad(|| parameter.copy_(&(&parameter - grad * lr)));
        }
    }
}

/// The arm that the model picks for each point.
fn classify(model: &Sequential, points: &Array) -> Array {
    no_grad(|| model.eval().forward(&points.clone().into())).value().sign()
}
// ANCHOR_END: train

fn accuracy(model: &Sequential, (points, arms): &(Array, Array)) -> f64 {
    classify(model, points).eq(arms).to(DType::F64).mean().item()
}

/// Prints the model's choice at each place of the square from -1 to 1.
fn draw(model: &Sequential) {
    let across = Array::linspace(-1.0, 1.0, 60);
    for height in Array::linspace(1.0, -1.0, 27).to_vec::<f64>() {
        let arms = classify(model, &Array::stack(&[&across, &across.full_like(height)], 1));
        let mark = |arm: f32| if arm > 0.0 { '#' } else { '.' };
        println!("{}", arms.to_vec().into_iter().map(mark).collect::<String>());
    }
}

fn run(flags: Flags) -> Result<()> {
    manual_seed(flags.seed);
    let ((points, arms), validation, test) = (spiral(1024), spiral(512), spiral(512));
    let loader = DataLoader::from_arrays(points, arms, 64).shuffle(true);
    let model = network();
    println!("{}", model.summary());

    let mut best = (0.0, model.state_dict());
    for epoch in 1..=flags.epochs {
        train_one_epoch(&model, &loader, flags.lr);
        let accuracy = accuracy(&model, &validation);
        if accuracy >= best.0 {
            best = (accuracy, model.state_dict());
        }
        if epoch % flags.epochs.div_ceil(5) == 0 {
            println!("epoch {epoch:>3}  validation acc {accuracy:.4}");
        }
    }
    model.load_state_dict(&best.1)?;
    draw(&model);
    println!("test acc {:.4}, with the weights of the best epoch", accuracy(&model, &test));
    Ok(())
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), run)
}
