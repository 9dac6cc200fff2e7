//! A client of debuginfod, which serves files at `/buildid/ID/executable` and `/buildid/ID/debuginfo`.
//!
//! It shares its environment variables and its cache with elfutils' client, and so with gdb and perf.

mod http;
mod server;

use std::env;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::server::{Limits, Server};
use super::elf::Elf;
use super::{build_id, file};

/// An empty file in the cache says for this long that no server has it.
const MISS_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub enum Artifact {
    Executable,
    DebugInfo,
}

#[derive(Default)]
pub struct Debuginfod {
    servers: Vec<Server>,
    cache: PathBuf,
    limits: Limits,
}

impl Debuginfod {
    pub fn from_environment() -> Self {
        Self {
            servers: Server::list(&env::var("DEBUGINFOD_URLS").unwrap_or_default()),
            cache: cache_folder(),
            limits: Limits::from_environment(),
        }
    }

    pub fn is_enabled(&self) -> bool {
        !self.servers.is_empty()
    }

    /// What went wrong with each server that failed.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        self.servers.iter().filter_map(Server::failure)
    }

    /// The file in the cache, downloaded if need be.
    pub fn find(&self, id: &[u8], artifact: Artifact) -> Option<PathBuf> {
        let name = match artifact {
            Artifact::Executable => "executable",
            Artifact::DebugInfo => "debuginfo",
        };
        let spellings = build_id::spellings(id).into_iter();
        spellings.filter(|_| self.is_enabled()).find_map(|hex| {
            let path = self.cache.join(&hex).join(name);
            let is_there = match path.metadata() {
                Ok(file) if file.len() > 0 => true,
                Ok(miss)
                    if miss
                        .modified()
                        .is_ok_and(|time| time.elapsed().is_ok_and(|age| age < MISS_LIFETIME)) =>
                {
                    false
                }
                _ => self.download(id, &format!("buildid/{hex}/{name}"), &path),
            };
            is_there.then_some(path)
        })
    }

    /// Asks each server in turn, and says whether one had the file.
    fn download(&self, id: &[u8], resource: &str, path: &Path) -> bool {
        for server in self.servers.iter().filter(|server| server.is_up()) {
            match self.download_from(server, id, resource, path) {
                Ok(true) => return true,
                Ok(false) => {}
                Err(cause) => server.note_failure(cause),
            }
        }
        // A server that failed may have it next time.
        if self.failures().next().is_none() {
            _ = fs::remove_file(path);
            _ = File::create_new(path);
        }
        false
    }

    /// Only a whole file of the right build enters the cache.
    fn download_from(
        &self,
        server: &Server,
        id: &[u8],
        resource: &str,
        path: &Path,
    ) -> io::Result<bool> {
        let folder = path.parent().unwrap_or(&self.cache);
        let in_cache = |cause: io::Error| {
            let cache = self.cache.display();
            io::Error::other(format!(
                "cannot write in {cache}: {cause}. Set DEBUGINFOD_CACHE_PATH"
            ))
        };
        fs::create_dir_all(folder).map_err(in_cache)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder).map_err(in_cache)?;
        if !server.get(resource, self.limits, draft.as_file_mut())? {
            return Ok(false);
        }
        let own = Elf::parse(file::map(draft.path())?.0)
            .ok()
            .and_then(|elf| elf.build_id);
        if !own.is_some_and(|own| build_id::matches(id, &own)) {
            let cause = format!("its {resource} is not an ELF file with that build ID");
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        draft
            .persist(path)
            .map_err(|failed| in_cache(failed.error))?;
        Ok(true)
    }
}

fn cache_folder() -> PathBuf {
    let variable = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let home = env::home_dir().unwrap_or_else(env::temp_dir);
    let old_default = Some(home.join(".debuginfod_client_cache")).filter(|folder| folder.is_dir());
    variable("DEBUGINFOD_CACHE_PATH")
        .or(old_default)
        .unwrap_or_else(|| {
            let caches = variable("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache"));
            caches.join("debuginfod_client")
        })
}
