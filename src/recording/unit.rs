//! A trace unit: the hardware that traces one CPU.

use crate::coresight::Config;

/// In `Recording::sinks`, a trace ID whose source gives no instruction trace, such as an STM.
pub const IGNORED_UNIT: u32 = u32::MAX;

pub struct TraceUnit {
    pub cpu: Option<i32>,
    /// A snapshot's name for the source or, in a bare buffer, one made of its trace ID.
    pub name: Option<String>,
    pub trace_id: Option<u8>,
    pub config: Config,
}

impl TraceUnit {
    /// Refuses a unit whose trace cannot be decoded.
    pub(super) fn check(&self) -> Result<(), String> {
        let Some(kind) = self.config.unsupported() else {
            return Ok(());
        };
        let unit = match (&self.name, self.cpu) {
            (Some(name), _) => format!("trace source {name:?}"),
            (None, Some(cpu)) => format!("the trace unit of CPU {cpu}"),
            (None, None) => "a trace unit".into(),
        };
        Err(format!(
            "{unit} has {kind} enabled, which is not supported. Record again with plain \
             instruction trace"
        ))
    }
}
