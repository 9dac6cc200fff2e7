//! Whether code is the host's or a guest's, where the exception level does not say.

use super::ExecutionState;
use crate::address::RuntimeAddress;

impl ExecutionState<'_> {
    /// The host's kernel at EL1 has made a call: to its hypervisor if there is an `address` to
    /// return to.
    pub fn note_call_from_host(&mut self, address: Option<RuntimeAddress>) {
        self.known.host_resumes_at = address;
        self.update_epoch();
    }

    /// An exception has struck that returns to `address`.
    pub fn note_exception(&mut self, address: Option<RuntimeAddress>) {
        let pe = &self.known.pe;
        if pe.guest {
            let address = address.filter(|_| pe.el == Some(0));
            self.known.guest_resumes_at = address.map(|address| (pe.tid, address));
        }
    }

    /// The flow has come to `ip` from a higher exception level, or from code that is not traced.
    /// KVM returns to the level that it interrupted, which may be a guest's EL0.
    pub(super) fn follow_hypervisor(&mut self, ip: RuntimeAddress) {
        let (was_guest, known) = (self.known.pe.guest, &mut self.known);
        // It may have emulated the instruction, and so go on after that.
        let resumes = |&(tid, at): &(_, RuntimeAddress)| {
            tid == known.pe.tid && matches!(ip.0.wrapping_sub(at.0), 0 | 2 | 4)
        };
        known.pe.guest |=
            known.pe.el == Some(0) && known.guest_resumes_at.as_ref().is_some_and(resumes);
        if known.host_resumes_at.is_some()
            && matches!(known.pe.el, Some(0 | 1))
            && !known.kernel_at_el2
        {
            // A hypervisor that returns anywhere else has entered a guest.
            known.host_resumes_at.take_if(|resume| *resume == ip);
            known.pe.guest = known.host_resumes_at.is_some();
            self.update_epoch();
        } else if known.pe.guest != was_guest {
            self.update_epoch();
        }
    }
}
