//! The lines of `script`, laid out as perf lays them out.

mod call_stack;
mod context;
mod ends;
mod fields;
mod line;
mod printer;
mod starts;

pub use context::ScriptContext;
pub use fields::Fields;
pub use printer::{Lines, Printer, Skip};
