//! CoreSight trace: frames, then each protocol's packets, then elements that all protocols share.
//! Knows nothing of perf, nor of the code that ran.

mod aarch32;
mod config;
mod decoder;
mod element;
mod etm3;
mod etm4;
mod frames;
mod ptm;
mod registers;
mod runs;
mod survey;

pub use config::{Config, Etm3Registers, Etm4Registers, Waypoints};
pub use decoder::{Decoder, find_sync};
pub use element::{Consumer, Context, Element, EventKind, Exception, PacketLine, Protocol};
pub use etm4::packet as etm4_packets;
pub use frames::{Deformatter, FRAME_BYTES, FULL_SYNC, Lane, Port, UNKNOWN_ID};
pub use registers::{Architecture, HiddenOption, Register, Registers};
pub use runs::{EndKind, Run, Runs};
pub use survey::Survey;
