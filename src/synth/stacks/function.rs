//! The functions that frames belong to.

use std::sync::{Mutex, OnceLock};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::address::BinaryAddress;
use crate::flow::{BinaryId, Code, Place};
use crate::interner::Interner;

/// What compilers and BOLT append to a function's name, for the parts that they move out of it.
const PART_SUFFIXES: [&str; 3] = [".cold", ".warm", ".__part."];

/// An index in `Functions`, with flags that the rules can read without a look-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FunctionId(pub u32);

impl FunctionId {
    const PLT: u32 = 1;
    const KERNEL: u32 = 2;
    const PART: u32 = 4;
    const LOADER: u32 = 8;
    const FLAG_BITS: u32 = 4;

    pub fn is_plt(self) -> bool {
        self.0 & Self::PLT != 0
    }

    pub fn is_kernel(self) -> bool {
        self.0 & Self::KERNEL != 0
    }

    /// It lies in the dynamic linker.
    pub fn is_loader(self) -> bool {
        self.0 & Self::LOADER != 0
    }

    /// It was split off another function, as `main.cold` is.
    pub fn is_part(self) -> bool {
        self.0 & Self::PART != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub binary: Option<BinaryId>,
    /// `None` stands for any code of the binary that lies in no known function.
    pub start: Option<BinaryAddress>,
    /// In `Binary::functions`; `None` if only a call tells that a function starts there.
    pub index: Option<u32>,
    pub is_kernel: bool,
}

impl Function {
    pub fn symbol<'a>(&self, code: &'a Code) -> Option<&'a str> {
        code.binary(self.binary?).symbol(self.index?)
    }
}

/// What a function's flags follow from.
pub struct Description<'a> {
    pub dso: Option<&'a str>,
    pub mangled: Option<&'a str>,
    pub is_plt: bool,
}

struct Interned {
    function: Function,
    flags: u32,
    is_main: bool,
    /// The hash of its name less any of `PART_SUFFIXES`.
    family: Option<u64>,
    hash: OnceLock<u64>,
}

#[derive(Default)]
pub struct Functions {
    known: Interner<Interned>,
    switches: Mutex<Vec<Place>>,
}

impl Functions {
    /// The function that holds `place`, or else that starts there if it was `called`. `offset` is
    /// the place's in its module, which for unmapped code is its address.
    pub fn at(&self, code: &Code, place: &Place, offset: u64, called: bool) -> FunctionId {
        let binary = place.binary().map(|id| code.binary(id));
        let function = Function {
            binary: place.binary(),
            start: (code.function_start(place)).or(place.address().filter(|_| called)),
            index: place.function(),
            is_kernel: binary.map_or(offset.cast_signed() < 0, |binary| binary.is_kernel),
        };
        self.number(function, || {
            let known = binary.zip(function.index);
            Description {
                dso: binary.map(|binary| &*binary.dso),
                mangled: known.and_then(|(binary, index)| binary.mangled(index)),
                is_plt: known.is_some_and(|(b, index)| b.functions()[index as usize].is_plt),
            }
        })
    }

    /// `describe` is called only for a new function.
    pub fn number<'a>(
        &self,
        function: Function,
        describe: impl FnOnce() -> Description<'a>,
    ) -> FunctionId {
        let intern = || {
            let Description {
                dso,
                mangled,
                is_plt,
            } = describe();
            let whole = mangled.map(whole_function);
            let file_name = dso.and_then(|dso| dso.rsplit('/').next());
            let is_loader = file_name.is_some_and(|name| name.starts_with("ld-"));
            Interned {
                function,
                flags: (u32::from(is_plt) * FunctionId::PLT)
                    | (u32::from(function.is_kernel) * FunctionId::KERNEL)
                    | (u32::from(is_loader) * FunctionId::LOADER)
                    | (u32::from(whole != mangled) * FunctionId::PART),
                is_main: mangled == Some("main"),
                family: whole.map(|name| xxh3_64(name.as_bytes())),
                hash: OnceLock::new(),
            }
        };
        let number = self.known.number(function, |known| known.function, intern);
        FunctionId(number << FunctionId::FLAG_BITS | self.known.values[number as usize].flags)
    }

    pub fn is_main(&self, id: FunctionId) -> bool {
        self.interned(id).is_main
    }

    /// The branch at `place` comes with another stack pointer.
    pub(super) fn note_switch(&self, place: &Place) {
        let mut switches = self
            .switches
            .lock()
            .expect("no thread panics with the lock");
        if !switches.contains(place) {
            switches.push(*place);
        }
    }

    /// The branches that were seen to switch stacks. A process has a handful.
    pub fn switches(&self) -> Vec<Place> {
        (self
            .switches
            .lock()
            .expect("no thread panics with the lock"))
        .clone()
    }

    fn interned(&self, id: FunctionId) -> &Interned {
        &self.known.values[(id.0 >> FunctionId::FLAG_BITS) as usize]
    }

    pub fn get(&self, id: FunctionId) -> &Function {
        &self.interned(id).function
    }

    /// Whether code in `place` can be running in a frame of `frame`.
    pub fn matches(&self, frame: FunctionId, place: FunctionId) -> bool {
        frame == place || {
            let (frame, place) = (self.get(frame), self.get(place));
            place.start.is_none() && frame.index.is_none() && frame.binary == place.binary
        }
    }

    /// Whether one is a part of the other, or both are parts of a third.
    pub fn are_related(&self, a: FunctionId, b: FunctionId) -> bool {
        (a.is_part() || b.is_part()) && {
            let (a, b) = (self.interned(a), self.interned(b));
            (a.family, a.function.binary) == (b.family, b.function.binary)
        }
    }

    /// A function's share in a `stack_id`. Datasets are joined by it, so it must never change.
    pub fn hash(&self, code: &Code, id: FunctionId) -> u64 {
        let Interned { function, hash, .. } = self.interned(id);
        *hash.get_or_init(|| match function.symbol(code) {
            Some(name) => xxh3_64(name.as_bytes()),
            None => self.hash_of_address(code, id),
        })
    }

    /// The share of a function that has no name, or whose name is taken.
    pub fn hash_of_address(&self, code: &Code, id: FunctionId) -> u64 {
        let Function { binary, start, .. } = self.get(id);
        let name = binary.map(|id| code.binary(id)).map_or("", |binary| {
            binary.build_id.as_deref().unwrap_or(&binary.dso)
        });
        xxh3_64_with_seed(name.as_bytes(), start.map_or(u64::MAX, |start| start.0))
    }
}

fn whole_function(name: &str) -> &str {
    let mut dots = name.match_indices('.').map(|(dot, _)| dot);
    let is_suffix = |&dot: &usize| {
        let mut rests =
            (PART_SUFFIXES.iter()).filter_map(|suffix| name[dot..].strip_prefix(suffix));
        // A Go function may be called `cache.coldStart`.
        rests.any(|rest| !rest.starts_with(char::is_alphabetic))
    };
    dots.find(is_suffix).map_or(name, |dot| &name[..dot])
}
