//! Finds every path through the code that fits a window, and what all of them agree on.
//!
//! All paths take each atom together. One forks at a site whose switch it has no value for, and
//! dies where the atom or the window's end contradicts it. Paths that meet again are merged, so
//! the work is linear in the window's length.

use super::graph::{Graph, Node, NodeId, Stop, SwitchId};
use super::path::{Findings, Path, Place, merge_those_that_met};
use super::return_stack::ReturnStack;
use super::window::{End, Window};
use crate::binary::Switch;

/// With more paths than this, a window proves nothing further.
const MAX_PATHS: usize = 64;

/// Values of switches that other windows have proved.
pub trait Known: Fn(Switch) -> Option<bool> {}

impl<F: Fn(Switch) -> Option<bool>> Known for F {}

pub struct PathFinder<'a> {
    pub graph: Graph<'a>,
    /// As it is before the next window; `None` if the trace unit uses none.
    pub returns: Option<ReturnStack>,
    /// Paths keep their calls even if the unit has no return stack.
    follows_calls: bool,
    paths: Vec<Path>,
    forks: Vec<Path>,
}

impl<'a> PathFinder<'a> {
    pub fn new(graph: Graph<'a>, has_return_stack: bool) -> Self {
        Self {
            graph,
            returns: has_return_stack.then(ReturnStack::default),
            follows_calls: false,
            paths: Vec::new(),
            forks: Vec::new(),
        }
    }

    /// With every switch free. Empty also if no path fits.
    pub fn findings(&mut self, window: &Window) -> Findings {
        let mut paths = self.begin(window, false);
        self.follow(&mut paths, window, &|_| None);
        self.conclude(paths)
    }

    /// Goes on from the first window for as long as paths differ in the calls that they have made.
    pub fn findings_of_chain(&mut self, chain: &[Window], known: &impl Known) -> Findings {
        let mut paths = self.begin(&chain[0], true);
        self.follow(&mut paths, &chain[0], known);
        for window in &chain[1..] {
            if !self.arrive(&mut paths, window.start) || paths.len() < 2 {
                break;
            }
            self.follow(&mut paths, window, known);
        }
        self.conclude(paths)
    }

    fn begin(&mut self, window: &Window, follows_calls: bool) -> Vec<Path> {
        self.follows_calls = follows_calls || self.returns.is_some();
        let mut paths = std::mem::take(&mut self.paths);
        let start = self.graph.start(window.start);
        paths.push(Path::new(start, self.returns.unwrap_or_default()));
        paths
    }

    fn follow(&mut self, paths: &mut Vec<Path>, window: &Window, known: &impl Known) {
        for taken in window.atoms.iter() {
            self.advance(paths, |this, path| this.take_atom(path, taken, known));
            if paths.len() > 1 {
                merge_those_that_met(paths);
            }
        }
        self.advance(paths, |this, path| this.end(path, window.end, known));
    }

    /// Moves the paths to the next window, but for those that the address shows to be wrong: a
    /// function returns to its call. Says whether that rule held for any.
    fn arrive(&mut self, paths: &mut Vec<Path>, address: u64) -> bool {
        let start = self.graph.start(address);
        let is_expected = |path: &Path| path.expected_target().map(|it| it == start);
        let verdict = match paths.iter().map(is_expected) {
            verdicts if verdicts.clone().any(|it| it == Some(true)) => Some(true),
            verdicts if verdicts.clone().any(|it| it.is_none()) => None,
            _ => return false,
        };
        // A path that made no return here is not refuted by another's.
        paths.retain(|path| !path.has_returned() || is_expected(path) == verdict);
        for path in paths.iter_mut() {
            if is_expected(path).is_some() {
                path.pop();
            }
            path.place = Place::At(start);
        }
        merge_those_that_met(paths);
        true
    }

    fn conclude(&mut self, mut paths: Vec<Path>) -> Findings {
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
                Place::AwaitingTarget { link, .. } => match self.pop_target(path, link) {
                    true => continue,
                    false => return false,
                },
                Place::Lost => return true,
            };
            let Node { last, stop, .. } = *self.graph.node(id);
            match stop {
                Stop::Site { switch, .. } => {
                    self.enter_site(path, id, switch, known);
                    continue;
                }
                Stop::Unknown => path.lose(),
                Stop::Direct { can_pass, .. } if !taken && !can_pass => return false,
                Stop::Indirect { .. } if !taken => return false,
                Stop::Indirect { is_call, is_return } => {
                    path.take_branch(last);
                    let link = self.link(id, is_call);
                    path.place = Place::AwaitingTarget { link, is_return };
                }
                Stop::Direct { is_call, .. } if taken => {
                    path.take_branch(last);
                    if let Some(link) = self.link(id, is_call) {
                        path.push(link);
                    }
                    path.place = Place::At(self.graph.next(id, true));
                }
                Stop::Direct { .. } | Stop::Other => {
                    path.place = Place::At(self.graph.next(id, false))
                }
            }
            return true;
        }
    }

    fn end(&mut self, path: &mut Path, end: End, known: &impl Known) -> bool {
        match (end, path.place) {
            (End::Open, _) => path.lose(),
            (End::Address(address), Place::At(id)) => return self.graph.node(id).start == address,
            (
                End::Address(_),
                Place::AwaitingTarget {
                    link: Some(link), ..
                },
            ) => path.push(link),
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
                Place::AwaitingTarget { link, .. } => match self.pop_target(path, link) {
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
        let named = self.graph.switches[switch as usize];
        let earlier = path
            .value_of(switch)
            .inspect(|&value| path.assume(switch, value));
        let mut value = known(named).or(earlier);
        if let (None, Some((other, with))) = (value, named.off_if())
            && known(other).or_else(|| path.value_of(self.graph.id_of(other))) == Some(with)
        {
            path.assume(switch, *value.insert(false));
        }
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
        (is_call && self.follows_calls).then(|| self.graph.next(id, false))
    }

    /// An indirect branch that no address follows went to the top of the return stack.
    fn pop_target(&self, path: &mut Path, link: Option<NodeId>) -> bool {
        if self.returns.is_none() {
            return false;
        }
        match path.pop() {
            Some(target) => path.place = Place::At(target),
            // No kernel calls a return address.
            None if path.returns.is_complete || link.is_some() => return false,
            None => path.lose(),
        }
        link.into_iter().for_each(|link| path.push(link));
        true
    }
}
