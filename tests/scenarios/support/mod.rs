//! What the scenarios share: the kit, the command, and one small loop.

mod command;
mod perf;
mod stacks;
mod table;

pub use command::{Output, Run};
pub use etm2parquet_testkit::elf::{Elf, Kind};
pub use etm2parquet_testkit::frames::Formatter;
pub use etm2parquet_testkit::isa::a64::*;
pub use etm2parquet_testkit::isa::{Instruction, a32, t32};
pub use etm2parquet_testkit::packets::{Context, Encoder, etm3, etm4, outcomes};
pub use etm2parquet_testkit::perfdata::*;
pub use etm2parquet_testkit::scenario::{PID, Scenario};
pub use etm2parquet_testkit::unit::{Protocol, ThreadId, Unit};

pub const NONE: [&str; 0] = [];

/// The `flow` of one run of the loop at 0x1000: round once, fall through, return.
pub const LOOP: [&str; 3] = [
    "trace_begin NULL 0x1000 0",
    "conditional 0x1008 0x1004 3",
    "return 0x100c NULL 3",
];

pub fn loop_code(address: u64) -> [Instruction; 4] {
    [NOP, NOP, b_ne(address + 4), RET]
}

pub fn etm4_unit(cpu: u32) -> Unit {
    Unit::new(Protocol::Etm4, cpu)
}

pub fn timestamped(cpu: u32) -> Unit {
    Unit {
        timestamps: true,
        ..etm4_unit(cpu)
    }
}

/// A machine whose program is the loop at 0x1000.
pub fn loop_on(units: impl IntoIterator<Item = Unit>) -> Scenario {
    Scenario::on(units).function("spin", 0x1000, loop_code(0x1000))
}

pub fn loop_program() -> Scenario {
    loop_on([etm4_unit(0)])
}

/// The packets of a run that goes `rounds` times round the loop at 0x1000.
pub fn loop_packets(unit: Unit, rounds: usize) -> Vec<u8> {
    let mut encoder = Encoder::new(unit);
    encoder.trace_on(0x1000, Context::user(PID));
    outcomes(&("E".repeat(rounds) + "N E")).for_each(|taken| encoder.atom(taken));
    encoder.drain()
}

pub trait RunLoop {
    fn run_loop_at(self, address: u64) -> Scenario;

    fn run_loop(self) -> Scenario
    where
        Self: Sized,
    {
        self.run_loop_at(0x1000)
    }
}

impl RunLoop for Scenario {
    fn run_loop_at(self, address: u64) -> Scenario {
        self.trace_on(address).atoms("E N E")
    }
}
