//! Locking that ignores poisoning, so that one panicking thread does not fail the other actions.

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
