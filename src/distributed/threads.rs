//! Ranks that are threads of one process, for tests and for learning.

use std::any::Any;
use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use super::collectives::Collectives;
use crate::array::Array;

/// Runs `work` on `world_size` threads, each of which is a rank, and returns their results in order.
///
/// If one panics, the others stop at their next collective, and the panic goes on from here. Each
/// thread has its own default generator, so call `manual_seed` inside `work`.
#[track_caller]
pub fn run_on_threads<T: Send>(
    world_size: usize,
    work: impl Fn(&ThreadWorld) -> T + Sync,
) -> Vec<T> {
    assert!(world_size > 0, "run_on_threads: world_size must be at least 1");
    let outcomes: Vec<thread::Result<T>> = thread::scope(|scope| {
        let work = &work;
        let start = |world: ThreadWorld| scope.spawn(move || work(&world));
        let threads: Vec<_> = connect(world_size).into_iter().map(start).collect();
        threads.into_iter().map(|thread| thread.join()).collect()
    });
    let (mut results, mut panics) = (Vec::new(), Vec::new());
    for outcome in outcomes {
        match outcome {
            Ok(result) => results.push(result),
            Err(panic) => panics.push(panic),
        }
    }
    match panics.into_iter().min_by_key(|panic| is_only_a_consequence(panic.as_ref())) {
        Some(cause) => resume_unwind(cause),
        None => results,
    }
}

/// How a rank's panic ends when the fault is another rank's.
const RANK_LEFT: &str = "has ended, but every rank must make the same calls";

fn is_only_a_consequence(panic: &(dyn Any + Send)) -> bool {
    panic.downcast_ref::<String>().is_some_and(|message| message.ends_with(RANK_LEFT))
}

/// A description of the call that a rank is making, and its values.
type Message = (String, Array);

/// The [`Collectives`] of one of the threads of [`run_on_threads`].
#[derive(Debug)]
pub struct ThreadWorld {
    rank: usize,
    /// A channel to each rank, and one from each. This rank is among them.
    to: Vec<Sender<Message>>,
    from: Vec<Receiver<Message>>,
}

fn connect(world_size: usize) -> Vec<ThreadWorld> {
    let unconnected = |rank| ThreadWorld { rank, to: Vec::new(), from: Vec::new() };
    let mut worlds: Vec<_> = (0..world_size).map(unconnected).collect();
    for source in 0..world_size {
        for destination in 0..world_size {
            let (sender, receiver) = channel();
            worlds[source].to.push(sender);
            worlds[destination].from.push(receiver);
        }
    }
    worlds
}

impl ThreadWorld {
    /// Every rank's `values`, in the order of the ranks. Sending an array copies none of its values.
    #[track_caller]
    fn all_gather(&self, op: &str, values: &Array) -> Vec<Array> {
        let call = format!("{op} of {} {:?}", values.dtype(), values.shape());
        for sender in &self.to {
            // A rank that has ended is noticed below.
            sender.send((call.clone(), values.clone())).ok();
        }
        let mut gathered = Vec::new();
        for (other, receiver) in self.from.iter().enumerate() {
            let Ok((other_call, values)) = receiver.recv() else {
                panic!("{op}: rank {other} {RANK_LEFT}");
            };
            let rank = self.rank;
            assert!(
                other_call == call,
                "rank {rank} calls {call}, but rank {other} calls {other_call}"
            );
            gathered.push(values);
        }
        gathered
    }
}

impl Collectives for ThreadWorld {
    fn rank(&self) -> usize {
        self.rank
    }

    fn world_size(&self) -> usize {
        self.to.len()
    }

    #[track_caller]
    fn all_reduce(&self, values: &Array) -> Array {
        // Every rank adds in the same order, so they all round alike.
        let all = self.all_gather("all_reduce", values).into_iter();
        all.reduce(|sum, values| sum + values).expect("there is at least one rank")
    }

    #[track_caller]
    fn broadcast(&self, values: &Array, root: usize) -> Array {
        let ranks = self.world_size();
        assert!(root < ranks, "broadcast: there is no rank {root} among {ranks}");
        self.all_gather(&format!("broadcast from rank {root}"), values).swap_remove(root)
    }
}
