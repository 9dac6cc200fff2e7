//! One way through the code that fits the trace so far.

use super::graph::{NodeId, SwitchId};
use super::return_stack::ReturnStack;

/// The value that a switch must have. `None` if the switch was met, but either value fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finding {
    pub switch: SwitchId,
    pub value: Option<bool>,
    /// It was met more than once, so a key may have flipped in between.
    pub is_repeated: bool,
}

/// What holds for all the paths that were merged into one.
#[derive(Clone, Default)]
pub struct Findings {
    pub switches: Vec<Finding>,
    /// They all took the same branches.
    pub branches_agree: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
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
            },
            own_calls: 0,
            branches: 0,
        }
    }

    pub fn value_of(&self, switch: SwitchId) -> Option<bool> {
        let mut findings = self.findings.switches.iter();
        findings.find(|it| it.switch == switch)?.value
    }

    pub fn assume(&mut self, switch: SwitchId, value: bool) {
        let (findings, value) = (&mut self.findings.switches, Some(value));
        match findings.iter_mut().find(|it| it.switch == switch) {
            Some(finding) => (finding.value, finding.is_repeated) = (value, true),
            None => findings.push(Finding {
                switch,
                value,
                is_repeated: false,
            }),
        }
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
            let twin = others.iter().find(|it| it.switch == finding.switch);
            finding.value = finding
                .value
                .filter(|_| twin.is_some_and(|it| it.value == finding.value));
            finding.is_repeated |= twin.is_some_and(|it| it.is_repeated);
        }
        for other in others {
            if own.iter().all(|finding| finding.switch != other.switch) {
                own.push(Finding {
                    value: None,
                    ..*other
                });
            }
        }
        self.findings.branches_agree &=
            other.findings.branches_agree && self.branches == other.branches;
        self.own_calls = self.own_calls.min(other.own_calls);
        self.returns.intersect(&other.returns);
    }
}

pub fn merge_those_that_met(paths: &mut Vec<Path>) {
    for index in (1..paths.len()).rev() {
        let (earlier, later) = paths.split_at_mut(index);
        let path = &later[0];
        let is_twin = |it: &&mut Path| it.place == path.place && it.returns == path.returns;
        if let Some(twin) = earlier.iter_mut().find(is_twin) {
            twin.merge(path);
            paths.swap_remove(index);
        }
    }
}
