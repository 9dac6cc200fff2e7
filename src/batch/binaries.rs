//! Whether code has turned up that a converted recording lacked.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::address::FileOffset;
use crate::binary::{Binaries, Companions, Role, Wanted};
use crate::dataset::Entry;
use crate::recording::Recording;
use crate::table::BinaryRow;

/// A binary for which a better file may yet be found, and what the conversion had.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct MissingBinary {
    build_id: Option<Vec<u8>>,
    #[serde(with = "StoredRole")]
    role: Role,
    had: BinaryRow,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Role")]
enum StoredRole {
    User,
    Vdso {
        is_64: bool,
        release: Option<String>,
    },
    OneOf {
        builds: Vec<Vec<u8>>,
        inode: Option<(u32, u32, u64)>,
    },
    InArchive {
        #[serde(with = "StoredOffset")]
        offset: FileOffset,
    },
    Kernel {
        anchor: Option<(String, u64)>,
        release: Option<String>,
    },
    KernelModule {
        start: u64,
        release: Option<String>,
    },
    Bpf {
        start: u64,
        len: u64,
    },
    GuestKernel,
    Dump {
        file: std::path::PathBuf,
        #[serde(with = "StoredOffset")]
        offset: FileOffset,
        address: u64,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "FileOffset")]
struct StoredOffset(u64);

fn same_build(recorded: &[u8], hex: &str) -> bool {
    let recorded: String = recorded.iter().map(|byte| format!("{byte:02x}")).collect();
    // perf pads a short build ID with zeros, and cuts a long one.
    recorded.starts_with(hex) || hex.starts_with(&recorded)
}

/// Pairs what `recording` wants with the `rows` that the dataset has of it.
pub fn missing(recording: &Recording, entry: &Entry, rows: &[BinaryRow]) -> Vec<MissingBinary> {
    let mut by_name = FxHashMap::<&str, Vec<_>>::default();
    for row in rows {
        by_name.entry(&row.dso).or_default().push(row);
    }
    let binary = |wanted: &Wanted| {
        let id = wanted
            .build_id
            .as_deref()
            .filter(|id| id.iter().any(|&byte| byte != 0));
        let is_its_row = |row: &&&BinaryRow| match (id, &row.build_id) {
            (Some(id), Some(hex)) => same_build(id, hex),
            (Some(_), None) => false,
            (None, hex) => !row.verified && (row.found || hex.is_none()),
        };
        let mut own = by_name.get(&*wanted.path)?.iter().filter(is_its_row);
        let had = own.clone().find(|row| row.found).or_else(|| own.next())?;
        // An unverified file may be the wrong one, and a kernel's image may lack its patches.
        let is_doubtful = (!had.verified || had.kernel) && entry.totals.gaps > 0;
        (!had.found || is_doubtful).then(|| MissingBinary {
            build_id: wanted.build_id.clone(),
            role: wanted.role.clone(),
            had: (*had).clone(),
        })
    };
    recording.binaries.iter().filter_map(binary).collect()
}

impl MissingBinary {
    /// With `other_files`, a doubtful file's replacement counts too, and not only a missing one's.
    pub fn is_found(
        &self,
        binaries: &Binaries,
        companions: &Companions,
        other_files: bool,
    ) -> bool {
        let wanted = Wanted {
            path: self.had.dso.as_str().into(),
            build_id: self.build_id.clone(),
            role: self.role.clone(),
        };
        let now = BinaryRow::of(&binaries.find(&wanted, companions));
        if !now.found {
            return false;
        }
        let is_another_file = match (&self.role, &now.build_id) {
            // A dump is part of its snapshot, wherever that has moved.
            (Role::Dump { .. }, _) => false,
            (_, Some(_)) if !now.kernel => now.build_id != self.had.build_id,
            _ => now.path != self.had.path,
        };
        !self.had.found || other_files && is_another_file
    }
}
