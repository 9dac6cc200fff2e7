//! Writes perf.data files.

mod header;
mod record;
mod writer;

use crate::unit::Unit;
pub use record::{Mapping, Record, Stamp, Thread, aux};
pub use writer::{Buffer, Payload, Writer};

/// How the recording was made.
#[derive(Clone, Debug)]
pub struct Setup {
    /// With none, it is a recording of `cycles`.
    pub units: Vec<Unit>,
    /// Of AUXTRACE_INFO.
    pub version: u64,
    pub per_thread: bool,
    /// Records have times.
    pub timed: bool,
    pub clock: Option<Clock>,
    pub snapshot: bool,
    pub pipe: bool,
    pub compression: Option<Compression>,
    /// The recorder was killed, and left neither the data's size nor any feature.
    pub killed: bool,
    /// The event's `config`, where it is not what older kernels take for the units' options.
    pub config: Option<u64>,
    pub architecture: &'static str,
    /// Further words of the recorder's command line.
    pub arguments: &'static [&'static str],
}

/// How ticks become nanoseconds: a TIME_CONV record.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub shift: u64,
    pub multiplier: u64,
    pub zero: u64,
    /// The start and the mask of a counter of under 64 bits.
    pub wrap: Option<(u64, u64)>,
}

impl Clock {
    pub fn ticking_every(ns: u64) -> Self {
        Self {
            shift: 10,
            multiplier: ns << 10,
            zero: 0,
            wrap: None,
        }
    }
}

/// The record type that `perf record -z` writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Unpadded = 81,
    Padded = 83,
}

impl Setup {
    pub fn new(units: Vec<Unit>) -> Self {
        Self {
            units,
            version: 2,
            per_thread: false,
            timed: true,
            clock: Some(Clock::ticking_every(1)),
            snapshot: false,
            pipe: false,
            compression: None,
            killed: false,
            config: None,
            architecture: "aarch64",
            arguments: &[],
        }
    }

    pub fn unit(&self, cpu: u32) -> Unit {
        *self
            .units
            .iter()
            .find(|unit| unit.cpu == cpu)
            .expect("a unit on that CPU")
    }
}

/// A row of the table of build IDs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildId {
    pub path: String,
    pub id: Vec<u8>,
    pub kernel: bool,
}
