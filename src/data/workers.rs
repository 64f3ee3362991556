//! Threads that load batches before they are needed.
//!
//! Of `n` workers, number `w` loads batches `w`, `w + n`, `w + 2n` and so on into a queue of its
//! own. Taking from the queues in turn gives the batches in order.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use super::Dataset;
use super::part::{LoadedPart, Part};

/// A worker has this many batches in its queue, and one more in hand.
const QUEUE_LEN: usize = 1;

/// A loader's number of threads, and the dataset that they read.
pub(super) struct Workers {
    /// It is a clone of the loader's dataset, so it is as unwind safe as that is.
    dataset: AssertUnwindSafe<Arc<dyn Dataset + Send + Sync>>,
    count: usize,
}

impl Workers {
    pub(super) fn new(dataset: impl Dataset + Send + Sync + 'static, count: usize) -> Workers {
        Workers { dataset: AssertUnwindSafe(Arc::new(dataset)), count }
    }

    /// Starts the threads on an epoch.
    pub(super) fn start(&self, parts: &[Part], epoch_seed: u64) -> Prefetch {
        let start_worker = |first: usize| {
            let parts: Vec<Part> = parts[first..].iter().step_by(self.count).cloned().collect();
            let dataset = Arc::clone(&self.dataset);
            let (sender, queue) = sync_channel(QUEUE_LEN);
            let thread = thread::spawn(move || {
                for part in parts {
                    let load = AssertUnwindSafe(|| part.load(&*dataset, epoch_seed));
                    if sender.send(panic::catch_unwind(load)).is_err() {
                        break; // The loop over the epoch has ended early.
                    }
                }
            });
            Worker { queue, thread }
        };
        Prefetch(Mutex::new((0..self.count.min(parts.len())).map(start_worker).collect()))
    }
}

struct Worker {
    queue: Receiver<thread::Result<LoadedPart>>,
    thread: JoinHandle<()>,
}

/// The running threads, with the one that has the next batch in front. The mutex only makes it
/// `Sync`.
pub(super) struct Prefetch(Mutex<VecDeque<Worker>>);

impl Prefetch {
    /// Waits for the next batch. If the dataset panicked over it, the panic goes on here.
    pub(super) fn next(&mut self) -> LoadedPart {
        let workers = self.workers();
        let loaded = workers[0].queue.recv().expect("a worker sends each of its batches");
        workers.rotate_left(1);
        loaded.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    fn workers(&mut self) -> &mut VecDeque<Worker> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Closes every queue, and then waits, so that nothing reads the dataset after its epoch.
impl Drop for Prefetch {
    fn drop(&mut self) {
        let threads: Vec<_> = self.workers().drain(..).map(|worker| worker.thread).collect();
        for thread in threads {
            _ = thread.join();
        }
    }
}
