//! Remembers what windows have shown, since most have been seen before.
//!
//! Fetching verdicts early, and parsing no times for them, gains 3% on a server.

use super::path::Finding;
use super::paths::PathFinder;
use super::window::{End, Short, Window};
use crate::cpu::prefetch;
use crate::matching::slot;

const SET_BITS: u32 = 15;
/// With this many findings, all is forgotten.
const MAX_FINDINGS: usize = 1 << 18;

pub struct Memo<'a> {
    pub paths: PathFinder<'a>,
    /// Empty with a return stack, where a window's meaning depends on those before it.
    sets: Vec<Set>,
    findings: Vec<Finding>,
}

/// The newer first. It fills one cache line, which can be fetched before it is needed.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Set([(Short, Verdict); 2]);

/// What a window shows with every switch free.
#[derive(Clone, Copy, Default)]
pub struct Verdict {
    /// In `Memo::findings`.
    first: u32,
    /// Their number, above the three flags.
    rest: u32,
}

impl Verdict {
    const FLAG_BITS: u32 = 3;

    #[inline]
    pub fn is_empty(self) -> bool {
        self.rest == 0
    }

    #[inline]
    pub fn has_doubts(self) -> bool {
        self.rest & 1 != 0
    }

    #[inline]
    pub fn is_unexamined(self) -> bool {
        self.rest & 2 != 0
    }

    /// Some key has flipped since memory was copied, and it is one of those in doubt.
    #[inline]
    pub fn suspects_keys(self) -> bool {
        self.rest & 4 != 0
    }
}

impl<'a> Memo<'a> {
    pub fn new(paths: PathFinder<'a>) -> Self {
        Self {
            sets: vec![Set::default(); usize::from(!paths.has_return_stack) << SET_BITS],
            paths,
            findings: Vec::new(),
        }
    }

    #[inline]
    pub fn prefetch(&self, key: &Short) {
        if let Some(set) = self.sets.get(slot(key, 0, SET_BITS)) {
            prefetch(set);
        }
    }

    /// It is valid until the next call.
    #[inline]
    pub fn verdict(&mut self, window: &Window) -> Verdict {
        let (Some(atoms), End::Address(end)) = (window.atoms.as_word(), window.end) else {
            return self.find(window);
        };
        let key = [window.start, atoms, end];
        let index = slot(&key, 0, SET_BITS);
        let Some(Set(ways)) = self.sets.get(index) else {
            return self.find(window);
        };
        // Which way has it is hard to predict.
        let differs =
            |(known, _): &(Short, _)| known[0] ^ key[0] | known[1] ^ key[1] | known[2] ^ key[2];
        let way = &ways[usize::from(differs(&ways[0]) != 0)];
        if differs(way) == 0 {
            return way.1;
        }
        let verdict = self.find(window);
        let Set(ways) = &mut self.sets[index];
        *ways = [(key, verdict), ways[0]];
        verdict
    }

    #[inline]
    pub fn findings(&self, Verdict { first, rest }: Verdict) -> &[Finding] {
        &self.findings[first as usize..][..(rest >> Verdict::FLAG_BITS) as usize]
    }

    #[inline(never)]
    fn find(&mut self, window: &Window) -> Verdict {
        if self.findings.len() >= MAX_FINDINGS {
            self.sets.fill(Set::default());
            self.findings.clear();
        }
        let (first, found) = (self.findings.len() as u32, self.paths.findings(window));
        self.findings.extend(&found.switches);
        let has_doubts = found.switches.iter().any(Finding::is_in_doubt);
        let suspects_keys =
            found.differs_from_memory && !found.switches.iter().any(|it| it.has_flipped);
        let flags = u32::from(has_doubts)
            | u32::from(self.paths.has_given_up) << 1
            | u32::from(suspects_keys) << 2;
        let rest = (found.switches.len() as u32) << Verdict::FLAG_BITS | flags;
        Verdict { first, rest }
    }
}
