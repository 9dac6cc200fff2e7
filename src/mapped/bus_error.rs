//! The SIGBUS handler, which puts zeros in place of the pages that a mapped file has lost.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock, PoisonError};

/// The addresses of one map. A signal handler may take no lock, so slots are reused, never freed.
#[derive(Default)]
struct Slot {
    start: AtomicUsize,
    /// 0 while the slot guards nothing.
    end: AtomicUsize,
    faulted: AtomicBool,
}

struct Handler {
    page_bytes: usize,
    previous: libc::sigaction,
}

static SLOTS: boxcar::Vec<Slot> = boxcar::Vec::new();
static FREE_SLOTS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
static HANDLER: OnceLock<Handler> = OnceLock::new();

/// Keeps a map from raising SIGBUS. It holds an index of `SLOTS`.
#[derive(Debug)]
pub struct Guard(usize);

impl Guard {
    pub fn new(map: &[u8]) -> Self {
        HANDLER.get_or_init(install);
        let free = (FREE_SLOTS.lock().unwrap_or_else(PoisonError::into_inner)).pop();
        let index = free.unwrap_or_else(|| SLOTS.push(Slot::default()));
        let (slot, addresses) = (&SLOTS[index], map.as_ptr_range());
        slot.faulted.store(false, SeqCst);
        slot.start.store(addresses.start.addr(), SeqCst);
        slot.end.store(addresses.end.addr(), SeqCst);
        Self(index)
    }

    /// Must be called before the map goes, since its addresses will be used again.
    pub fn disarm(&self) {
        SLOTS[self.0].end.store(0, SeqCst);
    }

    pub fn has_faulted(&self) -> bool {
        SLOTS[self.0].faulted.load(SeqCst)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        (FREE_SLOTS.lock().unwrap_or_else(PoisonError::into_inner)).push(self.0);
    }
}

fn install() -> Handler {
    // SAFETY: all zeros is a valid `sigaction`, and `handle` has the signature of `SA_SIGINFO`.
    unsafe {
        let [mut action, mut previous]: [libc::sigaction; 2] = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &raw const action, &raw mut previous);
        Handler {
            page_bytes: libc::sysconf(libc::_SC_PAGESIZE) as usize,
            previous,
        }
    }
}

/// On return the faulting instruction runs again: on zeros, or under the previous handler.
extern "C" fn handle(_: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let Some(handler) = HANDLER.get() else { return };
    // SAFETY: the kernel passes a valid `siginfo_t`.
    let address = unsafe { (*info).si_addr() }.addr();
    for (_, slot) in &SLOTS {
        let (end, start) = (slot.end.load(SeqCst), slot.start.load(SeqCst));
        // A slot that was reused between the two loads has another end by now.
        if (start..end).contains(&address) && slot.end.load(SeqCst) == end {
            slot.faulted.store(true, SeqCst);
            let page = address - address % handler.page_bytes;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            // SAFETY: these pages belong to a map that the faulting thread is borrowing.
            let zeros = unsafe { libc::mmap(page as _, end - page, libc::PROT_READ, flags, -1, 0) };
            if zeros != libc::MAP_FAILED {
                return;
            }
        }
    }
    // SAFETY: `previous` is what `sigaction` gave.
    unsafe {
        libc::sigaction(
            libc::SIGBUS,
            &raw const handler.previous,
            std::ptr::null_mut(),
        )
    };
}
