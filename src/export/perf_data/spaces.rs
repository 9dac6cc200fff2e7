//! Finds the mapping that held an address when a sample was taken.
//!
//! A sample names its own binary, but its last branches are bare addresses, and its time may be
//! late or unknown. Where several mappings have held an address, as after `exec`, the one in which
//! threads of the sample's name were sampled wins, and only then the one that was there at its time.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::anchor::{Anchor, FirstSymbol};
use super::mode::Mode;
use crate::address::BinaryAddress;
use crate::dataset::read::{Dataset, Row};
use crate::error::Result;
use crate::export::recordings::ByRecording;
use crate::export::selection::KERNEL;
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
    /// In a kernel or a module: what a sample has shown that `ip` exceeds `address` by.
    slide: Option<u64>,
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

    fn is_of(&self, dso: Option<&str>, build_id: Option<&str>) -> bool {
        dso == Some(&self.dso) && (self.build_id.is_none() || build_id == self.build_id.as_deref())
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
        mapping.holds(self.ip) && mapping.is_of(self.dso, self.build_id)
    }

    /// Orders the mappings by how likely each was there at the time.
    fn likelihood(&self, mapping: &MappingRow) -> impl Ord + use<> {
        (
            self.lies_in(mapping),
            self.comm
                .is_some_and(|comm| mapping.programs.contains(comm)),
            self.time.is_some_and(|time| mapping.life.contains(&time)),
        )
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
                    slide: None,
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
        if overlap || !kernels.is_empty() {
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
            spaces.note_slide(&site, row.uint("address"));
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

    fn note_slide(&mut self, site: &Site, address: Option<u64>) {
        let mappings = self.0.get_mut(&None).map_or(&mut [][..], Vec::as_mut_slice);
        let is_new = |it: &MappingRow| it.slide.is_none() && site.lies_in(it);
        if let Some(address) = address
            && mappings[near(mappings, site.ip)].iter().any(is_new)
        {
            // Modules may cut the kernel's mapping in pieces.
            for mapping in mappings {
                if is_new(mapping) || site.dso == Some(KERNEL) && mapping.is_kernel_image() {
                    mapping.slide = Some(site.ip.wrapping_sub(address));
                }
            }
        }
    }

    /// Where an `address` of a binary, at `offset` in its file, lay when the sample was taken.
    pub fn locate(
        &self,
        site: &Site,
        (dso, build_id): (&str, Option<&str>),
        address: BinaryAddress,
        offset: Option<u64>,
    ) -> Option<(u64, &MappingRow)> {
        let ip = |mapping: &MappingRow| match mapping.mode {
            Mode::Kernel => Some(address.0.wrapping_add(mapping.slide?)),
            _ => (mapping.start).checked_add(offset?.checked_sub(mapping.file_offset)?),
        };
        let mappings = [site.pid, None]
            .into_iter()
            .filter_map(|pid| self.0.get(&pid));
        (mappings.flatten())
            .filter_map(|it| Some((ip(it).filter(|&ip| it.holds(ip))?, it)))
            .filter(|(_, it)| it.is_of(Some(dso), build_id))
            .max_by_key(|(_, it)| site.likelihood(it))
    }

    /// The mapping of `ip`, which is the sample's own or one of its last branches'.
    pub fn find(&self, site: &Site, ip: u64) -> Option<&MappingRow> {
        [site.pid, None].iter().find_map(|pid| {
            let mappings = self.0.get(pid)?;
            let holders = mappings[near(mappings, ip)]
                .iter()
                .filter(|mapping| mapping.holds(ip));
            holders.max_by_key(|mapping| site.likelihood(mapping))
        })
    }
}

/// The mappings among which are all that hold `ip`.
fn near(mappings: &[MappingRow], ip: u64) -> Range<usize> {
    let end = mappings.partition_point(|mapping| mapping.start <= ip);
    mappings[..end].partition_point(|mapping| mapping.reach <= ip)..end
}
