//! Decides, from a thread's whole stack, the steps that the ordinary rules leave open.
//!
//! There are two kinds of doubt. Where nothing was missed (`longjmp`, an unwinder, a coroutine),
//! the thread is in one of the frames that it is known to have, or on a new stack. Where something
//! was missed, the old frames stand only if the hole cannot have changed them unseen.

use std::sync::Arc;

use super::frame::{Cause, CodeAddress, Entry, Frame, NOWHERE, Stop, chain_base};
use super::idioms::Clones;
use super::look_ahead::{Cursor, Future, Horizon};
use super::rules::Rules;
use super::search::{Found, Parked, Reach, Search};
use super::stack::{Observer, Stack};
use super::step::{Legs, Move, Steps, Target};
use super::thread::Thread;

/// Stacks that wait at one time, as when hidden code and its callbacks call each other.
const MAX_STACKS: usize = 64;
/// `main` is no deeper than this under any runtime.
const MAX_DEPTH_OF_MAIN: usize = 16;

/// For each address at which a forked process may begin, its stack there.
pub type Inheritance = Arc<[(CodeAddress, Arc<[Frame]>)]>;

pub struct Recovery<'a, O, C> {
    thread: &'a Thread<'a, C>,
    pub steps: &'a mut Steps,
    pub cursor: Cursor<'a>,
    pub stack: Stack<O>,
    parked: Parked,
    /// The frames up to `main` of a stack that was forgotten. No program calls `main` twice.
    trunk: Vec<Frame>,
    /// The thread has yet to run its first instruction of user code.
    newborn: bool,
    inheritance: Option<Inheritance>,
    /// The thread has no frame that was not seen, in any of its stacks.
    knows_all_frames: bool,
    pub has_holes: bool,
    /// Trace has been seen to pause, so any other hole may hide a pause as well.
    has_paused: bool,
    /// There is an address filter, or code outside one has been seen to call in.
    has_filter: bool,
}

/// The branch by which a thread lands out of the ordinary.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Landing {
    Jump,
    Return,
    Switch,
}

impl<'a, O: Observer, C: Legs> Recovery<'a, O, C> {
    pub fn new(
        thread: &'a Thread<'a, C>,
        inheritance: Option<Inheritance>,
        steps: &'a mut Steps,
        observer: O,
    ) -> Self {
        Self {
            thread,
            steps,
            cursor: Cursor::default(),
            stack: Stack::new(observer),
            parked: Parked::default(),
            trunk: Vec::new(),
            newborn: thread.is_new,
            inheritance,
            knows_all_frames: false,
            has_holes: false,
            has_paused: false,
            has_filter: thread.is_filtered,
        }
    }

    pub fn rules(&self) -> Rules<'_> {
        Rules {
            functions: self.thread.functions,
            frames: self.stack.running(),
        }
    }

    // Where nothing was missed.

    /// Takes a branch with which trace may `stop`, and says where it has stopped.
    pub fn branch(&mut self, action: Move, stop: Option<Stop>) -> Option<Stop> {
        let is_in_root = chain_base(self.stack.running()).is_none_or(|base| base == 0);
        match action {
            Move::ExceptionReturn(Some(target))
                if !target.is_hidden || self.rules().innermost_exception().is_some() =>
            {
                self.end_exception(target);
            }
            Move::Return(target) | Move::ExceptionReturn(target)
                if is_in_root || matches!(action, Move::ExceptionReturn(_)) =>
            {
                match target.filter(|_| stop.is_none()) {
                    Some(target) => self.return_past_root(target),
                    None => return stop.map(|_| self.return_out_of_sight()),
                }
            }
            Move::Return(Some(target)) => self.land(target, Landing::Return),
            Move::Jump { target, .. } if target.is_start => self.start(target),
            Move::Jump { target, .. } => self.land(target, Landing::Jump),
            Move::Switch(target) => self.land(target, Landing::Switch),
            _ => {}
        }
        stop
    }

    fn end_exception(&mut self, target: Target) {
        match self.rules().innermost_exception() {
            _ if target.is_start => self.start(target),
            Some(index) => {
                let left_at = self.stack.running()[index].returns_to;
                self.stack.truncate(self.stack.root() + index, true);
                match target.is_hidden {
                    // A signal handler or a new program: the frames wait, in case it is the first.
                    true => self.push_waiting(Entry::Root, left_at, target, false),
                    false => self.land(target, Landing::Switch),
                }
            }
            None if self.is_in_kernel() && !target.function.is_kernel() => {
                self.leave_kernel(target)
            }
            None => self.return_past_root(target),
        }
    }

    /// The outermost frame returns to code that is not traced, so the stack below waits again.
    fn return_out_of_sight(&mut self) -> Stop {
        let (next, cause) = (self.stack.root_returns_to(), Cause::Exit);
        self.stack.truncate(self.stack.root(), true);
        Stop::new(next, cause)
    }

    fn return_past_root(&mut self, target: Target) {
        let returns_to = self.stack.root_returns_to();
        let is_callback =
            (self.stack.running().first()).is_some_and(|root| root.entry == Entry::Callback);
        self.stack.truncate(self.stack.root(), true);
        let reach = match (target.follows_call, is_callback) {
            (false, _) => Reach::Functions,
            (true, false) => Reach::ReturnAddresses,
            (true, true) => Reach::Awaited,
        };
        if self.resume_if_found(target, reach) || self.is_born_at(target) {
            return;
        }
        if is_callback && target.follows_call {
            // Its caller is traced, yet the call was not. So it was a pause, and no filter.
            self.pause();
        }
        self.push_root(Entry::Root, returns_to, target, false);
    }

    /// A branch leads where no call or ordinary return does.
    fn land(&mut self, target: Target, landing: Landing) {
        let is_new = landing == Landing::Switch && target.is_entry;
        match self.search(target, Reach::Functions, false) {
            Some(found) => return self.resume(found, target),
            None if self.is_jump(target, landing) => {
                let indirect = false;
                let plan = self.rules().plan(Move::Jump { target, indirect }, None);
                return plan.into_iter().for_each(|plan| self.stack.apply(plan));
            }
            None if is_new && self.newborn && target.function.is_kernel() => {
                // The kernel starts a task by returning to `ret_from_fork`.
                self.stack.truncate(0, false);
                return self.push_root(Entry::Start, NOWHERE, target, true);
            }
            None => self.knows_all_frames &= is_new,
        }
        self.park();
        let entry = if is_new {
            Entry::Coroutine
        } else {
            Entry::Root
        };
        self.push_root(entry, NOWHERE, target, is_new);
    }

    /// Whether the frames stand, and the top one merely goes on at `target`.
    fn is_jump(&mut self, target: Target, landing: Landing) -> bool {
        if landing == Landing::Switch || self.stack.all().is_empty() {
            return false;
        }
        match self.future(target).confirms(self.stack.all()) {
            Some(0) => landing == Landing::Jump && !target.follows_call,
            confirmed => confirmed.is_some(),
        }
    }

    /// A program starts.
    fn start(&mut self, target: Target) {
        self.stack.truncate(0, false);
        self.parked = Parked::default();
        self.trunk.clear();
        (self.newborn, self.knows_all_frames) = (false, true);
        self.push_root(Entry::Start, NOWHERE, target, true);
    }

    // Where something was missed.

    /// Trace begins at `target`, which is not simply where an exception or a call comes back to.
    pub fn begin(&mut self, target: Target, stop: Stop, undecoded: bool) {
        let (has_frames, to_kernel) = (!self.stack.all().is_empty(), target.function.is_kernel());
        if has_frames && stop.next == target.address {
            // A pause may end where it began by chance.
            match self.future(target).confirms(self.stack.all()) {
                Some(_) => return self.go_on(target),
                None => self.pause(),
            }
        }
        if target.is_start {
            self.start(target);
        } else if to_kernel && stop.cause == Cause::Exception && has_frames {
            // The handler's first instructions are hidden, as KPTI's trampoline can be.
            let handler = Frame::new(target.function, Entry::Exception, stop.next);
            self.stack
                .push(handler.handling_fault(stop.is_fault), false);
        } else if self.is_in_kernel() && !to_kernel {
            self.leave_kernel(target);
        } else if to_kernel && self.is_in_kernel() && !undecoded {
            if !self.wake(target) {
                self.come_into_sight(target, stop, Reach::ReturnAddresses);
            }
        } else {
            // User code is left for hidden code only by a branch or an exception.
            let hidden = undecoded && (to_kernel || stop.cause != Cause::Other || !has_frames);
            if undecoded || !self.signal(target, stop) {
                self.come_into_sight(target, stop, self.reach_after(hidden));
            }
        }
    }

    /// After hidden code, no other code can have run unseen, so the thread may be in any frame.
    /// A hole with no gap is an address filter's or a pause, and a filter lets the thread come
    /// back only by a call or by the return that it waits for.
    fn reach_after(&self, hidden: bool) -> Reach {
        match hidden && !self.has_paused {
            true => Reach::Functions,
            false => Reach::Awaited,
        }
    }

    /// The kernel stops a sleeping task's trace deep in the scheduler, and starts it on another
    /// path there. The returns that follow name that path's frames, down to one that both share.
    fn wake(&mut self, target: Target) -> bool {
        let (future, running) = (self.future(target), self.stack.running());
        let shared = future.returns.iter().enumerate().find_map(|(count, to)| {
            let returns =
                |frame: &Frame| frame.entry == Entry::Call && frame.returns_to == to.address;
            let index = running.iter().rposition(returns)?;
            let confirmed = future.confirms_from(count + 1, &running[..index])?;
            (!self.has_paused || future.ends_exception(count + 1 + confirmed))
                .then_some((count, index))
        });
        let Some((count, index)) = shared else {
            return false;
        };
        let frame = |depth: usize| {
            let inside = depth
                .checked_sub(1)
                .map_or(&target, |above| &future.returns[above]);
            Frame::new(inside.function, Entry::Call, future.returns[depth].address)
        };
        let stands = usize::from(running[index] == frame(count));
        self.stack
            .truncate(self.stack.root() + index + stands, false);
        for depth in (0..count + 1 - stands).rev() {
            self.stack.push(frame(depth), false);
        }
        true
    }

    /// Whatever the kernel did, the frames of the user code that it interrupted stand.
    fn leave_kernel(&mut self, target: Target) {
        let frames = self.stack.all();
        let is_user = |frame: &Frame| !frame.function.is_kernel();
        let depth = frames.iter().rposition(is_user).map_or(0, |top| top + 1);
        let (entry, next) = (frames[depth].entry, frames[depth].returns_to);
        let is_fault = frames[depth].handles_fault;
        self.stack.truncate(depth, true);
        // If no exception was seen to lead to the kernel, it struck in hidden code.
        let (cause, hidden) = match entry {
            Entry::Exception => (Cause::Exception, false),
            _ => (Cause::Exit, true),
        };
        let stop = Stop {
            next,
            cause,
            is_fault,
        };
        match self.rules().plan(Move::Begin(target), Some(stop)) {
            Some(plan) => self.stack.apply(plan),
            None if self.signal(target, stop) => {}
            None => self.come_into_sight(target, stop, self.reach_after(hidden)),
        }
    }

    fn come_into_sight(&mut self, target: Target, stop: Stop, reach: Reach) {
        let explained = reach != Reach::Awaited;
        if (explained || stop.cause != Cause::Other) && self.resume_if_found(target, reach)
            || self.bind(target)
            || self.is_born_at(target)
        {
            return;
        }
        let target = match reach {
            Reach::Functions => target.as_called(),
            _ => target,
        };
        let called = target.is_entry && (reach == Reach::Functions || stop.cause == Cause::Exit);
        if !explained && !called {
            self.pause();
        }
        let entry = match explained || self.stack.all().is_empty() {
            true => Entry::Root,
            false => Entry::Callback,
        };
        self.has_filter |= called && !explained;
        let returns_to = if self.stack.all().is_empty() {
            NOWHERE
        } else {
            stop.next
        };
        self.push_waiting(entry, returns_to, target, called);
    }

    /// Takes `target` for a signal handler if it goes on to return as one. If it is never seen to
    /// return, a pause or a handler outside an address filter could explain it too.
    fn signal(&mut self, target: Target, stop: Stop) -> bool {
        let may_be = target.is_entry && stop.cause == Cause::Exception;
        let Some(&top) = self.stack.all().last().filter(|_| may_be) else {
            return false;
        };
        let future = self.future(target);
        let is_handler = match future.horizon {
            Horizon::Trampoline => true,
            Horizon::Pause | Horizon::Filter => false,
            _ => !self.has_paused && !self.has_filter,
        };
        if !is_handler || !future.returns.is_empty() {
            return false;
        }
        let mut handler = Frame::new(target.function, Entry::Signal, stop.next);
        if top.entry == Entry::SignalReturn {
            handler.returns_to = top.returns_to;
            self.stack.truncate(self.stack.all().len() - 1, true);
        } else if stop.next == NOWHERE {
            return false;
        }
        self.stack.push(handler.handling_fault(stop.is_fault), true);
        true
    }

    /// Takes `target` for the function that a hidden dynamic linker was asked for, unless it
    /// returns there, as the resolver of an indirect function does.
    fn bind(&mut self, target: Target) -> bool {
        if !target.is_entry || !self.stack.all().last().is_some_and(|top| top.binding) {
            return false;
        }
        let future = self.future(target);
        let is_callback =
            future.returns.is_empty() && matches!(future.horizon, Horizon::HiddenReturn);
        let plan = (self.rules().replace_top(target, true, false))
            .filter(|_| !is_callback && future.confirms(self.stack.all()).is_some());
        plan.map(|plan| self.stack.apply(plan)).is_some()
    }

    /// A new thread's first user code follows the `clone` that made it. A process has its parent's
    /// stack there.
    fn is_born_at(&mut self, target: Target) -> bool {
        if target.function.is_kernel() || !std::mem::take(&mut self.newborn) {
            return false;
        }
        match target.follows_clone {
            Clones::No => return false,
            Clones::Maybe if self.has_holes => return false,
            _ => self.stack.truncate(0, false),
        }
        if self.thread.pid != self.thread.tid {
            self.knows_all_frames = true;
            self.push_root(Entry::Start, NOWHERE, target, false);
            return true;
        }
        let stacks = self.inheritance.take().unwrap_or_default();
        let inherited = stacks
            .iter()
            .find(|(address, _)| *address == target.address);
        let Some((_, frames)) = inherited else {
            return false;
        };
        self.knows_all_frames = frames
            .first()
            .is_some_and(|root| root.entry == Entry::Start);
        self.restore(frames, target);
        true
    }

    fn pause(&mut self) {
        let has_frames = !self.stack.all().is_empty();
        self.has_paused |= has_frames;
        if has_frames || !self.newborn {
            self.forget();
        }
    }

    /// Anything may have run unseen.
    pub fn forget(&mut self) {
        let frames = self.stack.all();
        let main = (frames.iter().take(MAX_DEPTH_OF_MAIN).enumerate())
            .take_while(|&(depth, frame)| match depth {
                0 => frame.entry == Entry::Start,
                _ => !frame.entry.is_root(),
            })
            .position(|(_, frame)| self.thread.functions.is_main(frame.function));
        if let Some(depth) = main {
            self.trunk = frames[..=depth].to_vec();
        }
        (self.has_holes, self.knows_all_frames) = (true, false);
        self.stack.truncate(0, false);
        self.parked = Parked::default();
    }

    // Finding and restoring frames.

    fn search(&mut self, target: Target, reach: Reach, by_returning: bool) -> Option<Found> {
        let search = Search {
            functions: self.thread.functions,
            frames: self.stack.all(),
            parked: &self.parked,
            knows_all_frames: self.knows_all_frames,
            target,
        };
        let candidates = search.candidates(reach);
        if candidates.is_empty() {
            return None;
        }
        let future = Future::of(target.function, self.thread, self.cursor, self.steps);
        search.choose(candidates, &future, by_returning)
    }

    fn resume_if_found(&mut self, target: Target, reach: Reach) -> bool {
        let found = self.search(target, reach, true);
        found.map(|found| self.resume(found, target)).is_some()
    }

    fn resume(&mut self, found: Found, target: Target) {
        let frames = match found {
            Found::Own(keep) => {
                // The frames that this stack loses are seen to end; newer stacks are abandoned.
                let frames = &self.stack.all()[keep..];
                if let Some(root) = frames.iter().position(|frame| frame.entry.is_root()) {
                    self.stack.truncate(keep + root, false);
                }
                self.stack.truncate(keep, true);
                return self.go_on(target);
            }
            Found::Parked(index, frames) => {
                self.parked.remove(index);
                frames
            }
            Found::Top(frames) => frames,
        };
        self.park();
        self.restore(&frames, target);
    }

    /// Takes all the frames off, for a later switch or return to find.
    fn park(&mut self) {
        self.knows_all_frames &= self.parked.park(self.stack.all());
        self.stack.truncate(0, false);
    }

    fn restore(&mut self, frames: &[Frame], target: Target) {
        (frames.iter()).for_each(|&frame| self.stack.push(frame, false));
        self.go_on(target);
    }

    /// The frames stand, and the thread runs `target` next.
    pub fn go_on(&mut self, target: Target) {
        match self.rules().land(self.stack.running().len(), target) {
            Some(plan) => self.stack.apply(plan),
            None => self.push_root(Entry::Root, NOWHERE, target, false),
        }
    }

    /// Starts a stack on top of the running one, which waits.
    fn push_waiting(
        &mut self,
        entry: Entry,
        returns_to: CodeAddress,
        target: Target,
        counted: bool,
    ) {
        if self.stack.stack_count() >= MAX_STACKS {
            self.stack.truncate(self.stack.root(), false);
        }
        self.push_root(entry, returns_to, target, counted);
    }

    fn push_root(&mut self, entry: Entry, returns_to: CodeAddress, target: Target, counted: bool) {
        let is_main = |frame: &Frame| frame.function == target.function && !target.is_entry;
        if self.trunk.last().is_some_and(is_main) {
            self.stack.truncate(0, false);
            let trunk = std::mem::take(&mut self.trunk);
            self.restore(&trunk, target);
        } else {
            let root = Frame::new(target.function, entry, returns_to);
            self.stack.push(root, counted);
        }
    }

    fn is_in_kernel(&self) -> bool {
        (self.stack.all().last()).is_some_and(|top| top.function.is_kernel())
    }

    fn future(&mut self, target: Target) -> Future {
        Future::of(target.function, self.thread, self.cursor, self.steps)
    }
}
