//! The packets of ETMv4 and ETE instruction trace.

use crate::coresight::Context;

/// The outcomes of `count` waypoints, oldest in bit 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Atoms {
    pub outcomes: u32,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address {
    pub value: u64,
    /// Instruction set 1. Set 0 is A64 or A32, as the context says.
    pub t32: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FullContext {
    pub context: Context,
    pub aarch64: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    Async,
    TraceInfo {
        uncommitted: u32,
    },
    TraceOn,
    Overflow,
    Discard,
    Ignore,
    Atoms(Atoms),
    Address(Address),
    AddressWithContext(Address, FullContext),
    /// `None` restates the context.
    Context(Option<FullContext>),
    /// Its return address follows; with `after_branch` that is also the last branch's target.
    Exception {
        number: u16,
        after_branch: bool,
    },
    ExceptionReturn,
    SourceAddress(Address),
    /// Without `next`, an address packet follows.
    Q {
        instructions: Option<u32>,
        next: Option<Address>,
    },
    Timestamp {
        ticks: u64,
        cycles: Option<u32>,
    },
    TimestampMarker,
    CycleCount {
        cycles: Option<u32>,
        commit: u32,
    },
    Commit(u32),
    /// Adds `atoms`, cancels the newest `cancel` elements, then perhaps inverts the newest atom.
    Correction {
        atoms: Atoms,
        cancel: u32,
        mispredict: bool,
    },
    Event(u8),
    Instrumentation(u64),
    TransactionStart,
    TransactionCommit,
}

impl Atoms {
    /// From letters, oldest first: `E` is taken and `N` is not.
    pub const fn spelled(letters: &[u8]) -> Self {
        let mut atoms = Self {
            outcomes: 0,
            count: 0,
        };
        while (atoms.count as usize) < letters.len() {
            atoms.outcomes |= ((letters[atoms.count as usize] == b'E') as u32) << atoms.count;
            atoms.count += 1;
        }
        atoms
    }

    /// What each header byte stands for; none for a header that is no atom packet.
    pub const OF_HEADER: [Self; 256] = {
        let mut table = [Self::spelled(b""); 256];
        let mut header = 0xc0;
        while header < 256 {
            table[header as usize] = match header {
                0xf6..=0xf7 => Self {
                    outcomes: header & 1,
                    count: 1,
                },
                0xd8..=0xdb => Self {
                    outcomes: header & 3,
                    count: 2,
                },
                0xf8..=0xff => Self {
                    outcomes: header & 7,
                    count: 3,
                },
                0xdc => Self::spelled(b"NEEE"),
                0xdd => Self::spelled(b"NNNN"),
                0xde => Self::spelled(b"NENE"),
                0xdf => Self::spelled(b"ENEN"),
                0xd5 => Self::spelled(b"NNNNN"),
                0xd6 => Self::spelled(b"NENEN"),
                0xd7 => Self::spelled(b"ENENE"),
                0xf5 => Self::spelled(b"NEEEE"),
                // A row of taken atoms, and one more that bit 5 makes untaken.
                _ => {
                    let count = (header & 0x1f) + 4;
                    let taken = count - (header >> 5 & 1);
                    Self {
                        outcomes: (1 << taken) - 1,
                        count,
                    }
                }
            };
            header += 1;
        }
        table
    };
}
