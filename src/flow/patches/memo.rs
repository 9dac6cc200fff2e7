//! Remembers what windows have shown, since most have been seen before.

use rustc_hash::FxHashMap;

use super::path::Finding;
use super::paths::PathFinder;
use super::window::{End, Window};

/// How many windows' findings one thread remembers.
const MAX_REMEMBERED: usize = 1 << 18;

pub struct Memo<'a> {
    pub paths: PathFinder<'a>,
    verdicts: FxHashMap<Key, Verdict>,
    findings: Vec<Finding>,
}

/// A window's start, atoms and end.
type Key = (u64, u64, End);

/// What a window shows with every switch free.
#[derive(Clone, Copy)]
pub struct Verdict {
    /// In `Memo::findings`.
    first: u32,
    end: u32,
    pub has_doubts: bool,
    pub is_unexamined: bool,
    /// Some key has flipped since memory was copied, and it is one of those in doubt.
    pub suspects_keys: bool,
}

impl<'a> Memo<'a> {
    pub fn new(paths: PathFinder<'a>) -> Self {
        Self {
            paths,
            verdicts: FxHashMap::default(),
            findings: Vec::new(),
        }
    }

    /// It is valid until the next call.
    #[inline]
    pub fn verdict(&mut self, window: &Window) -> Verdict {
        // With a return stack, a window's meaning depends on those before it.
        let atoms = (window.atoms.as_word()).filter(|_| !self.paths.has_return_stack);
        let key = atoms.map(|atoms| (window.start, atoms, window.end));
        match key.and_then(|key| self.verdicts.get(&key)) {
            Some(&verdict) => verdict,
            None => self.find(window, key),
        }
    }

    #[inline]
    pub fn findings(&self, verdict: Verdict) -> &[Finding] {
        &self.findings[verdict.first as usize..verdict.end as usize]
    }

    #[inline(never)]
    fn find(&mut self, window: &Window, key: Option<Key>) -> Verdict {
        if self.verdicts.len().max(self.findings.len()) >= MAX_REMEMBERED {
            self.verdicts.clear();
            self.findings.clear();
        }
        let (first, found) = (self.findings.len() as u32, self.paths.findings(window));
        self.findings.extend(&found.switches);
        let verdict = Verdict {
            first,
            end: self.findings.len() as u32,
            has_doubts: found.switches.iter().any(Finding::is_in_doubt),
            is_unexamined: self.paths.has_given_up,
            suspects_keys: found.differs_from_memory
                && !found.switches.iter().any(|it| it.has_flipped),
        };
        self.verdicts.extend(key.map(|key| (key, verdict)));
        verdict
    }
}
