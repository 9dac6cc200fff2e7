//! The ways in which trace fails to reach a perf.data.

use crate::gap::{GapReason, Loss};
use crate::perfdata::Aux;

const fn loss(reason: GapReason, detail: &'static str) -> Loss {
    Loss {
        reason,
        bytes: None,
        detail,
    }
}

pub const NOT_SAVED: Loss = loss(
    GapReason::LostRecords,
    "the recorder did not save this trace before it was overwritten or dropped",
);
pub const FILE_ENDS: Loss = loss(
    GapReason::Truncated,
    "the file is cut short or corrupt from here on",
);
pub const RECORDS_LOST: Loss = loss(
    GapReason::LostRecords,
    "the kernel lost records, which may have told of trace or mappings",
);
pub const NO_UNIT: Loss = loss(
    GapReason::Unsupported,
    "the header has no trace unit for the CPU that made this trace",
);

const OLDEST_DROPPED: Loss = loss(
    GapReason::Truncated,
    "the trace buffer was full, and its oldest trace was dropped",
);
const STOPPED: Loss = loss(
    GapReason::Truncated,
    "the trace buffer was full, and tracing stopped",
);
const PARTIAL: Loss = loss(
    GapReason::Truncated,
    "the kernel marked this trace as partial",
);
const WRAPPED: Loss = loss(
    GapReason::Overflow,
    "the trace buffer wrapped, and trace may be lost until it restarted",
);

/// What an `AUX` record's flags say was lost before its bytes, and after them. A sink that takes
/// frames overwrites its oldest trace, whereas one that takes raw trace stops. Either way, a full
/// buffer makes the kernel disable the event until the recorder has saved it.
pub fn flagged(aux: &Aux, raw: bool) -> (Option<Loss>, Option<Loss>) {
    let truncated = aux.has(Aux::TRUNCATED);
    let after = if truncated {
        (raw || aux.size > 0).then_some(STOPPED)
    } else if aux.has(Aux::PARTIAL) {
        Some(PARTIAL)
    } else {
        aux.has(Aux::COLLISION).then_some(WRAPPED)
    };
    ((truncated && !raw).then_some(OLDEST_DROPPED), after)
}
