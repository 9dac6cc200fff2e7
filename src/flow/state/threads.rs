//! Which thread runs, where the trace has no thread IDs.
//!
//! Linux turns them off for a task in a PID namespace, whatever perf's header says. The records of
//! switches then tell, by the timestamps or else for the whole fragment.

use super::{ExecutionState, Identity};
use crate::address::RuntimeAddress;
use crate::recording::{Lookup, Moment, Switches, Window};

impl ExecutionState<'_> {
    fn is_identified_by_records(&self) -> bool {
        self.known.identity != Identity::Traced && !self.pe().guest && !self.known.is_secure
    }

    /// The flow has come to `ip`, and the thread may have changed on the way.
    pub(super) fn identify_thread(&mut self, ip: RuntimeAddress, position: u64) {
        let Some(cpu) = self.pe().cpu.filter(|_| self.is_identified_by_records()) else {
            return;
        };
        let (end, is_in_same_stay) = self.latest(position);
        // Threads are switched only in the kernel.
        let is_dated = is_in_same_stay && !self.pe().kernel;
        let start = if is_dated { end } else { self.known.now };
        let (window, recording) = (Window { start, end }, self.recording());
        let asked = self
            .threads_on_cpu
            .take()
            .filter(|(asked, _)| *asked == window);
        let threads = asked.map_or_else(|| recording.switches().threads_on(cpu, window), |it| it.1);
        if !threads.is_empty() {
            let (tid, identity) = self.choose(&threads, ip, window);
            self.set_thread(tid, identity);
        }
        self.threads_on_cpu = Some((window, threads));
    }

    /// Of several threads, only those whose process has code at `ip` can be running it.
    fn choose(
        &self,
        threads: &[i32],
        ip: RuntimeAddress,
        window: Window,
    ) -> (Option<i32>, Identity) {
        if threads.len() == Switches::MAX_THREADS {
            return (None, Identity::Several { pid: None });
        }
        let recording = self.recording();
        let pid_of = |tid: i32| recording.thread(tid, window.end).pid;
        let has_code = |&tid: &i32| {
            let process = pid_of(tid).and_then(|pid| recording.process(pid));
            process.is_some_and(|space| space.lookup(ip, window) != Lookup::Unmapped)
        };
        let with_code: Vec<_> = threads.iter().copied().filter(has_code).collect();
        match if with_code.is_empty() {
            threads
        } else {
            &with_code
        } {
            &[only] => (Some(only), Identity::FromRecords),
            several => {
                let is_common = |&pid: &i32| several.iter().all(|&tid| pid_of(tid) == Some(pid));
                let pid = pid_of(several[0]).filter(is_common);
                (None, Identity::Several { pid })
            }
        }
    }

    /// While the kernel runs: the thread that the records have switched to by `moment`.
    #[inline]
    pub fn switched_to_by(&self, moment: Moment) -> Option<i32> {
        let pe = self.pe();
        let cpu = (pe.cpu).filter(|_| self.is_identified_by_records() && pe.kernel)?;
        let (start, end) = (moment, moment);
        let threads = self
            .recording()
            .switches()
            .threads_on(cpu, Window { start, end });
        threads.first().copied().filter(|&tid| Some(tid) != pe.tid)
    }

    pub fn switch_to(&mut self, tid: i32) {
        self.set_thread(Some(tid), Identity::FromRecords);
    }
}
