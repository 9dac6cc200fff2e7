//! Finds every path through the code that fits a window, and what all of them agree on.
//!
//! All paths take each atom together. One forks at a site whose switch it has no value for, and
//! dies where the atom or the window's end contradicts it. Paths that meet again are merged, so
//! the work is linear in the window's length.

use super::graph::{Graph, NodeId, Stop, SwitchId};
use super::return_stack::ReturnStack;
use super::window::{End, Window};
use crate::binary::Switch;

/// With more paths than this, a window proves nothing further.
const MAX_PATHS: usize = 64;

/// The value that a window proves a switch to have. `None` if the switch was met, but either fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finding {
    pub switch: SwitchId,
    pub value: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    At(NodeId),
    /// After a taken indirect branch. A call's `link` is pushed once its target is known.
    AwaitingTarget {
        link: Option<NodeId>,
    },
    /// In code that cannot be read, where any trace fits.
    Lost,
}

#[derive(Clone)]
struct Path {
    place: Place,
    returns: ReturnStack,
    findings: Vec<Finding>,
}

impl Path {
    fn value_of(&self, switch: SwitchId) -> Option<bool> {
        self.findings.iter().find(|it| it.switch == switch)?.value
    }

    fn assume(&mut self, switch: SwitchId, value: bool) {
        let value = Some(value);
        match self.findings.iter_mut().find(|it| it.switch == switch) {
            Some(finding) => finding.value = value,
            None => self.findings.push(Finding { switch, value }),
        }
    }

    /// Keeps what holds whichever of the two was run.
    fn merge(&mut self, other: &Self) {
        for own in &mut self.findings {
            own.value = own.value.filter(|_| other.findings.contains(own));
        }
        for &Finding { switch, .. } in &other.findings {
            if self.findings.iter().all(|own| own.switch != switch) {
                let value = None;
                self.findings.push(Finding { switch, value });
            }
        }
        self.returns.intersect(&other.returns);
    }

    fn lose(&mut self) {
        (self.place, self.returns) = (Place::Lost, ReturnStack::default());
    }
}

/// Values of switches that other windows have proved.
pub trait Known: Fn(Switch) -> Option<bool> {}

impl<F: Fn(Switch) -> Option<bool>> Known for F {}

pub struct PathFinder<'a> {
    pub graph: Graph<'a>,
    /// As it is before the next window; `None` if the trace unit uses none.
    pub returns: Option<ReturnStack>,
    paths: Vec<Path>,
    forks: Vec<Path>,
}

impl<'a> PathFinder<'a> {
    pub fn new(graph: Graph<'a>, has_return_stack: bool) -> Self {
        Self {
            graph,
            returns: has_return_stack.then(ReturnStack::default),
            paths: Vec::new(),
            forks: Vec::new(),
        }
    }

    /// Empty also if no path fits.
    pub fn findings(&mut self, window: &Window, known: &impl Known) -> Vec<Finding> {
        let mut paths = std::mem::take(&mut self.paths);
        paths.push(Path {
            place: Place::At(self.graph.start(window.start)),
            returns: self.returns.unwrap_or_default(),
            findings: Vec::new(),
        });
        for taken in window.atoms.iter() {
            self.advance(&mut paths, |this, path| this.take_atom(path, taken, known));
            if paths.len() > 1 {
                merge_those_that_met(&mut paths);
            }
        }
        self.advance(&mut paths, |this, path| this.end(path, window.end, known));
        let merged = paths.drain(..).reduce(|mut merged, other| {
            merged.merge(&other);
            merged
        });
        self.paths = paths;
        let (returns, findings) = merged
            .map(|it| (it.returns, it.findings))
            .unwrap_or_default();
        self.returns = self.returns.and(Some(returns));
        findings
    }

    /// Keeps the paths that survive `step`, which their forks take too.
    #[inline]
    fn advance(&mut self, paths: &mut Vec<Path>, step: impl Fn(&mut Self, &mut Path) -> bool) {
        let mut index = 0;
        while index < paths.len() {
            if paths.len() > MAX_PATHS {
                paths[index].lose();
            }
            if step(self, &mut paths[index]) {
                index += 1;
            } else {
                paths.swap_remove(index);
            }
            if !self.forks.is_empty() {
                paths.append(&mut self.forks);
            }
        }
    }

    #[inline]
    fn take_atom(&mut self, path: &mut Path, taken: bool, known: &impl Known) -> bool {
        loop {
            let id = match path.place {
                Place::At(id) => id,
                Place::AwaitingTarget { link } => match self.pop_target(path, link) {
                    true => continue,
                    false => return false,
                },
                Place::Lost => return true,
            };
            match self.graph.node(id).stop {
                Stop::Site { switch, .. } => {
                    self.enter_site(path, id, switch, known);
                    continue;
                }
                Stop::Unknown => path.lose(),
                Stop::Direct { can_pass, .. } if !taken && !can_pass => return false,
                Stop::Indirect { .. } if !taken => return false,
                Stop::Indirect { is_call } => {
                    let link = self.link(id, is_call);
                    path.place = Place::AwaitingTarget { link };
                }
                Stop::Direct { is_call, .. } => {
                    if let Some(link) = self.link(id, is_call && taken) {
                        path.returns.push(link);
                    }
                    path.place = Place::At(self.graph.next(id, taken));
                }
                Stop::Other => path.place = Place::At(self.graph.next(id, false)),
            }
            return true;
        }
    }

    fn end(&mut self, path: &mut Path, end: End, known: &impl Known) -> bool {
        match (end, path.place) {
            (End::Open, _) => path.lose(),
            (End::Address(address), Place::At(id)) => return self.graph.node(id).start == address,
            (End::Address(_), Place::AwaitingTarget { link: Some(link) }) => {
                path.returns.push(link)
            }
            (End::Address(_), _) => {}
            (End::Exception(goal), _) => return self.run_until(path, goal, false, known),
            (End::SourceAddress(goal), _) => return self.run_until(path, goal, true, known),
        }
        true
    }

    fn run_until(
        &mut self,
        path: &mut Path,
        goal: u64,
        passes_branches: bool,
        known: &impl Known,
    ) -> bool {
        loop {
            let id = match path.place {
                Place::At(id) => id,
                Place::AwaitingTarget { link } => match self.pop_target(path, link) {
                    true => continue,
                    false => return false,
                },
                Place::Lost => return true,
            };
            let node = *self.graph.node(id);
            if goal <= node.last {
                return node.start <= goal;
            }
            match node.stop {
                Stop::Site { switch, .. } => self.enter_site(path, id, switch, known),
                Stop::Unknown => path.lose(),
                Stop::Direct { can_pass, .. } if !(can_pass && passes_branches) => return false,
                Stop::Indirect { .. } => return false,
                Stop::Direct { .. } | Stop::Other => {
                    path.place = Place::At(self.graph.next(id, false));
                }
            }
        }
    }

    /// Takes the form that the path has a value for, or else one form while a fork takes the other.
    fn enter_site(&mut self, path: &mut Path, id: NodeId, switch: SwitchId, known: &impl Known) {
        let value = known(self.graph.switches[switch as usize]).or_else(|| path.value_of(switch));
        if value.is_none() {
            let mut fork = path.clone();
            fork.assume(switch, true);
            fork.place = Place::At(self.graph.next(id, true));
            self.forks.push(fork);
            path.assume(switch, false);
        }
        path.place = Place::At(self.graph.next(id, value.unwrap_or(false)));
    }

    /// What a waypoint pushes on the return stack.
    #[inline]
    fn link(&mut self, id: NodeId, is_call: bool) -> Option<NodeId> {
        (is_call && self.returns.is_some()).then(|| self.graph.next(id, false))
    }

    /// An indirect branch that no address follows went to the top of the return stack.
    fn pop_target(&self, path: &mut Path, link: Option<NodeId>) -> bool {
        match path.returns.pop() {
            Some(target) => path.place = Place::At(target),
            None if path.returns.is_complete || self.returns.is_none() => return false,
            None => path.lose(),
        }
        link.into_iter().for_each(|link| path.returns.push(link));
        true
    }
}

fn merge_those_that_met(paths: &mut Vec<Path>) {
    for index in (1..paths.len()).rev() {
        let (earlier, [path, ..]) = paths.split_at_mut(index) else {
            continue;
        };
        let is_twin = |it: &&mut Path| it.place == path.place && it.returns == path.returns;
        if let Some(twin) = earlier.iter_mut().find(is_twin) {
            twin.merge(path);
            paths.swap_remove(index);
        }
    }
}
