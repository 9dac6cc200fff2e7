//! Reads a copy of `/proc/kallsyms`.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use bytes::Bytes;
use object::elf;

use super::code::Code;
use super::file::{self, FileIdentity};
use super::function_entry::FunctionEntry;

pub struct Kallsyms {
    pub identity: FileIdentity,
    text: Bytes,
    /// Each module's symbols in order of address. The kernel's own are under the empty name.
    by_module: OnceLock<HashMap<Bytes, Vec<Entry>>>,
}

pub struct Entry {
    pub address: u64,
    pub name: Bytes,
    /// As `nm` prints it.
    letter: u8,
}

/// The files in use, since a kernel and all its modules read the same one.
#[derive(Default)]
pub struct KallsymsFiles(Mutex<HashMap<FileIdentity, Weak<Kallsyms>>>);

/// The part of a `kallsyms` that names one binary's code.
pub struct Listing {
    pub kallsyms: Arc<Kallsyms>,
    pub module: String,
    /// Listed addresses less binary addresses.
    pub bias: u64,
}

impl KallsymsFiles {
    pub fn read(&self, path: &Path) -> io::Result<Arc<Kallsyms>> {
        let files = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (file, identity) = file::open(path)?;
        if let Some(known) = files().get(&identity).and_then(Weak::upgrade) {
            return Ok(known);
        }
        // `/proc/kallsyms` itself cannot be mapped.
        let text = file::read_all(file, file::MAX_UNPACKED_BYTES)?;
        let kallsyms = Arc::new(Kallsyms {
            identity: identity.clone(),
            text,
            by_module: OnceLock::new(),
        });
        let mut files = files();
        files.retain(|_, known| known.strong_count() > 0);
        files.insert(identity, Arc::downgrade(&kallsyms));
        Ok(kallsyms)
    }
}

impl Kallsyms {
    pub fn of_module(&self, module: &str) -> &[Entry] {
        self.modules()
            .get(module.as_bytes())
            .map_or(&[], Vec::as_slice)
    }

    pub fn all(&self) -> impl Iterator<Item = &Entry> {
        self.modules().values().flatten()
    }

    /// The address of one of the kernel's own symbols. It parses only the lines that hold `name`.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        let text = &self.text[..];
        let line_at = |at| {
            let start = memchr::memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
            let len = memchr::memchr(b'\n', &text[at..]).unwrap_or(text.len() - at);
            self.entry(&text[start..at + len])
        };
        let (_, entry) = (memchr::memmem::find_iter(text, name).filter_map(line_at))
            .find(|(module, entry)| module.is_empty() && entry.name == name)?;
        Some(entry.address).filter(|&address| address != 0)
    }

    fn modules(&self) -> &HashMap<Bytes, Vec<Entry>> {
        self.by_module.get_or_init(|| {
            let mut modules = HashMap::<Bytes, Vec<Entry>>::new();
            // A reader without the right to see addresses is shown zeros.
            for (module, entry) in self.entries().filter(|(_, entry)| entry.address != 0) {
                modules
                    .entry(self.text.slice_ref(module))
                    .or_default()
                    .push(entry);
            }
            modules
                .values_mut()
                .for_each(|entries| entries.sort_by_key(|entry| entry.address));
            modules
        })
    }

    fn entries(&self) -> impl Iterator<Item = (&[u8], Entry)> {
        let lines = self.text.split(|&byte| byte == b'\n');
        lines.filter_map(|line| self.entry(line))
    }

    /// A line is `ADDRESS LETTER NAME`, then perhaps `[MODULE]`.
    fn entry<'a>(&self, line: &'a [u8]) -> Option<(&'a [u8], Entry)> {
        let mut words = line
            .split(u8::is_ascii_whitespace)
            .filter(|word| !word.is_empty());
        let address = u64::from_str_radix(str::from_utf8(words.next()?).ok()?, 16).ok()?;
        let letter = *words.next()?.first()?;
        let name = self.text.slice_ref(words.next()?);
        let module = words
            .next()
            .and_then(|word| word.strip_prefix(b"[")?.strip_suffix(b"]"));
        let entry = Entry {
            address,
            name,
            letter,
        };
        Some((module.unwrap_or_default(), entry))
    }
}

impl Entry {
    pub fn is_code(&self) -> bool {
        matches!(self.letter, b't' | b'T' | b'w' | b'W')
    }

    pub fn binding(&self) -> elf::SymbolBind {
        match self.letter {
            b'w' | b'W' => elf::STB_WEAK,
            b'A'..=b'Z' => elf::STB_GLOBAL,
            _ => elf::STB_LOCAL,
        }
    }

    /// The linker script's marks at the ends of sections, which `kallsyms` lists like functions.
    fn is_section_mark(&self) -> bool {
        let marks = ["_text", "_stext", "_etext", "_sinittext", "_einittext"];
        marks.iter().any(|&mark| self.name == mark)
            || self.name.ends_with(b"text_start")
            || self.name.ends_with(b"text_end")
    }
}

impl Listing {
    pub fn entries(&self) -> &[Entry] {
        self.kallsyms.of_module(&self.module)
    }

    /// No sizes are listed, so each function reaches to the next symbol or the end of the code.
    pub fn functions(&self, code: &Code) -> Vec<FunctionEntry> {
        let is_label =
            |entry: &&Entry| entry.name.starts_with(b"$") || entry.name.starts_with(b".L");
        let entries: Vec<_> = self
            .entries()
            .iter()
            .filter(|entry| !is_label(entry))
            .collect();
        let functions = entries
            .iter()
            .filter(|entry| entry.is_code() && !entry.is_section_mark());
        let convert = |entry: &&Entry| {
            let address = entry.address.wrapping_sub(self.bias) & !1;
            let room = code.regions().iter().find_map(|region| {
                let distance = address.checked_sub(region.address)?;
                (region.bytes.len() as u64)
                    .checked_sub(distance)
                    .filter(|&room| room > 0)
            })?;
            let next = entries.get(entries.partition_point(|other| other.address <= entry.address));
            let size = next.map_or(room, |next| {
                room.min((next.address & !1) - (entry.address & !1))
            });
            Some(FunctionEntry::named(
                address,
                size,
                entry.name.clone(),
                entry.binding(),
            ))
        };
        functions.filter_map(convert).collect()
    }
}
