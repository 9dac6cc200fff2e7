//! Each thread's process, name and CPU over time.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::switches::Switches;
use super::{Moment, Window};
use crate::perfdata::Fork;

const IDLE_TID: i32 = 0;

/// A thread at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadState {
    pub pid: Option<i32>,
    pub comm: Option<Arc<str>>,
    /// Counts the programs that this thread ID has run: an `exec` or its reuse starts the next.
    pub program: u32,
    /// When any of this next changes; `Moment::MAX` if never.
    pub until: Moment,
}

impl ThreadState {
    pub(super) fn new(pid: Option<i32>, comm: Option<Arc<str>>) -> Self {
        Self {
            pid,
            comm,
            program: 0,
            until: Moment::MAX,
        }
    }
}

#[derive(Default)]
struct Thread {
    /// From FORK and COMM records. Each lasts until the next, and the first has always held.
    states: Vec<ThreadState>,
    /// When the last state began.
    changed: Moment,
    /// From other records, for a thread that has no states.
    seen_in: Option<i32>,
    switch_ins: Vec<(Moment, i32)>,
    /// The indices in `switch_ins` at which the CPU is not the one before.
    migrations: Vec<u32>,
    /// When a FORK record first made it.
    birth: Option<Moment>,
    /// The threads and processes that it made, in order.
    children: Vec<i32>,
    /// One of them is a process.
    has_forked: bool,
}

impl Thread {
    fn change(&mut self, moment: Moment, state: ThreadState) {
        if self.changed == moment {
            self.states.pop();
        }
        if let Some(last) = self.states.last_mut() {
            last.until = moment;
        }
        self.states.push(state);
        self.changed = moment;
    }

    fn start_program(&mut self, moment: Moment, state: ThreadState) {
        let program = self
            .states
            .last()
            .map_or(0, |last| last.program.saturating_add(1));
        self.change(moment, ThreadState { program, ..state });
    }

    fn is_in(&self, pid: i32) -> bool {
        self.states.last().is_some_and(|last| last.pid == Some(pid))
    }
}

/// The methods that change it are called in order of time.
#[derive(Default)]
pub struct Threads {
    threads: FxHashMap<i32, Thread>,
    /// Whenever a thread went onto a CPU, a record says so.
    pub every_switch_is_known: bool,
    pub switches: Switches,
}

impl Threads {
    pub fn comm(&mut self, moment: Moment, pid: i32, tid: i32, comm: Arc<str>, exec: bool) {
        let thread = self.threads.entry(tid).or_default();
        match thread.states.last() {
            Some(last) if !exec && thread.is_in(pid) => {
                if last.comm.as_ref() != Some(&comm) {
                    let renamed = ThreadState {
                        comm: Some(comm),
                        ..last.clone()
                    };
                    thread.change(moment, renamed);
                }
            }
            _ => thread.start_program(moment, ThreadState::new(Some(pid), Some(comm))),
        }
    }

    pub fn fork(&mut self, moment: Moment, fork: Fork) {
        let parent = self
            .threads
            .get(&fork.parent_tid)
            .and_then(|parent| parent.states.last());
        // A task that was running already has long had a name of its own.
        let comm = parent
            .filter(|_| !fork.synthesized)
            .and_then(|parent| parent.comm.clone());
        let child = self.threads.entry(fork.tid).or_default();
        if !(fork.synthesized && child.is_in(fork.pid)) {
            child.start_program(moment, ThreadState::new(Some(fork.pid), comm));
        }
        if !fork.synthesized {
            child.birth.get_or_insert(moment);
            let parent = self.threads.entry(fork.parent_tid).or_default();
            parent.children.push(fork.tid);
            parent.has_forked |= fork.pid == fork.tid;
            self.seen(moment, fork.parent_pid, fork.parent_tid);
        }
    }

    /// A record shows that the thread belongs to `pid` at `moment`.
    pub fn seen(&mut self, moment: Moment, pid: i32, tid: i32) {
        self.seen_sometime(pid, tid);
        if let Some(thread) = self.threads.get_mut(&tid)
            && pid >= 0
            && !thread.states.is_empty()
            && !thread.is_in(pid)
        {
            // The ID was reused by a fork that went unrecorded.
            thread.start_program(moment, ThreadState::new(Some(pid), None));
        }
    }

    /// Likewise, but in any order: it counts only for a thread with no FORK or COMM record.
    pub fn seen_sometime(&mut self, pid: i32, tid: i32) {
        if pid >= 0 && tid >= 0 {
            self.threads
                .entry(tid)
                .or_default()
                .seen_in
                .get_or_insert(pid);
        }
    }

    pub fn switch_in(&mut self, moment: Moment, tid: i32, cpu: i32) {
        self.switches.switch_in(moment, cpu, tid);
        self.place(moment, tid, cpu);
    }

    fn place(&mut self, moment: Moment, tid: i32, cpu: i32) {
        let thread = self.threads.entry(tid).or_default();
        if thread
            .switch_ins
            .last()
            .is_some_and(|&(_, last)| last != cpu)
        {
            thread.migrations.push(thread.switch_ins.len() as u32);
        }
        thread.switch_ins.push((moment, cpu));
    }

    /// A thread that has exited leaves its CPU without an ID.
    pub fn switch_out(&mut self, moment: Moment, tid: Option<i32>, cpu: i32) {
        self.switches.switch_out(moment, cpu, tid);
        // It was running when the recording began.
        if let Some(tid) = tid.filter(|&tid| self.switch_ins(tid).is_empty()) {
            self.place(0, tid, cpu);
        }
    }

    pub fn state(&self, tid: i32, moment: Moment) -> ThreadState {
        if tid == IDLE_TID {
            return ThreadState::new(Some(IDLE_TID), Some("swapper".into()));
        }
        let Some(thread) = self.threads.get(&tid) else {
            return ThreadState::new(None, None);
        };
        let ended = thread.states.partition_point(|state| state.until <= moment);
        let state = thread.states.get(ended).or(thread.states.last());
        state
            .cloned()
            .unwrap_or_else(|| ThreadState::new(thread.seen_in, None))
    }

    pub fn switch_ins(&self, tid: i32) -> &[(Moment, i32)] {
        self.threads
            .get(&tid)
            .map_or(&[], |thread| &thread.switch_ins)
    }

    pub fn birth(&self, tid: i32) -> Option<Moment> {
        self.threads.get(&tid)?.birth
    }

    pub fn children(&self, tid: i32) -> &[i32] {
        (self.threads.get(&tid)).map_or(&[], |thread| &thread.children)
    }

    pub fn has_forked(&self, tid: i32) -> bool {
        (self.threads.get(&tid)).is_some_and(|thread| thread.has_forked)
    }

    /// Whether the records prove that the thread used at most one CPU during `window`.
    pub fn stays(&self, tid: i32, window: Window) -> bool {
        let Some(thread) = self
            .threads
            .get(&tid)
            .filter(|_| self.every_switch_is_known)
        else {
            return false;
        };
        let moment = |&index: &u32| thread.switch_ins[index as usize].0;
        let earlier = thread
            .migrations
            .partition_point(|index| moment(index) < window.start);
        let migrates = thread
            .migrations
            .get(earlier)
            .is_some_and(|next| moment(next) <= window.end);
        !migrates && !thread.switch_ins.is_empty()
    }
}
