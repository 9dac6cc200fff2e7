//! The trace units that an `AUXTRACE_INFO` record describes.

use crate::coresight::{Config, Etm3Registers, Etm4Registers};
use crate::perfdata::Refusal;
use crate::recording::{Fragment, Framing, TraceUnit};

/// The record's kind.
pub const CORESIGHT: u32 = 3;

const NEWEST_VERSION: u64 = 2;
const MAGIC_ETM3: u64 = 0x3030_3030_3030_3030;
const MAGIC_ETM4: u64 = 0x4040_4040_4040_4040;
const MAGIC_ETE: u64 = 0x5050_5050_5050_5050;
/// The `ts_source` of a unit that timestamps its trace with the counter behind the perf clock.
const VIRTUAL_TIMESTAMPS: u32 = 1;

pub struct Header {
    /// In order of CPU, with the header's trace IDs.
    pub units: Vec<TraceUnit>,
    pub ticks_are_perf_time: bool,
}

pub fn parse(words: &[u64]) -> Result<Header, Refusal> {
    let damaged = || {
        "has a damaged AUXTRACE_INFO record, without which its trace cannot be decoded. Copy or \
         record it again"
            .to_owned()
    };
    let (&[version, cpus, _snapshot], mut blocks) =
        words.split_first_chunk().ok_or_else(damaged)?;
    if version > NEWEST_VERSION {
        return Err(format!(
            "has a CoreSight header of version {version}, and the newest that is supported is \
             {NEWEST_VERSION}. Use a newer etm2parquet"
        ));
    }
    let mut header = Header {
        units: Vec::new(),
        ticks_are_perf_time: true,
    };
    for _ in 0..cpus as u32 {
        let (unit, ts_source) = parse_block(version, &mut blocks).ok_or_else(damaged)?;
        unit.check()?;
        header.ticks_are_perf_time &= ts_source == VIRTUAL_TIMESTAMPS;
        header.units.push(unit);
    }
    header.units.sort_by_key(|unit| unit.cpu);
    header.units.dedup_by_key(|unit| unit.cpu);
    if header.units.is_empty() {
        return Err(damaged());
    }
    Ok(header)
}

/// The index of a CPU's unit.
pub fn find(units: &[TraceUnit], cpu: i32) -> Option<u32> {
    units
        .binary_search_by_key(&Some(cpu), |unit| unit.cpu)
        .ok()
        .map(|index| index as u32)
}

/// The unit of raw trace whose CPU no record names. Unless there is only one, that is an extra unit
/// with no CPU, which `add_unit_of_unknown_cpu` adds.
pub fn of_unknown_cpu(units: &[TraceUnit]) -> u32 {
    if units.len() == 1 {
        0
    } else {
        units.len() as u32
    }
}

/// It borrows the first unit's registers, since perf sets up all units alike.
pub fn add_unit_of_unknown_cpu(units: &mut Vec<TraceUnit>, fragments: &[Fragment]) {
    let unit = units.len() as u32;
    if fragments
        .iter()
        .any(|fragment| fragment.framing == Framing::Raw { unit })
    {
        units.push(TraceUnit {
            cpu: None,
            name: None,
            trace_id: None,
            config: units[0].config,
        });
    }
}

/// Gives a unit and its `ts_source`.
fn parse_block(version: u64, words: &mut &[u64]) -> Option<(TraceUnit, u32)> {
    let (magic, cpu) = (*words.split_off_first()?, *words.split_off_first()?);
    let count = match (version, magic) {
        (0, MAGIC_ETM3) => 4,
        (0, MAGIC_ETM4) => 7,
        (0, _) => 8,
        _ => usize::try_from(*words.split_off_first()?).ok()?,
    };
    let values = words.split_off(..count)?;
    // Older recorders write fewer registers, and newer ones more.
    let [control, trace_id, rest @ ..]: [u32; 9] =
        std::array::from_fn(|index| values.get(index).map_or(0, |&value| value as u32));
    let (config, ts_source) = match magic {
        MAGIC_ETM3 => (etm3_or_ptm(control, rest), 0),
        MAGIC_ETM4 | MAGIC_ETE => etm4_or_ete(magic, control, rest),
        _ => return None,
    };
    let unit = TraceUnit {
        cpu: Some(i32::try_from(cpu).ok()?),
        name: None,
        trace_id: Some(trace_id as u8 & 0x7f),
        config,
    };
    Some((unit, ts_source))
}

fn etm3_or_ptm(etmcr: u32, [etmccer, etmidr, ..]: [u32; 7]) -> Config {
    const ETMIDR_PTM: u32 = 0x300;
    let registers = Etm3Registers {
        etmcr,
        etmccer,
        etmidr,
    };
    if etmidr & ETMIDR_PTM == ETMIDR_PTM {
        Config::Ptm(registers)
    } else {
        Config::Etm3(registers)
    }
}

fn etm4_or_ete(magic: u64, trcconfigr: u32, rest: [u32; 7]) -> (Config, u32) {
    const ARCHITECTURE_VERSION: u32 = 0xf000;
    const ETE: u32 = 0x5000;
    let [
        trcidr0,
        trcidr1,
        trcidr2,
        trcidr8,
        _trcauthstatus,
        seventh,
        eighth,
    ] = rest;
    let (trcdevarch, ts_source) = if magic == MAGIC_ETE {
        (seventh, eighth)
    } else {
        (0, seventh)
    };
    let registers = Etm4Registers {
        trcconfigr,
        trcidr0,
        trcidr1,
        trcidr2,
        trcidr8,
        trcdevarch,
    };
    // simpleperf gives ETE's magic to every unit that has a TRCDEVARCH.
    let is_ete =
        magic == MAGIC_ETE && (trcdevarch == 0 || trcdevarch & ARCHITECTURE_VERSION == ETE);
    (
        if is_ete {
            Config::Ete(registers)
        } else {
            Config::Etm4(registers)
        },
        ts_source,
    )
}
