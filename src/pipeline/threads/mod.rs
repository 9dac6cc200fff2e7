//! Threads that take turns on the cores.
//!
//! A thread runs only while it holds a permit, and passes it on when it has to wait. So the kernel
//! never has more than `--jobs` threads to place, and each is told to keep off the others' cores.
//! Left to choose, it queues one behind another while a core idles, for a tenth of a conversion.

mod channel;
mod cores;
mod permits;
mod pool;
#[cfg(test)]
mod tests;

pub use channel::{Receiver, Sender, bounded};
pub use permits::Permits;
pub use pool::{Pool, started_ahead};
