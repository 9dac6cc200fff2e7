//! Loads a compiled BPF program from `kcore`.

use super::code::{Code, Region};
use super::kallsyms::Listing;
use super::search::Search;
use super::{Content, Status, file, kernel};

/// What `kallsyms` has in place of a module's name.
const LISTED_AS: &str = "bpf";

pub fn load(mut search: Search<'_>, start: u64, len: u64) -> Result<Content, Status> {
    let missing = |cause: &str| {
        Status::Missing(format!(
            "{cause}. Load it first, and then record with perf record --kcore"
        ))
    };
    let kcore = search.kcore();
    let kcore = kcore.ok_or_else(|| missing("only the kernel's memory holds a BPF program"))?;
    // The kernel reuses this memory, so `kcore` may have another program's bytes at the address.
    let kallsyms = search.kallsyms_of_this_boot().filter(|kallsyms| {
        let mut entries = kallsyms.of_module(LISTED_AS);
        entries.any(|entry| entry.address == start && entry.name == search.wanted.path.as_bytes())
    });
    let (kallsyms, memory) = kallsyms
        .zip(kernel::memory_from(&kcore.elf, start))
        .ok_or_else(|| missing("the copy of the kernel's memory lacks this BPF program"))?;
    Ok(Content {
        code: Code::new([Region {
            offset: 0,
            address: 0,
            bytes: file::part(&memory, 0, len),
        }]),
        file: Some(kcore.path),
        verified: true,
        identities: vec![kcore.identity, kallsyms.identity.clone()],
        listing: Some(Listing {
            kallsyms,
            module: LISTED_AS.into(),
            bias: start,
        }),
        ..Content::default()
    })
}
