//! AutoFDO's text profile: ranges, single addresses and branches, by file offset.

use std::io::{self, Write};

use super::Request;
use super::counts::{Counts, Tally};
use super::selection::{Binary, Selection};
use crate::address::BinaryAddress;
use crate::binary::Segment;
use crate::error::{Error, Result};

/// simpleperf's spelling of a target that is unknown or in another binary.
const ELSEWHERE: u64 = 0;

pub fn write(request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
    let selection = Selection::single(request)?;
    let binary = &selection.binaries()[0];
    let counts = Counts::read(request, &selection)?;
    let required = |address: BinaryAddress| {
        offset(binary, address).ok_or_else(|| {
            let message = format!(
                "no load segment of {:?} holds the address {:#x}. \
                 Convert again with its ELF file, named by --symfs, --vmlinux or --elf",
                binary.dso, address.0
            );
            Error::input(request.dataset.location(), message)
        })
    };

    let (mut ranges, mut branches) = (Tally::default(), Tally::default());
    for (range, count) in counts.ranges().iter() {
        ranges.add((required(range.first)?, required(range.last)?), count);
    }
    for (branch, count) in counts.branches.iter() {
        // AutoFDO files a branch under the function of its source, so it has no use for the rest.
        if let Some(from) = branch.from {
            let to = branch.to.and_then(|to| offset(binary, to));
            branches.add((required(from)?, to.unwrap_or(ELSEWHERE)), count);
        }
    }
    let sections = [("-", &ranges), ("", &Tally::default()), ("->", &branches)];
    write_sections(&sections, out).map_err(|cause| request.write_error(cause))
}

/// Each section is its number of lines, then pairs of addresses around a separator, with counts.
pub fn write_sections(
    sections: &[(&str, &Tally<(u64, u64)>)],
    out: &mut dyn Write,
) -> io::Result<()> {
    for (separator, pairs) in sections {
        writeln!(out, "{}", pairs.iter().len())?;
        for ((left, right), count) in pairs.iter() {
            writeln!(out, "{left:x}{separator}{right:x}:{count}")?;
        }
    }
    Ok(())
}

/// AutoFDO 0.19 adds the first segment's address to every offset, whichever segment holds it.
pub fn warning(request: &Request<'_>) -> Result<Option<String>> {
    let selection = Selection::single(request)?;
    let binary = &selection.binaries()[0];
    let displacement = |segment: &Segment| segment.address.0.wrapping_sub(segment.offset.0);
    let first = binary.segments.first().map(displacement);
    let mut code = binary.segments.iter().filter(|segment| segment.executable);
    let is_shifted = !binary.kernel && code.any(|segment| Some(displacement(segment)) != first);
    Ok(is_shifted.then(|| {
        format!(
            "create_gcov 0.19 misreads the file offsets of {:?}, whose code is displaced from its \
             first segment. Use a later AutoFDO, or link with GNU ld or with lld's --no-rosegment",
            binary.dso
        )
    }))
}

/// The file offset; in a kernel, counted from the first executable segment.
fn offset(binary: &Binary, address: BinaryAddress) -> Option<u64> {
    let offset = binary.file_offset(address)?;
    if binary.kernel {
        let code = binary.segments.iter().find(|segment| segment.executable)?;
        return offset.checked_sub(code.offset.0);
    }
    Some(offset)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::FileOffset;

    fn binary(kernel: bool) -> Binary {
        let segment = |address, offset, executable| Segment {
            address: BinaryAddress(address),
            offset: FileOffset(offset),
            size: 0x500,
            executable,
        };
        Binary {
            kernel,
            segments: vec![
                segment(0x20_0000, 0, false),
                segment(0x21_0500, 0x500, true),
            ],
            ..Binary::default()
        }
    }

    #[test]
    fn an_offset_comes_from_the_segment_that_holds_the_address() {
        let offset = |address| offset(&binary(false), BinaryAddress(address));
        assert_eq!(offset(0x21_0540), Some(0x540));
        assert_eq!(offset(0x21_0a00), None);
        assert_eq!(offset(0x1000), None);
    }

    #[test]
    fn a_kernel_s_offsets_begin_at_its_code() {
        assert_eq!(offset(&binary(true), BinaryAddress(0x21_0540)), Some(0x40));
    }
}
