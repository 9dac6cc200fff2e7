//! Finds the binary behind a mapping, and gives its code, functions and source lines.

mod apk;
mod bpf;
mod build_id;
mod code;
mod conditionals;
mod content;
mod debug_file;
mod demangle;
mod dwarf;
mod elf;
mod file;
mod function_entry;
mod functions;
mod inlined;
mod kallsyms;
mod kernel;
mod kernel_symbols;
mod lines;
mod loaded;
mod module;
mod module_layout;
mod plt;
mod registry;
mod search;
#[cfg(test)]
mod tests;
mod trampoline;
mod unwind;
mod user;
mod vdso;
mod wanted;

pub use code::Region;
use content::Content;
pub use elf::Segment;
pub use functions::Function;
pub use lines::LineRange;
pub use loaded::Binary;
use loaded::Exports;
pub use registry::Binaries;
pub use wanted::{Companions, Role, SearchPaths, Status, Wanted};
