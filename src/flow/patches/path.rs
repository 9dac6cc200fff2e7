//! One way through the code that fits the trace so far.

use super::graph::{NodeId, Site, SwitchId};
use super::return_stack::ReturnStack;
use super::timeline::{Proofs, Span};
use crate::lookup::Lookup;

/// What some paths through a window say of a switch that they met. The arrays are for off and on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finding {
    pub switch: SwitchId,
    pub is_key: bool,
    /// Every path passed some site in this form.
    proved: [bool; 2],
    /// Some path did.
    possible: [bool; 2],
    /// Every path passed a site in another form than a copy of memory has.
    pub has_flipped: bool,
}

/// What holds for all the paths that were merged into one.
#[derive(Clone, Default)]
pub struct Findings {
    pub switches: Vec<Finding>,
    /// They all took the same branches.
    pub branches_agree: bool,
    /// None of them is the path through a copy of memory.
    pub differs_from_memory: bool,
}

impl Finding {
    #[inline]
    pub fn value(&self) -> Option<bool> {
        let [off, on] = self.proved;
        (off != on).then_some(on)
    }

    /// Whether the window leaves the form of some site open.
    #[inline]
    pub fn is_in_doubt(&self) -> bool {
        self.value().is_none() || self.is_key && self.possible != self.proved
    }

    /// If the key may have flipped within the window, its proof holds up to the window's edges.
    #[inline]
    pub fn proofs(&self, span: Span) -> Option<Proofs> {
        (self.proved != [false; 2]).then(|| Proofs {
            value: self.value(),
            span: match self.is_in_doubt() {
                true => span.reversed(),
                false => span,
            },
        })
    }

    /// Some path may have passed more sites than were seen.
    pub fn allow_both(&mut self) {
        self.possible = [true; 2];
    }

    /// `other` is `None` for paths that did not meet the switch.
    fn merge(&mut self, other: Option<&Self>) {
        for form in 0..2 {
            self.proved[form] &= other.is_some_and(|it| it.proved[form]);
            self.possible[form] |= other.is_some_and(|it| it.possible[form]);
        }
        self.has_flipped &= other.is_some_and(|it| it.has_flipped);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    At(NodeId),
    /// After a taken indirect branch. A call's `link` is pushed once its target is known.
    AwaitingTarget {
        link: Option<NodeId>,
        is_return: bool,
    },
    /// In code that cannot be read, where any trace fits.
    Lost,
}

#[derive(Clone)]
pub struct Path {
    pub place: Place,
    pub returns: ReturnStack,
    pub findings: Findings,
    /// How many of `returns` it has pushed itself. Older ones may never be returned to.
    own_calls: u32,
    /// A hash of the addresses of its taken branches.
    branches: u64,
}

impl Path {
    pub fn new(start: NodeId, returns: ReturnStack) -> Self {
        Self {
            place: Place::At(start),
            returns,
            findings: Findings {
                switches: Vec::new(),
                branches_agree: true,
                differs_from_memory: false,
            },
            own_calls: 0,
            branches: 0,
        }
    }

    pub fn value_of(&self, switch: SwitchId) -> Option<bool> {
        let mut findings = self.findings.switches.iter();
        findings.find(|it| it.switch == switch)?.value()
    }

    pub fn assume(&mut self, site: &Site, value: bool) {
        let findings = &mut self.findings.switches;
        let index = findings.iter().position(|it| it.switch == site.switch);
        let index = index.unwrap_or_else(|| {
            findings.push(Finding {
                switch: site.switch,
                is_key: site.is_key,
                proved: [false; 2],
                possible: [false; 2],
                has_flipped: false,
            });
            findings.len() - 1
        });
        let (finding, form) = (&mut findings[index], usize::from(value));
        (finding.proved[form], finding.possible[form]) = (true, true);
        finding.has_flipped |= site.in_memory == Some(!value);
        self.findings.differs_from_memory |= finding.has_flipped;
    }

    #[inline]
    pub fn take_branch(&mut self, address: u64) {
        const ODD_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
        self.branches = (self.branches.rotate_left(26) ^ address).wrapping_mul(ODD_MULTIPLIER);
    }

    pub fn push(&mut self, link: NodeId) {
        self.returns.push(link);
        self.own_calls += 1;
    }

    pub fn pop(&mut self) -> Option<NodeId> {
        self.own_calls = self.own_calls.saturating_sub(1);
        self.returns.pop()
    }

    /// An indirect branch that no address follows went to the top of the return stack.
    pub fn pop_target(&mut self, link: Option<NodeId>) -> Option<NodeId> {
        let target = self.pop();
        match target {
            Some(target) => {
                self.place = Place::At(target);
                link.into_iter().for_each(|link| self.push(link));
            }
            // No kernel calls a return address.
            None if self.returns.is_complete || link.is_some() => {}
            None => self.lose(),
        }
        target
    }

    pub fn has_returned(&self) -> bool {
        matches!(
            self.place,
            Place::AwaitingTarget {
                is_return: true,
                ..
            }
        )
    }

    /// Where it must go on, if it has just returned from one of its own calls.
    pub fn expected_target(&self) -> Option<NodeId> {
        self.returns
            .top()
            .filter(|_| self.has_returned() && self.own_calls > 0)
    }

    pub fn lose(&mut self) {
        (self.place, self.returns) = (Place::Lost, ReturnStack::default());
    }

    /// Keeps what holds whichever of the two was run.
    pub fn merge(&mut self, other: &Self) {
        let (own, others) = (&mut self.findings.switches, &other.findings.switches);
        for finding in own.iter_mut() {
            finding.merge(others.iter().find(|it| it.switch == finding.switch));
        }
        for &(mut other) in others {
            if own.iter().all(|finding| finding.switch != other.switch) {
                other.merge(None);
                own.push(other);
            }
        }
        self.findings.differs_from_memory &= other.findings.differs_from_memory;
        self.findings.branches_agree &=
            other.findings.branches_agree && self.branches == other.branches;
        self.own_calls = self.own_calls.min(other.own_calls);
    }
}

/// With a return stack there can be hundreds, so their `hashes` are compared first. That gains 14%
/// on such a trace of a server.
pub fn merge_those_that_met(paths: &mut Vec<Path>, hashes: &mut Vec<u32>) {
    let hash = |path: &Path| Lookup::hash(&(path.place, &path.returns));
    hashes.clear();
    hashes.extend(paths.iter().map(hash));
    let has_equal_hash = |&index: &usize| hashes[..index].contains(&hashes[index]);
    for index in (1..paths.len()).rev().filter(has_equal_hash) {
        let (earlier, later) = paths.split_at_mut(index);
        let path = &later[0];
        let is_twin = |(hash, it): &(&u32, &mut Path)| {
            **hash == hashes[index] && it.place == path.place && it.returns == path.returns
        };
        if let Some((_, twin)) = hashes.iter().zip(earlier).find(is_twin) {
            twin.merge(path);
            paths.swap_remove(index);
        }
    }
}
