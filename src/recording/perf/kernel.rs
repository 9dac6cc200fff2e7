//! The address space of the host's kernel, its modules and its BPF programs.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::side_band::{Mapped, SideBand, TaskEvent};
use crate::binary::{Role, Wanted};
use crate::perfdata::{CpuMode, Features};
use crate::recording::space_builder::{BinaryList, SpaceBuilder};
use crate::recording::{Mapping, TraceUnit};

const KERNEL: &str = "[kernel.kallsyms]";

pub fn space(
    records: &SideBand,
    features: &Features,
    narrow: bool,
    units: &[TraceUnit],
    binaries: &mut BinaryList,
) -> SpaceBuilder {
    let build_ids = BuildIds::new(features);
    let release = &features.kernel_release;
    let mut space = SpaceBuilder::default();

    let mut map_kernel = |addresses: Range<u64>, anchor, own_id: Option<&Vec<u8>>| {
        let binary = binaries.number(Wanted {
            path: KERNEL.into(),
            build_id: own_id.or(build_ids.kernel).cloned(),
            role: Role::Kernel {
                anchor,
                release: release.clone(),
            },
        });
        space.map(Mapping::new(addresses.clone(), addresses.start, binary, 0));
    };
    let mut mappings = records.kernel_mappings.iter().map(|(_, mapped)| mapped);
    match mappings.find_map(|mapped| Some((mapped, anchor_symbol(&mapped.path)?))) {
        Some((mapped, symbol)) if mapped.start != 0 => {
            // perf puts the symbol's address in the offset; simpleperf starts the mapping there.
            let address = if mapped.offset == 0 {
                mapped.start
            } else {
                mapped.offset
            };
            let anchor = (!symbol.is_empty()).then(|| (symbol.to_owned(), address));
            let end = if mapped.length == 0 {
                u64::MAX
            } else {
                addresses(mapped).end
            };
            map_kernel(mapped.start..end, anchor, mapped.build_id.as_ref());
        }
        // With `kptr_restrict`, the record is there but its addresses are zero.
        hidden => {
            let own_id = hidden.and_then(|(mapped, _)| mapped.build_id.as_ref());
            map_kernel(upper_half(records, narrow), None, own_id);
        }
    }

    // A Cortex-A53 has the first version of ETMv4.
    let has_no_cortex_a53 = units.iter().all(|unit| unit.config.is_after_etm4_0());
    let modules = records.kernel_mappings.iter().filter_map(|(id, mapped)| {
        let name = module_name(&mapped.path).filter(|_| mapped.start != 0)?;
        let listed_id = build_ids.modules.get(&name).copied();
        let role = Role::KernelModule {
            has_no_cortex_a53,
            start: mapped.start,
            release: release.clone(),
        };
        Some((id, mapped, mapped.build_id.as_ref().or(listed_id), role))
    });
    let programs = records.bpf_programs.iter().map(|(id, mapped)| {
        let (start, len) = (mapped.start, mapped.length);
        (id, mapped, None, Role::Bpf { start, len })
    });
    let mut loaded: Vec<_> = modules.chain(programs).collect();
    loaded.sort_by_key(|(sample_id, ..)| sample_id.rank());
    // The kernel is often declared to reach the end of memory, but never lay where these do.
    for (_, mapped, ..) in &loaded {
        space.unmap(addresses(mapped), 0);
    }
    for (sample_id, mapped, build_id, role) in loaded {
        let binary = binaries.number(Wanted {
            path: mapped.path.clone(),
            build_id: build_id.cloned(),
            role,
        });
        space.map(Mapping::new(addresses(mapped), 0, binary, sample_id.moment));
    }
    space
}

fn addresses(mapped: &Mapped) -> Range<u64> {
    mapped.start..mapped.start.saturating_add(mapped.length)
}

/// Where a kernel can lie, for all a recording without its mapping tells.
fn upper_half(records: &SideBand, narrow: bool) -> Range<u64> {
    const VECTOR_PAGE: u64 = 0xffff_0000;
    if !narrow {
        return 1 << 63..u64::MAX;
    }
    // A 32-bit kernel leaves its processes two or three quarters of the addresses.
    let user_ends = records.tasks.iter().filter_map(|(_, event)| match event {
        TaskEvent::Map(mapped) => Some(addresses(mapped).end).filter(|&end| end <= VECTOR_PAGE),
        _ => None,
    });
    user_ends.fold(1 << 31, u64::max)..VECTOR_PAGE
}

/// The kernel's mapping is named for its image, directly followed by a symbol, if any.
fn anchor_symbol(path: &str) -> Option<&str> {
    path.strip_prefix(KERNEL).or_else(|| {
        ["_stext", "_text"]
            .into_iter()
            .find(|symbol| path.ends_with(symbol))
    })
}

/// The kernel's name for the module at `/lib/modules/…/name.ko.xz`, or called `[name]`.
fn module_name(path: &str) -> Option<String> {
    let name = match path
        .strip_prefix('[')
        .and_then(|path| path.strip_suffix(']'))
    {
        Some(name) => Some(name).filter(|name| !name.contains('.') && *name != "bpf")?,
        None => {
            let (name, compression) = path.rsplit('/').next()?.rsplit_once(".ko")?;
            matches!(compression, "" | ".gz" | ".xz" | ".zst").then_some(name)?
        }
    };
    Some(name.replace('-', "_"))
}

/// The table names the kernel and modules by the files that perf found, unlike their mappings.
#[derive(Default)]
struct BuildIds<'a> {
    kernel: Option<&'a Vec<u8>>,
    modules: FxHashMap<String, &'a Vec<u8>>,
}

impl<'a> BuildIds<'a> {
    fn new(features: &'a Features) -> Self {
        let mut ids = Self::default();
        for entry in features
            .build_ids
            .iter()
            .filter(|entry| entry.mode != CpuMode::Foreign)
        {
            if entry.path.starts_with(KERNEL) {
                ids.kernel = Some(&entry.id);
            } else if let Some(name) = module_name(&entry.path) {
                ids.modules.insert(name, &entry.id);
            } else if entry.mode == CpuMode::Kernel && !entry.path.starts_with("bpf_") {
                ids.kernel.get_or_insert(&entry.id);
            }
        }
        ids
    }
}
