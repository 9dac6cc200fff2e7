//! Builds the index from an Arm trace snapshot: a folder of ini files, trace and memory dumps.

mod device;
mod dumps;
mod folder;
mod ini;
#[cfg(test)]
mod tests;

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use self::device::{Core, Device, Kind, Source};
use self::folder::{Folder, Load};
use self::ini::Ini;
use super::memory::Memory;
use super::raw::{self, Ring, has_port_packets};
use super::storage::Bytes;
use super::{Extents, Format, Fragment, Framing, Given, IGNORED_UNIT, Recording, TraceUnit};
use crate::coresight::Registers;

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

pub fn open(index_file: &Path, name: &Path, given: &Given) -> Result<Recording, String> {
    index(index_file, &Bytes::open, name, given)
}

pub fn index(
    index_file: &Path,
    load: Load<'_>,
    name: &Path,
    given: &Given,
) -> Result<Recording, String> {
    let mut folder = Folder::new(index_file.parent().unwrap_or(Path::new("")), load);
    let top = folder.ini(&index_file.file_name().unwrap_or_default().to_string_lossy())?;
    let metadata = top.get("trace", "metadata").ok_or(
        "is no trace snapshot: its ini file names no metadata in a [trace] section. Name the \
         snapshot.ini of a capture that includes trace",
    )?;
    let trace = folder.ini(metadata)?;
    let buffers = buffers(&trace).map_err(|cause| format!("{metadata}: {cause}"))?;
    let (cores, traced) = devices(&top, &trace, &buffers, &given.registers, &mut folder)?;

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
    let (mut spaces, mut kernels, mut memory) = (Vec::new(), Vec::new(), Memory::default());
    let elves = memory.place_all(&given.elves)?;
    let mut space_of_core = FxHashMap::default();
    for unit in &units {
        let core = unit.cpu.map(|cpu| &cores[cpu as usize]);
        if let Some(Core { model, .. }) = core.filter(|core| core.is_m_profile()) {
            return Err(format!(
                "traces a Cortex-M core ({model}); only A-profile and R-profile cores are supported"
            ));
        }
        unit.check()?;
        let space = space_of_core.entry(unit.cpu).or_insert_with(|| {
            let dumps = core.map_or(&[][..], |core| &core.dumps);
            let mut space = dumps::place(dumps, &mut folder, &mut memory, &mut warnings);
            elves.iter().for_each(|mapping| space.map(mapping.clone()));
            space.finish(None, &mut spaces)
        });
        kernels.push(Some(*space));
    }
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
        fragments.extend(fragment(
            buffer,
            &sources,
            &mut sinks,
            given.write_pointer,
            &mut folder,
        )?);
    }
    if given.write_pointer.is_some() && fragments.len() > 1 {
        return Err(
            "has several buffers, and --write-pointer can be that of only one. Convert \
                    each with --raw"
                .into(),
        );
    }
    let storage = folder.storage;
    Ok(Recording {
        warnings,
        units,
        sinks,
        fragments,
        ..Recording::without_records(name, Format::Snapshot, storage, memory, spaces, kernels)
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
    given: &Registers,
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
                let source = Source::parse(&ini, given).map_err(in_file)?;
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

/// `sources` are those of the buffer, each with its unit.
fn fragment(
    buffer: &TraceBuffer,
    sources: &[(&Traced, u32)],
    sinks: &mut Vec<[Option<u32>; 128]>,
    write_pointer: Option<u64>,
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
    let files: Extents = ini::list(&buffer.files)
        .map(|file| folder.required(file))
        .collect::<Result<_, _>>()?;
    if files.is_empty() {
        return Ok(None);
    }
    let ring = Ring::new(&folder.storage, files, write_pointer)?;
    let port = ring
        .blocks(0)
        .next()
        .filter(|(_, block)| has_port_packets(block));
    Ok(Some(match (framing, port.and_then(|_| raw::port(&ring))) {
        (Framing::Frames { sink }, Some(port)) => {
            ring.fragment(port.start, Framing::Port { sink }, Some(first))
        }
        _ => ring.fragment(0, framing, Some(first)),
    }))
}
