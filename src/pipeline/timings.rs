//! Each stage's processor time, for `--timings`.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Stage {
    Index,
    Fingerprint,
    Prepare,
    Decode,
    Count,
    Sequence,
    Sample,
    Encode,
    Profile,
    Stitch,
    Describe,
    Write,
}

/// Each stage's name, and whether it is serial for a recording or for one of its processes.
const STAGES: [(&str, bool); 12] = [
    ("index", true),
    ("fingerprint", false),
    ("prepare memory", false),
    ("decode", false),
    ("count and follow stacks", false),
    ("sequence", true),
    ("sample", false),
    ("encode rows", false),
    ("blocks and edges", true),
    ("join stacks", true),
    ("symbols and lines", false),
    ("write", true),
];

#[derive(Default)]
pub struct Timings([AtomicU64; STAGES.len()]);

fn thread_ns() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl Timings {
    /// A stage that is measured within another is taken out of that one.
    pub(super) fn measure<T>(&self, stage: Stage, work: impl FnOnce() -> T) -> T {
        thread_local! {
            static MEASURED_NS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
        }
        let unmeasured = || thread_ns() - MEASURED_NS.get();
        let start = unmeasured();
        let result = work();
        let spent = unmeasured() - start;
        MEASURED_NS.set(MEASURED_NS.get() + spent);
        self.0[stage as usize].fetch_add(spent, Ordering::Relaxed);
        result
    }

    /// Each stage's name, whether it is serial, and its time so far.
    pub fn stages(&self) -> impl Iterator<Item = (&'static str, bool, Duration)> {
        STAGES.iter().zip(&self.0).map(|(&(name, serial), ns)| {
            (
                name,
                serial,
                Duration::from_nanos(ns.load(Ordering::Relaxed)),
            )
        })
    }
}
