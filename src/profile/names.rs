//! Numbers the binaries and functions that rows mention, and names them.

use std::num::NonZeroU32;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::dataset::read::{Row, name};

/// A string that [`Names`] holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(NonZeroU32);

impl Text {
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Binary {
    pub dso: Option<Text>,
    pub build_id: Option<Text>,
}

/// A function of one build, or a binary's code that lies in no function.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function {
    pub binary: Binary,
    pub start: Option<u64>,
    pub symbol: Option<Text>,
}

impl Function {
    /// The same for every build of a named function, as `stack_id` is.
    pub fn in_any_build(mut self) -> Self {
        if self.symbol.is_some() {
            (self.binary.build_id, self.start) = (None, None);
        }
        self
    }
}

/// Whether the builds of a named function are told apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Builds {
    Apart,
    Together,
}

impl Builds {
    #[inline]
    pub fn of(self, function: Function) -> Function {
        match self {
            Self::Apart => function,
            Self::Together => function.in_any_build(),
        }
    }
}

/// An instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub function: Function,
    pub address: Option<u64>,
}

impl Place {
    pub fn new(function: Function, address: u64) -> Self {
        let address = Some(address);
        Self { function, address }
    }
}

#[derive(Default)]
pub struct Names {
    texts: Vec<Arc<str>>,
    numbers: FxHashMap<Arc<str>, Text>,
}

/// Turns the numbers of one [`Names`] into those of another.
pub struct Renamed(Vec<Text>);

impl Renamed {
    pub fn text(&self, text: Text) -> Text {
        self.0[text.index()]
    }

    pub fn binary(&self, binary: Binary) -> Binary {
        Binary {
            dso: binary.dso.map(|text| self.text(text)),
            build_id: binary.build_id.map(|text| self.text(text)),
        }
    }

    pub fn function(&self, function: Function) -> Function {
        Function {
            binary: self.binary(function.binary),
            symbol: function.symbol.map(|text| self.text(text)),
            ..function
        }
    }

    pub fn place(&self, place: Place) -> Place {
        Place {
            function: self.function(place.function),
            ..place
        }
    }
}

impl Names {
    /// Takes in all the strings of `other`.
    pub fn adopt(&mut self, other: &Self) -> Renamed {
        Renamed(other.texts.iter().map(|text| self.intern(text)).collect())
    }

    pub fn intern(&mut self, text: &str) -> Text {
        if let Some(&known) = self.numbers.get(text) {
            return known;
        }
        let (number, text) = (
            Text(NonZeroU32::MIN.saturating_add(self.texts.len() as u32)),
            Arc::<str>::from(text),
        );
        self.texts.push(text.clone());
        self.numbers.insert(text, number);
        number
    }

    #[inline]
    pub fn cell(&mut self, row: &Row, column: usize) -> Option<Text> {
        NonZeroU32::new(row.numbered(column, |text| self.intern(text).0.get())?).map(Text)
    }

    /// Reads `dso` and `build_id`, scanned in that order from the position `first`.
    #[inline]
    pub fn binary(&mut self, row: &Row, first: usize) -> Binary {
        Binary {
            dso: self.cell(row, first),
            build_id: self.cell(row, first + 1),
        }
    }

    /// Reads a binary's columns, then `symbol` and `function`.
    #[inline(always)] // As a call, it was 5% of a report of many recordings.
    pub fn function(&mut self, row: &Row, first: usize) -> Function {
        Function {
            binary: self.binary(row, first),
            symbol: self.cell(row, first + 2),
            start: row.uint(first + 3),
        }
    }

    /// Reads a function's columns, then `address`.
    #[inline(always)] // As a call, it was 4% of the same.
    pub fn place(&mut self, row: &Row, first: usize) -> Place {
        Place {
            function: self.function(row, first),
            address: row.uint(first + 4),
        }
    }

    pub fn text(&self, text: Text) -> &str {
        &self.texts[text.index()]
    }

    pub fn binary_name(&self, binary: Binary) -> &str {
        name::binary_name(binary.dso.map(|dso| self.text(dso)))
    }

    pub fn function_name(&self, function: Function) -> String {
        let [symbol, dso] =
            [function.symbol, function.binary.dso].map(|text| text.map(|text| self.text(text)));
        name::function_name(symbol, dso, function.start)
    }

    /// `main` and `+0x1c` or, in a function with no name, the address in its binary.
    pub fn place_name(&self, Place { function, address }: Place) -> (String, String) {
        let offset = || address?.checked_sub(function.start?);
        match (function.symbol, offset()) {
            (Some(symbol), Some(0) | None) => (self.text(symbol).to_owned(), String::new()),
            (Some(symbol), Some(offset)) => (self.text(symbol).to_owned(), format!("+{offset:#x}")),
            (None, _) => {
                let start = address;
                (
                    self.function_name(Function { start, ..function }),
                    String::new(),
                )
            }
        }
    }
}
