//! Finds the separate files that hold a binary's symbols and DWARF.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::debuginfod::Artifact;
use super::elf::{Elf, until_nul};
use super::file::below;
use super::search::{Found, Search, by_build_id};
use super::{build_id, dwarf, file};

impl Search<'_> {
    /// The first file of the same build that has DWARF, else the first that adds symbols.
    pub fn debug_file(&self, binary: &Found) -> Option<Found> {
        let has_symbols = |elf: &Elf| elf.section(".symtab").is_some();
        if dwarf::is_in(&binary.elf) && has_symbols(&binary.elf) {
            return None;
        }
        let link = debug_link(&binary.elf);
        let is_same_build = |other: &Found| match (&binary.elf.build_id, link) {
            (Some(id), _) => other.elf.build_id.as_ref() == Some(id),
            (None, Some((_, checksum))) => crc32(&other.elf.data) == checksum,
            (None, None) => false,
        };
        let places = self.debug_places(binary, link.map(|(name, _)| name));
        let needs_dwarf = !dwarf::is_in(&binary.elf);
        let id = binary.elf.build_id.as_deref().filter(|_| needs_dwarf);
        let others = (places.into_iter().chain(self.download_debug_file(id)))
            .filter(|path| *path != binary.path);
        let mut with_symbols = None;
        for other in others.filter_map(|path| read(&path)).filter(is_same_build) {
            if dwarf::is_in(&other.elf) {
                return Some(other);
            }
            if has_symbols(&other.elf) && !has_symbols(&binary.elf) {
                with_symbols.get_or_insert(other);
            }
        }
        with_symbols
    }

    /// The file that `.gnu_debugaltlink` names: a path, then a build ID.
    pub fn supplement(&self, debug: &Found) -> Option<Found> {
        let link = debug.elf.contents(debug.elf.section(".gnu_debugaltlink")?);
        let name = until_nul(link);
        let id = link.get(name.len() + 1..)?;
        let name = Path::new(OsStr::from_bytes(name));
        let mut places = self.debug_places_by_id(Some(id));
        places.extend(self.roots().into_iter().map(|root| below(root, name)));
        places.push(debug.path.with_file_name(name));
        let places = places.into_iter().chain(self.download_debug_file(Some(id)));
        let mut files = places.filter_map(|path| read(&path));
        files.find(|file| file.elf.build_id.as_deref() == Some(id))
    }

    /// Asks debuginfod only if the iterator is used.
    fn download_debug_file(&self, id: Option<&[u8]>) -> impl Iterator<Item = PathBuf> {
        (id.into_iter()).filter_map(|id| self.sources.debuginfod.find(id, Artifact::DebugInfo))
    }

    fn debug_places(&self, binary: &Found, link: Option<&Path>) -> Vec<PathBuf> {
        let mut places = self.debug_places_by_id(binary.elf.build_id.as_deref());
        for root in self.roots() {
            let installed = below(root, &*self.wanted.path);
            let packaged = below(&root.join("usr/lib/debug"), &*self.wanted.path);
            if let Some(name) = link {
                let hidden = Path::new(".debug").join(name);
                for beside in [&binary.path, &installed] {
                    places.extend([beside.with_file_name(name), beside.with_file_name(&hidden)]);
                }
                places.push(packaged.with_file_name(name));
            }
            places.extend([binary.path.clone(), packaged.clone()].map(with_debug_suffix));
            places.extend([packaged, installed]);
        }
        places
    }

    fn debug_places_by_id(&self, id: Option<&[u8]>) -> Vec<PathBuf> {
        let mut places = self.in_build_trees(id).to_vec();
        places.extend(self.in_caches(id, &["debug", "elf"]));
        if let Some(hex) = id.filter(|id| !id.is_empty()).map(build_id::hex) {
            let packaged = self
                .roots()
                .into_iter()
                .map(|root| root.join("usr/lib/debug"));
            let given = self.paths.symfs.iter().chain(&self.paths.buildid_dir);
            let folders = packaged.chain(given.cloned());
            places.extend(folders.map(|folder| with_debug_suffix(by_build_id(&folder, &hex))));
        }
        places
    }
}

fn read(path: &Path) -> Option<Found> {
    let (data, identity) = file::map(path).ok()?;
    Some(Found::new(path, Elf::parse(data).ok()?, identity))
}

/// `.gnu_debuglink` is a file name, padding to four bytes, and that file's checksum.
fn debug_link(elf: &Elf) -> Option<(&Path, u32)> {
    let link = elf.contents(elf.section(".gnu_debuglink")?);
    let name = until_nul(link);
    let checksum = file::u32_at(link, (name.len() as u64 + 1).next_multiple_of(4))?;
    Some((Path::new(OsStr::from_bytes(name)), checksum))
}

fn crc32(data: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(data);
    crc.sum()
}

fn with_debug_suffix(mut path: PathBuf) -> PathBuf {
    path.as_mut_os_string().push(".debug");
    path
}
