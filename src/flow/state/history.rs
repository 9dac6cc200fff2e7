//! Two facts about all of a source's trace so far, which no A-sync restates.
//!
//! They matter only beside an `exec`. So a segment notes whether it asked for them, and a wrong
//! guess of them costs nothing if it did not.

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Past {
    pub had_gap: bool,
    /// Code of a process ran.
    pub ran_process: bool,
}

impl Past {
    pub fn then(self, later: Self) -> Self {
        Self {
            had_gap: self.had_gap || later.had_gap,
            ran_process: self.ran_process || later.ran_process,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct History {
    /// Before this segment.
    pub earlier: Past,
    /// In this segment.
    pub own: Past,
    pub asked_earlier: bool,
}

impl History {
    pub fn after(earlier: Past) -> Self {
        Self {
            earlier,
            ..Self::default()
        }
    }

    pub(super) fn ask(&mut self, fact: fn(Past) -> bool) -> bool {
        self.asked_earlier |= !fact(self.own);
        fact(self.earlier.then(self.own))
    }
}
