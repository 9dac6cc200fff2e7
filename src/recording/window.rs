//! Points and spans in the order of side-band records.

/// A point in the order of side-band records: perf-clock ns if they have times, else file order.
pub type Moment = u64;

/// From `start` to `end`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub start: Moment,
    pub end: Moment,
}
