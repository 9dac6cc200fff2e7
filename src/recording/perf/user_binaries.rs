//! Says which binary a process's mapping holds, from its record and the build-ID table.

use rustc_hash::FxHashMap;

use super::side_band::Mapped;
use crate::address::FileOffset;
use crate::binary::{Role, Wanted};
use crate::perfdata::{CpuMode, Features};

pub const VDSO: &str = "[vdso]";
/// The table's name for the vDSO that a 64-bit kernel gives to 32-bit processes.
const COMPAT_VDSO: &str = "[vdso32]";

const MAX_BUILDS_AT_ONE_PATH: usize = 64;

pub struct UserBinaries<'a> {
    /// The distinct build IDs that the table has for each path.
    builds: FxHashMap<&'a str, Vec<Vec<u8>>>,
    kernel_release: Option<&'a str>,
    /// The kernel is a 32-bit one.
    narrow: bool,
}

impl<'a> UserBinaries<'a> {
    pub fn new(features: &'a Features, narrow: bool) -> Self {
        let mut builds = FxHashMap::<_, Vec<_>>::default();
        for entry in features
            .build_ids
            .iter()
            .filter(|entry| entry.mode != CpuMode::Foreign)
        {
            builds
                .entry(&*entry.path)
                .or_default()
                .push(entry.id.clone());
        }
        for ids in builds.values_mut() {
            ids.sort_unstable();
            ids.dedup();
            // Every inode at the path gets a copy of the list. One that is left out is a gap.
            ids.truncate(MAX_BUILDS_AT_ONE_PATH);
        }
        Self {
            builds,
            kernel_release: features.kernel_release.as_deref(),
            narrow,
        }
    }

    pub fn wanted(&self, mapped: &Mapped) -> Wanted {
        let (name, role) = self.role(mapped);
        let listed = self.builds.get(name).map_or(&[][..], Vec::as_slice);
        let (build_id, role) = match (&mapped.build_id, listed, role) {
            (Some(own), _, role) => (Some(own.clone()), role),
            (None, [only], role) => (Some(only.clone()), role),
            // As when two containers run different builds. The table does not say which is whose.
            (None, [_, _, ..], Role::User) => {
                let (builds, inode) = (listed.to_vec(), mapped.inode);
                (None, Role::OneOf { builds, inode })
            }
            (None, _, role) => (None, role),
        };
        Wanted {
            path: mapped.path.clone(),
            build_id,
            role,
        }
    }

    /// Also gives the binary's name in the table.
    fn role<'m>(&self, mapped: &'m Mapped) -> (&'m str, Role) {
        match &*mapped.path {
            VDSO => {
                // A 64-bit process gets its vDSO near the top of its address space.
                let is_64 = mapped.start > u32::MAX.into();
                let release = self.kernel_release.map(str::to_owned);
                let name = if is_64 || self.narrow {
                    VDSO
                } else {
                    COMPAT_VDSO
                };
                (name, Role::Vdso { is_64, release })
            }
            // Where simpleperf has found the library, the path is `app.apk!/library` and the offset
            // is the library's, as for any other file.
            path if path.ends_with(".apk") => {
                let offset = FileOffset(mapped.offset);
                (path, Role::InArchive { offset })
            }
            path => (path, Role::User),
        }
    }
}
