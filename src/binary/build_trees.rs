//! The files and folders of `--binaries`, indexed by build ID.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use walkdir::WalkDir;

use super::elf::Elf;
use super::{build_id, file};

#[derive(Default)]
pub struct BuildTrees {
    roots: Vec<PathBuf>,
    /// Made on first use.
    index: OnceLock<Index>,
}

/// Each list is in the order of the roots, and then of names.
#[derive(Default)]
struct Index {
    by_build_id: HashMap<Vec<u8>, Vec<PathBuf>>,
    /// Split DWARF, which has no build ID.
    by_name: HashMap<OsString, Vec<PathBuf>>,
}

impl BuildTrees {
    pub fn new(roots: &[PathBuf]) -> Self {
        Self {
            roots: roots.to_vec(),
            index: OnceLock::new(),
        }
    }

    /// The binaries and debug files of this build.
    pub fn with_build_id(&self, id: &[u8]) -> &[PathBuf] {
        (self.index().by_build_id.get(build_id::key(id))).map_or(&[], Vec::as_slice)
    }

    /// The `.dwo` or `.dwp` files of this name.
    pub fn split_dwarf(&self, name: &OsStr) -> &[PathBuf] {
        self.index().by_name.get(name).map_or(&[], Vec::as_slice)
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            // Bazel's and Nix's outputs are links. An entry that cannot be read is passed over.
            let walk = |root| WalkDir::new(root).follow_links(true).sort_by_file_name();
            let entries = self.roots.iter().flat_map(walk).flatten();
            for path in entries.map(walkdir::DirEntry::into_path) {
                if path
                    .extension()
                    .is_some_and(|end| end == "dwo" || end == "dwp")
                {
                    let name = path.file_name().unwrap_or_default().to_owned();
                    index.by_name.entry(name).or_default().push(path);
                } else if let Some(id) = build_id_of(&path) {
                    let key = build_id::key(&id).to_vec();
                    index.by_build_id.entry(key).or_default().push(path);
                }
            }
            index
        })
    }
}

/// Of all compressed files, only kernel modules are looked into.
fn build_id_of(path: &Path) -> Option<Vec<u8>> {
    let mut magic = [0; 4];
    file::open(path).ok()?.0.read_exact(&mut magic).ok()?;
    let is_packed_module = Path::new(path.file_stem()?).extension() == Some(OsStr::new("ko"));
    if magic != *b"\x7fELF" && !is_packed_module {
        return None;
    }
    Elf::parse(file::unpack(file::map(path).ok()?.0).ok()?)
        .ok()?
        .build_id
}
