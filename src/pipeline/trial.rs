//! Decodes a sample of a bare buffer or a snapshot, to settle what its packets leave open.
//!
//! Some registers show only against the code. With the return stack on, a return has no address;
//! and where `WFI` is a waypoint, it has an atom. The wrong choice makes the trace contradict the
//! code, so each is tried.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::engine::Engine;
use super::ran_in::{self, Ranges};
use super::timings::{Chain, Stage};
use crate::binary::Role;
use crate::coresight::{Config, HiddenOption, Register};
use crate::error::{Error, Result};
use crate::flow::{Caches, Code, DecodeContext, LoadMap, TimestampUse, decode_in_order};
use crate::gap::GapReason;
use crate::recording::{Format, Recording};

/// How one unit's trace decoded.
#[derive(Clone, Default)]
struct Outcome {
    has_rows: bool,
    undecoded_bytes: u64,
    contradictions: u64,
    /// Gaps for lack of an address. With a return stack, a branch that has no target is one.
    without_address: u64,
    /// The `dso` of the ELF files among those contradicted.
    contradicted: BTreeSet<Arc<str>>,
}

impl Outcome {
    /// With wrong code, either of two choices may do a little better.
    fn is_plainly_better_than(&self, other: &Self) -> bool {
        let hidden = self.without_address.saturating_sub(other.without_address);
        8 * (self.contradictions + hidden) < 7 * other.contradictions
            && self.undecoded_bytes <= other.undecoded_bytes
    }
}

fn ambiguity(register: &str) -> String {
    format!(
        "the trace reads in more than one way, depending on {register}, and no code shows which is \
         right. {}",
        Register::remedy(register)
    )
}

impl Engine {
    /// Settles the units' registers, and warns of code that is missing or misplaced.
    pub(super) fn try_out(&self, recording: &mut Recording) -> Result<()> {
        recording.with_sample(|recording, is_part| {
            let is_elf = |role: &Role| matches!(role, Role::Named { .. } | Role::Kernel { .. });
            let mut outcomes = Vec::new();
            if recording.binaries.iter().any(|wanted| is_elf(&wanted.role)) {
                outcomes = self.choose_layouts(recording)?;
                if recording.format == Format::Raw {
                    self.choose_options(recording, &mut outcomes)?;
                }
            } else {
                // No row depends on it, but the packets that `dump` prints do.
                let open = recording.candidates.iter().find_map(|own| match own[..] {
                    [first, second, ..]
                        if !first.is_default && first.strangeness == second.strangeness =>
                    {
                        first.config.difference(second.config)
                    }
                    _ => None,
                });
                recording.warnings.extend(open.map(ambiguity));
            }
            let contradicted = outcomes.into_iter().flat_map(|it| it.contradicted);
            let ranges = self.as_job(|| Ranges::of(recording));
            let warnings = ran_in::warnings(recording, &ranges, &contradicted.collect(), is_part);
            recording.warnings.extend(warnings);
            recording.ran_in = ranges.all;
            Ok(())
        })
    }

    /// Gives each unit the one of its candidates that decodes best.
    fn choose_layouts(&self, recording: &mut Recording) -> Result<Vec<Outcome>> {
        let candidates = std::mem::take(&mut recording.candidates);
        let rounds = candidates.iter().map(Vec::len).max().unwrap_or(1);
        if rounds == 1 {
            return self.decode_sample(recording);
        }
        let mut tried = Vec::new();
        for round in 0..rounds {
            for (unit, own) in recording.units.iter_mut().zip(&candidates) {
                // Trace with no return stack decodes with one too.
                let config = own[round.min(own.len() - 1)].config;
                unit.config = self.with_other(config, HiddenOption::ReturnStack);
            }
            tried.push(self.decode_sample(recording)?);
        }
        for (index, own) in candidates.iter().enumerate() {
            // Where the code is not quite what ran, a reading that drops atoms may decode more.
            let score = |round: usize| {
                let (outcome, candidate) = (&tried[round][index], own[round]);
                (
                    !outcome.has_rows,
                    candidate.oddities,
                    outcome.undecoded_bytes,
                    candidate.strangeness,
                )
            };
            let best = (0..own.len())
                .min_by_key(|&round| score(round))
                .unwrap_or(0);
            let rival = (best + 1..own.len()).find(|&round| score(round) == score(best));
            let rival = rival.filter(|_| tried[best][index].has_rows && !own[best].is_default);
            if let Some(name) = rival.and_then(|it| own[best].config.difference(own[it].config)) {
                return Err(Error::input(&recording.name, ambiguity(name)));
            }
            recording.units[index].config = own[best].config;
        }
        self.decode_sample(recording)
    }

    /// Turns hidden options the other way for the units that then contradict the code less.
    fn choose_options(&self, recording: &mut Recording, outcomes: &mut [Outcome]) -> Result<()> {
        use HiddenOption::{MoreWaypoints, ReturnStack};
        let usual = Vec::from_iter(recording.units.iter().map(|unit| unit.config));
        let mut best = usual.clone();
        // A return stack comes last, since it can explain away a fault that has another cause.
        for options in [
            &[MoreWaypoints][..],
            &[ReturnStack],
            &[MoreWaypoints, ReturnStack],
        ] {
            let mut is_open = false;
            for ((unit, &usual), outcome) in recording.units.iter_mut().zip(&usual).zip(&*outcomes)
            {
                unit.config =
                    (options.iter()).fold(usual, |it, &option| self.with_other(it, option));
                is_open |= unit.config != usual && outcome.contradictions > 0;
            }
            if is_open {
                for (index, new) in self.decode_sample(recording)?.into_iter().enumerate() {
                    if new.is_plainly_better_than(&outcomes[index]) {
                        (outcomes[index], best[index]) = (new, recording.units[index].config);
                    }
                }
            }
        }
        (recording.units.iter_mut().zip(best)).for_each(|(unit, config)| unit.config = config);
        Ok(())
    }

    fn with_other(&self, config: Config, option: HiddenOption) -> Config {
        config.with_other(option, &self.settings.given.registers)
    }

    /// Gives each unit's outcome.
    fn decode_sample(&self, recording: &Recording) -> Result<Vec<Outcome>> {
        let mut job = self.job_starter().start(Stage::Index, Chain::default());
        let (code, patches) = (Code::default(), self.learn(recording, &mut job)?);
        let load_map = LoadMap::new(recording, &code, &self.binaries, patches.as_ref(), &[]);
        let context = DecodeContext::new(load_map, TimestampUse::Ignored, false);
        let mut outcomes = vec![Outcome::default(); recording.units.len()];
        let caches = &mut Caches::default();
        for batch in decode_in_order(&context, caches, self.sizes).flat_map(|it| it.batches) {
            let Some(outcome) = batch.stream.map(|stream| &mut outcomes[stream as usize]) else {
                continue;
            };
            outcome.has_rows |= !batch.legs.is_empty();
            for gap in &batch.gaps {
                outcome.undecoded_bytes += gap.bytes.unwrap_or(0);
                match gap.reason {
                    GapReason::WrongBinary | GapReason::PatchedCode => outcome.contradictions += 1,
                    GapReason::NoSync => outcome.without_address += 1,
                    _ => {}
                }
            }
            let names = batch
                .contradicted
                .iter()
                .map(|&id| code.binary(id).dso.clone());
            outcome.contradicted.extend(names);
        }
        Ok(outcomes)
    }
}
