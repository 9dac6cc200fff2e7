//! One decoder's memory of the code it has walked, which makes an atom one array step.
//!
//! A *node* is a leg in the making, at a waypoint's outcome. Each has two links: for the next
//! waypoint untaken, and taken.

mod packet_runs;

use rustc_hash::FxHashMap;

use crate::cpu::prefetch;
use crate::flow::image::{Code, Leg, LegId, Met, Module, ModuleOffset, Rules, Walk};
use crate::isa::Isa;
use crate::lookup::Lookup;
use crate::matching::slot;
use packet_runs::PacketRuns;
pub use packet_runs::{Replayer, Start};

/// Node numbers below this are the code follower's states that have no place in the code.
pub const FIRST_NODE: u32 = 4;
const TARGET_SETS: usize = 1 << 12;
/// Room for these spares a decoder most of its growing, while the other cores wait for it.
const USUAL_NODES: usize = 1 << 15;
const ODD_LEGS: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct Link {
    pub next: u32,
    /// The leg that the outcome completes, or `NO_LEG`.
    pub leg: LegId,
}

impl Link {
    pub const NO_LEG: LegId = LegId(u32::MAX);
    /// A `next` for a taken waypoint that is no branch, such as `ISB`; `leg` holds the next node.
    pub const NO_BRANCH: u32 = u32::MAX - 2;
    /// A `next` for a direct branch out of its module, whose target depends on the process.
    pub const FAR: u32 = u32::MAX - 1;
    pub const UNBUILT: Self = Self {
        next: u32::MAX,
        leg: Self::NO_LEG,
    };
}

/// An indirect branch, whose leg has no target yet, going to an address.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Departure {
    pub address: u64,
    /// Stands for all that gives the address its meaning; never 0.
    pub epoch: u64,
    pub leg: LegId,
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct TargetSet([(Departure, Arrival); 2]);

#[derive(Clone, Copy, Default)]
pub struct Arrival {
    pub node: u32,
    pub leg: LegId,
}

#[derive(Default)]
pub struct BlockCache {
    /// At `2 * node + taken`.
    pub links: Vec<Link>,
    walks: Vec<Walk>,
    /// The nodes at which no instruction has run yet.
    starts: Lookup,
    /// By index in `links`: the target's offset from the module's start.
    pub far_targets: FxHashMap<usize, (u64, Isa)>,
    targets: Vec<TargetSet>,
    pub packet_runs: PacketRuns,
    /// By hash: legs that no link makes, such as those at a fragment's ends.
    odd_legs: Vec<Option<LegId>>,
    /// By node: where a walk that met no waypoint ended, which may take long to find again.
    dead_ends: FxHashMap<u32, Walk>,
}

impl BlockCache {
    /// The default value only holds the place of a cache that is lent out.
    pub fn new() -> Self {
        let mut links = Vec::with_capacity(2 * USUAL_NODES);
        links.resize(2 * FIRST_NODE as usize, Link::UNBUILT);
        Self {
            links,
            walks: Vec::with_capacity(USUAL_NODES),
            starts: Lookup::with_capacity(USUAL_NODES / 3),
            targets: vec![TargetSet::default(); TARGET_SETS],
            packet_runs: PacketRuns::new(),
            odd_legs: vec![None; ODD_LEGS],
            ..Self::default()
        }
    }

    pub fn walk(&self, node: u32) -> Walk {
        self.walks[(node - FIRST_NODE) as usize]
    }

    /// The node's walk past its next waypoint, and that waypoint if there is one.
    pub fn walk_to_atom(&mut self, node: u32, module: &Module) -> (Walk, Option<Met>) {
        if let Some(&walk) = self.dead_ends.get(&node) {
            return (walk, None);
        }
        let mut walk = self.walk(node);
        let met = walk.advance_to_atom(module);
        if met.is_none() {
            self.dead_ends.insert(node, walk);
        }
        (walk, met)
    }

    /// `Code::leg_id`, mostly without the lock that all decoders share.
    pub fn leg_id(&mut self, leg: Leg, code: &Code) -> LegId {
        let slot = &mut self.odd_legs[Lookup::hash(&leg) as usize % ODD_LEGS];
        let known = slot.filter(|&id| *code.leg(id) == leg);
        *slot.insert(known.unwrap_or_else(|| code.leg_id(leg)))
    }

    pub fn add(&mut self, walk: Walk) -> u32 {
        prefetch(self.walks.as_ptr_range().end.wrapping_add(8));
        prefetch(self.links.as_ptr_range().end.wrapping_add(32));
        self.walks.push(walk);
        self.links.extend([Link::UNBUILT; 2]);
        self.walks.len() as u32 + FIRST_NODE - 1
    }

    /// For a `start` that is soon to come.
    pub fn prefetch_start(&self, location: ModuleOffset, isa: Isa, rules: Rules) {
        (self.starts).prefetch(Lookup::hash(&(
            location.module,
            location.offset,
            isa,
            rules,
        )));
    }

    /// The node of the legs that start at `location`.
    pub fn start(&mut self, location: ModuleOffset, isa: Isa, rules: Rules) -> u32 {
        let new = self.walks.len() as u32 + FIRST_NODE;
        let key_of = |node: u32| {
            let walk = &self.walks[(node - FIRST_NODE) as usize];
            (walk.module, walk.start, walk.isa, walk.rules)
        };
        let node = self
            .starts
            .number((location.module, location.offset, isa, rules), key_of, new);
        if node == new {
            self.add(Walk::new(location, isa, rules));
        }
        node
    }

    #[inline(always)]
    fn set(departure: &Departure) -> usize {
        let key = departure.address ^ u64::from(departure.leg.0) << 32 ^ departure.epoch << 20;
        slot(&[key], 0, TARGET_SETS.ilog2())
    }

    #[inline(always)]
    pub fn arrival(&self, departure: &Departure) -> Option<Arrival> {
        let TargetSet(ways) = &self.targets[Self::set(departure)];
        ways.iter()
            .find(|(known, _)| known == departure)
            .map(|(_, arrival)| *arrival)
    }

    pub fn remember(&mut self, departure: Departure, arrival: Arrival) {
        let TargetSet(ways) = &mut self.targets[Self::set(&departure)];
        *ways = [(departure, arrival), ways[0]];
    }
}
