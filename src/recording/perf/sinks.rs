//! Which unit a trace ID stands for, in the frames that each CPU collects.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rustc_hash::FxHashSet;

use super::side_band::SideBand;
use super::units;
use crate::perfdata::Refusal;
use crate::recording::TraceUnit;

const VALID_IDS: RangeInclusive<u8> = 1..=0x6f;

type Table = [Option<u32>; 128];

/// The sink of a CPU.
#[derive(Clone, Copy, Default)]
pub struct Route {
    /// The index in `Sinks::tables`.
    pub table: u32,
    /// The kernel's name for the sink. CPUs that have none may or may not share one.
    pub sink: Option<u32>,
}

pub struct Sinks {
    /// The first holds the IDs that are tied to no sink.
    pub tables: Vec<Table>,
    /// For each unit.
    routes: Vec<Route>,
    /// For a fragment whose CPU is not known.
    anywhere: Route,
}

#[derive(Clone, Copy)]
struct Claim {
    unit: u32,
    trace_id: u8,
    sink: Option<u32>,
}

impl Sinks {
    /// Also gives each unit the trace ID that it really had.
    pub fn new(units: &mut [TraceUnit], records: &SideBand) -> Result<Self, Refusal> {
        let (mut claims, guesses) = match records.hardware_ids[..] {
            [] => (header_claims(units, records), Vec::new()),
            _ => (
                hardware_claims(units, records)?,
                preferred_ids(units, records),
            ),
        };
        claims.retain(|claim| VALID_IDS.contains(&claim.trace_id));
        if !records.hardware_ids.is_empty() {
            units.iter_mut().for_each(|unit| unit.trace_id = None);
        }
        // Only a unit's last sink is kept, which bounds the tables by the number of units.
        let mut routes = vec![Route::default(); units.len()];
        for claim in &claims {
            units[claim.unit as usize].trace_id = Some(claim.trace_id);
            routes[claim.unit as usize].sink = claim.sink;
        }
        let mut tables = vec![[None; 128]];
        let mut table_of_sink = BTreeMap::from([(None, 0)]);
        for route in &mut routes {
            route.table = *table_of_sink.entry(route.sink).or_insert_with(|| {
                tables.push([None; 128]);
                tables.len() as u32 - 1
            });
        }
        for claim in &claims {
            if let Some(&table) = table_of_sink.get(&claim.sink) {
                tables[table as usize][usize::from(claim.trace_id)].get_or_insert(claim.unit);
            }
        }
        let unannounced = unannounced_claims(units, &guesses, &claims);
        for guess in &unannounced {
            units[guess.unit as usize].trace_id = Some(guess.trace_id);
        }
        if !unannounced.is_empty() {
            // Such a CPU may share any sink. Its own buffer is read with the first table.
            for table in &mut tables {
                for guess in &unannounced {
                    table[usize::from(guess.trace_id)] = Some(guess.unit);
                }
            }
            for id in VALID_IDS {
                let mut owners = claims.iter().filter(|claim| claim.trace_id == id);
                if let Some(first) = owners.next()
                    && owners.all(|other| other.unit == first.unit)
                {
                    tables[0][usize::from(id)] = Some(first.unit);
                }
            }
        }
        // CPUs with one ID cannot share a sink, so in a CPU's buffer that ID is its own.
        for (index, (unit, route)) in units.iter().zip(&mut routes).enumerate() {
            let Some(id) = unit.trace_id.filter(|id| VALID_IDS.contains(id)) else {
                continue;
            };
            let mut table = tables[route.table as usize];
            if table[usize::from(id)].replace(index as u32) != Some(index as u32) {
                route.table = tables.len() as u32;
                tables.push(table);
            }
        }
        let only_sink = table_of_sink.len() == 2 && tables[0] == [None; 128];
        let anywhere = Route {
            table: only_sink.into(),
            sink: None,
        };
        Ok(Self {
            tables,
            routes,
            anywhere,
        })
    }

    pub fn route(&self, unit: Option<u32>) -> Route {
        unit.map_or(self.anywhere, |unit| self.routes[unit as usize])
    }
}

/// The header's IDs are a guess that repeats on a large machine, so CPUs that traced come first.
fn header_claims(units: &[TraceUnit], records: &SideBand) -> Vec<Claim> {
    let busy = busy_cpus(records);
    let claim = |(index, unit): (usize, &TraceUnit)| {
        Some(Claim {
            unit: index as u32,
            trace_id: unit.trace_id?,
            sink: None,
        })
    };
    let mut claims: Vec<_> = units.iter().enumerate().filter_map(claim).collect();
    claims.sort_by_key(|claim| !busy.contains(&units[claim.unit as usize].cpu));
    claims
}

fn busy_cpus(records: &SideBand) -> FxHashSet<Option<i32>> {
    let sample_ids = records.aux.iter().map(|(sample_id, _)| sample_id);
    let sample_ids = sample_ids.chain(records.tasks.iter().map(|(sample_id, _)| sample_id));
    sample_ids
        .filter(|sample_id| sample_id.moment != 0)
        .map(|sample_id| sample_id.cpu())
        .collect()
}

/// The ID that the driver gives each busy CPU if it is free (`coresight-trace-id.c`).
fn preferred_ids(units: &[TraceUnit], records: &SideBand) -> Vec<Claim> {
    let busy = busy_cpus(records);
    let claim = |(unit, TraceUnit { cpu, .. }): (u32, &TraceUnit)| {
        let id = u8::try_from(0x10 + 2 * i64::from((*cpu)?)).ok()?;
        (busy.contains(cpu) && VALID_IDS.contains(&id)).then_some(Claim {
            unit,
            trace_id: id,
            sink: None,
        })
    };
    (0..).zip(units).filter_map(claim).collect()
}

/// A CPU announces its ID once, so a later file of `perf record --switch-output` lacks some. Gives
/// the `guesses` of those CPUs that no claim contradicts.
fn unannounced_claims(units: &[TraceUnit], guesses: &[Claim], claims: &[Claim]) -> Vec<Claim> {
    let is_open = |guess: &&Claim| {
        units[guess.unit as usize].trace_id.is_none()
            && claims.iter().all(|claim| claim.trace_id != guess.trace_id)
    };
    guesses.iter().filter(is_open).copied().collect()
}

fn hardware_claims(units: &[TraceUnit], records: &SideBand) -> Result<Vec<Claim>, Refusal> {
    let mut claims = Vec::new();
    for &(cpu, value) in &records.hardware_ids {
        let (major, minor) = (value >> 60, value >> 56 & 0xf);
        let (sink, trace_id) = ((value >> 8) as u32, value as u8);
        if major > 0 {
            return Err(format!(
                "gives its trace IDs in AUX_OUTPUT_HW_ID records of version {major}.{minor}, and \
                 only version 0 is supported. Use a newer etm2parquet"
            ));
        }
        let sink = (minor > 0).then_some(sink);
        claims.extend(units::find(units, cpu).map(|unit| Claim {
            unit,
            trace_id,
            sink,
        }));
    }
    Ok(claims)
}
