//! Week 2: a picture of a graph, and a curve fitted by following gradients.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use forge::autograd::gradcheck;
use forge::program::{self, count, positive};
use forge::viz::Graph;
use forge::{Array, Generator, Tensor, no_grad};

/// Draws the graph of a small loss, and then fits a network to a wave.
#[derive(Parser)]
#[command(name = "fit_curve")]
struct Flags {
    /// How many steps to take downhill
    #[arg(long, default_value_t = 5000, value_parser = count)]
    steps: usize,
    /// The size of a step, as a multiple of the gradient
    #[arg(long, default_value_t = 0.03, value_parser = positive, allow_negative_numbers = true)]
    lr: f64,
    /// Decides the starting weights
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Where to save the graph: as DOT if the name ends in .dot, and otherwise as SVG
    #[arg(long, value_name = "FILE", default_value = "graph.svg")]
    graph: PathBuf,
}

fn save_graph(path: &Path) -> std::io::Result<()> {
    // ANCHOR: graph
    let [w, x, b] = [2.0, 3.0, -1.0].map(|value| Tensor::scalar(value).with_grad());
    let graph = Graph::trace(|| {
        let error = &w * &x + &b - 1.0;
        &error * &error
    });
    graph.name(&w, "w").name(&x, "x").name(&b, "b").with_gradients().save(path)
    // ANCHOR_END: graph
}

// ANCHOR: fit
/// A network with one hidden layer: `[points, 1]` to `[points, hidden]` to `[points, 1]`.
fn predict(weights: &[Tensor], x: &Tensor) -> Tensor {
    (x.matmul(&weights[0]) + &weights[1]).tanh().matmul(&weights[2]) + &weights[3]
}

/// Moves each weight a little way against its gradient.
fn descend(weights: &[Tensor], loss: &Tensor, lr: f64) {
    loss.backward();
    for weight in weights {
        let grad = weight.grad().expect("the loss depends on every weight");
        no_grad(|| weight.copy_(&(weight - grad * lr)));
        weight.set_grad(None);
    }
}
// ANCHOR_END: fit

/// Prints the targets as `.` and the predictions over them as `*`.
fn draw(targets: &Tensor, predictions: &Tensor) {
    let mut lines = vec![vec![' '; targets.numel()]; 15];
    for (curve, mark) in [(targets, '.'), (predictions, '*')] {
        for (column, y) in curve.to_vec::<f64>().into_iter().enumerate() {
            lines[(7.0 - 6.0 * y).round().clamp(0.0, 14.0) as usize][column] = mark;
        }
    }
    lines.iter().for_each(|line| println!("{}", String::from_iter(line).trim_end()));
}

fn run(flags: Flags) -> Result<()> {
    save_graph(&flags.graph).with_context(|| format!("cannot write {}", flags.graph.display()))?;
    println!("saved {}", flags.graph.display());

    let x = Tensor::new(Array::linspace(-3.0, 3.0, 72)).unsqueeze(1);
    let y = (&x * 2.0).sin();
    let loss = |weights: &[Tensor]| (predict(weights, &x) - &y).square().mean();
    let generator = Generator::new(flags.seed);
    let weights = [([1, 16], 1.0), ([1, 16], 2.0), ([16, 1], 0.1), ([1, 1], 0.1)]
        .map(|(shape, scale)| Tensor::new(generator.randn(&shape) * scale).with_grad());
    gradcheck(loss, &weights).context("backward and finite differences disagree")?;
    println!("gradcheck passed");

    for step in 0..flags.steps {
        let loss = loss(&weights);
        ensure!(loss.isfinite().all(), "the loss blew up at step {step}: try a smaller --lr");
        if step % flags.steps.div_ceil(5) == 0 {
            println!("step {step:>5}  loss {:.4}", loss.item::<f64>());
        }
        descend(&weights, &loss, flags.lr);
    }
    draw(&y, &predict(&weights, &x));
    println!("final loss {:.4}", loss(&weights).item::<f64>());
    Ok(())
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), run)
}
