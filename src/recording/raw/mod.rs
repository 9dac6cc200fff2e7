//! Builds the index from a bare trace buffer, which has nothing but the sink's bytes.
//!
//! `layout` finds the frames, and `samples` each source's first packets. From those `sources`
//! narrows the registers down. What it leaves open is settled against the code, by `pipeline::trial`.

mod layout;
mod refusal;
mod ring;
mod samples;
mod sources;

use std::path::Path;

use self::layout::Layout;
pub use self::layout::{has_port_packets, port};
pub use self::refusal::other_kind_of_file;
use self::ring::BLOCK_BYTES;
pub use self::ring::Ring;
use self::samples::{Packaging, Sample, Samples};
pub use self::sources::Candidate;
use self::sources::Sources;
use super::memory::Memory;
use super::space_builder::SpaceBuilder;
use super::storage::{Bytes, Storage};
use super::{Format, Framing, Given, Recording};
use crate::coresight::{Architecture, Config};

pub fn index(
    file: Bytes,
    name: &Path,
    architecture: Architecture,
    given: &Given,
) -> Result<Recording, String> {
    let registers = &given.registers;
    if let Some((name, _)) = (registers.iter()).find(|it| !it.0.starts_with(architecture.prefix()))
    {
        return Err(format!(
            "--raw {architecture} has no register {name}. Check the protocol"
        ));
    }
    if let Some(refusal) = other_kind_of_file(&file[..file.len().min(BLOCK_BYTES as usize)]) {
        return Err(refusal.into());
    }
    let mut memory = Memory::default();
    let mut space = SpaceBuilder::default();
    (memory.place_all(&given.elves)?.into_iter()).for_each(|mapping| space.map(mapping));

    let mut storage = Storage::default();
    let whole = storage.add_file(file);
    let ring = Ring::new(
        &storage,
        [whole.clone()].into_iter().collect(),
        given.write_pointer,
    )?;
    let configs = architecture.candidates(registers);
    let no_trace = |closest| refusal::no_trace(&ring, architecture, registers, closest);
    let reading = layout::find(&ring, &configs, layout::STRETCHES).map_err(no_trace)?;
    refusal::check(&ring, architecture, &reading)?;
    let (layout, samples) = sample_all(&ring, reading.layout, configs[0]);

    let sources = Sources::of(&samples, architecture, registers)?;
    let Sources {
        units,
        candidates,
        sink,
        unnamed_unit,
    } = sources;
    if units.is_empty() {
        return Err(no_trace(reading.fit));
    }
    let framing = match layout.packaging {
        Packaging::Bare => Framing::Raw { unit: 0 },
        Packaging::Frames => Framing::Frames { sink: 0 },
        Packaging::Port => Framing::Port { sink: 0 },
    };
    let fragment = ring.fragment(layout.start, framing, (units.len() == 1).then_some(0));
    storage.release(whole);

    let mut spaces = Vec::new();
    let kernels = vec![Some(space.finish(None, &mut spaces)); units.len()];
    Ok(Recording {
        units,
        candidates,
        sinks: vec![sink],
        unnamed_unit,
        fragments: vec![fragment],
        ..Recording::without_records(name, Format::Raw, storage, memory, spaces, kernels)
    })
}

/// Reads the whole buffer, since a source may first speak at its end. So may a trace port.
fn sample_all(ring: &Ring<'_>, layout: Layout, config: Config) -> (Layout, Samples) {
    let mut samples = Samples::new(layout.packaging, config);
    for (_, block) in ring.blocks(layout.start) {
        if layout.packaging == Packaging::Frames
            && has_port_packets(&block)
            && let Some(port) = port(ring)
        {
            return sample_all(ring, port, config);
        }
        samples.push(&block);
        if layout.packaging == Packaging::Bare && samples.by_id.values().any(Sample::is_full) {
            break;
        }
    }
    (layout, samples)
}
