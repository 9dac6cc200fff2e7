//! An ETMv4 or ETE packet in the words of Arm's specification (Arm IHI 0064).

use std::fmt::{self, Display, Formatter};

use crate::coresight::etm4_packets::{Address, Atoms, FullContext, Packet};

/// The header byte tells the formats of a packet apart.
pub fn words(packet: Packet, header: u8) -> String {
    Words { packet, header }.to_string()
}

struct Words {
    packet: Packet,
    header: u8,
}

impl Display for Words {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let header = self.header;
        match self.packet {
            Packet::Async => write!(out, "A-Sync"),
            Packet::TraceInfo { uncommitted: 0 } => write!(out, "Trace Info"),
            Packet::TraceInfo { uncommitted } => {
                write!(out, "Trace Info: speculation depth {uncommitted}")
            }
            Packet::TraceOn => write!(out, "Trace On"),
            Packet::Overflow => write!(out, "Overflow"),
            Packet::Discard => write!(out, "Discard"),
            Packet::Ignore => write!(out, "Ignore"),
            Packet::Atoms(atoms) => write!(
                out,
                "Atom Format {}: {}",
                atom_format(header),
                letters(atoms)
            ),
            Packet::Address(to) => write!(out, "{}: {}", address_format(header), address(to)),
            Packet::AddressWithContext(to, full) => {
                let bits = if header < 0x85 { 32 } else { 64 };
                write!(
                    out,
                    "Address with Context, {bits}-bit: {}, {}",
                    address(to),
                    context(full)
                )
            }
            Packet::Context(None) => write!(out, "Context: unchanged"),
            Packet::Context(Some(full)) => write!(out, "Context: {}", context(full)),
            Packet::Exception {
                number,
                after_branch,
            } => {
                let also = if after_branch {
                    ", at the last branch's target"
                } else {
                    ""
                };
                match exception_type(number) {
                    Some(name) => write!(out, "Exception: {name}{also}"),
                    None => write!(out, "Exception: type {number:#x}{also}"),
                }
            }
            Packet::ExceptionReturn => write!(out, "Exception Return"),
            Packet::SourceAddress(from) => write!(out, "Source Address: {}", address(from)),
            Packet::Q { instructions, next } => {
                write!(out, "Q: instructions {}", count(instructions))?;
                next.map_or(Ok(()), |next| write!(out, ", then {}", address(next)))
            }
            Packet::Timestamp { ticks, cycles } => {
                write!(out, "Timestamp: {ticks:#x}")?;
                cycles.map_or(Ok(()), |cycles| write!(out, ", cycles {cycles}"))
            }
            Packet::TimestampMarker => write!(out, "Timestamp Marker"),
            Packet::CycleCount { cycles, commit } => {
                let format = match header {
                    0x0e | 0x0f => 1,
                    0x0c | 0x0d => 2,
                    _ => 3,
                };
                write!(out, "Cycle Count Format {format}: cycles {}", count(cycles))?;
                if commit > 0 {
                    write!(out, ", commit {commit}")
                } else {
                    Ok(())
                }
            }
            Packet::Commit(elements) => write!(out, "Commit: {elements}"),
            Packet::Correction {
                atoms,
                cancel,
                mispredict,
            } => {
                let name = match header {
                    0x30..=0x33 => "Mispredict",
                    0x34..=0x37 => "Cancel Format 2",
                    0x38..=0x3f => "Cancel Format 3",
                    _ => "Cancel Format 1",
                };
                let effects = [
                    (atoms.count > 0).then(|| format!("atoms {}", letters(atoms))),
                    (cancel > 0).then(|| format!("cancel {cancel}")),
                    mispredict.then(|| "mispredict".to_owned()),
                ];
                write!(
                    out,
                    "{name}: {}",
                    Vec::from_iter(effects.into_iter().flatten()).join(", ")
                )
            }
            Packet::Event(events) => write!(out, "Event: {events:#06b}"),
            Packet::Instrumentation(value) => write!(out, "Instrumentation: {value:#x}"),
            Packet::TransactionStart => write!(out, "Transaction Start"),
            Packet::TransactionCommit => write!(out, "Transaction Commit"),
        }
    }
}

fn atom_format(header: u8) -> u8 {
    match header {
        0xf6 | 0xf7 => 1,
        0xd8..=0xdb => 2,
        0xf8..=0xff => 3,
        0xdc..=0xdf => 4,
        0xd5..=0xd7 | 0xf5 => 5,
        _ => 6,
    }
}

fn address_format(header: u8) -> &'static str {
    match header {
        0x90..=0x92 => "Exact Match Address",
        0x95 | 0x96 => "Short Address",
        0x9a | 0x9b => "Long Address, 32-bit",
        _ => "Long Address, 64-bit",
    }
}

fn exception_type(number: u16) -> Option<&'static str> {
    Some(match number {
        0 => "PE reset",
        1 => "Debug halt",
        2 => "Call",
        3 => "Trap",
        4 => "System error",
        6 => "Inst debug",
        7 => "Data debug",
        10 => "Alignment",
        11 => "Inst fault",
        12 => "Data fault",
        14 => "IRQ",
        15 => "FIQ",
        _ => return None,
    })
}

/// Oldest first.
fn letters(atoms: Atoms) -> String {
    let letter = |index| ['N', 'E'][(atoms.outcomes >> index) as usize & 1];
    (0..atoms.count).map(letter).collect()
}

fn address(Address { value, t32 }: Address) -> String {
    format!("{value:#x}{}", if t32 { " T32" } else { "" })
}

fn count(count: Option<u32>) -> String {
    count.map_or("unknown".to_owned(), |count| count.to_string())
}

fn context(FullContext { context, aarch64 }: FullContext) -> String {
    let security = if context.is_secure {
        "Secure, Realm or Root"
    } else {
        "Non-secure"
    };
    let fields = [
        context.el.map(|el| format!("EL{el}")),
        Some(if aarch64 { "AArch64" } else { "AArch32" }.to_owned()),
        Some(security.to_owned()),
        context.vmid.map(|id| format!("VMID {id:#x}")),
        context.context_id.map(|id| format!("Context ID {id:#x}")),
    ];
    Vec::from_iter(fields.into_iter().flatten()).join(", ")
}
