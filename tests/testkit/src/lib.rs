//! Writes programs, trace and perf.data files for tests.
//!
//! It shares no code with the converter, so that a fault there cannot hide behind the same fault
//! here. Its callers are tests, so misuse panics.
//!
//! Wherever an address says where execution goes on, bit 0 marks T32 code, as it does for `BX`.

pub mod apk;
mod bytes;
pub mod elf;
pub mod frames;
pub mod isa;
pub mod listing;
pub mod packets;
pub mod patch_tables;
pub mod perfdata;
pub mod random;
pub mod random_flow;
pub mod random_machine;
pub mod scenario;
pub mod stacks;
pub mod tracer;
pub mod truth;
pub mod unit;
