//! What ETMv3 and PTM, the two protocols of 32-bit cores, have in common: synchronisation, most
//! fields, and the state against which addresses and timestamps are compressed.

mod decoder;
mod fields;
mod options;
mod packet;
mod state;
#[cfg(test)]
pub(super) mod testing;
#[cfg(test)]
mod tests;

pub use decoder::{A_SYNC, Decoder, Dialect};
pub use fields::{AddressBytes, Fault, Reader, flag};
pub use options::{BranchEncoding, Options};
pub use packet::{Branch, ExceptionInfo, ISync, InstructionSet, Kind, Packet, SyncReason};
pub use state::State;
