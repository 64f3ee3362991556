//! `--report` and `--log`, for every example that trains.

use std::path::PathBuf;

use anyhow::{Context, Result};
use forge::viz::{History, Report, curves};

use super::cli;

#[derive(clap::Args)]
pub struct Outputs {
    /// Write a page with the run's curves and pictures of what the model has learned
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Write the run's numbers as they come
    #[arg(long, value_name = "FILE.csv")]
    pub log: Option<PathBuf>,
}

impl Outputs {
    /// Checks that the files can be written, and starts a history counted in `unit`.
    pub fn start(&self, unit: &str) -> Result<Recorder<'_>> {
        self.report.iter().chain(&self.log).try_for_each(|path| cli::check_writable(path))?;
        Ok(Recorder { outputs: self, history: History::new(unit) })
    }
}

pub struct Recorder<'a> {
    outputs: &'a Outputs,
    history: History,
}

impl Recorder<'_> {
    /// For a run that resumes: takes over the rows that its log already has from before `time`.
    pub fn resume_at(&mut self, time: usize) {
        let log = self.outputs.log.as_ref().filter(|path| path.is_file());
        let log = log.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
        let mut rows = log.lines().map(|line| line.split(',').collect::<Vec<_>>());
        let header = rows.next().unwrap_or_default();
        for row in rows {
            let cells = header.iter().zip(&row).skip(1);
            let figures: Vec<_> =
                cells.filter_map(|(&name, cell)| Some((name, cell.parse().ok()?))).collect();
            if let Some(earlier) = row[0].parse().ok().filter(|&earlier| earlier < time) {
                self.history.record(earlier, &figures);
            }
        }
    }

    /// Adds a row, and writes the log again so that a run that is stopped leaves its numbers.
    pub fn record(&mut self, time: usize, figures: &[(&str, f64)]) -> Result<()> {
        self.history.record(time, figures);
        let Some(path) = &self.outputs.log else { return Ok(()) };
        self.history.save(path).with_context(|| format!("cannot write {}", path.display()))
    }

    /// If a report is wanted, writes the curves and whatever `add_pictures` puts after them.
    ///
    /// The figures whose names end in "loss" share a chart, as do those that end in "accuracy".
    pub fn finish(&self, title: &str, add_pictures: impl FnOnce(Report) -> Report) -> Result<()> {
        let Some(path) = &self.outputs.report else { return Ok(()) };
        let mut report = Report::new(title);
        for (heading, caption) in
            [("Loss", "Lower is better."), ("Accuracy", "The share of answers that are right.")]
        {
            let ending = heading.to_lowercase();
            let names: Vec<_> = self.history.names().filter(|n| n.ends_with(&ending)).collect();
            if !names.is_empty() {
                report = report.picture(heading, caption, &curves(&self.history, &names));
            }
        }
        let report = add_pictures(report);
        report.save(path).with_context(|| format!("cannot write {}", path.display()))?;
        println!("wrote {}", path.display());
        Ok(())
    }
}
