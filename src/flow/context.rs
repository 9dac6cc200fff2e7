//! What all the decoders of a recording share, and which clock its rows get.

use super::image::LoadMap;
use super::look_ahead::LookAhead;
use crate::coresight::{Config, Deformatter};
use crate::recording::{Fragment, Recording};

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

    fn of(recording: &Recording, timestamps: TimestampUse) -> Self {
        /// A unit whose timestamps work sends one at the start of every fragment.
        const FRAGMENTS_TRIED: usize = 64;
        let usable = match timestamps {
            TimestampUse::AsRecorded => recording.ticks_are_perf_time,
            TimestampUse::Ignored => false,
            TimestampUse::Trusted => true,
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
                    LookAhead::new(recording, fragment, lane.id, c)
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

pub struct DecodeContext<'a> {
    pub load_map: LoadMap<'a>,
    pub time_source: TimeSource,
    pub ignore_timestamps: bool,
    pub trust_code: bool,
}

impl<'a> DecodeContext<'a> {
    pub fn new(load_map: LoadMap<'a>, timestamps: TimestampUse, trust_code: bool) -> Self {
        Self {
            time_source: TimeSource::of(load_map.recording, timestamps),
            ignore_timestamps: timestamps == TimestampUse::Ignored,
            load_map,
            trust_code,
        }
    }
}
