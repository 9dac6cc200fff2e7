//! Finds every path through the code that fits a window, and what all of them agree on.
//!
//! All paths take each atom together. One forks at a site whose switch it has no value for, and
//! dies where the atom or the window's end contradicts it. Paths that meet again are merged, so
//! the work is linear in the window's length.

use super::graph::{Graph, Node, NodeId, Site, Stop};
use super::path::{Finding, Findings, Path, Place, merge_those_that_met};
use super::return_stack::ReturnStack;
use super::window::{End, Window};
use crate::binary::Switch;

/// With more paths than this, a window proves nothing further.
const MAX_PATHS: usize = 256;

/// The values that other windows have proved for switches, throughout a window.
pub trait Known: Fn(Switch, &Window) -> Option<bool> {}

impl<F: Fn(Switch, &Window) -> Option<bool>> Known for F {}

/// The same, for the window in hand.
trait KnownHere: Fn(Switch) -> Option<bool> {}

impl<F: Fn(Switch) -> Option<bool>> KnownHere for F {}

pub struct PathFinder<'a> {
    pub graph: Graph<'a>,
    pub has_return_stack: bool,
    /// What the unit's return stack may hold after the last window, and before it.
    pub returns: Vec<ReturnStack>,
    pub returns_before: Vec<ReturnStack>,
    /// A path that a decoder can follow was lost in the last window, or its return stack was earlier.
    pub has_given_up: bool,
    /// Paths keep their calls even if the unit has no return stack.
    follows_calls: bool,
    /// The findings on keys are those of a chain's first window.
    notes_keys: bool,
    paths: Vec<Path>,
    forks: Vec<Path>,
    hashes: Vec<u32>,
}

impl<'a> PathFinder<'a> {
    pub fn new(graph: Graph<'a>, has_return_stack: bool) -> Self {
        Self {
            graph,
            has_return_stack,
            returns: Vec::new(),
            returns_before: Vec::new(),
            has_given_up: false,
            follows_calls: false,
            notes_keys: true,
            paths: Vec::new(),
            forks: Vec::new(),
            hashes: Vec::new(),
        }
    }

    pub fn empty_return_stack(&mut self) {
        self.returns.clear();
        (self.returns).extend(self.has_return_stack.then(ReturnStack::empty));
        self.has_given_up = false;
    }

    /// With every switch free. Empty also if no path fits.
    pub fn findings(&mut self, window: &Window) -> Findings {
        let mut paths = self.begin(window, false);
        self.has_given_up &= self.has_return_stack;
        self.follow(&mut paths, window, &|_| None);
        self.conclude(paths)
    }

    /// Goes on from the first window for as long as paths differ in the calls that they have made.
    pub fn findings_of_chain(&mut self, chain: &[Window], known: &impl Known) -> Findings {
        let mut paths = self.begin(&chain[0], true);
        self.has_given_up = self.returns_before.iter().any(|it| !it.is_complete);
        self.follow(&mut paths, &chain[0], &|it| known(it, &chain[0]));
        let has_given_up = self.has_given_up;
        self.notes_keys = false;
        for window in &chain[1..] {
            if !self.arrive(&mut paths, window.start) || paths.len() < 2 {
                break;
            }
            self.follow(&mut paths, window, &|it| known(it, window));
        }
        self.has_given_up = has_given_up;
        self.conclude(paths)
    }

    fn begin(&mut self, window: &Window, follows_calls: bool) -> Vec<Path> {
        (self.follows_calls, self.notes_keys) = (follows_calls || self.has_return_stack, true);
        let mut paths = std::mem::take(&mut self.paths);
        let start = self.graph.start(window.start);
        std::mem::swap(&mut self.returns, &mut self.returns_before);
        paths.extend(self.returns_before.iter().map(|&it| Path::new(start, it)));
        if paths.is_empty() {
            paths.push(Path::new(start, ReturnStack::default()));
        }
        paths
    }

    fn follow(&mut self, paths: &mut Vec<Path>, window: &Window, known: &impl KnownHere) {
        for taken in window.atoms.iter() {
            self.advance(paths, |this, path| this.take_atom(path, taken, known));
            if paths.len() > 1 {
                merge_those_that_met(paths, &mut self.hashes);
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
        merge_those_that_met(paths, &mut self.hashes);
        true
    }

    fn conclude(&mut self, mut paths: Vec<Path>) -> Findings {
        self.returns.clear();
        if self.has_return_stack {
            for path in &paths {
                if !self.returns.contains(&path.returns) {
                    self.returns.push(path.returns);
                }
            }
            (self.returns).extend(paths.is_empty().then(ReturnStack::default));
        }
        let merged = paths.drain(..).reduce(|mut merged, other| {
            merged.merge(&other);
            merged
        });
        self.paths = paths;
        let mut findings = merged.map(|it| it.findings).unwrap_or_default();
        if self.has_given_up {
            findings.switches.iter_mut().for_each(Finding::allow_both);
        }
        findings
    }

    /// Keeps the paths that survive `step`, which their forks take too.
    #[inline]
    fn advance(&mut self, paths: &mut Vec<Path>, step: impl Fn(&mut Self, &mut Path) -> bool) {
        let mut index = 0;
        while index < paths.len() {
            if paths.len() > MAX_PATHS {
                self.give_up(&mut paths[index]);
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
    fn take_atom(&mut self, path: &mut Path, taken: bool, known: &impl KnownHere) -> bool {
        while let Some(id) = self.next_node(path) {
            let Node { last, stop, .. } = *self.graph.node(id);
            match stop {
                Stop::Site(site) => {
                    self.enter_site(path, id, &site, known);
                    continue;
                }
                Stop::Unknown => path.lose(),
                Stop::Replaced => self.give_up(path),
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
        path.place == Place::Lost
    }

    fn end(&mut self, path: &mut Path, end: End, known: &impl KnownHere) -> bool {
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
        known: &impl KnownHere,
    ) -> bool {
        while let Some(id) = self.next_node(path) {
            let node = *self.graph.node(id);
            if goal <= node.last {
                return node.start <= goal;
            }
            match node.stop {
                Stop::Site(site) => self.enter_site(path, id, &site, known),
                Stop::Unknown => path.lose(),
                Stop::Replaced => self.give_up(path),
                Stop::Direct { can_pass, .. } if !(can_pass && passes_branches) => return false,
                Stop::Indirect { .. } => return false,
                Stop::Direct { .. } | Stop::Other => {
                    path.place = Place::At(self.graph.next(id, false));
                }
            }
        }
        path.place == Place::Lost
    }

    /// Takes the form that is known, or else one form while a fork takes the other.
    fn enter_site(&mut self, path: &mut Path, id: NodeId, site: &Site, known: &impl KnownHere) {
        let switch = self.graph.switches[site.switch as usize];
        if let Some(value) = known(switch).filter(|_| !site.is_witness) {
            path.place = Place::At(self.graph.next(id, value));
            return;
        }
        let value_of = |it| known(it).or_else(|| path.value_of(self.graph.known_id(it)?));
        let value = match site {
            Site { is_key: true, .. } => None,
            Site {
                is_witness: true, ..
            } => Some(true),
            _ => (path.value_of(site.switch)).or_else(|| switch.implied_by(value_of)),
        };
        if value.is_none() {
            let mut fork = path.clone();
            self.take_form(&mut fork, id, site, true);
            self.forks.push(fork);
        }
        self.take_form(path, id, site, value.unwrap_or(false));
    }

    fn take_form(&mut self, path: &mut Path, id: NodeId, site: &Site, value: bool) {
        if self.notes_keys || !site.is_key {
            path.assume(site, value);
        }
        path.place = Place::At(self.graph.next(id, value));
    }

    fn give_up(&mut self, path: &mut Path) {
        self.has_given_up = true;
        path.lose();
    }

    /// What a waypoint pushes on the return stack.
    #[inline]
    fn link(&mut self, id: NodeId, is_call: bool) -> Option<NodeId> {
        (is_call && self.follows_calls).then(|| self.graph.next(id, false))
    }

    /// Where the path goes on. `None` if it is lost, or if it needs an address and has none.
    #[inline]
    fn next_node(&self, path: &mut Path) -> Option<NodeId> {
        match path.place {
            Place::At(id) => Some(id),
            Place::AwaitingTarget { link, .. } if self.has_return_stack => path.pop_target(link),
            Place::AwaitingTarget { .. } | Place::Lost => None,
        }
    }
}
