//! Loads a kernel from `kcore` or `vmlinux`.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use object::elf::{SHT_SYMTAB, STB_LOCAL};

use super::code::{Code, Region};
use super::elf::Elf;
use super::file::below;
use super::kallsyms::{Kallsyms, Listing};
use super::kernel_symbols::{self, Landmarks};
use super::search::{Found, Search};
use super::trampoline::Trampoline;
use super::{Binary, Content, Exports, Status, file, kernel_sites, patch_sites};

const REMEDY: &str =
    "Give the traced kernel's image with --vmlinux, or record with perf record --kcore";
const OTHER_IMAGE_REMEDY: &str =
    "Name the uncompressed image of the very kernel that ran, or record with perf record --kcore";

/// `anchor` is a symbol and its run-time address.
pub fn load(
    mut search: Search<'_>,
    anchor: Option<&(String, u64)>,
    release: Option<&str>,
) -> Result<Content, Status> {
    let places = vmlinux_places(&search, release);
    let companion = search.companions.vmlinux.as_deref();
    let vmlinux = search
        .named(companion.or(search.paths.vmlinux.as_deref()))
        .or_else(|| search.first(&places))
        .or_else(|| search.download());
    let kcore = search.kcore();
    if vmlinux.is_none() && kcore.is_none() {
        let was_named = search.paths.vmlinux.is_some();
        return Err(search.failure(if was_named {
            OTHER_IMAGE_REMEDY
        } else {
            REMEDY
        }));
    }
    let mut content = vmlinux
        .map(|found| search.content(found))
        .unwrap_or_default();
    content.is_named = companion.is_some();
    let own_kallsyms = search.kallsyms_of_this_boot();
    // A recorder that may not see kernel addresses writes 0.
    let anchor = anchor
        .map(|(name, address)| (name.as_str(), *address))
        .filter(|a| a.1 != 0);
    let anchor = anchor.or_else(|| Some(("_stext", own_kallsyms.as_ref()?.address_of("_stext")?)));
    content.slide = match content.elf {
        Some(_) => {
            anchor.and_then(|(name, at)| Some(at.wrapping_sub(linked_address(&content, name)?)))
        }
        None => Some(0),
    };
    let slide = content.slide.unwrap_or(0);

    // The running kernel patches its own code, so the copy of its memory is the better one.
    content.code = match kcore {
        Some(kcore) => {
            let code = Code::new(memory(&kcore.elf).map(|region| Region {
                address: region.address.wrapping_sub(slide),
                ..region
            }));
            (content.file, content.is_memory) = (Some(kcore.path), true);
            content.identities.push(kcore.identity);
            code
        }
        None => Code::new(
            content
                .elf
                .iter()
                .flat_map(|elf| text_by_run_time_address(elf, slide)),
        ),
    };
    if let Some(kallsyms) = own_kallsyms.or_else(|| search.cached_kallsyms()) {
        // The list may be of another boot, with another slide.
        let drift = anchor.and_then(|(name, at)| Some(kallsyms.address_of(name)?.wrapping_sub(at)));
        let bias = slide.wrapping_add(drift.unwrap_or(0));
        content.identities.push(kallsyms.identity.clone());
        content.listing = Some(Listing {
            kallsyms,
            module: String::new(),
            bias,
        });
    }
    let landmarks = Landmarks::find(&content);
    let mut sites = kernel_sites::read(&content, &landmarks);
    if let Some(trampoline) = Trampoline::find(&content.code, &landmarks) {
        sites.extend(trampoline.sites_at_alias(&sites));
        let Region { offset, bytes, .. } = &trampoline.alias;
        content.trampoline = Some(*offset..offset.saturating_add(bytes.len() as u64));
        let regions = content.code.regions().iter().cloned();
        content.code = Code::new(regions.chain([trampoline.alias]));
    }
    content.patch_sites = patch_sites::sorted(sites);
    Ok(content)
}

pub fn load_guest(mut search: Search<'_>) -> Result<Content, Status> {
    let found = search
        .named(search.paths.guest_vmlinux.as_deref())
        .ok_or_else(|| search.failure("Give the guest's kernel image with --guestvmlinux"))?;
    let code = Code::new(by_run_time_address(&found.elf, 0));
    Ok(Content {
        code,
        ..search.content(found)
    })
}

/// A `kcore`'s segments, with run-time addresses for both offset and address.
fn memory(kcore: &Elf) -> impl Iterator<Item = Region> {
    by_run_time_address(kcore, 0)
}

/// What a `kcore` holds from `start` to the end of that segment.
pub fn memory_from(kcore: &Elf, start: u64) -> Option<Bytes> {
    let memory = Code::new(memory(kcore));
    let (region, distance) = memory.locate(start)?;
    Some(file::part(&region.bytes, distance, u64::MAX))
}

/// The linker puts a kernel's data in an executable segment, so the sections say what is code.
fn text_by_run_time_address(vmlinux: &Elf, slide: u64) -> Vec<Region> {
    let mut text = vmlinux.clone();
    text.take_sections_for_segments();
    let has_sections = !text.segments.is_empty();
    by_run_time_address(if has_sections { &text } else { vmlinux }, slide).collect()
}

fn by_run_time_address(elf: &Elf, slide: u64) -> impl Iterator<Item = Region> {
    elf.regions().map(move |region| Region {
        offset: region.address.wrapping_add(slide),
        ..region
    })
}

fn vmlinux_places(search: &Search<'_>, release: Option<&str>) -> Vec<PathBuf> {
    let mut places = search.places(&search.wanted.path, search.id.is_some());
    // This machine's kernel is no stand-in for another of the same release.
    if !search.paths.symfs.is_empty() || search.id.is_some() {
        let of_release = release.into_iter().flat_map(|release| {
            [
                format!("boot/vmlinux-{release}"),
                format!("usr/lib/debug/boot/vmlinux-{release}"),
                format!("lib/modules/{release}/build/vmlinux"),
                format!("usr/lib/debug/lib/modules/{release}/vmlinux"),
            ]
        });
        let usual = of_release.chain(["vmlinux".into(), "boot/vmlinux".into()]);
        for path in usual {
            places.extend(search.roots().into_iter().map(|root| below(root, &path)));
        }
    }
    places
}

/// Where `vmlinux` has a symbol. A stripped one still has the sections that two of them begin.
pub(super) fn linked_address(content: &Content, name: &str) -> Option<u64> {
    let [from_symbols] = kernel_symbols::linked(content, [name]);
    from_symbols.map(|(address, _)| address).or_else(|| {
        let elf = content.elf.as_ref()?;
        let section = match name {
            "_text" => elf.section(".head.text").or_else(|| elf.section(".text")),
            "_stext" => elf.section(".text"),
            _ => None,
        };
        Some(section?.address)
    })
}

impl Search<'_> {
    pub fn kcore(&mut self) -> Option<Found> {
        let path = self.companions.kcore_dir.as_ref()?.join("kcore");
        let (data, identity) = self.note(&path, file::map(&path))?;
        let elf = Elf::parse(data)
            .map_err(|what| self.pass_over(&path, what))
            .ok()?;
        elf.has_code().then_some(Found {
            path,
            elf,
            identity,
        })
    }

    /// The list that the user gave, or that came with the recording.
    pub fn kallsyms_of_this_boot(&self) -> Option<Arc<Kallsyms>> {
        let recorded = self
            .companions
            .kcore_dir
            .iter()
            .map(|folder| folder.join("kallsyms"));
        let mut places = self.paths.kallsyms.clone().into_iter().chain(recorded);
        places.find_map(|path| self.kallsyms.read(&path).ok())
    }

    fn cached_kallsyms(&self) -> Option<Arc<Kallsyms>> {
        let places = self.in_caches(self.id, &["kallsyms"]);
        places.iter().find_map(|path| self.kallsyms.read(path).ok())
    }
}

impl Binary {
    /// Empty unless the recording tells where this kernel lay.
    pub(super) fn exports(&self) -> &Exports {
        self.exports.get_or_init(|| {
            let mut exports = Exports::default();
            let Some(slide) = self.content.slide else {
                return exports;
            };
            if let Some(listing) = &self.content.listing {
                for entry in listing
                    .entries()
                    .filter(|entry| entry.binding() != STB_LOCAL)
                {
                    let address = entry.address.wrapping_sub(listing.bias);
                    exports.insert(
                        listing.kallsyms.name_of(&entry),
                        address.wrapping_add(slide),
                    );
                }
            }
            for elf in self.content.elves() {
                let symbols = elf.symbols(SHT_SYMTAB);
                for symbol in symbols.filter(|s| s.binding != STB_LOCAL && s.section.is_some()) {
                    exports.insert(
                        elf.data.slice_ref(symbol.name()),
                        symbol.value.wrapping_add(slide),
                    );
                }
            }
            exports
        })
    }
}
