//! What a recording holds and needs, learnt without decoding it.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::binary::{Binaries, Role, Status};
use crate::flow::{TimeSource, TimestampUse};
use crate::recording::{Recording, TraceUnit};

/// `info --json` prints this, so its names are promised.
#[derive(Serialize)]
pub struct Info {
    pub path: String,
    pub recording: String,
    pub format: &'static str,
    pub host: Option<String>,
    pub kernel: Option<String>,
    pub command_line: Option<String>,
    pub per_thread: bool,
    pub file_bytes: u64,
    pub trace_bytes: u64,
    pub fragments: usize,
    /// Fragments whose record says that trace was lost.
    pub fragments_with_loss: usize,
    /// As in the `recordings` table, unless `--itrace` has `T` or `Z`.
    #[serde(serialize_with = "by_name")]
    pub time_source: TimeSource,
    pub units: Vec<UnitInfo>,
    pub binaries: Vec<BinaryInfo>,
    /// For a bare buffer or a snapshot, the first and last address of each range that it ran in.
    pub ran_in: Vec<[String; 2]>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct UnitInfo {
    pub cpu: Option<i32>,
    pub source: Option<String>,
    pub trace_id: Option<u8>,
    pub protocol: &'static str,
    pub configuration: u32,
    pub options: Vec<&'static str>,
}

#[derive(Serialize)]
pub struct BinaryInfo {
    pub dso: String,
    pub build_id: Option<String>,
    pub found: bool,
    pub verified: bool,
    pub path: Option<String>,
    pub symbols: bool,
    pub lines: bool,
    /// Why it was not found, and the remedy.
    pub problem: Option<String>,
}

fn by_name<S: Serializer>(source: &TimeSource, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(source.name())
}

impl Info {
    pub fn new(recording: &Recording, id: String, finder: &Binaries) -> Self {
        let mut binaries = BTreeMap::new();
        for wanted in recording
            .binaries
            .iter()
            .filter(|wanted| wanted.role != Role::GuestKernel)
        {
            let binary = recording.find(wanted, finder);
            let info = BinaryInfo {
                dso: binary.dso.to_string(),
                build_id: binary.build_id.as_deref().map(str::to_owned),
                found: matches!(binary.status, Status::Found { .. }),
                verified: binary.status == Status::Found { verified: true },
                path: binary
                    .file()
                    .map(|path| path.to_string_lossy().into_owned()),
                symbols: binary.has_symbols(),
                lines: binary.has_lines(),
                problem: match &binary.status {
                    Status::Found { .. } => None,
                    Status::Missing(why) | Status::Wrong(why) => Some(why.clone()),
                },
            };
            binaries.insert((info.dso.clone(), info.build_id.clone()), info);
        }
        let fragments = &recording.fragments;
        Self {
            path: recording.name.to_string_lossy().into_owned(),
            recording: id,
            format: recording.format.name(),
            host: recording.host.clone(),
            kernel: recording.kernel_release.clone(),
            command_line: recording.command_line.clone(),
            per_thread: !recording.thread_streams.is_empty(),
            file_bytes: recording
                .content()
                .iter()
                .map(|file| file.end - file.start)
                .sum(),
            trace_bytes: fragments.iter().map(|fragment| fragment.bytes()).sum(),
            fragments: fragments.len(),
            fragments_with_loss: fragments
                .iter()
                .filter(|f| f.lost_before.is_some() || f.lost_after.is_some())
                .count(),
            time_source: TimeSource::of(recording, TimestampUse::AsRecorded),
            units: (recording.units.iter())
                .filter(|unit| unit.cpu.is_some() || unit.name.is_some())
                .map(UnitInfo::new)
                .collect(),
            binaries: binaries.into_values().collect(),
            ran_in: (recording.ran_in.iter())
                .map(|range| [range.start(), range.end()].map(|it| format!("{it:#x}")))
                .collect(),
            warnings: [recording.warnings.clone(), finder.warnings()].concat(),
        }
    }
}

impl UnitInfo {
    fn new(
        TraceUnit {
            cpu,
            name,
            trace_id,
            config,
        }: &TraceUnit,
    ) -> Self {
        let options = [
            (config.context_ids(), "context_id"),
            (config.vmid_is_thread_id(), "vmid"),
            (config.timestamps(), "timestamps"),
            (config.cycle_counts(), "cycles"),
            (config.return_stack(), "return_stack"),
            (config.branch_broadcast(), "branch_broadcast"),
        ];
        Self {
            cpu: *cpu,
            source: name.clone(),
            trace_id: *trace_id,
            protocol: config.protocol(),
            configuration: config.control_register(),
            options: options
                .into_iter()
                .filter_map(|(on, name)| on.then_some(name))
                .collect(),
        }
    }
}
