//! A row of `recordings`.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::error::Error;

/// The `labels` column.
pub type Labels = BTreeMap<String, String>;

/// The counts in a row of `recordings`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// Instructions decoded that pass the filters.
    pub instructions: u64,
    /// Branch rows that pass the filters, whether or not `branches` holds them.
    pub branches: u64,
    /// Rows in `gaps`.
    pub gaps: u64,
    /// Bytes of trace that were decoded.
    pub decoded_bytes: u64,
    /// Bytes of trace that were not, as far as they are known.
    pub undecoded_bytes: u64,
}

impl Totals {
    /// Such as `99.5%`, rounded down so that 100% means all of it. `None` if there is no trace.
    pub(crate) fn share_decoded(&self) -> Option<String> {
        let decoded = u128::from(self.decoded_bytes);
        let permille = (decoded * 1000).checked_div(decoded + u128::from(self.undecoded_bytes))?;
        Some(format!("{}.{}%", permille / 10, permille % 10))
    }

    pub(crate) fn sum(all: impl IntoIterator<Item = Self>) -> Self {
        all.into_iter().fold(Self::default(), |sum, one| Self {
            instructions: sum.instructions.saturating_add(one.instructions),
            branches: sum.branches.saturating_add(one.branches),
            gaps: sum.gaps.saturating_add(one.gaps),
            decoded_bytes: sum.decoded_bytes.saturating_add(one.decoded_bytes),
            undecoded_bytes: sum.undecoded_bytes.saturating_add(one.undecoded_bytes),
        })
    }
}

/// The columns are as `schemas/recordings.md` describes them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordingRow {
    /// The fingerprint.
    pub recording: String,
    pub path: String,
    pub format: String,
    pub host: Option<String>,
    pub command_line: Option<String>,
    pub options: String,
    pub time_source: String,
    pub totals: Totals,
    pub labels: Labels,
    /// Microseconds since 1970.
    pub recorded_at: Option<i64>,
    pub cpu_model: Option<String>,
    pub duration: Option<u64>,
    pub unverified_instructions: Option<u64>,
}

/// `KEY=VALUE`. An empty value stands for the absence of the key.
#[derive(Clone, Debug)]
pub struct Label {
    pub key: String,
    pub value: String,
}

impl Label {
    /// `labels` with all of `changes` made.
    pub fn apply(changes: &[Self], mut labels: Labels) -> Labels {
        for Self { key, value } in changes {
            match value.is_empty() {
                true => labels.remove(key),
                false => labels.insert(key.clone(), value.clone()),
            };
        }
        labels
    }

    pub fn holds_in(&self, labels: &Labels) -> bool {
        labels.get(&self.key).map_or("", String::as_str) == self.value
    }
}

impl FromStr for Label {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.split_once('=') {
            Some((key, value)) if !key.trim().is_empty() => Ok(Self {
                key: key.trim().to_owned(),
                value: value.trim().to_owned(),
            }),
            _ => Err(Error::usage("write KEY=VALUE, such as build=nightly")),
        }
    }
}
