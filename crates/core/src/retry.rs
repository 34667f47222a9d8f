//! The retry policy of all network operations: exponential backoff with jitter.
//!
//! [`Backoff`] is a `backon` backoff. A blocking caller writes `operation.retry(backoff).when(is_retryable).call()`
//! with [`BlockingRetryable`], and an async caller `operation.retry(backoff).when(is_retryable).await` with
//! [`Retryable`]. A caller that resumes a stream, or whose sleep must be interruptible, iterates over the delays.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
pub use backon::{BlockingRetryable, Retryable};

/// The first delay, before jitter. Jitter lengthens each delay by up to 100%.
pub const INITIAL_BACKOFF: Duration = Duration::from_millis(100);
/// The longest delay, before jitter.
pub(crate) const MAX_BACKOFF: Duration = Duration::from_secs(2);

/// The delays between the attempts of one operation. The iterator ends when no further attempt is allowed.
#[derive(Debug)]
pub struct Backoff {
    delays: ExponentialBackoff,
    timeout: Duration,
    first_failure_time: Option<Instant>,
}

impl Backoff {
    /// Allows `max_attempts` attempts, including the first.
    pub fn with_max_attempts(max_attempts: usize) -> Self {
        Self::new(max_attempts.saturating_sub(1), Duration::MAX)
    }

    /// Allows attempts until `timeout` after the first failure. The duration of the later attempts counts too.
    pub fn with_timeout(timeout: Duration) -> Self {
        Self::new(usize::MAX, timeout)
    }

    fn new(max_retries: usize, timeout: Duration) -> Self {
        let builder = ExponentialBuilder::new().with_min_delay(INITIAL_BACKOFF).with_max_delay(MAX_BACKOFF);
        Self { delays: builder.with_jitter().with_max_times(max_retries).build(), timeout, first_failure_time: None }
    }
}

impl Iterator for Backoff {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        let elapsed = self.first_failure_time.get_or_insert_with(Instant::now).elapsed();
        let remaining_time = self.timeout.checked_sub(elapsed).filter(|time| !time.is_zero())?;
        Some(self.delays.next()?.min(remaining_time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_stops_after_max_attempts() {
        let mut attempt_count = 0;
        let fail_attempt = || {
            attempt_count += 1;
            Err::<(), _>(attempt_count)
        };
        assert_eq!(fail_attempt.retry(Backoff::with_max_attempts(3)).sleep(|_| ()).call(), Err(3));
    }

    #[test]
    fn delays_double_up_to_max_backoff() {
        let base_delays = [100, 200, 400, 800, 1600, 2000, 2000].map(Duration::from_millis);
        for (delay, base_delay) in Backoff::with_timeout(Duration::MAX).zip(base_delays) {
            assert!((base_delay.mul_f64(0.99)..=base_delay.mul_f64(2.01)).contains(&delay), "{delay:?}");
        }
    }

    #[test]
    fn zero_timeout_allows_no_retry() {
        assert_eq!(Backoff::with_timeout(Duration::ZERO).next(), None);
    }
}
