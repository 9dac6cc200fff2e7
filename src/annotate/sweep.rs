//! Walks through a function's code, and puts the counts beside each instruction.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::code::{Code, Misfits};
use super::counts::{BinaryCounts, Block, Branch};
use super::listing::{Instruction, Outcomes, Target};
use crate::isa::{self, Class, Isa};

/// The instruction set and the executions of each instruction that ran, by its address.
type Ran = BTreeMap<u64, (Isa, u64)>;

pub fn misfits(code: &Code, counts: &BinaryCounts, extents: &[Range<u64>]) -> Misfits {
    let blocks = extents.iter().flat_map(|extent| counts.blocks(extent));
    let fits = Vec::from_iter(
        blocks.map(|(block, _)| fits(code, counts, block, isa_of(code, counts, block))),
    );
    Misfits {
        blocks: fits.iter().filter(|&&fits| !fits).count(),
        of: fits.len(),
    }
}

pub fn instructions(
    code: &Code,
    counts: &BinaryCounts,
    extents: &[Range<u64>],
) -> Vec<Instruction> {
    let mut listed = Vec::new();
    for extent in extents {
        let mut ran = Ran::new();
        for (block, executions) in counts.blocks(extent) {
            let isa = isa_of(code, counts, block);
            for address in addresses(code, block, isa) {
                let (_, sum) = ran.entry(address).or_insert((isa, 0));
                *sum = sum.saturating_add(executions);
            }
        }
        let mut sweep = Sweep {
            code,
            counts,
            last_isa: ran.values().next().map(|&(isa, _)| isa),
            ran,
            it_block: (0, 0),
        };
        let mut address = extent.start;
        // A damaged dataset can give a function any size.
        let end = extent.end.min(sweep.end_of_code(extent.start));
        while address < end {
            let instruction = sweep.instruction(address, end);
            let next = address.saturating_add(instruction.size.into());
            address = sweep.next_ran(address).map_or(next, |ran| ran.min(next));
            listed.push(instruction);
        }
    }
    listed
}

/// The instructions of a block, as far as there is code.
fn walk(code: &Code, block: Block, isa: Isa) -> impl Iterator<Item = (u64, isa::Instruction)> {
    let at = move |address| Some((address, isa::decode(isa, code.at(address), address)?));
    std::iter::successors(at(block.address), move |(address, last)| {
        at(address.checked_add(last.size.into())?)
    })
    .take_while(move |&(address, _)| address < block.end)
}

/// Where a block's instructions begin. Only T32 needs its code for that.
fn addresses(code: &Code, block: Block, isa: Isa) -> Vec<u64> {
    /// A block of a damaged dataset may have any length.
    const MAX_INSTRUCTIONS: usize = 1 << 20;
    match isa {
        Isa::T32 => walk(code, block, isa).map(|(address, _)| address).collect(),
        _ => (block.address..block.end)
            .step_by(4)
            .take(MAX_INSTRUCTIONS)
            .collect(),
    }
}

/// Whether the code has as many instructions there, and branches just where the trace has.
fn fits(code: &Code, counts: &BinaryCounts, block: Block, isa: Isa) -> bool {
    let all = Vec::from_iter(walk(code, block, isa));
    let Some(((address, last), others)) = all.split_last() else {
        return false;
    };
    all.len() as u64 == block.instructions
        && (isa == Isa::T32 || block.address.is_multiple_of(4))
        && address + u64::from(last.size) == block.end
        && others.iter().all(|(_, other)| !is_branch(other.class))
        && (is_branch(last.class) || !counts.branches.contains_key(address))
}

/// Format 1 does not give it, so it is the one in which the block fits best. The symbols' comes first.
fn isa_of(code: &Code, counts: &BinaryCounts, block: Block) -> Isa {
    block.isa.unwrap_or_else(|| {
        let stated = code
            .modes
            .as_ref()
            .and_then(|modes| modes.at(block.address));
        let others = [Isa::A64, Isa::A32, Isa::T32].into_iter();
        let others = others.filter(|_| stated != Some(Isa::A64) && !code.is_kernel());
        let candidates = stated.into_iter().chain(others);
        let fitting = candidates.filter(|&isa| fits(code, counts, block, isa));
        // By chance, a direct branch that goes where the trace went is rarer than any other waypoint.
        let found = fitting.min_by_key(|&isa| {
            let (address, last) = walk(code, block, isa).last()?;
            let seen = counts.branches.get(&address);
            let agrees = |(target, _)| seen.is_some_and(|branch| branch.goes_only_to(target));
            Some((
                !last.target.is_some_and(agrees),
                last.target.is_some(),
                last.class == Class::Plain,
            ))
        });
        found.or(stated).unwrap_or(Isa::A64)
    })
}

fn is_branch(class: Class) -> bool {
    use Class::*;
    matches!(
        class,
        Jump | Call | IndirectJump | IndirectCall | Return | ExceptionReturn
    )
}

struct Sweep<'a> {
    code: &'a Code,
    counts: &'a BinaryCounts,
    ran: Ran,
    /// Of the last instruction that ran, or else the first.
    last_isa: Option<Isa>,
    /// The address of the last `IT`, and how many instructions it still governs.
    it_block: (u64, u8),
}

impl Sweep<'_> {
    fn next_ran(&self, address: u64) -> Option<u64> {
        let later = self.ran.range(address.saturating_add(1)..).next();
        later.map(|(&address, _)| address)
    }

    /// A kernel module's code has holes, so this goes on at least to the last instruction that ran.
    fn end_of_code(&self, start: u64) -> u64 {
        let last_ran = self
            .ran
            .keys()
            .next_back()
            .map_or(start, |&last| last.max(start));
        let rest = self.code.at(last_ran).len() as u64;
        last_ran.saturating_add(rest.max(u64::from(!self.ran.is_empty())))
    }

    /// `None` for data.
    fn isa_at(&mut self, address: u64) -> Option<Isa> {
        if let Some(&(isa, _)) = self.ran.get(&address) {
            self.last_isa = Some(isa);
            return self.last_isa;
        }
        // In a stripped binary, the nearest symbol may be another function's.
        let stated =
            (self.code.modes.as_ref()).map_or(Some(Isa::A64), |modes| modes.at(address))?;
        self.last_isa.or(Some(stated))
    }

    fn instruction(&mut self, address: u64, end: u64) -> Instruction {
        let ran = self.ran.get(&address).copied();
        let bytes = self.code.at(address);
        // What never ran does not reach into what did.
        let limit = self.next_ran(address).map_or(end, |next| next.min(end));
        let limit = (self
            .code
            .modes
            .as_ref()
            .and_then(|modes| modes.next_change(address)))
        .map_or(limit, |next| next.min(limit));
        let room = if ran.is_some() {
            4
        } else {
            (limit - address).min(4)
        };
        let bytes = &bytes[..bytes.len().min(room as usize)];
        let isa = self.isa_at(address);
        let decoded = isa.and_then(|isa| Some((isa, isa::decode(isa, bytes, address)?)));
        let (it_address, it_left) = self.it_block;
        self.it_block = match decoded {
            Some((_, it)) if it.it_length > 0 => (address, it.it_length),
            _ => (it_address, it_left.saturating_sub(1)),
        };

        let branch = self.counts.branches.get(&address);
        let mut listed = Instruction {
            address,
            size: 4,
            encoding: String::new(),
            text: "(not known)".to_owned(),
            target: None,
            executions: ran.map_or(0, |(_, executions)| executions),
            source: self.counts.source(address),
            outcomes: None,
        };
        let Some((isa, decoded)) = decoded else {
            describe_data(bytes, &mut listed);
            listed.outcomes = branch.map(|branch| outcomes(branch, false, true));
            return listed;
        };
        let lead = if it_left > 0 { address - it_address } else { 0 };
        listed.size = decoded.size;
        listed.encoding = decoded.encoding(isa);
        listed.text = (self.code.at(address - lead))
            .get(..lead as usize + usize::from(decoded.size))
            .and_then(|code| isa::disassemble(isa, code, lead as usize, address))
            .unwrap_or_else(|| format!(".inst {:#x}", decoded.opcode));
        if let Some((target, _)) = decoded.target {
            self.name_target(target, branch, &mut listed);
        }
        let is_patched = match branch {
            Some(_) => !is_branch(decoded.class),
            None => is_branch(decoded.class) && self.code.is_kernel() && listed.executions > 0,
        };
        if is_patched {
            listed.text += " (patched at run time)";
        }
        listed.outcomes = branch.map(|branch| Outcomes {
            is_return: matches!(decoded.class, Class::Return | Class::ExceptionReturn),
            ..outcomes(
                branch,
                decoded.conditional || it_left > 0,
                decoded.target.is_none(),
            )
        });
        listed
    }

    /// Writes a direct branch's last operand as objdump does. In a kernel the trace knows better
    /// than the bytes where it leads: a module's calls are linked only when it is loaded.
    fn name_target(&self, target: u64, branch: Option<&Branch>, listed: &mut Instruction) {
        let branch = branch.filter(|_| self.code.is_kernel());
        let mut taken = branch.iter().flat_map(|branch| branch.targets.keys());
        let is_unlinked = self.code.is_kernel() && target == listed.address;
        listed.target = (taken.find(|place| place.address.is_some()).cloned())
            .or_else(|| (!is_unlinked).then(|| self.counts.place(target)));
        let target = listed
            .target
            .as_ref()
            .and_then(|place| place.address)
            .unwrap_or(target);
        if let Some(operand) = listed.text.rfind('#') {
            listed.text.replace_range(operand.., &format!("{target:x}"));
        }
    }
}

fn describe_data(bytes: &[u8], listed: &mut Instruction) {
    let (size, directive) = match bytes.len() {
        0 => return,
        1 => (1, ".byte"),
        2 | 3 => (2, ".short"),
        _ => (4, ".word"),
    };
    let digits = bytes[..size].iter().rev().map(|byte| format!("{byte:02x}"));
    (listed.size, listed.encoding) = (size as u8, digits.collect());
    listed.text = format!("{directive} 0x{}", listed.encoding);
}

fn outcomes(branch: &Branch, conditional: bool, is_indirect: bool) -> Outcomes {
    let targets = branch.targets.iter().filter(|_| is_indirect);
    let mut targets = Vec::from_iter(targets.map(|(place, &taken)| Target {
        place: place.clone(),
        taken,
    }));
    targets.sort_by_key(|target| Reverse(target.taken));
    Outcomes {
        taken: branch
            .targets
            .values()
            .copied()
            .fold(0, u64::saturating_add),
        not_taken: branch.not_taken,
        conditional: conditional || branch.not_taken > 0,
        is_return: false,
        targets,
    }
}
