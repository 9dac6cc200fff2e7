//! Trace that cannot be followed: why, and from where to where.

use std::borrow::Cow;

use super::origins::{OpenGap, Origins};
use super::{CodeFollower, OFF};
use crate::address::{FileOffset, RuntimeAddress};
use crate::binary::Status;
use crate::coresight::Lane;
use crate::flow::batch::Gap;
use crate::flow::image::{BinaryId, ModuleBytes, ModuleOffset, SpaceId};
use crate::flow::state::Located;
use crate::gap::{GapReason, Loss};

/// The `ip` and the binary of a gap.
type Where = (RuntimeAddress, Option<BinaryId>);

impl<'a> CodeFollower<'a> {
    pub fn set_lane(&mut self, lane: &'a Lane) {
        self.origins.lane = lane;
    }

    pub fn origins(&self) -> &Origins<'_> {
        &self.origins
    }

    pub(super) fn place_in(&self, space: SpaceId, location: ModuleOffset) -> Where {
        let ip = self.state.context.load_map.ip(space, location);
        (ip, self.code.module(location.module).key.binary)
    }

    pub(super) fn place(&self, location: ModuleOffset) -> Where {
        self.place_in(self.state.pe().space, location)
    }

    /// Instructions ran, and nothing told where.
    pub(super) fn miss_address(&mut self, at: u64) {
        let branch = self.last_leg().filter(|leg| leg.kind.is_branch());
        match branch.filter(|_| !self.state.config.return_stack()) {
            // perf takes the next address for the target.
            Some(_) if self.state.context.trust_code => {}
            Some(branch) => {
                // The thread may have changed since the branch.
                let space = self.batch.pe(self.batch.legs.len() - 1).space;

                let detail = "the trace has no target for an indirect branch";
                self.contradict_in(space, branch.source(), detail, at);
            }
            None => {
                let detail = "trace with no address to start from";
                self.begin_gap(GapReason::NoSync, None, detail, at);
            }
        }
    }

    /// The pending address has no code to follow.
    pub(super) fn miss_code(&mut self, located: Located) {
        let location = self.location_of(located);
        self.add_early_cycles(self.batch.legs.len());
        let module = self.code.module(location.module);
        let (reason, detail) = match (located, &module.binary) {
            (Located::Ambiguous, _) => (
                GapReason::AmbiguousMapping,
                "the code at this address was replaced, and no timestamp tells which one ran",
            ),
            (Located::UnknownThread, _) => (
                GapReason::UnknownThread,
                "the trace has no thread IDs, as in a container, and several processes may have run \
                 this. Record with --per-thread, or with timestamps on a core of Armv8.4 or later",
            ),
            (Located::Secure, _) => (
                GapReason::Unmapped,
                "the core was in Secure state, whose code is not recorded",
            ),
            _ if module.key.bytes == ModuleBytes::Distrusted => (
                GapReason::WrongBinary,
                "the trace contradicts this file, and no build ID vouches for it, so none of it is \
                 used. Supply the build that ran",
            ),
            (_, Some(binary)) => {
                let offset = module.file_offset(location.offset).unwrap_or_default();
                let reason = match binary.status {
                    Status::Wrong(_) => GapReason::WrongBinary,
                    _ => GapReason::MissingBinary,
                };
                (reason, binary.why_no_code(offset))
            }
            (_, None) if self.state.pe().guest => {
                (GapReason::Unmapped, "a guest's user code is not recorded")
            }
            (_, None) if !self.state.is_linux() => (
                GapReason::Unmapped,
                "no code is given for this address. Give its file with --elf FILE@ADDRESS",
            ),
            (_, None) => (
                GapReason::Unmapped,
                "the recording has no mapping at this address",
            ),
        };
        let this = (reason, module.key.binary, self.state.pe().tid);
        let is_same =
            |OpenGap { gap, .. }: &OpenGap| (gap.reason, gap.binary, gap.mark.tid) == this;
        if self.open_gap.as_ref().is_some_and(is_same) {
            self.cursor = OFF;
        } else {
            let place = Some(self.place(location));
            self.begin_gap(reason, place, detail.to_owned(), self.pending.position);
        }
    }

    pub(super) fn begin_gap(
        &mut self,
        reason: GapReason,
        place: Option<Where>,
        detail: impl Into<Cow<'static, str>>,
        at: u64,
    ) {
        self.disconnect();
        self.end_gap(at);
        self.state.history.own.had_gap = true;
        let gap = Gap {
            ip: place.map(|(ip, _)| ip),
            binary: place.and_then(|(_, binary)| binary),
            file_offset: Some(self.origins.file_offset(at)),
            ..Gap::new(self.state.mark(0), reason, detail)
        };
        self.open_gap = Some(OpenGap { gap, start: at });
    }

    pub(super) fn end_gap(&mut self, at: u64) {
        if let Some(OpenGap { gap, start }) = self.open_gap.take() {
            let bytes = Some(at.saturating_sub(start));
            self.batch.add_gap(Gap { bytes, ..gap });
        }
    }

    /// Tracing stopped on purpose.
    pub(super) fn interrupt_trace(&mut self, at: u64) {
        self.disconnect();
        self.end_gap(at);
        self.clock.trace_goes_off();
    }

    /// Trace is gone or unreadable from position `at`, which lies at `file_offset`.
    pub fn lose(&mut self, loss: Loss, at: u64, file_offset: FileOffset) {
        self.interrupt_trace(at);
        self.state.history.own.had_gap = true;
        self.batch.add_gap(Gap {
            file_offset: Some(file_offset),
            bytes: loss.bytes,
            ..Gap::new(self.state.mark(0), loss.reason, loss.detail)
        });
    }
}
