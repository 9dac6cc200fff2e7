//! The block cache, which makes an atom one array step.
//!
//! A *node* is a leg in the making: a walk that has passed some untaken waypoints. Each node has
//! two *links*, which say what follows if the next waypoint is untaken and if it is taken.

use rustc_hash::FxHashMap;

use crate::flow::image::{LegId, Met, Module, ModuleOffset, Rules, Walk};
use crate::isa::Isa;
use crate::lookup::Lookup;

/// Lower numbers are the code follower's states that have no place in the code.
pub const FIRST_NODE: u32 = 4;

#[derive(Clone, Copy)]
pub struct Link {
    /// A node, a state of the code follower, or one of the constants below.
    pub next: u32,
    /// The leg that the outcome completes, or `NO_LEG`.
    pub leg: LegId,
}

impl Link {
    pub const NO_LEG: LegId = LegId(u32::MAX);
    /// A taken waypoint that is no branch, such as `ISB`. `leg` holds the next node's number.
    pub const NO_BRANCH: u32 = u32::MAX - 2;
    /// A direct branch out of its module, whose target depends on the process.
    pub const FAR: u32 = u32::MAX - 1;
    const UNBUILT: Self = Self {
        next: u32::MAX,
        leg: Self::NO_LEG,
    };

    #[inline]
    pub fn index(node: u32, taken: bool) -> usize {
        2 * node as usize + usize::from(taken)
    }
}

/// What the return stack needs of a node.
#[derive(Clone, Copy)]
pub struct Site {
    /// Of the next instruction, in its module.
    pub offset: u64,
    /// From there to the end of the next waypoint, if that is known to be a call; else 0.
    pub call_bytes: u32,
    pub isa: Isa,
}

pub struct BlockCache {
    /// By `Link::index`.
    links: Vec<Link>,
    /// By node.
    walks: Vec<Walk>,
    sites: Vec<Site>,
    /// The nodes at which no instruction has run yet.
    starts: Lookup,
    /// For each `FAR` link: its target's offset from the start of the branch's module.
    pub far_targets: FxHashMap<usize, (u64, Isa)>,
    /// By node: where a walk that met no waypoint ended, which may take long to find again.
    dead_ends: FxHashMap<u32, Walk>,
    stores: bool,
}

impl BlockCache {
    pub(super) fn new(stores: bool) -> Self {
        Self {
            links: vec![Link::UNBUILT; Link::index(FIRST_NODE, false)],
            walks: Vec::new(),
            sites: Vec::new(),
            starts: Lookup::default(),
            far_targets: FxHashMap::default(),
            dead_ends: FxHashMap::default(),
            stores,
        }
    }

    /// Those that are not built yet have a `next` above `Link::FAR`.
    #[inline]
    pub fn links(&self) -> &[Link] {
        &self.links
    }

    pub fn link(&self, index: usize) -> Option<Link> {
        Some(self.links[index]).filter(|link| link.next != Link::UNBUILT.next)
    }

    pub fn set_link(&mut self, index: usize, link: Link) {
        if self.stores {
            self.links[index] = link;
        }
    }

    /// `None` for a state of the code follower.
    #[inline]
    pub fn site(&self, node: u32) -> Option<Site> {
        self.sites
            .get(node.wrapping_sub(FIRST_NODE) as usize)
            .copied()
    }

    /// The node's next waypoint is a call, which returns to the offset `next`.
    pub fn set_call(&mut self, node: u32, next: u64) {
        let site = &mut self.sites[(node - FIRST_NODE) as usize];
        site.call_bytes = (next - site.offset) as u32;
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
        if met.is_none() && self.stores {
            self.dead_ends.insert(node, walk);
        }
        (walk, met)
    }

    /// A new node.
    pub fn add(&mut self, walk: Walk) -> u32 {
        self.walks.push(walk);
        self.sites.push(Site {
            offset: walk.next,
            call_bytes: 0,
            isa: walk.isa,
        });
        self.links.extend([Link::UNBUILT; 2]);
        self.walks.len() as u32 + FIRST_NODE - 1
    }

    /// The node of the legs that start at `location`.
    pub fn start(&mut self, location: ModuleOffset, isa: Isa, rules: Rules) -> u32 {
        let new = self.walks.len() as u32 + FIRST_NODE;
        let key_of = |node: u32| {
            let walk = &self.walks[(node - FIRST_NODE) as usize];
            (walk.location(), walk.isa, walk.rules)
        };
        let node = match self.stores {
            true => self.starts.number((location, isa, rules), key_of, new),
            false => new,
        };
        if node == new {
            self.add(Walk::new(location, isa, rules));
        }
        node
    }
}
