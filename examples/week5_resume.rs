//! Week 5: a run is saved halfway, and a second one carries on from the file, bit for bit.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use common::cli;
use common::resume::Run;
use forge::models::Mlp;
use forge::optim::StepSchedule;
use forge::prelude::*;
use forge::train::train_epoch;
use forge::{checkpoint, dict};

const EPOCHS: usize = 6;

/// Saves a training checkpoint that PyTorch opens, and shows that resuming from it is exact.
#[derive(clap::Parser)]
#[command(name = "week5_resume")]
struct Flags {
    /// Where to save the checkpoint
    #[arg(long, value_name = "FILE", default_value = "week5.pt")]
    checkpoint: PathBuf,
}

fn main() -> ExitCode {
    cli::run(|Flags { checkpoint: path }| {
        // The task: is a point of the plane inside the unit circle?
        let points = Generator::new(1).randn(&[512, 2]);
        let inside = (&points * &points).sum_dim(1, false).lt(1.0).to(DType::I64);
        let loader = DataLoader::from_arrays(points, inside, 32).shuffle(true);
        let train = |model: &Mlp, run: &mut Run<StepSchedule>, epochs: std::ops::Range<usize>| {
            for epoch in epochs {
                let loss = train_epoch(model, &mut run.optimizer, &loader);
                run.scheduler.step(&mut run.optimizer);
                println!("  epoch {}  loss {loss:.9}", epoch + 1);
            }
        };

        println!("the first run, saved after epoch {}:", EPOCHS / 2);
        let first = model(1);
        let mut run = start(&first);
        train(&first, &mut run, 0..EPOCHS / 2);
        checkpoint::save(run.state(EPOCHS / 2), &path)?;
        train(&first, &mut run, EPOCHS / 2..EPOCHS);

        println!("the second run, from another seed and then from the file:");
        let second = model(2);
        let mut run = start(&second);
        let done = run.restore(&checkpoint::load(&path)?)?;
        train(&second, &mut run, done..EPOCHS);

        report(&first, &second)?;
        println!("\n{}: {}", path.display(), checkpoint::inspect(&path)?);
        println!("In Python: torch.load({path:?}, weights_only=True)");
        Ok(())
    })
}

fn model(seed: u64) -> Mlp {
    manual_seed(seed);
    Mlp::new(&[2, 16, 2])
}

fn start(model: &Mlp) -> Run<'_, StepSchedule> {
    let mut optimizer = Adam::new(model.parameters()).lr(0.03);
    let scheduler = StepLR::new(&mut optimizer, 2, 0.5);
    Run { model, optimizer, scheduler, flags: dict! {} }
}

fn report(first: &Mlp, second: &Mlp) -> Result<()> {
    let differences = checkpoint::diff(&first.state_dict().into(), &second.state_dict().into());
    differences.iter().for_each(|difference| println!("  {difference}"));
    ensure!(
        differences.is_empty(),
        "the runs differ: something was lost on the way through the file"
    );
    println!("both runs end in the same weights, bit for bit");
    Ok(())
}
