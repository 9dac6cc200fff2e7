//! A perf.data file of instruction samples with branch stacks, as `perf inject --strip` makes it.

mod anchor;
mod file;
mod mode;
mod record;
mod side_band;
mod spaces;

use std::io::Write;

use self::file::PerfFile;
use self::mode::Mode;
use self::record::{NOBODY, Sample, Thread};
use self::side_band::SideBand;
use self::spaces::{MappingRow, Site, Spaces};
use super::Request;
use super::recordings::Met;
use super::selection::Selection;
use crate::dataset::read::Row;
use crate::error::{Error, Result};
use crate::schema::Table;

const COLUMNS: &[&str] = &[
    "tid",
    "cpu",
    "kernel",
    "guest",
    "isa",
    "period",
    "last_branches",
];
const REMEDY: &str = "with --itrace=iNil, such as --itrace=i1000il64, and without --summary-only";

pub fn write(request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
    let selection = Selection::new(request)?;
    let mut all_spaces = Spaces::read(request.dataset)?;
    let mut file = PerfFile::new()?;
    let (mut met, mut with_branches) = (Met::default(), Met::default());
    let (mut spaces, mut side_band) = (Spaces::default(), SideBand::default());
    let columns = [COLUMNS, Site::COLUMNS].concat();
    request.dataset.scan(Table::Instructions, &columns, |row| {
        if met.note(row) {
            (spaces, side_band) = (all_spaces.take(row), SideBand::default());
        }
        if row.list("last_branches").next().is_some() {
            with_branches.note(row);
        }
        let site = Site::read(row);
        if !selection.contains(site.dso, site.build_id) {
            return Ok(());
        }
        let sample = sample(row, &site);
        side_band.thread(&mut file, sample.thread, site.comm)?;
        // The sample's own mapping goes last, so that no other can displace it.
        let mut previous: Option<&MappingRow> = None;
        for &ip in sample.branches.as_flattened().iter().chain([&site.ip]) {
            if ip == site.ip || !previous.is_some_and(|mapping| mapping.holds(ip)) {
                previous = spaces.find(&site, ip);
                if let Some(mapping) = previous {
                    side_band.mapping(&mut file, sample.thread.pid, mapping)?;
                }
            }
        }
        file.has_a64 |= row.text("isa") == Some("A64");
        file.add_sample(&sample)
    })?;
    with_branches.require_all(request, "samples with last branches", REMEDY)?;
    if !file.has_samples {
        return Err(Error::input(
            request.dataset.location(),
            "holds no sample to export. Convert again with a smaller N in --itrace=iNil",
        ));
    }
    file.finish(request, out)
}

fn sample(row: &Row<'_>, site: &Site<'_>) -> Sample {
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
        branches: row.list("last_branches").map(ends).collect(),
    }
}
