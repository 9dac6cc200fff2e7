//! Patch sites of the kernel that had no one form throughout, at which a module's code has a hole.

use super::CodeFollower;
use crate::flow::image::{LoadAddress, ModuleBytes, ModuleKey, ModuleOffset};
use crate::flow::patches::{Point, Track};
use crate::flow::state::Located;
use crate::gap::GapReason;

impl CodeFollower<'_> {
    /// Runs into the pending address if it is an open site, and says whether it is one.
    /// The site's form at position `at` is a module of one instruction, so the caches keep both.
    pub(super) fn enter_open_site(&mut self, located: Located, at: u64) -> bool {
        let Located::At(location) = located else {
            return false;
        };
        let module = self.code.module(location.module);
        let patches = self.state.context.load_map.patches.as_ref();
        let Some((site, patches)) = module.open_site(location.offset).zip(patches) else {
            return false;
        };
        let track = Track {
            stream: self.batch.stream,
            unit: self.state.source.unit,
        };
        let point = Point {
            fragment: self.state.source.fragment,
            position: at,
        };
        let Some(opcode) = patches.opcode(site, track, point) else {
            let detail =
                "the kernel may have patched this instruction, and the trace fits both forms";
            let place = Some(self.place(location));
            self.begin_gap(GapReason::PatchedCode, place, detail, at);
            return true;
        };
        let form = self.code.module_id(ModuleKey {
            file_offset: module.file_offset(location.offset).unwrap_or_default(),
            len: size_of_val(&opcode) as u64,
            load_address: LoadAddress::Fixed(self.pending.address),
            bytes: ModuleBytes::Opcode(opcode),
            ..module.key
        });
        // The row before leads to the site in the kernel's own module, as a call's return expects.
        self.enter(location);
        let start = ModuleOffset {
            module: form,
            offset: 0,
        };
        self.cursor = (self.caches.blocks).start(start, self.pending.isa, self.rules);
        true
    }
}
