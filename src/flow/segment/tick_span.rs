//! The first and the last timestamp of a recording, found without following any code.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::excerpt::Source;
use super::look_ahead::TimestampScan;
use super::reader::{Reader, unit_of};
use crate::coresight::Deformatter;
use crate::recording::Recording;

/// Reads only the first and the last fragment of each buffer that have a timestamp.
pub fn tick_span(recording: &Recording) -> Option<RangeInclusive<u64>> {
    let mut buffers = BTreeMap::<_, Vec<u32>>::new();
    for (index, fragment) in (0..).zip(&recording.fragments) {
        buffers.entry(fragment.stream).or_default().push(index);
    }
    let timestamps = |&fragment: &u32| {
        let sources = sources(recording, fragment).into_iter();
        sources.map(|source| TimestampScan::new(recording, source).map(|found| found.ticks))
    };
    let first = |fragment| {
        timestamps(fragment)
            .filter_map(|mut ticks| ticks.next())
            .min()
    };
    let last = |fragment| timestamps(fragment).filter_map(Iterator::last).max();
    let start = buffers
        .values()
        .filter_map(|all| all.iter().find_map(first))
        .min()?;
    let end = buffers
        .values()
        .filter_map(|all| all.iter().rev().find_map(last))
        .max()?;
    Some(start..=end)
}

/// The sources in a fragment whose units send timestamps.
fn sources(recording: &Recording, index: u32) -> Vec<Source> {
    let fragment = &recording.fragments[index as usize];
    let mut deformatter = Deformatter::default();
    let mut reader = Reader::new(recording, fragment, &mut deformatter);
    while reader.step(&mut deformatter).is_some() {
        for lane in deformatter.lanes() {
            lane.consume(lane.unread().len());
        }
    }
    let source = |trace_id| {
        let unit = unit_of(recording, fragment, trace_id)?;
        let source = Source {
            fragment: index,
            unit,
            trace_id,
        };
        (recording.units.get(unit as usize)?.config.timestamps()).then_some(source)
    };
    deformatter
        .lanes()
        .iter()
        .filter_map(|lane| source(lane.id))
        .collect()
}
