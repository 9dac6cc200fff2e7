//! Random kernels patch random sites and flip a key midway. No row may be false.
//!
//! A flip after `kcore` was copied can be invisible: the kernel as copied may give the very same
//! trace. Then no decoder can know of it, and the rows must be that other run's.

use etm2parquet_testkit::patch_tables::{Alternative, Jump, PatchTables};
use etm2parquet_testkit::random::Random;
use etm2parquet_testkit::tracer::{Tracer, Waypoint};

use crate::support::*;

const TEXT: u64 = 0xffff_8000_0800_0000;
const FUNCTIONS: usize = 12;
/// A function has this many instructions in line, and then its part out of line.
const BODY: usize = 12;
const SPACING: usize = 64;
const JUMP_TABLE: u64 = TEXT + (4 * SPACING * FUNCTIONS) as u64 + 16;
const KEYS: usize = 5;
const CAPABILITIES: usize = 4;
const STEPS: usize = 4000;

/// Targets count instructions from `TEXT`.
#[derive(Clone, Copy)]
enum Op {
    Nop,
    Isb,
    Jump(usize),
    Conditional(usize),
    Call(usize),
    IndirectCall(usize),
    Return,
}

/// An instruction while a switch is off and on. The keys come first among the switches.
#[derive(Clone, Copy)]
struct Slot {
    forms: [Op; 2],
    switch: usize,
}

struct Kernel {
    slots: Vec<Slot>,
    tables: PatchTables,
}

#[derive(Default)]
struct History {
    /// Those that were taken, each as `from_ip to_ip`.
    branches: Vec<String>,
    atoms: Vec<Atom>,
}

/// What the trace has of one waypoint.
struct Atom {
    taken: bool,
    target: Option<usize>,
    /// Where a synchronisation point says that the flow goes on.
    sync: Option<usize>,
}

type Switches = [bool; KEYS + CAPABILITIES];

fn address(index: usize) -> u64 {
    TEXT + 4 * index as u64
}

fn branch(from: usize, to: usize) -> String {
    format!("{:#x} {:#x}", address(from), address(to))
}

fn fixed(op: Op) -> Slot {
    Slot {
        forms: [op; 2],
        switch: 0,
    }
}

impl Kernel {
    /// Functions call only later ones, and the first is an endless loop.
    fn random(random: &mut Random) -> Self {
        let mut kernel = Self {
            slots: vec![fixed(Op::Nop); FUNCTIONS * SPACING],
            tables: PatchTables::default(),
        };
        for function in 0..FUNCTIONS {
            let start = function * SPACING;
            for offset in 0..BODY {
                let spare = start + BODY + 1 + 3 * offset;
                kernel.slots[start + offset] = kernel.random_slot(random, start + offset, spare);
            }
            let last = if start == 0 { Op::Jump(0) } else { Op::Return };
            kernel.slots[start + BODY] = fixed(last);
        }
        kernel
    }

    /// It may use three instructions from `spare` on.
    fn random_slot(&mut self, random: &mut Random, index: usize, spare: usize) -> Slot {
        let (function, left) = (index / SPACING, BODY - index % SPACING);
        let ahead = index + left.min(2 + random.below(3));
        let callee = (function + 1 + random.below(FUNCTIONS)) * SPACING;
        let work = match random.below(3) {
            _ if callee >= self.slots.len() => Op::Nop,
            0 => Op::IndirectCall(callee),
            _ => Op::Call(callee),
        };
        let skip = if left > 1 {
            Op::Conditional(ahead)
        } else {
            Op::Nop
        };
        let detour = [random.pick(&[work, skip, Op::Nop]), Op::Jump(index + 1)];
        self.slots[spare..spare + 2].copy_from_slice(&detour.map(fixed));
        let capability = KEYS + random.below(CAPABILITIES);
        match random.below(12) {
            0 | 1 => self.key_site(index, spare, random.below(KEYS), random.percent(30)),
            2 => self.alternative(index, capability, [Op::Jump(spare), Op::Nop], None),
            3 => {
                let forms = [
                    [Op::Nop, Op::Jump(spare)],
                    [Op::Isb, Op::Nop],
                    [Op::Nop, skip],
                ];
                self.alternative(index, capability, random.pick(&forms), Some(spare + 2))
            }
            4..=6 => fixed(skip),
            _ => fixed(work),
        }
    }

    fn key_site(
        &mut self,
        index: usize,
        target: usize,
        switch: usize,
        branches_while_off: bool,
    ) -> Slot {
        self.tables.jumps.push(Jump {
            site: address(index),
            target: address(target),
            key: switch as u64,
            branches_while_off,
        });
        let mut forms = [Op::Nop, Op::Jump(target)];
        forms.rotate_left(branches_while_off.into());
        Slot { forms, switch }
    }

    fn alternative(
        &mut self,
        index: usize,
        switch: usize,
        forms: [Op; 2],
        copy: Option<usize>,
    ) -> Slot {
        if let Some(copy) = copy {
            self.slots[copy] = fixed(forms[1]);
        }
        self.tables.alternatives.push(Alternative {
            site: address(index),
            instructions: 1,
            capability: switch as u16,
            replacement: copy.map(address),
        });
        Slot { forms, switch }
    }

    fn op(&self, index: usize, switches: &Switches) -> Op {
        let slot = self.slots[index];
        slot.forms[usize::from(switches[slot.switch])]
    }

    fn image(&self, kind: Kind, switches: &Switches) -> Elf {
        let instruction = |index| match self.op(index, switches) {
            Op::Nop => NOP,
            Op::Isb => ISB,
            Op::Jump(target) => b(address(target)),
            Op::Conditional(target) => cbz(address(target)),
            Op::Call(target) => bl(address(target)),
            Op::IndirectCall(_) => BLR_X1,
            Op::Return => RET,
        };
        let code: Vec<_> = (0..self.slots.len()).map(instruction).collect();
        let elf = Elf::aarch64(kind).code(TEXT, code).symbol("_text", TEXT, 0);
        self.tables.add_to_kernel(elf, JUMP_TABLE)
    }

    fn run(&self, random: &mut Random, mut switches: Switches, tracer: &mut Tracer) -> History {
        let (mut index, mut stack, mut run) = (0, Vec::new(), History::default());
        tracer.trace_on(TEXT);
        for step in 0..STEPS {
            switches[0] ^= step == STEPS / 2;
            let op = self.op(index, &switches);
            let next = match op {
                Op::Conditional(_) if random.percent(50) => None,
                Op::Jump(to) | Op::Conditional(to) | Op::Call(to) | Op::IndirectCall(to) => {
                    Some(to)
                }
                Op::Return => stack.pop(),
                Op::Nop | Op::Isb => None,
            };
            let is_call = matches!(op, Op::Call(_) | Op::IndirectCall(_));
            stack.extend(is_call.then_some(index + 1));
            let link = is_call.then(|| address(index + 1));
            let target = address(next.unwrap_or(index + 1));
            run.branches.extend(next.map(|to| branch(index, to)));
            index = next.unwrap_or(index + 1);
            let waypoint = match op {
                Op::Nop => continue,
                Op::Conditional(_) if next.is_none() => Waypoint::NotTaken,
                Op::IndirectCall(_) | Op::Return => Waypoint::Indirect { target, link },
                _ => Waypoint::Direct { target, link },
            };
            let has_address = tracer.waypoint(waypoint);
            let syncs = next.is_some() && !matches!(op, Op::Return) && random.below(300) == 0;
            if syncs {
                tracer.sync(target);
            }
            run.atoms.push(Atom {
                taken: !matches!(waypoint, Waypoint::NotTaken),
                target: has_address.then_some(index),
                sync: syncs.then_some(index),
            });
        }
        run
    }

    /// The branches of a run in which no key flips, if one gives these atoms and addresses.
    fn replay(&self, switches: &Switches, atoms: &[Atom], unit: &Unit) -> Option<Vec<String>> {
        let (mut index, mut returns, mut branches) = (0, Vec::new(), Vec::new());
        for atom in atoms {
            while matches!(self.op(index, switches), Op::Nop) {
                index += 1;
            }
            let op = self.op(index, switches);
            let next = match (op, atom.taken, atom.target) {
                (Op::Isb, _, None) | (Op::Conditional(_), false, None) => None,
                (Op::Jump(to), false, None) if to == index + 1 => None,
                (Op::Jump(to) | Op::Conditional(to) | Op::Call(to), true, None) => Some(to),
                (Op::IndirectCall(_) | Op::Return, true, Some(to)) => Some(to),
                (Op::IndirectCall(_) | Op::Return, true, None) => Some(returns.pop()?),
                _ => return None,
            };
            if unit.return_stack && matches!(op, Op::Call(_) | Op::IndirectCall(_)) {
                returns.push(index + 1);
            }
            branches.extend(next.map(|to| branch(index, to)));
            index = next.unwrap_or(index + 1);
            if let Some(restated) = atom.sync {
                (restated == index).then(|| returns.clear())?;
            }
        }
        Some(branches)
    }
}

/// Converts one random run, and gives its rows with the truth.
fn convert(seed: u64) -> (Output, Vec<String>) {
    let random = &mut Random(seed);
    let (kernel, switches) = (
        Kernel::random(random),
        std::array::from_fn(|_| random.percent(50)),
    );
    let unit = Unit {
        return_stack: seed % 3 == 1,
        speculation: if seed % 5 == 2 { 8 } else { 0 },
        ..etm4_unit(0)
    };
    let context = Context {
        el: 1,
        ..Context::user(PID)
    };
    let mut tracer = Tracer::new(unit, context);
    let run = kernel.run(random, switches, &mut tracer);
    let mut truth = run.branches;
    let vmlinux = kernel.image(Kind::Executable, &Switches::default());
    let mut scenario = Scenario::on([unit]).kernel(&vmlinux, 0).vmlinux(&vmlinux);
    if seed % 4 == 3 {
        let kallsyms = format!("{TEXT:x} T _text\n");
        scenario = scenario.kcore(&kernel.image(Kind::Core, &switches), &kallsyms);
        truth = kernel.replay(&switches, &run.atoms, &unit).unwrap_or(truth);
    }
    (scenario.raw(&tracer.drain()).convert(), truth)
}

/// How many branches the rows have. Between gaps they must be an unbroken stretch of the truth,
/// later than the stretch before; the first that is not is the error.
fn true_branches<'a>(rows: &'a [String], mut truth: &[String]) -> Result<usize, &'a [String]> {
    let stretches = rows.split(|row| row.contains("NULL"));
    let mut count = 0;
    for stretch in stretches.filter(|stretch| !stretch.is_empty()) {
        let start = truth.windows(stretch.len()).position(|it| it == stretch);
        truth = &truth[start.ok_or(stretch)? + stretch.len()..];
        count += stretch.len();
    }
    Ok(count)
}

/// `ETM2PARQUET_SEEDS` asks for more kernels.
#[test]
fn no_row_of_a_patched_kernel_is_false() {
    let seeds = std::env::var("ETM2PARQUET_SEEDS").map_or(48, |count| count.parse().unwrap());
    let (mut ran, mut found, mut failures) = (0, 0, Vec::new());
    for seed in 1..=seeds {
        let (output, truth) = convert(seed);
        ran += truth.len();
        match true_branches(&output.branches("from_ip to_ip"), &truth) {
            Ok(count) => found += count,
            Err(stretch) => failures.push(format!("seed {seed}: {} rows", stretch.len())),
        }
    }
    println!("{found} of {ran} branches");
    assert_eq!(failures, NONE);
    assert!(found * 10 > ran * 8);
}
