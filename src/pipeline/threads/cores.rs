//! Steers a thread to an idle core. Where the kernel refuses, the thread stays where it is.

use libc::{cpu_set_t, pid_t};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Thread(pid_t);

#[derive(Clone, Copy)]
pub struct Core(usize);

/// The cores that a thread was allowed before it was steered.
pub struct Allowed(cpu_set_t);

impl Core {
    pub fn current() -> Self {
        // SAFETY: the call takes nothing.
        Self(unsafe { libc::sched_getcpu() } as usize)
    }
}

impl Thread {
    pub fn current() -> Self {
        // SAFETY: the call takes nothing.
        Self(unsafe { libc::gettid() })
    }

    /// Lasts until `allow` is given the result.
    pub fn keep_off(self, busy: &[Core]) -> Option<Allowed> {
        if busy.is_empty() {
            return None;
        }
        // SAFETY: zeros are an empty set, it comes with its size, and only cores in it are cleared.
        unsafe {
            let mut allowed = std::mem::zeroed();
            let is_known =
                libc::sched_getaffinity(self.0, size_of::<cpu_set_t>(), &raw mut allowed) == 0;
            let mut idle = allowed;
            (busy
                .iter()
                .filter(|core| core.0 < libc::CPU_SETSIZE as usize))
            .for_each(|core| libc::CPU_CLR(core.0, &mut idle));
            (is_known && self.allow(&Allowed(idle))).then_some(Allowed(allowed))
        }
    }

    pub fn allow(self, Allowed(cores): &Allowed) -> bool {
        // SAFETY: the set comes with its size.
        unsafe { libc::sched_setaffinity(self.0, size_of_val(cores), cores) == 0 }
    }
}
