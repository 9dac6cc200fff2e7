//! What the targets in `fuzz/` call. It exists only in builds made by `cargo fuzz`.
//!
//! `folder` is a scratch folder: binaries are sought in its `symfs`, and tables are written to it.

use std::num::NonZeroUsize;
use std::path::Path;

use crate::binary::{Binaries, SearchPaths};
use crate::coresight::Config;
use crate::flow::{Caches, Code, DecodeContext, Learning, LoadMap, Sizes, decode_in_order};
use crate::pipeline::Engine;
use crate::recording::{Framing, Recording};
use crate::schema::Table;
use crate::settings::Settings;
use crate::synth::{Counter, RunningTotals, Samples, SynthContext};
use crate::text::dump_packets;

/// The first byte of an input chooses the options.
const TRUST_CODE: u8 = 1 << 0;
const LAST_BRANCHES: u8 = 1 << 1;
const DUMP: u8 = 1 << 2;
/// Threads and files make a run many times slower, so this takes all of five bits.
pub const WRITE_TABLES: u8 = 0b1111_1000;

/// Between the options and the trace: what to flip in each of four registers.
pub const REGISTER_BYTES: usize = 16;

/// `input` is the options, then a perf.data.
pub fn container(folder: &Path, input: &[u8]) {
    if let Some((&options, file)) = input.split_first()
        && let Ok(recording) = Recording::from_bytes(file)
    {
        convert(folder, &recording, options);
    }
}

/// `input` is the options, the changes to the registers, then trace that replaces the trace of
/// `template`. That is a perf.data, whose first fragment says whether the trace has frames.
pub fn trace(folder: &Path, template: &[u8], input: &[u8]) {
    let Some(([options, flips @ ..], trace)) = input.split_first_chunk::<{ 1 + REGISTER_BYTES }>()
    else {
        return;
    };
    let mut recording = Recording::from_bytes(&[template, trace].concat()).unwrap();
    let extent = template.len() as u64..(template.len() + trace.len()) as u64;
    recording.fragments.truncate(1);
    recording.fragments[0].extents = [extent].into_iter().collect();
    if recording.units.len() == 1 {
        recording.fragments[0].framing = Framing::Raw { unit: 0 };
    }
    for unit in &mut recording.units {
        let registers = match &mut unit.config {
            Config::Etm3(r) | Config::Ptm(r) => vec![&mut r.etmcr, &mut r.etmccer, &mut r.etmidr],
            Config::Etm4(r) | Config::Ete(r) => {
                let (control, ids) = (&mut r.trcconfigr, [&mut r.trcidr0, &mut r.trcidr2]);
                [control, &mut r.trcidr8].into_iter().chain(ids).collect()
            }
        };
        for (register, flip) in registers.into_iter().zip(flips.as_chunks().0) {
            *register ^= u32::from_le_bytes(*flip);
        }
        // The readers refuse such a unit, so no decoder meets one.
        if unit.config.unsupported().is_some() {
            return;
        }
    }
    convert(folder, &recording, *options);
}

/// `input` is files between form feeds, each with its name on its first line.
///
/// Nothing is decoded, since that would open the memory dumps that the input names.
pub fn snapshot(input: &[u8]) {
    let files: Vec<_> = (input.split(|&byte| byte == b'\x0c'))
        .filter_map(|file| {
            let (name, content) = file.split_at(memchr::memchr(b'\n', file)?);
            Some((str::from_utf8(name).ok()?, &content[1..]))
        })
        .collect();
    if let Ok(recording) = Recording::from_snapshot_files(&files) {
        dump_packets(&recording, &mut std::io::sink()).unwrap();
    }
}

fn convert(folder: &Path, recording: &Recording, options: u8) {
    let itrace = match options & LAST_BRANCHES {
        0 => "bi1000i",
        _ => "bi97il4",
    };
    let settings = Settings {
        itrace: itrace.parse().unwrap(),
        search: SearchPaths {
            symfs: vec![folder.join("symfs")],
            buildid_dir: Some(folder.join("debug")),
            ..SearchPaths::default()
        },
        calls: true,
        trust_code: options & TRUST_CODE != 0,
        ..Settings::default()
    };
    if options & DUMP != 0 {
        dump_packets(recording, &mut std::io::sink()).unwrap();
    }
    if options & WRITE_TABLES == WRITE_TABLES {
        let path = |table: Table, part| folder.join(format!("{}-{part}", table.name()));
        let mut engine = Engine::new(settings, NonZeroUsize::new(2));
        engine.sizes = Sizes::TINY;
        let converted = engine.convert(recording, "fuzz", &path, &|_| true);
        for (table, parts) in converted.unwrap().parts {
            (0..parts).for_each(|part| std::fs::remove_file(path(table, part)).unwrap());
        }
    } else {
        count(recording, &settings, Sizes::TINY);
    }
}

/// The pipeline's stages up to the samples, on this thread.
fn count(recording: &Recording, settings: &Settings, sizes: Sizes) {
    let (code, binaries) = (Code::default(), Binaries::new(settings.search.clone()));
    let patches = Learning::new(recording, &binaries).map(|learning| learning.run());
    let load_map = LoadMap::new(recording, &code, &binaries, patches.as_ref(), &[]);
    let context = DecodeContext::new(load_map, settings.itrace.timestamps, settings.trust_code);
    let synth = SynthContext::new(context, settings);
    let (period, ring) = (settings.period().unwrap(), settings.itrace.last_branches);
    let (mut counter, mut totals) = (Counter::default(), RunningTotals::default());
    for decoded in decode_in_order(&synth.decode, &mut Caches::default(), sizes) {
        for batch in decoded.batches {
            let counted = counter.count(batch, &synth, true).unwrap();
            let (batch, index) = totals.enter(counted, &synth);
            for legs in index.parts(period << 10) {
                Samples::extract(&batch, &index, legs, &code, period, ring);
            }
        }
    }
}
