//! The addresses at which a bare buffer's or a snapshot's trace ran, beside the code that was given.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::address::RuntimeAddress;
use crate::binary::Role;
use crate::coresight::{Deformatter, Register, Survey};
use crate::flow::{Reader, unit_of};
use crate::recording::{Format, Lookup, Recording, Window};

const MAX_RANGES: usize = 8;
/// Addresses closer than this are always in one range.
const MIN_DISTANCE: u64 = 256 << 10;

/// From the lowest address that a packet names to the highest, in order.
#[derive(Default)]
pub struct Ranges {
    pub all: Vec<RangeInclusive<u64>>,
    without_code: Vec<RangeInclusive<u64>>,
    /// Indices in `Recording::binaries`.
    entered: BTreeSet<u32>,
}

impl Ranges {
    pub fn of(recording: &Recording) -> Self {
        let (mut all, mut without_code, mut entered) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (unit, survey) in surveys(recording) {
            let space = recording.kernel(unit);
            for address in survey
                .pages
                .values()
                .flat_map(|it| [*it.start(), *it.end()])
            {
                all.push(address);
                let always = Window { start: 0, end: 0 };
                match space.map(|space| (space, space.lookup(RuntimeAddress(address), always))) {
                    Some((space, Lookup::One(index))) => {
                        entered.insert(space.mappings[index as usize].binary);
                    }
                    _ => without_code.push(address),
                }
            }
        }
        Self {
            all: clusters(all),
            without_code: clusters(without_code),
            entered,
        }
    }
}

fn surveys(recording: &Recording) -> BTreeMap<u32, Survey> {
    let (mut surveys, mut deformatter) = (BTreeMap::<_, Survey>::new(), Deformatter::default());
    for fragment in &recording.fragments {
        let mut reader = Reader::new(recording, fragment, &mut deformatter);
        let mut goes_on = true;
        while goes_on {
            let mut steps = std::iter::from_fn(|| reader.step(&mut deformatter));
            goes_on = steps.any(|step| step.barrier);
            for lane in deformatter.lanes() {
                let index = unit_of(recording, fragment, lane.id);
                if let Some((index, unit)) =
                    index.and_then(|it| Some((it, recording.units.get(it as usize)?)))
                {
                    surveys
                        .entry(index)
                        .or_default()
                        .add(&unit.config, lane.unread());
                }
                lane.consume(lane.unread().len());
            }
        }
    }
    surveys
}

/// Splits the addresses at their widest distances.
fn clusters(mut addresses: Vec<u64>) -> Vec<RangeInclusive<u64>> {
    addresses.sort_unstable();
    let mut distances = Vec::from_iter(addresses.windows(2).map(|pair| pair[1] - pair[0]));
    distances.sort_unstable();
    let widest_joined = distances.iter().nth_back(MAX_RANGES - 1).copied();
    let near = MIN_DISTANCE.max(widest_joined.unwrap_or(0));
    let clusters = addresses.chunk_by(|a, b| b - a <= near);
    clusters.map(|it| it[0]..=it[it.len() - 1]).collect()
}

fn listed(ranges: &[RangeInclusive<u64>]) -> String {
    let spelled = |range: &RangeInclusive<u64>| format!("{:#x}-{:#x}", range.start(), range.end());
    Vec::from_iter(ranges.iter().map(spelled)).join(", ")
}

/// `contradicted` has the `dso` of files. With `is_part`, the ranges are those of a sample.
pub fn warnings(
    recording: &Recording,
    ranges: &Ranges,
    contradicted: &BTreeSet<Arc<str>>,
    is_part: bool,
) -> Vec<String> {
    let trace = if is_part {
        "a sample of the trace"
    } else {
        "the trace"
    };
    let mut warnings = Vec::new();
    if !ranges.without_code.is_empty() {
        let mut warning = format!(
            "{trace} ran in {}, where no code is given",
            listed(&ranges.without_code)
        );
        for (index, wanted) in (0..).zip(&recording.binaries) {
            let is_elf = matches!(wanted.role, Role::Named { .. } | Role::Kernel { .. });
            if is_elf && !ranges.entered.contains(&index) {
                warning += &format!(", and not in {}", placed(recording, index));
            }
        }
        warnings.push(format!(
            "{warning}. Give each file that ran with --elf FILE@ADDRESS, where ADDRESS is that of \
             its first segment, as on its first line in /proc/PID/maps"
        ));
    }
    for (index, wanted) in (0..).zip(&recording.binaries) {
        if contradicted.contains(&wanted.path) {
            warnings.push(format!(
                "{trace} ran in {}, and contradicts {}. Check that file's build and address{}",
                listed(&ranges.all),
                placed(recording, index),
                other_causes(recording)
            ));
        }
    }
    warnings
}

/// A binary's name, and where its code lies.
fn placed(recording: &Recording, binary: u32) -> String {
    let mappings = recording.spaces.iter().flat_map(|space| &space.mappings);
    let own = mappings.filter(|mapping| mapping.binary == binary);
    let start = own.clone().map(|it| it.start.0).min().unwrap_or(0);
    let end = own.map(|it| it.end.0).max().unwrap_or(0);
    let name = &recording.binaries[binary as usize].path;
    format!("{name}, whose code is placed at {start:#x}-{end:#x}")
}

fn other_causes(recording: &Recording) -> String {
    if recording.format != Format::Raw {
        return String::new();
    }
    let is_modern = recording.units[0].config.is_etm4_or_ete();
    let remedy = Register::remedy(if is_modern { "TRCCONFIGR" } else { "ETMCR" });
    format!(
        ". If both are right, the buffer may lack its --write-pointer, or the unit's options may be unusual. {remedy}"
    )
}
