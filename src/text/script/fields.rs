//! `script -F`: which fields a line has.

use std::str::FromStr;

use crate::error::Error;
use crate::settings::Itrace;

/// In the order in which they are printed.
#[derive(Clone, Copy)]
pub enum Field {
    Comm,
    Pid,
    Tid,
    Cpu,
    Time,
    Period,
    Event,
    Flags,
    Callindent,
    Ip,
    Sym,
    Symoff,
    Dso,
    Addr,
    Srcline,
    Brstack,
    Insnlen,
    Insn,
    Disasm,
}

const NAMES: [&str; 19] = [
    "comm",
    "pid",
    "tid",
    "cpu",
    "time",
    "period",
    "event",
    "flags",
    "callindent",
    "ip",
    "sym",
    "symoff",
    "dso",
    "addr",
    "srcline",
    "brstack",
    "insnlen",
    "insn",
    "disasm",
];

#[derive(Clone, Copy)]
pub struct Fields(u32);

impl Fields {
    pub fn has(self, field: Field) -> bool {
        self.0 >> field as u32 & 1 == 1
    }

    /// Whether any line shows something of its call stack.
    pub fn need_stacks(self, itrace: &Itrace) -> bool {
        self.has(Field::Callindent) && itrace.branches || self.call_stack_frames(itrace).is_some()
    }

    /// The most frames that an instruction sample shows, if it shows its call stack.
    pub fn call_stack_frames(self, itrace: &Itrace) -> Option<usize> {
        (itrace.call_stack_frames).filter(|_| itrace.period.is_some() && self.has(Field::Ip))
    }
}

impl Default for Fields {
    fn default() -> Self {
        use Field::*;
        Self(
            [
                Comm, Tid, Cpu, Time, Period, Event, Ip, Sym, Symoff, Dso, Addr,
            ]
            .into_iter()
            .map(|field| 1 << field as u32)
            .sum(),
        )
    }
}

impl FromStr for Fields {
    type Err = Error;

    /// A list of names, or of changes to the default such as `+flags,-time`.
    fn from_str(list: &str) -> Result<Self, Error> {
        let mut fields = if list.trim().starts_with(['+', '-']) {
            Self::default().0
        } else {
            0
        };
        for item in list
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
        {
            let name = item.trim_start_matches(['+', '-']);
            let index = NAMES
                .iter()
                .position(|known| known.eq_ignore_ascii_case(name));
            let bit = 1
                << index.ok_or_else(|| {
                    Error::usage(format!(
                        "there is no field '{name}'; choose from {}",
                        NAMES.join(", ")
                    ))
                })?;
            fields = if item.starts_with('-') {
                fields & !bit
            } else {
                fields | bit
            };
        }
        Ok(Self(fields))
    }
}
