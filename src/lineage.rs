//! Recognises a perf.data that was read while it was still being recorded or copied.
//!
//! Such a file is *partial*: but for its header, which the recorder writes last, it is a prefix of
//! the whole one. The two have different fingerprints, and a dataset must hold only the longer.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// The most bytes that one sample covers.
const SAMPLE_BYTES: usize = 4096;
/// The first sample ends this far into the trace.
const FIRST_SAMPLE: usize = 16;

/// How a file may have come to be shorter than its recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    /// It is cut short, or its header is unfinished.
    Cut,
    /// It is in perf's pipe format, which has no mark at its end.
    Open,
    Whole,
}

/// What a dataset keeps of a file's bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    pub ending: Ending,
    /// From the first record on.
    bytes: usize,
    /// The hash of those bytes, unless the file is whole.
    hash: Option<u64>,
    /// Hashes of the bytes before points whose distance from the start of the trace doubles.
    samples: Vec<u64>,
}

impl Lineage {
    /// `records` is the file from its first record on, in which trace begins at `first_trace`.
    pub fn new(mut records: &[u8], first_trace: Option<usize>, ending: Ending) -> Self {
        if ending == Ending::Cut {
            // Some copiers set the file's length first, and then fill it.
            let filled = records.iter().rposition(|&byte| byte != 0);
            records = &records[..filled.map_or(0, |last| last + 1)];
        }
        let ends = (0..usize::BITS - 8).map_while(|step| {
            let end = first_trace?.checked_add(FIRST_SAMPLE << step)?;
            records.get(end.saturating_sub(SAMPLE_BYTES)..end)
        });
        Self {
            ending,
            bytes: records.len(),
            hash: (ending != Ending::Whole).then(|| xxh3_64(records)),
            samples: ends.map(xxh3_64).collect(),
        }
    }

    /// Equal for all files of one recording that hold trace.
    pub fn key(&self) -> Option<u64> {
        self.samples.first().copied()
    }

    fn is_shorter_than(&self, other: &Self) -> bool {
        self.ending != Ending::Whole && (self.bytes, self.ending) < (other.bytes, other.ending)
    }

    /// Whether the file of `longer`, whose `records` are at hand, begins with all of this one.
    pub fn is_prefix_of(&self, longer: &Self, records: &[u8]) -> bool {
        self.is_shorter_than(longer) && records.get(..self.bytes).map(xxh3_64) == self.hash
    }

    /// The same, as far as the samples tell.
    pub fn is_continued_by(&self, longer: &Self) -> bool {
        self.is_shorter_than(longer)
            && self.key().is_some()
            && longer.samples.starts_with(&self.samples)
    }
}

/// What is known of a file that was converted in format 1, which kept no lineage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OldFile {
    pub completeness: Completeness,
    /// Its size. Unless it is a `CutCopy`, this may be that of a packed form.
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Completeness {
    /// It is exactly the first bytes of the whole file.
    CutCopy,
    /// It is partial, and its header may be unfinished.
    Partial,
    /// It has all of its records, but may lack its last bytes.
    Unknown,
    /// It is whole, or in the pipe format.
    Whole,
}
