//! The memory behind arrays.
//!
//! A training step asks for the same large buffers as the step before. Fresh ones would have to
//! be mapped, faulted in and zeroed each time, so dropped buffers wait in a pool instead.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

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
        if len.saturating_mul(size_of::<T>()) < SMALLEST_POOLED {
            return vec![T::default(); len].into();
        }
        // Sizes are rounded up by at most an eighth, so that similar requests share buffers.
        let size_class = len.next_multiple_of(1 << (len.ilog2() - 3));
        let padded = size_class + CACHE_LINE / size_of::<T>();
        let recycled = pool().take(padded);
        let memory = recycled.unwrap_or_else(|| vec![T::default(); padded]);
        let start = memory.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        Self { memory, start, len, pooled: true }
    }

    pub(crate) fn filled(len: usize, value: T) -> Self {
        let mut buffer = Self::dirty(len);
        buffer.fill(value);
        buffer
    }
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
            pool().put(std::mem::take(&mut self.memory));
        }
    }
}

/// Idle memory, oldest first, and the byte counts that bound it.
struct Pool {
    idle: Vec<(usize, Box<dyn Any + Send>)>,
    idle_bytes: usize,
    used_bytes: usize,
    peak_used_bytes: usize,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool::new());
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    const fn new() -> Self {
        Self { idle: Vec::new(), idle_bytes: 0, used_bytes: 0, peak_used_bytes: 0 }
    }

    /// The latest vector of this length, which is the likeliest to be in cache still.
    fn take<T: 'static>(&mut self, len: usize) -> Option<Vec<T>> {
        let bytes = len * size_of::<T>();
        self.used_bytes += bytes;
        self.peak_used_bytes = self.peak_used_bytes.max(self.used_bytes);
        match self.idle.iter().rposition(|(size, memory)| *size == bytes && memory.is::<Vec<T>>()) {
            Some(position) => self.remove(position).downcast().ok().map(|memory| *memory),
            None => {
                self.make_room();
                None
            }
        }
    }

    fn put<T: Send + 'static>(&mut self, memory: Vec<T>) {
        let bytes = size_of_val(memory.as_slice());
        self.used_bytes -= bytes;
        self.idle_bytes += bytes;
        self.idle.push((bytes, Box::new(memory)));
    }

    /// Frees old buffers until we hold little more than the program has ever needed at once.
    fn make_room(&mut self) {
        let allowed = self.peak_used_bytes + (self.peak_used_bytes / 2).clamp(8 << 20, 128 << 20);
        while self.used_bytes + self.idle_bytes > allowed {
            self.remove(0);
        }
    }

    fn remove(&mut self, position: usize) -> Box<dyn Any + Send> {
        let (bytes, memory) = self.idle.remove(position);
        self.idle_bytes -= bytes;
        memory
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_reused_for_the_same_type_and_length_only() {
        let mut pool = Pool::new();
        assert!(pool.take::<f64>(100).is_none());
        pool.put(vec![7.0f64; 100]);
        assert!(pool.take::<i64>(100).is_none());
        assert!(pool.take::<f64>(101).is_none());
        assert_eq!(pool.take::<f64>(100), Some(vec![7.0; 100]));
    }

    #[test]
    fn ever_changing_sizes_do_not_pile_up() {
        let mut pool = Pool::new();
        for len in (1 << 20..).take(100) {
            let memory = pool.take::<u8>(len).unwrap_or_else(|| vec![0; len]);
            pool.put(memory);
        }
        assert!(pool.idle_bytes < 10 << 20);
    }
}
