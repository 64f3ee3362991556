//! What a training loop leans on: resuming, the log, the report and safe saving.

use std::error::Error;
use std::path::PathBuf;

use super::epoch::{Epoch, Epochs, Length};
use super::settings::Settings;
use super::state::{check_finite, restore_generator, restore_parts, training_state};
use super::{RunError, log};
use crate::array::default_generator;
use crate::checkpoint::{self, Format};
use crate::data::TensorDataset;
use crate::exercise::if_written;
use crate::files::check_extension;
use crate::nn::Module;
use crate::optim::{Optimizer, Stateful};
use crate::program::{Files, OptionalPath, cannot};
use crate::state::{Dict, Value};
use crate::viz::{History, Report};

/// A training run that can be stopped and resumed, and that keeps a log and writes a report.
///
/// The loop is yours. The run says which epochs are left, and you call it at the end of each.
/// Every file is optional: without one, the call that would write it does nothing. It prints a
/// line when it resumes, saves the weights or writes the report.
///
/// ```
/// use forge::prelude::*;
/// use forge::train::{Run, evaluate, train_epoch};
///
/// fn main() -> Result<(), Box<dyn std::error::Error>> {
/// #   let folder = tempfile::tempdir()?;
/// #   std::env::set_current_dir(&folder)?;
///     manual_seed(0);
///     let points = Array::randn(&[256, 2]);
///     let inside = points.square().sum_dim(1, false).lt(1.4).to(DType::I64);
///     let loader = DataLoader::from_arrays(points, inside, 32).shuffle(true);
///
///     let model = sequential![Linear::new(2, 16), ReLU::new(), Linear::new(16, 2)];
///     let mut optimizer = Adam::new(model.parameters()).lr(0.05);
///     let mut schedule = StepLR::new(&mut optimizer, 4, 0.5);
///
///     let mut run = Run::new(8)
///         .state("run.pt") // kill the program and start it again: it goes on from here
///         .settings(forge::dict! { "lr" => 0.05 })
///         .dataset(loader.dataset())
///         .log("run.csv")
///         .report("run.html")
///         .checkpoint("weights.pt");
///     for epoch in run.resume(&model, &mut optimizer, &mut schedule)? {
///         let loss = train_epoch(&model, &mut optimizer, epoch.progress(&loader));
///         schedule.step(&mut optimizer);
///         let accuracy = evaluate(&model, &loader).accuracy;
///         println!("{epoch}  loss {loss:.4}  accuracy {accuracy:.4}");
///         run.record(epoch, &[("loss", loss), ("accuracy", accuracy)])?;
///         run.keep(epoch, &model, &optimizer, &schedule)?;
///     }
///     run.save(model.state_dict())?;
///     run.write_report("Inside the circle", |page| page.text("Model", &model.summary()))?;
/// #   assert!(evaluate(&model, &loader).accuracy > 0.9);
/// #   assert_eq!(std::fs::read_to_string("run.csv")?.lines().count(), 9);
/// #   assert!(std::fs::read_to_string("run.html")?.contains("<h2>Accuracy</h2>"));
/// #   assert_eq!(run.resume(&model, &mut optimizer, &mut schedule)?.count(), 0);
///     Ok(())
/// }
/// ```
///
/// Messages call the four files `--state`, `--log`, `--report` and `--checkpoint`.
#[derive(Debug)]
#[must_use]
pub struct Run {
    length: Length,
    stop_after: Option<usize>,
    settings: Settings,
    state: Option<PathBuf>,
    log: Option<PathBuf>,
    report: Option<PathBuf>,
    checkpoint: Option<PathBuf>,
    other_files: Files,
    profile: bool,
    detect_anomaly: bool,
    history: History,
}

/// Describing the run.
impl Run {
    /// A run of so many epochs.
    pub fn new(epochs: usize) -> Run {
        Run::of_length(Length { unit: "epoch", total: epochs, stride: 1 })
    }

    /// A run that counts optimizer steps. Each turn of its loop takes `every` of them.
    #[track_caller]
    pub fn steps(steps: usize, every: usize) -> Run {
        assert!(every > 0, "Run::steps: each turn must take at least one step");
        Run::of_length(Length { unit: "step", total: steps, stride: every })
    }

    fn of_length(length: Length) -> Run {
        Run {
            length,
            stop_after: None,
            settings: Settings::default(),
            state: None,
            log: None,
            report: None,
            checkpoint: None,
            other_files: Files::new(),
            profile: false,
            detect_anomaly: false,
            history: History::new(length.unit),
        }
    }

    /// Where [`keep`](Self::keep) saves the training checkpoint, and [`resume`](Self::resume)
    /// looks for it.
    pub fn state(self, path: impl OptionalPath) -> Run {
        Run { state: path.path().map(Into::into), ..self }
    }

    /// Where [`record`](Self::record) writes the figures, as CSV. A resumed run keeps the earlier
    /// rows, and takes the start of its report's curves from them.
    pub fn log(self, path: impl OptionalPath) -> Run {
        Run { log: path.path().map(Into::into), ..self }
    }

    /// Where [`write_report`](Self::write_report) writes its HTML page.
    pub fn report(self, path: impl OptionalPath) -> Run {
        Run { report: path.path().map(Into::into), ..self }
    }

    /// Where [`save`](Self::save) puts the trained weights.
    pub fn checkpoint(self, path: impl OptionalPath) -> Run {
        Run { checkpoint: path.path().map(Into::into), ..self }
    }

    /// The other files that the program reads and writes. No output may be an input, or another
    /// output.
    pub fn files(self, files: Files) -> Run {
        Run { other_files: files, ..self }
    }

    /// Adds a [`dict!`](crate::dict) of settings that must be the same when the run resumes.
    pub fn settings(mut self, settings: Value) -> Run {
        let named = settings.children().into_iter();
        self.settings.named.extend(named.map(|(name, value)| (name.to_string(), value.clone())));
        self
    }

    /// Adds data that must be the same when the run resumes: arrays, text, or lists of them. Only
    /// a checksum is saved, so the files that they came from may move.
    pub fn data(mut self, data: impl Into<Value>) -> Run {
        self.settings.data.push(data.into());
        self
    }

    /// [`data`](Self::data), for a dataset's inputs and labels.
    pub fn dataset(self, dataset: &TensorDataset) -> Run {
        self.data((dataset.inputs().clone(), dataset.labels().clone()))
    }

    /// Ends the loop early, after this epoch. A later start goes on from there.
    pub fn stop_after(self, epoch: impl Into<Option<usize>>) -> Run {
        Run { stop_after: epoch.into(), ..self }
    }

    /// Whether the loop ends by printing its [`Profile`](crate::autograd::Profile).
    pub fn profile(self, profile: bool) -> Run {
        Run { profile, ..self }
    }

    /// Whether the loop runs under [`detect_anomaly`](crate::autograd::detect_anomaly).
    pub fn detect_anomaly(self, detect_anomaly: bool) -> Run {
        Run { detect_anomaly, ..self }
    }
}

/// Starting the loop.
impl Run {
    /// Fails if an output cannot be written, or is also an input or another output.
    ///
    /// Every way to start the loop checks this. Call it yourself if slow work comes before that.
    pub fn check_files(&self) -> Result<(), RunError> {
        let files = (self.other_files.clone())
            .output("--state", &self.state)
            .output("--checkpoint", &self.checkpoint)
            .output("--report", &self.report)
            .output("--log", &self.log);
        files.check()?;
        self.state.iter().chain(&self.checkpoint).try_for_each(checkpoint::check_name)?;
        for (path, formats) in [(&self.log, &["csv"][..]), (&self.report, &["html", "htm"])] {
            let Some(path) = path else { continue };
            check_extension(path, formats).map_err(|error| cannot("write", path, &error))?;
        }
        if let Some(path) = self.state.as_ref().filter(|&p| Format::for_path(p) != Format::Torch) {
            let cause = "--state needs a name like run.pt: this format holds only weights";
            return Err(RunError::resume(path, cause));
        }
        Ok(())
    }

    /// Returns the epochs that are left, having restored the model, the optimizer, the scheduler
    /// and the default generator if the [`state`](Self::state) file exists.
    ///
    /// A file from a run with other settings or data is refused. Where there is no scheduler, pass
    /// `&mut ()`, and for two, a pair of them.
    #[track_caller]
    pub fn resume(
        &mut self,
        model: &dyn Module,
        optimizer: &mut dyn Optimizer,
        scheduler: &mut dyn Stateful,
    ) -> Result<Epochs, RunError> {
        if let Some(path) = self.state.as_ref().filter(|_| optimizer.state_dict() == Value::None) {
            let cause = "the optimizer must implement `state_dict` and `load_state_dict`";
            return Err(RunError::resume(path, cause));
        }
        self.resume_with(|saved| Ok(restore_parts(saved, model, optimizer, scheduler)?))
    }

    /// [`resume`](Self::resume), for a run of other parts, such as a GAN's two models and two
    /// optimizers. `restore` is given the dict that [`keep_with`](Self::keep_with) saved.
    #[track_caller]
    pub fn resume_with(
        &mut self,
        restore: impl FnOnce(&Value) -> Result<(), Box<dyn Error + Send + Sync>>,
    ) -> Result<Epochs, RunError> {
        self.check_files()?;
        let Some(path) = self.state.as_ref().filter(|path| path.exists()) else {
            return self.epochs_after(0);
        };
        let saved = checkpoint::load(path)?;
        let changes = self.changes_since(&saved).join(", and ");
        if !changes.is_empty() {
            let cause = format!("that run has {changes}; to start anew, name another file");
            return Err(RunError::resume(path, cause));
        }
        let done = saved.get(self.length.unit).map_err(|error| RunError::resume(path, error))?;
        restore(&saved).map_err(|error| RunError::resume(path, error))?;
        restore_generator(&saved);
        println!("resuming from {} after {} {done}", path.display(), self.length.unit);
        self.epochs_after(done)
    }

    /// All the epochs, for a run that has no [`state`](Self::state) file.
    #[track_caller]
    pub fn start(&mut self) -> Result<Epochs, RunError> {
        self.start_after(0)
    }

    /// The epochs after the first `done`, for a program that keeps training checkpoints in its own
    /// way, with [`snapshot`](Self::snapshot) and [`changes_since`](Self::changes_since).
    #[track_caller]
    pub fn start_after(&mut self, done: usize) -> Result<Epochs, RunError> {
        assert!(self.state.is_none(), "Run: a run with a state file starts with `resume`");
        self.check_files()?;
        self.epochs_after(done)
    }

    /// How the run that saved a training checkpoint differs from this one. Each item reads like
    /// `--lr 0.1, not 0.2`, or is `other data`. What the checkpoint does not note is not compared.
    pub fn changes_since(&self, saved: &Value) -> Vec<String> {
        self.settings.changes_since(saved)
    }

    #[track_caller]
    fn epochs_after(&mut self, done: usize) -> Result<Epochs, RunError> {
        let Length { unit, total, .. } = self.length;
        if let Some(path) = self.log.as_ref().filter(|path| done > 0 && path.is_file()) {
            self.history = log::read_until(path, unit, done)?;
        }
        let last = self.stop_after.unwrap_or(total).min(total);
        Ok(Epochs::new(self.length, done..last, self.profile, self.detect_anomaly))
    }
}

/// In the loop, and after it.
impl Run {
    /// Adds a row of figures, and writes the log, so that a run that is killed leaves its numbers.
    ///
    /// It fails if a figure whose name ends in "loss" is not finite. So call it before
    /// [`keep`](Self::keep), and a run that has diverged replaces no good checkpoint.
    pub fn record(&mut self, epoch: Epoch, figures: &[(&str, f64)]) -> Result<(), RunError> {
        self.history.record(epoch.number(), figures);
        if let Some(path) = &self.log {
            self.history.save(path).map_err(|error| cannot("write", path, &error))?;
        }
        match figures.iter().find(|(name, value)| name.ends_with("loss") && !value.is_finite()) {
            Some((name, x)) => Err(RunError::Diverged(format!("the {name} is {x} at {epoch}"))),
            None => Ok(()),
        }
    }

    /// Saves the training checkpoint. Call it last in the loop, after anything that draws random
    /// numbers. Where there is no scheduler, pass `&()`.
    pub fn keep(
        &self,
        epoch: Epoch,
        model: &dyn Module,
        optimizer: &dyn Optimizer,
        scheduler: &dyn Stateful,
    ) -> Result<(), RunError> {
        self.keep_with(epoch, || training_state(model, optimizer, scheduler, epoch.number()))
    }

    /// [`keep`](Self::keep), for a run of other parts. `parts` returns a [`dict!`](crate::dict) of
    /// their states, and is called only if there is a state file.
    #[track_caller]
    pub fn keep_with(&self, epoch: Epoch, parts: impl FnOnce() -> Value) -> Result<(), RunError> {
        let Some(path) = &self.state else { return Ok(()) };
        Ok(checkpoint::save(self.snapshot(epoch, parts())?, path)?)
    }

    /// The training checkpoint that [`keep_with`](Self::keep_with) would save: the dict `parts`,
    /// with the epoch, the default generator's state, the settings and the data's checksum.
    #[track_caller]
    pub fn snapshot(&self, epoch: Epoch, parts: Value) -> Result<Value, RunError> {
        check_finite(&parts)?;
        let mut state: Dict = match parts {
            Value::Dict(state) => state,
            other => panic!("Run: the parts of a state must be a dict!, not {}", other.brief()),
        };
        state.insert(self.length.unit, epoch.number());
        state.insert("rng_state", default_generator().state().to_vec());
        self.settings.note_in(&mut state);
        Ok(state.into())
    }

    /// Saves the trained weights, or any other tree, as the [`checkpoint`](Self::checkpoint). If
    /// they are no longer finite it fails, and leaves the file as it was.
    pub fn save(&self, weights: impl Into<Value>) -> Result<(), RunError> {
        let Some(path) = &self.checkpoint else { return Ok(()) };
        let weights = weights.into();
        check_finite(&weights)?;
        match if_written(|| checkpoint::save(weights, path)).transpose()? {
            Some(()) => println!("saved {}", path.display()),
            None => println!("not saved: saving comes next week, in week 5"),
        }
        Ok(())
    }

    /// Writes the report: the curves, and whatever `add` puts on the page after them. `add` is
    /// called only if there is a report file.
    ///
    /// The figures whose names end in "loss" share a chart, as do those that end in "accuracy".
    /// Any other but "seconds" has its own.
    pub fn write_report(
        &self,
        title: &str,
        add: impl FnOnce(Report) -> Report,
    ) -> Result<(), RunError> {
        let Some(path) = &self.report else { return Ok(()) };
        let page = add(log::charts(title, &self.history));
        page.save(path).map_err(|error| cannot("write", path, &error))?;
        println!("wrote {}", path.display());
        Ok(())
    }

    /// The figures that have been recorded.
    pub fn history(&self) -> &History {
        &self.history
    }
}
