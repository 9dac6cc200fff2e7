//! Which thread was on each CPU, by the SWITCH and ITRACE_START records.

use rustc_hash::FxHashMap;

use super::window::{Moment, Window};

/// For each CPU, in order: a moment, and the thread from then on. `None` is one that the records
/// do not follow.
#[derive(Default)]
pub struct Switches(FxHashMap<i32, Vec<(Moment, Option<i32>)>>);

impl Switches {
    /// The most that `threads_on` gives. No more could be told apart in reasonable time.
    pub const MAX_THREADS: usize = 256;

    pub(super) fn switch_in(&mut self, moment: Moment, cpu: i32, tid: i32) {
        self.0.entry(cpu).or_default().push((moment, Some(tid)));
    }

    pub(super) fn switch_out(&mut self, moment: Moment, cpu: i32, tid: Option<i32>) {
        let changes = self.0.entry(cpu).or_default();
        if changes.is_empty() {
            // It was running when the recording began.
            changes.push((0, tid));
        }
        changes.push((moment, None));
    }

    /// Those that can have been traced on `cpu` during `window`, each once.
    pub fn threads_on(&self, cpu: i32, window: Window) -> Vec<i32> {
        let changes = self.0.get(&cpu).map_or(&[][..], Vec::as_slice);
        let begun = changes.partition_point(|&(moment, _)| moment <= window.start);
        let during = changes[begun.saturating_sub(1)..].iter();
        let during = during.take_while(|&&(moment, _)| moment <= window.end);
        let mut threads = Vec::new();
        for tid in during.filter_map(|&(_, tid)| tid) {
            if threads.len() == Self::MAX_THREADS {
                break;
            } else if !threads.contains(&tid) {
                threads.push(tid);
            }
        }
        if threads.is_empty() {
            // A thread's trace goes on for a little after the record that switches it out.
            threads.extend(changes[..begun].iter().rev().find_map(|&(_, tid)| tid));
        }
        threads
    }
}
