//! Finds the frame in which a thread turns up, when no ordinary rule says how it got there.

use super::frame::{Entry, Frame, NOWHERE, chain_base, is_near};
use super::function::Functions;
use super::look_ahead::Future;
use super::step::Target;

/// The frames that one search looks at, among the thread's own and again among the parked ones.
const MAX_SEARCHED: usize = 4096;

/// The frames that the thread has switched away from, oldest first. Equal lists are kept once,
/// with their number.
#[derive(Default)]
pub struct Parked {
    lists: Vec<(Vec<Frame>, u64)>,
    frames: usize,
}

impl Parked {
    /// Says whether there was room without dropping others.
    pub fn park(&mut self, frames: &[Frame]) -> bool {
        if let Some((_, copies)) = self.lists.iter_mut().find(|(known, _)| known == frames) {
            *copies += 1;
            return true;
        }
        let has_room = self.frames <= MAX_SEARCHED;
        while self.frames > MAX_SEARCHED {
            // The scheduler's own stack is the oldest, and the one most worth keeping.
            let oldest =
                (self.lists.iter()).position(|(frames, _)| frames[0].entry != Entry::Start);
            self.frames -= self.lists.remove(oldest.unwrap_or(0)).0.len();
        }
        self.frames += frames.len();
        self.lists
            .extend((!frames.is_empty()).then(|| (frames.to_vec(), 1)));
        has_room
    }

    /// Removes one copy.
    pub fn remove(&mut self, index: usize) {
        self.lists[index].1 -= 1;
        if self.lists[index].1 == 0 {
            self.frames -= self.lists.remove(index).0.len();
        }
    }
}

/// Which frames a search may find.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The return address that a waiting stack is waiting for.
    Awaited,
    /// Any frame's return address.
    ReturnAddresses,
    /// Also any place in a frame's function, as for `longjmp` and landing pads.
    Functions,
}

/// Frames that the thread may have.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    /// The index of the list that they begin, if that is parked and not the thread's own.
    parked: Option<usize>,
    list: &'a [Frame],
    frames: &'a [Frame],
    fit: Fit,
}

/// How a target fits a frame. A closer fit rules out the looser ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// It lies in the frame's function.
    Function,
    /// The next frame of the list returns there.
    ReturnAddress,
    /// And that is the top one, as when a coroutine goes on where it switched away.
    TopReturnAddress,
}

pub enum Found {
    /// That many of the thread's own frames.
    Own(usize),
    /// These frames, of the parked list with that index.
    Parked(usize, Vec<Frame>),
    /// Only the top of the stack is sure.
    Top(Vec<Frame>),
}

pub struct Search<'a> {
    pub functions: &'a Functions,
    /// Those of the waiting stacks and the running one.
    pub frames: &'a [Frame],
    pub parked: &'a Parked,
    /// The thread has no other frames, so if only one fits it is the right one.
    pub knows_all_frames: bool,
    pub target: Target,
}

impl<'a> Search<'a> {
    /// Innermost and newest first.
    pub fn candidates(&self, reach: Reach) -> Vec<Candidate<'a>> {
        let mut candidates = Vec::new();
        self.add_candidates(None, self.frames, reach, &mut candidates);
        if reach != Reach::Awaited {
            for (index, (frames, _)) in self.parked.lists.iter().enumerate().rev() {
                self.add_candidates(Some(index), frames, reach, &mut candidates);
            }
        }
        candidates
    }

    /// Drops the candidates that the future refutes, and gives what the rest agree on. If the
    /// thread got here `by_returning`, a return address is that of the innermost frame that has it.
    pub fn choose(
        &self,
        mut candidates: Vec<Candidate<'_>>,
        future: &Future,
        by_returning: bool,
    ) -> Option<Found> {
        candidates.retain(|candidate| future.confirms(candidate.frames).is_some());
        let fit = candidates.iter().map(|candidate| candidate.fit).max()?;
        let returns = |candidate: &&Candidate<'_>| {
            candidate.parked.is_none() && candidate.fit > Fit::Function
        };
        if let Some(innermost) = candidates.iter().find(returns).filter(|_| by_returning) {
            return Some(Found::Own(innermost.frames.len()));
        }
        // A return past an unknown root leaves frames that were parked at any depth.
        candidates.retain(|candidate| {
            candidate.fit == fit || by_returning && candidate.fit > Fit::Function
        });
        let first @ Candidate { parked, frames, .. } = candidates[0];
        let common = |other: &Candidate<'_>| {
            let pairs = frames.iter().rev().zip(other.frames.iter().rev());
            pairs.take_while(|(a, b)| a == b).count()
        };
        let agreed = candidates[1..]
            .iter()
            .map(common)
            .min()
            .unwrap_or(frames.len());
        let sure = agreed.min(self.proven_frames(&first, future));
        // Only then is it known which list the thread has taken up.
        let is_only =
            |other: &Candidate<'_>| (other.list, other.frames.len()) == (first.list, sure);
        let is_whole = candidates.iter().all(is_only);
        Some(match parked {
            None if is_whole => Found::Own(sure),
            Some(index) if is_whole => Found::Parked(index, frames.to_vec()),
            _ => {
                let mut top = frames[frames.len() - sure..].to_vec();
                if let Some(first) = top.first_mut().filter(|first| !first.entry.is_root()) {
                    *first = Frame::new(first.function, Entry::Root, NOWHERE);
                }
                Found::Top(top)
            }
        })
    }

    /// Below an unknown root, or in a coroutine that was never seen, another frame may fit as well.
    /// Then only those are proven that the later returns lead through.
    fn proven_frames(&self, candidate: &Candidate<'_>, future: &Future) -> usize {
        let Candidate {
            parked,
            frames,
            fit,
            ..
        } = *candidate;
        let unwinds_whole_stack =
            parked.is_none() && fit == Fit::Function && frames[0].entry == Entry::Start;
        if self.knows_all_frames || unwinds_whole_stack || self.target.function.is_kernel() {
            return frames.len();
        }
        let mut below = frames;
        for _ in 0..future.confirms(frames).unwrap_or(0) {
            below = &below[..chain_base(below).unwrap_or(0)];
        }
        (frames.len() - below.len() + 1).min(frames.len())
    }

    fn add_candidates(
        &self,
        parked: Option<usize>,
        list: &'a [Frame],
        reach: Reach,
        candidates: &mut Vec<Candidate<'a>>,
    ) {
        let target = self.target;
        let lands = reach == Reach::Functions
            && (!target.is_entry || target.function.is_part())
            && self.functions.get(target.function).index.is_some();
        let mut add = |keep: usize, fit| {
            let frames = &list[..keep];
            candidates.push(Candidate {
                parked,
                list,
                frames,
                fit,
            });
        };
        let (mut frames, mut is_top) = (list, true);
        while let Some(base) =
            chain_base(frames).filter(|_| list.len() - frames.len() < MAX_SEARCHED)
        {
            let (below, chain) = frames.split_at(base);
            if let Some(index) = lands.then(|| self.frame_of_target(chain)).flatten() {
                add(base + index + 1, Fit::Function);
            }
            let (entry, returns_to) = (chain[0].entry, chain[0].returns_to);
            let returns = match entry {
                // A function's start follows a call only if that never returns.
                Entry::Call => returns_to == target.address && !target.is_entry,
                _ if target.is_entry => returns_to == target.address,
                _ => is_near(returns_to, target.address),
            };
            if returns && base > 0 && (reach != Reach::Awaited || is_top || entry.is_root()) {
                match frames.len() == list.len() {
                    true => add(base, Fit::TopReturnAddress),
                    false => add(base, Fit::ReturnAddress),
                }
            }
            (frames, is_top) = (below, entry.is_root());
        }
    }

    fn frame_of_target(&self, chain: &[Frame]) -> Option<usize> {
        let function = self.target.function;
        let is_related = |frame: &Frame| self.functions.are_related(frame.function, function);
        (chain.iter().rposition(|frame| frame.function == function))
            .or_else(|| chain.iter().rposition(is_related))
    }
}
