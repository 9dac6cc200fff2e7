//! The hottest source files that are at hand, with each line's counts.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::annotate::SourceDir;
use crate::dataset::read::{Dataset, line_counts};
use crate::error::Result;
use crate::profile::{Lines, Names, add, sum};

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
    /// The number, executions and instructions of each line that has code. One whose only code is
    /// inlined from a library has no executions of its own.
    lines: Vec<(u64, Option<u64>, u64)>,
}

impl Sources {
    pub fn read(dataset: &Dataset, lines: &Lines, names: &Names, folder: &Path) -> Result<Self> {
        let folder = SourceDir::open(folder)?;
        let mut sources = Self::default();
        let mut room = MAX_BYTES;
        for mut source in count_lines(dataset, lines, names)? {
            let last_line = source.lines.last().map_or(0, |line| line.0);
            if sources.files.len() < MAX_FILES
                && let Some((text, path)) = folder.read(&source.path, last_line, room)
            {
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
fn count_lines(dataset: &Dataset, lines: &Lines, names: &Names) -> Result<Vec<Source>> {
    let mut files = line_counts::read(dataset, |_| true)?;
    for range in lines
        .0
        .values()
        .filter(|it| it.own_frame() + 1 < it.frames.len())
    {
        if let Some(at) = range.own_line() {
            let file = files.entry(names.text(at.file).to_owned()).or_default();
            add(
                &mut file.entry(at.line.into()).or_default().instructions,
                range.instructions,
            );
        }
    }
    let mut sources = Vec::from_iter(files.into_iter().map(|(path, lines)| {
        let counts = lines.iter().map(|(&number, line)| {
            let is_known = line.executions > 0 || line.instructions == 0;
            (
                number,
                is_known.then_some(line.executions),
                line.instructions,
            )
        });
        Source {
            path,
            text: String::new(),
            instructions: sum(lines.values().map(|line| line.instructions)),
            lines: counts.collect(),
        }
    }));
    sources.retain(|source| source.instructions > 0);
    sources.sort_by_key(|source| Reverse(source.instructions));
    Ok(sources)
}
