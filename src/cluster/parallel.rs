//! Concurrent operations on many nodes. The threads mostly wait, so their number follows `--parallel` and not the CPUs.

use std::sync::{Mutex, PoisonError};

/// Calls `process_item` for each item, starting them in order, at most `max_concurrency` at a time.
pub fn for_each<T: Send>(items: impl IntoIterator<Item = T>, max_concurrency: usize, process_item: impl Fn(T) + Sync) {
    let items: Vec<T> = items.into_iter().collect();
    let thread_count = max_concurrency.min(items.len());
    let queue = Mutex::new(items.into_iter());
    let pop_item = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    std::thread::scope(|scope| {
        for _ in 0..thread_count {
            scope.spawn(|| std::iter::from_fn(pop_item).for_each(&process_item));
        }
    });
}

/// Like [`for_each`], and returns the results in the items' order.
pub fn map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    max_concurrency: usize,
    process_item: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let mut slots: Vec<(Option<T>, Option<R>)> = items.into_iter().map(|item| (Some(item), None)).collect();
    for_each(&mut slots, max_concurrency, |(item, result)| *result = item.take().map(&process_item));
    slots.into_iter().filter_map(|(_, result)| result).collect()
}
