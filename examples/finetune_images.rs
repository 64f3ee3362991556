//! Teaches a published ResNet the classes of your own photos.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use forge::data::transforms::{normalize, random_horizontal_flip, random_resized_crop};
use forge::data::{ImageFolder, Subset, Transformed};
use forge::hub::Repo;
use forge::prelude::*;
use forge::program::{self, Files, count, positive};
use forge::state::Value;
use forge::train::{Run, check_memory, evaluate, hold_out, predict, train_epoch};
use forge::viz::{Report, confusion_matrix};

/// Fine-tunes one of timm's ResNets on a folder of photos, and saves a model that timm loads.
#[derive(Parser)]
#[command(name = "finetune_images")]
struct Flags {
    /// A folder that has a folder of photos for each class. A fifth of each is kept for the test
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The ResNet to start from, as a hub name or a folder
    #[arg(long, default_value = "timm/resnet18.a1_in1k")]
    model: String,
    /// How many times to go through the training photos
    #[arg(long, default_value_t = 5, value_parser = count)]
    epochs: usize,
    /// Photos in each step
    #[arg(long, default_value_t = 16, value_parser = count)]
    batch_size: usize,
    /// The new layer's first learning rate. The published layers get a tenth of it
    #[arg(long, default_value_t = 3e-3, value_parser = positive, allow_negative_numbers = true)]
    lr: f64,
    /// Decides the new layer's weights, the order of the photos and their crops
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// The folder to save the model in
    #[arg(long, value_name = "DIR", default_value = "finetuned_images")]
    output: PathBuf,
    /// Keep a training checkpoint here after each epoch, and continue from it if it exists
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Write the run's numbers as they come
    #[arg(long, value_name = "FILE.csv")]
    log: Option<PathBuf>,
    /// Write a page with the run's curves and the model's mistakes
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Print the time, calls and bytes of each op
    #[arg(long)]
    profile: bool,
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), fine_tune)
}

fn fine_tune(flags: Flags) -> Result<()> {
    let photos = ImageFolder::open(&flags.data)?;
    let classes = photos.classes();
    let (train_rows, test_rows) = split(&photos)?;
    let mut run = plan(&flags, &photos)?;

    manual_seed(flags.seed);
    let repo = Repo::open(&flags.model)?;
    let model = repo.image_classifier(classes)?;
    let preparation = repo.image_preparation()?;
    let ([height, width], batch_size) =
        (preparation.size(), flags.batch_size.min(train_rows.len()));
    // A ResNet keeps a hundred numbers or more for each pixel.
    check_memory(model.num_parameters(), &[batch_size, height, width, 100])?;

    // A training photo is cropped and flipped anew each time, so that a few go a long way.
    let (mean, std) = (preparation.mean().to_vec(), preparation.std().to_vec());
    let train = Transformed::new(Subset::new(photos.clone(), train_rows), move |photo| {
        let crop = random_resized_crop(&photo, [height, width], 0.5..=1.0);
        normalize(&random_horizontal_flip(&crop), &mean, &std)
    });
    let test = Subset::new(photos.clone(), test_rows.clone());
    let test = Transformed::new(test, move |photo| preparation.apply(&photo));
    // BatchNorm would learn poor averages from a last batch of one or two.
    let train = DataLoader::new(train, batch_size).shuffle(true).drop_last(true).num_workers(2);
    let test = DataLoader::new(test, batch_size).num_workers(2);

    // The published layers are nearly right already, so they move more slowly than the new one.
    let published =
        model.named_parameters().into_iter().filter(|(name, _)| !name.starts_with("fc."));
    let mut optimizer = AdamW::new(model.fc.parameters()).lr(flags.lr);
    optimizer.add_param_group(published.map(|(_, parameter)| parameter)).lr = flags.lr / 10.0;
    let mut schedule = CosineAnnealingLR::new(&mut optimizer, flags.epochs, 0.0);

    for epoch in run.resume(&model, &mut optimizer, &mut schedule)? {
        let loss = train
            .try_epoch(|batches| train_epoch(&model, &mut optimizer, epoch.progress(batches)))?;
        schedule.step(&mut optimizer);
        let metrics = test.try_epoch(|batches| evaluate(&model, batches))?;

        println!("{epoch}  train loss {loss:.4}  {metrics}  {:.1} s", epoch.seconds());
        run.record(epoch, &metrics.figures(loss, epoch.seconds()))?;
        run.keep(epoch, &model, &optimizer, &schedule)?;
    }

    repo.save_fine_tuned(&model, classes, &flags.output)?;
    println!("saved {}", flags.output.display());
    let metrics = test.try_epoch(|batches| evaluate(&model, batches))?;
    run.write_report("Fine-tuning on photos", |page| {
        add_mistakes(page, predict(&model, &test), &photos, &test_rows)
    })?;
    println!("{metrics}");
    Ok(())
}

/// Which photos to learn from and which to test on. Says what there is.
fn split(photos: &ImageFolder) -> Result<(Vec<usize>, Vec<usize>)> {
    ensure!(photos.classes().len() >= 2, "--data needs a folder for each of two classes or more");
    if let [first, ..] = photos.skipped() {
        let (count, first) = (photos.skipped().len(), first.display());
        eprintln!("warning: left out {count} that are no photos of a class, such as {first}");
    }
    let labels: Vec<_> = photos.samples().iter().map(|&(_, label)| label).collect();
    let (train, test) = hold_out(&labels, 0.2, &Generator::new(0));
    ensure!(!test.is_empty(), "each class has only one photo, so none is left for the test");
    println!(
        "{} classes, {} training photos, {} test photos",
        photos.classes().len(),
        train.len(),
        test.len()
    );
    Ok((train, test))
}

/// The files that the run writes, and what must not change if it is to resume.
fn plan(flags: &Flags, photos: &ImageFolder) -> Result<Run> {
    let output = &flags.output;
    fs::create_dir_all(output).with_context(|| format!("cannot make {}", output.display()))?;
    let paths = photos.samples().iter().map(|(path, _)| path);
    let files = Files::new()
        .inputs("--data", paths.clone())
        .input("--model", &flags.model)
        .output("--output", output.join("config.json"))
        .output("--output", output.join("model.safetensors"));
    // A photo is known by its name and its size, which saves reading them all.
    let listing = paths.map(|path| {
        let name = path.strip_prefix(&flags.data).unwrap_or(path).display().to_string();
        (name, path.metadata().map_or(0, |file| file.len()))
    });
    let run = Run::new(flags.epochs)
        .state(&flags.state)
        .log(&flags.log)
        .report(&flags.report)
        .files(files)
        .settings(forge::dict! {
            "--model" => &flags.model,
            "--epochs" => flags.epochs,
            "--batch-size" => flags.batch_size,
            "--lr" => flags.lr,
            "--seed" => flags.seed,
        })
        .data(Value::from_iter(listing))
        .profile(flags.profile);
    run.check_files()?;
    Ok(run)
}

/// Adds to a report which of the test photos, at these `rows`, were taken for what.
fn add_mistakes(
    page: Report,
    (logits, labels): (Tensor, Tensor),
    photos: &ImageFolder,
    rows: &[usize],
) -> Report {
    let mut mistakes = String::new();
    for (&row, answer) in rows.iter().zip(logits.argmax_dim(1, false).to_vec::<i64>()) {
        let (path, label) = &photos.samples()[row];
        if answer as usize != *label {
            mistakes +=
                &format!("{}: said {}\n", path.display(), photos.classes()[answer as usize]);
        }
    }
    let matrix = confusion_matrix(&logits, &labels, photos.classes());
    page.picture("Confusion matrix", "How often each class was taken for each other.", &matrix)
        .text("Mistakes", if mistakes.is_empty() { "none" } else { &mistakes })
}
