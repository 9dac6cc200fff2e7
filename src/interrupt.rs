//! The signal that has asked the command to stop, for code that waits on something outside it.

use std::sync::atomic::{AtomicI32, Ordering};

static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Is safe in a signal handler.
pub fn request(signal: i32) {
    SIGNAL.store(signal, Ordering::Relaxed);
}

pub fn requested() -> Option<i32> {
    Some(SIGNAL.load(Ordering::Relaxed)).filter(|&signal| signal != 0)
}
