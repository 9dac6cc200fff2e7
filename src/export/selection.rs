//! Which binaries an export covers.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::File;
use std::path::Path;

use object::Object;
use rustc_hash::FxHashMap;

use super::Request;
use crate::address::{BinaryAddress, FileOffset};
use crate::binary::Segment;
use crate::dataset::read::Row;
use crate::error::{Error, Result};
use crate::schema::Table;

/// Fewer digits than these are more likely a name than the start of a build ID.
const SHORTEST_BUILD_ID: usize = 8;
const MAX_LISTED: usize = 20;
pub const KERNEL: &str = "[kernel.kallsyms]";

/// The rows of `binaries` that share a build ID or, where there is none, a path.
#[derive(Default)]
pub struct Binary {
    /// The first path under which it was recorded.
    pub dso: String,
    pub build_id: Option<String>,
    pub kernel: bool,
    /// In the order of their addresses. None if any recording ran it from a copy of memory, such as
    /// a lone `kcore`, since that one's addresses are not the file's.
    pub segments: Vec<Segment>,
    pub ran_from_memory: bool,
    pub instructions: u64,
    pub found: bool,
    /// Every path under which it was recorded or found.
    pub paths: Vec<String>,
}

/// The binaries that ran and match `--binary`, busiest first. There is at least one.
pub struct Selection {
    binaries: Vec<Binary>,
    by_build_id: FxHashMap<String, usize>,
    by_path: FxHashMap<String, usize>,
}

impl Selection {
    /// Without `--binary`, every binary that ran.
    pub fn new(request: &Request<'_>) -> Result<Self> {
        let all = read_binaries(request)?;
        let matched = match request.binary {
            Some(wanted) => matches(&all, wanted),
            None => vec![true; all.len()],
        };
        let matching = || all.iter().zip(&matched).filter(|pair| *pair.1);
        if !matching().any(|(binary, _)| binary.instructions > 0) {
            let matching: Vec<_> = matching().map(|(binary, _)| binary).collect();
            return Err(nothing_ran(request, &all, &matching));
        }

        let mut selection = Self {
            binaries: Vec::new(),
            by_build_id: FxHashMap::default(),
            by_path: FxHashMap::default(),
        };
        for (binary, matched) in all.into_iter().zip(matched) {
            if matched && binary.instructions > 0 {
                let index = selection.binaries.len();
                match &binary.build_id {
                    Some(id) => selection.by_build_id.insert(unpadded(id).into(), index),
                    None => selection.by_path.insert(binary.dso.clone(), index),
                };
                selection.binaries.push(binary);
            }
        }
        Ok(selection)
    }

    /// For a format that describes one binary: the selection holds exactly one.
    pub fn single(request: &Request<'_>) -> Result<Self> {
        let selection = Self::new(request)?;
        let cause = match (selection.binaries.len(), request.binary) {
            (1, _) => return Ok(selection),
            (count, None) => format!("{count} ran"),
            (count, Some(wanted)) => format!("{count} match {wanted:?}"),
        };
        let message = format!(
            "this format describes one binary, and {cause}. \
             Choose one with --binary, by path or build ID:{}",
            Listing(&selection.binaries)
        );
        Err(Error::input(request.dataset.location(), message))
    }

    pub fn binaries(&self) -> &[Binary] {
        &self.binaries
    }

    /// The place in [`Self::binaries`] of the binary that a row's `dso` and `build_id` name.
    pub fn position(&self, dso: Option<&str>, build_id: Option<&str>) -> Option<usize> {
        match build_id {
            Some(id) => self.by_build_id.get(unpadded(id)).copied(),
            None => self.by_path.get(dso?).copied(),
        }
    }

    pub fn contains(&self, dso: Option<&str>, build_id: Option<&str>) -> bool {
        self.position(dso, build_id).is_some()
    }
}

impl Binary {
    pub fn file_offset(&self, address: BinaryAddress) -> Option<u64> {
        let above = (self.segments).partition_point(|segment| segment.address <= address);
        self.segments[..above].iter().rev().find_map(|segment| {
            let distance = Some(address.0 - segment.address.0).filter(|&d| d < segment.size)?;
            segment.offset.0.checked_add(distance)
        })
    }

    fn add(&mut self, row: &Row<'_>) {
        if self.paths.is_empty() {
            self.dso = row.text("dso").unwrap_or_default().into();
            self.build_id = row.text("build_id").map(String::from);
        }
        let paths = [row.text("dso"), row.text("path")];
        self.paths
            .extend(paths.into_iter().flatten().map(String::from));
        self.found |= row.flag("found") == Some(true);
        self.kernel |= row.flag("kernel") == Some(true);
        let instructions = row.uint("instructions").unwrap_or(0);
        self.instructions = self.instructions.saturating_add(instructions);
        self.ran_from_memory |= instructions > 0 && row.list("segments").next().is_none();
        if self.ran_from_memory {
            self.segments.clear();
        } else if self.segments.is_empty() {
            self.segments = row.list("segments").filter_map(segment).collect();
            self.segments.sort_by_key(|segment| segment.address);
        }
    }

    fn is_named(&self, wanted: &str) -> bool {
        // `ends_with` compares whole components, so `sort` is not `/bin/qsort`.
        let relative = Path::new(wanted.trim_start_matches("./"));
        let is_path = |path: &String| Path::new(path).ends_with(relative);
        // A kernel whose code came from `kcore` has no path of that name.
        let is_kernel = self.dso == KERNEL && relative == Path::new("vmlinux");
        !wanted.is_empty() && self.paths.iter().any(is_path) || is_kernel
    }

    fn has_build_id(&self, wanted: &str) -> bool {
        self.build_id.as_deref().is_some_and(|id| {
            wanted.len() >= SHORTEST_BUILD_ID
                && (id.starts_with(wanted) || unpadded(id) == unpadded(wanted))
        })
    }
}

fn segment(row: Row<'_>) -> Option<Segment> {
    Some(Segment {
        address: BinaryAddress(row.uint("address")?),
        offset: FileOffset(row.uint("file_offset")?),
        size: row.uint("size")?,
        executable: row.flag("executable")?,
    })
}

/// Some recorders pad a short build ID with zeros, and others do not.
fn unpadded(build_id: &str) -> &str {
    build_id.trim_end_matches('0')
}

fn read_binaries(request: &Request<'_>) -> Result<Vec<Binary>> {
    const COLUMNS: &[&str] = &[
        "dso",
        "build_id",
        "found",
        "path",
        "kernel",
        "segments",
        "instructions",
    ];
    let mut merged = BTreeMap::<_, Binary>::new();
    request.dataset.scan(Table::Binaries, COLUMNS, |row| {
        let build_id = row.text("build_id").map(unpadded);
        let path = row.text("dso").filter(|_| build_id.is_none());
        let key = (build_id.map(String::from), path.map(String::from));
        merged.entry(key).or_default().add(row);
        Ok(())
    })?;
    let mut binaries: Vec<_> = merged.into_values().collect();
    binaries.sort_by(|a, b| (b.instructions, &a.dso).cmp(&(a.instructions, &b.dso)));
    Ok(binaries)
}

/// Which binaries `wanted` means. A file's own build ID says more than its name, which several
/// builds may share; a file of another build is not the binary that was recorded under its name.
fn matches(all: &[Binary], wanted: &str) -> Vec<bool> {
    let test = |test: &dyn Fn(&Binary) -> bool| all.iter().map(test).collect::<Vec<_>>();
    let copy = wanted.contains('/').then(|| build_id_of(wanted)).flatten();
    let attempts = [
        test(&|binary| copy.as_deref().is_some_and(|id| binary.has_build_id(id))),
        test(&|binary| binary.paths.iter().any(|path| path == wanted)),
        test(&|binary| binary.is_named(wanted) && (copy.is_none() || binary.build_id.is_none())),
        test(&|binary| binary.has_build_id(&wanted.to_ascii_lowercase())),
    ];
    let first = attempts.into_iter().find(|found| found.contains(&true));
    first.unwrap_or_else(|| vec![false; all.len()])
}

fn build_id_of(path: &str) -> Option<String> {
    // Opening a named pipe would wait for its writer.
    let path = Some(Path::new(path)).filter(|path| path.is_file())?;
    let contents = object::ReadCache::new(File::open(path).ok()?);
    let id = object::File::parse(&contents).ok()?.build_id().ok()??;
    Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
}

fn nothing_ran(request: &Request<'_>, all: &[Binary], matching: &[&Binary]) -> Error {
    let cause = match request.binary {
        Some(wanted) if matching.is_empty() => format!("no binary matches {wanted:?}"),
        Some(wanted) => format!("no instruction of {wanted:?} was decoded"),
        None => "no instruction was decoded".into(),
    };
    let is_missing = |kernel| matching.iter().any(|b| !b.found && b.kernel == kernel);
    let remedy = match (is_missing(false), is_missing(true)) {
        (true, _) => "Code was not found: convert again with --symfs or --buildid-dir. ",
        (_, true) => "Code was not found: convert again with --vmlinux, or --symfs for a module. ",
        _ => "",
    };
    let message = format!(
        "{cause}, so the export would be empty. {remedy}--binary chooses among:{}",
        Listing(all)
    );
    Error::input(request.dataset.location(), message)
}

/// One indented line for each binary.
struct Listing<'a>(&'a [Binary]);

impl Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for binary in self.0.iter().take(MAX_LISTED) {
            let build_id = binary.build_id.as_deref().unwrap_or("no build ID");
            let (dso, build_id) = (binary.dso.escape_debug(), build_id.escape_debug());
            match (binary.instructions, binary.found) {
                (0, false) => write!(f, "\n  {dso} ({build_id}): not found")?,
                (count, _) => write!(f, "\n  {dso} ({build_id}): {count} instructions")?,
            }
        }
        match self.0.len() {
            0 => write!(f, " none"),
            1..=MAX_LISTED => Ok(()),
            all => write!(f, "\n  and {} more in the binaries table", all - MAX_LISTED),
        }
    }
}
