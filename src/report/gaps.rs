//! The trace that was not decoded, and what would mend it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::names::{Binary, Names, Renamed, Text};
use super::section::{Cell, Format, Section, add};
use super::sums::Sum;
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::schema::Table;

#[derive(Default)]
struct Loss {
    gaps: u64,
    /// `None` if no gap's size is known.
    bytes: Option<u64>,
    /// Of the first gap that a binary caused. It has the remedy.
    detail: Option<String>,
}

/// The gaps by their reason, and by their binary where one is missing.
#[derive(Default)]
pub struct Losses(BTreeMap<(Text, Binary), Loss>);

impl Loss {
    fn add(&mut self, gaps: u64, bytes: Option<u64>) {
        self.gaps += gaps;
        if let Some(bytes) = bytes {
            add(self.bytes.get_or_insert(0), bytes);
        }
    }
}

impl Sum for Losses {
    fn read(dataset: &Dataset, names: &mut Names) -> Result<Self> {
        let mut losses = BTreeMap::<_, Loss>::new();
        let columns = ["dso", "build_id", "reason", "bytes", "detail"];
        dataset.scan(Table::Gaps, &columns, |row| {
            let reason = row.text("reason").unwrap_or_default();
            let binary = match reason {
                "missing_binary" | "wrong_binary" => names.binary(row, 0),
                _ => Binary::default(),
            };
            let loss = losses.entry((names.intern(reason), binary)).or_default();
            loss.add(1, row.uint("bytes"));
            if loss.detail.is_none() && binary.dso.is_some() {
                loss.detail = row.text("detail").map(str::to_owned);
            }
            Ok(())
        })?;
        Ok(Self(losses))
    }

    fn add(&mut self, other: Self, renamed: &Renamed) {
        for ((reason, binary), more) in other.0 {
            let cause = (renamed.text(reason), renamed.binary(binary));
            let loss = self.0.entry(cause).or_default();
            loss.add(more.gaps, more.bytes);
            loss.detail = loss.detail.take().or(more.detail);
        }
    }
}

impl Losses {
    pub fn by_cause(&self, names: &Names, top: usize) -> Section {
        let mut losses = Vec::from_iter(&self.0);
        losses.sort_by_key(|(_, loss)| Reverse((loss.bytes, loss.gaps)));
        let rows = losses.iter().take(top).map(|((reason, binary), loss)| {
            let reason = names.text(*reason);
            vec![
                loss.bytes.map_or(Cell::Empty, Cell::from),
                loss.gaps.into(),
                reason.into(),
                Cell::Text(remedy(reason, *binary, loss, names)),
            ]
        });
        Section {
            id: "gaps",
            title: "Trace not decoded",
            note: "The other tables lack whatever ran in these gaps.".into(),
            columns: &[
                ("bytes", Format::Count),
                ("gaps", Format::Count),
                ("reason", Format::Text),
                ("remedy", Format::Text),
            ],
            rows: rows.collect(),
            left_out: losses.len().saturating_sub(top),
        }
    }
}

fn remedy(reason: &str, binary: Binary, loss: &Loss, names: &Names) -> String {
    let dso = binary.dso.map_or("the binary", |dso| names.text(dso));
    let build = binary.build_id.map(|id| names.text(id));
    let build = build.map_or(String::new(), |id| format!(" (build ID {id})"));
    if let Some(detail) = &loss.detail {
        return format!("{dso}{build}: {detail}");
    }
    let fixed = match reason {
        "patched_code" => "record with --kcore, and with no ftrace or kprobes at work",
        "unmapped" => "none: the recording maps no file there, as with generated code",
        "ambiguous_mapping" => {
            "record with timestamps (-e cs_etm/timestamp/), which tell the mappings apart"
        }
        "overflow" => "trace less: user space only, or an address filter",
        "truncated" => "record with a larger AUX buffer (perf record -m,SIZE)",
        "lost_records" => "record with a larger data buffer (perf record -m SIZE)",
        "no_sync" => "none: decoding can begin only at a synchronisation packet",
        _ => "see the detail column of the gaps table",
    };
    fixed.to_owned()
}
