//! Which code an address means, where mappings change while a fragment runs.

use super::ExecutionState;
use crate::address::RuntimeAddress;
use crate::flow::image::ModuleOffset;
use crate::flow::image::unique;
use crate::recording::{Exec, Lookup, Moment, Space, Window};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Located {
    At(ModuleOffset),
    Unmapped,
    Ambiguous,
}

impl<'a> ExecutionState<'a> {
    /// Finds the code at `ip`. `from_kernel` says that an `exec` may lie just before it.
    pub fn locate(&mut self, ip: u64, from_kernel: bool, position: u64) -> Located {
        if self.pe.el == Some(1) && !self.kernel_at_el2 && self.host_resumes_at.is_some() {
            // A hypervisor that returns anywhere else has entered a guest.
            self.host_resumes_at.take_if(|resume| *resume == ip);
            self.pe.guest = self.host_resumes_at.is_some();
            self.reset_epoch();
        }
        if self.pe.guest {
            let guest = Some(self.recording().guest_kernel()).filter(|_| self.pe.kernel);
            return guest.map_or(Located::Unmapped, |space| {
                self.locate_in(space, ip, position)
            });
        }
        if from_kernel && !self.pe.kernel || self.pe.el.is_none() {
            self.follow_exec(ip, position);
        }
        let found = self.process.map_or(Located::Unmapped, |space| {
            self.locate_in(space, ip, position)
        });
        self.has_run |= found != Located::Unmapped;
        let in_kernel = self.kernel.filter(|_| found == Located::Unmapped);
        let found = in_kernel.map_or(found, |space| self.locate_in(space, ip, position));
        if let (Located::At(location), true) = (found, self.is_linux()) {
            let module = self.context.load_map.code.module(location.module);
            if self.pe.el.is_none() && self.pe.kernel != in_kernel.is_some() {
                self.pe.kernel = in_kernel.is_some();
                self.reset_epoch();
            }
            let runs_kernel = in_kernel.is_some() && !module.code(location.offset).is_empty();
            self.kernel_at_el2 |= runs_kernel && self.pe.el == Some(2);
        }
        found
    }

    fn next_exec(&self, space: &'a Space) -> Option<&'a Exec> {
        let next = space
            .execs
            .get(space.execs.partition_point(|exec| exec.moment <= self.now));
        next.filter(|exec| exec.moment <= self.fragment.window.end)
    }

    /// Passes the process's next `exec` if `ip` is where the new program starts.
    fn follow_exec(&mut self, ip: u64, position: u64) {
        let Some((space, exec)) = self
            .process
            .and_then(|space| Some((space, self.next_exec(space)?)))
        else {
            return;
        };
        let load_map = &self.context.load_map;
        let starts_program = |window| match space.lookup(RuntimeAddress(ip), window) {
            Lookup::Unmapped => false,
            Lookup::One(index) | Lookup::Several { earliest: index } => {
                let module = load_map.code.module(load_map.module(space, index));
                let address = module.address(ip - space.mappings[index as usize].start.0);
                address.is_some()
                    && address == module.binary.as_ref().and_then(|binary| binary.entry())
            }
        };
        if !starts_program(Window {
            start: exec.moment,
            end: self.fragment.window.end,
        }) {
            return;
        }
        let after = Window {
            start: self.now,
            end: exec.moment - 1,
        };
        // At a fragment's start this may as well be the program of the exec before.
        if self.has_run || !starts_program(after) {
            self.advance(exec.moment);
        } else if self.latest(position) >= exec.moment {
            self.unbroken = false;
        }
    }

    /// The instruction at `position` ran no later.
    fn latest(&mut self, position: u64) -> Moment {
        let ticks = if self.has_trace_time() {
            self.ticks_from(position)
        } else {
            None
        };
        let time = ticks.map(|ticks| self.recording().clock.time_ns(ticks));
        time.unwrap_or(Moment::MAX)
            .min(self.fragment.window.end)
            .max(self.now)
    }

    fn locate_in(&mut self, space: &'a Space, ip: u64, position: u64) -> Located {
        let (start, end) = (self.now, self.fragment.window.end.max(self.now));
        let until = |end| space.lookup(RuntimeAddress(ip), Window { start, end });
        let mut found = until(end);
        if let Lookup::Several { .. } = found {
            found = until(self.latest(position));
        }
        if let (Lookup::Several { .. }, Some(exec)) = (found, self.next_exec(space)) {
            // Had the exec happened in this stream by now, its entry point would have been seen.
            let here = !self.recording().thread_streams.is_empty() || exec.cpu == self.pe.cpu;
            if here && self.unbroken {
                found = until(exec.moment - 1);
            }
        }
        if found == Lookup::Unmapped && !self.recording().timed {
            // Another thread's buffer may have been saved after the trace that it explains.
            found = until(Moment::MAX - 1);
        }
        let index = match found {
            Lookup::One(index) => index,
            Lookup::Several { .. } => return Located::Ambiguous,
            Lookup::Unmapped => return Located::Unmapped,
        };
        let mapping = &space.mappings[index as usize];
        // Running in a mapping proves that it has been made.
        if space.pid.is_some() && mapping.lifetime.start > self.now {
            self.advance(mapping.lifetime.start);
        }
        if mapping.contested {
            if self.epoch >> 4
                == self
                    .process
                    .or(self.kernel)
                    .map_or(0, |space| self.context.load_map.base_epoch(space))
            {
                self.set_epoch(unique());
            }
            self.epoch_expires |= mapping.lifetime.end <= end;
        }
        let module = self.context.load_map.module(space, index);
        Located::At(ModuleOffset {
            module,
            offset: ip - mapping.start.0,
        })
    }
}
