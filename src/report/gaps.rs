//! The trace that was not decoded: why, where, and what would mend it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::section::{Cell, Format, Section};
use crate::dataset::read::{Dataset, Row};
use crate::error::Result;
use crate::profile::{Binary, Names, Renamed, Sum, Text, add};
use crate::schema::Table;

/// How many CPUs or binaries a sentence names.
const MAX_NAMED: usize = 4;

#[derive(Clone, Default)]
struct Loss {
    gaps: u64,
    /// `None` if no gap's size is known.
    bytes: Option<u64>,
    /// The lowest and the highest run-time address at which decoding stopped.
    addresses: Option<(u64, u64)>,
    /// Of the first gap that a binary caused. It has the remedy.
    detail: Option<String>,
    /// Some are of a bare buffer or a snapshot, where perf's options are no remedy.
    is_without_perf: bool,
}

#[derive(Default)]
pub struct Losses {
    /// By the reason, and by the binary where one is missing.
    by_cause: BTreeMap<(Text, Binary), Loss>,
    by_location: BTreeMap<Location, Loss>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Location {
    cpu: Option<i64>,
    mode: Option<&'static str>,
    dso: Option<Text>,
}

impl Loss {
    fn add(&mut self, more: &Self) {
        self.gaps += more.gaps;
        self.is_without_perf |= more.is_without_perf;
        if let Some(bytes) = more.bytes {
            add(self.bytes.get_or_insert(0), bytes);
        }
        if let Some((low, high)) = more.addresses {
            let known = self.addresses.unwrap_or((low, high));
            self.addresses = Some((known.0.min(low), known.1.max(high)));
        }
        if self.detail.is_none() {
            self.detail.clone_from(&more.detail);
        }
    }

    fn span(&self) -> Option<String> {
        self.addresses.map(|(low, high)| match low == high {
            true => format!("{low:#x}"),
            false => format!("{low:#x}-{high:#x}"),
        })
    }
}

impl Sum for Losses {
    fn add(&mut self, other: Self, renamed: &Renamed) {
        for ((reason, binary), more) in other.by_cause {
            let cause = (renamed.text(reason), renamed.binary(binary));
            self.by_cause.entry(cause).or_default().add(&more);
        }
        for (location, more) in other.by_location {
            let dso = location.dso.map(|dso| renamed.text(dso));
            let loss = self.by_location.entry(Location { dso, ..location });
            loss.or_default().add(&more);
        }
    }
}

impl Losses {
    pub fn read(dataset: &Dataset, names: &mut Names) -> Result<Self> {
        let mut losses = Self::default();
        let columns = ["dso", "build_id", "reason", "bytes", "detail", "cpu", "ip"];
        let [reason, bytes, detail, cpu, ip]: [usize; 5] = [2, 3, 4, 5, 6];
        let mut count = |row: &Row| {
            let gap = Loss {
                gaps: 1,
                bytes: row.uint(bytes),
                addresses: row.uint(ip).map(|ip| (ip, ip)),
                detail: None,
                is_without_perf: matches!(&*row.recording().format, "raw" | "snapshot"),
            };
            let binary = names.binary(row, 0);
            let location = Location {
                cpu: row.int(cpu),
                mode: row.uint(ip).and_then(|ip| mode(ip, row.text(0))),
                dso: binary.dso,
            };
            losses.by_location.entry(location).or_default().add(&gap);

            let binary = match row.text(reason) {
                Some("missing_binary" | "wrong_binary") => binary,
                _ => Binary::default(),
            };
            let reason = names.cell(row, reason).unwrap_or_else(|| names.intern(""));
            let loss = losses.by_cause.entry((reason, binary)).or_default();
            loss.add(&gap);
            if loss.detail.is_none() && binary.dso.is_some() {
                loss.detail = row.text(detail).map(str::to_owned);
            }
            Ok(())
        };
        for recording in dataset.chunks(1) {
            if recording.recordings()[0].totals.gaps > 0 {
                recording.scan(Table::Gaps, &columns, &mut count)?;
            }
        }
        Ok(losses)
    }

    pub fn by_cause(&self, names: &Names, top: usize) -> Section {
        let losses = greatest_first(&self.by_cause);
        let rows = losses.iter().take(top).map(|((reason, binary), loss)| {
            let reason = names.text(*reason);
            vec![
                loss.bytes.map_or(Cell::Empty, Cell::from),
                loss.gaps.into(),
                reason.into(),
                Cell::Text(remedy(reason, *binary, loss, names)),
            ]
        });
        Section::new(
            "gaps",
            "Trace not decoded",
            "The other tables lack whatever ran in these gaps, which are those of all threads.",
            &[
                ("bytes", Format::Count),
                ("gaps", Format::Count),
                ("reason", Format::Text),
                ("remedy", Format::Text),
            ],
            rows.collect(),
        )
        .out_of(losses.len())
    }

    pub fn by_location(&self, names: &Names, top: usize) -> Section {
        let losses = greatest_first(&self.by_location);
        let rows = losses.iter().take(top).map(|(location, loss)| {
            vec![
                loss.bytes.map_or(Cell::Empty, Cell::from),
                loss.gaps.into(),
                (location.cpu).map_or(Cell::Empty, |cpu| Cell::Integer(cpu.into())),
                location.mode.map_or(Cell::Empty, Cell::from),
                loss.span().into(),
                (location.dso).map_or(Cell::Empty, |dso| names.text(dso).into()),
            ]
        });
        Section::new(
            "gap_locations",
            "Where decoding stopped",
            "The run-time addresses at which gaps begin. What ran after them is not known.",
            &[
                ("bytes", Format::Count),
                ("gaps", Format::Count),
                ("cpu", Format::Count),
                ("mode", Format::Text),
                ("addresses", Format::Text),
                ("binary", Format::Text),
            ],
            rows.collect(),
        )
        .out_of(losses.len())
    }

    /// Such as `Gaps begin on CPU 1 (100%); in kernel code (100%); at 0xffff8000-0xffff9000 in …`.
    pub fn sentence(&self, names: &Names) -> String {
        let cpu = |at: &Location| at.cpu.map(|cpu| format!("CPU {cpu}"));
        let mode = |at: &Location| at.mode.map(|mode| format!("{mode} code"));
        let binary = |at: &Location| {
            let unmapped = at.mode.map(|mode| format!("unmapped {mode} code"));
            at.dso.map(|dso| names.text(dso).to_owned()).or(unmapped)
        };
        let in_span = |name: &str, loss: &Loss| match loss.span() {
            Some(span) => format!("{span} in {name}"),
            None => name.to_owned(),
        };
        let clauses = [
            ("on", self.shares(cpu, |name, _| name.to_owned())),
            ("in", self.shares(mode, |name, _| name.to_owned())),
            ("at", self.shares(binary, in_span)),
        ];
        let clauses = clauses.iter().filter(|(_, list)| !list.is_empty());
        match Vec::from_iter(clauses.map(|(word, list)| format!("{word} {list}"))) {
            clauses if clauses.is_empty() => "The trace does not show where.".to_owned(),
            clauses => format!("By their bytes, the gaps begin {}.", clauses.join("; ")),
        }
    }

    /// The groups that lost most, and 1% or more, each with its share of the bytes that were lost.
    fn shares(
        &self,
        group: impl Fn(&Location) -> Option<String>,
        describe: impl Fn(&str, &Loss) -> String,
    ) -> String {
        let (mut groups, mut all) = (BTreeMap::<_, Loss>::new(), Loss::default());
        for (location, loss) in &self.by_location {
            all.add(loss);
            if let Some(name) = group(location).filter(|_| loss.bytes > Some(0)) {
                groups.entry(name).or_default().add(loss);
            }
        }
        let groups = greatest_first(&groups).into_iter().take(MAX_NAMED);
        let groups = groups.filter(|(_, loss)| loss.bytes >= all.bytes.map(|bytes| bytes / 100));
        let described = groups.map(|(name, loss)| {
            let share = Cell::ratio(loss.bytes.unwrap_or(0), all.bytes.unwrap_or(0));
            format!("{} ({})", describe(name, loss), share.shown(Format::Share))
        });
        Vec::from_iter(described).join(", ")
    }
}

fn greatest_first<K>(losses: &BTreeMap<K, Loss>) -> Vec<(&K, &Loss)> {
    let mut losses = Vec::from_iter(losses);
    losses.sort_by_key(|(_, loss)| Reverse((loss.bytes, loss.gaps)));
    losses
}

/// `None` for an unmapped address that may be a 32-bit kernel's or a 32-bit program's.
fn mode(ip: u64, dso: Option<&str>) -> Option<&'static str> {
    const HIGH_32_BIT: std::ops::Range<u64> = 0xbf00_0000..1 << 32;
    match dso {
        _ if ip.cast_signed() < 0 => Some("kernel"),
        Some(dso) if dso.contains("kernel.kallsyms") || dso.ends_with(".ko") => Some("kernel"),
        None if HIGH_32_BIT.contains(&ip) => None,
        _ => Some("user"),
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
        "unmapped" if loss.is_without_perf => {
            "give the code that ran there with --elf FILE@ADDRESS"
        }
        "patched_code" if loss.is_without_perf => "capture with no ftrace or kprobes at work",
        "truncated" if loss.is_without_perf => {
            "stop the trace and flush the sink before it is read"
        }
        "overflow" if loss.is_without_perf => "trace less, or into a larger buffer",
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
