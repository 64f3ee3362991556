//! Random augmentation that does not depend on who loads an example.
//!
//! While an example is loaded, the thread's default generator is set to a stream that belongs to
//! the example's position in the epoch. So any thread, in any process, draws the same values for it.

use std::cell::Cell;

use crate::array::{Generator, default_generator};

/// The random values of one example.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub(super) epoch_seed: u64,
    pub(super) position: usize,
}

impl Stream {
    /// A generator's state is a seed and a count of draws. Each example has 2³² draws to itself.
    fn start(self) -> [u64; 2] {
        [self.epoch_seed, (self.position as u64) << 32]
    }
}

thread_local! {
    /// The stream of the first example of the batch that this thread is loading.
    static FIRST: Cell<Option<Stream>> = const { Cell::new(None) };
    /// Whether that batch has drawn a random value.
    static DREW: Cell<bool> = const { Cell::new(false) };
}

/// A seed made from the state of `generator`, which is left as it is.
pub(super) fn epoch_seed(generator: &Generator) -> u64 {
    let copy = Generator::new(0);
    copy.set_state(generator.state());
    copy.randint(0, i64::MAX, &[]).item::<i64>() as u64
}

/// Loads a batch whose `first` example has that stream, and says whether it drew from any.
pub(super) fn batch<R>(first: Stream, load: impl FnOnce() -> R) -> (R, bool) {
    let _restore = Restore { first: FIRST.replace(Some(first)), drew: DREW.replace(false) };
    let loaded = in_stream(first, load);
    (loaded, DREW.get())
}

/// Gets the examples of a batch, each in its own stream if it is a loader that asks.
pub(super) fn each_example<T, E>(
    indices: &[usize],
    get: &dyn Fn(usize) -> Result<T, E>,
) -> Result<Vec<T>, E> {
    // It is taken, so that a dataset inside this one goes on in its example's stream.
    let Some(first) = FIRST.take() else {
        return indices.iter().map(|&index| get(index)).collect();
    };
    let streams = (first.position..).map(|position| Stream { position, ..first });
    indices.iter().zip(streams).map(|(&index, stream)| in_stream(stream, || get(index))).collect()
}

fn in_stream<R>(stream: Stream, load: impl FnOnce() -> R) -> R {
    let generator = default_generator();
    let _restore = RestoreGenerator(generator.state());
    generator.set_state(stream.start());
    let loaded = load();
    DREW.set(DREW.get() || generator.state() != stream.start());
    loaded
}

/// Puts this module's thread-locals back, even if the dataset panics.
struct Restore {
    first: Option<Stream>,
    drew: bool,
}

impl Drop for Restore {
    fn drop(&mut self) {
        FIRST.set(self.first);
        DREW.set(self.drew);
    }
}

/// Does the same for the default generator's state.
struct RestoreGenerator([u64; 2]);

impl Drop for RestoreGenerator {
    fn drop(&mut self) {
        default_generator().set_state(self.0);
    }
}
