//! A kernel's or a module's code, once it is known how the kernel patched it.

use std::ops::Range;

use super::code::{Code, Region};
use super::{Binary, PatchSite, file};
use crate::sorted::Sorted;

/// How the code that ran differs from a binary's. Offsets are as `Binary::code` takes them.
#[derive(Default, Hash, PartialEq)]
pub struct Edits {
    /// In order of offset: the opcodes that were there throughout.
    pub opcodes: Vec<(u64, u32)>,
    /// Sites that had no one known form.
    pub open_sites: Vec<u64>,
}

pub struct PatchedCode {
    code: Code,
    /// How many bytes had to be copied for it.
    pub copied_bytes: usize,
}

impl PatchedCode {
    /// The code from `offset` to the next open site; empty if there is none.
    #[inline]
    pub fn at(&self, offset: u64) -> &[u8] {
        self.code.at(offset)
    }
}

impl Binary {
    pub fn patch_sites(&self) -> &Sorted<PatchSite> {
        &self.content.patch_sites
    }

    pub fn patch_site(&self, offset: u64) -> Option<&PatchSite> {
        let next = self.patch_sites().starting_at(offset).first();
        next.filter(|site| site.offset == offset)
    }

    /// Whether the code is a copy of the running kernel's memory, and so has the patches of then.
    pub fn is_memory(&self) -> bool {
        self.content.is_memory
    }

    pub fn opcode_at(&self, offset: u64) -> Option<u32> {
        file::u32_at(self.content.code.at(offset), 0)
    }

    /// The run-time addresses of KPTI's trampoline, which are its offsets too.
    pub fn trampoline(&self) -> Option<Range<u64>> {
        self.content.trampoline.clone()
    }

    pub fn patched(
        &self,
        Edits {
            opcodes,
            open_sites,
        }: &Edits,
    ) -> PatchedCode {
        let mut copied_bytes = 0;
        let mut patch = |region: &Region| {
            let later = &opcodes[opcodes.partition_point(|it| it.0 < region.offset)..];
            let mut bytes = None;
            for &(offset, opcode) in later {
                let Some(distance) = region.distance_to(offset) else {
                    break;
                };
                let copy = bytes.get_or_insert_with(|| region.bytes.to_vec());
                if let Some(word) = copy[distance as usize..].first_chunk_mut() {
                    *word = opcode.to_le_bytes();
                }
            }
            copied_bytes += bytes.as_ref().map_or(0, Vec::len);
            Region {
                bytes: bytes.map_or_else(|| region.bytes.clone(), Into::into),
                ..*region
            }
        };
        let original = &self.content.code;
        let code = Code::new(original.regions().iter().map(&mut patch));
        PatchedCode {
            code: code.with_holes([original.holes(), open_sites].concat()),
            copied_bytes,
        }
    }
}
