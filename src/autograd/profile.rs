//! Where the time goes, op by op.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::fmt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::watch::{Event, Phase, Watching};

/// Runs `body`, and prints its [`Profile`].
pub fn profile<R>(body: impl FnOnce() -> R) -> R {
    let (result, profile) = Profile::of(body);
    println!("{profile}");
    result
}

/// The time, calls and bytes of each op that a scope ran on this thread. It prints as a table.
///
/// An op is charged all the time since the op before it, so the rows add up to the wall time, and
/// your own work between two ops counts toward the second.
///
/// ```
/// use forge::{Tensor, autograd::Profile};
///
/// let x = Tensor::ones(&[8, 8]);
/// let (_, profile) = Profile::of(|| x.exp().exp());
/// assert_eq!((profile.ops()[0].op, profile.ops()[0].calls), ("exp", 2));
/// ```
#[derive(Clone, Debug)]
pub struct Profile(Vec<OpCost>);

/// One row of a [`Profile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OpCost {
    /// The op's name.
    pub op: &'static str,
    /// Forward, backward or neither.
    pub phase: Phase,
    /// How often it ran.
    pub calls: usize,
    /// The time of all its calls.
    pub time: Duration,
    /// The size of all its results, views included.
    pub bytes: usize,
}

/// A [`Profile`] that is still being measured.
pub(crate) struct Profiler {
    /// The rows so far, and when the last op ended.
    measured: Rc<RefCell<(Profile, Instant)>>,
    _watching: Watching,
}

impl Profiler {
    pub(crate) fn start() -> Profiler {
        let measured = Rc::new(RefCell::new((Profile(Vec::new()), Instant::now())));
        let recorder = measured.clone();
        let record = move |event: &Event| {
            let (profile, last) = &mut *recorder.borrow_mut();
            profile.add(event, last.elapsed());
            *last = Instant::now();
        };
        Profiler { measured, _watching: Watching::start(record) }
    }

    pub(crate) fn finish(self) -> Profile {
        let mut ops = std::mem::take(&mut self.measured.borrow_mut().0.0);
        ops.sort_by_key(|cost| Reverse(cost.time));
        Profile(ops)
    }
}

impl Profile {
    /// Runs `body`, and measures it.
    pub fn of<R>(body: impl FnOnce() -> R) -> (R, Profile) {
        let profiler = Profiler::start();
        (body(), profiler.finish())
    }

    /// The rows, slowest first.
    pub fn ops(&self) -> &[OpCost] {
        &self.0
    }

    fn add(&mut self, &Event { op, phase, outputs, .. }: &Event, time: Duration) {
        let row =
            self.0.iter().position(|cost| (cost.op, cost.phase) == (op, phase)).unwrap_or_else(
                || {
                    self.0.push(OpCost { op, phase, calls: 0, time: Duration::ZERO, bytes: 0 });
                    self.0.len() - 1
                },
            );
        self.0[row].calls += 1;
        self.0[row].time += time;
        self.0[row].bytes += outputs.iter().map(|x| x.numel() * x.dtype().size()).sum::<usize>();
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let millis = |time: Duration| time.as_secs_f64() * 1e3;
        let total = millis(self.0.iter().map(|cost| cost.time).sum());
        writeln!(
            f,
            "{:<20} {:<9} {:>9} {:>11} {:>6} {:>11}",
            "op", "phase", "calls", "ms", "%", "MB"
        )?;
        for OpCost { op, phase, calls, time, bytes } in &self.0 {
            let phase = format!("{phase:?}").to_lowercase();
            let (time, megabytes) = (millis(*time), *bytes as f64 / 1e6);
            let share = 100.0 * time / total;
            writeln!(
                f,
                "{op:<20} {phase:<9} {calls:>9} {time:>11.2} {share:>6.1} {megabytes:>11.1}"
            )?;
        }
        write!(f, "{:<40} {total:>11.2}", "total")
    }
}
