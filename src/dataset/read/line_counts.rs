//! How often each source line ran.
//!
//! A line has a *copy* in each instance of a template and in each inlined call. A copy ran as often
//! as its most-run instruction, and the copies add up. The view `line_counts` has the same rule.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Dataset, Numbering, Row};
use crate::error::Result;
use crate::schema::Table;

#[derive(Clone, Copy, Default)]
pub struct LineCount {
    pub executions: u64,
    pub instructions: u64,
}

/// By file and line number. Lines that have code and never ran are there too.
pub type LineCounts = BTreeMap<String, BTreeMap<u64, LineCount>>;

/// Counts the rows of `lines` that `keep` accepts. Their first columns are `dso`, `build_id`,
/// `symbol` and `function`.
pub fn read(dataset: &Dataset, mut keep: impl FnMut(&Row) -> bool) -> Result<LineCounts> {
    const COLUMNS: &[&str] = &[
        "dso",
        "build_id",
        "symbol",
        "function",
        "copy_address",
        "inlined",
        "file",
        "line",
        "executions",
        "instructions",
    ];
    let [
        dso,
        build_id,
        _,
        function,
        copy,
        inlined,
        file,
        line,
        executions,
        instructions,
    ]: [usize; 10] = std::array::from_fn(|index| index);
    let mut texts = Numbering::<String>::default();
    let mut lines = FxHashMap::<(u32, u64), LineCount>::default();
    for recording in dataset.chunks(1) {
        let mut most_run = FxHashMap::<_, u64>::default();
        recording.scan(Table::Lines, COLUMNS, |row| {
            let mut text = |row: &Row, column: usize| {
                row.numbered(column, |text| texts.number(text.to_owned()) as u32)
            };
            let Some(source) = text(row, file).zip(row.uint(line).filter(|&line| line > 0)) else {
                return Ok(());
            };
            if !keep(row) {
                return Ok(());
            }
            let count = lines.entry(source).or_default();
            let more = row.uint(instructions).unwrap_or(0);
            count.instructions = count.instructions.saturating_add(more);
            if let Some(runs @ 1..) = row.uint(executions) {
                let calls = row.list(inlined);
                let calls = calls.map(|call| (text(&call, 0), text(&call, 1), call.int(2)));
                let copy = (Vec::from_iter(calls), row.uint(copy).or(row.uint(function)));
                let binary = (text(row, dso), text(row, build_id));
                let most = most_run.entry((binary, copy, source)).or_default();
                count.executions = count.executions.saturating_add(runs.saturating_sub(*most));
                *most = runs.max(*most);
            }
            Ok(())
        })?;
    }
    let mut files = BTreeMap::<u32, BTreeMap<_, _>>::new();
    for ((file, line), count) in lines {
        files.entry(file).or_default().insert(line, count);
    }
    let named = |(file, lines): (u32, _)| (texts[file as usize].clone(), lines);
    Ok(files.into_iter().map(named).collect())
}
