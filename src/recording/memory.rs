//! Places ELF files in the one address space of a bare buffer or a snapshot's core.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::given::ElfAt;
use super::mapping::Mapping;
use super::space_builder::BinaryList;
use crate::binary::{Companions, Placeable, Role, Wanted};

/// The `dso` of a kernel, as in perf.
const KERNEL: &str = "[kernel.kallsyms]";

#[derive(Default)]
pub struct Memory {
    pub binaries: BinaryList,
    vmlinux: Option<PathBuf>,
}

/// An ELF file, and what the `dso` column calls it.
pub struct Named<'a> {
    pub elf: &'a Placeable,
    pub file: &'a Path,
    pub dso: &'a str,
}

impl Memory {
    /// The mappings of the files of `--elf`.
    pub fn place_all(&mut self, elves: &[ElfAt]) -> Result<Vec<Mapping>, String> {
        let mut placed = Vec::<(Mapping, &Path)>::new();
        for ElfAt { file, address } in elves {
            let refused = |cause| format!("--elf {} {cause}", file.display());
            let elf = &Placeable::read(file).map_err(refused)?;
            let absolute = &std::path::absolute(file).unwrap_or_else(|_| file.clone());
            let named = Named {
                elf,
                file: absolute,
                dso: &absolute.to_string_lossy(),
            };
            let mappings = self.whole(&named, *address).map_err(refused)?;
            for new in &mappings {
                let overlaps =
                    |old: &Mapping| old != new && old.start < new.end && new.start < old.end;
                if let Some((old, other)) = placed.iter().find(|(old, _)| overlaps(old)) {
                    return Err(refused(format!(
                        "overlaps {} at {:#x}. Give each file's address, as in --elf FILE@ADDRESS",
                        other.display(),
                        old.start.max(new.start).0
                    )));
                }
            }
            placed.extend(mappings.into_iter().map(|mapping| (mapping, &**file)));
        }
        Ok(placed.into_iter().map(|(mapping, _)| mapping).collect())
    }

    /// Its executable segments, where its first segment lies at `address`.
    pub fn whole(
        &mut self,
        named: &Named<'_>,
        address: Option<u64>,
    ) -> Result<Vec<Mapping>, String> {
        let segments = &named.elf.segments;
        let slide = address.map_or(0, |address| address.wrapping_sub(segments[0].address.0));
        let place = |segment: &crate::binary::Segment| {
            let start = segment.address.0.wrapping_add(slide);
            let end = start.checked_add(segment.size);
            let end = end.ok_or("does not fit below the last address")?;
            self.part(named, start..end, segment.offset.0)
        };
        let code = segments.iter().filter(|it| it.executable && it.size > 0);
        code.map(place).collect()
    }

    /// Its bytes from `offset` on, at `addresses`.
    pub fn part(
        &mut self,
        named: &Named<'_>,
        addresses: Range<u64>,
        offset: u64,
    ) -> Result<Mapping, String> {
        let Named { elf, file, dso } = *named;
        let (dso, role, offset) = match elf.kernel_text {
            None => (dso, Role::Named { file: file.into() }, offset),
            Some(_) if self.vmlinux.get_or_insert_with(|| file.into()) != file => {
                return Err("is a second kernel. Give only the one that ran".into());
            }
            Some(text) => {
                let holder = elf
                    .segments
                    .iter()
                    .rfind(|it| it.offset.0 <= offset && it.size > 0);
                let segment = holder.unwrap_or(&elf.segments[0]);
                let linked =
                    (segment.address.0).wrapping_add(offset.wrapping_sub(segment.offset.0));
                let text = text.wrapping_add(addresses.start.wrapping_sub(linked));
                let (anchor, release) = (Some(("_text".to_owned(), text)), None);
                (KERNEL, Role::Kernel { anchor, release }, addresses.start)
            }
        };
        let binary = self.binaries.number(Wanted {
            path: dso.into(),
            build_id: None,
            role,
        });
        Ok(Mapping::new(addresses, offset, binary, 0))
    }

    pub fn companions(&self) -> Companions {
        Companions {
            vmlinux: self.vmlinux.clone(),
            ..Companions::default()
        }
    }
}
