//! Turns the counts of legs into counts of blocks and edges.

use rustc_hash::FxHashMap;

use super::blocks::Sweep;
use super::profile::{ByName, Profile};
use crate::error::Result;
use crate::flow::{Code, LegId};
use crate::synth::context::SynthContext;
use crate::synth::slices::PartSummary;

/// In order of address, legs lie all over memory, so this many are fetched together.
const LEGS_AT_ONCE: usize = 64;

#[derive(Default)]
pub struct Profiler {
    /// By leg number; all zero between processes.
    counts: Vec<u64>,
}

impl Profiler {
    /// The rows of the processes of some ordered slice parts.
    pub fn profile(
        &mut self,
        slice_parts: &[PartSummary],
        synth: &SynthContext<'_>,
    ) -> Result<Profile> {
        let mut profile = Profile::default();
        for process in slice_parts.chunk_by(|a, b| a.pid == b.pid) {
            self.add_process(process, synth, &mut profile)?;
        }
        Ok(profile)
    }

    /// Adds the rows of one process, in order of binary and address.
    fn add_process(
        &mut self,
        slice_parts: &[PartSummary],
        synth: &SynthContext<'_>,
        profile: &mut Profile,
    ) -> Result<()> {
        let (code, pid) = (synth.code(), slice_parts[0].pid);
        let legs = self.add_up(slice_parts, synth)?;
        // A program seldom has more blocks and edges for each leg.
        profile.blocks.reserve(legs.len() * 3 / 2);
        profile.edges.reserve(legs.len() * 3 / 2);
        let (mut readings, mut counted) = (by_reading(&legs, code), Vec::new());
        let binary = |legs: &Legs| code.module(code.leg(legs[0].1).module).key.binary;
        readings.sort_by_key(|legs| ByName(binary(legs), code));
        for readings in readings.chunk_by(|a, b| binary(a) == binary(b)) {
            let (first_block, first_edge) = (profile.blocks.len(), profile.edges.len());
            for legs in readings {
                let mut sweep = Sweep::new(pid, profile, code);
                for legs in legs.chunks(LEGS_AT_ONCE) {
                    let take = |&(_, leg): &(_, LegId)| {
                        (
                            *code.facts(leg),
                            std::mem::take(&mut self.counts[leg.0 as usize]),
                        )
                    };
                    counted.extend(legs.iter().map(take));
                    (counted.drain(..)).for_each(|(facts, count)| sweep.add(&facts, count));
                }
                sweep.finish();
            }
            // These find the rows in order, unless the binary was read in more than one way.
            profile.merge_blocks(first_block);
            profile.merge_edges(first_edge, code);
        }
        Ok(())
    }

    /// Fills `counts`, and gives the legs that have one.
    fn add_up(
        &mut self,
        slice_parts: &[PartSummary],
        synth: &SynthContext<'_>,
    ) -> Result<Vec<LegId>> {
        self.counts.resize(synth.code().leg_count(), 0);
        let mut legs = Vec::new();
        for slice_part in slice_parts
            .iter()
            .filter(|slice_part| !slice_part.counts.is_empty())
        {
            let mut counts = synth.spool.read(slice_part.counts.clone())?;
            while !counts.is_empty() {
                let leg = LegId(counts.take_u32());
                let total = &mut self.counts[leg.0 as usize];
                if *total == 0 {
                    legs.push(leg);
                }
                *total += counts.take();
            }
        }
        Ok(legs)
    }
}

/// Legs with their start offsets, sorted by them.
type Legs = Vec<(u64, LegId)>;

/// Groups the legs by module, instruction set and rules, since those decide where blocks end.
fn by_reading(legs: &[LegId], code: &Code) -> Vec<Legs> {
    let mut readings: FxHashMap<_, Legs> = FxHashMap::default();
    // A loop that does no more than this fetches many legs at once.
    let reading = |&id: &LegId| {
        let leg = code.leg(id);
        ((leg.module, leg.isa, leg.rules), (leg.start, id))
    };
    for alike in Vec::from_iter(legs.iter().map(reading)).chunk_by(|a, b| a.0 == b.0) {
        let legs = alike.iter().map(|(_, leg)| *leg);
        readings.entry(alike[0].0).or_default().extend(legs);
    }
    let sorted = |mut legs: Legs| {
        legs.sort_unstable_by_key(|(start, _)| *start);
        legs
    };
    readings.into_values().map(sorted).collect()
}
