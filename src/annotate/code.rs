//! Finds the bytes of a binary that a dataset names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::listing::FunctionId;
use crate::address::{BinaryAddress, FileOffset};
use crate::binary::{Binaries, Binary, Companions, Modes, Role, SearchPaths, Status, Wanted};
use crate::dataset::read::{Dataset, Row};
use crate::error::Result;
use crate::schema::Table;

const KERNEL: &str = "[kernel.kallsyms]";
const GUEST_KERNEL: &str = "[guest.kernel.kallsyms]";

/// `dso` and `build_id`.
type Build = (String, Option<String>);

pub struct Finder {
    /// Looks where the user says, as `convert` does.
    searched: Binaries,
    /// Looks at a given path, which `--symfs` would rule out.
    in_place: Binaries,
    origins: BTreeMap<Build, BTreeSet<Origin>>,
    loaded: BTreeMap<(Build, Origin, Way), Result<Rc<Code>, String>>,
}

/// Where one conversion took a binary from.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Origin {
    path: Option<PathBuf>,
    is_kernel: bool,
    /// If not, the dataset's addresses are those of a copy of memory.
    is_elf: bool,
    /// Its first run-time address, length and file offset, if loading it needs them.
    mapping: (u64, u64, u64),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    InPlace,
    Searched,
}

pub struct Code {
    binary: Arc<Binary>,
    pub modes: Option<Modes>,
    origin: Origin,
}

/// How many of a function's blocks are not in the code as they ran.
pub struct Misfits {
    pub blocks: usize,
    pub of: usize,
}

impl Finder {
    pub fn read(dataset: &Dataset, functions: &[FunctionId], search: &SearchPaths) -> Result<Self> {
        let builds = functions
            .iter()
            .map(|it| (it.dso.clone(), it.build_id.clone()));
        let mut origins = BTreeMap::from_iter(builds.map(|build| (build, BTreeSet::new())));
        let build = |row: &Row| {
            let build_id = row.text("build_id").map(str::to_owned);
            (row.text("dso").unwrap_or_default().to_owned(), build_id)
        };
        for recording in dataset.chunks(1) {
            let mut own = BTreeMap::new();
            let columns = ["dso", "build_id", "path", "kernel", "segments"];
            recording.scan(Table::Binaries, &columns, |row| {
                let origin = Origin {
                    path: row.text("path").map(PathBuf::from),
                    is_kernel: row.flag("kernel") == Some(true),
                    is_elf: row.list("segments").next().is_some(),
                    ..Origin::default()
                };
                own.extend(
                    origins
                        .contains_key(&build(row))
                        .then(|| (build(row), origin)),
                );
                Ok(())
            })?;
            let columns = ["dso", "build_id", "start_ip", "end_ip", "file_offset"];
            recording.scan(Table::Mappings, &columns, |row| {
                let (build, number) = (build(row), |column| row.uint(column).unwrap_or(0));
                if let Some(origin) = own.get_mut(&build)
                    && (origin.is_kernel || !origin.is_elf || build.0.ends_with(".apk"))
                    && origin.mapping == (0, 0, 0)
                {
                    let length = number("end_ip").wrapping_sub(number("start_ip"));
                    origin.mapping = (number("start_ip"), length, number("file_offset"));
                }
                Ok(())
            })?;
            for (build, origin) in own {
                origins.entry(build).or_default().insert(origin);
            }
        }
        Ok(Self {
            searched: Binaries::new(search.clone()),
            in_place: Binaries::new(SearchPaths::default()),
            origins,
            loaded: BTreeMap::new(),
        })
    }

    /// The first of the files with the function's build ID that has the code which ran. Those that
    /// `convert` used come first. The error gives the cause and the remedy.
    pub fn find(
        &mut self,
        function: &FunctionId,
        misfits: impl Fn(&Code) -> Misfits,
    ) -> Result<Rc<Code>, String> {
        let build = (function.dso.clone(), function.build_id.clone());
        let mut problem = format!("the dataset has no binary {}", function.dso);
        let mut is_telling = false;
        for way in [Way::InPlace, Way::Searched] {
            for origin in self.origins.get(&build).into_iter().flatten() {
                let binaries = match way {
                    Way::InPlace if !origin.path.as_deref().is_some_and(Path::is_file) => continue,
                    Way::InPlace if origin.kcore_dir().is_none() => &self.in_place,
                    _ => &self.searched,
                };
                let loaded = (self.loaded.entry((build.clone(), origin.clone(), way)))
                    .or_insert_with(|| Code::load(binaries, &build, origin, way));
                let found = loaded
                    .clone()
                    .and_then(|code| code.check(misfits(&code)).map(|()| code));
                match found {
                    Ok(code) => return Ok(code),
                    // That a file has changed says more than that no other was found.
                    Err(cause) if !is_telling => problem = cause,
                    Err(_) => {}
                }
                is_telling = way == Way::InPlace || is_telling;
            }
        }
        Err(problem)
    }
}

impl Origin {
    fn kcore_dir(&self) -> Option<&Path> {
        let path = self.path.as_deref()?;
        path.parent()
            .filter(|_| self.is_kernel && path.ends_with("kcore"))
    }

    /// A dataset may name any file, and a page shows its bytes. So a file that is no Arm ELF file is
    /// read only from a snapshot's folder.
    fn is_dump(&self) -> bool {
        let real = self
            .path
            .as_deref()
            .and_then(|path| path.canonicalize().ok());
        let mut folders = real.iter().flat_map(|path| path.ancestors());
        !self.is_elf && folders.any(|folder| folder.join("snapshot.ini").is_file())
    }

    /// What `convert` asked for or, in place, a request that leads to the file that it found.
    fn wanted(&self, (dso, build_id): &Build, way: Way) -> Wanted {
        let (start, len, offset) = self.mapping;
        let offset = FileOffset(offset);
        let file = self
            .path
            .as_deref()
            .and_then(|path| std::path::absolute(path).ok());
        let is_file = way == Way::InPlace && self.kcore_dir().is_none();
        let role = match dso.as_str() {
            dso if dso.ends_with(".apk") => Role::InArchive { offset },
            _ if is_file && self.is_dump() => Role::Dump {
                file: file.clone().unwrap_or_default(),
                offset,
                address: start,
            },
            _ if is_file || !self.is_kernel => Role::User,
            KERNEL => Role::Kernel {
                anchor: None,
                release: None,
            },
            GUEST_KERNEL => Role::GuestKernel,
            dso if dso.starts_with("bpf_") => Role::Bpf { start, len },
            _ => Role::KernelModule {
                start,
                release: None,
                has_no_cortex_a53: false,
            },
        };
        let in_archive = dso.find("!/").map_or("", |at| &dso[at..]);
        let byte = |digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        Wanted {
            path: match file.filter(|_| is_file) {
                Some(file) => format!("{}{in_archive}", file.display()).into(),
                None => dso.as_str().into(),
            },
            build_id: (build_id.as_ref())
                .and_then(|id| id.as_bytes().chunks(2).map(byte).collect()),
            role,
        }
    }
}

impl Code {
    fn load(
        binaries: &Binaries,
        build: &Build,
        origin: &Origin,
        way: Way,
    ) -> Result<Rc<Self>, String> {
        let kcore_dir = origin.kcore_dir().filter(|_| way == Way::InPlace);
        let companions = Companions {
            kcore_dir: kcore_dir.map(Path::to_owned),
            ..Companions::default()
        };
        let binary = binaries.find(&origin.wanted(build, way), &companions);
        match &binary.status {
            Status::Missing(cause) | Status::Wrong(cause) => Err(cause.clone()),
            Status::Found { .. } => Ok(Rc::new(Self {
                modes: binary.modes(),
                binary,
                origin: origin.clone(),
            })),
        }
    }

    /// From `address` to the end of its segment; empty if there is none.
    pub fn at(&self, address: u64) -> &[u8] {
        let offset = match self.origin.is_kernel && !self.origin.is_elf {
            true => Some(FileOffset(address)),
            false => self.binary.offset(BinaryAddress(address)),
        };
        offset.map_or(&[], |offset| self.binary.code(offset))
    }

    pub fn is_kernel(&self) -> bool {
        self.origin.is_kernel
    }

    fn is_kcore(&self) -> bool {
        self.is_kernel()
            && self
                .binary
                .file()
                .is_some_and(|file| file.ends_with("kcore"))
    }

    pub fn caveat(&self) -> Option<String> {
        let file = self.binary.file()?;
        let caveat = match self.binary.status {
            _ if self.is_kcore() => return None,
            _ if self.is_kernel() => "the kernel patches its own code, and these are the bytes of",
            Status::Found { verified: false } => "no build ID vouches for the bytes of",
            _ => return None,
        };
        Some(format!("{caveat} {}", file.display()))
    }

    fn check(&self, misfits: Misfits) -> Result<(), String> {
        let is_verified = self.binary.status == Status::Found { verified: true };
        // A kernel may patch a branch after its memory was copied.
        let allowed = if self.is_kernel() { misfits.of / 2 } else { 0 };
        if is_verified && self.origin.is_elf && !self.is_kcore() || misfits.blocks <= allowed {
            return Ok(());
        }
        let file = self.binary.file().unwrap_or(Path::new("")).display();
        Err(match self.is_kernel() {
            true => format!(
                "{file} does not have the code that ran at the dataset's addresses. Give the \
                 --vmlinux and --buildid-dir that convert had, and keep the recording's kcore_dir"
            ),
            false => {
                format!("{file} is not the code that ran. Give the file that did with --symfs")
            }
        })
    }
}
