//! The files behind one binary.

use std::ops::Range;
use std::path::PathBuf;

use super::code::Code;
use super::elf::Elf;
use super::file::FileIdentity;
use super::kallsyms::Listing;
use super::patch_sites::PatchSite;
use super::split_dwarf::SplitPlaces;
use crate::sorted::Sorted;

/// All that a search turned up for one binary.
#[derive(Default)]
pub struct Content {
    pub file: Option<PathBuf>,
    pub verified: bool,
    pub code: Code,
    /// `code` is from a copy of the kernel's memory.
    pub is_memory: bool,
    /// `code` is a snapshot's copy of memory.
    pub is_dump: bool,
    /// The file was named by `--elf` or a snapshot, and not by perf's records.
    pub is_named: bool,
    pub patch_sites: Sorted<PatchSite>,
    /// Where a kernel has the alias of KPTI's trampoline.
    pub trampoline: Option<Range<u64>>,
    pub elf: Option<Elf>,
    /// A separate debug file, or an unstripped copy.
    pub debug: Option<Elf>,
    /// The DWARF that `dwz` moved to a file shared by several binaries.
    pub supplement: Option<Elf>,
    pub split: SplitPlaces,
    /// Names for kernel code that its file does not name.
    pub listing: Option<Listing>,
    /// A kernel's run-time addresses less its binary addresses, if the recording tells.
    pub slide: Option<u64>,
    /// One for each file that the above came from.
    pub identities: Vec<FileIdentity>,
}

impl Content {
    pub fn elves(&self) -> impl Iterator<Item = &Elf> {
        self.elf.iter().chain(&self.debug)
    }
}
