//! Trace that cannot be followed: why, and from where to where.

use super::{CodeFollower, OFF};
use crate::binary::Status;
use crate::flow::batch::Gap;
use crate::flow::image::ModuleOffset;
use crate::flow::state::Located;
use crate::gap::{GapReason, Loss};
use std::borrow::Cow;

impl CodeFollower<'_> {
    /// Instructions ran, and nothing told where.
    pub(super) fn miss_address(&mut self, at: u64) {
        match self
            .last_leg()
            .filter(|leg| leg.kind.is_branch() && !self.state.config.return_stack())
        {
            // perf takes the next address for the target.
            Some(_) if self.state.context.trust_code => {}
            Some(branch) => self.contradict(
                branch.source(),
                "the trace has no target for an indirect branch",
                at,
            ),
            None => self.begin_gap(
                GapReason::NoSync,
                None,
                "trace with no address to start from".into(),
                at,
            ),
        }
    }

    pub(super) fn miss_code(&mut self, located: Located) {
        let location = self.location(located);
        let module = self.code.module(location.module);
        let status = module.binary.as_ref().map(|binary| {
            (
                &binary.status,
                binary.why_no_code(module.file_offset(location.offset).unwrap_or_default()),
            )
        });
        let (reason, detail) = match (located, status) {
            (Located::Ambiguous, _) => (
                GapReason::AmbiguousMapping,
                "the code at this address was replaced, and no timestamp tells which one ran",
            ),
            (_, Some((Status::Wrong(_), why))) => (GapReason::WrongBinary, why),
            (_, Some((_, why))) => (GapReason::MissingBinary, why),
            (_, None) if self.state.pe.guest => {
                (GapReason::Unmapped, "a guest's user code is not recorded")
            }
            (_, None) => (
                GapReason::Unmapped,
                "the recording has no mapping at this address",
            ),
        };
        let binary = module.key.binary;
        let same = |gap: &Gap| {
            (gap.reason, gap.binary, gap.mark.tid) == (reason, binary, self.state.pe.tid)
        };
        if self.open_gap.as_ref().is_some_and(same) {
            self.cursor = OFF;
        } else {
            self.begin_gap(
                reason,
                Some(location),
                detail.to_owned().into(),
                self.pending_at,
            );
        }
    }

    /// The trace and the binary cannot both be right.
    pub(super) fn contradict(&mut self, location: ModuleOffset, detail: &'static str, at: u64) {
        self.begin_gap(GapReason::WrongBinary, Some(location), detail.into(), at);
    }

    /// Skips the trace from `at` until an address leads to code again.
    pub(super) fn begin_gap(
        &mut self,
        reason: GapReason,
        location: Option<ModuleOffset>,
        detail: Cow<'static, str>,
        at: u64,
    ) {
        self.disconnect();
        self.end_gap(at);
        self.state.note_gap();
        self.open_gap = Some(Gap {
            ip: location.map(|location| self.state.ip(location.module, location.offset)),
            binary: location.and_then(|location| self.code.module(location.module).key.binary),
            position: Some(at),
            ..Gap::new(self.state.mark(0), reason, detail)
        });
    }

    pub(super) fn end_gap(&mut self, at: u64) {
        if let Some(mut gap) = self.open_gap.take() {
            gap.bytes = gap.position.map(|start| at.saturating_sub(start));
            self.add_gap(gap);
        }
    }

    fn add_gap(&mut self, mut gap: Gap) {
        gap.mark.leg = self.batch.legs.len();
        self.batch.undecoded_bytes += gap.bytes.unwrap_or(0);
        self.batch.gaps.push(gap);
    }

    /// Tracing stopped on purpose.
    pub(super) fn interrupt_trace(&mut self, at: u64) {
        self.disconnect();
        self.end_gap(at);
        self.clock.break_slice_part();
    }

    pub(super) fn lose(&mut self, loss: Loss, at: u64) {
        self.interrupt_trace(at);
        self.state.note_gap();
        let gap = Gap::new(self.state.mark(0), loss.reason, loss.detail);
        self.add_gap(Gap {
            position: Some(at),
            bytes: loss.bytes,
            ..gap
        });
    }
}
