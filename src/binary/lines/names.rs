//! Numbers the names of source files and inlined functions, of which millions of rows share a few.

use std::num::NonZeroU32;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::binary::demangle::demangle;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NameId(NonZeroU32);

#[derive(Default)]
pub struct Names {
    all: Vec<Arc<str>>,
    files: FxHashMap<String, NameId>,
    symbols: FxHashMap<Vec<u8>, NameId>,
}

impl NameId {
    pub fn text(self, names: &[Arc<str>]) -> Arc<str> {
        names[self.0.get() as usize - 1].clone()
    }
}

impl Names {
    pub fn file(&mut self, path: String) -> NameId {
        let entry = self.files.entry(path);
        *entry.or_insert_with_key(|path| add(&mut self.all, path))
    }

    pub fn symbol(&mut self, mangled: &[u8]) -> NameId {
        if let Some(&id) = self.symbols.get(mangled) {
            return id;
        }
        let text = String::from_utf8_lossy(mangled);
        let id = add(&mut self.all, demangle(&text).as_deref().unwrap_or(&text));
        self.symbols.insert(mangled.to_vec(), id);
        id
    }

    /// What `NameId::text` takes.
    pub fn finish(self) -> Vec<Arc<str>> {
        self.all
    }
}

fn add(all: &mut Vec<Arc<str>>, name: &str) -> NameId {
    all.push(name.into());
    NameId(NonZeroU32::MIN.saturating_add(all.len() as u32 - 1))
}
