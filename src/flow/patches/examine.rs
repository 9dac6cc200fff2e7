//! Gathers the evidence of one segment.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::doubts::{Doubt, MAX_CHAIN, MAX_CHAINED_ATOMS, Quota};
use super::evidence::Evidence;
use super::graph::{Graph, KernelCode};
use super::memo::{Memo, Verdict};
use super::path::Finding;
use super::paths::PathFinder;
use super::return_stack::ReturnStack;
use super::timeline::{Point, Proofs, Span, StreamUnit};
use super::window::{End, Short, Window, WindowConsumer, WindowCutter, is_in_kernel};
use crate::coresight::{Config, Decoder, Protocol, Waypoints};
use crate::flow::segment::{self, Excerpt, Item, Segment, Start};
use crate::recording::Recording;

/// How far past a cut packets are read, for a window that ends just before it.
const OVERRUN_BYTES: u64 = 256;

/// One thread's means of examining segments. What it remembers changes only its speed.
pub struct Examiner<'a> {
    recording: &'a Recording,
    code: &'a KernelCode<'a>,
    /// One for each kind of trace unit.
    memos: FxHashMap<(Waypoints, bool), Memo<'a>>,
}

/// Takes the windows of one trace unit in one segment.
struct Examination<'e, 'a> {
    memo: &'e mut Memo<'a>,
    evidence: &'e mut Evidence,
    stream_unit: StreamUnit,
    /// A copy of memory needs no value for a switch in doubt.
    keeps_doubts: bool,
    /// By `SwitchId`.
    tallies: Vec<Tally>,
    /// Windows that end elsewhere in the excerpt belong to the segments before and after.
    own: Range<u64>,
    /// The doubts from this index on have chains that the next window adds to.
    growing: usize,
}

/// What has been seen of one switch, and is not yet in the evidence.
#[derive(Default)]
struct Tally {
    votes: [u64; 2],
    proofs: Option<Proofs>,
    /// The first and the last window that leave a key in doubt.
    doubts: Option<Box<[KeyDoubt; 2]>>,
}

#[derive(Clone)]
struct KeyDoubt {
    window: Window,
    returns: Vec<ReturnStack>,
}

impl<'a> Examiner<'a> {
    pub fn new(recording: &'a Recording, code: &'a KernelCode<'a>) -> Self {
        Self {
            recording,
            code,
            memos: FxHashMap::default(),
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
            let config = self.recording.units[unit as usize].config;
            let mut examination = Examination {
                keeps_doubts: !self.code.is_memory(),
                memo: self.memo(&config),
                evidence: &mut evidence,
                stream_unit: StreamUnit { stream, unit },
                tallies: Vec::new(),
                own: 0..0,
                growing: 0,
            };
            for excerpt in of_unit {
                examination = examination.examine(excerpt, &config);
            }
            examination.finish();
        }
        evidence
    }

    fn memo(&mut self, config: &Config) -> &mut Memo<'a> {
        let kind @ (waypoints, has_return_stack) = (config.waypoints(), config.return_stack());
        let paths = || PathFinder::new(Graph::new(self.code, waypoints), has_return_stack);
        self.memos.entry(kind).or_insert_with(|| Memo::new(paths()))
    }
}

impl WindowConsumer for Examination<'_, '_> {
    #[inline]
    fn window(&mut self, window: &Window) {
        let verdict = self.memo.verdict(window);
        if !verdict.is_empty() && self.own.contains(&window.span.until.position) {
            self.add_proofs(window.span, verdict);
            if verdict.is_unexamined() || verdict.has_doubts() && self.keeps_doubts {
                self.add_doubts(window, verdict);
            }
            if verdict.suspects_keys() {
                self.add_suspects(verdict);
            }
        }
        if self.growing < self.evidence.doubts.chained.len() {
            self.grow_chains(window);
        }
    }

    #[inline]
    fn expect(&self, window: &Short) {
        self.memo.prefetch(window);
    }

    fn empty_return_stack(&mut self) {
        self.memo.paths.empty_return_stack();
    }

    fn change_context(&mut self) {
        self.growing = self.evidence.doubts.chained.len();
    }
}

impl Examination<'_, '_> {
    fn examine(mut self, excerpt: &Excerpt<'_>, config: &Config) -> Self {
        let (lane, fragment) = (&excerpt.bytes, excerpt.source.fragment);
        let (own_start, can_parse) = match excerpt.start {
            Start::Cut {
                position,
                after_sync,
            } => (position, after_sync),
            _ => (0, true),
        };
        let own_end = match excerpt.end {
            segment::End::Cut { position, .. } => position,
            _ => u64::MAX,
        };
        let end = lane.end().min(own_end.saturating_add(OVERRUN_BYTES));
        if !can_parse {
            let [after, until] = [lane.position(), end].map(|it| Point {
                fragment,
                position: it,
            });
            (self.evidence).add_unexamined(self.stream_unit, Span { after, until });
        }
        self.own = own_start..own_end;
        self.change_context();
        let mut cutter = WindowCutter::new(self, fragment, config.vmid_is_thread_id());
        let bytes = &lane.unread()[..(end - lane.position()) as usize];
        Decoder::new(config).feed(bytes, lane.position(), &mut cutter);
        cutter.end(End::Open, end);
        cutter.consumer
    }

    #[inline]
    fn add_proofs(&mut self, span: Span, verdict: Verdict) {
        let switches = &self.memo.paths.graph.switches;
        if self.tallies.len() < switches.len() {
            self.tallies.resize_with(switches.len(), Tally::default);
        }
        for finding in self.memo.findings(verdict) {
            let Some(new) = finding.proofs(span) else {
                continue;
            };
            let tally = &mut self.tallies[finding.switch as usize];
            if !finding.is_key {
                tally.votes[usize::from(new.value == Some(true))] += 1;
            } else if !tally.proofs.as_mut().is_some_and(|old| old.join(&new))
                && let Some(old) = tally.proofs.replace(new)
            {
                let key = switches[finding.switch as usize];
                self.evidence.timeline(key, self.stream_unit).push(old);
            }
        }
    }

    #[inline(never)]
    fn add_doubts(&mut self, window: &Window, verdict: Verdict) {
        if verdict.is_unexamined() {
            self.evidence.add_unexamined(self.stream_unit, window.span);
        }
        let (paths, doubts) = (&self.memo.paths, &mut self.evidence.doubts);
        let in_doubt = |it: &&Finding| self.keeps_doubts && it.is_in_doubt();
        let findings = self.memo.findings(verdict).iter().filter(in_doubt);
        for key in findings.clone().filter(|it| it.is_key) {
            let new = || KeyDoubt {
                window: window.clone(),
                returns: paths.returns_before.clone(),
            };
            let ends = &mut self.tallies[key.switch as usize].doubts;
            let [_, last] = &mut **ends.get_or_insert_with(|| Box::new([new(), new()]));
            last.window.clone_from(window);
            last.returns.clone_from(&paths.returns_before);
        }
        let switches = findings.map(|it| paths.graph.switches[it.switch as usize]);
        if doubts.admit(window, switches.clone(), Quota::SEGMENT) {
            let doubt = Doubt::new(
                switches,
                self.stream_unit,
                &paths.returns_before,
                &paths.graph,
            );
            doubts.chained.push(doubt);
        }
    }

    #[cold]
    fn add_suspects(&mut self, verdict: Verdict) {
        let (findings, graph) = (self.memo.findings(verdict), &self.memo.paths.graph);
        let keys = findings.iter().filter(|it| it.is_key && it.is_in_doubt());
        (self.evidence.suspects).extend(keys.map(|it| graph.switches[it.switch as usize]));
    }

    fn grow_chains(&mut self, window: &Window) {
        let doubts = &mut self.evidence.doubts.chained;
        if window.atoms.count() > MAX_CHAINED_ATOMS {
            self.growing = doubts.partition_point(|it| !it.chain.is_empty());
        }
        let growing = &mut doubts[self.growing..];
        (growing.iter_mut()).for_each(|doubt| doubt.chain.push(window.clone()));
        self.growing += match window.end {
            End::Address(next) if is_in_kernel(next) => {
                growing.partition_point(|it| it.chain.len() >= MAX_CHAIN)
            }
            _ => growing.len(),
        };
    }

    fn finish(self) {
        let (graph, stream_unit) = (&self.memo.paths.graph, self.stream_unit);
        for (tally, &switch) in self.tallies.into_iter().zip(&graph.switches) {
            if tally.votes != [0; 2] {
                self.evidence.add_votes(switch, tally.votes);
            }
            if let Some(proofs) = tally.proofs {
                self.evidence.timeline(switch, stream_unit).push(proofs);
            }
            for KeyDoubt { window, returns } in tally.doubts.into_iter().flat_map(|it| *it) {
                let mut doubt = Doubt::new([switch], stream_unit, &returns, graph);
                doubt.chain.push(window);
                self.evidence.doubts.add_of_key(switch, doubt);
            }
        }
    }
}
