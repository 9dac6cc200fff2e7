//! Reads the rows of `stacks`.

use super::call_tree::Counts;
use super::names::{Function, Names};
use super::threads::Thread;
use super::weight::Unit;
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::schema::Table;

pub struct Context {
    pub thread: Thread,
    pub link: Link,
    pub folded: bool,
    /// Its thread ends in a fault here.
    pub faulted: bool,
    pub function: Function,
    pub counts: Counts,
}

/// Where a context hangs in its thread's tree.
#[derive(Clone, Copy)]
pub struct Link {
    pub root_known: bool,
    pub depth: Option<i64>,
    pub stack_id: Option<i64>,
    pub parent_id: Option<i64>,
}

/// Refuses a recording that has no weights in `unit`.
pub fn scan(
    recording: &Dataset,
    names: &mut Names,
    unit: Unit,
    mut visit: impl FnMut(Context),
) -> Result<()> {
    let columns = [
        "dso",
        "build_id",
        "symbol",
        "function",
        "pid",
        "tid",
        "stack_id",
        "parent_id",
        "depth",
        "root_known",
        "calls",
        "folded",
        "faulted",
        "instructions",
        unit.name(),
    ];
    let [pid, tid, stack_id, parent_id, depth]: [usize; 5] = [4, 5, 6, 7, 8];
    let [root_known, calls, folded, faulted, instructions]: [usize; 5] = [9, 10, 11, 12, 13];
    let weight = instructions + usize::from(unit != Unit::Instructions);
    let (mut has_run, mut has_weight) = (false, false);
    recording.scan(Table::Stacks, &columns[..=weight], |row| {
        let counts = Counts {
            calls: row.uint(calls).unwrap_or(0),
            instructions: row.uint(instructions).unwrap_or(0),
            weight: row.uint(weight).unwrap_or(0),
            below: 0,
        };
        has_run |= counts.instructions > 0;
        has_weight |= row.uint(weight).is_some();
        visit(Context {
            thread: (row.int(pid), row.int(tid)),
            link: Link {
                root_known: row.flag(root_known) == Some(true),
                depth: row.int(depth),
                stack_id: row.int(stack_id),
                parent_id: row.int(parent_id),
            },
            folded: row.flag(folded) == Some(true),
            faulted: row.flag(faulted) == Some(true),
            function: names.function(row, 0),
            counts,
        });
        Ok(())
    })?;
    match has_run && !has_weight {
        true => Err(unit.is_lacking(recording, &recording.recordings()[0])),
        false => Ok(()),
    }
}
