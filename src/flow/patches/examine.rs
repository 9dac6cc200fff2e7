//! Gathers the evidence of one segment.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::evidence::{Doubt, Evidence, Point, Proofs, Track};
use super::graph::{Graph, KernelCode};
use super::paths::{Finding, PathFinder};
use super::return_stack::ReturnStack;
use super::window::{End, Window, WindowCutter, WindowSink};
use crate::coresight::{Config, Decoder, Protocol, Waypoints};
use crate::flow::segment::{self, Excerpt, Item, Segment, Start};
use crate::recording::Recording;

/// How many windows' findings one thread remembers.
const MAX_REMEMBERED: usize = 1 << 18;
/// How many times in one segment a window is put by for a switch that it leaves in doubt.
const DOUBTS_A_SEGMENT: u8 = 8;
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
    remembered: FxHashMap<(u64, u64, End), Range<u32>>,
    findings: Vec<Finding>,
    /// By `SwitchId`, for the track that is being examined.
    tallies: Vec<Tally>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    latest: Option<Proofs>,
    doubts: u8,
}

/// Takes the windows of one excerpt.
struct Examination<'e, 'a> {
    finder: &'e mut Finder<'a>,
    evidence: &'e mut Evidence,
    track: Track,
    fragment: u32,
    /// Windows that end elsewhere belong to the segments before and after.
    own: Range<u64>,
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
            let (track, config) = (
                Track { stream, unit },
                self.recording.units[unit as usize].config,
            );
            let finder = self.finder(&config);
            for excerpt in of_unit {
                finder.examine(excerpt, &config, track, &mut evidence);
            }
            for (tally, &switch) in finder.tallies.drain(..).zip(&finder.paths.graph.switches) {
                if let Some(proofs) = tally.latest {
                    evidence.add_proofs(switch, track, proofs);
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
            tallies: Vec::new(),
        })
    }
}

impl Finder<'_> {
    fn examine(
        &mut self,
        excerpt: &Excerpt<'_>,
        config: &Config,
        track: Track,
        evidence: &mut Evidence,
    ) {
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
            evidence,
            track,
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
        self.findings.extend(self.paths.findings(window, &|_| None));
        let range = start..self.findings.len() as u32;
        self.remembered.extend(key.map(|key| (key, range.clone())));
        range
    }
}

impl WindowSink for Examination<'_, '_> {
    #[inline]
    fn window(&mut self, window: &Window, from: u64, to: u64) {
        let returns = self.finder.paths.returns;
        let range = self.finder.findings_of(window);
        if self.own.contains(&to) {
            for index in range {
                self.note(
                    self.finder.findings[index as usize],
                    (window, &returns),
                    from..to,
                );
            }
        }
    }

    fn empty_return_stack(&mut self) {
        let returns = &mut self.finder.paths.returns;
        *returns = returns.and(Some(ReturnStack::empty()));
    }
}

impl Examination<'_, '_> {
    #[inline]
    fn note(
        &mut self,
        finding: Finding,
        (window, returns): (&Window, &Option<ReturnStack>),
        positions: Range<u64>,
    ) {
        let (graph, tallies) = (&self.finder.paths.graph, &mut self.finder.tallies);
        let index = finding.switch as usize;
        if index >= tallies.len() {
            tallies.resize(graph.switches.len(), Tally::default());
        }
        let (tally, fragment) = (&mut tallies[index], self.fragment);
        if let Some(value) = finding.value {
            let [after, until] =
                [positions.start, positions.end].map(|position| Point { fragment, position });
            let new = Proofs {
                value,
                count: 1,
                after,
                until,
            };
            if !tally.latest.as_mut().is_some_and(|old| old.extend(&new))
                && let Some(old) = tally.latest.replace(new)
            {
                self.evidence
                    .add_proofs(graph.switches[index], self.track, old);
            }
        } else if tally.doubts < DOUBTS_A_SEGMENT {
            tally.doubts += 1;
            let addresses = |stack: &ReturnStack| {
                let addresses = stack.oldest_first().map(|id| graph.node(id).start);
                (addresses.collect(), stack.is_complete)
            };
            let doubt = Doubt {
                window: window.clone(),
                waypoints: self.finder.waypoints,
                returns: returns.as_ref().map(addresses),
            };
            self.evidence.add_doubt(graph.switches[index], doubt);
        }
    }
}
