//! What a listing holds.

use std::fmt::{self, Display};
use std::sync::Arc;

use indicatif::HumanCount;
use serde::Serialize;

use crate::spelling::shortened;

/// A function of one build. With no `start`, all of the binary's code that lies in no function.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct FunctionId {
    pub dso: String,
    pub build_id: Option<String>,
    pub start: Option<u64>,
}

pub struct Listing {
    pub function: FunctionId,
    pub name: String,
    /// In order of address. The error says why the code is not at hand, and the remedy.
    pub instructions: Result<Vec<Instruction>, String>,
    /// Why the bytes may not be those that ran.
    pub caveat: Option<String>,
}

#[derive(Serialize)]
pub struct Instruction {
    pub address: u64,
    pub size: u8,
    /// As objdump shows it: `f9400020`, or for T32 `f8d1 0004`.
    pub encoding: String,
    pub text: String,
    /// Where a direct branch goes.
    pub target: Option<Place>,
    pub executions: u64,
    #[serde(flatten, serialize_with = "serialize_source")]
    pub source: Option<Arc<Source>>,
    /// Of a branch that ran.
    pub outcomes: Option<Outcomes>,
}

#[derive(Default, Serialize)]
pub struct Source {
    pub file: Option<String>,
    pub line: Option<u64>,
    /// Innermost first.
    pub inlined: Vec<InlinedCall>,
}

/// An inlined function, and the place that called it.
#[derive(Serialize)]
pub struct InlinedCall {
    pub symbol: Option<String>,
    pub file: Option<String>,
    pub line: Option<u64>,
}

#[derive(Serialize)]
pub struct Outcomes {
    pub taken: u64,
    pub not_taken: u64,
    pub conditional: bool,
    #[serde(skip)]
    pub is_return: bool,
    /// Of an indirect branch, the most taken first.
    pub targets: Vec<Target>,
}

#[derive(Serialize)]
pub struct Target {
    #[serde(flatten)]
    pub place: Place,
    pub taken: u64,
}

/// A place in a function.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    /// The function's symbol, or else the address: `libsqlite3.so+0x4f2a0`.
    pub name: String,
    /// From the symbol.
    pub offset: u64,
    pub dso: Option<String>,
    pub address: Option<u64>,
}

impl Listing {
    /// The instructions that were run in it.
    pub fn executions(&self) -> u64 {
        let counts = self.instructions.iter().flatten().map(|it| it.executions);
        counts.fold(0, u64::saturating_add)
    }
}

impl Place {
    /// `main+0x1c`, with the name in at most `width` characters.
    pub fn spelled(&self, width: usize) -> String {
        match (shortened(&self.name, width), self.offset) {
            (name, 0) => name.into_owned(),
            (name, offset) => format!("{name}+{offset:#x}"),
        }
    }
}

/// `taken 900 (90.0%), not taken 100`; nothing for a branch that has no condition.
impl Display for Outcomes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.conditional {
            return Ok(());
        }
        let percent =
            100.0 * self.taken as f64 / (self.taken as f64 + self.not_taken as f64).max(1.0);
        let (taken, not_taken) = (HumanCount(self.taken), HumanCount(self.not_taken));
        write!(out, "taken {taken} ({percent:.1}%), not taken {not_taken}")
    }
}

/// An instruction with no line has the same keys as any other.
fn serialize_source<S: serde::Serializer>(
    source: &Option<Arc<Source>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    (source.as_deref().unwrap_or(&Source::default())).serialize(serializer)
}
