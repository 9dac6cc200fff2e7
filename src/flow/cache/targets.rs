//! The target cache, which makes an indirect branch's address one look-up.
//! Without it a conversion takes a fifth to a third longer on large programs, and three times as
//! long on small ones.

use rustc_hash::FxHashMap;

use crate::address::RuntimeAddress;
use crate::coresight::EndKind;
use crate::flow::image::{LegId, SpaceId};
use crate::isa::Isa;
use crate::matching::slot;

const SETS: usize = 1 << 13;
/// Past this many, epochs are numbered afresh. No number is used twice, so entries only go stale.
const MAX_EPOCHS: usize = 1 << 16;

/// All that decides which code an address means, and what finding that out changes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct EpochKey {
    pub load_map: u64,
    pub process: SpaceId,
    pub kernel_space: SpaceId,
    /// How often those two have changed by now, and by the fragment's end.
    pub changes: [usize; 2],
    pub el: Option<u8>,
    pub flags: [bool; 7],
}

/// An address-space epoch: the number of an `EpochKey`, with an instruction set. It fits 56 bits.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Epoch(pub(super) u64);

impl Epoch {
    #[inline]
    pub fn with(self, isa: Isa) -> Self {
        Self(self.0 | isa as u64)
    }

    /// For the key of a run.
    #[inline]
    pub fn ending(self, kind: EndKind) -> Self {
        Self(self.0 | (kind as u64) << 56)
    }
}

/// An indirect branch, whose leg has no target yet, going to an address.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Departure {
    pub address: RuntimeAddress,
    pub epoch: Epoch,
    pub leg: LegId,
}

/// The node at that address, and the same leg with its target.
#[derive(Clone, Copy, Default)]
pub struct Arrival {
    pub node: u32,
    pub leg: LegId,
}

/// The newer first. It fills one cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Set([(Departure, Arrival); 2]);

pub struct TargetCache {
    sets: Vec<Set>,
    epochs: FxHashMap<EpochKey, Epoch>,
    epoch_count: u64,
    stores: bool,
}

#[inline]
fn set_of(departure: &Departure) -> usize {
    let key = departure.address.0 ^ u64::from(departure.leg.0) << 32 ^ departure.epoch.0 << 20;
    slot(&[key], 0, SETS.ilog2())
}

impl TargetCache {
    pub(super) fn new(stores: bool) -> Self {
        Self {
            sets: vec![Set::default(); SETS],
            epochs: FxHashMap::default(),
            epoch_count: 0,
            stores,
        }
    }

    pub fn epoch(&mut self, key: EpochKey) -> Epoch {
        if self.epochs.len() == MAX_EPOCHS {
            self.epochs.clear();
        }
        *self.epochs.entry(key).or_insert_with(|| {
            // An empty entry has epoch 0, and the two lowest bits are the instruction set's.
            self.epoch_count += 1;
            Epoch(self.epoch_count << 2)
        })
    }

    #[inline]
    pub fn arrival(&self, departure: &Departure) -> Option<Arrival> {
        let Set(ways) = &self.sets[set_of(departure)];
        let found = ways.iter().find(|(known, _)| known == departure);
        found.map(|(_, arrival)| *arrival)
    }

    pub fn store(&mut self, departure: Departure, arrival: Arrival) {
        if self.stores {
            let Set(ways) = &mut self.sets[set_of(&departure)];
            *ways = [(departure, arrival), ways[0]];
        }
    }
}
