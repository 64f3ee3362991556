//! The process that runs one test, and tells its parent how the test ended.
//!
//! The parent sends a random token on standard input. Only lines that carry it count as reports,
//! so neither printing "ok" nor exiting with status 0 passes a test.

use std::any::Any;
use std::io::Write;
use std::panic::{self, PanicHookInfo};
use std::sync::{Barrier, LazyLock, Mutex, OnceLock, PoisonError};
use std::time::Duration;
use std::{io, process, thread};

use cpu_time::ProcessTime;

use crate::runner::{Record, Trace, Verdict};
use crate::variant;

/// The same on every platform, so that deep recursion fails for everyone or for no one.
const STACK_BYTES: usize = 2 << 20;

static TOKEN: OnceLock<String> = OnceLock::new();
/// The message and place of the latest panic, on any thread.
static LAST_PANIC: Mutex<(String, String)> = Mutex::new((String::new(), String::new()));

/// Names the likely cause of whatever ends the test from here on: a panic inside the library, a
/// hang or a stack overflow. The latest call wins, and an empty text withdraws it.
pub fn suspect(advice: &str) {
    send(&Record::Suspect(advice.to_owned()));
}

/// Runs `test` with this much processor time, reports, and ends the process.
pub(crate) fn run(test: fn(), seconds: u64) -> ! {
    static STARTED: Barrier = Barrier::new(2);
    TOKEN.get_or_init(|| io::read_to_string(io::stdin()).unwrap_or_default());
    LazyLock::force(&variant::CHOSEN);
    panic::set_hook(Box::new(on_panic));

    // From the barrier on, only the test allocates: some tests count allocations.
    let work = move || {
        STARTED.wait();
        finish(
            panic::catch_unwind(test)
                .map_or_else(|payload| failure(&*payload), |()| Verdict::Passed),
        )
    };
    thread::Builder::new().stack_size(STACK_BYTES).spawn(work).expect("a thread for the test");
    STARTED.wait();

    // Processor time, unlike the clock, does not run faster when the machine is busy.
    while ProcessTime::now().as_duration().as_secs() < seconds {
        thread::sleep(Duration::from_millis(100));
    }
    finish(Verdict::Failed(format!(
        "the test did not finish in {seconds} s of computing: is there an endless loop, or work done many times over?"
    )))
}

/// A `todo!()` ends the test at once, so that a test which expects a panic cannot mistake it for one.
fn on_panic(info: &PanicHookInfo) {
    let message = message_of(info.payload());
    let place =
        info.location().map(|at| format!("{}:{}", at.file(), at.line())).unwrap_or_default();
    if let Some(rest) = message.strip_prefix("not yet implemented") {
        finish(match rest.strip_prefix(": exercise ") {
            Some(exercise) => Verdict::NotStarted { exercise: exercise.to_owned(), place },
            None => Verdict::Failed(format!("reached a todo!() at {place}{rest}")),
        });
    }
    *LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner) = (message.to_owned(), place);
}

fn failure(payload: &(dyn Any + Send)) -> Verdict {
    let message = message_of(payload);
    let (last, place) = &*LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner);
    let shown = &message[..message.floor_char_boundary(4000)];
    Verdict::Failed(if last == message {
        format!("{shown}\n  at:       {place}")
    } else {
        shown.to_owned()
    })
}

pub(crate) fn message_of(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic without a message")
}

fn finish(verdict: Verdict) -> ! {
    let cpu_time = ProcessTime::now().as_duration();
    send(&Record::Trace(Trace { reached: variant::reached(), cpu_time }));
    send(&Record::Verdict(verdict));
    process::exit(0)
}

fn send(record: &Record) {
    if let (Some(token), Ok(json)) = (TOKEN.get(), serde_json::to_string(record)) {
        let _ = io::stdout().write_all(format!("\n{token}{json}\n").as_bytes());
    }
}
