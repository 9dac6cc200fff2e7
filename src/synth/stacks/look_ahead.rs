//! Reads on in a thread's summaries, to learn from its later returns what its stack holds now.

use super::frame::{Cause, Entry, Frame, NOWHERE, Stop, chain_base, is_near};
use super::function::FunctionId;
use super::rules::Rules;
use super::step::{Legs, Move, Steps, Target};
use super::summary::{Event, Passage};
use super::thread::{Hole, Thread};
use crate::synth::spool::Numbers;

/// These bound how often one passage is read, since nothing else that needs a look ahead is read
/// past. A cut is where trace stops and goes on at the next instruction.
const MAX_RETURNS: usize = 64;
const MAX_CUTS: usize = 4;

/// The rest of a thread's passages.
#[derive(Clone, Copy, Default)]
pub struct Cursor<'a> {
    pub summary: Numbers<'a>,
    pub next_part: usize,
}

/// What the thread does next with the frames that it has now.
pub struct Future {
    /// Where each of them returns to, innermost first.
    pub returns: Vec<Target>,
    pub horizon: Horizon,
}

/// What ends the view.
#[derive(Clone, Copy)]
pub enum Horizon {
    /// A return from an exception that was taken earlier.
    ExceptionReturn(Target),
    /// A return to where no call was made, as a signal handler's is, or an unwinder's.
    Trampoline,
    /// A return to code that is not at hand.
    HiddenReturn,
    /// A return to code outside an address filter, or a call from there.
    Filter,
    /// Trace is lost or paused.
    Pause,
    Other,
}

impl Future {
    /// The thread is in `function`, with trace on.
    pub fn of(
        function: FunctionId,
        thread: &Thread<'_, impl Legs>,
        cursor: Cursor<'_>,
        steps: &mut Steps,
    ) -> Self {
        let mut returns = Vec::new();
        let horizon = read_on(function, thread, cursor, steps, &mut returns);
        Self {
            returns,
            horizon: horizon.unwrap_or(Horizon::Other),
        }
    }

    /// How many of the later returns confirm that the stack is `frames`. `None` if one refutes it.
    pub fn confirms(&self, frames: &[Frame]) -> Option<usize> {
        self.confirms_from(0, frames)
    }

    /// Whether that many confirmations take in the return from an exception.
    pub fn ends_exception(&self, confirmed: usize) -> bool {
        confirmed > self.returns.len()
    }

    /// As `confirms`, for the stack that is left after the `first` returns.
    pub fn confirms_from(&self, first: usize, mut frames: &[Frame]) -> Option<usize> {
        let returns = &self.returns[first..];
        for (confirmed, target) in returns.iter().enumerate() {
            let base = chain_base(frames)?;
            let frame = &frames[base];
            match frame.entry {
                Entry::Call if frame.returns_to == target.address => frames = &frames[..base],
                Entry::Call | Entry::Start | Entry::Coroutine => return None,
                _ => return Some(confirmed),
            }
        }
        let confirmed = returns.len();
        let Horizon::ExceptionReturn(target) = self.horizon else {
            return Some(confirmed);
        };
        let ends_search = |frame: &Frame| frame.entry == Entry::Exception || frame.entry.is_root();
        let index = frames.iter().rposition(ends_search)?;
        if frames[index].entry.is_root() {
            Some(confirmed)
        } else if is_near(frames[index].returns_to, target.address) {
            Some(confirmed + 1)
        } else {
            // Signals and `exec` send it elsewhere.
            let is_sigreturn = frames[index - 1].entry == Entry::SignalReturn;
            (target.is_entry || target.is_start || is_sigreturn).then_some(confirmed)
        }
    }
}

fn read_on<'a>(
    function: FunctionId,
    thread: &Thread<'a, impl Legs>,
    mut cursor: Cursor<'a>,
    steps: &mut Steps,
    returns: &mut Vec<Target>,
) -> Option<Horizon> {
    let Thread {
        code, functions, ..
    } = *thread;
    let root = |function| Frame::new(function, Entry::Root, NOWHERE);
    let mut frames = vec![root(function)];
    let (mut stop, mut undecoded, mut next) = (None, false, NOWHERE);
    let mut cuts = 0;
    while returns.len() < MAX_RETURNS {
        let Some(passage) = Passage::read(&mut cursor.summary) else {
            let part = thread.parts.get(cursor.next_part)?;
            if part.hole == Hole::Lost {
                return Some(Horizon::Pause);
            }
            undecoded |= part.hole == Hole::Undecoded;
            cursor.summary = thread.spool.read(part.summary.clone()).ok()?;
            cursor.next_part += 1;
            continue;
        };
        frames.extend(passage.frames());
        (stop, undecoded) = (
            passage.ending.stop.or(stop),
            undecoded | passage.ending.undecoded,
        );
        let leg = match passage.ending.event {
            Event::Step(leg) => leg,
            Event::Lost => return Some(Horizon::Pause),
            Event::Enter(leg) if stop.is_some() || code.first_address(leg) != next => return None,
            Event::Enter(_) => continue,
            Event::Leave(leg) => {
                next = code.next_address(leg);
                continue;
            }
            Event::RunOn(function) => {
                frames.push(Frame::tail(function));
                continue;
            }
        };
        let step = steps.get(leg, code, functions);
        let rules = Rules {
            functions,
            frames: &frames,
        };
        if let Some(plan) = rules.plan(step.action, stop) {
            frames.truncate(plan.keep);
            frames.extend(plan.push);
            (stop, undecoded) = (plan.stop(&step), false);
            continue;
        }
        match step.action {
            Move::Return(target) if chain_base(&frames) == Some(0) => {
                let target = match target {
                    Some(target) if target.is_hidden => return Some(Horizon::HiddenReturn),
                    Some(target) if !target.follows_call => return Some(Horizon::Trampoline),
                    Some(target) => target,
                    None => return Some(Horizon::Filter),
                };
                returns.push(target);
                if step.stop.is_some() {
                    return None;
                }
                frames.clear();
                frames.push(root(target.function));
            }
            Move::ExceptionReturn(Some(target)) if rules.innermost_exception().is_none() => {
                return Some(Horizon::ExceptionReturn(target));
            }
            Move::Begin(target) if stop?.next == target.address && cuts < MAX_CUTS => {
                (stop, cuts) = (None, cuts + 1);
            }
            Move::Begin(target) if !undecoded => return explain(stop?, target),
            _ => return None,
        }
    }
    None
}

/// Why trace begins at `target`, with no gap before it.
fn explain(stop: Stop, target: Target) -> Option<Horizon> {
    match stop.cause {
        _ if stop.next == target.address || target.function.is_kernel() => None,
        Cause::Exception if target.is_entry => None,
        Cause::Exit if target.is_entry => Some(Horizon::Filter),
        _ => Some(Horizon::Pause),
    }
}
