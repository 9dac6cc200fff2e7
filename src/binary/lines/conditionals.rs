//! Finds the conditional branches in a range of code, run or not.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::address::{BinaryAddress, FileOffset};
use crate::binary::{Binary, Edits, Modes};
use crate::isa::{self, Class, Instruction, Isa};

pub struct Conditionals<'a> {
    binary: &'a Binary,
    modes: Option<Modes>,
    /// By address, the sites at which a kernel put a conditional branch, or took one out.
    patched: BTreeMap<u64, bool>,
}

impl<'a> Conditionals<'a> {
    /// A site that had no one form counts if either form is a conditional branch.
    pub fn new(binary: &'a Binary, edits: &Edits) -> Self {
        let is_conditional = |opcode: u32| {
            let instruction = isa::decode(Isa::A64, &opcode.to_le_bytes(), 0);
            instruction.is_some_and(|it| is_branch(&it) && it.conditional)
        };
        let settled = (edits.opcodes.iter()).map(|&(offset, opcode)| (offset, [opcode; 2]));
        let open = (edits.open_sites.iter()).filter_map(|&offset| binary.patch_site(offset));
        let change = |(offset, forms): (u64, [u32; 2])| {
            let is_now = forms.into_iter().any(is_conditional);
            let address = binary.address(FileOffset(offset))?;
            (is_now != is_conditional(binary.opcode_at(offset)?)).then_some((address.0, is_now))
        };
        let sites = settled.chain(open.map(|site| (site.offset, site.forms)));
        Self {
            binary,
            modes: binary.modes(),
            patched: sites.filter_map(change).collect(),
        }
    }

    /// It must be given ranges in order, since an IT block may span source lines.
    pub fn finder(&self) -> impl FnMut(Range<u64>) -> Vec<BinaryAddress> {
        let (mut address, mut it_left) = (0, 0u8);
        // These hold for the addresses in `alike`.
        let (mut mode, mut patched, mut alike) = (None, None, 0..0);
        move |range| {
            let (mut branches, code) = (Vec::new(), self.code(range.start));
            if address != range.start {
                (address, it_left) = (range.start, 0);
            }
            while let Some(modes) = self.modes.as_ref().filter(|_| address < range.end) {
                if !alike.contains(&address) {
                    (mode, patched) = (modes.at(address), self.patched.get(&address).copied());
                    let site = self.patched.range(address..).next().map(|(&it, _)| it);
                    let ends = [site, modes.next_change(address)].into_iter().flatten();
                    alike = address..ends.min().unwrap_or(u64::MAX);
                }
                let Some(isa) = mode else {
                    address = modes.next_change(address).unwrap_or(range.end);
                    continue;
                };
                let rest = code.get((address - range.start) as usize..);
                let Some(instruction) = isa::decode(isa, rest.unwrap_or_default(), address) else {
                    break;
                };
                let in_file = is_branch(&instruction) && (instruction.conditional || it_left > 0);
                if patched.unwrap_or(in_file) {
                    branches.push(BinaryAddress(address));
                }
                it_left = instruction.it_length.max(it_left.saturating_sub(1));
                address = address.saturating_add(instruction.size.into());
            }
            branches
        }
    }

    /// A copy of memory has the patches, but not all the code.
    fn code(&self, address: u64) -> &'a [u8] {
        let binary = self.binary;
        let copied = || Some(binary.code(binary.offset(BinaryAddress(address))?));
        let in_file = || binary.content.elf.as_ref()?.bytes_at(address);
        let copied = binary.is_memory().then(copied).flatten();
        copied.or_else(in_file).unwrap_or_default()
    }
}

fn is_branch(instruction: &Instruction) -> bool {
    matches!(
        instruction.class,
        Class::Jump | Class::Call | Class::IndirectJump | Class::IndirectCall | Class::Return
    )
}
