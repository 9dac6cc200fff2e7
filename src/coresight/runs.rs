//! The common packets in bulk: atoms and addresses in one list, and timestamps in another. So the
//! loop that follows the code never meets a timestamp, however many lie between the atoms.

use std::ops::Range;

use crate::isa::Isa;

/// One atom packet.
#[derive(Clone, Copy)]
pub struct AtomPacket {
    /// Oldest in bit 0.
    pub outcomes: u64,
    pub counts: Counts,
}

/// A number of atoms, and of taken ones, which one addition updates.
#[derive(Clone, Copy, Default)]
pub struct Counts(u64);

impl Counts {
    pub const fn new(atoms: u32, taken: u32) -> Self {
        Self((taken as u64) << u32::BITS | atoms as u64)
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }

    #[inline(always)]
    pub fn atoms(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn taken(self) -> u16 {
        (self.0 >> u32::BITS) as u16
    }

    #[inline(always)]
    pub fn without_atoms(self) -> Self {
        Self(self.0 >> u32::BITS << u32::BITS)
    }
}

/// Up to 63 atoms and what ends them: mostly the way from one indirect branch to the next.
#[derive(Clone, Copy, Default)]
pub struct Run {
    /// Their outcomes, oldest in bit 0, below a set bit that marks their end.
    pub atoms: u64,
    /// The address, with bit 0 set for T32, or the cycles.
    pub value: u64,
    pub kind: EndKind,
    /// How many atoms were taken, and how many timestamps came, in this run and those before it.
    pub taken: u16,
    pub timestamps: u16,
    /// The offset and length of the packet that ends it.
    pub(super) end_at: u16,
    pub(super) len: u8,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum EndKind {
    /// Atoms may go on in the next run.
    #[default]
    Open,
    Address,
    Cycles,
}

#[derive(Clone, Copy, Default)]
pub struct RunTimestamp {
    /// The low half. `Runs::ticks` gives them all.
    pub low_ticks: u32,
    /// How many atoms were taken before it, in all the runs.
    pub taken: u16,
    /// Its packet's offset, below its length.
    packet: u16,
}

impl RunTimestamp {
    const OFFSET_BITS: u32 = Runs::BYTES.ilog2();

    #[inline(always)]
    pub(super) fn new(low_ticks: u32, taken: u16, at: usize, len: usize) -> Self {
        let packet = (at + (len << Self::OFFSET_BITS)) as u16;
        Self {
            low_ticks,
            taken,
            packet,
        }
    }

    pub(super) fn offsets(&self) -> Range<u16> {
        let at = self.packet % (1 << Self::OFFSET_BITS);
        at..at + (self.packet >> Self::OFFSET_BITS)
    }
}

/// Consecutive runs, and the timestamps that lie among their atoms.
pub struct Runs<'a> {
    pub runs: &'a [Run],
    /// Their ticks never fall, and have one high half.
    pub timestamps: &'a [RunTimestamp],
    pub(super) high_ticks: u64,
    /// Instruction set 0.
    pub set_0: Isa,
    pub(super) packets: &'a [u8],
    /// What each header stands for.
    pub(super) atom_packets: &'a [AtomPacket; 256],
    /// Of the first packet.
    pub(super) position: u64,
}

impl Run {
    pub(super) fn next_at(&self) -> u16 {
        self.end_at + u16::from(self.len)
    }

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
        self.before(self.runs.len()).next_at().into()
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

    #[inline(always)]
    pub fn ticks(&self, low_ticks: u32) -> u64 {
        self.high_ticks | u64::from(low_ticks)
    }

    /// Where a run that ends with an address goes.
    #[inline(always)]
    pub fn target(&self, run: &Run) -> (u64, Isa) {
        let isa = if run.value & 1 == 1 {
            Isa::T32
        } else {
            self.set_0
        };
        (run.value & !1, isa)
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
