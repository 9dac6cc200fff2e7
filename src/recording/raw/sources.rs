//! Makes a trace unit of each source, with the registers that its packets allow.

use std::cmp::Reverse;

use super::refusal;
use super::samples::{Fit, Sample, Samples};
use crate::coresight::{Architecture, Config, Registers, UNKNOWN_ID};
use crate::recording::TraceUnit;

/// A formatter repeats the trace ID every few frames. A longer stretch with none is a source's
/// whose ID has been cut off or overwritten.
const MAX_STRAY_BYTES: usize = 4096;

/// Registers that a unit may have.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub config: Config,
    /// These two are its `Survey`'s.
    pub oddities: u64,
    pub strangeness: u64,
    /// It is that of current cores, and stands unless another does better. ETMv3 and PTM have none.
    pub is_default: bool,
}

/// The fields are those of `Recording`.
pub struct Sources {
    pub units: Vec<TraceUnit>,
    pub candidates: Vec<Vec<Candidate>>,
    pub sink: [Option<u32>; 128],
    pub unnamed_unit: Option<u32>,
}

impl Sources {
    pub fn of(
        samples: &Samples,
        architecture: Architecture,
        given: &Registers,
    ) -> Result<Self, String> {
        let mut sources = Self {
            units: Vec::new(),
            candidates: Vec::new(),
            sink: [None; _],
            unnamed_unit: None,
        };
        let (sibling, none_given) = (architecture.sibling(), &Registers::default());
        let (own, siblings) = (
            architecture.candidates(given),
            sibling.candidates(none_given),
        );
        let mut has_own = false;
        // In order of ID, so the bytes that have none come last.
        for (&id, sample) in &samples.by_id {
            if id == UNKNOWN_ID && !sources.units.is_empty() && sample.bytes <= MAX_STRAY_BYTES {
                continue;
            }
            // A Cortex-A7 and a Cortex-A15 may share a sink.
            let is_sibling = sample.fit(&own).is_worse_than(sample.fit(&siblings));
            let candidates = match is_sibling {
                true => fitting(sample, &siblings, none_given)?,
                false => fitting(sample, &own, given)?,
            };
            if !candidates.is_empty() {
                has_own |= !is_sibling;
                let given_id = given.get(&format!("{}TRACEIDR", architecture.prefix()));
                sources.add(id, given_id, candidates)?;
            }
        }
        match has_own || sources.units.is_empty() {
            true => Ok(sources),
            false => Err(refusal::looks_like(architecture, sibling)),
        }
    }

    /// `given_id` counts for a buffer that has no trace ID.
    fn add(
        &mut self,
        id: u8,
        given_id: Option<u32>,
        candidates: Vec<Candidate>,
    ) -> Result<(), String> {
        let slot = self.sink.get_mut(usize::from(id));
        let trace_id = match slot {
            Some(_) => Some(id),
            None => (given_id.filter(|_| self.units.is_empty())).map(|id| id as u8 & 0x7f),
        };
        *slot.unwrap_or(&mut self.unnamed_unit) = Some(self.units.len() as u32);
        let unit = TraceUnit {
            cpu: None,
            name: Some(trace_id.map_or("no_id".into(), |id| format!("id_{id:#04x}"))),
            trace_id,
            config: candidates[0].config,
        };
        unit.check()?;
        self.units.push(unit);
        self.candidates.push(candidates);
        Ok(())
    }
}

/// Those of `configs` under which the sample parses best and reads differently, the likeliest
/// first. None if it is no instruction trace, as an STM's is not.
fn fitting(
    sample: &Sample,
    configs: &[Config],
    given: &Registers,
) -> Result<Vec<Candidate>, String> {
    let mut surveys = Vec::from_iter(configs.iter().map(|config| (config, sample.survey(config))));
    // Read with too many bits, ETMv3's timestamps never come whole.
    if !configs[0].is_etm4_or_ete() {
        surveys.sort_by_key(|(_, survey)| Reverse(survey.shows(survey.timestamps)));
    }
    let (mut fitting, mut flows) = (Vec::new(), Vec::new());
    for (config, survey) in Fit::best(&surveys, |(_, survey)| Fit::of(survey)) {
        if survey.packets <= 2 * survey.faults || flows.contains(&survey.flow()) {
            continue;
        }
        let speculates = survey.resolutions > 2 * survey.faults;
        if speculates && given.get("TRCIDR8").is_none() {
            match fitting.is_empty() {
                true => return Err(refusal::speculates()),
                false => continue,
            }
        }
        flows.push(survey.flow());
        fitting.push(Candidate {
            config: config.completed(survey, given),
            oddities: survey.oddities,
            strangeness: survey.strangeness(),
            is_default: config.is_etm4_or_ete() && **config == configs[0],
        });
    }
    Ok(fitting)
}
