//! What bare buffers and snapshots share: trace with no side-band records.

use std::path::Path;

use super::memory::Memory;
use super::space_builder::guest_kernel;
use super::storage::Storage;
use super::threads::Threads;
use super::{Clock, Format, Fragment, Framing, Recording, Space, SpaceDirectory};
use crate::coresight::{FRAME_BYTES, Port};

/// A sample of a long fragment is this many stretches, evenly spread.
const STRETCHES: u64 = 16;
const STRETCH_BYTES: u64 = 64 << 10;

impl Recording {
    /// It has no trace yet. `kernels` has the index in `spaces` of each unit's memory.
    pub(super) fn without_records(
        name: &Path,
        format: Format,
        storage: Storage,
        mut memory: Memory,
        mut spaces: Vec<Space>,
        kernels: Vec<Option<u32>>,
    ) -> Self {
        let directory = SpaceDirectory {
            kernels,
            guest_kernel: guest_kernel(&mut memory.binaries).finish(None, &mut spaces),
            ..SpaceDirectory::default()
        };
        Self {
            name: name.to_owned(),
            format,
            host: None,
            kernel_release: None,
            command_line: None,
            cpu_model: None,
            started: None,
            duration: None,
            lineage: None,
            warnings: Vec::new(),
            units: Vec::new(),
            candidates: Vec::new(),
            ran_in: Vec::new(),
            sinks: Vec::new(),
            unnamed_unit: None,
            thread_streams: Vec::new(),
            fragments: Vec::new(),
            timed: false,
            clock: Clock::default(),
            ticks_are_perf_time: false,
            excludes_kernel: false,
            companions: memory.companions(),
            binaries: memory.binaries.wanted,
            spaces,
            directory,
            threads: Threads::default(),
            storage,
        }
    }

    /// Runs `work` while the recording has only a sample of its trace, and tells it whether any is
    /// left out.
    pub fn with_sample<T>(&mut self, work: impl FnOnce(&mut Self, bool) -> T) -> T {
        let sample = Vec::from_iter(self.fragments.iter().flat_map(|it| self.stretches(it)));
        let (is_part, unnamed_unit) = (sample.len() > self.fragments.len(), self.unnamed_unit);
        if is_part && self.units.len() == 1 {
            // A stretch may have no trace ID.
            self.unnamed_unit = Some(0);
        }
        let whole = std::mem::replace(&mut self.fragments, sample);
        let result = work(self, is_part);
        (self.fragments, self.unnamed_unit) = (whole, unnamed_unit);
        result
    }

    fn stretches(&self, fragment: &Fragment) -> Vec<Fragment> {
        let step = (fragment.bytes() / STRETCHES).next_multiple_of(FRAME_BYTES as u64);
        if step <= STRETCH_BYTES {
            return vec![fragment.clone()];
        }
        let stretch = |mut start: u64| {
            if start > 0 && matches!(fragment.framing, Framing::Port { .. }) {
                let extents = fragment.extents.part(start..start + STRETCH_BYTES);
                start += Port::first_frame(self.bytes(extents.first()?.clone()))? as u64;
            }
            Some(Fragment {
                extents: fragment.extents.part(start..start + STRETCH_BYTES),
                ..fragment.clone()
            })
        };
        (0..STRETCHES)
            .filter_map(|index| stretch(index * step))
            .collect()
    }
}
