//! Patch sites of the kernel that had no one form throughout, at which a module's code has a hole.

use super::ways::{Step, Ways};
use super::{CodeFollower, PENDING};
use crate::binary::PatchSite;
use crate::flow::image::{LoadAddress, ModuleBytes, ModuleKey, ModuleOffset};
use crate::flow::patches::{Point, StreamUnit};
use crate::flow::state::Located;
use crate::gap::GapReason;
use crate::isa::Isa;

/// The pending instruction, when it is an open site.
struct OpenSite {
    location: ModuleOffset,
    /// Its form at this point of the trace, if that is known.
    opcode: Option<u32>,
}

impl CodeFollower<'_> {
    /// Runs into the pending address if it is an open site, and says whether it is one.
    pub(super) fn enter_open_site(&mut self, located: Located, at: u64) -> bool {
        let Some(open) = self.open_site(located, at) else {
            return false;
        };
        match open.opcode {
            Some(opcode) => {
                // The row before leads to the kernel's own module, as the return of a call expects.
                self.enter(open.location);
                let form = self.form(open.location, opcode);
                self.cursor = self.caches.blocks.start(form, Isa::A64, self.rules);
            }
            None => self.miss_form(open.location, at),
        }
        true
    }

    /// Takes an atom if the pending site's form is unknown, or that of one a little earlier.
    pub(super) fn take_in_all_ways(&mut self, taken: bool, at: u64) -> bool {
        let Some(ways) = self.ways.take().or_else(|| self.fork(at)) else {
            return false;
        };
        let module = self.code.module(ways.module);
        let ways = ways.take(&Step {
            taken,
            module,
            rules: self.rules,
            has_return_stack: self.state.config.return_stack(),
            form: |site: &PatchSite| self.opcode(site, at),
        });
        match ways.as_ref().and_then(Ways::only) {
            Some((next, returns)) => {
                self.returns = returns.clone();
                self.set_pending(next, Isa::A64, at);
            }
            None => self.ways = ways,
        }
        true
    }

    /// Begins a gap if the pending instruction is a site of unknown form.
    fn fork(&mut self, at: u64) -> Option<Ways> {
        self.take_implied_target(at);
        if self.cursor != PENDING || !self.state.pe().kernel {
            return None;
        }
        let located = self.locate().located;
        let open = self
            .open_site(located, at)
            .filter(|it| it.opcode.is_none())?;
        let ModuleOffset { module, offset } = open.location;
        let start = self.state.ip(ModuleOffset { module, offset: 0 });
        let ways = Ways::new(module, start, offset, self.returns.clone());
        self.miss_form(open.location, at);
        Some(ways)
    }

    fn open_site(&self, located: Located, at: u64) -> Option<OpenSite> {
        let Located::At(location) = located else {
            return None;
        };
        let site = self.code.module(location.module).open_site(location.offset);
        let site = site.filter(|_| self.pending.isa == Isa::A64)?;
        let opcode = self.opcode(site, at);
        Some(OpenSite { location, opcode })
    }

    fn opcode(&self, site: &PatchSite, at: u64) -> Option<u32> {
        let stream_unit = StreamUnit {
            stream: self.batch.stream,
            unit: self.state.source.unit,
        };
        let point = Point {
            fragment: self.state.source.fragment,
            position: at,
        };
        (self.state.context.load_map.patches?).opcode(site, stream_unit, point)
    }

    /// Each form of a site is a module of one instruction, so that the caches can keep both.
    fn form(&self, site: ModuleOffset, opcode: u32) -> ModuleOffset {
        let module = self.code.module(site.module);
        let module = self.code.module_id(ModuleKey {
            file_offset: module.file_offset(site.offset).unwrap_or_default(),
            len: size_of_val(&opcode) as u64,
            load_address: LoadAddress::Fixed(self.state.ip(site)),
            bytes: ModuleBytes::Opcode(opcode),
            ..module.key
        });
        ModuleOffset { module, offset: 0 }
    }

    fn miss_form(&mut self, site: ModuleOffset, at: u64) {
        let detail = "the kernel may have patched this instruction, and the trace fits both forms";
        self.begin_gap(GapReason::PatchedCode, Some(self.place(site)), detail, at);
    }
}
