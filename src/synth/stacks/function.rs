//! The functions that frames belong to.

use std::sync::OnceLock;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::address::BinaryAddress;
use crate::flow::{BinaryId, Code, Place};
use crate::interner::Interner;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FunctionId(pub u32);

impl FunctionId {
    /// Kept in the number, since every call through a PLT asks.
    pub fn is_plt(self) -> bool {
        self.0 & 1 == 1
    }

    fn index(self) -> usize {
        (self.0 >> 1) as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub binary: Option<BinaryId>,
    /// `None` stands for any code of the binary that lies in no known function.
    pub start: Option<BinaryAddress>,
    /// In `Binary::functions`; `None` if only a call tells that a function starts there.
    pub index: Option<u32>,
}

impl Function {
    pub fn symbol<'a>(&self, code: &'a Code) -> Option<&'a str> {
        code.binary(self.binary?).symbol(self.index?)
    }
}

#[derive(Default)]
pub struct Functions(Interner<(Function, OnceLock<u64>)>);

impl Functions {
    /// The function that holds `place`, or else that starts there if it was `called`.
    pub fn at(&self, code: &Code, place: &Place, called: bool) -> FunctionId {
        let known = place
            .binary()
            .zip(place.function())
            .map(|(b, index)| &code.binary(b).functions()[index as usize]);
        let function = Function {
            binary: place.binary(),
            start: known
                .map(|known| known.address)
                .or(place.address().filter(|_| called)),
            index: place.function(),
        };
        let number = self
            .0
            .number(function, |known| known.0, || (function, OnceLock::new()));
        FunctionId(number << 1 | u32::from(known.is_some_and(|known| known.is_plt)))
    }

    pub fn get(&self, id: FunctionId) -> &Function {
        &self.0.values[id.index()].0
    }

    /// Whether code in `place` can be running in a frame of `frame`.
    pub fn matches(&self, frame: FunctionId, place: FunctionId) -> bool {
        frame == place || {
            let (frame, place) = (self.get(frame), self.get(place));
            place.start.is_none() && frame.index.is_none() && frame.binary == place.binary
        }
    }

    /// A function's share in a `stack_id`. Datasets are joined by it, so it must never change.
    pub fn hash(&self, code: &Code, id: FunctionId) -> u64 {
        let (function, hash) = &self.0.values[id.index()];
        *hash.get_or_init(|| match function.symbol(code) {
            Some(name) => xxh3_64(name.as_bytes()),
            None => {
                let binary = function.binary.map(|id| code.binary(id));
                let name = binary.map_or("", |binary| {
                    binary.build_id.as_deref().unwrap_or(&binary.dso)
                });
                xxh3_64_with_seed(
                    name.as_bytes(),
                    function.start.map_or(u64::MAX, |start| start.0),
                )
            }
        })
    }
}
