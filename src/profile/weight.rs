//! What a function's share of a profile is measured in.

use crate::dataset::read::{Dataset, RecordingRow};
use crate::error::Error;

/// The value of `--by`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Weight {
    /// Instructions run
    #[default]
    Instructions,
    /// Time traced; needs `convert --durations` and timestamps
    Time,
    /// Processor cycles; needs `convert --durations` and cycle counts
    Cycles,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Instructions,
    Nanoseconds,
    Ticks,
    Cycles,
}

impl Weight {
    /// Time is in ticks unless all these recordings' timestamps count the perf clock.
    pub fn unit<'a>(self, mut recordings: impl Iterator<Item = &'a RecordingRow>) -> Unit {
        match self {
            Self::Instructions => Unit::Instructions,
            Self::Time if recordings.all(|row| row.time_source == "trace") => Unit::Nanoseconds,
            Self::Time => Unit::Ticks,
            Self::Cycles => Unit::Cycles,
        }
    }
}

impl Unit {
    /// Also its column of `stacks`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Instructions => "instructions",
            Self::Nanoseconds => "nanoseconds",
            Self::Ticks => "ticks",
            Self::Cycles => "cycles",
        }
    }

    /// The error for a recording whose column is NULL throughout.
    pub(super) fn is_lacking(self, dataset: &Dataset, recording: &RecordingRow) -> Error {
        let (weight, packets, term) = match self {
            Self::Cycles => ("cycles", "cycle counts", "cycacc"),
            _ => ("time", "timestamps", "timestamp"),
        };
        let cause = if recording.options.split(' ').any(|it| it == "--durations") {
            format!(
                "has no {packets} that can be used. Record with perf record -e cs_etm/{term}/, \
                 and convert without Z in --itrace"
            )
        } else {
            "was converted without --durations. Convert it again with that option".to_owned()
        };
        let path = &recording.path;
        let message = format!("--by {weight} cannot weigh {path:?}, which {cause}");
        Error::input(dataset.location(), message)
    }
}
