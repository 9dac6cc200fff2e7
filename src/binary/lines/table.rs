//! A binary's lines in order of address.

use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;

use super::conditionals::Conditionals;
use super::inlined::InlinedCall;
use super::read::{Row, ShareLines, UnitLines};
use crate::address::BinaryAddress;
use crate::binary::{Binary, Edits, Function};

/// An IT block has so many instructions, and so may have begun as many rows earlier.
const IT_BLOCK_ROWS: usize = 4;

/// A row of `lines`, less its counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineRange {
    pub addresses: Range<BinaryAddress>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// Innermost first.
    pub inlined: Vec<InlinedCall>,
    /// Where the innermost inlined call begins, or else a function that is in parts, such as a hot
    /// and a cold one. `None` in any other function.
    pub copy: Option<BinaryAddress>,
    pub conditional_branches: Vec<BinaryAddress>,
}

pub struct LineTable<'a> {
    binary: &'a Binary,
    /// In order, and none overlapping.
    rows: Vec<Row>,
    units: Vec<UnitLines>,
    conditionals: Conditionals<'a>,
}

impl<'a> LineTable<'a> {
    /// `lines` are those of all the binary's shares, and `edits` how it was patched when it ran.
    pub fn new(binary: &'a Binary, lines: ShareLines, edits: &Edits) -> Self {
        let ShareLines { mut rows, units } = lines;
        rows.sort_by_key(|row| row.addresses.start);
        // Functions that the linker folded into one have a sequence each, and the first is kept.
        let mut end = 0;
        rows.retain_mut(|Row { addresses, .. }| {
            addresses.start = addresses.start.max(end);
            end = end.max(addresses.end);
            !addresses.is_empty()
        });
        Self {
            binary,
            rows,
            units,
            conditionals: Conditionals::new(binary, edits),
        }
    }

    /// Each makes one range or more, since none crosses the edge of a function or an inlined call.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    pub fn visit(&self, rows: Range<usize>, mut visit: impl FnMut(LineRange)) {
        let mut conditionals = self.conditionals.finder();
        for row in &self.rows[rows.start.saturating_sub(IT_BLOCK_ROWS)..rows.start] {
            conditionals(row.addresses.clone());
        }
        let mut boundary = 0;
        for row in &self.rows[rows] {
            let UnitLines { inlined, names } = &self.units[row.unit as usize];
            let mut start = row.addresses.start;
            while start < row.addresses.end {
                if boundary <= start {
                    boundary = next_boundary(self.binary.functions(), start);
                }
                let (call, call_end) = inlined.at(start);
                let end = row.addresses.end.min(call_end).min(boundary);
                visit(LineRange {
                    addresses: BinaryAddress(start)..BinaryAddress(end),
                    file: row.file.map(|it| it.text(names)),
                    line: row.line.map(NonZeroU32::get),
                    inlined: inlined.chain(call, names),
                    copy: inlined.copy(call, start).map(BinaryAddress),
                    conditional_branches: conditionals(start..end),
                });
                start = end;
            }
        }
    }
}

/// The first address after `address` at which a function begins or ends.
fn next_boundary(functions: &[Function], address: u64) -> u64 {
    let passed =
        functions.partition_point(|function| function.address.0 + function.size <= address);
    match functions.get(passed) {
        Some(function) if function.address.0 > address => function.address.0,
        Some(function) => function.address.0 + function.size,
        None => u64::MAX,
    }
}
