//! A perf.data file of instruction samples with branch stacks and call chains, as
//! `perf inject --strip` makes it.

mod anchor;
mod chains;
mod file;
mod mode;
mod record;
mod side_band;
mod spaces;

use std::io::Write;

use self::chains::{Caller, Chains};
use self::file::PerfFile;
use self::mode::Mode;
use self::record::{Fields, NOBODY, Sample, Thread};
use self::side_band::SideBand;
use self::spaces::{MappingRow, Site, Spaces};
use super::Request;
use super::recordings::Met;
use super::selection::Selection;
use crate::dataset::read::Row;
use crate::error::{Error, Result};
use crate::schema::Table;
use crate::settings::Spelled;

const COLUMNS: &[&str] = &[
    "tid",
    "cpu",
    "kernel",
    "guest",
    "isa",
    "period",
    "stack_id",
    "last_branches",
];
const REMEDY: &str = "with --itrace=iNil or --itrace=iNig, such as --itrace=i1000il64, and without \
                      --summary-only";

pub fn write(request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
    let selection = Selection::new(request)?;
    let binary = None;
    let all_binaries = Selection::new(&Request { binary, ..*request })?;
    let mut all_spaces = Spaces::read(request.dataset)?;
    let itraces = request.dataset.recordings().iter();
    let itraces =
        Vec::from_iter(itraces.map(|row| Spelled(&row.options).itrace().unwrap_or_default()));
    let mut file = PerfFile::new(Fields {
        chains: itraces.iter().any(|it| it.call_stack_frames.is_some()),
        branches: itraces.iter().any(|it| it.last_branches.is_some()),
    })?;
    let mut usable = Met::default();
    let columns = [COLUMNS, Site::COLUMNS].concat();
    for (recording, itrace) in request.dataset.chunks(1).iter().zip(itraces) {
        let chains = itrace
            .call_stack_frames
            .map(|frames| Chains::read(recording, frames));
        let chains = chains.transpose()?.unwrap_or_default();
        let (mut spaces, mut side_band) = (None, SideBand::default());
        recording.scan(Table::Instructions, &columns, |row| {
            let spaces = &*spaces.get_or_insert_with(|| all_spaces.take(row));
            if itrace.call_stack_frames.is_some() || row.list("last_branches").next().is_some() {
                usable.note(row);
            }
            let site = Site::read(row);
            if !selection.contains(site.dso, site.build_id) {
                return Ok(());
            }
            let stack = (row.int("tid"), row.uint("stack_id"));
            let callers = chains.callers(stack, &site, spaces, &all_binaries);
            let sample = sample(row, &site, &callers);
            side_band.thread(&mut file, sample.thread, site.comm)?;
            for mapping in mappings(&sample, &site, &callers, spaces) {
                side_band.mapping(&mut file, sample.thread.pid, mapping)?;
            }
            file.has_a64 |= row.text("isa") == Some("A64");
            file.add_sample(&sample)
        })?;
    }
    usable.require_all(request, "samples with last branches or call chains", REMEDY)?;
    if !file.has_samples {
        return Err(Error::input(
            request.dataset.location(),
            "holds no sample to export. Convert again with a smaller N in --itrace=iNi",
        ));
    }
    file.finish(request, out)
}

/// Those that a sample needs. Its own goes last, so that no other can displace it.
fn mappings<'a>(
    sample: &Sample,
    site: &Site<'_>,
    callers: &[Caller<'a>],
    spaces: &'a Spaces,
) -> Vec<&'a MappingRow> {
    let mut mappings: Vec<&MappingRow> = Vec::new();
    for &ip in sample.branches.as_flattened() {
        if !mappings.last().is_some_and(|mapping| mapping.holds(ip)) {
            mappings.extend(spaces.find(site, ip));
        }
    }
    mappings.extend(callers.iter().filter_map(|caller| caller.mapping));
    mappings.extend(spaces.find(site, site.ip));
    mappings
}

fn sample(row: &Row<'_>, site: &Site<'_>, callers: &[Caller<'_>]) -> Sample {
    let id = |column: &str| row.int(column).map(|id| id as i32);
    let tid = id("tid").unwrap_or(NOBODY);
    let ends = |branch: Row<'_>| ["from_ip", "to_ip"].map(|end| branch.uint(end).unwrap_or(0));
    Sample {
        mode: match (row.flag("guest"), row.flag("kernel")) {
            (Some(true), Some(true)) => Mode::GuestKernel,
            (Some(true), _) => Mode::GuestUser,
            (_, Some(true)) => Mode::Kernel,
            _ => Mode::User,
        },
        ip: site.ip,
        thread: Thread {
            pid: id("pid").unwrap_or(tid),
            tid,
        },
        time: site.time.unwrap_or(0),
        cpu: id("cpu").unwrap_or(-1),
        period: row.uint("period").unwrap_or(0),
        callers: (callers.iter())
            .map(|caller| (caller.mapping.map(|mapping| mapping.mode), caller.ip))
            .collect(),
        branches: row.list("last_branches").map(ends).collect(),
    }
}
