//! Teaches a published BERT the labels of your own texts.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use forge::data::{Subset, Table, pad_sequence};
use forge::hub::Repo;
use forge::models::{BertConfig, BertForSequenceClassification};
use forge::prelude::*;
use forge::program::{self, Files, count, positive};
use forge::train::{Run, check_memory, evaluate, hold_out, predict, train_epoch};
use forge::viz::{Report, confusion_matrix};

/// Fine-tunes a BERT on a table of texts and labels, and saves a model that transformers loads.
#[derive(Parser)]
#[command(name = "finetune_text")]
struct Flags {
    /// A table with a header. A fifth of each label's rows are kept for the test
    #[arg(long, value_name = "FILE.csv")]
    data: PathBuf,
    /// The column of texts [default: `text`, or the longer of two columns]
    #[arg(long, value_name = "COLUMN")]
    text: Option<String>,
    /// The column of labels [default: `label`, or the other of two columns]
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// The BERT to start from, as a hub name or a folder
    #[arg(long, default_value = "google-bert/bert-base-uncased")]
    model: String,
    /// How many times to go through the training texts
    #[arg(long, default_value_t = 3, value_parser = count)]
    epochs: usize,
    /// Texts in each step
    #[arg(long, default_value_t = 16, value_parser = count)]
    batch_size: usize,
    /// AdamW's first learning rate, which falls to 0 along a cosine
    #[arg(long, default_value_t = 5e-5, value_parser = positive, allow_negative_numbers = true)]
    lr: f64,
    /// A longer text is cut to this many tokens
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = count)]
    max_tokens: usize,
    /// Decides the new layer's weights, the order of the texts and the dropout
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// The folder to save the model in
    #[arg(long, value_name = "DIR", default_value = "finetuned_text")]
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
    let Labelled { texts, labels, classes } = Labelled::read(&flags)?;
    let (train_rows, test_rows) = hold_out(&labels, 0.2, &Generator::new(0));
    ensure!(!test_rows.is_empty(), "no label occurs twice: name the column of labels with --label");
    println!(
        "{} classes, {} training texts, {} test texts",
        classes.len(),
        train_rows.len(),
        test_rows.len()
    );
    let mut run = plan(&flags)?.data((texts.clone(), labels.clone())).data(classes.clone());

    let repo = Repo::open(&flags.model)?;
    let (tokenizer, config) = (repo.tokenizer()?, repo.config(BertConfig::from_json)?);
    let most = flags.max_tokens.min(config.max_position_embeddings);
    let ids = texts.iter().map(|text| tokenizer.encode_truncated(text, most));
    let pad = tokenizer.pad_id().unwrap_or(0);
    let all = Tokenized { ids: ids.collect::<Result<_, _>>()?, labels, pad };
    let train = DataLoader::new(Subset::new(&all, train_rows), flags.batch_size).shuffle(true);
    let test = DataLoader::new(Subset::new(&all, test_rows.clone()), flags.batch_size);

    manual_seed(flags.seed);
    let model = Classifier { mode: Mode::default(), bert: repo.text_classifier(&classes)?, pad };
    // For each token, a layer keeps about a dozen vectors of the model's width.
    let longest = all.ids.iter().map(Vec::len).max().unwrap_or(0);
    let per_token = 12 * config.num_hidden_layers * config.hidden_size;
    check_memory(model.num_parameters(), &[flags.batch_size.min(all.len()), longest, per_token])?;
    let mut optimizer = AdamW::new(model.parameters()).lr(flags.lr);
    let mut schedule = CosineAnnealingLR::new(&mut optimizer, flags.epochs, 0.0);

    for epoch in run.resume(&model, &mut optimizer, &mut schedule)? {
        let loss = train_epoch(&model, &mut optimizer, epoch.progress(&train));
        schedule.step(&mut optimizer);
        let metrics = evaluate(&model, &test);

        println!("{epoch}  train loss {loss:.4}  {metrics}  {:.1} s", epoch.seconds());
        run.record(epoch, &metrics.figures(loss, epoch.seconds()))?;
        run.keep(epoch, &model, &optimizer, &schedule)?;
    }

    repo.save_fine_tuned(&model.bert, &classes, &flags.output)?;
    println!("saved {}", flags.output.display());
    let metrics = evaluate(&model, &test);
    run.write_report("Fine-tuning on text", |page| {
        let unseen = test_rows.iter().map(|&row| texts[row].as_str());
        add_mistakes(page, predict(&model, &test), unseen, &classes)
    })?;
    println!("{metrics}");
    Ok(())
}

/// BERT, told not to read the padding of a batch.
struct Classifier {
    mode: Mode,
    bert: BertForSequenceClassification,
    pad: i64,
}

module!(Classifier { bert; skip pad });

impl Forward for Classifier {
    fn forward(&self, ids: &Tensor) -> Tensor {
        self.bert.forward_with(ids, None, &AttentionMask::none().key_padding(&ids.eq(self.pad)))
    }
}

/// Each text's token ids, and its label. A batch is padded to its longest text.
struct Tokenized {
    ids: Vec<Vec<i64>>,
    labels: Vec<usize>,
    pad: i64,
}

impl Dataset for Tokenized {
    fn len(&self) -> usize {
        self.ids.len()
    }

    fn get(&self, row: usize) -> (Array, Array) {
        (self.ids[row].clone().into(), Array::scalar(self.labels[row] as i64))
    }

    fn batch(&self, rows: &[usize]) -> (Array, Array) {
        let ids: Vec<_> = rows.iter().map(|&row| &self.ids[row]).collect();
        let labels: Vec<_> = rows.iter().map(|&row| self.labels[row] as i64).collect();
        (pad_sequence(&ids, self.pad), labels.into())
    }
}

/// The two columns of the table. A label is a place in `classes`.
struct Labelled {
    texts: Vec<String>,
    labels: Vec<usize>,
    classes: Vec<String>,
}

impl Labelled {
    fn read(flags: &Flags) -> Result<Labelled> {
        let table = Table::open(&flags.data)?;
        let [text, label] = choose_columns(&table, flags)?;
        ensure!(text != label, "--text and --label must be different columns");
        println!("texts from {text:?}, labels from {label:?}");

        let (labels, classes) = table.classes(label)?;
        ensure!(classes.len() >= 2, "the column {label:?} needs two labels or more");
        Ok(Labelled {
            texts: table.text(text)?.into_iter().map(String::from).collect(),
            labels: labels.to_vec::<i64>().into_iter().map(|label| label as usize).collect(),
            classes,
        })
    }
}

/// The names of the column of texts and of the column of labels.
fn choose_columns<'a>(table: &'a Table, flags: &'a Flags) -> Result<[&'a str; 2]> {
    let columns = table.columns();
    let named =
        |name: &str| columns.iter().copied().find(|column| column.eq_ignore_ascii_case(name));
    let text = flags.text.as_deref().or(named("text"));
    let label = flags.label.as_deref().or(named("label"));
    let length = |column: &str| anyhow::Ok(table.text(column)?.concat().len());
    Ok(match (text, label, &columns[..]) {
        (Some(text), Some(label), _) => [text, label],
        (Some(text), None, &[a, b]) => [text, if a == text { b } else { a }],
        (None, Some(label), &[a, b]) => [if a == label { b } else { a }, label],
        (None, None, &[a, b]) if length(a)? >= length(b)? => [a, b],
        (None, None, &[a, b]) => [b, a],
        _ => bail!("the columns are {columns:?}: choose two with --text and --label"),
    })
}

/// The files that the run writes, and the settings that must not change if it is to resume.
fn plan(flags: &Flags) -> Result<Run> {
    let output = &flags.output;
    fs::create_dir_all(output).with_context(|| format!("cannot make {}", output.display()))?;
    let mut files = Files::new().input("--data", &flags.data).input("--model", &flags.model);
    for name in ["config.json", "model.safetensors", "tokenizer.json", "vocab.txt"] {
        files = files.output("--output", output.join(name));
    }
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
            "--max-tokens" => flags.max_tokens,
            "--seed" => flags.seed,
        })
        .profile(flags.profile);
    run.check_files()?;
    Ok(run)
}

/// Adds to a report which of the test texts were taken for what.
fn add_mistakes<'a>(
    page: Report,
    (logits, labels): (Tensor, Tensor),
    texts: impl Iterator<Item = &'a str>,
    classes: &[String],
) -> Report {
    let name = |class: i64| &classes[class as usize];
    let answers = logits.argmax_dim(1, false).to_vec::<i64>();
    let mut mistakes = String::new();
    for ((text, label), answer) in texts.zip(labels.to_vec::<i64>()).zip(answers) {
        if answer != label {
            mistakes += &format!("said {}, not {}: {text:.200}\n", name(answer), name(label));
        }
    }
    let matrix = confusion_matrix(&logits, &labels, classes);
    page.picture("Confusion matrix", "How often each label was taken for each other.", &matrix)
        .text("Mistakes", if mistakes.is_empty() { "none" } else { &mistakes })
}
