//! Finds the binary behind a mapping, and gives its code, functions and source lines.
#![allow(unused_variables)]

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::address::{BinaryAddress, FileOffset};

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
    Kernel { anchor: Option<(String, u64)>, release: Option<String> },
    /// Offsets count from `start`, the module's run-time address.
    KernelModule { start: u64, release: Option<String> },
    /// Offsets are run-time addresses.
    GuestKernel,
    /// A snapshot's memory dump. Offsets are the file's, and byte `offset` lay at `address`.
    Dump { file: PathBuf, offset: FileOffset, address: u64 },
}

/// Finds binaries and keeps them, for all the recordings of a batch.
pub struct Binaries {
    search: SearchPaths,
}

impl Binaries {
    pub fn new(search: SearchPaths) -> Self {
        Self { search }
    }

    /// Never fails: a binary that is not found has no code. Equal requests give the same `Arc`.
    pub fn find(&self, wanted: &Wanted, companions: &Companions) -> Arc<Binary> {
        todo!()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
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
}

pub struct Segment {
    pub address: BinaryAddress,
    pub offset: FileOffset,
    pub size: u64,
    pub executable: bool,
}

pub struct Function {
    pub address: BinaryAddress,
    pub size: u64,
    pub is_plt: bool,
}

/// A row of `lines`, less its counts.
pub struct LineRange {
    pub addresses: Range<BinaryAddress>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// Innermost first.
    pub inlined: Vec<InlinedCall>,
    pub conditional_branches: Vec<BinaryAddress>,
}

pub struct InlinedCall {
    pub symbol: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

impl Binary {
    /// The file that holds the code.
    pub fn file(&self) -> Option<&Path> {
        todo!()
    }

    /// The code from a mapping's `offset` to the end of its segment; empty if there is none.
    pub fn code(&self, offset: FileOffset) -> &[u8] {
        todo!()
    }

    /// Is `Some` wherever `code` is not empty.
    pub fn address(&self, offset: FileOffset) -> Option<BinaryAddress> {
        todo!()
    }

    /// Where a program or its interpreter starts.
    pub fn entry(&self) -> Option<BinaryAddress> {
        todo!()
    }

    pub fn segments(&self) -> &[Segment] {
        todo!()
    }

    /// In order of address, none overlapping. Read on first use.
    pub fn functions(&self) -> &[Function] {
        todo!()
    }

    /// The index in `functions` of the one that holds `address`.
    pub fn function_at(&self, address: BinaryAddress) -> Option<u32> {
        todo!()
    }

    /// Demangled on first use.
    pub fn symbol(&self, function: u32) -> Option<&str> {
        todo!()
    }

    pub fn mangled(&self, function: u32) -> Option<&str> {
        todo!()
    }

    /// Visits the line table in order of address; no range crosses a function's end.
    pub fn lines(&self, visit: &mut dyn FnMut(&LineRange)) {
        todo!()
    }
}
