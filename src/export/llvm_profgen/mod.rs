//! `llvm-profgen`'s unsymbolized profile: ranges and branches, counted from the page where the
//! binary's code begins. With contexts, `samples`.

mod samples;

use std::io::Write;

use self::samples::ELSEWHERE;
use super::Request;
use super::autofdo::write_sections;
use super::contexts::Profile;
use super::counts::{Counts, Tally};
use super::selection::Selection;
use crate::address::BinaryAddress;
use crate::error::{Error, Result};

/// `llvm-profgen` assumes this page size, whatever the segment's alignment.
const PAGE_BYTES: u64 = 4096;

pub fn write(request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
    let selection = Selection::single(request)?;
    let binary = &selection.binaries()[0];
    let Some(code) = binary.segments.iter().find(|segment| segment.executable) else {
        let message = format!(
            "{:?} has no executable load segment. \
             Convert again with its ELF file, named by --symfs, --vmlinux or --elf",
            binary.dso
        );
        return Err(Error::input(request.dataset.location(), message));
    };
    if let Some(depth) = request.context_depth {
        return samples::write(request, Profile::read(request, &selection, depth)?, out);
    }
    let base = code.address.0 - code.address.0 % PAGE_BYTES;
    // The reader's addition wraps too, which brings `ELSEWHERE` back.
    let offset = |address: BinaryAddress| address.0.wrapping_sub(base);

    let counts = Counts::read(request, &selection)?;
    let (mut ranges, mut branches) = (Tally::default(), Tally::default());
    for (range, count) in counts.ranges().iter() {
        ranges.add((offset(range.first), offset(range.last)), count);
    }
    for (branch, count) in counts.branches.iter() {
        // A branch from another binary counts towards its target's entries; one to there, nothing.
        if let Some(to) = branch.to {
            branches.add(
                (offset(branch.from.unwrap_or(ELSEWHERE)), offset(to)),
                count,
            );
        }
    }
    write_sections(&[("-", &ranges), ("->", &branches)], out)
        .map_err(|cause| request.write_error(cause))
}
