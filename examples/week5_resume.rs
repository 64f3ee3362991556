//! Week 5: a run is saved halfway, and a second one carries on from the file, bit for bit.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use forge::models::Mlp;
use forge::prelude::*;
use forge::train::{restore, train_epoch, training_state};
use forge::{checkpoint, program};

const EPOCHS: usize = 6;

/// Saves a training checkpoint that PyTorch opens, and shows that resuming from it is exact.
#[derive(Parser)]
#[command(name = "week5_resume")]
struct Flags {
    /// Where to save the checkpoint
    #[arg(long, value_name = "FILE", default_value = "week5.pt")]
    checkpoint: PathBuf,
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), run_twice)
}

fn run_twice(Flags { checkpoint: path }: Flags) -> Result<()> {
    // The task: is a point of the plane inside the unit circle?
    let points = Generator::new(1).randn(&[512, 2]);
    let inside = (&points * &points).sum_dim(1, false).lt(1.0).to(DType::I64);
    let loader = DataLoader::from_arrays(points, inside, 32).shuffle(true);

    println!("the first run, saved after epoch {}:", EPOCHS / 2);
    let (first, mut optimizer, mut schedule) = untrained(1);
    for epoch in 1..=EPOCHS {
        let loss = train_epoch(&first, &mut optimizer, &loader);
        schedule.step(&mut optimizer);
        println!("  epoch {epoch}  loss {loss:.9}");
        if epoch == EPOCHS / 2 {
            checkpoint::save(training_state(&first, &optimizer, &schedule, epoch), &path)?;
        }
    }

    println!("the second run, from another seed and then from the file:");
    let (second, mut optimizer, mut schedule) = untrained(2);
    let saved = checkpoint::load(&path)?;
    let done = restore(&saved, &second, &mut optimizer, &mut schedule)?;
    for epoch in done + 1..=EPOCHS {
        let loss = train_epoch(&second, &mut optimizer, &loader);
        schedule.step(&mut optimizer);
        println!("  epoch {epoch}  loss {loss:.9}");
    }

    let differences = checkpoint::diff(&first.state_dict().into(), &second.state_dict().into());
    differences.iter().for_each(|difference| println!("  {difference}"));
    ensure!(
        differences.is_empty(),
        "the runs differ: something was lost on the way through the file"
    );
    println!("both runs end in the same weights, bit for bit");
    println!("\n{}: {}", path.display(), checkpoint::inspect(&path)?);
    println!("In Python: torch.load({path:?}, weights_only=True)");
    Ok(())
}

fn untrained(seed: u64) -> (Mlp, Adam, StepLR) {
    manual_seed(seed);
    let model = Mlp::new(&[2, 16, 2]);
    let mut optimizer = Adam::new(model.parameters()).lr(0.03);
    let schedule = StepLR::new(&mut optimizer, 2, 0.5);
    (model, optimizer, schedule)
}
