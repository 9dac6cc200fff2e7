//! What a version of a recording holds, and whether another version would hold more or less.

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::binary::{Binary, Role, Status, Wanted};
use crate::dataset::{Files, RecordingRow};
use crate::error::Result;
use crate::pipeline::Engine;
use crate::recording::Recording;
use crate::schema::Table;
use crate::settings::Spelled;
use crate::table::BinaryRow;

/// The tables that [`Holdings::read`] scans.
pub const TABLES: &[Table] = &[Table::Binaries, Table::Symbols, Table::Lines];

pub struct Holdings {
    row: RecordingRow,
    binaries: Vec<Held>,
}

/// A row of `binaries`, and what `symbols` and `lines` have of it. They have only those that ran.
pub struct Held {
    pub row: BinaryRow,
    ran: bool,
    names: Names,
    lines: Lines,
}

/// How much `lines` has of a binary.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lines {
    None,
    /// As when its split DWARF is missing.
    WithoutInlinedCalls,
    WithInlinedCalls,
}

impl Lines {
    fn add_row(&mut self, is_inlined: bool) {
        let row = if is_inlined {
            Self::WithInlinedCalls
        } else {
            Self::WithoutInlinedCalls
        };
        *self = row.max(*self);
    }

    /// What is missing, for one that is less than another.
    fn lack(self) -> &'static str {
        if self == Self::None {
            "source lines"
        } else {
            "inlined calls"
        }
    }
}

/// The functions that have a name.
#[derive(Clone, Copy, Default, PartialEq)]
struct Names {
    count: usize,
    hash: u64,
}

impl Names {
    fn add(&mut self, address: u64, name: &str) {
        self.count += 1;
        self.hash ^= xxh3_64_with_seed(name.as_bytes(), address);
    }

    fn of(binary: &Binary) -> Self {
        let mut names = Self::default();
        for (index, function) in (0..).zip(binary.functions()) {
            _ = binary
                .mangled(index)
                .map(|name| names.add(function.address.0, name));
        }
        names
    }
}

impl Holdings {
    pub fn read(files: &Files) -> Result<Self> {
        let mut binaries = Vec::new();
        let columns = [
            "dso",
            "build_id",
            "found",
            "verified",
            "kernel",
            "path",
            "instructions",
        ];
        files.scan(Table::Binaries, &columns, |row| {
            let text = |column| row.text(column).map(str::to_owned);
            let flag = |column| row.flag(column) == Some(true);
            binaries.push(Held {
                row: BinaryRow {
                    dso: text("dso").unwrap_or_default(),
                    build_id: text("build_id"),
                    found: flag("found"),
                    verified: flag("verified"),
                    kernel: flag("kernel"),
                    path: text("path"),
                    watches: Vec::new(),
                },
                ran: row.uint("instructions") > Some(0),
                names: Names::default(),
                lines: Lines::None,
            });
            Ok(())
        })?;
        let mut ran = FxHashMap::default();
        for Held {
            row, names, lines, ..
        } in binaries.iter_mut().filter(|held| held.ran)
        {
            let builds: &mut Vec<_> = ran.entry(&*row.dso).or_default();
            builds.push((row.build_id.as_deref(), names, lines));
        }
        for (table, columns) in [
            (
                Table::Symbols,
                &["dso", "build_id", "address", "mangled"][..],
            ),
            (Table::Lines, &["dso", "build_id", "inlined"]),
        ] {
            files.scan(table, columns, |row| {
                let builds = row
                    .text(0)
                    .and_then(|dso| ran.get_mut(dso))
                    .into_iter()
                    .flatten();
                for (_, names, lines) in builds.filter(|build| build.0 == row.text(1)) {
                    if table == Table::Lines {
                        lines.add_row(row.list(2).next().is_some());
                    }
                    _ = (row.uint(2).zip(row.text(3)))
                        .map(|(address, name)| names.add(address, name));
                }
                Ok(())
            })?;
        }
        Ok(Self {
            row: files.marker.row.clone(),
            binaries,
        })
    }

    /// For a version whose parts cannot be read.
    pub fn of_row(row: &RecordingRow) -> Self {
        Self {
            row: row.clone(),
            binaries: Vec::new(),
        }
    }

    pub fn binaries(&self) -> impl Iterator<Item = &BinaryRow> {
        self.binaries.iter().map(|held| &held.row)
    }

    /// What would be lost if `new` took this one's place.
    pub fn lost_to(&self, new: &Self) -> Option<String> {
        let (options, new_options) = (Spelled(&self.row.options), Spelled(&new.row.options));
        let (totals, new_totals) = (self.row.totals, new.row.totals);
        // A filter is harmless if it passes everything.
        let passes_all = new_options.passes_all_of(options)
            || options.filters().is_empty() && new_totals.instructions >= totals.instructions;
        if totals.instructions > 0 && !passes_all {
            return Some(format!(
                "the rows that {} leaves out",
                new_options.filters()
            ));
        }
        if let Some(rows) = new_options
            .leaves_out(options)
            .filter(|_| totals.instructions > 0)
        {
            return Some(rows);
        }
        let of_binary = |old: &Held| {
            let dso = &old.row.dso;
            let same_name = || {
                new.binaries
                    .iter()
                    .filter(|new| new.row.dso == *dso && new.ran)
            };
            let now = same_name().find(|new| new.row.build_id == old.row.build_id);
            match now {
                // A file that no build ID vouched for may have been the wrong one.
                None if !old.row.verified && same_name().next().is_some() => None,
                None => Some(format!("the trace of {dso}")),
                Some(now) if now.names.count < old.names.count && !now.row.kernel => {
                    Some(format!("symbols of {dso}"))
                }
                Some(now) if now.names.count == 0 && old.names.count > 0 => {
                    Some(format!("symbols of {dso}"))
                }
                Some(now) if now.lines < old.lines => {
                    Some(format!("the {} of {dso}", now.lines.lack()))
                }
                Some(_) => None,
            }
        };
        let ran = self.binaries.iter().filter(|old| old.ran && old.row.found);
        ran.filter_map(of_binary).next().or_else(|| {
            let bytes = totals
                .decoded_bytes
                .saturating_sub(new_totals.decoded_bytes);
            (bytes > 0).then(|| format!("{bytes} bytes of decoded trace"))
        })
    }

    /// What the engine now finds that this version lacks. With `other_files`, another file for a
    /// doubtful one counts too.
    pub fn improvement(
        &self,
        recording: &Recording,
        engine: &Engine,
        other_files: bool,
    ) -> Option<String> {
        let improvement = |(wanted, index): (&Wanted, usize)| {
            let (held, dso) = (&self.binaries[index], &wanted.path);
            // An unverified file may be the wrong one, and a kernel's image may lack its patches.
            let is_doubtful = (!held.row.verified || held.row.kernel) && self.row.totals.gaps > 0;
            if held.row.found && !held.ran && !is_doubtful {
                return None;
            }
            let binary = recording.find(wanted, &engine.binaries);
            if !matches!(binary.status, Status::Found { .. }) {
                None
            } else if !held.row.found {
                Some(format!("{dso} is now found"))
            } else if is_doubtful && other_files && held.is_another_file(wanted, &binary) {
                Some(format!("{dso} is now found as another file"))
            } else if held.ran {
                let has_listing = held.row.kernel && engine.settings.search.kallsyms.is_some();
                let detail = held.missing_detail(&binary, has_listing && other_files)?;
                Some(format!("{dso} now has {detail}"))
            } else {
                None
            }
        };
        let rows = Vec::from_iter(self.binaries());
        pair(recording, &rows).into_iter().find_map(improvement)
    }
}

impl Held {
    fn is_another_file(&self, wanted: &Wanted, binary: &Binary) -> bool {
        let now = BinaryRow::of(binary);
        match (&wanted.role, &now.build_id) {
            // A dump is part of its snapshot, wherever that has moved.
            (Role::Dump { .. }, _) => false,
            (_, Some(_)) if !now.kernel => now.build_id != self.row.build_id,
            _ => now.path != self.row.path,
        }
    }

    /// With `other_names`, as many names that differ count too.
    fn missing_detail(&self, binary: &Binary, other_names: bool) -> Option<&'static str> {
        if binary.build_id.as_deref() != self.row.build_id.as_deref() {
            return None;
        }
        let names = Names::of(binary);
        if names.count > self.names.count || other_names && names.count > 0 && names != self.names {
            return Some("better symbols");
        }
        let mut lines = Lines::None;
        if self.lines < Lines::WithInlinedCalls {
            binary.lines(&mut |range| lines.add_row(!range.inlined.is_empty()));
        }
        (lines > self.lines).then(|| self.lines.lack())
    }
}

fn same_build(recorded: &[u8], hex: &str) -> bool {
    let recorded: String = recorded.iter().map(|byte| format!("{byte:02x}")).collect();
    // perf pads a short build ID with zeros, and cuts a long one.
    recorded.starts_with(hex) || hex.starts_with(&recorded)
}

/// Pairs what `recording` wants with indices of the `rows` that its conversion has.
pub fn pair<'a>(recording: &'a Recording, rows: &[&BinaryRow]) -> Vec<(&'a Wanted, usize)> {
    let mut by_name = FxHashMap::<&str, Vec<_>>::default();
    for (index, row) in rows.iter().enumerate() {
        by_name.entry(&row.dso).or_default().push(index);
    }
    let with_row = |wanted: &'a Wanted| {
        let id = (wanted.build_id.as_deref()).filter(|id| id.iter().any(|&byte| byte != 0));
        let is_its_row = |&index: &usize| match (id, &rows[index].build_id) {
            (Some(id), Some(hex)) => same_build(id, hex),
            (Some(_), None) => false,
            (None, hex) => {
                let row = rows[index];
                // Code from `kcore` is verified with no build ID.
                (!row.verified || row.kernel) && (row.found || hex.is_none())
            }
        };
        let mut own = by_name
            .get(&*wanted.path)?
            .iter()
            .copied()
            .filter(is_its_row);
        let index = own
            .clone()
            .find(|&index| rows[index].found)
            .or_else(|| own.next())?;
        Some((wanted, index))
    };
    recording.binaries.iter().filter_map(with_row).collect()
}
