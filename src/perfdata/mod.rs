//! The perf.data container, as perf and simpleperf write it: header, attributes, features, records.

mod attributes;
mod compressed;
mod cursor;
mod features;
mod header;
mod reader;
mod record;

pub use self::header::FileLayout;
pub use self::reader::{Contents, Damage, read};
pub use attributes::Origin;
pub use compressed::PayloadUnpacker;
pub use features::Features;
pub use record::{Aux, Auxtrace, CpuMode, Fork, Mmap, Record, TimeConv};

/// Why nothing can be made of a file: the cause and, where there is one, the remedy.
pub type Refusal = String;
