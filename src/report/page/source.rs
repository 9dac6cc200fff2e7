//! The hottest source files that are at hand, with each line's counts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use serde::Serialize;

use crate::dataset::read::Dataset;
use crate::error::{Error, Result};
use crate::report::names::Names;
use crate::report::section::{add, sum};
use crate::schema::Table;

const MAX_FILES: usize = 100;
/// For all files together. SQLite's amalgamation, one file, has 9 MB.
const MAX_BYTES: u64 = 16 << 20;

#[derive(Default, Serialize)]
pub struct Sources {
    files: Vec<Source>,
    /// Files whose code ran, and which were not found, do not match or did not fit.
    pub left_out: usize,
    /// Where each of `files` is.
    #[serde(skip)]
    pub read_from: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Source {
    path: String,
    text: String,
    instructions: u64,
    /// The number, executions and instructions of each line that has code.
    lines: Vec<(u64, u64, u64)>,
}

#[derive(Default)]
struct Line {
    executions: u64,
    instructions: u64,
}

impl Sources {
    pub fn read(dataset: &Dataset, source_dir: &Path) -> Result<Self> {
        let root = (source_dir.canonicalize())
            .map_err(|cause| Error::input(source_dir, &cause).caused_by(cause))?;
        let mut sources = Self::default();
        let mut room = MAX_BYTES;
        for mut source in count_lines(dataset)? {
            let last_line = source.lines.last().map_or(0, |line| line.0);
            let text = candidates(Path::new(&source.path), &root)
                .take_while(|_| sources.files.len() < MAX_FILES)
                .filter_map(|path| Some((read_text(&path, room)?, path)))
                // A file that is too short for its line table is not the one that was compiled.
                .find(|(text, _)| text.lines().count() as u64 >= last_line);
            if let Some((text, path)) = text {
                sources.read_from.push(path);
                room = room.saturating_sub(text.len() as u64);
                source.text = text;
                sources.files.push(source);
            } else {
                sources.left_out += 1;
            }
        }
        Ok(sources)
    }
}

/// The files whose code ran, the hottest first, with no text yet.
fn count_lines(dataset: &Dataset) -> Result<Vec<Source>> {
    let columns = [
        "dso",
        "build_id",
        "file",
        "line",
        "executions",
        "instructions",
    ];
    let mut names = Names::default();
    let mut files = BTreeMap::<_, BTreeMap<u64, Line>>::new();
    // In one binary of one recording, a line has run as often as the most-run of its ranges.
    let (mut recording, mut most_run) = (String::new(), HashMap::<_, u64>::new());
    dataset.scan(Table::Lines, &columns, |row| {
        if recording != row.recording().recording {
            recording.clone_from(&row.recording().recording);
            most_run.clear();
        }
        if let (Some(file), Some(number @ 1..)) = (row.text("file"), row.uint("line")) {
            let count = |column| row.uint(column).unwrap_or(0);
            let (binary, file) = (names.binary(row, 0), names.intern(file));
            let line = files.entry(file).or_default().entry(number).or_default();
            add(&mut line.instructions, count("instructions"));
            if let executions @ 1.. = count("executions") {
                let most = most_run.entry((binary, file, number)).or_default();
                add(&mut line.executions, executions.saturating_sub(*most));
                *most = executions.max(*most);
            }
        }
        Ok(())
    })?;
    let mut sources = Vec::from_iter(files.into_iter().map(|(file, lines)| {
        Source {
            path: names.text(file).to_owned(),
            text: String::new(),
            instructions: sum(lines.values().map(|line| line.instructions)),
            lines: Vec::from_iter(
                lines
                    .iter()
                    .map(|(&n, l)| (n, l.executions, l.instructions)),
            ),
        }
    }));
    sources.retain(|source| source.instructions > 0);
    sources.sort_by_key(|source| Reverse(source.instructions));
    Ok(sources)
}

/// The path itself, and then each of its tails below `root`, the longest first.
///
/// A binary may name any file, and a page is made to be shared. So only files that lie below
/// `root`, once links are followed, are candidates.
fn candidates(path: &Path, root: &Path) -> impl Iterator<Item = PathBuf> {
    let names = path.components().rev();
    let names = names.take_while(|part| matches!(part, Component::Normal(_)));
    let mut names = Vec::from_iter(names);
    names.reverse();
    let tails = (0..names.len()).map(move |skipped| PathBuf::from_iter(&names[skipped..]));
    let paths = [path.to_owned()].into_iter().chain(tails);
    paths.filter_map(move |path| {
        root.join(path)
            .canonicalize()
            .ok()
            .filter(|real| real.starts_with(root))
    })
}

/// A binary may name any path, so pipes, devices and the sizeless files of /proc are not opened.
fn read_text(path: &Path, most_bytes: u64) -> Option<String> {
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() || !(1..=most_bytes).contains(&metadata.len()) {
        return None;
    }
    let mut bytes = Vec::new();
    let mut file = File::open(path).ok()?.take(metadata.len());
    file.read_to_end(&mut bytes).ok()?;
    (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned())
}
