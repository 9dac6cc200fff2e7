//! The fields that say which code ran.

use std::fmt::Write;

use super::context::ScriptContext;
use super::fields::Field;
use crate::address::BinaryAddress;
use crate::flow::{Leg, ModuleOffset, Place, flags};
use crate::isa::{self, Isa};
use crate::text::printable::printable;

/// Writing to a `String` cannot fail, so its results are dropped.
pub struct Line<'a> {
    pub text: &'a mut String,
    pub context: &'a ScriptContext<'a>,
}

impl Line<'_> {
    fn has(&self, field: Field) -> bool {
        self.context.fields.has(field)
    }

    pub fn flags(&mut self, bits: u16) {
        use flags::*;
        if !self.has(Field::Flags) {
            return;
        }
        let name = match bits & !(TRACE_END | BRANCH) {
            TRACE_BEGIN => "tr strt",
            CALL => "call",
            RETURN => "return",
            CONDITIONAL => "jcc",
            rest if rest == CALL | SYSCALL => "syscall",
            rest if rest == RETURN | SYSCALL => "sysret",
            rest if rest == CALL | INTERRUPT => "int",
            rest if rest == RETURN | INTERRUPT => "iret",
            rest if rest & ASYNC != 0 => "hw int",
            _ if bits == BRANCH => "jmp",
            _ => "",
        };
        _ = match bits & TRACE_END {
            0 => write!(self.text, "  {name:21} "),
            _ => write!(self.text, "  tr end  {name:13} "),
        };
    }

    pub fn source(&mut self, ip: u64, place: &Place) {
        if self.has(Field::Ip) {
            _ = write!(self.text, " {ip:16x}");
        }
        self.names(place, true);
    }

    pub fn target(&mut self, ip: u64, place: &Place) {
        if self.has(Field::Addr) {
            _ = write!(self.text, " => {ip:16x}");
            self.names(place, true);
        }
    }

    /// Unless the caller `goes_on` at `place`, only its function is known.
    pub fn caller(&mut self, place: &Place, goes_on: bool) {
        self.names(place, goes_on);
        if goes_on {
            // The line of the call, not of what follows it.
            let call = place
                .address()
                .map(|it| BinaryAddress(it.0.wrapping_sub(1)));
            self.source_line_at(place, call);
        }
    }

    /// On a line of its own: `demo.c:29`, or else `libc.so.6[2773c]`.
    pub fn source_line(&mut self, place: &Place) {
        self.source_line_at(place, place.address());
    }

    fn source_line_at(&mut self, place: &Place, looked_up: Option<BinaryAddress>) {
        let Some(binary) = place.binary().filter(|_| self.has(Field::Srcline)) else {
            return;
        };
        let name = |path: &str| printable(path.rsplit('/').next().unwrap_or(path)).into_owned();
        let dso = &self.context.synth.code().binary(binary).dso;
        let found = looked_up.and_then(|address| self.context.source_line(binary, address));
        _ = match (found, place.address()) {
            (Some((file, line)), _) => write!(self.text, "\n  {}:{line}", name(&file)),
            (None, Some(address)) => write!(self.text, "\n  {}[{:x}]", name(dso), address.0),
            (None, None) => write!(self.text, "\n  {}", name(dso)),
        };
    }

    fn names(&mut self, place: &Place, with_offset: bool) {
        const UNKNOWN: &str = "[unknown]";
        let code = self.context.synth.code();
        if self.has(Field::Sym) {
            let symbol = code.symbol(place);
            _ = write!(self.text, " {}", printable(symbol.unwrap_or(UNKNOWN)));
            let within = place.address().zip(code.function_start(place));
            if let Some((address, start)) =
                within.filter(|_| with_offset && symbol.is_some() && self.has(Field::Symoff))
            {
                _ = write!(self.text, "+{:#x}", address.0 - start.0);
            }
        }
        if self.has(Field::Dso) {
            _ = write!(
                self.text,
                " ({})",
                printable(place.binary().map_or(UNKNOWN, |id| &code.binary(id).dso))
            );
        }
    }

    /// An instruction's length and bytes, in the order they have in memory.
    pub fn instruction(&mut self, opcode: u32, size: u8, isa: Isa) {
        if self.has(Field::Insnlen) {
            _ = write!(self.text, " ilen: {size}");
        }
        if self.has(Field::Insn) && size > 0 {
            self.text.push_str(" insn:");
            for byte in &in_memory(opcode, size, isa)[..size.into()] {
                _ = write!(self.text, " {byte:02x}");
            }
        }
    }

    /// Of the leg's instruction at `offset`, which ran at `ip`.
    pub fn disassembly(&mut self, leg: &Leg, offset: u64, opcode: u32, ip: u64) {
        if !self.has(Field::Disasm) {
            return;
        }
        let code = self.context.synth.code();
        let mut bytes = Vec::new();
        if leg.isa == Isa::T32 {
            let (module, mut governed) = (leg.module, 0);
            let earlier = code.instructions(
                ModuleOffset {
                    module,
                    offset: leg.start,
                },
                leg.isa,
            );
            for (_, it) in earlier.take_while(|(location, _)| location.offset < offset) {
                governed = it.it_length.max(governed.max(1) - 1);
                match governed {
                    0 => bytes.clear(),
                    _ => bytes.extend(&in_memory(it.opcode, it.size, leg.isa)[..it.size.into()]),
                }
            }
        }
        let lead = bytes.len();
        let size = if leg.isa == Isa::T32 && opcode <= 0xffff {
            2
        } else {
            4
        };
        bytes.extend(&in_memory(opcode, size, leg.isa)[..size.into()]);
        let text = isa::disassemble(leg.isa, &bytes, lead, ip);
        let text = text.unwrap_or_else(|| format!(".inst {opcode:#x}"));
        _ = write!(self.text, "\t\t{text}");
    }
}

fn in_memory(opcode: u32, size: u8, isa: Isa) -> [u8; 4] {
    match (isa, size) {
        (Isa::T32, 4) => opcode.rotate_left(16).to_le_bytes(),
        _ => opcode.to_le_bytes(),
    }
}
