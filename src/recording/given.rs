//! What the user tells of trace that has no records: its protocol, its registers and its code.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::coresight::{Architecture, Registers};
use crate::error::{Error, Result};
use crate::number::Typed;

/// The options of the same names.
#[derive(Clone, Debug, Default)]
pub struct Given {
    pub raw: Option<Architecture>,
    pub elves: Vec<ElfAt>,
    pub registers: Registers,
    pub write_pointer: Option<u64>,
}

/// `FILE[@ADDRESS]`.
#[derive(Clone, Debug)]
pub struct ElfAt {
    pub file: PathBuf,
    /// Where its first segment was loaded; `None` is where it was linked.
    pub address: Option<u64>,
}

impl ElfAt {
    /// A text that names a file has no address, though it may have an `@`.
    pub fn parse(text: &Path) -> Result<Self> {
        let bytes = text.as_os_str().as_bytes();
        let at = memchr::memrchr(b'@', bytes).filter(|_| !text.is_file());
        let Some(at) = at else {
            return Self::existing(text, None);
        };
        let file = Self::existing(OsStr::from_bytes(&bytes[..at]).as_ref(), None);
        let file = file.or_else(|_| Self::existing(text, None))?.file;
        // A line of /proc/PID/maps begins with `START-END`.
        let address = String::from_utf8_lossy(&bytes[at + 1..]);
        let start = address
            .split_once('-')
            .map_or(&*address, |(start, _)| start);
        let address = Some(Typed::parse(start)?.address()?);
        Ok(Self { file, address })
    }

    fn existing(file: &Path, address: Option<u64>) -> Result<Self> {
        match file.metadata() {
            Ok(_) => Ok(Self {
                file: file.to_owned(),
                address,
            }),
            Err(cause) => Err(Error::usage(format!("{cause}. Write FILE or FILE@ADDRESS"))),
        }
    }
}

impl Given {
    /// The name of an option that is given, other than `--raw`.
    pub(super) fn any_option(&self) -> Option<&'static str> {
        let options = [
            (!self.elves.is_empty(), "--elf"),
            (self.registers.iter().next().is_some(), "--register"),
            (self.write_pointer.is_some(), "--write-pointer"),
        ];
        (options.into_iter()).find_map(|(is_given, name)| is_given.then_some(name))
    }
}

/// As in the `options` column: each option after a space, and no file's folder.
impl Display for Given {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw
            .iter()
            .try_for_each(|raw| write!(out, " --raw={raw}"))?;
        let spelled = |ElfAt { file, address }: &ElfAt| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let address = address.map_or(String::new(), |address| format!("@{address:#x}"));
            // A space would end the option for those who read the column.
            format!(" --elf={}{address}", name.replace(' ', "%20"))
        };
        let mut elves = Vec::from_iter(self.elves.iter().map(spelled));
        elves.sort();
        elves.dedup();
        out.write_str(&elves.concat())?;
        for (name, value) in self.registers.iter() {
            write!(out, " --register={name}={value:#x}")?;
        }
        (self.write_pointer.iter()).try_for_each(|at| write!(out, " --write-pointer={at:#x}"))
    }
}
