//! PeContext is running, and when.

mod locate;

pub use self::locate::Located;
use super::batch::{Comm, Mark};
use super::context::{DecodeContext, TimeSource};
use super::image::{ModuleId, ModuleOffset};
use super::image::{SpaceId, unique};
use super::look_ahead::LookAhead;
use crate::coresight::{Config, Context};
use crate::isa::Isa;
use crate::recording::{Format, Fragment, Moment, Recording, Space};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PeContext {
    pub cpu: Option<i32>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub comm: Comm,
    pub el: Option<u8>,
    pub kernel: bool,
    pub guest: bool,
    /// As in `ThreadState`.
    pub program: u32,
    pub cloned: bool,
    pub space: SpaceId,
}

/// The state of one trace unit in one fragment.
pub struct ExecutionState<'a> {
    pub context: &'a DecodeContext<'a>,
    pub fragment: &'a Fragment,
    pub config: Config,
    pub pe: PeContext,
    /// Changes whenever an address may come to mean other code.
    pub epoch: u64,
    /// The next instruction runs no earlier.
    now: Moment,
    thread_until: Moment,
    process: Option<&'a Space>,
    kernel: Option<&'a Space>,
    /// The epoch holds a mapping that is replaced within the fragment.
    epoch_expires: bool,
    /// No `exec` can have passed unseen since the fragment began.
    unbroken: bool,
    has_run: bool,
    kernel_at_el2: bool,
    /// Where the host's kernel at EL1 called its hypervisor, until it is back there.
    pub host_resumes_at: Option<u64>,
    lane: u8,
    look_ahead: Option<Box<LookAhead<'a>>>,
}

impl<'a> ExecutionState<'a> {
    pub fn new(
        context: &'a DecodeContext<'a>,
        fragment: &'a Fragment,
        unit: u32,
        lane: u8,
    ) -> Self {
        let recording = context.load_map.recording;
        let config = recording.units[unit as usize].config;
        let mut state = Self {
            context,
            fragment,
            config,
            pe: PeContext {
                cpu: recording.units[unit as usize].cpu,
                tid: fragment.tid,
                ..PeContext::default()
            },
            epoch: 0,
            now: fragment.window.start,
            thread_until: 0,
            process: None,
            kernel: recording.kernel(unit),
            epoch_expires: false,
            unbroken: fragment.lost_before.is_none(),
            has_run: false,
            kernel_at_el2: config.vmid_is_thread_id() && recording.format != Format::Snapshot,
            host_resumes_at: None,
            lane,
            look_ahead: None,
        };
        state.look_up_thread();
        state
    }

    pub fn recording(&self) -> &'a Recording {
        self.context.load_map.recording
    }

    pub fn mark(&self, leg: usize) -> Mark {
        Mark {
            leg,
            time: None,
            cpu: self.pe.cpu,
            pid: self.pe.pid,
            tid: self.pe.tid,
        }
    }

    /// A snapshot has one memory for all that a core runs, and nothing of Linux's habits.
    pub fn is_linux(&self) -> bool {
        self.recording().format != Format::Snapshot
    }

    fn tid_is_vmid(&self) -> bool {
        self.config.vmid_is_thread_id() && self.is_linux()
    }

    fn tid_in(&self, context: Context) -> Option<i32> {
        let traced = match self.tid_is_vmid() {
            true => context.vmid,
            false => context.context_id.filter(|_| self.config.context_ids()),
        };
        traced.map(|id| id as i32).or(self.pe.tid)
    }

    pub fn changes_with(&self, context: Context) -> bool {
        (self.tid_in(context), context.el.or(self.pe.el)) != (self.pe.tid, self.pe.el)
    }

    pub fn set_context(&mut self, context: Context) {
        if context.el == Some(1) && !self.config.is_etm4_or_ete() {
            // The older protocols say that Hyp mode was left, but not for which level.
            self.pe.el = None;
        } else if let Some(el) = context.el {
            self.pe.el = Some(el);
            self.pe.kernel = el > 0;
            // EL0 belongs to whichever kernel ran last.
            match el {
                0 => {}
                1 => self.pe.guest |= self.kernel_at_el2,
                _ => self.pe.guest = false,
            }
        }
        // A guest's kernel writes its own thread IDs to the context ID.
        let tid = self.tid_in(context);
        if tid != self.pe.tid && (self.tid_is_vmid() || !self.pe.guest) {
            self.pe.tid = tid;
            self.look_up_thread();
        }
        self.reset_epoch();
    }

    fn look_up_thread(&mut self) {
        let recording = self.recording();
        self.thread_until = Moment::MAX;
        let state = self.pe.tid.map(|tid| {
            let mut state = recording.thread(tid, self.now);
            self.thread_until = state.until;
            // With nothing finer than the fragment to go by, a thread has the name it ends with.
            while !self.has_trace_time()
                && state.until <= self.fragment.window.end
                && state.until < Moment::MAX
            {
                match recording.thread(tid, state.until) {
                    next if next.program == state.program => state = next,
                    _ => break,
                }
            }
            state
        });
        self.pe.pid = state.as_ref().and_then(|state| state.pid);
        (self.pe.program, self.pe.cloned) =
            state.as_ref().map_or((0, false), |s| (s.program, s.cloned));
        self.pe.comm = state.and_then(|state| state.comm);
        self.process = self.pe.pid.and_then(|pid| recording.process(pid));
        self.pe.space = self.process.map(|space| space.index);
        self.reset_epoch();
    }

    fn reset_epoch(&mut self) {
        let base_epoch = self
            .process
            .or(self.kernel)
            .map_or_else(unique, |space| self.context.load_map.base_epoch(space));
        self.set_epoch(base_epoch);
        self.epoch_expires = false;
    }

    fn set_epoch(&mut self, base_epoch: u64) {
        // The two lowest bits are left for the instruction set.
        self.epoch =
            base_epoch << 4 | u64::from(self.pe.guest) << 3 | u64::from(self.pe.kernel) << 2;
    }

    fn has_trace_time(&self) -> bool {
        self.context.time_source == TimeSource::Trace && self.recording().timed
    }

    /// The `time` of rows that have these `ticks`.
    pub fn time(&self, ticks: Option<u64>) -> Option<u64> {
        let traced = ticks.filter(|_| self.context.time_source == TimeSource::Trace);
        traced
            .map(|ticks| self.recording().clock.time_ns(ticks))
            .or(self.fragment.time)
    }

    /// Whether the thread's ID belongs to another process by `time`.
    pub fn thread_changes_by(&self, time: Option<u64>) -> bool {
        let time = time.filter(|&time| self.has_trace_time() && time >= self.thread_until);
        let moment = time.map(|time| time.min(self.fragment.window.end));
        self.pe
            .tid
            .zip(moment)
            .is_some_and(|(tid, moment)| self.recording().thread(tid, moment).pid != self.pe.pid)
    }

    /// Takes a timestamp's time, and says whether `pe` may have changed.
    pub fn pass(&mut self, time: Option<u64>) -> bool {
        time.filter(|_| self.has_trace_time())
            .is_some_and(|time| self.advance(time))
    }

    fn advance(&mut self, moment: Moment) -> bool {
        self.now = self.now.max(moment.min(self.fragment.window.end));
        let stale = self.now >= self.thread_until;
        if stale {
            self.look_up_thread();
        } else if self.epoch_expires {
            self.reset_epoch();
        }
        stale
    }

    pub fn note_gap(&mut self) {
        self.unbroken = false;
    }

    /// The first timestamp at or after a position.
    pub fn ticks_from(&mut self, position: u64) -> Option<u64> {
        if !self.config.timestamps() || self.context.ignore_timestamps {
            return None;
        }
        let (recording, fragment, lane, config) =
            (self.recording(), self.fragment, self.lane, self.config);
        let look_ahead = self
            .look_ahead
            .get_or_insert_with(|| Box::new(LookAhead::new(recording, fragment, lane, config)));
        look_ahead.ticks_from(position)
    }

    pub fn epoch_of(&self, isa: Isa) -> u64 {
        self.epoch | isa as u64
    }

    pub fn ip(&self, module: ModuleId, offset: u64) -> u64 {
        self.context
            .load_map
            .ip(self.pe.space, ModuleOffset { module, offset })
    }
}
