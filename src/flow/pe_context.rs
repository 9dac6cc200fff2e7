//! Who runs a leg. PE, for processing element, is Arm's word for a CPU.

use std::sync::Arc;

use super::image::SpaceId;

/// A thread's name.
pub type Comm = Option<Arc<str>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PeContext {
    pub cpu: Option<i32>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub comm: Comm,
    /// The exception level. ETMv3 and PTM state only EL2.
    pub el: Option<u8>,
    pub kernel: bool,
    pub guest: bool,
    /// Which of the programs that this thread ID has run, as in `ThreadState`.
    pub program: u32,
    pub space: SpaceId,
}
