//! Follows each thread through its slice parts, to find the scope in which each passage starts.

use super::legs::RowLegs;
use super::paths::Paths;
use super::scope::{Scope, scope};
use super::summarise::{SlicePart, Summary};
use super::timeline::{Slice, Timeline};
use crate::error::Result;
use crate::parallel;
use crate::synth::spool::Spool;
use crate::synth::stacks::{Follower, Frame, Hole, Observer, Part, Passage, Row, Steps, Thread};

pub struct Join<'a> {
    pub legs: &'a RowLegs<'a>,
    pub timeline: &'a Timeline,
    pub spool: &'a Spool,
    pub paths: &'a Paths,
    /// The recorder was given an address filter.
    pub is_filtered: bool,
}

/// A slice part, with the number of its row group and its own among that one's.
type Numbered<'a> = ((usize, usize), &'a SlicePart);

impl Join<'_> {
    /// For each row group, the scope in which each of its passages starts.
    pub fn passage_starts(&self, groups: &[Summary], threads: usize) -> Result<Vec<Vec<Scope>>> {
        let mut parts: Vec<Numbered<'_>> = Vec::new();
        for (group, summary) in groups.iter().enumerate() {
            let numbers = (0..).map(|index| (group, index));
            parts.extend(numbers.zip(&summary.parts));
        }
        let thread = |(_, part): &Numbered<'_>| (self.slice(part).pid, self.slice(part).tid);
        parts.sort_by_key(|it| (thread(it), self.slice(it.1).thread_order, it.1.seqs.start));
        let by_thread = Vec::from_iter(parts.chunk_by(|a, b| thread(a) == thread(b)));

        let mut found = Vec::with_capacity(parts.len());
        for starts in parallel::map(&by_thread, threads, |parts| self.follow(parts)) {
            found.extend(starts?);
        }
        let mut found = Vec::from_iter(parts.iter().map(|(number, _)| *number).zip(found));
        found.sort_unstable_by_key(|(number, _)| *number);
        let mut starts = vec![Vec::new(); groups.len()];
        for ((group, _), scopes) in found {
            starts[group].extend(scopes);
        }
        Ok(starts)
    }

    /// Gives the scopes of each of one thread's parts.
    fn follow(&self, parts: &[Numbered<'_>]) -> Result<Vec<Vec<Scope>>> {
        let Slice { pid, tid, .. } = *self.slice(parts[0].1);
        let previous = [None]
            .into_iter()
            .chain(parts.iter().map(|(_, part)| Some(*part)));
        let thread = Thread {
            code: self.legs,
            functions: &self.legs.program.functions,
            spool: self.spool,
            pid,
            tid,
            last_hole: Hole::None,
            // The tables do not say which system call made a thread, so its root is unknown.
            is_new: false,
            is_filtered: self.is_filtered,
            parts: (parts.iter().zip(previous))
                .map(|((_, part), previous)| self.part(part, previous))
                .collect(),
        };
        let scopes = Scopes {
            join: self,
            frames: Vec::new(),
            starts: Vec::new(),
        };
        let mut steps = Steps::default();
        let mut follower = Follower::new(&thread, None, &mut steps, scopes);
        let mut starts = Vec::new();
        while follower.next_part()?.is_some() {
            starts.push(std::mem::take(&mut follower.observer().starts));
        }
        Ok(starts)
    }

    fn part(&self, part: &SlicePart, previous: Option<&SlicePart>) -> Part<'static> {
        let Slice { stream, tid, .. } = *self.slice(part);
        let after_previous = previous.map(|previous| match self.slice(previous).stream {
            // Every CPU has an idle thread 0, and unknown threads on two CPUs are not the same.
            earlier if earlier != stream && tid.is_none_or(|tid| tid == 0) => Hole::Lost,
            earlier => self.timeline.hole_before(earlier, previous.seqs.end),
        });
        let before = self.timeline.hole_before(stream, part.seqs.start);
        Part {
            hole: after_previous.unwrap_or_default().max(before),
            summary: part.passages.clone(),
            ..Part::default()
        }
    }

    fn slice(&self, part: &SlicePart) -> &Slice {
        &self.timeline.slices[part.slice]
    }
}

struct Scopes<'a> {
    join: &'a Join<'a>,
    frames: Vec<Scope>,
    starts: Vec<Scope>,
}

impl Scopes<'_> {
    fn top(&self) -> Scope {
        self.frames.last().copied().flatten()
    }
}

impl Observer for Scopes<'_> {
    fn count(&mut self, _passage: &Passage<'_>) {
        self.starts.push(self.top());
    }

    fn enter(&mut self, frame: &Frame, _counted: bool, _row: &Row) {
        let Join { legs, paths, .. } = self.join;
        self.frames
            .push(scope(self.top(), frame, legs.program, paths));
    }

    fn leave(&mut self, _seen: bool, _row: &Row) {
        self.frames.pop();
    }
}
