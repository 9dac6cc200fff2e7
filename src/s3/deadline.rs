//! How long a request may take: enough for a slow link, but not past a signal to stop.

use std::io::{self, ErrorKind};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::interrupt;

pub const UPLOADS_AT_ONCE: usize = 8;
/// For an answer, or for the next bytes of a download.
const PATIENCE: Duration = Duration::from_secs(60);
/// The slowest link that uploads allow for: 0.8 Mbit/s.
const MIN_BYTES_PER_SECOND: u64 = 100_000;
/// After a signal, a server that answers has this long to finish the commit in progress.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(100);

pub async fn answered<T>(request: impl Future<Output = T>) -> io::Result<T> {
    uploaded(0, request).await
}

/// For a request that sends this many bytes, on a link that it shares with the other uploads.
pub async fn uploaded<T>(bytes: u64, request: impl Future<Output = T>) -> io::Result<T> {
    static SIGNAL_SEEN: OnceLock<Instant> = OnceLock::new();
    let limit =
        PATIENCE + Duration::from_secs(bytes * UPLOADS_AT_ONCE as u64 / MIN_BYTES_PER_SECOND);
    let (start, mut request) = (Instant::now(), std::pin::pin!(request));
    while start.elapsed() < limit {
        if interrupt::requested().is_some()
            && SIGNAL_SEEN.get_or_init(Instant::now).elapsed() > GRACE
        {
            return Err(io::Error::other("interrupted"));
        }
        if let Ok(result) = tokio::time::timeout(POLL, &mut request).await {
            return Ok(result);
        }
    }
    let cause = format!("the server gave no answer in {} s", limit.as_secs());
    Err(io::Error::new(ErrorKind::TimedOut, cause))
}
