//! The parts of a line of `script`, laid out as perf lays them out.

use std::borrow::Cow;
use std::fmt::Write;

use super::fields::{Field, Fields};
use crate::flow::{Code, PeContext, Place, flags};
use crate::isa::Isa;

/// A name from a trace, with nothing in it that a terminal obeys or that ends a line.
pub fn printable(name: &str) -> Cow<'_, str> {
    let escaped = |c: char| {
        if c.is_control() {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    if name.contains(char::is_control) {
        name.chars().map(escaped).collect()
    } else {
        name.into()
    }
}

/// Writing to a `String` cannot fail, so its results are dropped.
pub struct Line<'a> {
    pub text: &'a mut String,
    pub fields: Fields,
    pub code: &'a Code,
}

impl Line<'_> {
    pub fn start(&mut self, pe: &PeContext, time: Option<u64>, period: u64, event: &str) {
        let (text, fields) = (&mut *self.text, self.fields);
        let (pid, tid) = (pe.pid.unwrap_or(-1), pe.tid.unwrap_or(-1));
        if fields.has(Field::Comm) {
            _ = write!(
                text,
                "{:>16} ",
                pe.comm
                    .as_deref()
                    .map_or_else(|| format!(":{tid}").into(), printable)
            );
        }
        _ = match (fields.has(Field::Pid), fields.has(Field::Tid)) {
            (true, true) => write!(text, "{pid:7}/{tid:<7} "),
            (true, false) => write!(text, "{pid:7} "),
            (false, true) => write!(text, "{tid:7} "),
            (false, false) => Ok(()),
        };
        if fields.has(Field::Cpu) {
            _ = write!(text, "[{:03}] ", pe.cpu.unwrap_or(-1));
        }
        if fields.has(Field::Time) {
            let time = time.unwrap_or(0);
            _ = write!(
                text,
                "{:5}.{:09}: ",
                time / 1_000_000_000,
                time % 1_000_000_000
            );
        }
        if fields.has(Field::Period) {
            _ = write!(text, "{period:10} ");
        }
        if fields.has(Field::Event) {
            _ = write!(text, "{event:>12}: ");
        }
    }

    pub fn flags(&mut self, bits: u16) {
        use flags::*;
        if !self.fields.has(Field::Flags) {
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
        if self.fields.has(Field::Ip) {
            _ = write!(self.text, " {ip:16x}");
        }
        self.names(place);
    }

    pub fn target(&mut self, ip: u64, place: &Place) {
        if self.fields.has(Field::Addr) {
            _ = write!(self.text, " => {ip:16x}");
            self.names(place);
        }
    }

    fn names(&mut self, place: &Place) {
        const UNKNOWN: &str = "[unknown]";
        if self.fields.has(Field::Sym) {
            let symbol = self.code.symbol(place);
            _ = write!(self.text, " {}", printable(symbol.unwrap_or(UNKNOWN)));
            let within = place.address().zip(self.code.function_start(place));
            if let Some((address, start)) =
                within.filter(|_| symbol.is_some() && self.fields.has(Field::Symoff))
            {
                _ = write!(self.text, "+{:#x}", address.0 - start.0);
            }
        }
        if self.fields.has(Field::Dso) {
            _ = write!(
                self.text,
                " ({})",
                printable(
                    place
                        .binary()
                        .map_or(UNKNOWN, |id| &self.code.binary(id).dso)
                )
            );
        }
    }

    /// An instruction's length and bytes, in the order they have in memory.
    pub fn instruction(&mut self, opcode: u32, size: u8, isa: Isa) {
        if self.fields.has(Field::Insnlen) {
            _ = write!(self.text, " ilen: {size}");
        }
        if self.fields.has(Field::Insn) && size > 0 {
            let in_memory = if isa == Isa::T32 && size == 4 {
                opcode.rotate_left(16)
            } else {
                opcode
            };
            self.text.push_str(" insn:");
            for byte in &in_memory.to_le_bytes()[..size.into()] {
                _ = write!(self.text, " {byte:02x}");
            }
        }
    }
}
