//! Joins one thread's slice part summaries into its calling contexts and calls.

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::function::{Function, FunctionId};
use super::ids::StackIds;
use super::relative::Position;
use super::rules::{Entry, Frame, Push, Rules};
use super::step::{Move, NOWHERE, ReturnAddress, Step};
use crate::error::Result;
use crate::flow::{LegId, ModuleOffset};
use crate::synth::context::SynthContext;
use crate::synth::slices::PartSummary;
use crate::synth::spool::Numbers;

/// Deeper frames are counted as the one at this depth.
const MAX_DEPTH: u32 = 1023;
/// A stack past this never returned from its calls, and starts afresh.
const MAX_FRAMES: usize = 1 << 20;

/// A row of `stacks`.
#[derive(Clone, Copy)]
pub struct CallingContext {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub id: u64,
    pub parent_id: Option<u64>,
    pub depth: u32,
    pub root_known: bool,
    pub function: Function,
    pub calls: u64,
    pub instructions: u64,
    pub total_instructions: u64,
    parent: u32,
}

#[derive(Clone, Copy, Default)]
pub struct CallEnd {
    pub stream: u32,
    pub seq: u64,
    pub time: Option<u64>,
    /// The thread's count, filtered or not.
    pub instruction: u64,
}

/// A row of `calls`.
#[derive(Clone, Copy)]
pub struct Call {
    pub id: u64,
    pub parent_id: Option<u64>,
    /// Its thread, context and function; the counts are not its own.
    pub context: CallingContext,
    pub start: CallEnd,
    pub end: CallEnd,
    pub instructions: u64,
    pub total_instructions: u64,
    pub complete: bool,
    passes: bool,
}

pub struct Stitcher<'a> {
    synth: &'a SynthContext<'a>,
    ids: Option<&'a StackIds>,
    thread: (Option<i32>, Option<i32>),
    contexts: Vec<CallingContext>,
    by_id: FxHashMap<u64, u32>,
    frames: Vec<Frame>,
    /// One for each frame, with `--calls`.
    open_calls: Vec<Call>,
    resumes_at: Option<ReturnAddress>,
    /// The next root is where the thread began.
    at_birth: bool,
    here: CallEnd,
    steps: FxHashMap<LegId, Step>,
    /// The context of each of the slice part's nodes.
    nodes: Vec<Option<u32>>,
    pub finished_calls: Vec<Call>,
}

impl<'a> Stitcher<'a> {
    pub fn new(synth: &'a SynthContext<'a>, ids: Option<&'a StackIds>) -> Self {
        Self {
            synth,
            ids,
            thread: (None, None),
            contexts: Vec::new(),
            by_id: FxHashMap::default(),
            frames: Vec::new(),
            open_calls: Vec::new(),
            resumes_at: None,
            at_birth: false,
            here: CallEnd::default(),
            steps: FxHashMap::default(),

            nodes: Vec::new(),
            finished_calls: Vec::new(),
        }
    }

    /// Takes the thread's next slice part.
    pub fn slice_part(&mut self, slice_part: &PartSummary) -> Result<()> {
        if slice_part.starts_stack {
            self.forget();
            self.at_birth = slice_part.cloned;
        }
        self.thread = (slice_part.pid, slice_part.tid);
        self.nodes.clear();

        let mut summary = self.synth.spool.read(slice_part.stack_summary.clone())?;
        let mut call_id = slice_part.first_call_id;
        while !summary.is_empty() {
            self.segment(&mut summary);
            let (tag, leg) = (summary.take(), LegId(summary.take_u32()));
            let (row, instructions, time) = (summary.take(), summary.take(), summary.take_option());
            let position = Position {
                row,
                instructions,
                time,
                passes: summary.take() == 1,
            };
            let instruction = slice_part.start_instruction + instructions;
            let here = CallEnd {
                stream: slice_part.stream,
                seq: slice_part.first_seq + row,
                time,
                instruction,
            };
            // A loss ends the open calls at the last row before it.
            if tag != 2 || instructions > 0 {
                self.here = here;
            }
            match tag {
                0 => self.enter(leg, position, call_id),
                1 => self.step(leg, position, call_id),
                2 => self.forget(),
                _ => {}
            }
            call_id += 1;
        }

        let id = |node: &Option<u32>| {
            node.map_or(0, |node| self.contexts[node as usize].id)
                .to_le_bytes()
        };
        self.ids
            .filter(|_| slice_part.sampled)
            .map_or(Ok(()), |ids| {
                ids.set(
                    slice_part.first_node,
                    &self.nodes.iter().map(id).collect::<Vec<_>>(),
                )
            })
    }

    /// Ends the thread, and adds its contexts to `rows`, each after its parent.
    pub fn finish_thread(&mut self, rows: &mut Vec<CallingContext>) {
        self.forget();
        self.by_id = FxHashMap::default();
        let mut seen = vec![false; self.contexts.len()];
        for index in (0..self.contexts.len()).rev() {
            let context = &mut self.contexts[index];
            context.total_instructions += context.instructions;
            seen[index] |= context.total_instructions > 0 || context.calls > 0;
            let CallingContext {
                parent,
                total_instructions,
                parent_id,
                ..
            } = *context;
            if parent_id.is_some() {
                self.contexts[parent as usize].total_instructions += total_instructions;
                seen[parent as usize] |= seen[index];
            }
        }
        let mut seen = seen.into_iter();
        self.contexts.retain(|_| seen.next() == Some(true));
        rows.append(&mut self.contexts);
    }

    fn segment(&mut self, summary: &mut Numbers<'_>) {
        let root = self.nodes.len();
        for index in root..root + summary.take() as usize {
            let (parent, function) = (
                index - summary.take() as usize,
                FunctionId(summary.take_u32()),
            );
            let (calls, instructions) = (summary.take(), summary.take());
            let node = match index == root {
                true => self.frames.last().map(|frame| frame.node),
                false => Some(self.context(self.nodes[parent], function, false)),
            };
            self.nodes.push(node);
            if let Some(context) = node.map(|node| &mut self.contexts[node as usize]) {
                context.instructions += instructions;
                if context.depth < MAX_DEPTH
                    || context.function == *self.synth.functions.get(function)
                {
                    context.calls += calls;
                }
            }
            if let Some(call) = self.open_calls.last_mut() {
                call.instructions += instructions;
            }
        }
        for _ in 0..summary.take() {
            let node = self.nodes[root + summary.take() as usize].unwrap_or_default();
            let (function, entry) = (
                FunctionId(summary.take_u32()),
                Entry::ALL[summary.take() as usize],
            );
            self.frames.push(Frame {
                node,
                function,
                entry,
                returns_to: summary.take(),
                binding: summary.take() == 1,
            });
        }
        self.resumes_at = summary.take_option().or(self.resumes_at);
    }

    fn context(&mut self, parent: Option<u32>, function: FunctionId, root_known: bool) -> u32 {
        let above = parent.map(|parent| &self.contexts[parent as usize]);
        if let Some(deepest) =
            parent.filter(|_| above.is_some_and(|above| above.depth == MAX_DEPTH))
        {
            return deepest;
        }
        let hash = self.synth.functions.hash(self.synth.code(), function);
        let id = xxh3_64_with_seed(
            &hash.to_le_bytes(),
            above.map_or(root_known.into(), |above| above.id),
        );
        let (parent_id, depth, root_known) = above.map_or((None, 0, root_known), |a| {
            (Some(a.id), a.depth + 1, a.root_known)
        });
        *self.by_id.entry(id).or_insert_with(|| {
            self.contexts.push(CallingContext {
                pid: self.thread.0,
                tid: self.thread.1,
                id,
                parent_id,
                depth,
                root_known,
                function: *self.synth.functions.get(function),
                calls: 0,
                instructions: 0,
                total_instructions: 0,
                parent: parent.unwrap_or_default(),
            });
            self.contexts.len() as u32 - 1
        })
    }

    /// Instructions need a frame, even where no row begins the trace.
    fn enter(&mut self, leg: LegId, position: Position, call_id: u64) {
        let code = self.synth.code();
        let leg = code.leg(leg);
        if self.frames.is_empty() && leg.instructions > 0 {
            let place = code.place(ModuleOffset {
                module: leg.module,
                offset: leg.start,
            });
            let function = self.synth.functions.at(code, &place, false);
            self.push(
                Push {
                    function,
                    entry: Entry::Root,
                    returns_to: NOWHERE,
                    counted: false,
                    binding: false,
                },
                position,
                call_id,
            );
        }
    }

    fn step(&mut self, leg: LegId, position: Position, call_id: u64) {
        let SynthContext { functions, .. } = self.synth;
        let step = *self
            .steps
            .entry(leg)
            .or_insert_with(|| Step::of(leg, self.synth.code(), functions));
        let rules = Rules {
            functions,
            frames: &self.frames,
            partial: false,
        };
        let resumes_at = std::mem::replace(&mut self.resumes_at, step.resumes_at);
        let Some(plan) = rules.plan(step.action, resumes_at.filter(|_| !self.frames.is_empty()))
        else {
            return;
        };
        // A stack that starts afresh has not been seen to return.
        let restarts =
            plan.push.is_some_and(|push| push.entry == Entry::Root) && self.frames.len() > 1;
        if self.frames.len() > MAX_FRAMES
            && matches!(step.action, Move::Call { .. } | Move::Exception { .. })
        {
            self.pop_to(0, false);
        }
        self.pop_to(plan.keep, !restarts);
        if let Some(top) = self
            .frames
            .last()
            .filter(|_| plan.reentered && position.passes)
        {
            self.contexts[top.node as usize].calls += 1;
        }
        if let Some(push) = plan.push {
            self.push(push, position, call_id);
        }
    }

    fn push(&mut self, push: Push, position: Position, call_id: u64) {
        let parent = self.frames.last().map(|frame| frame.node);
        let starts_thread =
            std::mem::take(&mut self.at_birth) || push.entry == Entry::Root && push.counted;
        let node = self.context(parent, push.function, starts_thread);
        let root = Push {
            entry: Entry::Root,
            returns_to: NOWHERE,
            ..push
        };
        self.frames
            .push(if parent.is_some() { push } else { root }.frame(node));
        let (context, function) = (
            &mut self.contexts[node as usize],
            *self.synth.functions.get(push.function),
        );
        context.calls += u64::from(
            push.counted
                && position.passes
                && (context.depth < MAX_DEPTH || context.function == function),
        );
        if self.synth.settings.calls {
            self.open_calls.push(Call {
                id: call_id,
                parent_id: self.open_calls.last().map(|call| call.id),
                context: CallingContext {
                    function,
                    depth: self.frames.len() as u32 - 1,
                    ..*context
                },
                start: self.here,
                end: self.here,
                instructions: 0,
                total_instructions: 0,
                complete: push.counted,
                passes: position.passes,
            });
        }
    }

    fn pop_to(&mut self, keep: usize, seen: bool) {
        self.frames.truncate(keep);
        while self.open_calls.len() > keep
            && let Some(mut call) = self.open_calls.pop()
        {
            call.total_instructions += call.instructions;
            (call.end, call.complete) =
                (self.here, call.complete && seen && call.parent_id.is_some());
            if let Some(caller) = self.open_calls.last_mut() {
                caller.total_instructions += call.total_instructions;
            }
            if call.passes || call.total_instructions > 0 {
                self.finished_calls.push(call);
            }
        }
    }

    fn forget(&mut self) {
        self.pop_to(0, false);
        (self.resumes_at, self.at_birth) = (None, false);
    }
}
