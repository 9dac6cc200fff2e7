//! The source line of each instruction that ran, and the inlined calls around it.

use std::collections::BTreeMap;
use std::ops;

use super::blocks::{Block, Blocks};
use super::names::{Function, Names, Place, Renamed, Text};
use super::sums::{Progress, Sum, Tally, add, sum_up};
use crate::dataset::read::{Dataset, Row};
use crate::error::Result;
use crate::schema::Table;

/// The bytes of an A64 or A32 instruction.
const WORD: u64 = 4;

/// The address ranges that ran, by their first instruction.
#[derive(Default)]
pub struct Lines(pub BTreeMap<Place, Range>);

#[derive(Default)]
pub struct Range {
    end: u64,
    pub instructions: u64,
    /// First the function that holds the range, then each that is inlined in the one before.
    pub frames: Vec<SourceFrame>,
}

/// A function, and the line that it is at: its own code, or the call of the next frame.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceFrame {
    /// `None` for the function that holds the code.
    pub inlined: Option<Text>,
    pub at: Option<SourceLine>,
    /// Its file comes with the system, the compiler or a package manager.
    pub in_library: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    pub file: Text,
    /// 0 is DWARF's mark for code that belongs to no one line.
    pub line: u32,
}

impl Range {
    /// The index of the innermost frame that is the user's own code; failing that, of the innermost.
    pub fn own_frame(&self) -> usize {
        let is_own = |frame: &SourceFrame| frame.at.is_some() && !frame.in_library;
        (self.frames.iter().rposition(is_own)).unwrap_or(self.frames.len() - 1)
    }

    pub fn own_line(&self) -> Option<SourceLine> {
        self.frames[self.own_frame()].at.filter(|at| at.line > 0)
    }
}

/// Ranges by their start, end and line. With no build ID, only those tell two builds apart.
type Ranges = Tally<(Place, u64, Option<i64>), Range>;

impl Lines {
    pub fn read(dataset: &Dataset, names: &mut Names, progress: Progress<'_>) -> Result<Self> {
        let mut lines = BTreeMap::<_, Range>::new();
        let ran = |chunk: &Dataset, names: &mut Names| tally(chunk, names, |_, count| count > 0);
        for ((start, ..), range) in sum_up(dataset, names, progress, ran)?.into_pairs() {
            // Of several builds that nothing names, the one that ran most stands for the address.
            let known = lines.entry(start).or_default();
            if range.instructions > known.instructions {
                *known = range;
            }
        }
        Ok(Self(lines))
    }

    /// The ranges of one recording that hold one of these addresses, whether they ran or not.
    pub fn holding(recording: &Dataset, names: &mut Names, addresses: &[u64]) -> Result<Self> {
        let holds = |range: ops::Range<u64>, _| addresses.iter().any(|it| range.contains(it));
        let ranges = tally(recording, names, holds)?.into_pairs();
        Ok(Self(
            ranges.map(|((start, ..), range)| (start, range)).collect(),
        ))
    }

    pub fn at(&self, place: Place) -> Option<&Range> {
        let first = Place::new(place.function, 0);
        let address = place.address?;
        let (_, range) = self.0.range(first..=place).next_back()?;
        (address < range.end).then_some(range)
    }

    /// Counts only the instructions of `blocks`. Gives the functions for which that cannot be
    /// done, and which are left out: where a T32 block spans two ranges, its split is not known.
    pub fn recount(&mut self, blocks: &Blocks) -> Vec<Function> {
        self.0.values_mut().for_each(|range| range.instructions = 0);
        let mut unknown = Vec::new();
        for (function, blocks) in blocks.by_function() {
            if !(blocks.iter()).all(|&(block, executions)| self.count(block, executions)) {
                unknown.push(function);
            }
        }
        (self.0).retain(|start, range| {
            range.instructions > 0 && unknown.binary_search(&start.function).is_err()
        });
        unknown
    }

    fn count(&mut self, block: Block, executions: u64) -> bool {
        let before_end = Place::new(block.function, 0)..Place::new(block.function, block.end);
        let ranges = self.0.range_mut(before_end).rev();
        for (start, range) in ranges.take_while(|(_, range)| range.end > block.start) {
            let start = start.address.unwrap_or(0).max(block.start);
            let bytes = range.end.min(block.end).saturating_sub(start);
            let instructions = match block.end - block.start {
                all if all == bytes => block.instructions,
                all if all / WORD == block.instructions && bytes % WORD == 0 => bytes / WORD,
                _ => return false,
            };
            add(
                &mut range.instructions,
                instructions.saturating_mul(executions),
            );
        }
        true
    }
}

/// `is_wanted` gets each range's addresses and instructions.
fn tally(
    dataset: &Dataset,
    names: &mut Names,
    is_wanted: impl Fn(ops::Range<u64>, u64) -> bool,
) -> Result<Ranges> {
    let columns = [
        "dso",
        "build_id",
        "symbol",
        "function",
        "address",
        "end_address",
        "instructions",
        "file",
        "line",
        "inlined",
    ];
    let [start, end, instructions, file, line, inlined]: [usize; 6] = [4, 5, 6, 7, 8, 9];
    let mut ranges = Ranges::default();
    dataset.scan(Table::Lines, &columns, |row| {
        if let [Some(start), Some(end), Some(instructions)] =
            [start, end, instructions].map(|it| row.uint(it))
            && is_wanted(start..end, instructions)
        {
            let range = ranges.of((names.place(row, 0), end, row.int(line)));
            add(&mut range.instructions, instructions);
            if range.frames.is_empty() {
                range.end = end;
                range.frames.push(frame(names, row, file));
                // A call has the callee's name and the caller's line.
                for call in row.list(inlined) {
                    let callee = range.frames.len() - 1;
                    let symbol = names
                        .cell(&call, 0)
                        .unwrap_or_else(|| names.intern("[inlined]"));
                    range.frames[callee].inlined = Some(symbol);
                    range.frames.push(frame(names, &call, 1));
                }
                range.frames.reverse();
            }
        }
        Ok(())
    })?;
    Ok(ranges)
}

/// Reads a file and a line, scanned in that order from the position `first`.
fn frame(names: &mut Names, row: &Row, first: usize) -> SourceFrame {
    let line = row.int(first + 1).and_then(|line| line.try_into().ok());
    SourceFrame {
        inlined: None,
        at: names.cell(row, first).map(|file| SourceLine {
            file,
            line: line.unwrap_or(0),
        }),
        in_library: row.text(first).is_some_and(is_library),
    }
}

fn is_library(file: &str) -> bool {
    const FOLDERS: [&str; 7] = [
        "/usr/include/",
        "/include/c++/",
        "/lib/gcc/",
        "/lib/clang/",
        "/lib/rustlib/",
        "/cargo/registry/",
        "/.cargo/registry/",
    ];
    // Projects are often built in /usr/src.
    let is_system =
        file.starts_with("/usr/") && !file.contains("/src/") && file.contains("/include/");
    is_system || file.starts_with("/rustc/") || FOLDERS.iter().any(|folder| file.contains(folder))
}

impl Sum for Ranges {
    fn add(&mut self, other: Self, renamed: &Renamed) {
        for ((start, end, line), more) in other.into_pairs() {
            let range = self.of((renamed.place(start), end, line));
            add(&mut range.instructions, more.instructions);
            if range.frames.is_empty() {
                (range.end, range.frames) = (end, more.frames);
                for frame in &mut range.frames {
                    frame.inlined = frame.inlined.map(|symbol| renamed.text(symbol));
                    (frame.at.iter_mut()).for_each(|at| at.file = renamed.text(at.file));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_library_is_known_by_its_folder() {
        let libraries = [
            "/usr/aarch64-linux-gnu/include/c++/12/bits/char_traits.h",
            "/opt/ndk/sysroot/usr/include/string.h",
            "/usr/local/include/boost/any.hpp",
            "/rustc/29483883/library/core/src/ptr/mod.rs",
        ];
        assert!(libraries.into_iter().all(super::is_library));
        let own = ["/usr/src/app/include/table.h", "/home/a/include/table.h"];
        assert!(!own.into_iter().any(super::is_library));
    }
}
