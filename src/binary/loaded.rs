//! A binary once the search for it has ended.

use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3;

use super::content::Content;
use super::elf::Segment;
use super::functions::{Function, Functions};
use super::modes::Modes;
use super::wanted::{Role, Status, Wanted};
use super::{build_id, dwarf};
use crate::address::{BinaryAddress, FileOffset};
use crate::mapped::Watch;
use crate::scratch::lasting_name;

/// The run-time addresses of the symbols that modules may call.
pub type Exports = FxHashMap<Bytes, u64>;

pub struct Binary {
    pub dso: Arc<str>,
    /// In hex: the file's if it was found, else the recording's.
    pub build_id: Option<Arc<str>>,
    pub status: Status,
    /// A kernel, a kernel module or a BPF program.
    pub is_kernel: bool,
    /// Of the mapped files that it is read from.
    pub watches: Vec<Watch>,
    pub(super) content: Content,
    functions: OnceLock<Functions>,
    pub(super) exports: OnceLock<Exports>,
}

impl Binary {
    /// `outcome` is the content, or the status that says why there is none.
    pub(super) fn new(wanted: &Wanted, outcome: Result<Content, Status>) -> Self {
        let (status, content) = match outcome {
            Ok(content) => (
                Status::Found {
                    verified: content.verified || content.is_memory,
                },
                content,
            ),
            Err(status) => (status, Content::default()),
        };
        let own_id = content.elves().find_map(|elf| elf.build_id.as_deref());
        let elves = content.elves().chain(&content.supplement);
        let regions = content.code.regions().iter().map(|region| &region.bytes);
        let mapped = elves.map(|elf| &elf.data).chain(regions);
        Self {
            watches: Watch::of(mapped.map(|bytes| &bytes[..])),
            dso: wanted.path.clone(),
            build_id: own_id
                .or(build_id::recorded(wanted))
                .map(|id| build_id::hex(id).into()),
            status,
            is_kernel: matches!(
                wanted.role,
                Role::Kernel { .. }
                    | Role::KernelModule { .. }
                    | Role::Bpf { .. }
                    | Role::GuestKernel
            ),
            content,
            functions: OnceLock::new(),
            exports: OnceLock::new(),
        }
    }

    /// The file that holds the code.
    pub fn file(&self) -> Option<&Path> {
        self.content.file.as_deref()
    }

    /// The code from a mapping's `offset` to the end of its segment; empty if there is none.
    pub fn code(&self, offset: FileOffset) -> &[u8] {
        self.content.code.at(offset.0)
    }

    /// The cause and the remedy, for a binary that has gaps and that no build ID rules out as
    /// their cause.
    pub fn problem(&self) -> &str {
        if let Some(problem) = self.problem_without_perf() {
            return problem;
        }
        match &self.status {
            Status::Missing(text) | Status::Wrong(text) => text,
            Status::Found { .. } if self.is_kernel && self.content.is_memory => {
                "This copy of the kernel's memory is not all that ran. The gaps table has details"
            }
            Status::Found { .. } if self.is_kernel => {
                "The file does not hold all that the kernel ran. Record with perf record --kcore"
            }
            Status::Found { .. } => {
                "No build ID vouches for the file. Give the one that ran with --symfs"
            }
        }
    }

    /// The cause and the remedy, for an `offset` at which `code` is empty.
    pub fn why_no_code(&self, offset: FileOffset) -> &str {
        match &self.status {
            Status::Missing(text) | Status::Wrong(text) => text,
            Status::Found { .. } if self.content.code.is_hole(offset.0) => {
                "the module's file does not say where this branch leads. Give the traced machine's \
                 /proc/kallsyms, of the same boot, with --kallsyms, or record with perf record --kcore"
            }
            Status::Found { .. } if self.content.is_memory => {
                "the copy of the kernel's memory has no code for this address"
            }
            Status::Found { .. } if self.is_kernel && !self.content.is_named => {
                "the file has no code for this address. Record with perf record --kcore"
            }
            Status::Found { .. } => {
                "the file has no code for this address. Check that it is the one that ran"
            }
        }
    }

    /// Is `Some` wherever `code` is not empty.
    pub fn address(&self, offset: FileOffset) -> Option<BinaryAddress> {
        self.content.code.address(offset.0).map(BinaryAddress)
    }

    /// The inverse of `address`.
    pub fn offset(&self, address: BinaryAddress) -> Option<FileOffset> {
        self.content.code.regions().iter().find_map(|region| {
            let distance = address.0.wrapping_sub(region.address);
            (distance < region.bytes.len() as u64)
                .then(|| FileOffset(region.offset.wrapping_add(distance)))
        })
    }

    /// `None` for code that is not from an ELF file.
    pub fn modes(&self) -> Option<Modes> {
        let code = self.content.elf.as_ref()?;
        Some(Modes::read(code, self.content.elves()))
    }

    /// Where a program or its interpreter starts.
    pub fn entry(&self) -> Option<BinaryAddress> {
        let elf = self.content.elf.as_ref().filter(|elf| elf.entry != 0)?;
        Some(BinaryAddress(elf.without_thumb_bit(elf.entry)))
    }

    /// The file's load segments; for a file that has none, its executable sections.
    pub fn segments(&self) -> &[Segment] {
        self.content.elf.as_ref().map_or(&[], |elf| &elf.segments)
    }

    /// In order of address, none overlapping. Read on first use.
    pub fn functions(&self) -> &[Function] {
        self.function_table().all()
    }

    /// The index in `functions` of the one that holds `address`.
    pub fn function_at(&self, address: BinaryAddress) -> Option<u32> {
        self.function_table().at(address)
    }

    /// Demangled on first use.
    pub fn symbol(&self, function: u32) -> Option<&str> {
        self.function_table().symbol(function)
    }

    pub fn mangled(&self, function: u32) -> Option<&str> {
        self.function_table().mangled(function)
    }

    /// Whether any of its own functions has a name.
    pub fn has_symbols(&self) -> bool {
        (0..)
            .zip(self.functions())
            .any(|(index, function)| !function.is_plt && self.mangled(index).is_some())
    }

    pub fn has_lines(&self) -> bool {
        self.content.elves().any(dwarf::is_in)
    }

    /// Differs if a search has found other files, or the same ones with other content.
    pub fn digest(&self) -> u64 {
        let mut hash = Xxh3::new();
        (self.file().map(lasting_name), &self.content.identities).hash(&mut hash);
        hash.finish()
    }

    /// Whether one of its files has been cut or rewritten since it was found.
    pub fn is_stale(&self) -> bool {
        self.watches.iter().any(Watch::has_changed)
    }

    fn function_table(&self) -> &Functions {
        self.functions
            .get_or_init(|| Functions::read(&self.content))
    }
}
