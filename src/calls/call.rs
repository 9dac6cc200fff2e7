//! Reads the rows of `calls`.

use crate::dataset::read::{Dataset, RecordingRow, Row};
use crate::error::{Error, Result};
use crate::profile::{Function, Names, Unit};
use crate::report::counted;
use crate::schema::Table;

pub const TABLES: [Table; 2] = [Table::Stacks, Table::Calls];

const COLUMNS: [&str; 19] = [
    "dso",
    "build_id",
    "symbol",
    "function",
    "pid",
    "tid",
    "call_id",
    "parent_call_id",
    "stack_id",
    "depth",
    "start_time",
    "end_time",
    "start_ticks",
    "end_ticks",
    "cycles",
    "total_instructions",
    "complete",
    "entry_seen",
    "exit_seen",
];

/// The position in `COLUMNS` of each after those of the function.
mod column {
    pub const PID: usize = 4;
    pub const TID: usize = 5;
    pub const ID: usize = 6;
    pub const PARENT: usize = 7;
    pub const STACK: usize = 8;
    pub const DEPTH: usize = 9;
    pub const TIMES: usize = 10;
    pub const TICKS: usize = 12;
    pub const CYCLES: usize = 14;
    pub const INSTRUCTIONS: usize = 15;
    pub const COMPLETE: usize = 16;
    pub const ENTRY_SEEN: usize = 17;
    pub const EXIT_SEEN: usize = 18;
}

#[derive(Clone, Copy)]
pub struct Call {
    /// An index in `Dataset::recordings`.
    pub recording: usize,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub id: u64,
    pub parent_id: Option<u64>,
    pub stack_id: Option<i64>,
    pub depth: u64,
    /// In any build.
    pub function: Function,
    start_time: Option<u64>,
    nanoseconds: Option<u64>,
    ticks: Option<u64>,
    cycles: Option<u64>,
    /// With its callees'.
    pub instructions: u64,
    pub is_complete: bool,
    /// Both are unknown in format 1.
    entry_seen: Option<bool>,
    exit_seen: Option<bool>,
}

/// A row whose call is read only if it is wanted.
pub struct CallRow<'a> {
    recording: usize,
    row: &'a Row<'a>,
    names: &'a mut Names,
}

impl CallRow<'_> {
    pub fn id(&self) -> u64 {
        self.row.uint(column::ID).unwrap_or(0)
    }

    pub fn function(&mut self) -> Function {
        self.names.function(self.row, 0).in_any_build()
    }

    pub fn call(&mut self) -> Call {
        let row = self.row;
        let between = |start: usize| Some(row.uint(start + 1)?.saturating_sub(row.uint(start)?));
        Call {
            recording: self.recording,
            pid: row.int(column::PID),
            tid: row.int(column::TID),
            id: self.id(),
            parent_id: row.uint(column::PARENT),
            stack_id: row.int(column::STACK),
            depth: row.uint(column::DEPTH).unwrap_or(0),
            function: self.function(),
            start_time: row.uint(column::TIMES),
            nanoseconds: between(column::TIMES),
            ticks: between(column::TICKS),
            cycles: row.uint(column::CYCLES),
            instructions: row.uint(column::INSTRUCTIONS).unwrap_or(0),
            is_complete: row.flag(column::COMPLETE) == Some(true),
            entry_seen: row.flag(column::ENTRY_SEEN),
            exit_seen: row.flag(column::EXIT_SEEN),
        }
    }
}

impl Call {
    /// From its entry to its exit.
    pub fn length(&self, unit: Unit) -> Option<u64> {
        match unit {
            Unit::Instructions => Some(self.instructions),
            Unit::Nanoseconds => self.nanoseconds,
            Unit::Ticks => self.ticks,
            Unit::Cycles => self.cycles,
        }
    }

    /// In seconds, as `--time` takes it.
    pub fn start(&self) -> Option<String> {
        const NS_PER_SECOND: u64 = 1_000_000_000;
        (self.start_time).map(|ns| format!("{}.{:09}", ns / NS_PER_SECOND, ns % NS_PER_SECOND))
    }

    /// Which of its ends the trace lacks.
    pub fn unseen(&self) -> Option<&'static str> {
        match (self.entry_seen, self.exit_seen) {
            _ if self.is_complete => None,
            (Some(true), _) => Some("exit"),
            (_, Some(true)) => Some("entry"),
            (Some(false), Some(false)) => Some("entry and exit"),
            _ => Some("entry or exit"),
        }
    }
}

/// Visits the calls of the recordings that are `wanted`, by index. Each thread's come in the order
/// in which they were left.
pub fn scan(
    dataset: &Dataset,
    names: &mut Names,
    wanted: impl Fn(usize) -> bool,
    mut visit: impl FnMut(&mut CallRow<'_>),
) -> Result<()> {
    for (recording, one) in dataset.chunks(1).iter().enumerate() {
        if wanted(recording) && has_calls(&one.recordings()[0]) {
            one.scan(Table::Calls, &COLUMNS, |row| {
                visit(&mut CallRow {
                    recording,
                    row,
                    names,
                });
                Ok(())
            })?;
        }
    }
    Ok(())
}

pub fn has_calls(recording: &RecordingRow) -> bool {
    recording
        .options
        .split(' ')
        .any(|option| option == "--calls")
}

/// An error if no recording has `calls`, and a warning if only some have.
pub fn without_calls(dataset: &Dataset) -> Result<Option<String>> {
    let all = dataset.recordings();
    let lacking = Vec::from_iter(all.iter().filter(|row| !has_calls(row)));
    let Some(first) = lacking.first() else {
        return Ok(None);
    };
    let remedy = format!(
        "Convert {:?} again, with --calls added to the command",
        first.path
    );
    if lacking.len() == all.len() {
        let message = format!("holds no single calls. {remedy}");
        return Err(Error::input(dataset.location(), message));
    }
    let (count, all) = (lacking.len(), counted(all.len() as u64, "recording"));
    Ok(Some(format!(
        "left out {count} of {all}, for lack of single calls. {remedy}"
    )))
}
