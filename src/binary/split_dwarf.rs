//! Finds the units that `-gsplit-dwarf` moved out of a binary, to `.dwo` files or a `.dwp` package.
//!
//! The binary keeps each unit's line table and a skeleton, whose ID the split unit must have.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use gimli::{DwarfPackageSections, DwarfSections, EndianSlice, LittleEndian};

use super::build_trees::BuildTrees;
use super::dwarf::{self, Dwarf, Reader, Unit, reader};
use super::elf::Elf;
use super::file::{self, FileIdentity, below};

/// Where a binary's split DWARF may be.
#[derive(Default)]
pub struct SplitPlaces {
    /// The binary, wherever it is or may have been, and its debug file.
    pub neighbours: Vec<PathBuf>,
    /// The folders of `--symfs`.
    pub roots: Vec<PathBuf>,
    pub trees: Arc<BuildTrees>,
}

impl SplitPlaces {
    /// Those of the files that `elf` may need, so that a later conversion notices a new one.
    pub fn identities(&self, elf: &Elf) -> Vec<FileIdentity> {
        // `-gsplit-dwarf` makes the first, which a linker may turn into the second. Without them,
        // the DWARF need not be unpacked here.
        if elf
            .section(".debug_gnu_pubnames")
            .or(elf.section(".gdb_index"))
            .is_none()
        {
            return Vec::new();
        }
        let (sections, mut paths) = (dwarf::load(elf), self.packages());
        let parent = sections.borrow(reader);
        let mut headers = parent.units();
        while let Ok(Some(header)) = headers.next() {
            let skeleton = parent.unit(header).into_iter();
            paths.extend(skeleton.flat_map(|skeleton| self.dwo_files(&parent, &skeleton)));
        }
        paths
            .iter()
            .filter_map(|path| Some(file::open(path).ok()?.1))
            .collect()
    }

    fn packages(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for binary in &self.neighbours {
            let mut beside = binary.clone();
            beside.as_mut_os_string().push(".dwp");
            paths.extend_from_slice(
                self.trees
                    .split_dwarf(beside.file_name().unwrap_or_default()),
            );
            paths.push(beside);
        }
        paths.sort();
        paths.dedup();
        paths
    }

    fn dwo_files(&self, parent: &Dwarf<'_>, skeleton: &Unit<'_>) -> Vec<PathBuf> {
        let path = |text: Reader<'_>| PathBuf::from(OsStr::from_bytes(text.slice()));
        let name = skeleton.dwo_name().ok().flatten();
        let Some(name) = name
            .and_then(|name| parent.attr_string(skeleton, name).ok())
            .map(path)
        else {
            return Vec::new();
        };
        let as_built = skeleton.comp_dir.map(path).unwrap_or_default().join(&name);
        let file_name = name.file_name().unwrap_or_default();
        let SplitPlaces {
            neighbours,
            roots,
            trees,
        } = self;
        let mut places = Vec::from_iter(roots.iter().map(|root| below(root, &as_built)));
        places.push(as_built);
        for binary in neighbours {
            places.extend([
                binary.with_file_name(&name),
                binary.with_file_name(file_name),
            ]);
        }
        places.extend_from_slice(trees.split_dwarf(file_name));
        places
    }
}

pub struct SplitFiles<'a> {
    places: &'a SplitPlaces,
    packages: Vec<DwarfPackageSections<Bytes>>,
}

impl<'a> SplitFiles<'a> {
    pub fn open(places: &'a SplitPlaces) -> Self {
        let load = |path: &PathBuf| {
            let elf = read(path)?;
            DwarfPackageSections::load(|id| Ok::<_, gimli::Error>(dwarf::split_section(&elf, id)))
                .ok()
        };
        Self {
            places,
            packages: places.packages().iter().filter_map(load).collect(),
        }
    }

    /// Offers `take` each file's DWARF that may hold the unit of `skeleton`, until it accepts one.
    pub fn offer<T>(
        &self,
        parent: &Dwarf<'_>,
        skeleton: &Unit<'_>,
        mut take: impl FnMut(&Dwarf<'_>) -> Option<T>,
    ) -> Option<T> {
        let id = skeleton.dwo_id?;
        let in_package = self.packages.iter().find_map(|sections| {
            let package = sections.borrow(reader, EndianSlice::new(&[], LittleEndian));
            take(&package.ok()?.find_cu(id, parent).ok()??)
        });
        in_package.or_else(|| {
            let paths = self.places.dwo_files(parent, skeleton);
            paths.iter().find_map(|path| {
                let elf = read(path)?;
                let load = |id| Ok::<_, std::convert::Infallible>(dwarf::split_section(&elf, id));
                let Ok(sections) = DwarfSections::load(load);
                let mut split = sections.borrow(reader);
                split.make_dwo(parent);
                take(&split)
            })
        })
    }
}

fn read(path: &Path) -> Option<Elf> {
    Elf::parse(file::map(path).ok()?.0).ok()
}
