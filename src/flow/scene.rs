//! What all the decoders of a recording share, and which clock its rows get.

use super::layout::Layouts;
use super::scout::Scout;
use crate::coresight::{Config, Deformatter};
use crate::recording::{Fragment, Recording};

/// What the user says of the trace's timestamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timestamps {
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

    fn of(recording: &Recording, timestamps: Timestamps) -> Self {
        /// A unit whose timestamps work sends one at the start of every fragment.
        const FRAGMENTS_TRIED: usize = 64;
        let usable = match timestamps {
            Timestamps::AsRecorded => recording.ticks_are_perf_time,
            Timestamps::Ignored => false,
            Timestamps::Trusted => true,
        };
        let ticks_in = |fragment: &Fragment| {
            let mut deformatter = Deformatter::default();
            let mut reader = super::Reader::new(recording, fragment, &mut deformatter);
            while reader.step(&mut deformatter).is_some()
                && deformatter.lanes().iter().all(|l| l.end() < 4096)
            {}
            deformatter.lanes().iter().any(|lane| {
                let config = super::decode::unit_of(recording, fragment, lane.id)
                    .and_then(|u| recording.units.get(u as usize));
                let config = config.map(|unit| unit.config).filter(Config::timestamps);
                config.is_some_and(|c| {
                    Scout::new(recording, fragment, lane.id, c)
                        .ticks_from(0)
                        .is_some()
                })
            })
        };
        let with_trace = recording.fragments.iter().filter(|f| !f.extents.is_empty());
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

pub struct Scene<'a> {
    pub layouts: Layouts<'a>,
    pub time_source: TimeSource,
    pub ignore_timestamps: bool,
    pub trust_code: bool,
}

impl<'a> Scene<'a> {
    pub fn new(layouts: Layouts<'a>, timestamps: Timestamps, trust_code: bool) -> Self {
        Self {
            time_source: TimeSource::of(layouts.recording, timestamps),
            ignore_timestamps: timestamps == Timestamps::Ignored,
            layouts,
            trust_code,
        }
    }
}
