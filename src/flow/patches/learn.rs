//! The pass over a recording's trace that comes before decoding.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::evidence::Evidence;
use super::examine::Examiner;
use super::graph::KernelCode;
use super::settle::Patches;
use crate::binary::{Binaries, Binary};
use crate::flow::segment::{Segment, Segments, Sizes};
use crate::recording::Recording;

/// Any number of threads may examine its segments, in any order.
pub struct Learning<'a> {
    recording: &'a Recording,
    code: KernelCode<'a>,
    gathered: Mutex<Gathered>,
}

#[derive(Default)]
struct Gathered {
    /// Of the first `segments`.
    evidence: Evidence,
    segments: usize,
    /// Of later segments that were examined before their turn.
    early: BTreeMap<usize, Evidence>,
}

impl<'a> Learning<'a> {
    /// `None` if the recording has no trace of a kernel that can patch itself.
    pub fn new(recording: &'a Recording, finder: &'a Binaries) -> Option<Self> {
        let is_64_bit = recording
            .units
            .iter()
            .any(|unit| unit.config.is_etm4_or_ete());
        if recording.excludes_kernel || !is_64_bit {
            return None;
        }
        let (kernel, space) = (recording.kernel_binary()?, recording.kernel(0)?);
        let code = KernelCode::new(recording, finder, space);
        // A module's file can be at hand without the kernel's.
        let mut binaries =
            std::iter::once(kernel).chain(space.mappings.iter().map(|mapping| mapping.binary));
        let has_sites = binaries.any(|index| !code.binary(index).patch_sites().is_empty());
        has_sites.then(|| Self {
            recording,
            code,
            gathered: Mutex::default(),
        })
    }

    pub fn kernel(&self) -> Option<&Binary> {
        self.code.kernel()
    }

    /// Numbered from 0. Their size is fixed, so that the result depends on the recording alone.
    pub fn segments(&self) -> impl Iterator<Item = (usize, Segment<'a>)> {
        Segments::new(self.recording, Sizes::default()).enumerate()
    }

    /// For one thread, which should keep it from segment to segment.
    pub fn examiner(&'a self) -> Examiner<'a> {
        Examiner::new(self.recording, &self.code)
    }

    pub fn learn_from(&self, index: usize, segment: &Segment<'_>, examiner: &mut Examiner<'_>) {
        let evidence = examiner.examine(segment);
        let gathered = &mut *self.gathered.lock().unwrap_or_else(PoisonError::into_inner);
        gathered.early.insert(index, evidence);
        while let Some(next) = gathered.early.remove(&gathered.segments) {
            gathered.evidence.append(next);
            gathered.segments += 1;
        }
    }

    /// Does the whole pass on this thread.
    #[cfg(fuzzing)]
    pub fn run(&'a self) -> Patches {
        let mut examiner = self.examiner();
        (self.segments()).for_each(|(index, it)| self.learn_from(index, &it, &mut examiner));
        self.finish()
    }

    pub fn finish(&self) -> Patches {
        let mut gathered = self.gathered.lock().unwrap_or_else(PoisonError::into_inner);
        Patches::settle(std::mem::take(&mut gathered.evidence), &self.code)
    }
}
