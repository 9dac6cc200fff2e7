//! Patch sites of the kernel that had no one form throughout, at which a module's code has a hole.

use super::{CodeFollower, PENDING};
use crate::address::RuntimeAddress;
use crate::binary::PatchSite;
use crate::flow::image::{Kind, LoadAddress, ModuleBytes, ModuleKey, ModuleOffset, Walk};
use crate::flow::patches::{Point, StreamUnit};
use crate::flow::state::Located;
use crate::gap::GapReason;
use crate::isa::Isa;

/// The pending instruction, when it is an open site.
struct OpenSite<'a> {
    location: ModuleOffset,
    site: &'a PatchSite,
    /// Its form at this point of the trace, if that is known.
    opcode: Option<u32>,
}

impl<'a> CodeFollower<'a> {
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

    /// Takes an atom if the pending site's form is unknown, but both lead to one address with it.
    /// The gap then has just that atom, and the return stack still holds.
    pub(super) fn cross_open_site(&mut self, taken: bool, at: u64) -> bool {
        if self.cursor != PENDING || !self.state.pe().kernel {
            return false;
        }
        let located = self.locate().located;
        let Some(open) = self.open_site(located, at).filter(|it| it.opcode.is_none()) else {
            return false;
        };
        let [off, on] = (open.site.forms).map(|form| self.after_atom(open.location, form, taken));
        let Some(next) = off.filter(|_| off == on) else {
            return false;
        };
        let returns = self.returns.clone();
        self.miss_form(open.location, at);
        self.returns = returns;
        self.set_pending(next, Isa::A64, at);
        true
    }

    fn open_site(&self, located: Located, at: u64) -> Option<OpenSite<'a>> {
        let Located::At(location) = located else {
            return None;
        };
        let patches = self.state.context.load_map.patches?;
        let site = self.code.module(location.module).open_site(location.offset);
        let site = site.filter(|_| self.pending.isa == Isa::A64)?;
        let stream_unit = StreamUnit {
            stream: self.batch.stream,
            unit: self.state.source.unit,
        };
        let point = Point {
            fragment: self.state.source.fragment,
            position: at,
        };
        Some(OpenSite {
            location,
            site,
            opcode: patches.opcode(site, stream_unit, point),
        })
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

    /// Where one form goes on after the next waypoint, if that is a jump.
    fn after_atom(&self, site: ModuleOffset, opcode: u32, taken: bool) -> Option<RuntimeAddress> {
        let after_site = ModuleOffset {
            offset: site.offset + size_of_val(&opcode) as u64,
            ..site
        };
        let to_waypoint = |start: ModuleOffset| {
            let mut walk = Walk::new(start, Isa::A64, self.rules);
            Some((walk.advance_to_atom(self.code.module(start.module))?, walk))
        };
        let (met, walk) =
            to_waypoint(self.form(site, opcode)).or_else(|| to_waypoint(after_site))?;
        let offset = match (met.branch_kind()?, taken) {
            (Kind::Jump | Kind::Conditional, true) => met.instruction.target?.0,
            (Kind::Conditional, false) => walk.next,
            _ => return None,
        };
        let module = walk.module;
        Some(self.state.ip(ModuleOffset { module, offset }))
    }

    fn miss_form(&mut self, site: ModuleOffset, at: u64) {
        let detail = "the kernel may have patched this instruction, and the trace fits both forms";
        self.begin_gap(GapReason::PatchedCode, Some(self.place(site)), detail, at);
    }
}
