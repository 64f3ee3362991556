//! The turns of a training loop.

use std::fmt;
use std::ops::Range;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};

use crate::autograd::{AnomalyWatch, Profiler, watch_for_anomalies};

/// How long a run is: `total` units of time, of which each turn of its loop takes `stride`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Length {
    pub(super) unit: &'static str,
    pub(super) total: usize,
    pub(super) stride: usize,
}

/// One turn of a run's loop. It prints as `epoch 2/5`.
///
/// In a run that counts [steps](super::Run::steps), it is the stretch between two records, and
/// prints as `step 400/2000`.
#[derive(Clone, Copy, Debug)]
pub struct Epoch {
    length: Length,
    done_before: usize,
    number: usize,
    started: Instant,
}

impl Epoch {
    /// How many epochs, or steps, are done when this one ends. The first epoch is number 1.
    pub fn number(&self) -> usize {
        self.number
    }

    /// In a run that counts steps, those of this stretch, counted from 0.
    pub fn steps(&self) -> Range<usize> {
        self.done_before..self.number
    }

    /// The time since it began.
    pub fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    /// The same batches, with a progress bar that shows only on a terminal and leaves no trace.
    pub fn progress<B: IntoIterator>(&self, batches: B) -> impl Iterator<Item = B::Item> + use<B> {
        let batches = batches.into_iter();
        let (least, most) = batches.size_hint();
        let style = ProgressStyle::with_template("{msg} {bar:40} {pos}/{len} ({eta})");
        ProgressBar::new(most.unwrap_or(least) as u64)
            .with_style(style.expect("the template is valid"))
            .with_message(self.to_string())
            .wrap_iter(batches)
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}/{}", self.length.unit, self.number, self.length.total)
    }
}

/// The epochs that a [`Run`](super::Run) has left. Its profiler and its anomaly detection, if it
/// has them, last as long as the loop over these.
#[must_use = "loop over the epochs"]
pub struct Epochs {
    length: Length,
    done: usize,
    last: usize,
    profiler: Option<Profiler>,
    _anomalies: Option<AnomalyWatch>,
}

impl Epochs {
    #[track_caller]
    pub(super) fn new(length: Length, left: Range<usize>, profile: bool, anomalies: bool) -> Self {
        Epochs {
            length,
            done: left.start,
            last: left.end,
            profiler: if profile { Some(Profiler::start()) } else { None },
            _anomalies: if anomalies { Some(watch_for_anomalies()) } else { None },
        }
    }
}

impl Iterator for Epochs {
    type Item = Epoch;

    fn next(&mut self) -> Option<Epoch> {
        if self.done >= self.last {
            return None;
        }
        let done_before = self.done;
        self.done = done_before.saturating_add(self.length.stride).min(self.last);
        Some(Epoch { length: self.length, done_before, number: self.done, started: Instant::now() })
    }
}

impl Drop for Epochs {
    fn drop(&mut self) {
        if let Some(profiler) = self.profiler.take().filter(|_| !std::thread::panicking()) {
            println!("{}", profiler.finish());
        }
    }
}

impl fmt::Debug for Epochs {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Epochs({} done of {})", self.done, self.last)
    }
}
