//! Starts the process for one test, and judges how it ended.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::memory::LIMIT_MB;

/// The first argument of a test's process. The test's name and its seconds follow.
pub(crate) const CHILD_FLAG: &str = "--child";
/// The library runs the exercises and no tuned kernel, and fills the buffers that it reuses with NaN.
pub(crate) const CONDITIONS: [(&str, &str); 2] =
    [("FORGE_KERNELS", "plain"), ("FORGE_POISON", "1")];
/// How much of what a test prints is kept, from the end.
const KEPT_BYTES: usize = 4000;
/// A test that waits rather than computes is stopped after this many times its limit.
const PATIENCE: u64 = 8;

/// How a test ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// It ran to its end.
    Passed,
    /// It reached an exercise that is still a `todo!()`.
    NotStarted {
        /// The exercise's name.
        exercise: String,
        /// Its file and line.
        place: String,
    },
    /// It failed, for this reason.
    Failed(String),
}

/// A line from a test's process to its parent.
#[derive(Serialize, Deserialize)]
pub(crate) enum Record {
    Suspect(String),
    Trace(Trace),
    Verdict(Verdict),
}

/// What a test did on its way to a verdict.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trace {
    /// The exercises that it called, by their positions in a build with [`crate::variant`]'s switch.
    pub reached: Vec<usize>,
    /// The processor time that it took.
    pub cpu_time: Duration,
}

/// A test's verdict and the end of what it printed.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// How it ended.
    pub verdict: Verdict,
    /// The end of its standard output and error.
    pub printed: String,
}

impl Outcome {
    /// Whether the test earns its points.
    pub fn passed(&self) -> bool {
        self.verdict == Verdict::Passed
    }

    /// Why the test did not pass, with what it printed. Empty if it passed.
    pub fn explain(&self) -> String {
        match &self.verdict {
            Verdict::Passed => String::new(),
            Verdict::NotStarted { exercise, place } => {
                format!("`{exercise}` is not started ({place})")
            }
            Verdict::Failed(why) if self.printed.is_empty() => why.clone(),
            Verdict::Failed(why) => format!("{why}\nThe test printed:\n{}", self.printed),
        }
    }
}

/// A built suite, and the conditions in which its tests run.
#[derive(Clone, Debug)]
pub struct Runner {
    /// The suite's executable.
    pub program: PathBuf,
    /// The folder in which tests run.
    pub dir: PathBuf,
    /// The processor time that each test may take.
    pub seconds: u64,
    /// More environment variables.
    pub env: Vec<(&'static str, OsString)>,
    /// The time by which a test is stopped, whatever is left of its own limit.
    pub deadline: Option<Instant>,
    /// The Unix user (and group) to run as.
    pub user: Option<u32>,
}

impl Runner {
    /// A runner with a week's limit, unless `FORGE_TEST_SECONDS` sets another.
    pub fn new(program: PathBuf, dir: PathBuf, seconds: u64) -> Self {
        let chosen =
            std::env::var("FORGE_TEST_SECONDS").ok().and_then(|text| text.parse::<u32>().ok());
        let seconds = chosen.map_or(seconds, u64::from);
        Self { program, dir, seconds, env: Vec::new(), deadline: None, user: None }
    }

    /// Runs one test.
    pub fn run(&self, test: &str) -> Outcome {
        self.trace(test).0
    }

    /// Runs one test, and also says what it did.
    pub fn trace(&self, test: &str) -> (Outcome, Trace) {
        self.try_run(test).unwrap_or_else(|error| {
            let why = format!("cannot run {}: {error}", self.program.display());
            (Outcome { verdict: Verdict::Failed(why), printed: String::new() }, Trace::default())
        })
    }

    /// The command that starts the program under these conditions.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        // Idle threads spin, which on a large machine would use up the processor time.
        command.current_dir(&self.dir).env("RAYON_NUM_THREADS", "2").env("RUST_BACKTRACE", "0");
        command.envs(CONDITIONS).envs(self.env.iter().cloned());
        #[cfg(unix)]
        if let Some(user) = self.user {
            use std::os::unix::process::CommandExt;
            command.uid(user).gid(user);
        }
        command
    }

    fn try_run(&self, test: &str) -> io::Result<(Outcome, Trace)> {
        let token = format!("{:016x}", RandomState::new().hash_one(test));
        let (reader, writer) = io::pipe()?;
        let mut child = (self.command().args([CHILD_FLAG, test, &self.seconds.to_string()]))
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // If the process has died already, its status below says more than this error.
            let _ = stdin.write_all(token.as_bytes());
        }

        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || _ = sender.send(Transcript::read(reader, &token)));
        let patience = Instant::now() + Duration::from_secs(self.seconds * PATIENCE);
        let deadline = self.deadline.map_or(patience, |deadline| deadline.min(patience));
        let heard = receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        let ended = wait_until(&mut child, deadline)?;
        let transcript = heard.or_else(|| receiver.recv_timeout(Duration::from_secs(1)).ok());
        Ok(transcript.unwrap_or_default().judge(ended.map(|status| status.to_string())))
    }
}

/// Waits for `child`, and kills it at the deadline. `None` means that it was killed.
pub fn wait_until(
    child: &mut Child,
    deadline: Instant,
) -> io::Result<Option<std::process::ExitStatus>> {
    let mut pause = Duration::from_micros(200);
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(50));
    }
    child.kill()?;
    child.wait()?;
    Ok(None)
}

/// Maps `work` over `items` on a few threads, and keeps their order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let threads = thread::available_parallelism().map_or(1, |count| count.get().min(4));
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let claim = || {
                    Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < items.len())
                };
                while let Some(index) = claim() {
                    let result = work(&items[index]);
                    results.lock().expect("no thread panics with the lock").push((index, result));
                }
            });
        }
    });
    let mut results = results.into_inner().expect("no thread panics with the lock");
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// All that a test's process said.
#[derive(Default)]
struct Transcript {
    verdict: Option<Verdict>,
    suspect: String,
    trace: Trace,
    printed: String,
}

impl Transcript {
    /// Reads up to the verdict, in bounded memory however much the test prints.
    fn read(pipe: impl Read, token: &str) -> Self {
        let (mut transcript, mut pipe, mut bytes) =
            (Self::default(), BufReader::new(pipe), Vec::new());
        while transcript.verdict.is_none()
            && matches!((&mut pipe).take(1 << 16).read_until(b'\n', &mut bytes), Ok(1..))
        {
            let line = String::from_utf8_lossy(&bytes);
            match line.strip_prefix(token).and_then(|json| serde_json::from_str(json).ok()) {
                Some(Record::Suspect(advice)) => transcript.suspect = advice,
                Some(Record::Trace(trace)) => transcript.trace = trace,
                Some(Record::Verdict(verdict)) => transcript.verdict = Some(verdict),
                None if line.trim().is_empty() => {}
                None => {
                    let printed = &mut transcript.printed;
                    printed.push_str(&line);
                    printed.drain(
                        ..printed.ceil_char_boundary(printed.len().saturating_sub(KEPT_BYTES)),
                    );
                }
            }
            bytes.clear();
        }
        transcript
    }

    /// `status` is how the process ended, or `None` if it had to be killed.
    fn judge(self, status: Option<String>) -> (Outcome, Trace) {
        let mut verdict = self.verdict.unwrap_or_else(|| {
            Verdict::Failed(match status {
                None => "the test did not finish in time: is there an endless loop, or a lock taken twice?".to_owned(),
                Some(_) if self.printed.contains("overflowed its stack") => {
                    "the test overflowed the stack: is there recursion that goes too deep?".to_owned()
                }
                Some(_) if self.printed.contains("memory allocation of") => {
                    format!("the test ran out of memory (the limit is {LIMIT_MB} MB): does something grow without end?")
                }
                Some(status) => format!("the process ended before the test did ({status})"),
            })
        });
        if let Verdict::Failed(why) = &mut verdict
            && !self.suspect.is_empty()
            && !why.contains("\n  likely: ")
        {
            *why += &format!("\n  likely:   {}", self.suspect);
        }
        (Outcome { verdict, printed: self.printed.trim_end().to_owned() }, self.trace)
    }
}
