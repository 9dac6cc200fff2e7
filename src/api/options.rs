//! The options of the library, named as on the command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::coresight::Register;
use crate::dataset::Label;
use crate::error::Result;
use crate::pipeline::Engine;
use crate::recording::ElfAt;
use crate::settings::Settings;

/// How to convert. Each method is the command's option of the same name, and the default is the
/// command's.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    settings: Settings,
    jobs: Option<NonZeroUsize>,
    pub(super) force: bool,
    pub(super) labels: Vec<Label>,
}

impl Options {
    /// Which rows `branches` and `instructions` get, in perf's syntax, such as `bi1000il16`.
    ///
    /// # Errors
    /// If `spec` has a letter or a number that is not supported.
    pub fn itrace(mut self, spec: &str) -> Result<Self> {
        self.settings.itrace = spec.parse()?;
        Ok(self)
    }

    /// Keeps only these CPUs, such as `0,2-4`.
    ///
    /// # Errors
    /// If `list` is not a list of numbers and ranges.
    pub fn cpu(mut self, list: &str) -> Result<Self> {
        self.settings.filter.cpus = Some(list.parse()?);
        Ok(self)
    }

    /// Keeps only these processes.
    ///
    /// # Errors
    /// If `list` is not a list of numbers and ranges.
    pub fn pid(mut self, list: &str) -> Result<Self> {
        self.settings.filter.pids = Some(list.parse()?);
        Ok(self)
    }

    /// Keeps only these threads.
    ///
    /// # Errors
    /// If `list` is not a list of numbers and ranges.
    pub fn tid(mut self, list: &str) -> Result<Self> {
        self.settings.filter.tids = Some(list.parse()?);
        Ok(self)
    }

    /// Keeps only this time: `START,STOP` in seconds, or shares such as `10%/2`.
    ///
    /// # Errors
    /// If `range` is neither.
    pub fn time(mut self, range: &str) -> Result<Self> {
        self.settings.filter.times = Some(range.parse()?);
        Ok(self)
    }

    /// Looks for binaries below this folder, at their recorded paths. Each call adds one.
    pub fn symfs(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.search.symfs.push(folder.into());
        self
    }

    /// Looks for binaries and debug files by build ID: in this folder at any depth, or in this file.
    /// Each call adds one.
    pub fn binaries(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.search.binaries.push(path.into());
        self
    }

    /// perf's build-ID cache, instead of `~/.debug`.
    pub fn buildid_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.search.buildid_dir = Some(folder.into());
        self
    }

    /// The kernel's image.
    pub fn vmlinux(mut self, file: impl Into<PathBuf>) -> Self {
        self.settings.search.vmlinux = Some(file.into());
        self
    }

    /// A copy of the recorded machine's `/proc/kallsyms`.
    pub fn kallsyms(mut self, file: impl Into<PathBuf>) -> Self {
        self.settings.search.kallsyms = Some(file.into());
        self
    }

    /// The image of the kernel that guests ran.
    pub fn guestvmlinux(mut self, file: impl Into<PathBuf>) -> Self {
        self.settings.search.guest_vmlinux = Some(file.into());
        self
    }

    /// The inputs are bare trace buffers of this protocol: `etm4`, `ete`, `etm3` or `ptm`.
    ///
    /// # Errors
    /// If `protocol` is none of those.
    pub fn raw(mut self, protocol: &str) -> Result<Self> {
        self.settings.given.raw = Some(protocol.parse()?);
        Ok(self)
    }

    /// Code of a bare buffer or a snapshot, and where its first segment was loaded; `None` is where
    /// it was linked. Each call adds one.
    pub fn elf(mut self, file: impl Into<PathBuf>, address: Option<u64>) -> Self {
        let file = file.into();
        self.settings.given.elves.push(ElfAt { file, address });
        self
    }

    /// A register of the trace units of a bare buffer or a snapshot, such as `TRCIDR8`.
    ///
    /// # Errors
    /// If decoding needs no register of that name.
    pub fn register(mut self, name: &str, value: u32) -> Result<Self> {
        (self.settings.given.registers).insert(Register::new(name, value)?);
        Ok(self)
    }

    /// The offset at which a ring that wrapped ends.
    pub fn write_pointer(mut self, offset: u64) -> Self {
        self.settings.given.write_pointer = Some(offset);
        self
    }

    /// Leaves `branches` and `instructions` empty; every other table is whole.
    pub fn summary_only(mut self, on: bool) -> Self {
        self.settings.summary_only = on;
        self
    }

    /// Fills `calls`.
    pub fn calls(mut self, on: bool) -> Self {
        self.settings.calls = on;
        self
    }

    /// Fills the time and cycle columns of `stacks`.
    pub fn durations(mut self, on: bool) -> Self {
        self.settings.durations = on;
        self
    }

    /// Carries on, as perf does, where the trace contradicts the binary.
    pub fn trust_code(mut self, on: bool) -> Self {
        self.settings.trust_code = on;
        self
    }

    /// Labels the recordings that [`convert`](crate::convert) is given. An empty value removes the key.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let (key, value) = (key.into(), value.into());
        self.labels.push(Label { key, value });
        self
    }

    /// Converts even the recordings that the dataset already has, whatever that loses.
    pub fn force(mut self, on: bool) -> Self {
        self.force = on;
        self
    }

    /// The most busy threads; 0 is all cores, the default.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.jobs = NonZeroUsize::new(jobs);
        self
    }

    pub(super) fn engine(&self) -> Engine {
        Engine::new(self.settings.clone(), self.jobs)
    }
}
