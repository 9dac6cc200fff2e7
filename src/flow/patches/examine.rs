//! Gathers the evidence of one segment.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::doubts::{Doubt, MAX_CHAIN, MAX_CHAINED_ATOMS, Quota};
use super::evidence::{Evidence, Point, Proofs, StreamUnit};
use super::graph::{Graph, KernelCode};
use super::path::Finding;
use super::paths::PathFinder;
use super::return_stack::ReturnStack;
use super::window::{End, Window, WindowConsumer, WindowCutter, is_in_kernel};
use crate::coresight::{Config, Decoder, Protocol, Waypoints};
use crate::flow::segment::{self, Excerpt, Item, Segment, Start};
use crate::recording::Recording;

/// How many windows' findings one thread remembers.
const MAX_REMEMBERED: usize = 1 << 18;
/// How far past a cut packets are read, for a window that ends just before it.
const OVERRUN_BYTES: u64 = 256;

/// One thread's means of examining segments. What it remembers changes only its speed.
pub struct Examiner<'a> {
    recording: &'a Recording,
    code: &'a KernelCode<'a>,
    /// One for each kind of trace unit.
    finders: FxHashMap<(Waypoints, bool), Finder<'a>>,
}

/// A path finder, and its findings for the windows that it has seen.
struct Finder<'a> {
    paths: PathFinder<'a>,
    waypoints: Waypoints,
    /// A copy of memory needs no value for a switch in doubt.
    keeps_doubts: bool,
    remembered: FxHashMap<(u64, u64, End), Range<u32>>,
    /// Of each window, those with no value come last.
    findings: Vec<Finding>,
    /// By `SwitchId`, for the trace unit that is being examined.
    latest: Vec<Option<Proofs>>,
}

/// Takes the windows of one excerpt.
struct Examination<'e, 'a> {
    finder: &'e mut Finder<'a>,
    evidence: &'e mut Evidence,
    stream_unit: StreamUnit,
    fragment: u32,
    /// Windows that end elsewhere belong to the segments before and after.
    own: Range<u64>,
    /// The doubts from this index on have chains that the next window adds to.
    growing: usize,
}

impl<'a> Examiner<'a> {
    pub fn new(recording: &'a Recording, code: &'a KernelCode<'a>) -> Self {
        Self {
            recording,
            code,
            finders: FxHashMap::default(),
        }
    }

    pub fn examine(&mut self, segment: &Segment<'_>) -> Evidence {
        let excerpts = segment.items.iter().filter_map(|item| match item {
            Item::Trace(excerpt) => Some(excerpt),
            Item::Lost(_) => None,
        });
        let mut excerpts: Vec<_> = excerpts.collect();
        excerpts.sort_by_key(|excerpt| excerpt.source.unit);
        let mut evidence = Evidence::default();
        for of_unit in excerpts.chunk_by(|a, b| a.source.unit == b.source.unit) {
            let (stream, unit) = (segment.stream, of_unit[0].source.unit);
            let (stream_unit, config) = (
                StreamUnit { stream, unit },
                self.recording.units[unit as usize].config,
            );
            let finder = self.finder(&config);
            for excerpt in of_unit {
                finder.examine(excerpt, &config, stream_unit, &mut evidence);
            }
            for (latest, &switch) in finder.latest.drain(..).zip(&finder.paths.graph.switches) {
                if let Some(proofs) = latest {
                    evidence.add_proofs(switch, stream_unit, proofs);
                }
            }
        }
        evidence
    }

    fn finder(&mut self, config: &Config) -> &mut Finder<'a> {
        let (waypoints, has_return_stack) = (config.waypoints(), config.return_stack());
        (self.finders.entry((waypoints, has_return_stack))).or_insert_with(|| Finder {
            paths: PathFinder::new(Graph::new(self.code, waypoints), has_return_stack),
            waypoints,
            remembered: FxHashMap::default(),
            findings: Vec::new(),
            latest: Vec::new(),
            keeps_doubts: !self.code.is_memory(),
        })
    }
}

impl Finder<'_> {
    fn examine(
        &mut self,
        excerpt: &Excerpt<'_>,
        config: &Config,
        stream_unit: StreamUnit,
        evidence: &mut Evidence,
    ) {
        self.latest.resize(self.paths.graph.switches.len(), None);
        let lane = &excerpt.bytes;
        let own_start = match excerpt.start {
            Start::Cut { position, .. } => position,
            _ => 0,
        };
        let own_end = match excerpt.end {
            segment::End::Cut { position, .. } => position,
            _ => u64::MAX,
        };
        let examination = Examination {
            finder: self,
            growing: evidence.doubts.all.len(),
            evidence,
            stream_unit,
            fragment: excerpt.source.fragment,
            own: own_start..own_end,
        };
        let mut cutter = WindowCutter::new(examination, config.vmid_is_thread_id());
        let end = lane.end().min(own_end.saturating_add(OVERRUN_BYTES));
        let bytes = &lane.unread()[..(end - lane.position()) as usize];
        Decoder::new(config).feed(bytes, lane.position(), &mut cutter);
        cutter.end(End::Open, end);
    }

    /// Gives a range of `findings`. Most windows have been seen before.
    #[inline]
    fn findings_of(&mut self, window: &Window) -> Range<u32> {
        // With a return stack, a window's meaning depends on those before it.
        let atoms = window
            .atoms
            .as_word()
            .filter(|_| self.paths.returns.is_none());
        let key = atoms.map(|atoms| (window.start, atoms, window.end));
        match key.and_then(|key| self.remembered.get(&key)) {
            Some(range) => range.clone(),
            None => self.find(window, key),
        }
    }

    #[inline(never)]
    fn find(&mut self, window: &Window, key: Option<(u64, u64, End)>) -> Range<u32> {
        if self.remembered.len().max(self.findings.len()) >= MAX_REMEMBERED {
            self.remembered.clear();
            self.findings.clear();
        }
        let start = self.findings.len() as u32;
        let mut findings = self.paths.findings(window).switches;
        findings.retain(|it| it.value.is_some() || self.keeps_doubts);
        findings.sort_unstable_by_key(|it| it.value.is_none());
        self.findings.extend(findings);
        self.latest.resize(self.paths.graph.switches.len(), None);
        let range = start..self.findings.len() as u32;
        self.remembered.extend(key.map(|key| (key, range.clone())));
        range
    }
}

impl WindowConsumer for Examination<'_, '_> {
    #[inline]
    fn window(&mut self, window: &Window, from: u64, to: u64) {
        let returns = self.finder.paths.returns;
        let range = self.finder.findings_of(window);
        if self.own.contains(&to) {
            for index in range.clone() {
                let Finding {
                    switch,
                    value,
                    is_repeated,
                } = self.finder.findings[index as usize];
                let Some(value) = value else {
                    self.add_doubt(window, index..range.end, returns);
                    break;
                };
                // Such a window is covered only if it lies between two others that prove the same.
                let (after, until) = if is_repeated { (to, from) } else { (from, to) };
                self.add_proof(switch as usize, value, after, until);
            }
        }
        if self.growing < self.evidence.doubts.all.len() {
            self.grow_chains(window);
        }
    }

    fn empty_return_stack(&mut self) {
        let returns = &mut self.finder.paths.returns;
        *returns = returns.and(Some(ReturnStack::empty()));
    }

    fn change_context(&mut self) {
        self.growing = self.evidence.doubts.all.len();
    }
}

impl Examination<'_, '_> {
    #[inline]
    fn add_proof(&mut self, switch: usize, value: bool, from: u64, to: u64) {
        let fragment = self.fragment;
        let [after, until] = [from, to].map(|position| Point { fragment, position });
        let new = Proofs {
            value,
            count: 1,
            after,
            until,
        };
        let latest = &mut self.finder.latest[switch];
        if !latest.as_mut().is_some_and(|old| old.extend(&new))
            && let Some(old) = latest.replace(new)
        {
            let switch = self.finder.paths.graph.switches[switch];
            self.evidence.add_proofs(switch, self.stream_unit, old);
        }
    }

    /// `returns` is the return stack from before the window.
    fn add_doubt(&mut self, window: &Window, findings: Range<u32>, returns: Option<ReturnStack>) {
        let (graph, doubts) = (&self.finder.paths.graph, &mut self.evidence.doubts);
        let findings = &self.finder.findings[findings.start as usize..findings.end as usize];
        let switches = findings.iter().map(|it| graph.switches[it.switch as usize]);
        if doubts.admit(window, switches.clone(), Quota::SEGMENT) {
            let addresses = |stack: ReturnStack| {
                let addresses = stack.oldest_first().map(|id| graph.node(id).start);
                (addresses.collect(), stack.is_complete)
            };
            doubts.all.push(Doubt {
                switches: switches.collect(),
                chain: Vec::new(),
                waypoints: self.finder.waypoints,
                returns: returns.map(addresses),
            });
        }
    }

    fn grow_chains(&mut self, window: &Window) {
        if window.atoms.count() > MAX_CHAINED_ATOMS {
            self.growing = (self.evidence.doubts.all).partition_point(|it| !it.chain.is_empty());
        }
        let growing = &mut self.evidence.doubts.all[self.growing..];
        (growing.iter_mut()).for_each(|doubt| doubt.chain.push(window.clone()));
        self.growing += match window.end {
            End::Address(next) if is_in_kernel(next) => {
                growing.partition_point(|it| it.chain.len() >= MAX_CHAIN)
            }
            _ => growing.len(),
        };
    }
}
