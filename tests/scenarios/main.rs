//! Code and trace in, rows out: small recordings from the test kit, converted by the command.
//!
//! Expected rows are worked out from the code, the architecture and the tables' definitions.

mod annotate;
mod bare;
mod bare_property;
mod calls;
mod code;
mod compilers;
mod containers;
mod contradictions;
mod cpus;
mod damage;
mod durations;
mod errors;
mod exceptions;
mod exceptions_v7;
mod faults;
mod kernel;
mod mappings;
mod names;
mod options;
mod patched_kernel;
mod patched_kernel_property;
mod protocols;
mod recorder;
mod round_trip;
mod script;
mod search;
mod stacks;
mod support;
mod threads_without_ids;
mod time;
mod true_stacks;
mod vdso;
