//! The memory behind arrays.
//!
//! A training step asks for the same large buffers as the step before. Fresh ones would have to
//! be mapped, faulted in and zeroed each time, so dropped buffers wait in a pool instead.

use std::any::Any;
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use super::{recycle, settings};

/// Below this many bytes the allocator is as fast as the pool.
const SMALLEST_POOLED: usize = 4 << 10;
const CACHE_LINE: usize = 64;

/// A fixed number of values.
pub struct Buffer<T: Send + 'static> {
    memory: Vec<T>,
    start: usize,
    len: usize,
    pooled: bool,
}

impl<T: Copy + Default + Send> Buffer<T> {
    /// A buffer for the caller to overwrite. It holds leftovers: arbitrary, but initialised.
    pub(crate) fn dirty(len: usize) -> Self {
        recycle::count_allocation();
        let mut buffer = Self::allocate(len);
        buffer.poison(len);
        buffer
    }

    fn allocate(len: usize) -> Self {
        if len.saturating_mul(size_of::<T>()) < SMALLEST_POOLED {
            return vec![T::default(); len].into();
        }
        // Sizes are rounded up by at most an eighth, so that similar requests share buffers.
        let size_class = len.next_multiple_of(1 << (len.ilog2() - 3));
        let padded = size_class + CACHE_LINE / size_of::<T>();
        let memory = recycle::take::<T>(padded).unwrap_or_else(|| fresh(padded));
        let start = memory.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        Self { memory, start, len, pooled: true }
    }

    /// Under `FORGE_POISON=1`, makes the first `len` values NaN, or for other types not zero, so
    /// that code which relies on leftovers shows it.
    fn poison(&mut self, len: usize) {
        if settings::poison() {
            let poisons: [&dyn Any; 5] = [&f32::NAN, &f64::NAN, &77i64, &7u32, &true];
            if let Some(&poison) = poisons.iter().find_map(|poison| poison.downcast_ref()) {
                self[..len].fill(poison);
            }
        }
    }

    pub(crate) fn filled(len: usize, value: T) -> Self {
        let mut buffer = Self::dirty(len);
        buffer.fill(value);
        buffer
    }
}

/// New memory. Where it can, it is made of huge pages, which are quicker to map and to look up.
fn fresh<T: Copy + Default>(len: usize) -> Vec<T> {
    let memory = vec![T::default(); len];
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = memory.as_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE);
        let bytes = size_of_val(&*memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if bytes > 0 {
            // SAFETY: the range lies inside `memory`, and this advice changes none of its values.
            unsafe {
                libc::madvise(start.add(skipped).cast_mut().cast(), bytes, libc::MADV_HUGEPAGE)
            };
        }
    }
    memory
}

impl<T: Send> Default for Buffer<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T: Send> From<Vec<T>> for Buffer<T> {
    fn from(memory: Vec<T>) -> Self {
        Self { start: 0, len: memory.len(), memory, pooled: false }
    }
}

impl<T: Send> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.memory[self.start..][..self.len]
    }
}

impl<T: Send> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.memory[self.start..][..self.len]
    }
}

impl<T: Send> Drop for Buffer<T> {
    fn drop(&mut self) {
        if self.pooled {
            recycle::put(std::mem::take(&mut self.memory));
        }
    }
}

/// Working space that returns to its own thread, in whose cache it probably still is.
pub(crate) struct Scratch {
    buffer: Buffer<f32>,
    len: usize,
}

thread_local! {
    static SPARE: RefCell<Vec<Buffer<f32>>> = const { RefCell::new(Vec::new()) };
}

impl Scratch {
    /// It holds leftovers, as a dirty buffer does.
    pub(crate) fn new(len: usize) -> Scratch {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
        let mut buffer =
            spare.filter(|spare| spare.len() >= len).unwrap_or_else(|| Buffer::allocate(len));
        buffer.poison(len);
        Scratch { buffer, len }
    }
}

impl Deref for Scratch {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.buffer[..self.len]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.buffer[..self.len]
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What is larger than a cache gains nothing by staying, and goes back to the pool.
        if self.buffer.len() <= 1 << 19 {
            _ = SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.buffer)));
        }
    }
}
