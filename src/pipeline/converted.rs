//! What became of a recording.

use crate::flow::Code;
use crate::schema::Table;
use crate::synth::RunningTotals;
use crate::table::BinaryRow;

#[derive(Clone, Debug, Default)]
pub struct Converted {
    pub instructions: u64,
    /// Branch rows that pass the filters, written or not.
    pub branches: u64,
    pub samples: u64,
    pub gaps: u64,
    pub decoded_bytes: u64,
    pub undecoded_bytes: u64,
    /// `time` comes from the records of fragments, and not from the trace.
    pub has_fragment_times: bool,
    /// Most undecoded trace first.
    pub missing_binaries: Vec<MissingBinary>,
    pub binaries: Vec<BinaryRow>,
    /// Those that ran and that no build ID vouches for, each with its instructions.
    pub unverified: Vec<(String, u64)>,
    /// Each table, in the order of `Table::ALL`, and its number of files.
    pub parts: Vec<(Table, usize)>,
}

/// A binary that would close some gaps, had the right file been found.
#[derive(Clone, Debug)]
pub struct MissingBinary {
    pub dso: String,
    pub build_id: Option<String>,
    pub gaps: u64,
    pub bytes: u64,
    /// The cause and the remedy.
    pub problem: String,
}

impl Converted {
    /// With no samples, binaries or parts yet.
    pub(super) fn new(totals: &RunningTotals, code: &Code) -> Self {
        let missing = |(&binary, &(gaps, bytes))| {
            let row = BinaryRow::of(code.binary(binary));
            (!row.verified || row.kernel).then_some(MissingBinary {
                dso: row.dso,
                build_id: row.build_id,
                gaps,
                bytes,
                problem: code.binary(binary).problem().to_owned(),
            })
        };
        let mut missing_binaries: Vec<_> = totals.gaps_in.iter().filter_map(missing).collect();
        missing_binaries
            .sort_by(|a, b| (b.bytes, &a.dso, &a.build_id).cmp(&(a.bytes, &b.dso, &b.build_id)));
        let undecoded_bytes = totals.total(|stream| stream.undecoded_bytes);
        Self {
            instructions: totals.total(|stream| stream.instructions),
            branches: totals.total(|stream| stream.branches),
            gaps: totals.total(|stream| stream.gaps),
            decoded_bytes: (totals.total(|stream| stream.bytes)).saturating_sub(undecoded_bytes),
            undecoded_bytes,
            missing_binaries,
            ..Self::default()
        }
    }
}
