//! Ctrl-C and SIGTERM stop a batch in order. A second signal ends the process at once.

use std::sync::atomic::{AtomicI32, Ordering};

static CAUGHT: AtomicI32 = AtomicI32::new(0);

extern "C" fn remember(signal: libc::c_int) {
    CAUGHT.store(signal, Ordering::Relaxed);
}

pub fn catch() {
    // SAFETY: all zeros is a valid `sigaction`, and the handler only stores to an atomic.
    unsafe {
        for signal in [libc::SIGINT, libc::SIGTERM] {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action);
            // A shell has its background jobs ignore Ctrl-C.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = remember as *const () as libc::sighandler_t;
                action.sa_flags = libc::SA_RESETHAND;
                libc::sigaction(signal, &raw const action, std::ptr::null_mut());
            }
        }
        // A limit on file size is then an error like a full disk.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}

pub fn is_caught() -> bool {
    CAUGHT.load(Ordering::Relaxed) != 0
}

/// Dies of the caught signal, which is how a shell knows to stop its script too.
pub fn resume() {
    // SAFETY: `raise` has no preconditions.
    unsafe { libc::raise(CAUGHT.load(Ordering::Relaxed)) };
}
