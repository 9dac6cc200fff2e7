//! Ctrl-C and SIGTERM stop a batch in order. A second signal ends the process at once.

use super::output::say;
use crate::interrupt;

extern "C" fn remember(signal: libc::c_int) {
    interrupt::request(signal);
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

/// Dies of the caught signal, which is how a shell knows to stop its script too.
pub fn die_if_caught() {
    if let Some(signal) = interrupt::requested() {
        say(
            "interrupted",
            "the dataset holds only whole recordings. Run the same command to go on",
        );
        // SAFETY: `raise` has no preconditions.
        unsafe { libc::raise(signal) };
    }
}
