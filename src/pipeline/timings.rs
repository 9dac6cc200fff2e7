//! What `--timings` reports: each stage's processor time, and the longest chain of dependent work.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

#[derive(Clone, Copy)]
pub(super) enum Stage {
    Index,
    Fingerprint,
    Read,
    Learn,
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
const STAGES: [(&str, bool); 13] = [
    ("index", true),
    ("fingerprint", false),
    ("read", true),
    ("learn kernel patches", false),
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

/// The processor time of the longest series of tasks that leads to a result, each of which needs
/// the one before. With unlimited cores, the result would be ready then.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Chain(pub Duration);

#[derive(Default)]
pub struct Timings {
    stage_ns: [AtomicU64; STAGES.len()],
    /// The longest chain in indexing, in fingerprinting and in converting, which follow each other.
    chain_ns: [AtomicU64; 3],
}

fn load(ns: &AtomicU64) -> Duration {
    Duration::from_nanos(ns.load(Ordering::Relaxed))
}

impl Timings {
    pub(super) fn add(&self, stage: Stage, spent: Duration, Chain(chain): Chain) {
        self.stage_ns[stage as usize].fetch_add(spent.as_nanos() as u64, Ordering::Relaxed);
        let phase = match stage {
            Stage::Index => 0,
            Stage::Fingerprint => 1,
            _ => 2,
        };
        self.chain_ns[phase].fetch_max(chain.as_nanos() as u64, Ordering::Relaxed);
    }

    /// Each stage's name, whether it is serial, and its time so far.
    pub fn stages(&self) -> impl Iterator<Item = (&'static str, bool, Duration)> {
        (STAGES.iter().zip(&self.stage_ns)).map(|(&(name, serial), ns)| (name, serial, load(ns)))
    }

    pub fn longest_chain(&self) -> Duration {
        self.chain_ns.iter().map(load).sum()
    }

    /// All the work divided by its longest chain.
    pub fn usable_cores(&self) -> f64 {
        let work: Duration = self.stage_ns.iter().map(load).sum();
        work.div_duration_f64(self.longest_chain().max(Duration::from_nanos(1)))
    }
}

/// The calling thread's processor time.
pub(super) fn thread_time() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
