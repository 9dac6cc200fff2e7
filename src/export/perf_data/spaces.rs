//! Finds the mapping that held an address when a sample was taken.
//!
//! A sample names its own binary, but its last branches are bare addresses, and its time may be
//! late or unknown. Where several mappings have held an address, as after `exec`, the one in which
//! threads of the sample's name were sampled wins, and only then the one that was there at its time.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::anchor::{Anchor, FirstSymbol, KERNEL};
use super::mode::Mode;
use crate::dataset::read::{Dataset, Row};
use crate::error::Result;
use crate::export::recordings::ByRecording;
use crate::schema::Table;

/// A row of `mappings`.
pub struct MappingRow {
    /// Tells it from every other.
    pub row: usize,
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub dso: String,
    pub build_id: Option<String>,
    pub mode: Mode,
    /// Only the kernel's image has one.
    pub anchor: Option<Anchor>,
    life: Range<u64>,
    /// The names of the threads that have samples in it.
    programs: FxHashSet<String>,
    /// The highest `end` of this and all lower mappings of its process.
    reach: u64,
}

impl MappingRow {
    pub fn holds(&self, ip: u64) -> bool {
        (self.start..self.end).contains(&ip)
    }

    pub fn is_kernel_image(&self) -> bool {
        self.dso == KERNEL
    }
}

/// One recording's mappings by process, in the order of their starts.
#[derive(Default)]
pub struct Spaces(FxHashMap<Option<i64>, Vec<MappingRow>>);

/// What a row of `instructions` says of where and when it ran.
pub struct Site<'a> {
    pub pid: Option<i64>,
    pub comm: Option<&'a str>,
    pub time: Option<u64>,
    pub ip: u64,
    pub dso: Option<&'a str>,
    pub build_id: Option<&'a str>,
}

impl<'a> Site<'a> {
    pub const COLUMNS: &'static [&'static str] = &["pid", "comm", "time", "ip", "dso", "build_id"];

    pub fn read(row: &Row<'a>) -> Self {
        Self {
            pid: row.int("pid"),
            comm: row.text("comm"),
            time: row.uint("time"),
            ip: row.uint("ip").unwrap_or(0),
            dso: row.text("dso"),
            build_id: row.text("build_id"),
        }
    }

    fn lies_in(&self, mapping: &MappingRow) -> bool {
        mapping.holds(self.ip)
            && self.dso == Some(&mapping.dso)
            && (mapping.build_id.is_none() || self.build_id == mapping.build_id.as_deref())
    }
}

impl Spaces {
    pub fn read(dataset: &Dataset) -> Result<ByRecording<Self>> {
        const COLUMNS: &[&str] = &[
            "pid",
            "start_ip",
            "end_ip",
            "file_offset",
            "dso",
            "build_id",
            "start_time",
            "end_time",
        ];
        let mut kernels = FxHashSet::default();
        dataset.scan(Table::Binaries, &["dso", "kernel"], |row| {
            if row.flag("kernel") == Some(true) {
                kernels.extend(row.text("dso").map(str::to_owned));
            }
            Ok(())
        })?;
        let mut spaces = ByRecording::<Self>::new();
        let mut rows = 0;
        dataset.scan(Table::Mappings, COLUMNS, |row| {
            let number = |column: &str| row.uint(column).unwrap_or(0);
            let dso = row.text("dso").unwrap_or_default();
            rows += 1;
            spaces
                .of(row)
                .0
                .entry(row.int("pid"))
                .or_default()
                .push(MappingRow {
                    row: rows,
                    start: number("start_ip"),
                    end: number("end_ip"),
                    file_offset: number("file_offset"),
                    dso: dso.to_owned(),
                    build_id: row.text("build_id").map(str::to_owned),
                    mode: if kernels.contains(dso) {
                        Mode::Kernel
                    } else {
                        Mode::User
                    },
                    anchor: None,
                    life: number("start_time")..row.uint("end_time").unwrap_or(u64::MAX),
                    programs: FxHashSet::default(),
                    reach: 0,
                });
            Ok(())
        })?;

        let mut overlap = false;
        for mappings in spaces.values_mut().flat_map(|spaces| spaces.0.values_mut()) {
            mappings.sort_by_key(|mapping| mapping.start);
            let mut reach = 0;
            for mapping in mappings {
                overlap |= mapping.start < reach;
                reach = mapping.end.max(reach);
                mapping.reach = reach;
            }
        }
        if overlap || kernels.contains(KERNEL) {
            Self::learn_from_samples(dataset, &mut spaces)?;
        }
        Ok(spaces)
    }

    fn learn_from_samples(dataset: &Dataset, spaces: &mut ByRecording<Self>) -> Result<()> {
        let mut first_symbols = FirstSymbol::read(dataset)?;
        let columns = [Site::COLUMNS, &["address"]].concat();
        dataset.scan(Table::Instructions, &columns, |row| {
            let (spaces, site) = (spaces.of(row), Site::read(row));
            spaces.note_program(&site);
            if site.dso == Some(KERNEL)
                && let Some(address) = row.uint("address")
                && let Some(anchor) = first_symbols.take(row).anchor(site.ip, address)
            {
                let mappings = spaces.0.get_mut(&None).into_iter().flatten();
                for mapping in mappings.filter(|mapping| mapping.is_kernel_image()) {
                    mapping.anchor = Some(anchor.clone());
                }
            }
            Ok(())
        })
    }

    fn note_program(&mut self, site: &Site) {
        if let (Some(mappings), Some(comm)) = (self.0.get_mut(&site.pid), site.comm) {
            let near = near(mappings, site.ip);
            for mapping in &mut mappings[near] {
                if site.lies_in(mapping) && !mapping.programs.contains(comm) {
                    mapping.programs.insert(comm.to_owned());
                }
            }
        }
    }

    /// The mapping of `ip`, which is the sample's own or one of its last branches'.
    pub fn find(&self, site: &Site, ip: u64) -> Option<&MappingRow> {
        let likelihood = |mapping: &&MappingRow| {
            (
                site.lies_in(mapping),
                site.comm
                    .is_some_and(|comm| mapping.programs.contains(comm)),
                site.time.is_some_and(|time| mapping.life.contains(&time)),
            )
        };
        [site.pid, None].iter().find_map(|pid| {
            let mappings = self.0.get(pid)?;
            let holders = mappings[near(mappings, ip)]
                .iter()
                .filter(|mapping| mapping.holds(ip));
            holders.reduce(|a, b| std::cmp::max_by_key(a, b, likelihood))
        })
    }
}

/// The mappings among which are all that hold `ip`.
fn near(mappings: &[MappingRow], ip: u64) -> Range<usize> {
    let end = mappings.partition_point(|mapping| mapping.start <= ip);
    mappings[..end].partition_point(|mapping| mapping.reach <= ip)..end
}
