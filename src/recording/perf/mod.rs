//! Builds the index from a perf.data.

mod buffer;
mod fragments;
mod kernel;
mod losses;
mod matching;
mod side_band;
mod sinks;
mod tasks;
#[cfg(test)]
mod test_file;
#[cfg(test)]
mod tests;
mod units;
mod user_binaries;

use std::fs::File;
use std::io::{BufWriter, Read};
use std::path::Path;
use std::time::SystemTime;

use self::side_band::{Saved, SideBand};
use self::sinks::Sinks;
use super::storage::{Bytes, Storage};
use super::{Clock, Format, Recording};
use crate::address::FileOffset;
use crate::binary::Companions;
use crate::error::Error;
use crate::lineage::{Ending, Lineage};
use crate::perfdata::{self, Contents, Damage, Features, PayloadUnpacker, Refusal};

const HOW_TO_RECORD: &str = "Record one with: perf record -e cs_etm//u -- COMMAND";
/// The perf.data in a `perf record --kcore` folder.
const KCORE_DATA: &str = "data";

pub fn has_magic(path: &Path) -> bool {
    let mut magic = [0; 8];
    File::open(path)
        .and_then(|mut file| file.read_exact(&mut magic))
        .is_ok()
        && &magic == b"PERFILE2"
}

pub fn open(path: &Path, name: &Path) -> Result<Recording, Error> {
    let file = if path.is_dir() {
        path.join(KCORE_DATA)
    } else {
        path.to_owned()
    };
    if path.is_dir() && !file.is_file() {
        return Err(Error::input(
            name,
            format!(
                "is a folder with neither the \"{KCORE_DATA}\" of perf record --kcore nor the \
             \"snapshot.ini\" of a trace snapshot. Name a recording in it"
            ),
        ));
    }
    let bytes = Bytes::open(&file)
        .map_err(|cause| Error::input(name, format!("cannot be read: {cause}")).caused_by(cause))?;
    let mut recording = index(bytes, name).map_err(|refusal| Error::input(name, refusal))?;
    let kcore_dir = file.with_file_name("kcore_dir");
    if file.ends_with(KCORE_DATA) && kcore_dir.is_dir() {
        recording.companions.kcore_dir = Some(kcore_dir);
    }
    Ok(recording)
}

pub fn index(file: Bytes, name: &Path) -> Result<Recording, Refusal> {
    let mut storage = Storage::default();
    let whole = storage.add_file(file);
    let mut records = SideBand::default();
    let contents = perfdata::read(
        storage.bytes(whole.clone()),
        &|extent| storage.release(extent),
        &mut |record, origin| records.add(record, origin),
    )?;
    records.settle();
    let features = &contents.features;

    let header = match records.auxtrace_info.take() {
        Some((units::CORESIGHT, words)) if !(features.branch_list && records.saved.is_empty()) => {
            units::parse(&words)?
        }
        other => {
            return Err(why_no_trace(
                other.map(|(kind, _)| kind),
                &records,
                &contents,
            ));
        }
    };
    let mut units = header.units;
    let sinks = Sinks::new(&mut units, &records)?;
    let lineage = lineage(&contents, &records, storage.bytes(whole.clone()));
    let lineage = Some((lineage, contents.data_start as u64..whole.end));
    unpack(&mut records.saved, &mut storage)?;

    let narrow = match &features.architecture {
        Some(machine) => machine.starts_with("arm") && machine != "arm64",
        None => units.iter().all(|unit| !unit.config.is_etm4_or_ete()),
    };
    let follows_tasks = match features.system_wide {
        Some(system_wide) => !system_wide,
        // perf names the first traced thread in every buffer, or -1 if it traces whole CPUs.
        None => records.saved.iter().any(|saved| saved.auxtrace.tid > 0),
    };
    let trace = fragments::build(&fragments::Input {
        records: &records,
        units: &units,
        sinks: &sinks,
        storage: &storage,
        damaged: contents.damage.is_some(),
        narrow,
        follows_tasks,
    });
    units::add_unit_of_unknown_cpu(&mut units, &trace.fragments);
    let tasks = tasks::replay(&records, features, narrow, follows_tasks, &units)?;
    storage.release(whole.clone());

    let mut warnings = warnings(&contents, &records, whole.end);
    if trace.fragments.is_empty() {
        warnings.push("CoreSight was set up, but no trace was recorded".into());
    }
    let Features {
        host,
        kernel_release,
        command_line,
        cpu_model,
        wall_clock,
        simpleperf,
        ..
    } = contents.features;
    Ok(Recording {
        name: name.to_owned(),
        format: if simpleperf {
            Format::Simpleperf
        } else {
            Format::Perf
        },
        host,
        kernel_release,
        command_line,
        cpu_model,
        started: wall_clock.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since)),
        duration: records.duration(),
        lineage,
        warnings,
        units,
        candidates: Vec::new(),
        ran_in: Vec::new(),
        sinks: sinks.tables,
        unnamed_unit: None,
        thread_streams: trace.thread_streams,
        fragments: trace.fragments,
        timed: records.timed,
        clock: Clock(records.time_conv),
        ticks_are_perf_time: header.ticks_are_perf_time,
        excludes_kernel: contents.excludes_kernel,
        binaries: tasks.binaries,
        companions: Companions::default(),
        spaces: tasks.spaces,
        directory: tasks.directory,
        threads: tasks.threads,
        storage,
    })
}

fn lineage(contents: &Contents, records: &SideBand, file: &[u8]) -> Lineage {
    let is_cut = contents.damage == Some(Damage::Cut) || contents.features_lost;
    let ending = match contents.piped {
        true => Ending::Open,
        false if is_cut || contents.unfinished => Ending::Cut,
        false => Ending::Whole,
    };
    let start = contents.data_start;
    let first_payload = records
        .saved
        .first()
        .map(|saved| saved.auxtrace.payload.start);
    let first_trace = first_payload.and_then(|offset| (offset as usize).checked_sub(start));
    Lineage::new(&file[start..], first_trace, ending)
}

/// Moves compressed payloads to a temporary file, so that all trace is read from a memory map.
fn unpack(saved: &mut [Saved], storage: &mut Storage) -> Result<(), Refusal> {
    let mut packed: Vec<_> = saved
        .iter_mut()
        .filter(|saved| saved.auxtrace.compressed)
        .collect();
    if packed.is_empty() {
        return Ok(());
    }
    let failed = |error: std::io::Error| {
        format!("cannot unpack its trace: {error}. Set TMPDIR to a folder with more room")
    };
    let mut file = BufWriter::new(tempfile::tempfile().map_err(failed)?);
    let mut unpacker = PayloadUnpacker::new()?;
    let (mut packed_at, mut end) = (Vec::new(), 0);
    for Saved { auxtrace, .. } in &mut packed {
        let start = end;
        end += unpacker.unpack(storage.bytes(auxtrace.payload.clone()), &mut file)?;
        storage.release(auxtrace.payload.clone());
        packed_at.push((start, FileOffset(auxtrace.payload.start)));
        auxtrace.payload = start..end;
    }
    let file = file
        .into_inner()
        .map_err(|error| failed(error.into_error()))?;
    let base = storage
        .add_unpacked(Bytes::map(&file).map_err(failed)?, packed_at)
        .start;
    for Saved { auxtrace, .. } in packed {
        auxtrace.payload = base + auxtrace.payload.start..base + auxtrace.payload.end;
    }
    Ok(())
}

fn why_no_trace(hardware: Option<u32>, records: &SideBand, contents: &Contents) -> Refusal {
    if contents.features.branch_list {
        return "holds a branch list that simpleperf has already decoded, and no CoreSight trace. \
                Record again without --decode-etm"
            .into();
    }
    let names = contents
        .features
        .event_names
        .iter()
        .filter(|name| !name.starts_with("dummy"));
    let names: Vec<_> = names.take(8).map(|name| format!("{name:?}")).collect();
    let held = match (hardware, contents.damage) {
        (Some(1), _) => "Intel PT trace".into(),
        (Some(2), _) => "Intel BTS trace".into(),
        (Some(4), _) => "Arm SPE samples".into(),
        (Some(5), _) => "s390 CPU-measurement samples".into(),
        (Some(6), _) => "HiSilicon PTT trace".into(),
        (Some(kind), _) => format!("hardware trace of the unknown kind {kind}"),
        (None, Some(Damage::Cut)) => {
            return "is cut short before any CoreSight trace. Copy or record it again".into();
        }
        (None, Some(Damage::Corrupt { offset })) => {
            return format!(
                "has a corrupt record at offset {offset}, before any CoreSight trace. Copy or \
                 record it again"
            );
        }
        (None, None) if !records.saved.is_empty() => {
            return "holds hardware trace, but not the AUXTRACE_INFO record that says how to \
                    decode it. Copy or record it again"
                .into();
        }
        (None, None) if names.is_empty() => {
            return format!("holds no CoreSight trace, and no other event. {HOW_TO_RECORD}");
        }
        (None, None) => format!("{} samples", names.join(", ")),
    };
    format!("holds no CoreSight trace, only {held}. {HOW_TO_RECORD}")
}

fn warnings(contents: &Contents, records: &SideBand, size: u64) -> Vec<String> {
    let mut warnings = Vec::new();
    if contents.unfinished {
        warnings.push(
            "the recorder was killed before it finished the header; the records are read to the \
             end of the file"
                .into(),
        );
    }
    warnings.extend(contents.damage.map(|damage| match damage {
        Damage::Cut => {
            format!("the file is cut short at {size} bytes; the trace before that is converted")
        }
        Damage::Corrupt { offset } => {
            format!("the record at offset {offset} is corrupt; the trace before it is converted")
        }
    }));
    if contents.features_lost {
        warnings.push(
            "the sections that follow the records are cut short or damaged, so binaries may not \
             be checked or found by build ID"
                .into(),
        );
    }
    let lost = records
        .lost
        .iter()
        .fold(0, |sum: u64, &(_, count)| sum.saturating_add(count));
    if lost > 0 {
        warnings.push(format!(
            "the kernel lost {lost} records, so mappings and thread names may be missing; record \
             with a larger --mmap-pages"
        ));
    }
    warnings
}
