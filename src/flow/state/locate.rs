//! Which code an address means, where mappings change while a fragment runs.

use super::{ExecutionState, Identity};
use crate::address::RuntimeAddress;
use crate::flow::image::ModuleOffset;
use crate::recording::{Exec, Lookup, Moment, Space, Window};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Located {
    At(ModuleOffset),
    Unmapped,
    Ambiguous,
    /// Several processes may be the one that runs.
    UnknownThread,
    /// In Secure state, addresses mean code that Linux's records know nothing of.
    Secure,
}

/// How the flow came to an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WayIn {
    Branch,
    Exception,
    /// By an exception return, or from code that is not traced.
    FromAbove,
}

#[derive(Clone, Copy)]
pub struct Answer {
    pub located: Located,
    /// Anywhere in this epoch, asking again would give the same and change nothing. Only such an
    /// answer may be cached.
    pub holds_for_epoch: bool,
    /// It lies outside the process, in a binary that the load map does not know to be entered.
    pub enters_binary: bool,
}

impl Answer {
    const UNMAPPED: Self = Self {
        located: Located::Unmapped,
        holds_for_epoch: true,
        enters_binary: false,
    };
}

impl<'a> ExecutionState<'a> {
    /// Finds the code at `ip`, and learns from its running. `position` is that of the packet in hand.
    pub fn locate(&mut self, ip: RuntimeAddress, way: WayIn, position: u64) -> Answer {
        if self.known.is_secure {
            return Answer {
                located: Located::Secure,
                ..Answer::UNMAPPED
            };
        }
        let epoch_key = self.epoch_key;
        if way == WayIn::FromAbove {
            self.follow_hypervisor(ip);
        }
        if way != WayIn::Branch {
            self.identify_thread(ip, position);
        }
        let mut answer = if self.pe().guest {
            let guest = Some(self.recording().guest_kernel()).filter(|_| self.pe().kernel);
            self.locate_in(guest, ip, position)
        } else {
            let may_follow_exec =
                way == WayIn::FromAbove && !self.pe().kernel || self.pe().el.is_none();
            let starts_program = may_follow_exec && self.follow_exec(ip, position);
            let mut answer = self.locate_in_host(ip, position);
            answer.holds_for_epoch &= !starts_program;
            answer
        };
        let is_anyones =
            self.known.identity == Identity::Several { pid: None } && !self.pe().kernel;
        if answer.located == Located::Unmapped && is_anyones && !self.pe().guest {
            answer.located = Located::UnknownThread;
        }
        answer.holds_for_epoch &= self.epoch_key == epoch_key;
        answer
    }

    fn locate_in_host(&mut self, ip: RuntimeAddress, position: u64) -> Answer {
        let mut answer = loop {
            let space = self.pe().space;
            let answer = self.locate_in(self.process, ip, position);
            // Finding a mapping moves the clock, by when the thread's ID may be another process's.
            if self.pe().space == space {
                break answer;
            }
        };
        let in_kernel = answer.located == Located::Unmapped;
        answer.holds_for_epoch &= in_kernel || self.epoch_key.process.is_some();
        let before = self.learnt();
        self.history.own.ran_process |= !in_kernel;
        if in_kernel {
            let holds_for_epoch = answer.holds_for_epoch;
            answer = self.locate_in(self.kernel, ip, position);
            if answer.located == Located::Unmapped && self.pe().kernel {
                let location = self.context.load_map.in_trampoline(ip);
                answer.located = location.map_or(Located::Unmapped, Located::At);
            }
            answer.holds_for_epoch &= holds_for_epoch;
        }
        if let (Located::At(location), true) = (answer.located, self.is_linux()) {
            let module = self.context.load_map.code.module(location.module);
            let runs_kernel = in_kernel && !module.code(location.offset).is_empty();
            self.known.kernel_at_el2 |= runs_kernel && self.pe().el == Some(2);
            if self.pe().el.is_none() {
                self.known.pe.kernel = in_kernel;
            }
        }
        if self.learnt() != before {
            self.update_epoch();
        }
        answer
    }

    fn learnt(&self) -> [bool; 3] {
        let known = &self.known;
        [
            self.history.own.ran_process,
            known.kernel_at_el2,
            known.pe.kernel,
        ]
    }

    /// The space's next `exec`, if it can lie in this fragment.
    fn next_exec(&self, space: &'a Space) -> Option<&'a Exec> {
        let passed = (space.execs).partition_point(|exec| exec.moment <= self.known.now);
        (space.execs.get(passed)).filter(|exec| exec.moment <= self.fragment.window.end)
    }

    /// Says whether `ip` is the entry point of the process's next program, and if so passes the `exec`.
    fn follow_exec(&mut self, ip: RuntimeAddress, position: u64) -> bool {
        let Some((space, exec)) = (self.process).and_then(|it| Some((it, self.next_exec(it)?)))
        else {
            return false;
        };
        let load_map = &self.context.load_map;
        let is_entry_point = |start, end| match space.lookup(ip, Window { start, end }) {
            Lookup::Unmapped => false,
            Lookup::One(index) | Lookup::Several { earliest: index } => {
                let module = load_map.code.module(load_map.module(space, index));
                let address = module.address(ip.0 - space.mappings[index as usize].start.0);
                address.is_some() && address == module.binary.as_ref().and_then(|it| it.entry())
            }
        };
        if !is_entry_point(exec.moment, self.fragment.window.end) {
            return false;
        }
        // At a fragment's start this may as well be the entry of the program before.
        if !is_entry_point(self.known.now, exec.moment - 1)
            || self.history.ask(|past| past.ran_process)
        {
            self.advance(exec.moment);
        } else if self.latest(position).0 >= exec.moment {
            self.history.own.had_gap = true;
        }
        true
    }

    /// The instruction at `position` ran no later. With it comes `NextTimestamp::is_in_same_stay`.
    pub(super) fn latest(&mut self, position: u64) -> (Moment, bool) {
        let has_time = self.has_trace_time && self.uses_timestamps();
        let next = has_time
            .then(|| self.look_ahead.next_from(position))
            .flatten();
        let time = next.map_or(Moment::MAX, |it| self.recording().clock.time_ns(it.ticks));
        let moment = time.min(self.fragment.window.end).max(self.known.now);
        (moment, next.is_some_and(|it| it.is_in_same_stay))
    }

    fn locate_in(&mut self, space: Option<&'a Space>, ip: RuntimeAddress, position: u64) -> Answer {
        let Some(space) = space else {
            return Answer::UNMAPPED;
        };
        let start = self.known.now;
        let until = |end| space.lookup(ip, Window { start, end });
        let mut found = until(self.fragment.window.end.max(start));
        let mut answer = Answer::UNMAPPED;
        if let Lookup::Several { .. } = found {
            answer.holds_for_epoch = false;
            let (latest, is_in_same_stay) = self.latest(position);
            found = until(latest);
            // A thread changes mappings only in a system call, so one that it had made by the end
            // of this stay in user code was there from the start of it.
            let at_latest = space.lookup(
                ip,
                Window {
                    start: latest,
                    end: latest,
                },
            );
            if let (Lookup::Several { .. }, Lookup::One(index), true) =
                (found, at_latest, is_in_same_stay)
                && space.mappings[index as usize]
                    .made_by
                    .is_some_and(|tid| Some(tid) == self.pe().tid)
            {
                found = at_latest;
            }
        }
        if let (Lookup::Several { .. }, Some(exec)) = (found, self.next_exec(space)) {
            // Had the exec happened in this stream by now, its entry point would have been seen.
            let is_here = !self.recording().thread_streams.is_empty() || exec.cpu == self.pe().cpu;
            if is_here && !self.history.ask(|past| past.had_gap) {
                found = until(exec.moment - 1);
            }
        }
        if found == Lookup::Unmapped && !self.recording().timed {
            // Another thread's buffer may have been saved after the trace that it explains.
            found = until(Moment::MAX - 1);
        }
        let index = match found {
            Lookup::One(index) => index,
            Lookup::Several { .. } => {
                answer.located = Located::Ambiguous;
                return answer;
            }
            Lookup::Unmapped => return answer,
        };
        let (mapping, load_map) = (&space.mappings[index as usize], &self.context.load_map);
        if space.pid.is_none() {
            answer.enters_binary = !load_map.has_entered_binary(mapping.binary);
            if answer.enters_binary && !self.entered.binaries.contains(&mapping.binary) {
                self.entered.binaries.push(mapping.binary);
            }
        } else if mapping.lifetime.start > start {
            // Running in a mapping proves that it has been made.
            self.advance(mapping.lifetime.start);
            answer.holds_for_epoch = false;
        }
        answer.located = Located::At(ModuleOffset {
            module: load_map.module(space, index),
            offset: ip.0 - mapping.start.0,
        });
        answer
    }
}
