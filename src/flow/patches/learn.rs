//! The pass over a recording's trace that comes before decoding.

use super::evidence::Evidence;
use super::examine::Examiner;
use super::graph::KernelCode;
use super::settle::Patches;
use crate::binary::{Binaries, Binary};
use crate::flow::segment::{Segments, Sizes};
use crate::recording::Recording;

/// Any number of threads may examine its segments. Their evidence must be joined in order.
pub struct Learning<'a> {
    recording: &'a Recording,
    code: KernelCode<'a>,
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
        has_sites.then_some(Self { recording, code })
    }

    pub fn kernel(&self) -> Option<&Binary> {
        self.code.kernel()
    }

    /// Their size is fixed, so that the result depends on the recording alone.
    pub fn segments(&self) -> Segments<'a> {
        Segments::new(self.recording, Sizes::default())
    }

    /// It should be kept from segment to segment.
    pub fn examiner(&'a self) -> Examiner<'a> {
        Examiner::new(self.recording, &self.code)
    }

    /// Does the whole pass on this thread.
    #[cfg(fuzzing)]
    pub fn run(&'a self) -> Patches {
        let (mut examiner, mut evidence) = (self.examiner(), Evidence::default());
        (self.segments()).for_each(|segment| evidence.append(examiner.examine(&segment)));
        self.finish(evidence)
    }

    pub fn finish(&self, evidence: Evidence) -> Patches {
        Patches::settle(evidence, &self.code)
    }
}
