//! BOLT's pre-aggregated profile, by ELF address. Each `T` record is a taken branch, its target, and
//! the last instruction of the straight code after it.

use std::io::{self, Write};

use super::Request;
use super::counts::{BranchKind, Counts, Origin, Trace};
use super::selection::Selection;
use crate::address::BinaryAddress;
use crate::error::{Error, Result};

/// BOLT's address for a branch or an end that is not known, so that only the rest counts.
const UNKNOWN: Option<BinaryAddress> = Some(BinaryAddress(u64::MAX));
/// And for a return whose source it need not read.
const SOME_RETURN: Option<BinaryAddress> = Some(BinaryAddress(u64::MAX - 2));

pub fn write(request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
    let selection = Selection::single(request)?;
    let binary = &selection.binaries()[0];
    if binary.segments.is_empty() {
        let message = format!(
            "{:?} is a copy of memory, so its addresses are not an ELF file's. \
             Convert again with its ELF file, named by --elf or --vmlinux",
            binary.dso
        );
        return Err(Error::input(request.dataset.location(), message));
    }
    let counts = Counts::read(request, &selection)?;
    write_lines(&counts, out).map_err(|cause| request.write_error(cause))
}

fn write_lines(counts: &Counts, out: &mut dyn Write) -> io::Result<()> {
    for (trace, count) in counts.traces().iter() {
        let Trace { origin, first, .. } = trace;
        // BOLT does not analyse a static program's `_init`, and calls each range there a mismatch.
        let last = trace.last.filter(|last| !counts.init.contains(last));
        let branch = match origin {
            Origin::Branch(from, BranchKind::Jump | BranchKind::Call) => from,
            // BOLT has no use for a return but to credit the edge from the call to its target.
            _ if last.is_none() => continue,
            Origin::Unknown => UNKNOWN,
            // It would take one from another binary for a call, and a recursive one for a jump.
            Origin::Branch(from, BranchKind::Return) => from
                .filter(|&from| counts.function_of(Some(from)) != counts.function_of(first))
                .or(SOME_RETURN),
        };
        let [branch, first, last] = [branch, first, last.or(UNKNOWN)].map(location);
        writeln!(out, "T {branch} {first} {last} {count}")?;
    }
    Ok(())
}

fn location(address: Option<BinaryAddress>) -> String {
    // BOLT looks up even an `X:` address in this binary, so the real one would name a function.
    address.map_or("X:0".into(), |address| format!("{:x}", address.0))
}
