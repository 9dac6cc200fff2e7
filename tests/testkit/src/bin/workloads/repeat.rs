//! Makes a recording longer, as if its programs had been run several times, one after another.
//!
//! It reads the forms that the benchmark recordings take: raw trace with timestamps, or any
//! without.

use crate::Result;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

const AUX: u64 = 11;
const FIRST_SYNTHETIC: u64 = 64;
const FINISHED_ROUND: u64 = 68;
const AUXTRACE: u64 = 71;
const TIME_CONV: u64 = 79;
const AUXTRACE_INDEX: u64 = 18;
const DATA_SIZE_FIELD: usize = 48;
/// Each run is 2^42 ticks after the last, which changes one byte of a full timestamp.
const RUN_BYTE: usize = 6;
const MAX_RUNS: u64 = 128;

fn number(bytes: &[u8], offset: usize, size: usize) -> u64 {
    bytes[offset..offset + size]
        .iter()
        .rev()
        .fold(0, |value, byte| value << 8 | u64::from(*byte))
}

fn add(bytes: &mut [u8], offset: usize, amount: u64) {
    let sum = number(bytes, offset, 8) + amount;
    bytes[offset..offset + 8].copy_from_slice(&sum.to_le_bytes());
}

struct Source<'a> {
    /// Each with its type; an AUXTRACE record includes its trace.
    records: Vec<(u64, &'a [u8])>,
    timed: bool,
    timestamps: bool,
    per_thread: bool,
    run_ns: u64,
    /// Where each CPU's or thread's AUX area ends.
    area_ends: HashMap<u64, u64>,
}

impl<'a> Source<'a> {
    fn read(file: &'a [u8]) -> Result<Self> {
        const TID_CPU_IDENTIFIER: u64 = 1 << 1 | 1 << 7 | 1 << 16;
        const RAW: u64 = 0x100;
        if !file.starts_with(b"PERFILE2\x68") {
            return Err("not a perf.data in file format".into());
        }
        let attribute = number(file, 24, 8) as usize;
        let sample_type = number(file, attribute + 24, 8);
        if sample_type & !0b101 != TID_CPU_IDENTIFIER {
            return Err("its records end in other fields than thread, time, CPU and event".into());
        }
        let mut source = Self {
            records: Vec::new(),
            timed: sample_type & 0b100 != 0,
            timestamps: number(file, attribute + 8, 8) >> 28 & 1 == 1,
            per_thread: false,
            run_ns: 1 << (7 * RUN_BYTE),
            area_ends: HashMap::new(),
        };
        let mut data =
            &file[number(file, 40, 8) as usize..][..number(file, DATA_SIZE_FIELD, 8) as usize];
        while !data.is_empty() {
            let (kind, mut size) = (number(data, 0, 4), number(data, 6, 2));
            match kind {
                AUXTRACE => {
                    size += number(data, 8, 8);
                    source.per_thread = number(data, 40, 4) == u64::from(u32::MAX);
                    let end = number(data, 16, 8) + number(data, 8, 8);
                    source.area_ends.insert(source.area(kind, data), end);
                }
                AUX if source.timestamps && number(data, 24, 8) & RAW == 0 => {
                    return Err("its timestamps are inside frames".into());
                }
                TIME_CONV => {
                    source.run_ns =
                        number(data, 16, 8) << (7 * RUN_BYTE as u64 - number(data, 8, 8))
                }
                _ => {}
            }
            let (record, rest) = data.split_at(size as usize);
            source.records.push((kind, record));
            data = rest;
        }
        Ok(source)
    }

    fn area(&self, kind: u64, record: &[u8]) -> u64 {
        let offset = match (kind, self.per_thread) {
            (_, true) => 36,
            (AUXTRACE, false) => 40,
            (_, false) => record.len() - 16,
        };
        number(record, offset, 4)
    }

    /// The record as it is in a later run.
    fn moved(&self, kind: u64, record: &[u8], run: u64) -> Result<Vec<u8>> {
        let mut moved = record.to_vec();
        if kind == AUX || kind == AUXTRACE {
            let end = self.area_ends.get(&self.area(kind, record)).unwrap_or(&0);
            add(&mut moved, if kind == AUX { 8 } else { 16 }, run * end);
        }
        if kind < FIRST_SYNTHETIC && self.timed {
            add(&mut moved, record.len() - 24, run * self.run_ns);
        }
        if kind == AUXTRACE && self.timestamps {
            delay_timestamps(&mut moved[48..], run as u8)?;
        }
        Ok(moved)
    }
}

/// Walks the packets of user-space ETE trace.
fn delay_timestamps(trace: &mut [u8], run: u8) -> Result<()> {
    let continued = |bytes: &[u8], most: usize| {
        bytes
            .iter()
            .take(most - 1)
            .take_while(|byte| **byte >= 0x80)
            .count()
            + 1
    };
    let context = |information: u8| 1 + 4 * (information >> 6).count_ones() as usize;
    let mut at = 0;
    while let Some((&mut header, payload)) = trace.get_mut(at..).and_then(<[u8]>::split_first_mut) {
        at += 1 + match header {
            // The bytes of a synchronisation packet pass one at a time.
            0x00 | 0x80 | 0x04 | 0x07 | 0x70..=0x7f | 0x88 | 0x90..=0x92 | 0xc0.. => 0,
            0x01 => 1 + payload[0].count_ones() as usize,
            0x02 => {
                let size = continued(payload, 9);
                if size > RUN_BYTE {
                    payload[RUN_BYTE] += run;
                }
                size
            }
            0x06 => 1,
            0x81 => context(payload[0]),
            0x82 => 4 + context(payload[4]),
            0x85 => 8 + context(payload[8]),
            0x95 => continued(payload, 2),
            0x9a => 4,
            0x9d => 8,
            _ => return Err(format!("it holds a packet of kind {header:#x}").into()),
        };
    }
    Ok(())
}

pub fn write(input: &Path, runs: u64, folder: &Path) -> Result<()> {
    if !(1..=MAX_RUNS).contains(&runs) {
        return Err(format!("N must be from 1 to {MAX_RUNS}").into());
    }
    let file = fs::read(input)?;
    let source = Source::read(&file)?;
    let start = number(&file, 40, 8);
    let mut header = file[..start as usize].to_vec();
    let mut output = BufWriter::new(File::create(folder.join("perf.data"))?);
    output.write_all(&header)?;
    let (mut position, mut index) = (start, vec![0]);
    for run in 0..runs {
        for &(kind, record) in &source.records {
            if kind == AUXTRACE {
                index.extend([position, 48]);
                index[0] += 1;
            } else if run > 0 && kind >= FIRST_SYNTHETIC && kind != FINISHED_ROUND {
                continue;
            }
            output.write_all(&source.moved(kind, record, run)?)?;
            position += record.len() as u64;
        }
    }
    let index: Vec<_> = index.into_iter().flat_map(u64::to_le_bytes).collect();
    output.write_all(&features(&file, position, &index))?;
    add(
        &mut header,
        DATA_SIZE_FIELD,
        position - start - number(&file, DATA_SIZE_FIELD, 8),
    );
    output.rewind()?;
    output.write_all(&header)?;
    output.flush()?;

    let truth = fs::read_to_string(input.with_extension("truth.csv"))?;
    Ok(fs::write(
        folder.join("perf.truth.csv"),
        multiplied(&truth, runs)?,
    )?)
}

/// The file's feature table and sections, for a copy that has them at `position`.
fn features(file: &[u8], position: u64, index: &[u8]) -> Vec<u8> {
    let present = number(file, 72, 8);
    let old_table = (number(file, 40, 8) + number(file, DATA_SIZE_FIELD, 8)) as usize;
    let first_section = position + 16 * u64::from(present.count_ones());
    let (mut table, mut sections) = (Vec::new(), Vec::<u8>::new());
    for feature in (0..64).filter(|feature| present >> feature & 1 == 1) {
        let [offset, size] =
            [0, 8].map(|field| number(file, old_table + table.len() + field, 8) as usize);
        let section = if feature == AUXTRACE_INDEX {
            index
        } else {
            &file[offset..][..size]
        };
        table.extend((first_section + sections.len() as u64).to_le_bytes());
        table.extend((section.len() as u64).to_le_bytes());
        sections.extend(section);
    }
    [table, sections].concat()
}

fn multiplied(truth: &str, runs: u64) -> Result<String> {
    let (header, threads) = truth.split_once('\n').ok_or("its truth file is empty")?;
    let mut text = format!("{header}\n");
    for line in threads.lines() {
        let mut fields = line.split(',');
        text += fields.next().unwrap_or_default();
        for field in fields {
            text += &format!(",{}", field.parse::<u64>()? * runs);
        }
        text += "\n";
    }
    Ok(text)
}
