//! An ELF file that the user or a snapshot names, where no record tells of its mappings.

use std::path::Path;

use super::elf::{Elf, Segment};
use super::search::Search;
use super::{Binary, Content, Status, file, kernel, user};

/// A file with one of these sections is a Linux kernel.
const KERNEL_SECTIONS: [&str; 3] = [".altinstructions", "__jump_table", "__ksymtab"];

/// What it takes to place the file in memory.
pub struct Placeable {
    /// In order of address; at least one is executable.
    pub segments: Vec<Segment>,
    /// For a kernel, the address at which `_text` was linked.
    pub kernel_text: Option<u64>,
    /// Without them, it may be a copy of a loaded program's memory.
    pub has_sections: bool,
}

impl Placeable {
    /// The error follows the file's name.
    pub fn read(path: &Path) -> Result<Self, String> {
        let data = file::map(path).and_then(|(data, _)| file::unpack(data));
        let data = data.map_err(|cause| format!("cannot be read: {cause}"))?;
        let elf = Elf::parse(data).map_err(|what| format!("is {what}"))?;
        let objection = if !elf.is_arm {
            "is not Arm code"
        } else if elf.is_relocatable {
            "is an object file or a kernel module, which has no addresses until it is linked"
        } else if !elf.has_code() {
            "holds no code. If it is a file of symbols, name the binary itself"
        } else if is_m_profile(&elf) {
            "is code for a Cortex-M core; only A-profile and R-profile cores are supported"
        } else {
            return Ok(Self::of(elf, path));
        };
        Err(objection.into())
    }

    fn of(elf: Elf, path: &Path) -> Self {
        let mut segments = elf.segments.clone();
        segments.sort_by_key(|segment| segment.address);
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let is_kernel = name.starts_with(b"vmlinux")
            || KERNEL_SECTIONS.iter().any(|it| elf.section(it).is_some());
        let has_sections = elf.sections.iter().any(|section| section.is_executable);
        let content = Content {
            elf: Some(elf),
            ..Content::default()
        };
        let text = || kernel::linked_address(&content, "_text").unwrap_or(segments[0].address.0);
        Self {
            kernel_text: is_kernel.then(text),
            segments,
            has_sections,
        }
    }
}

fn is_m_profile(elf: &Elf) -> bool {
    /// The attributes `Tag_CPU_arch`, with any value, and `Tag_CPU_arch_profile`.
    const ARCHITECTURE: u8 = 6;
    const PROFILE: u8 = 7;
    let attributes = elf.section(".ARM.attributes");
    let bytes = attributes.map_or(&[][..], |section| elf.contents(section));
    (bytes.windows(4)).any(|it| matches!(it, [ARCHITECTURE, _, PROFILE, b'M']))
}

pub fn load(mut search: Search<'_>, path: &Path) -> Result<Content, Status> {
    let found = (search.named(Some(path))).ok_or_else(|| search.failure("Name it with --elf"))?;
    Ok(Content {
        is_named: true,
        ..user::content(&search, found, 0)
    })
}

impl Binary {
    /// A snapshot's copy of memory, which is what ran whatever it holds.
    pub fn is_dump(&self) -> bool {
        self.content.is_dump
    }

    /// `problem`, for code that perf did not record.
    pub(super) fn problem_without_perf(&self) -> Option<&'static str> {
        if self.content.is_dump {
            Some("The memory dump is not all that ran. Give the code's ELF file with --elf")
        } else if !self.content.is_named {
            None
        } else if self.is_kernel {
            Some("The file does not hold all that the kernel ran. The gaps table has details")
        } else {
            Some("Check that it is the build that ran, and where --elf or the snapshot puts it")
        }
    }
}
