//! BOLT's pre-aggregated profile, by ELF address: `B` is a taken branch and `F` straight code.

use std::io::{self, Write};

use super::Request;
use super::counts::{BranchKind, Counts, Tally};
use super::selection::Selection;
use crate::address::BinaryAddress;
use crate::error::Result;

/// A trace does not say whether a branch was predicted.
const MISPREDICTIONS: u64 = 0;

pub fn write(request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
    let counts = Counts::read(request, &Selection::single(request)?)?;
    write_lines(&counts, out).map_err(|cause| request.write_error(cause))
}

fn write_lines(counts: &Counts, out: &mut dyn Write) -> io::Result<()> {
    // BOLT credits only the edges inside an `F`, so each edge that leaves a range needs its own.
    let (ranges, fall_throughs) = (counts.ranges(), counts.fall_throughs());
    let straight: Tally<_> = ranges.iter().chain(fall_throughs.iter()).collect();
    for (range, count) in straight.iter() {
        // BOLT does not analyse a static program's `_init`, and calls each range there a mismatch.
        if !counts.init.contains(&range.first) {
            writeln!(out, "F {:x} {:x} {count}", range.first.0, range.last.0)?;
        }
    }
    for (branch, count) in counts.branches.iter() {
        // BOLT cannot see that a branch from another binary is a return, and would count a call.
        if branch.kind != BranchKind::Return {
            let (from, to) = (location(branch.from), location(branch.to));
            writeln!(out, "B {from} {to} {count} {MISPREDICTIONS}")?;
        }
    }
    Ok(())
}

fn location(address: Option<BinaryAddress>) -> String {
    // BOLT looks up even an `X:` address in this binary, so the real one would name a function.
    address.map_or("X:0".into(), |address| format!("{:x}", address.0))
}
