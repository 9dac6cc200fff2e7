//! Loads a kernel module from `kcore`, or from its file with the branches relocated.

use std::collections::HashMap;
use std::path::PathBuf;

use bytes::Bytes;
use object::elf::{self, SHT_SYMTAB};
use walkdir::WalkDir;

use super::code::{Code, Region};
use super::elf::{Elf, Symbol};
use super::file::{self, FileIdentity};
use super::kallsyms::{Kallsyms, Listing};
use super::module_layout::{self, Layout, PlacedModule};
use super::module_link::link;
use super::search::{Found, Search, base_name};
use super::{Binary, Content, Role, Status, kernel, module_sites, module_veneers, patch_sites};

const REMEDY: &str = "Give the traced machine's modules with --symfs or --binaries, or record \
                      with perf record --kcore";
const LAYOUT_REMEDY: &str = "Give the traced machine's /proc/kallsyms, of the same boot, with \
                             --kallsyms, or record with perf record --kcore";
const COMPRESSIONS: [&str; 4] = ["", ".xz", ".gz", ".zst"];

pub fn load(
    mut search: Search<'_>,
    start: u64,
    kernel: Option<&Binary>,
) -> Result<Content, Status> {
    let (path, name) = path_and_name(&search.wanted.path);
    let mut places = search.places(&search.wanted.path, search.id.is_some());
    for compression in COMPRESSIONS {
        let path = format!("{path}{compression}");
        places.extend(search.in_symfs(&path));
        if search.paths.symfs.is_empty() && search.id.is_some() && path.starts_with('/') {
            places.push(path.into());
        }
    }
    let found = search.first(&places).or_else(|| {
        let places = installed_as(&search, &name);
        search.first(&places).or_else(|| search.download())
    });
    let kallsyms = search.kallsyms_of_this_boot();
    let memory = search
        .kcore()
        .and_then(|kcore| Some((kernel::memory_from(&kcore.elf, start)?, kcore)));

    let mut content = found.map(|found| search.content(found)).unwrap_or_default();
    content
        .identities
        .extend(kallsyms.iter().map(|kallsyms| kallsyms.identity.clone()));
    if let Some(module) = &content.elf {
        let symbols = Vec::from_iter(module.symbols(SHT_SYMTAB));
        let entries = kallsyms.iter().flat_map(|it| it.of_module(&name));
        let listed = module_layout::listed(module, &symbols, entries, start);
        // A list that misplaces this module is of another boot, and misplaces its callees too.
        let kallsyms = kallsyms.as_deref().filter(|_| !listed.is_empty());
        let has_no_cortex_a53 = matches!(
            search.wanted.role,
            Role::KernelModule {
                has_no_cortex_a53: true,
                ..
            }
        );
        let loaders = module_layout::loaders(module, release(&search), has_no_cortex_a53);
        let mut layout = module_layout::computed(module, &symbols, &loaders);
        layout.extend(listed);
        let outside = match memory {
            Some(_) => HashMap::new(),
            None => outside_symbols(&symbols, kallsyms, kernel),
        };
        let placed = PlacedModule {
            module,
            symbols: &symbols,
            layout: &layout,
            start,
            outside: &outside,
        };
        content.code = match &memory {
            Some((memory, _)) => from_memory(module, &layout, memory, start),
            None => link(&placed, &module_veneers::certain(&placed, &loaders)),
        };
        let mut sites = module_sites::keys(&placed, &content.code);
        if memory.is_none() {
            sites.extend(module_sites::alternatives(&placed, &content.code));
        }
        content.patch_sites = patch_sites::sorted(sites);
    } else if let Some((memory, _)) = &memory {
        content.code = Code::new([Region {
            offset: 0,
            address: 0,
            bytes: memory.clone(),
        }]);
        content.listing = kallsyms.map(|kallsyms| Listing {
            kallsyms,
            module: name,
            bias: start,
        });
    }

    if let Some((_, Found { path, identity, .. })) = memory {
        (content.file, content.is_memory) = (Some(path), true);
        content.identities.push(identity);
    } else if let Some(kernel) = kernel {
        content
            .identities
            .extend(kernel.content.identities.iter().cloned());
        content
            .identities
            .push(FileIdentity::Position(kernel.content.slide));
    }
    match &content.file {
        None => Err(search.failure(REMEDY)),
        Some(file) if content.code.regions().is_empty() => Err(Status::Missing(format!(
            "{} does not say where the kernel put its code. {LAYOUT_REMEDY}",
            file.display()
        ))),
        Some(_) => Ok(content),
    }
}

/// The files of a module's name below `lib/modules/RELEASE`. perf does not know a `.ko.zst` for a
/// module's file, and then records no path.
fn installed_as(search: &Search<'_>, name: &str) -> Vec<PathBuf> {
    // With no build ID to check, this machine's modules are no stand-in for the traced one's.
    let can_trust = !search.paths.symfs.is_empty() || search.id.is_some();
    let release = release(search).filter(|_| can_trust && search.wanted.path.starts_with('['));
    let Some(release) = release else {
        return Vec::new();
    };
    let is_its_file = |path: &PathBuf| {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        file_name.contains(".ko") && path_and_name(&file_name).1 == name
    };
    (search.roots().into_iter())
        .flat_map(|root| ["lib/modules", "usr/lib/modules"].map(|top| root.join(top)))
        .flat_map(|folder| WalkDir::new(folder.join(base_name(release))).sort_by_file_name())
        .filter_map(|entry| Some(entry.ok()?.into_path()))
        .filter(is_its_file)
        .collect()
}

fn release<'a>(search: &Search<'a>) -> Option<&'a str> {
    match &search.wanted.role {
        Role::KernelModule { release, .. } => release.as_deref(),
        _ => None,
    }
}

/// The path of the uncompressed file, and the module's name in `kallsyms`.
/// perf records `[name]` for a module whose file it did not find.
fn path_and_name(recorded: &str) -> (String, String) {
    let plain = COMPRESSIONS[1..]
        .iter()
        .find_map(|suffix| recorded.strip_suffix(suffix));
    let path = match recorded
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    {
        Some(name) => format!("{name}.ko"),
        None => plain.unwrap_or(recorded).to_owned(),
    };
    let name = base_name(&path).trim_end_matches(".ko").replace('-', "_");
    (path, name)
}

/// The running kernel's bytes under the file's addresses. What lies between the sections, such as
/// veneers, is not in the file and keeps its run-time address.
fn from_memory(module: &Elf, layout: &Layout, memory: &Bytes, start: u64) -> Code {
    let region = |offset, size, address| Region {
        offset,
        address,
        bytes: file::part(memory, offset, size),
    };
    let between =
        |from: u64, to: u64| region(from, to.saturating_sub(from), start.wrapping_add(from));
    let mut placed: Vec<_> = layout
        .iter()
        .map(|(&index, &offset)| (offset, &module.sections[index]))
        .collect();
    placed.sort_by_key(|&(offset, _)| offset);
    let mut regions = Vec::new();
    let mut next = 0;
    for (offset, section) in placed {
        regions.extend([
            between(next, offset),
            region(offset, section.size, section.address),
        ]);
        next = offset.saturating_add(section.size).max(next);
    }
    regions.push(between(next, u64::MAX));
    Code::new(regions)
}

/// The run-time addresses of those of the module's undefined symbols that are known.
fn outside_symbols<'a>(
    symbols: &[Symbol<'a>],
    kallsyms: Option<&Kallsyms>,
    kernel: Option<&Binary>,
) -> HashMap<&'a [u8], Option<u64>> {
    let undefined = symbols.iter().filter(|symbol| symbol.section.is_none());
    let exported = |name: &[u8]| kernel?.exports().get(name).copied();
    let mut addresses: HashMap<_, _> = undefined.map(|s| (s.name(), exported(s.name()))).collect();
    let listed = kallsyms.into_iter().flat_map(Kallsyms::all);
    for entry in listed.filter(|entry| entry.binding() != elf::STB_LOCAL) {
        if let Some(address) = addresses.get_mut(entry.name) {
            *address = Some(entry.address);
        }
    }
    addresses
}
