//! The backtraces of the threads that end in a fault.

use rustc_hash::FxHashMap;

use super::scope::Scope;
use super::section::{Cell, Format, Section, counted};
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::profile::{Faulted, Lines, Names, Place, Thread};
use crate::schema::Table;

/// Each may cost another reading of its recording's `stacks` and `lines`.
const MAX_THREADS: usize = 20;
/// The rows that are printed however small `--top` is.
const MIN_ROWS: usize = 64;

pub struct Faults {
    backtraces: Vec<Backtrace>,
    threads: usize,
}

struct Backtrace {
    recording: Option<String>,
    thread: Thread,
    /// Innermost first.
    frames: Vec<Frame>,
    lines: Lines,
}

struct Frame {
    /// The instruction that faulted, or the one after the call.
    place: Place,
    /// A byte of the instruction that was running.
    running: Place,
    /// Its callers are not all known.
    is_folded: bool,
    is_unknown_root: bool,
}

impl Faults {
    pub fn read(dataset: &Dataset, faulted: &[Faulted], names: &mut Names) -> Result<Self> {
        let (recordings, mut backtraces) = (dataset.chunks(1), Vec::new());
        for (id, thread) in faulted.iter().take(MAX_THREADS) {
            let is_its = |one: &&Dataset| one.recordings()[0].recording == *id;
            let Some(recording) = recordings.iter().find(is_its) else {
                continue;
            };
            let frames = frames(recording, *thread, names)?;
            let addresses = Vec::from_iter(frames.iter().filter_map(|it| it.running.address));
            backtraces.push(Backtrace {
                recording: (recordings.len() > 1).then(|| recording.recordings()[0].path.clone()),
                thread: *thread,
                frames,
                lines: Lines::holding(recording, names, &addresses)?,
            });
        }
        Ok(Self {
            backtraces,
            threads: faulted.len(),
        })
    }

    pub fn sentence(&self) -> Option<String> {
        let threads = counted(self.threads as u64, "thread");
        (self.threads > 0).then(|| format!("{threads} ended in a fault"))
    }

    pub fn section(&self, scope: &Scope) -> Section {
        let mut note = "Each thread's backtrace, from the instruction that faulted.".to_owned();
        if self.threads > MAX_THREADS {
            note +=
                &format!(" Only {MAX_THREADS} are shown: choose others with --recording or --tid.");
        }
        let rows = self.backtraces.iter().flat_map(|it| it.rows(scope));
        let columns = &[
            ("recording", Format::Text),
            ("tid", Format::Id),
            ("frame", Format::Count),
            ("source", Format::Text),
            ("binary", Format::Text),
            ("inlined", Format::Text),
            ("function", Format::Text),
        ];
        Section::new("faults", "Faults", note, columns, rows.collect())
            .showing_at_least(MIN_ROWS)
            .optional()
    }
}

impl Backtrace {
    /// One for each inlined call and for each frame.
    fn rows(&self, scope: &Scope) -> Vec<Vec<Cell>> {
        let mut rows = Vec::new();
        for (number, frame) in (0_u64..).zip(&self.frames) {
            let mut push = |source, binary: Option<&str>, inlined: Option<&str>, function| {
                rows.push(vec![
                    self.recording.clone().into(),
                    self.thread.1.into(),
                    number.into(),
                    source,
                    binary.map(str::to_owned).into(),
                    inlined.map(str::to_owned).into(),
                    function,
                ]);
            };
            let (place, range) = (frame.running, self.lines.at(frame.running));
            let binary = Some(scope.names.binary_name(place.function.binary));
            let line = |index: usize| scope.line(place, range.and_then(|it| it.frames[index].at));
            if let Some(range) = range {
                for index in (1..range.frames.len()).rev() {
                    let function = scope.frame(place, range, index);
                    push(line(index), binary, Some("inlined"), function);
                }
            }
            let function = match frame.place.address {
                Some(_) => scope.place(frame.place),
                None => scope.function(place.function),
            };
            push(line(0), binary, None, function);
            if frame.is_folded || frame.is_unknown_root {
                push(Cell::Empty, None, None, "[unknown callers]".into());
            }
        }
        rows
    }
}

/// Innermost first.
fn frames(recording: &Dataset, thread: Thread, names: &mut Names) -> Result<Vec<Frame>> {
    let columns = [
        "dso",
        "build_id",
        "symbol",
        "function",
        "fault_address",
        "faulted",
        "pid",
        "tid",
        "stack_id",
        "parent_id",
        "folded",
        "root_known",
    ];
    let (mut next, mut frames) = (None, FxHashMap::default());
    recording.scan(Table::Stacks, &columns, |row| {
        let is_its = || (row.int("pid"), row.int("tid")) == thread;
        if let Some(faulted) = row.flag("faulted").filter(|_| is_its()) {
            let (place, parent) = (names.place(row, 0), row.int("parent_id"));
            // A call's line is that of the byte before the address that it returns to.
            let address = (place.address).map(|it| it.wrapping_sub(u64::from(!faulted)));
            let frame = Frame {
                place,
                running: Place { address, ..place },
                is_folded: row.flag("folded") == Some(true),
                is_unknown_root: parent.is_none() && row.flag("root_known") != Some(true),
            };
            frames.insert(row.int("stack_id"), (frame, parent));
            if faulted {
                next = row.int("stack_id");
            }
        }
        Ok(())
    })?;
    let path = std::iter::from_fn(|| {
        let frame;
        (frame, next) = frames.remove(&next)?;
        Some(frame)
    });
    Ok(path.collect())
}
