//! What a search for a binary starts from, and how it can end.

use std::path::PathBuf;
use std::sync::Arc;

use crate::address::FileOffset;

/// Where the user says that code is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SearchPaths {
    /// Copies of the traced machine's root folder.
    pub symfs: Vec<PathBuf>,
    /// Files, and folders to search at any depth, for matching build IDs.
    pub binaries: Vec<PathBuf>,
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
    /// The kernel's image, as `--elf` or a snapshot names it.
    pub vmlinux: Option<PathBuf>,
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
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Role {
    /// A program, a library, a `jitted-*.so`, or memory with no file such as `//anon`.
    /// Offsets are the file's.
    User,
    /// The kernel's library in a process of 64 or 32 bits. Offsets are the file's.
    Vdso {
        is_64: bool,
        release: Option<String>,
    },
    /// As `User`, where the recording has several `builds` at the path. `inode` is the mapped
    /// file's device, as major and minor, and inode.
    OneOf {
        builds: Vec<Vec<u8>>,
        inode: Option<(u32, u32, u64)>,
    },
    /// A library stored in an APK. Offsets are the APK's, and `offset` is one in the library.
    InArchive { offset: FileOffset },
    /// Offsets are run-time addresses. `anchor` is a symbol and where it was, which undoes KASLR.
    Kernel {
        anchor: Option<(String, u64)>,
        release: Option<String>,
    },
    /// Offsets count from `start`, the module's run-time address.
    KernelModule {
        start: u64,
        release: Option<String>,
        /// An erratum of that CPU changes how the kernel lays a module out.
        #[serde(default)]
        has_no_cortex_a53: bool,
    },
    /// Code that the kernel compiled, named by `path`. Offsets count from `start`.
    Bpf { start: u64, len: u64 },
    /// Offsets are run-time addresses.
    GuestKernel,
    /// An ELF file that `--elf` or a snapshot names. Offsets are the file's.
    Named { file: PathBuf },
    /// A snapshot's memory dump. Offsets are the file's, and byte `offset` lay at `address`.
    Dump {
        file: PathBuf,
        offset: FileOffset,
        address: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    /// `verified` if the recording names a build ID and the file has it, or if the code is from
    /// the recording's own copy of the kernel's memory.
    Found { verified: bool },
    /// The text gives the cause and the remedy.
    Missing(String),
    /// Only files with another build ID were found.
    Wrong(String),
}
