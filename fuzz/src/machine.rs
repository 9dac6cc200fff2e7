//! Fixed code with every sort of waypoint, and random trace over it.

use etm2parquet_testkit::elf::{Elf, Kind};
use etm2parquet_testkit::isa::a64::*;
use etm2parquet_testkit::isa::{Instruction, a32, t32};
use etm2parquet_testkit::packets::{Context, Encoder};
use etm2parquet_testkit::perfdata::Compression::{Padded, Unpadded};
use etm2parquet_testkit::perfdata::{Setup, Thread};
use etm2parquet_testkit::random::Random;
use etm2parquet_testkit::scenario::{PID, Scenario};
use etm2parquet_testkit::unit::{Protocol, Unit};

/// Low addresses, which the shortest packets reach.
pub const A64: u64 = 0x1000;
const A32: u64 = 0x2000;
const T32: u64 = 0x3000;
const KERNEL: u64 = 0xffff_8000_0000_1000;
const FUNCTIONS: u64 = 8;
const FUNCTION_BYTES: u64 = 64;

fn somewhere(base: u64, random: &mut Random) -> u64 {
    base + 4 * random.below((FUNCTIONS * FUNCTION_BYTES / 4) as usize) as u64
}

/// `choices` is given a place nearby and the start of a function.
fn functions(mut elf: Elf, base: u64, choices: fn(u64, u64) -> Vec<Instruction>) -> Elf {
    let random = &mut Random(base);
    for start in (0..FUNCTIONS).map(|index| base + index * FUNCTION_BYTES) {
        let (mut code, mut size) = (Vec::new(), 0);
        while size < FUNCTION_BYTES {
            let near = start + 4 * random.below(FUNCTION_BYTES as usize / 4) as u64;
            let callee = somewhere(base, random) & !(FUNCTION_BYTES - 1);
            let instruction = random.pick(&choices(near, callee));
            if size + instruction.size() <= FUNCTION_BYTES {
                size += instruction.size();
                code.push(instruction);
            }
        }
        elf = elf.function(&format!("f{start:x}"), start, code);
    }
    elf
}

fn a64_code(near: u64, callee: u64) -> Vec<Instruction> {
    let direct = [
        b(near),
        b(callee),
        b_ne(near),
        cbz(near),
        bl(callee),
        bl(callee),
    ];
    let others = [
        RET, RET, BR_X1, BLR_X1, SVC, ERET, ISB, WFI, TSTART, TCOMMIT,
    ];
    [&direct[..], &others, &[NOP; 10]].concat()
}

fn a32_code(near: u64, callee: u64) -> Vec<Instruction> {
    use a32::{BLX_R1, BX_LR, MOVS_PC_LR, NOP, POP_PC, SVC, b, b_ne, bl, blx};
    let direct = [b(near), b_ne(near), bl(callee), blx(callee - A32 + T32)];
    let others = [BX_LR, BLX_R1, POP_PC, SVC, MOVS_PC_LR];
    [&direct[..], &others, &[NOP; 6]].concat()
}

fn t32_code(near: u64, callee: u64) -> Vec<Instruction> {
    use t32::{BLX_R1, BX_LR, IT_NE, NOP, NOP_W, POP_PC, SVC, b, b_ne, bl, blx};
    let direct = [b(near), b_ne(near), bl(callee), blx(callee - T32 + A32)];
    let others = [BX_LR, BLX_R1, POP_PC, SVC, IT_NE];
    [&direct[..], &others, &[NOP; 3], &[NOP_W; 3]].concat()
}

/// Two processes with code in each instruction set, and a kernel.
pub fn scenario(units: Vec<Unit>) -> Scenario {
    let wide = functions(Elf::aarch64(Kind::Executable), A64, a64_code);
    let narrow = functions(Elf::arm(Kind::Executable), A32, a32_code);
    let narrow = functions(narrow, T32, t32_code);
    let kernel = functions(Elf::aarch64(Kind::Executable), KERNEL, a64_code);
    Scenario::on(units)
        .cache(&kernel.build_id(), "elf", kernel.to_bytes())
        .kernel(&kernel, 0)
        .library("/bin/wide", &wide, 0)
        .library("/bin/narrow", &narrow, 0)
        .fork(Thread::main(PID + 1))
}

pub fn vary(setup: &mut Setup, random: &mut Random) {
    let oldest = u64::from(setup.units[0].protocol == Protocol::Ete);
    setup.version = random.pick(&[oldest, 1, 2, 2]);
    setup.per_thread = random.percent(25);
    setup.timed = random.percent(75);
    setup.snapshot = random.percent(25);
    setup.pipe = random.percent(25);
    setup.killed = !setup.pipe && random.percent(15);
    setup.compression = random.percent(25).then(|| random.pick(&[Unpadded, Padded]));
}

/// Well-formed packets that pay no heed to the code.
pub fn wander(unit: Unit, random: &mut Random) -> Vec<u8> {
    let bases: &[u64] = match unit.protocol {
        Protocol::Etm4 | Protocol::Ete => &[A64, A64, KERNEL, A32, T32 + 1],
        Protocol::Etm3 | Protocol::Ptm => &[A32, T32 + 1],
    };
    let mut encoder = Encoder::new(unit);
    for round in 0..4 {
        let base = random.pick(bases);
        let context = Context {
            el: u8::from(base == KERNEL),
            tid: PID + random.below(2) as u32,
            aarch64: base == A64 || base == KERNEL,
        };
        encoder.trace_on(somewhere(base, random), context);
        for _ in 0..12 {
            let (address, number) = (somewhere(base, random), random.below(16) as u8);
            match (random.below(10), &mut encoder) {
                (0, Encoder::Etm3(packets)) => _ = packets.exception(number, address),
                (0, Encoder::Etm4(packets)) => _ = packets.exception(number, address).address(base),
                (1, Encoder::Etm4(packets)) => _ = packets.q(number.into(), address),
                (2, _) if unit.timestamps => encoder.timestamp(1000 * round + u64::from(number)),
                (3..=5, _) => encoder.branch_to(address),
                _ => encoder.atom(random.percent(50)),
            }
        }
    }
    encoder.drain()
}
