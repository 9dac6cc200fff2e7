//! CoreSight trace: frames, then each protocol's packets, then elements that all protocols share.
//! Knows nothing of perf, nor of the code that ran.

mod aarch32;
mod config;
mod element;
pub mod etm3;
pub mod ptm;

pub use config::{Config, Etm3Registers, Etm4Registers, Waypoints};
pub use element::{Context, Element, EventKind, Exception, PacketLine, Protocol, Sink};
