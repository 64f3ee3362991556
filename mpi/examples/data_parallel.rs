//! Trains one network on MNIST in several processes: `mpirun -n 2 data_parallel`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use forge::data::mnist;
use forge::distributed::{Collectives, average_gradients, broadcast_module, weighted_mean};
use forge::models::Mlp;
use forge::prelude::*;
use forge::program::{self, Files, count, positive};
use forge::train::{Run, evaluate};

/// Trains a two-layer network on MNIST. Under mpirun, each process takes a part of every batch.
#[derive(Parser)]
#[command(name = "data_parallel")]
struct Flags {
    /// How many times to go through the training set
    #[arg(long, default_value_t = 5, value_parser = count)]
    epochs: usize,
    /// Examples in each step, over all the processes together
    #[arg(long, default_value_t = 128, value_parser = count)]
    batch_size: usize,
    /// SGD's first learning rate, which falls to 0 along a cosine
    #[arg(long, default_value_t = 0.1, value_parser = positive, allow_negative_numbers = true)]
    lr: f64,
    /// Decides the starting weights and the order of the examples
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The folder that holds the four MNIST files
    #[arg(long, value_name = "DIR", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../data/mnist"))]
    data: PathBuf,
    /// Use only the first N training and test images, for a quick try
    #[arg(long, value_name = "N", value_parser = count)]
    limit: Option<usize>,
    /// Where to save the weights
    #[arg(long, value_name = "FILE", default_value = "mnist_mlp.pt")]
    checkpoint: PathBuf,
    /// Keep a training checkpoint here after each epoch, and continue from it if it exists
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), |flags| forge_mpi::run(|world| train(world, flags)))
}

fn train(world: &dyn Collectives, flags: Flags) -> Result<()> {
    let (train, test) = mnist::digits(&flags.data, flags.limit)?;
    let mut run = plan(&flags, &train)?;
    let train = DataLoader::new(train, flags.batch_size)
        .shuffle(true)
        .shard(world.rank(), world.world_size());

    // With one seed, every rank shuffles alike.
    manual_seed(flags.seed);
    let model = Mlp::new(&[784, 256, 10]);
    broadcast_module(world, &model);
    let mut optimizer = SGD::new(model.parameters()).lr(flags.lr).momentum(0.9);
    let mut schedule = CosineAnnealingLR::new(&mut optimizer, flags.epochs, 0.0);

    let epochs = run.resume(&model, &mut optimizer, &mut schedule)?;
    let done = Array::scalar(schedule.last_epoch() as i64);
    ensure!(
        world.broadcast(&done, 0) == done,
        "--state must be in a folder that all the machines share"
    );

    for epoch in epochs {
        let (mut total_loss, mut examples) = (0.0, 0);
        for (images, labels) in &train {
            let loss = cross_entropy(&model.forward(&images), &labels);
            optimizer.zero_grad();
            loss.backward();
            average_gradients(world, &model.parameters(), labels.numel());
            optimizer.step();
            // A short last batch may leave this rank no examples, and so no loss.
            if labels.numel() > 0 {
                total_loss += loss.item::<f64>() * labels.numel() as f64;
                examples += labels.numel();
            }
        }
        schedule.step(&mut optimizer);
        let loss =
            weighted_mean(world, &Array::scalar(total_loss / examples as f64), examples).item();

        // The ranks hold the same state, so one speaks and saves for all.
        if world.rank() == 0 {
            println!("{epoch}  train loss {loss:.4}  {:.1} s", epoch.seconds());
            run.record(epoch, &[("train loss", loss)])?;
            run.keep(epoch, &model, &optimizer, &schedule)?;
        }
    }

    if world.rank() == 0 {
        run.save(model.state_dict())?;
        println!("{}", evaluate(&model, &DataLoader::new(test, 250)));
    }
    Ok(())
}

/// The files that the run writes, and what must not change if it is to resume. The number of
/// processes may.
fn plan(flags: &Flags, train: &TensorDataset) -> Result<Run> {
    Ok(Run::new(flags.epochs)
        .checkpoint(&flags.checkpoint)
        .state(&flags.state)
        .files(Files::new().inputs("--data", mnist::paths(&flags.data)?))
        .settings(forge::dict! {
            "--epochs" => flags.epochs,
            "--batch-size" => flags.batch_size,
            "--lr" => flags.lr,
            "--seed" => flags.seed,
        })
        .dataset(train))
}
