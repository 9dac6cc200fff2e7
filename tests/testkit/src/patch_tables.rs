//! The tables in which an arm64 kernel or module lists the code that it may rewrite.

use crate::bytes::Put;
use crate::elf::{Elf, Table};
use crate::isa::Instruction;

/// How far past a kernel's jump table its keys begin. Each has 16 bytes.
pub const KEYS_AFTER_TABLE: u64 = 0x10_0000;

#[derive(Clone, Default)]
pub struct PatchTables {
    pub alternatives: Vec<Alternative>,
    /// In a kernel: sites of one instruction, each with the function that patches it.
    pub callbacks: Vec<(u64, u64)>,
    pub jumps: Vec<Jump>,
}

#[derive(Clone, Copy)]
pub struct Alternative {
    pub site: u64,
    pub instructions: u8,
    pub capability: u16,
    /// `None` for the callback `alt_cb_patch_nops`, which only a kernel's table can have here.
    pub replacement: Option<u64>,
}

/// A site of a static key.
#[derive(Clone, Copy)]
pub struct Jump {
    pub site: u64,
    pub target: u64,
    /// Counts the keys from 0.
    pub key: u64,
    pub branches_while_off: bool,
}

impl Alternative {
    fn put_tail(&self, out: &mut Vec<u8>) {
        let bytes = 4 * self.instructions;
        match self.replacement {
            Some(_) => out.u16(self.capability).u8(bytes).u8(bytes),
            None => out.u16(self.capability | 1 << 15).u8(bytes).u8(0),
        };
    }
}

impl Jump {
    fn key_offset(&self) -> u64 {
        16 * self.key + u64::from(self.branches_while_off)
    }
}

impl PatchTables {
    /// Puts the jump table at `address`, which must lie past the code.
    pub fn add_to_kernel(&self, kernel: Elf, address: u64) -> Elf {
        let (patch_nops, keys) = (address - 4, address + KEYS_AFTER_TABLE);
        let relative = |out: &mut Vec<u8>, target: u64| {
            let field = address + out.len() as u64;
            out.u32(target.wrapping_sub(field) as u32);
        };
        let mut bytes = Vec::new();
        for alternative in &self.alternatives {
            relative(&mut bytes, alternative.site);
            relative(&mut bytes, alternative.replacement.unwrap_or(patch_nops));
            alternative.put_tail(&mut bytes);
        }
        for &(site, function) in &self.callbacks {
            relative(&mut bytes, site);
            relative(&mut bytes, function);
            bytes.u16(1 << 15).u8(4).u8(0);
        }
        let mut jumps = Vec::new();
        for jump in &self.jumps {
            relative(&mut jumps, jump.site);
            relative(&mut jumps, jump.target);
            let field = address + jumps.len() as u64;
            jumps.u64(keys + jump.key_offset() - field);
        }
        let words = jumps.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        kernel
            .code(address, words.map(Instruction::word).collect::<Vec<_>>())
            .symbol("alt_cb_patch_nops", patch_nops, 0)
            .symbol("__start___jump_table", address, 0)
            .symbol("__stop___jump_table", address + jumps.len() as u64, 0)
            .table(Table {
                name: ".altinstructions",
                address,
                bytes,
                relocations: Vec::new(),
            })
    }

    pub fn add_to_module(&self, module: Elf) -> Elf {
        const KEYS: u64 = 0x10_0000;
        let table = |name| Table {
            name,
            address: 0,
            bytes: Vec::new(),
            relocations: Vec::new(),
        };
        let point = |table: &mut Table, target: u64| {
            let offset = table.bytes.len() as u64;
            table.relocations.push((offset, "start".into(), target));
            table.bytes.u32(0);
        };
        let (mut alternatives, mut jumps) = (table(".altinstructions"), table("__jump_table"));
        for alternative in &self.alternatives {
            let replacement = alternative.replacement.expect("no callback");
            point(&mut alternatives, alternative.site);
            point(&mut alternatives, replacement);
            alternative.put_tail(&mut alternatives.bytes);
        }
        for jump in &self.jumps {
            for target in [jump.site, jump.target, KEYS + jump.key_offset()] {
                point(&mut jumps, target);
            }
            jumps.bytes.u32(0);
        }
        module
            .symbol("start", 0, 0)
            .table(alternatives)
            .table(jumps)
    }
}
