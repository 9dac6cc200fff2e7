//! What all the decoders of a recording share, and which clock its rows get.

use std::ops::RangeInclusive;

use super::image::LoadMap;
use super::segment::{Reader, Source, TimestampScan, tick_span, unit_of};
use crate::coresight::Deformatter;
use crate::recording::Recording;

/// What the user says of the trace's timestamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimestampUse {
    #[default]
    AsRecorded,
    Ignored,
    Trusted,
}

/// Where the `time` column comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeSource {
    Trace,
    AuxRecord,
    None,
}

impl TimeSource {
    pub fn name(self) -> &'static str {
        match self {
            Self::Trace => "trace",
            Self::AuxRecord => "aux_record",
            Self::None => "none",
        }
    }

    pub fn of(recording: &Recording, timestamps: TimestampUse) -> Self {
        /// A unit whose timestamps work sends one at the start of every fragment.
        const FRAGMENTS_TRIED: usize = 64;
        let usable = match timestamps {
            TimestampUse::AsRecorded => recording.ticks_are_perf_time,
            TimestampUse::Ignored => false,
            TimestampUse::Trusted => true,
        };
        let with_trace = (0..)
            .zip(&recording.fragments)
            .filter(|(_, it)| !it.extents.is_empty());
        let ticks_in = |(index, _)| has_timestamps(recording, index);
        let enabled = recording.units.iter().any(|unit| unit.config.timestamps());
        if usable && enabled && with_trace.take(FRAGMENTS_TRIED).any(ticks_in) {
            Self::Trace
        } else if recording
            .fragments
            .iter()
            .any(|fragment| fragment.time.is_some())
        {
            Self::AuxRecord
        } else {
            Self::None
        }
    }
}

/// Whether any source that begins in the fragment's first bytes has a timestamp.
fn has_timestamps(recording: &Recording, index: u32) -> bool {
    const FIRST_BYTES: u64 = 4096;
    let fragment = &recording.fragments[index as usize];
    let mut deformatter = Deformatter::default();
    let mut reader = Reader::new(recording, fragment, &mut deformatter);
    while reader.step(&mut deformatter).is_some()
        && deformatter
            .lanes()
            .iter()
            .all(|lane| lane.end() < FIRST_BYTES)
    {}
    let mut sources = deformatter.lanes().iter().filter_map(|lane| {
        let unit = unit_of(recording, fragment, lane.id)?;
        let source = Source {
            fragment: index,
            unit,
            trace_id: lane.id,
        };
        (recording.units.get(unit as usize)?.config.timestamps()).then_some(source)
    });
    sources.any(|source| TimestampScan::new(recording, source).next().is_some())
}

pub struct DecodeContext<'a> {
    pub load_map: LoadMap<'a>,
    pub time_source: TimeSource,
    pub ignore_timestamps: bool,
    pub trust_code: bool,
    /// Fill `Decoded::ranges`, which is slow.
    pub logs_ranges: bool,
    /// Fill `LegBatch::readings`.
    pub logs_readings: bool,
}

impl<'a> DecodeContext<'a> {
    pub fn new(load_map: LoadMap<'a>, timestamps: TimestampUse, trust_code: bool) -> Self {
        Self {
            time_source: TimeSource::of(load_map.recording, timestamps),
            ignore_timestamps: timestamps == TimestampUse::Ignored,
            load_map,
            trust_code,
            logs_ranges: false,
            logs_readings: false,
        }
    }

    /// The range of `ticks`, if they say more than `time` does.
    pub fn tick_span(&self) -> Option<RangeInclusive<u64>> {
        let recording = self.load_map.recording;
        let enabled = recording.units.iter().any(|unit| unit.config.timestamps());
        let say_more = enabled && !self.ignore_timestamps && self.time_source != TimeSource::Trace;
        say_more.then(|| tick_span(recording))?
    }
}
