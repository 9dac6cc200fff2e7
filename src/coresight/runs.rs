//! The common packets in bulk: atoms and addresses in one list, and timestamps in another. So the
//! loop that follows the code never meets a timestamp, however many lie between the atoms.

use std::ops::Range;

use crate::isa::Isa;

/// One atom packet.
#[derive(Clone, Copy)]
pub struct AtomPacket {
    /// Oldest in bit 0.
    pub outcomes: u32,
    pub count: u16,
    pub taken: u16,
}

/// Up to 63 atoms and what ends them: mostly the way from one indirect branch to the next.
#[derive(Clone, Copy, Default)]
pub struct Run {
    /// Their outcomes, oldest in bit 0, below a set bit that marks their end.
    pub atoms: u64,
    pub end: RunEnd,
    pub own_taken: u16,
    /// How many atoms were taken, and how many timestamps came, in this run and those before it.
    pub taken: u16,
    pub timestamps: u16,
    /// Offsets in the packets: of the one that ends the run, and of the next.
    pub(super) end_at: u16,
    pub(super) next_at: u16,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum RunEnd {
    /// Atoms may go on in the next run.
    #[default]
    Open,
    Address(Isa, u64),
    Cycles(u32),
}

#[derive(Clone, Copy, Default)]
pub struct RunTimestamp {
    pub ticks: u64,
    /// How many atoms were taken before it, in all the runs.
    pub taken: u16,
    pub(super) at: u16,
    pub(super) next_at: u16,
}

/// Consecutive runs, and the timestamps that lie among their atoms.
pub struct Runs<'a> {
    pub runs: &'a [Run],
    pub timestamps: &'a [RunTimestamp],
    pub(super) packets: &'a [u8],
    /// What each header stands for.
    pub(super) atom_packets: &'a [AtomPacket; 256],
    /// Of the first packet.
    pub(super) position: u64,
}

impl Run {
    #[inline]
    pub fn atom_count(&self) -> u32 {
        self.atoms.ilog2()
    }
}

impl Runs<'_> {
    /// The packets begin within this many bytes, so that the lists fit the first-level cache.
    pub(super) const BYTES: usize = 512;
    pub(super) const MAX_PACKET_ATOMS: u32 = 24;
    pub const MAX_TIMESTAMPS: usize = Self::BYTES / 2;
    pub const MAX_TAKEN: usize = Self::BYTES * Self::MAX_PACKET_ATOMS as usize;

    pub(super) fn bytes(&self) -> usize {
        self.before(self.runs.len()).next_at.into()
    }

    /// The run before this one, or else an empty one.
    #[inline]
    pub fn before(&self, run: usize) -> Run {
        (run.checked_sub(1)).map_or(Run::default(), |last| self.runs[last])
    }

    /// The indices in `timestamps` of those in some runs.
    #[inline]
    pub fn timestamps_in(&self, runs: Range<usize>) -> Range<usize> {
        self.before(runs.start).timestamps.into()..self.before(runs.end).timestamps.into()
    }

    /// The position of the packet that ends a run.
    #[inline]
    pub fn end_position(&self, run: &Run) -> u64 {
        self.position + u64::from(run.end_at)
    }

    /// The atom packets at some offsets, with their positions.
    pub(super) fn atoms_at(&self, offsets: Range<u16>) -> impl Iterator<Item = (AtomPacket, u64)> {
        offsets.map(|offset| {
            let header = self.packets[usize::from(offset)];
            (
                self.atom_packets[usize::from(header)],
                self.position + u64::from(offset),
            )
        })
    }
}
