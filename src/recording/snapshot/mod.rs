//! Builds the index from an Arm trace snapshot: a folder of ini files, trace and memory dumps.

mod device;
mod folder;
mod ini;
#[cfg(test)]
mod tests;

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use self::device::{Core, Device, Kind, Source};
use self::folder::{Folder, Load};
use self::ini::Ini;
use super::space_builder::{BinaryList, SpaceBuilder, guest_kernel};
use super::storage::Bytes;
use super::threads::Threads;
use super::{
    Clock, Extents, Format, Fragment, Framing, IGNORED_UNIT, Mapping, Recording, SpaceDirectory,
    TraceUnit, Window,
};
use crate::address::FileOffset;
use crate::binary::{Companions, Role, Wanted};

pub const INDEX: &str = "snapshot.ini";
/// Each of devices and trace buffers.
const MAX_LISTED: usize = 4096;

struct TraceBuffer {
    name: String,
    files: String,
    framed: bool,
}

/// A source that has trace.
struct Traced {
    name: String,
    source: Source,
    /// Counts the cores in the order of the device list.
    core: Option<usize>,
    buffers: Vec<usize>,
}

pub fn open(index_file: &Path, name: &Path) -> Result<Recording, String> {
    index(index_file, &Bytes::open, name)
}

pub fn index(index_file: &Path, load: Load<'_>, name: &Path) -> Result<Recording, String> {
    let mut folder = Folder::new(index_file.parent().unwrap_or(Path::new("")), load);
    let top = folder.ini(&index_file.file_name().unwrap_or_default().to_string_lossy())?;
    let metadata = top.get("trace", "metadata").ok_or(
        "is no trace snapshot: its ini file names no metadata in a [trace] section. Name the \
         snapshot.ini of a capture that includes trace",
    )?;
    let trace = folder.ini(metadata)?;
    let buffers = buffers(&trace).map_err(|cause| format!("{metadata}: {cause}"))?;
    let (cores, traced) = devices(&top, &trace, &buffers, &mut folder)?;

    let (mut units, mut unit_of_source) = (Vec::new(), Vec::new());
    for Traced {
        name, source, core, ..
    } in &traced
    {
        unit_of_source.push(source.config.map_or(IGNORED_UNIT, |_| units.len() as u32));
        units.extend(source.config.map(|config| TraceUnit {
            cpu: core.map(|core| core as i32),
            name: Some(name.clone()),
            trace_id: source.trace_id,
            config,
        }));
    }
    if units.is_empty() {
        return Err(format!(
            "holds no instruction trace: {metadata} gives no ETM, PTM or ETE source a buffer in \
             [source_buffers]. Capture again with one enabled"
        ));
    }
    let mut warnings = Vec::new();
    let (mut spaces, mut binaries) = (Vec::new(), BinaryList::default());
    let mut directory = SpaceDirectory::default();
    let mut space_of_core = FxHashMap::default();
    for unit in &units {
        let core = unit.cpu.map(|cpu| &cores[cpu as usize]);
        if let Some(Core { model, .. }) = core.filter(|core| core.is_m_profile()) {
            return Err(format!(
                "traces a Cortex-M core ({model}); only A-profile and R-profile cores are supported"
            ));
        }
        unit.check()?;
        directory.kernels.push(core.map(|core| {
            *space_of_core.entry(unit.cpu).or_insert_with(|| {
                memory(core, &mut folder, &mut binaries, &mut warnings).finish(None, &mut spaces)
            })
        }));
    }
    directory.guest_kernel = guest_kernel(&mut binaries).finish(None, &mut spaces);
    warnings.sort();
    warnings.dedup();

    let mut sources = vec![Vec::new(); buffers.len()];
    for (traced, &unit) in traced.iter().zip(&unit_of_source) {
        traced
            .buffers
            .iter()
            .for_each(|&buffer| sources[buffer].push((traced, unit)));
    }
    let (mut sinks, mut fragments) = (Vec::new(), Vec::new());
    for (buffer, sources) in buffers.iter().zip(sources) {
        fragments.extend(fragment(buffer, &sources, &mut sinks, &mut folder)?);
    }
    Ok(Recording {
        name: name.to_owned(),
        format: Format::Snapshot,
        host: None,
        kernel_release: None,
        command_line: None,
        cpu_model: None,
        started: None,
        duration: None,
        lineage: None,
        warnings,
        units,
        sinks,
        thread_streams: Vec::new(),
        fragments,
        timed: false,
        clock: Clock::default(),
        ticks_are_perf_time: false,
        excludes_kernel: false,
        binaries: binaries.wanted,
        companions: Companions::default(),
        spaces,
        directory,
        threads: Threads::default(),
        storage: folder.storage,
    })
}

fn listed<'a>(names: impl Iterator<Item = &'a str>, what: &str) -> Result<Vec<&'a str>, String> {
    let mut seen = FxHashSet::default();
    let names: Vec<_> = names.filter(|name| seen.insert(*name)).collect();
    if names.len() > MAX_LISTED {
        return Err(format!(
            "lists more than {MAX_LISTED} {what}, which is the limit"
        ));
    }
    Ok(names)
}

fn buffers(trace: &Ini) -> Result<Vec<TraceBuffer>, String> {
    let sections: FxHashMap<_, _> = trace.sections.iter().map(|s| (&*s.name, s)).collect();
    let buffer = |id: &str| {
        let section = sections.get(&*id.to_lowercase());
        let get = |key| {
            let value = section.and_then(|section| section.get(key));
            value.ok_or_else(|| format!("[{id}] has no {key}. Add one"))
        };
        let name = get("name")?.to_owned();
        let framed = match &*get("format")?.to_lowercase() {
            "coresight" => true,
            "source_data" => false,
            format => {
                let kind = if format.starts_with("dstream") {
                    "a DSTREAM capture, "
                } else {
                    ""
                };
                return Err(format!(
                    "buffer {name:?} is {kind}in the format {format:?}; only \"coresight\" and \
                     \"source_data\" are supported. Capture from an on-chip buffer"
                ));
            }
        };
        Ok(TraceBuffer {
            name,
            files: get("file")?.to_owned(),
            framed,
        })
    };
    let ids = ini::list(trace.get("trace_buffers", "buffers").unwrap_or_default());
    listed(ids, "trace buffers")?
        .into_iter()
        .map(buffer)
        .collect()
}

/// Gives the cores, and the sources that have trace in order of core.
fn devices(
    top: &Ini,
    trace: &Ini,
    buffers: &[TraceBuffer],
    folder: &mut Folder<'_>,
) -> Result<(Vec<Core>, Vec<Traced>), String> {
    let lower = |(key, value): (&str, &str)| (key.to_lowercase(), value.to_lowercase());
    let buffers_of: FxHashMap<_, _> = trace.entries("source_buffers").map(lower).collect();
    let core_of: FxHashMap<_, _> = trace
        .entries("core_trace_sources")
        .map(|(core, source)| lower((source, core)))
        .collect();
    let buffer_named: FxHashMap<_, _> = buffers
        .iter()
        .enumerate()
        .map(|(index, b)| (b.name.to_lowercase(), index))
        .collect();

    let (mut cores, mut core_named, mut traced) = (Vec::new(), FxHashMap::default(), Vec::new());
    for file in listed(top.entries("device_list").map(|(_, file)| file), "devices")? {
        let in_file = |cause| format!("{file}: {cause}");
        let Device { name, kind } = Device::parse(folder.ini(file)?).map_err(in_file)?;
        match kind {
            Kind::Core(core) => {
                core_named.insert(name.to_lowercase(), cores.len());
                cores.push(core);
            }
            Kind::Source(ini) => {
                let find = |buffer| {
                    buffer_named.get(buffer).copied().ok_or_else(|| {
                        format!(
                            "[source_buffers] gives {name:?} the buffer {buffer:?}, which \
                                 [trace_buffers] does not list. Add it there"
                        )
                    })
                };
                let buffers = match buffers_of.get(&name.to_lowercase()) {
                    Some(names) => ini::list(names).map(find).collect::<Result<_, _>>()?,
                    // With one buffer, the section may be left out.
                    None if buffers_of.is_empty() && buffers.len() == 1 => vec![0],
                    None => continue,
                };
                let source = Source::parse(&ini).map_err(in_file)?;
                traced.push(Traced {
                    name,
                    source,
                    core: None,
                    buffers,
                });
            }
            Kind::Other => {}
        }
    }
    for source in &mut traced {
        let core = core_of.get(&source.name.to_lowercase());
        source.core = core.and_then(|core| core_named.get(core)).copied();
    }
    traced.sort_by_key(|source| source.core.unwrap_or(usize::MAX));
    Ok((cores, traced))
}

fn memory(
    core: &Core,
    folder: &mut Folder<'_>,
    binaries: &mut BinaryList,
    warnings: &mut Vec<String>,
) -> SpaceBuilder {
    let (mut present, mut absent) = (Vec::new(), Vec::new());
    for dump in &core.dumps {
        let (length, list) = match folder.extent(&dump.file) {
            Ok(extent) => {
                let held = (extent.end - extent.start).saturating_sub(dump.offset);
                (
                    dump.length.map_or(held, |length| length.min(held)),
                    &mut present,
                )
            }
            // It is mapped all the same, so that the gaps name it.
            Err(cause) => {
                warnings.push(format!(
                    "{cause}; the code in this memory dump is not decoded"
                ));
                (dump.length.unwrap_or(0), &mut absent)
            }
        };
        let role = Role::Dump {
            file: folder.path_of(&dump.file),
            offset: FileOffset(dump.offset),
            address: dump.address,
        };
        let binary = binaries.number(Wanted {
            path: dump.file.as_str().into(),
            build_id: None,
            role,
        });
        let addresses = dump.address..dump.address.saturating_add(length);
        list.push(Mapping::new(addresses, dump.offset, binary, 0));
    }
    // Where dumps overlap, the first that is present counts.
    let mut space = SpaceBuilder::default();
    present
        .into_iter()
        .chain(absent)
        .rev()
        .for_each(|mapping| space.map(mapping));
    space
}

/// `sources` are those of the buffer, each with its unit.
fn fragment(
    buffer: &TraceBuffer,
    sources: &[(&Traced, u32)],
    sinks: &mut Vec<[Option<u32>; 128]>,
    folder: &mut Folder<'_>,
) -> Result<Option<Fragment>, String> {
    let Some(&(_, first)) = sources.iter().find(|&&(_, unit)| unit != IGNORED_UNIT) else {
        return Ok(None);
    };
    let framing = if buffer.framed {
        let mut table = [None; 128];
        for &(traced, unit) in sources {
            if let Some(id) = traced.source.trace_id {
                table[usize::from(id)].get_or_insert(unit);
            }
        }
        sinks.push(table);
        Framing::Frames {
            sink: sinks.len() as u32 - 1,
        }
    } else if sources.iter().all(|&(_, unit)| unit == first) {
        Framing::Raw { unit: first }
    } else {
        return Err(format!(
            "buffer {:?} has the format \"source_data\", which holds one source, but several are \
             given it. List only its own in [source_buffers]",
            buffer.name
        ));
    };
    let extents: Extents = ini::list(&buffer.files)
        .map(|file| folder.required(file))
        .collect::<Result<_, _>>()?;
    Ok((!extents.is_empty()).then_some(Fragment {
        extents,
        framing,
        stream: Some(first),
        tid: None,
        window: Window { start: 0, end: 0 },
        time: None,
        lost_before: None,
        lost_after: None,
        last_in_buffer: true,
    }))
}
