//! Parallel loops.
//!
//! Work is cut into tasks by its size, never by the number of threads, so results are the same on
//! any machine. Work that fits in one task stays on the calling thread.

use std::sync::Mutex;

pub(crate) use super::team::{run as for_each, threads};

/// About how many cheap operations make a task worth handing to another thread.
pub(crate) const GRAIN: usize = 16 << 10;

/// How many rows of `row_cost` cheap operations each make one task.
pub(crate) fn rows_per_task(row_cost: usize) -> usize {
    GRAIN.div_ceil(row_cost.max(1))
}

/// Calls `task(i, part)` on each part. Parts are typically zipped `chunks_mut`.
pub(crate) fn for_each_part<P: Send>(
    parts: impl ExactSizeIterator<Item = P>,
    task: &(dyn Fn(usize, P) + Sync),
) {
    if parts.len() <= 1 {
        return parts.for_each(|part| task(0, part));
    }
    let parts: Vec<_> = parts.map(|part| Mutex::new(Some(part))).collect();
    for_each(parts.len(), &|i| {
        let part = parts[i].lock().ok().and_then(|mut part| part.take());
        task(i, part.expect("each task runs once"));
    });
}

/// Calls `task(start, chunk)` on `out` in chunks of `size` values.
pub(crate) fn for_each_chunk<T: Send>(
    out: &mut [T],
    size: usize,
    task: &(dyn Fn(usize, &mut [T]) + Sync),
) {
    for_each_part(out.chunks_mut(size.max(1)), &|i, chunk| task(i * size, chunk));
}

/// Calls `task(i, row)` on each row of `out`. Filling a row takes about `row_cost` operations.
pub(crate) fn for_each_row<T: Send>(
    out: &mut [T],
    row_len: usize,
    row_cost: usize,
    task: impl Fn(usize, &mut [T]) + Sync,
) {
    for_each_chunk(out, rows_per_task(row_cost) * row_len, &|start, rows| {
        for (i, row) in (start / row_len..).zip(rows.chunks_exact_mut(row_len)) {
            task(i, row);
        }
    });
}
