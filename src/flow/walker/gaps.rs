//! Trace that cannot be followed: why, and from where to where.

use super::{OFF, Walker};
use crate::binary::Status;
use crate::flow::code::Spot;
use crate::flow::situation::Located;
use crate::flow::track::Gap;
use crate::gap::{GapReason, Loss};
use std::borrow::Cow;

impl Walker<'_> {
    /// Instructions ran, and nothing told where.
    pub(super) fn miss_address(&mut self, at: u64) {
        match self
            .last_leg()
            .filter(|leg| leg.kind.is_branch() && !self.situation.config.return_stack())
        {
            // perf takes the next address for the target.
            Some(_) if self.situation.scene.trust_code => {}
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
        let spot = self.spot(located);
        let module = self.code.module(spot.module);
        let status = module.binary.as_ref().map(|binary| {
            (
                &binary.status,
                binary.why_no_code(module.file_offset(spot.offset).unwrap_or_default()),
            )
        });
        let (reason, detail) = match (located, status) {
            (Located::Ambiguous, _) => (
                GapReason::AmbiguousMapping,
                "the code at this address was replaced, and no timestamp tells which one ran",
            ),
            (_, Some((Status::Wrong(_), why))) => (GapReason::WrongBinary, why),
            (_, Some((_, why))) => (GapReason::MissingBinary, why),
            (_, None) if self.situation.who.guest => {
                (GapReason::Unmapped, "a guest's user code is not recorded")
            }
            (_, None) => (
                GapReason::Unmapped,
                "the recording has no mapping at this address",
            ),
        };
        let binary = module.shape.binary;
        let same = |gap: &Gap| {
            (gap.reason, gap.binary, gap.mark.tid) == (reason, binary, self.situation.who.tid)
        };
        if self.open_gap.as_ref().is_some_and(same) {
            self.cursor = OFF;
        } else {
            self.begin_gap(
                reason,
                Some(spot),
                detail.to_owned().into(),
                self.pending_at,
            );
        }
    }

    /// The trace and the binary cannot both be right.
    pub(super) fn contradict(&mut self, spot: Spot, detail: &'static str, at: u64) {
        self.begin_gap(GapReason::WrongBinary, Some(spot), detail.into(), at);
    }

    /// Skips the trace from `at` until an address leads to code again.
    pub(super) fn begin_gap(
        &mut self,
        reason: GapReason,
        spot: Option<Spot>,
        detail: Cow<'static, str>,
        at: u64,
    ) {
        self.disconnect();
        self.end_gap(at);
        self.situation.note_gap();
        self.open_gap = Some(Gap {
            ip: spot.map(|spot| self.situation.ip(spot.module, spot.offset)),
            binary: spot.and_then(|spot| self.code.module(spot.module).shape.binary),
            position: Some(at),
            ..Gap::new(self.situation.mark(0), reason, detail)
        });
    }

    pub(super) fn end_gap(&mut self, at: u64) {
        if let Some(mut gap) = self.open_gap.take() {
            gap.bytes = gap.position.map(|start| at.saturating_sub(start));
            self.add_gap(gap);
        }
    }

    fn add_gap(&mut self, mut gap: Gap) {
        gap.mark.leg = self.track.legs.len();
        self.track.undecoded_bytes += gap.bytes.unwrap_or(0);
        self.track.gaps.push(gap);
    }

    /// Tracing stopped on purpose.
    pub(super) fn interrupt_trace(&mut self, at: u64) {
        self.disconnect();
        self.end_gap(at);
        self.clock.break_stint();
    }

    pub(super) fn lose(&mut self, loss: Loss, at: u64) {
        self.interrupt_trace(at);
        self.situation.note_gap();
        let gap = Gap::new(self.situation.mark(0), loss.reason, loss.detail);
        self.add_gap(Gap {
            position: Some(at),
            bytes: loss.bytes,
            ..gap
        });
    }
}
