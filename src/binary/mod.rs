//! Finds the binary behind a mapping, and gives its code, functions and source lines.

mod apk;
mod build_id;
mod code;
mod conditionals;
mod debug_file;
mod demangle;
mod dwarf;
mod elf;
mod file;
mod functions;
mod inlined;
mod kallsyms;
mod kernel;
mod lines;
mod module;
mod module_layout;
mod plt;
mod registry;
mod search;
#[cfg(test)]
mod tests;
mod unwind;
mod user;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::address::{BinaryAddress, FileOffset};
use code::Code;
pub use code::Region;
use elf::Elf;
use file::FileIdentity;
use functions::Functions;
use kallsyms::Listing;
pub use registry::Binaries;

/// Where the user says that code is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SearchPaths {
    pub symfs: Option<PathBuf>,
    /// `None` is `~/.debug`, as in perf.
    pub buildid_dir: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub guest_vmlinux: Option<PathBuf>,
}

/// Code that came with one recording.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Companions {
    /// The `kcore_dir` of `perf record --kcore`.
    pub kcore_dir: Option<PathBuf>,
    /// Build-ID caches, such as an unpacked `perf archive`.
    pub buildid_dirs: Vec<PathBuf>,
}

/// What a recording says of a binary.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wanted {
    /// The `dso` column: the path as recorded, or `[kernel.kallsyms]`.
    pub path: Arc<str>,
    /// As recorded, perhaps padded with zeros.
    pub build_id: Option<Vec<u8>>,
    pub role: Role,
}

/// What sort of binary it is, which also says what its mappings' offsets count.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// A program, a library, the vDSO, a `jitted-*.so`, or memory with no file such as `//anon`.
    /// Offsets are the file's.
    User,
    /// A library stored in an APK. Offsets are the APK's, and `offset` is one in the library.
    InArchive { offset: FileOffset },
    /// Offsets are run-time addresses. `anchor` is a symbol and where it was, which undoes KASLR.
    Kernel {
        anchor: Option<(String, u64)>,
        release: Option<String>,
    },
    /// Offsets count from `start`, the module's run-time address.
    KernelModule { start: u64, release: Option<String> },
    /// Offsets are run-time addresses.
    GuestKernel,
    /// A snapshot's memory dump. Offsets are the file's, and byte `offset` lay at `address`.
    Dump {
        file: PathBuf,
        offset: FileOffset,
        address: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    /// `verified` if the recording names a build ID and the file has it.
    Found { verified: bool },
    /// The text gives the cause and the remedy.
    Missing(String),
    /// Only files with another build ID were found.
    Wrong(String),
}

pub struct Binary {
    pub dso: Arc<str>,
    /// In hex: the file's if it was found, else the recording's.
    pub build_id: Option<Arc<str>>,
    pub status: Status,
    /// A kernel or a kernel module.
    pub is_kernel: bool,
    content: Content,
    functions: OnceLock<Functions>,
    exports: OnceLock<kernel::Exports>,
}

/// All that a search turned up for one binary.
#[derive(Default)]
struct Content {
    file: Option<PathBuf>,
    verified: bool,
    code: Code,
    elf: Option<Elf>,
    /// A separate debug file, or an unstripped copy.
    debug: Option<Elf>,
    /// The DWARF that `dwz` moved to a file shared by several binaries.
    supplement: Option<Elf>,
    /// Names for kernel code whose file has none.
    listing: Option<Listing>,
    /// A kernel's run-time addresses less its binary addresses, if the recording tells.
    slide: Option<u64>,
    /// One for each file that the above came from.
    identities: Vec<FileIdentity>,
}

impl Content {
    fn elves(&self) -> impl Iterator<Item = &Elf> {
        self.elf.iter().chain(&self.debug)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub address: BinaryAddress,
    pub offset: FileOffset,
    pub size: u64,
    pub executable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub address: BinaryAddress,
    pub size: u64,
    pub is_plt: bool,
}

/// A row of `lines`, less its counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineRange {
    pub addresses: Range<BinaryAddress>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// Innermost first.
    pub inlined: Vec<InlinedCall>,
    pub conditional_branches: Vec<BinaryAddress>,
}

/// An inlined function, and the place that called it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlinedCall {
    pub symbol: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

impl Binary {
    /// `outcome` is the content, or the status that says why there is none.
    fn new(wanted: &Wanted, outcome: Result<Content, Status>) -> Self {
        let (status, content) = match outcome {
            Ok(content) => (
                Status::Found {
                    verified: content.verified,
                },
                content,
            ),
            Err(status) => (status, Content::default()),
        };
        let own_id = content.elves().find_map(|elf| elf.build_id.as_deref());
        Self {
            dso: wanted.path.clone(),
            build_id: own_id
                .or(build_id::recorded(wanted))
                .map(|id| build_id::hex(id).into()),
            status,
            is_kernel: matches!(
                wanted.role,
                Role::Kernel { .. } | Role::KernelModule { .. } | Role::GuestKernel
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

    /// The longest stretch of code that a mapping holds, at its offset in the mapping.
    pub fn longest_region(&self, start: FileOffset, len: u64) -> Option<Region> {
        self.content.code.longest_region(start.0, len)
    }

    /// The cause and the remedy, for an `offset` at which `code` is empty.
    pub fn why_no_code(&self, offset: FileOffset) -> &str {
        match &self.status {
            Status::Missing(text) | Status::Wrong(text) => text,
            Status::Found { .. } if self.content.code.is_hole(offset.0) => {
                "the module's file does not say where this branch leads. Give --vmlinux or \
                 --kallsyms, or record with perf record --kcore"
            }
            Status::Found { .. } if self.is_kernel => {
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

    /// Visits the line table in order of address; no range crosses a function's end.
    pub fn lines(&self, visit: &mut dyn FnMut(&LineRange)) {
        lines::visit(self, visit);
    }

    fn function_table(&self) -> &Functions {
        self.functions
            .get_or_init(|| Functions::read(&self.content))
    }
}
