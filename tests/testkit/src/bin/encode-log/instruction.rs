//! What an A64 instruction means to a trace unit.

use etm2parquet_testkit::tracer::Waypoint;

pub enum Effect {
    Plain,
    SystemCall,
    /// `ISB`: a waypoint, but no branch.
    Barrier,
    Branch {
        indirect: bool,
        call: bool,
        conditional: bool,
    },
}

impl Effect {
    pub fn of(opcode: u32) -> Self {
        let is = |mask: u32, bits: u32| opcode & mask == bits;
        if is(0x7c00_0000, 0x1400_0000) {
            Self::Branch {
                indirect: false,
                call: opcode >> 31 == 1,
                conditional: false,
            }
        } else if is(0xff00_0000, 0x5400_0000) || is(0x7c00_0000, 0x3400_0000) {
            Self::Branch {
                indirect: false,
                call: false,
                conditional: true,
            }
        } else if is(0xfe00_0000, 0xd600_0000) {
            Self::Branch {
                indirect: true,
                call: is(0x00e0_0000, 0x0020_0000),
                conditional: false,
            }
        } else if is(0xffe0_001f, 0xd400_0001) {
            Self::SystemCall
        } else if is(0xffff_f0ff, 0xd503_30df) {
            Self::Barrier
        } else {
            Self::Plain
        }
    }

    /// The waypoint that the instruction at `pc` is, when the one at `next` follows it.
    pub fn waypoint(&self, pc: u64, next: u64) -> Option<Waypoint> {
        let link = |call: bool| call.then_some(pc + 4);
        Some(match *self {
            Self::Plain | Self::SystemCall => return None,
            Self::Barrier => Waypoint::Direct {
                target: next,
                link: None,
            },
            Self::Branch {
                conditional: true, ..
            } if next == pc + 4 => Waypoint::NotTaken,
            Self::Branch {
                indirect: true,
                call,
                ..
            } => Waypoint::Indirect {
                target: next,
                link: link(call),
            },
            Self::Branch { call, .. } => Waypoint::Direct {
                target: next,
                link: link(call),
            },
        })
    }
}
