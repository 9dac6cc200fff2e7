//! Merges symbols, PLT entries and unwind tables into one list of functions.

use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;
use object::elf::{self, SHT_DYNSYM, SHT_SYMTAB};

use super::demangle::demangle;
use super::elf::{Elf, Symbol};
use super::function_entry::{FunctionEntry, marks_text};
use super::{Content, file, plt, unwind};
use crate::address::BinaryAddress;
use crate::sorted::{Addressed, Sorted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub address: BinaryAddress,
    pub size: u64,
    pub is_plt: bool,
}

impl Addressed for Function {
    fn address(&self) -> u64 {
        self.address.0
    }
}

pub struct Functions {
    all: Sorted<Function>,
    names: Vec<Name>,
}

struct Name {
    /// Empty if the function has no name.
    mangled: Bytes,
    /// `None` if `mangled` is valid UTF-8 and needs no change, as most names do.
    demangled: OnceLock<Option<Box<str>>>,
}

impl Functions {
    pub fn read(content: &Content) -> Self {
        let (mut named, mut labels) = (Vec::new(), Vec::new());
        for elf in content
            .elves()
            .chain(&content.elf.as_ref().and_then(mini_debug_info))
        {
            let has_versions = elf
                .sections
                .iter()
                .any(|section| section.name == ".gnu.version");
            for symbol in [SHT_SYMTAB, SHT_DYNSYM]
                .into_iter()
                .flat_map(|table| elf.symbols(table))
            {
                // The kernel's entry code has sizes but no type.
                let is_label = symbol.kind == elf::STT_NOTYPE && symbol.size == 0;
                if is_label && marks_a_section(symbol.name()) {
                    continue;
                }
                let list = if is_label { &mut labels } else { &mut named };
                list.extend(entry(elf, &symbol, has_versions));
            }
        }
        if let Some(listing) = &content.listing {
            add_outside(&mut named, listing.functions(&content.code));
        }
        let mut frames = Vec::new();
        if let Some(elf) = &content.elf {
            named.extend(plt::entries(elf, &named));
            frames = unwind::function_ranges(elf);
        }
        sort(&mut named);
        sort(&mut labels);
        add_labels(&mut named, labels, &frames);
        let named = separate(named, |address| {
            let section_end = content.elves().find_map(|elf| elf.end_of_code(address));
            unsized_end(address, &frames).min(section_end.unwrap_or(address))
        });
        let (all, names) = with_unnamed(named, &frames)
            .into_iter()
            .map(
                |FunctionEntry {
                     address,
                     size,
                     name,
                     is_plt,
                     ..
                 }| {
                    let name = Name {
                        mangled: name,
                        demangled: OnceLock::new(),
                    };
                    (
                        Function {
                            address: BinaryAddress(address),
                            size,
                            is_plt,
                        },
                        name,
                    )
                },
            )
            .unzip();
        Self {
            all: Sorted::new(all),
            names,
        }
    }

    pub fn all(&self) -> &[Function] {
        &self.all
    }

    pub fn at(&self, address: BinaryAddress) -> Option<u32> {
        let (function, earlier) = self.all.up_to(address.0).split_last()?;
        u32::try_from(earlier.len())
            .ok()
            .filter(|_| address.0 - function.address.0 < function.size)
    }

    pub fn symbol(&self, function: u32) -> Option<&str> {
        let name = self.name(function)?;
        let demangled = name
            .demangled
            .get_or_init(|| match str::from_utf8(&name.mangled) {
                Ok(text) => demangle(text).map(Into::into),
                Err(_) => {
                    let text = String::from_utf8_lossy(&name.mangled);
                    Some(demangle(&text).map_or_else(|| text.into(), Into::into))
                }
            });
        // SAFETY: `demangled` is `None` only for valid UTF-8.
        let plain = || unsafe { str::from_utf8_unchecked(&name.mangled) };
        Some(demangled.as_deref().unwrap_or_else(plain))
    }

    pub fn mangled(&self, function: u32) -> Option<&str> {
        str::from_utf8(&self.name(function)?.mangled)
            .ok()
            .or_else(|| self.symbol(function))
    }

    fn name(&self, function: u32) -> Option<&Name> {
        self.names
            .get(function as usize)
            .filter(|name| !name.mangled.is_empty())
    }
}

/// Adds those of `listed` that begin outside every function of `named`, ended where the next begins.
fn add_outside(named: &mut Vec<FunctionEntry>, mut listed: Vec<FunctionEntry>) {
    let mut covered: Vec<_> = named.iter().map(|it| (it.address, it.end())).collect();
    covered.sort_unstable();
    listed.retain_mut(|new| {
        let (before, after) = covered.split_at(covered.partition_point(|it| it.0 <= new.address));
        if let Some((next, _)) = after.first() {
            new.size = new.size.min(next - new.address);
        }
        (before.last()).is_none_or(|&(start, end)| start < new.address && end <= new.address)
    });
    named.extend(listed);
}

/// `.gnu_debugdata` is a compressed ELF file with the symbols that `.dynsym` lacks.
fn mini_debug_info(elf: &Elf) -> Option<Elf> {
    let packed = elf
        .data
        .slice_ref(elf.contents(elf.section(".gnu_debugdata")?));
    let mut symbols = Elf::parse(file::unpack(packed).ok()?).ok()?;
    symbols.move_to(elf);
    Some(symbols)
}

/// A function, or a label in code. `has_versions` says that the file has symbol versions.
fn entry(elf: &Elf, symbol: &Symbol<'_>, has_versions: bool) -> Option<FunctionEntry> {
    let is_resolver = symbol.kind == elf::STT_GNU_IFUNC;
    if !(symbol.kind == elf::STT_FUNC || symbol.kind == elf::STT_NOTYPE || is_resolver)
        || !elf.sections[symbol.section?].is_executable
    {
        return None;
    }
    let name = without_version(symbol.name(), has_versions);
    // Arm's mapping symbols, and the assembler's own labels.
    if matches!(
        name,
        [] | [b'$', b'a' | b'd' | b't' | b'x'] | [b'$', _, b'.', ..] | [b'.', b'L', ..]
    ) {
        return None;
    }
    let address = elf.without_thumb_bit(symbol.value);
    let entry = FunctionEntry::named(
        address,
        symbol.size,
        elf.data.slice_ref(name),
        symbol.binding,
    );
    Some(FunctionEntry {
        is_resolver,
        ..entry
    })
}

/// Whether a label is one that linkers and the kernel's link script put at an end of a section.
fn marks_a_section(name: &[u8]) -> bool {
    marks_text(name) || name.starts_with(b"__start_") || name.starts_with(b"__stop_")
}

/// `.symtab` spells out a version, as in `memcpy@@GLIBC_2.17`, and `.dynsym` does not. Any other `@`
/// is part of the name, as in a JIT compiler's `each@orders.rb:3`.
fn without_version(name: &[u8], has_versions: bool) -> &[u8] {
    let Some(at) = memchr::memchr(b'@', name) else {
        return name;
    };
    let (version, is_default) = match &name[at + 1..] {
        [b'@', version @ ..] => (version, true),
        version => (version, false),
    };
    let is_version = version
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(byte));
    if is_version && (is_default || has_versions) {
        &name[..at]
    } else {
        name
    }
}

/// Adds the `labels`, which have neither type nor size, that begin a function: assembly code often
/// has nothing else. `named` is in order of address, and stays so.
fn add_labels(named: &mut Vec<FunctionEntry>, labels: Vec<FunctionEntry>, frames: &[Range<u64>]) {
    let mut functions = std::mem::take(named).into_iter().peekable();
    for label in labels {
        named.extend(std::iter::from_fn(|| {
            functions.next_if(|next| next.address <= label.address)
        }));
        let frame = frames[..frames.partition_point(|frame| frame.start <= label.address)].last();
        let is_inside_frame =
            frame.is_some_and(|frame| frame.start < label.address && label.address < frame.end);
        let begins_function = match named.last() {
            _ if is_inside_frame => false,
            Some(last) if last.address == label.address => false,
            // After a function of unknown size, a local label is likely the top of one of its loops.
            Some(last) if last.size == 0 => {
                label.binding != elf::STB_LOCAL
                    || frame.is_some_and(|frame| frame.start == label.address)
            }
            Some(last) => last.end() <= label.address,
            None => true,
        };
        named.extend(begins_function.then_some(label));
    }
    named.extend(functions);
}

/// Keeps the preferred entry at each address.
fn sort(entries: &mut Vec<FunctionEntry>) {
    entries.sort_unstable_by(|a, b| {
        (a.address.cmp(&b.address)).then_with(|| a.preference().cmp(&b.preference()))
    });
    entries.dedup_by_key(|entry| entry.address);
}

/// The end of the unwind entry that holds `address`, else the start of the next one.
fn unsized_end(address: u64, frames: &[Range<u64>]) -> u64 {
    let (before, after) = frames.split_at(frames.partition_point(|frame| frame.start <= address));
    let holder = before
        .last()
        .map(|frame| frame.end)
        .filter(|&end| address < end);
    holder
        .or(after.first().map(|frame| frame.start))
        .unwrap_or(u64::MAX)
}

/// Gives every symbol a size, and ends each where the next begins.
fn separate(sorted: Vec<FunctionEntry>, unsized_end: impl Fn(u64) -> u64) -> Vec<FunctionEntry> {
    let mut separate: Vec<FunctionEntry> = Vec::with_capacity(sorted.len());
    let mut stated_end = 0;
    for mut next in sorted {
        // A symbol inside a function would leave the rest of that function with no name.
        if next.end() < stated_end {
            continue;
        }
        stated_end = next.end();
        if next.size == 0 {
            next.size = unsized_end(next.address) - next.address;
        }
        if let Some(last) = separate.last_mut() {
            last.size = last.size.min(next.address - last.address);
        }
        next.size = next.end() - next.address;
        separate.extend((next.size > 0).then_some(next));
    }
    separate
}

/// Adds the unwind entries that begin outside every symbol.
fn with_unnamed(named: Vec<FunctionEntry>, frames: &[Range<u64>]) -> Vec<FunctionEntry> {
    let mut all = Vec::with_capacity(named.len().max(frames.len()));
    let mut named = named.into_iter().peekable();
    for frame in frames {
        all.extend(std::iter::from_fn(|| {
            named.next_if(|next| next.address <= frame.start)
        }));
        if all
            .last()
            .is_none_or(|last: &FunctionEntry| last.end() <= frame.start)
        {
            let end = named
                .peek()
                .map_or(frame.end, |next| next.address.min(frame.end));
            all.push(FunctionEntry::unnamed(frame.start..end));
        }
    }
    all.extend(named);
    all
}
