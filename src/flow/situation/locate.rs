//! Which code an address means, where mappings change while a fragment runs.

use super::Situation;
use crate::address::RuntimeAddress;
use crate::flow::code::Spot;
use crate::flow::layout::unique;
use crate::recording::{Exec, Lookup, Moment, Space, Window};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Located {
    At(Spot),
    Unmapped,
    Ambiguous,
}

impl<'a> Situation<'a> {
    /// Finds the code at `ip`. `from_kernel` says that an `exec` may lie just before it.
    pub fn locate(&mut self, ip: u64, from_kernel: bool, position: u64) -> Located {
        if self.who.el == Some(1) && !self.kernel_at_el2 && self.host_resumes_at.is_some() {
            // A hypervisor that returns anywhere else has entered a guest.
            self.host_resumes_at.take_if(|resume| *resume == ip);
            self.who.guest = self.host_resumes_at.is_some();
            self.reset_view();
        }
        if self.who.guest {
            let guest = Some(self.recording().guest_kernel()).filter(|_| self.who.kernel);
            return guest.map_or(Located::Unmapped, |space| {
                self.locate_in(space, ip, position)
            });
        }
        if from_kernel && !self.who.kernel || self.who.el.is_none() {
            self.follow_exec(ip, position);
        }
        let found = self.process.map_or(Located::Unmapped, |space| {
            self.locate_in(space, ip, position)
        });
        self.has_run |= found != Located::Unmapped;
        let in_kernel = self.kernel.filter(|_| found == Located::Unmapped);
        let found = in_kernel.map_or(found, |space| self.locate_in(space, ip, position));
        if let (Located::At(spot), true) = (found, self.is_linux()) {
            let module = self.scene.layouts.code.module(spot.module);
            if self.who.el.is_none() && self.who.kernel != in_kernel.is_some() {
                self.who.kernel = in_kernel.is_some();
                self.reset_view();
            }
            let runs_kernel = in_kernel.is_some() && !module.code(spot.offset).is_empty();
            self.kernel_at_el2 |= runs_kernel && self.who.el == Some(2);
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
        let layouts = &self.scene.layouts;
        let starts_program = |window| match space.lookup(RuntimeAddress(ip), window) {
            Lookup::Unmapped => false,
            Lookup::One(index) | Lookup::Several { earliest: index } => {
                let module = layouts.code.module(layouts.module(space, index));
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
            let here = !self.recording().thread_streams.is_empty() || exec.cpu == self.who.cpu;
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
            if self.view >> 4
                == self
                    .process
                    .or(self.kernel)
                    .map_or(0, |space| self.scene.layouts.stamp(space))
            {
                self.set_view(unique());
            }
            self.view_expires |= mapping.lifetime.end <= end;
        }
        let module = self.scene.layouts.module(space, index);
        Located::At(Spot {
            module,
            offset: ip - mapping.start.0,
        })
    }
}
