//! What a line says before its code: who ran it, when, and what kind of sample it is.

use std::io::Write;

use super::fields::{Field, Fields};
use crate::flow::PeContext;
use crate::text::printable::printable;

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;
const FRACTION_DIGITS: usize = 9;

/// The start of the last line, to be changed only as far as the next one differs. With perf's
/// default options the time changes every few lines, and the rest seldom.
pub struct Start<'a> {
    fields: Fields,
    event: &'static str,
    text: Vec<u8>,
    /// The thread, whole seconds and period that `text` was made for.
    made_for: Option<(&'a PeContext, u64, u64)>,
    /// Where in `text` the digits after the point are.
    fraction: usize,
}

impl<'a> Start<'a> {
    pub fn new(fields: Fields, event: &'static str) -> Self {
        Self {
            fields,
            event,
            text: Vec::new(),
            made_for: None,
            fraction: 0,
        }
    }

    pub fn text(&mut self, pe: &'a PeContext, time: Option<u64>, period: u64) -> &[u8] {
        let time = time.unwrap_or(0);
        let (seconds, mut fraction) =
            (time / NANOSECONDS_PER_SECOND, time % NANOSECONDS_PER_SECOND);
        let is_same = |old: (&PeContext, _, _)| {
            (std::ptr::eq(old.0, pe) || old.0 == pe) && (old.1, old.2) == (seconds, period)
        };
        if !self
            .made_for
            .replace((pe, seconds, period))
            .is_some_and(is_same)
        {
            self.format(pe, seconds, period);
        }
        if self.fields.has(Field::Time) {
            for digit in self.text[self.fraction..][..FRACTION_DIGITS]
                .iter_mut()
                .rev()
            {
                *digit = b'0' + (fraction % 10) as u8;
                fraction /= 10;
            }
        }
        &self.text
    }

    /// Writing to a `Vec` cannot fail, so its results are dropped.
    #[cold]
    fn format(&mut self, pe: &PeContext, seconds: u64, period: u64) {
        let (text, fields) = (&mut self.text, self.fields);
        text.clear();
        let (pid, tid) = (pe.pid.unwrap_or(-1), pe.tid.unwrap_or(-1));
        if fields.has(Field::Comm) {
            let comm = pe.comm.as_deref().map(printable);
            _ = write!(
                text,
                "{:>16} ",
                comm.unwrap_or_else(|| format!(":{tid}").into())
            );
        }
        _ = match (fields.has(Field::Pid), fields.has(Field::Tid)) {
            (true, true) => write!(text, "{pid:7}/{tid:<7} "),
            (true, false) => write!(text, "{pid:7} "),
            (false, true) => write!(text, "{tid:7} "),
            (false, false) => Ok(()),
        };
        if fields.has(Field::Cpu) {
            _ = write!(text, "[{:03}] ", pe.cpu.unwrap_or(-1));
        }
        if fields.has(Field::Time) {
            _ = write!(text, "{seconds:5}.");
            self.fraction = text.len();
            _ = write!(text, "{:FRACTION_DIGITS$}: ", "");
        }
        if fields.has(Field::Period) {
            _ = write!(text, "{period:10} ");
        }
        if fields.has(Field::Event) {
            _ = write!(text, "{:>12}: ", self.event);
        }
    }
}
