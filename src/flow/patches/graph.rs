//! The kernel's code as a graph that forks at every patch site, built as far as it is walked.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use crate::address::{FileOffset, RuntimeAddress};
use crate::binary::{Binaries, Binary, PatchSite, Switch};
use crate::coresight::Waypoints;
use crate::isa::{self, Class, Isa};
use crate::recording::{Lookup, Moment, Recording, Space, Window};

/// Longer runs with no waypoint are not code.
const MAX_RUN_BYTES: usize = 1 << 16;

/// The kernel and its modules, which are looked for when the trace first enters them.
pub struct KernelCode<'a> {
    recording: &'a Recording,
    finder: &'a Binaries,
    space: &'a Space,
    binaries: Vec<OnceLock<Arc<Binary>>>,
}

impl<'a> KernelCode<'a> {
    pub fn new(recording: &'a Recording, finder: &'a Binaries, space: &'a Space) -> Self {
        Self {
            recording,
            finder,
            space,
            binaries: recording.binaries.iter().map(|_| OnceLock::new()).collect(),
        }
    }

    /// Whether the kernel's own code is a copy of its memory.
    pub fn is_memory(&self) -> bool {
        self.kernel().is_some_and(Binary::is_memory)
    }

    pub fn kernel(&self) -> Option<&Binary> {
        Some(self.binary(self.recording.kernel_binary()?))
    }

    pub fn binary(&self, index: u32) -> &Binary {
        let wanted = &self.recording.binaries[index as usize];
        self.binaries[index as usize].get_or_init(|| self.recording.find(wanted, self.finder))
    }

    /// The binary that lay at `address` throughout, and the offset in it.
    fn locate(&self, address: u64) -> Option<(&Binary, u64)> {
        let always = Window {
            start: 0,
            end: Moment::MAX - 1,
        };
        match self.space.lookup(RuntimeAddress(address), always) {
            Lookup::One(index) => {
                let mapping = &self.space.mappings[index as usize];
                let offset = mapping.offset.0.wrapping_add(address - mapping.start.0);
                Some((self.binary(mapping.binary), offset))
            }
            // KPTI's trampoline may lie outside the kernel's mapping.
            Lookup::Unmapped => Some((self.kernel()?, address)),
            Lookup::Several { .. } => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub u32);

/// A switch's index in `Graph::switches`.
pub type SwitchId = u32;

/// Instructions from `start` up to the first waypoint or patch site, which lies at `last`.
#[derive(Clone, Copy)]
pub struct Node {
    pub start: u64,
    pub last: u64,
    pub stop: Stop,
    /// After an untaken and a taken waypoint, or for a site's two forms.
    next: [Option<NodeId>; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Site(Site),
    Direct {
        target: u64,
        can_pass: bool,
        is_call: bool,
    },
    Indirect {
        is_call: bool,
        is_return: bool,
    },
    /// A waypoint that is no branch, such as `ISB`.
    Other,
    /// There is no code to read at `last`.
    Unknown,
    /// The code at `last` was replaced during the recording, and a window has no time.
    Replaced,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Site {
    pub switch: SwitchId,
    pub is_key: bool,
    pub is_witness: bool,
    /// The switch's value when the code was copied from memory.
    pub in_memory: Option<bool>,
    forms: [u32; 2],
}

pub struct Graph<'a> {
    code: &'a KernelCode<'a>,
    pub waypoints: Waypoints,
    nodes: Vec<Node>,
    by_start: FxHashMap<u64, NodeId>,
    pub switches: Vec<Switch>,
    switch_ids: FxHashMap<Switch, SwitchId>,
}

impl<'a> Graph<'a> {
    pub fn new(code: &'a KernelCode<'a>, waypoints: Waypoints) -> Self {
        Self {
            code,
            waypoints,
            nodes: Vec::new(),
            by_start: FxHashMap::default(),
            switches: Vec::new(),
            switch_ids: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    pub fn start(&mut self, address: u64) -> NodeId {
        if let Some(&id) = self.by_start.get(&address) {
            return id;
        }
        let (last, stop) = self.scan(address);
        let id = self.add(address, last, stop);
        self.by_start.insert(address, id);
        id
    }

    /// The node after a waypoint with this outcome, or that of a site's form for this value.
    #[inline]
    pub fn next(&mut self, id: NodeId, choice: bool) -> NodeId {
        self.node(id).next[usize::from(choice)].unwrap_or_else(|| self.link(id, choice))
    }

    #[cold]
    fn link(&mut self, id: NodeId, choice: bool) -> NodeId {
        let Node { last, stop, .. } = *self.node(id);
        let next = match stop {
            Stop::Direct { target, .. } if choice => self.start(target),
            Stop::Site(Site { forms, .. }) => {
                let (end, stop) = match self.waypoint(forms[usize::from(choice)], last) {
                    Some(stop) => (last, stop),
                    None => self.scan(last.wrapping_add(4)),
                };
                self.add(last, end, stop)
            }
            _ => self.start(last.wrapping_add(4)),
        };
        self.nodes[id.0 as usize].next[usize::from(choice)] = Some(next);
        next
    }

    fn add(&mut self, start: u64, last: u64, stop: Stop) -> NodeId {
        self.nodes.push(Node {
            start,
            last,
            stop,
            next: [None; 2],
        });
        NodeId(self.nodes.len() as u32 - 1)
    }

    /// The first waypoint or patch site from `start` on, with its address.
    fn scan(&mut self, start: u64) -> (u64, Stop) {
        let Some((binary, offset)) = self.code.locate(start) else {
            return (start, Stop::Replaced);
        };
        let code = binary.code(FileOffset(offset));
        let (words, _) = code[..code.len().min(MAX_RUN_BYTES)].as_chunks();
        let address_of = |index: usize| start.wrapping_add(4 * index as u64);
        let waypoint = words.iter().enumerate().find_map(|(index, &word)| {
            let stop = self.waypoint(u32::from_le_bytes(word), address_of(index))?;
            Some((index, stop))
        });
        let (index, stop) = waypoint.unwrap_or((words.len(), Stop::Unknown));
        let mut passed = binary
            .patch_sites()
            .starting_at(offset)
            .iter()
            .take_while(|site| site.offset - offset <= 4 * index as u64);
        match passed.find(|site| site.changes_flow() || site.is_witness()) {
            Some(site) => (
                start.wrapping_add(site.offset - offset),
                self.fork(site, binary),
            ),
            None => (address_of(index), stop),
        }
    }

    fn fork(&mut self, site: &PatchSite, binary: &Binary) -> Stop {
        let copied = binary.opcode_at(site.offset).filter(|_| binary.is_memory());
        Stop::Site(Site {
            switch: self.id_of(site.switch),
            is_key: site.switch.is_key(),
            is_witness: site.is_witness(),
            in_memory: copied.map(|opcode| opcode == site.forms[1]),
            forms: site.forms,
        })
    }

    /// `None` if no site of the switch has been met.
    pub fn known_id(&self, switch: Switch) -> Option<SwitchId> {
        self.switch_ids.get(&switch).copied()
    }

    fn id_of(&mut self, switch: Switch) -> SwitchId {
        *self.switch_ids.entry(switch).or_insert_with(|| {
            self.switches.push(switch);
            self.switches.len() as SwitchId - 1
        })
    }

    fn waypoint(&self, opcode: u32, address: u64) -> Option<Stop> {
        let instruction = isa::decode(Isa::A64, &opcode.to_le_bytes(), address)
            .filter(|instruction| self.waypoints.include(instruction.class))?;
        let is_call = matches!(instruction.class, Class::Call | Class::IndirectCall);
        Some(match (instruction.target, instruction.class) {
            (Some((target, _)), _) => Stop::Direct {
                target,
                // Some trace units report a branch to the next instruction as untaken.
                can_pass: instruction.conditional || target == address.wrapping_add(4),
                is_call,
            },
            (_, Class::Isb | Class::Barrier | Class::Wait | Class::TransactionStart) => Stop::Other,
            _ => Stop::Indirect {
                is_call,
                is_return: instruction.class == Class::Return,
            },
        })
    }
}
