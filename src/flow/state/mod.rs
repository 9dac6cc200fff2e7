//! The execution state: who is running, and when.

mod guests;
mod history;
mod locate;
mod threads;

pub use self::history::{History, Past};
pub use self::locate::{Answer, Located, WayIn};
use super::batch::Mark;
use super::cache::EpochKey;
use super::context::{DecodeContext, TimeSource};
use super::image::{Entered, ModuleOffset};
use super::pe_context::PeContext;
use super::segment::{LookAhead, Source};
use crate::address::RuntimeAddress;
use crate::coresight::{Config, Context};
use crate::recording::{Clock, Fragment, Moment, Rate, Recording, Space, Window};

/// How the running thread is known.
#[derive(Clone, Copy, PartialEq)]
enum Identity {
    /// From context packets or, where those have no ID, because the stream has only one thread.
    Traced,
    /// From the side-band records, as long as no context packet has had an ID.
    FromRecords,
    /// Those leave several threads, of this process if of one.
    Several { pid: Option<i32> },
}

/// What one source's trace has shown so far, and passes from segment to segment.
#[derive(Clone, PartialEq)]
pub struct Known {
    pub pe: PeContext,
    /// The next instruction runs no earlier.
    now: Moment,
    /// When the side-band records next change the thread's name or process.
    thread_until: Moment,
    kernel_at_el2: bool,
    /// Where the host's kernel at EL1 called its hypervisor, until it is back there.
    host_resumes_at: Option<RuntimeAddress>,
    /// The thread whose guest was last interrupted at EL0, and where.
    guest_resumes_at: Option<(Option<i32>, RuntimeAddress)>,
    /// The core runs firmware or a trusted OS, of which Linux's records know nothing.
    is_secure: bool,
    identity: Identity,
}

pub struct ExecutionState<'a> {
    pub context: &'a DecodeContext<'a>,
    pub source: Source,
    pub fragment: &'a Fragment,
    pub config: Config,
    pub known: Known,
    pub history: History,
    pub look_ahead: LookAhead<'a>,
    pub entered: &'a mut Entered,
    /// The rest follow from the above.
    pub epoch_key: EpochKey,
    /// Until then, a timestamp changes nothing but `known.now`.
    steady_until: Moment,
    /// Turns ticks into the `time` column, where that comes from the trace.
    clock: Option<Clock>,
    /// Timestamps can be compared with the side-band records' moments.
    has_trace_time: bool,
    process: Option<&'a Space>,
    kernel: Option<&'a Space>,
    /// The last answer of `Switches::threads_on`, which without timestamps is asked again and again.
    threads_on_cpu: Option<(Window, Vec<i32>)>,
}

impl<'a> ExecutionState<'a> {
    /// With no `resumed`, the state in which a fragment begins.
    pub fn new(
        context: &'a DecodeContext<'a>,
        source: Source,
        resumed: Option<(Known, Past)>,
        look_ahead: LookAhead<'a>,
        entered: &'a mut Entered,
    ) -> Self {
        let recording = context.load_map.recording;
        let fragment = &recording.fragments[source.fragment as usize];
        let unit = &recording.units[source.unit as usize];
        let is_new = resumed.is_none();
        let is_per_cpu = recording.thread_streams.is_empty() && recording.format.has_records();
        let (known, past) = resumed.unwrap_or_else(|| {
            let known = Known {
                pe: PeContext {
                    cpu: unit.cpu,
                    // A shared sink's record names a thread of the CPU that emptied it.
                    tid: fragment
                        .tid
                        .filter(|_| !is_per_cpu || fragment.stream == Some(source.unit)),
                    ..PeContext::default()
                },
                now: fragment.window.start,
                thread_until: 0,
                kernel_at_el2: unit.config.vmid_is_thread_id() && recording.format.has_records(),
                host_resumes_at: None,
                guest_resumes_at: None,
                is_secure: false,
                identity: if is_per_cpu {
                    Identity::FromRecords
                } else {
                    Identity::Traced
                },
            };
            let past = Past {
                had_gap: fragment.lost_before.is_some(),
                ran_process: false,
            };
            (known, past)
        });
        let is_dated = context.time_source == TimeSource::Trace;
        let mut state = Self {
            context,
            source,
            fragment,
            config: unit.config,
            process: (known.pe.space).map(|index| &recording.spaces[index as usize]),
            kernel: recording.kernel(source.unit),
            known,
            history: History::after(past),
            look_ahead,
            entered,
            epoch_key: EpochKey::default(),
            steady_until: 0,
            clock: is_dated.then_some(recording.clock),
            has_trace_time: is_dated && recording.timed,
            threads_on_cpu: None,
        };
        if is_new {
            state.look_up_thread();
        }
        state.update_epoch();
        state
    }

    pub fn recording(&self) -> &'a Recording {
        self.context.load_map.recording
    }

    pub fn pe(&self) -> &PeContext {
        &self.known.pe
    }

    pub fn mark(&self, leg: usize) -> Mark {
        let PeContext { cpu, pid, tid, .. } = self.known.pe;
        Mark {
            leg,
            time: None,
            cpu,
            pid,
            tid,
        }
    }

    /// The run-time address of a location in the present process or the kernel.
    pub fn ip(&self, location: ModuleOffset) -> RuntimeAddress {
        self.context.load_map.ip(self.pe().space, location)
    }

    /// A bare buffer or a snapshot has one memory for all that a core runs, and none of Linux's
    /// conventions.
    pub fn is_linux(&self) -> bool {
        self.recording().format.has_records()
    }

    fn tid_is_vmid(&self) -> bool {
        self.config.vmid_is_context_id() || self.config.vmid_is_thread_id() && self.is_linux()
    }

    fn tid_in(&self, packet: Context) -> Option<i32> {
        let traced = match self.tid_is_vmid() {
            true => packet.vmid,
            false => packet.context_id.filter(|_| self.config.context_ids()),
        };
        traced.map(|id| id as i32)
    }

    /// A snapshot's dumps hold whatever ran, in any state.
    fn is_secure(&self, packet: Context) -> bool {
        packet.is_secure && self.is_linux()
    }

    pub fn changes_with(&self, packet: Context) -> bool {
        let pe = self.pe();
        let is_traced = self.known.identity == Identity::Traced;
        self.tid_in(packet)
            .is_some_and(|tid| !is_traced || Some(tid) != pe.tid)
            || packet.el.or(pe.el) != pe.el
            || self.is_secure(packet) != self.known.is_secure
    }

    pub fn set_context(&mut self, packet: Context) {
        self.known.is_secure = self.is_secure(packet);
        let pe = &mut self.known.pe;
        if packet.el == Some(1) && !self.config.is_etm4_or_ete() {
            // The older protocols say that Hyp mode was left, but not for which level.
            pe.el = None;
        } else if let Some(el) = packet.el {
            (pe.el, pe.kernel) = (Some(el), el > 0);
            match el {
                _ if self.known.is_secure => {}
                // EL0 belongs to whichever kernel ran last.
                0 => {}
                1 => pe.guest |= self.known.kernel_at_el2,
                _ => pe.guest = false,
            }
        }
        // A guest's kernel, or a trusted OS, writes its own thread IDs to the context ID.
        let is_hosts = !self.known.is_secure && (self.tid_is_vmid() || !self.pe().guest);
        if let Some(tid) = self.tid_in(packet).filter(|_| is_hosts) {
            self.set_thread(Some(tid), Identity::Traced);
        }
        self.update_epoch();
    }

    fn set_thread(&mut self, tid: Option<i32>, identity: Identity) {
        if (tid, identity) != (self.known.pe.tid, self.known.identity) {
            (self.known.pe.tid, self.known.identity) = (tid, identity);
            self.look_up_thread();
            self.update_epoch();
        }
    }

    fn look_up_thread(&mut self) {
        let recording = self.recording();
        self.known.thread_until = Moment::MAX;
        let thread = self.known.pe.tid.map(|tid| {
            let mut thread = recording.thread(tid, self.known.now);
            self.known.thread_until = thread.until;
            // With nothing finer than the fragment to go by, a thread has the name it ends with.
            while !self.has_trace_time
                && thread.until <= self.fragment.window.end
                && thread.until < Moment::MAX
            {
                match recording.thread(tid, thread.until) {
                    next if next.program == thread.program => thread = next,
                    _ => break,
                }
            }
            thread
        });
        let pe = &mut self.known.pe;
        pe.pid = match self.known.identity {
            Identity::Several { pid } => pid,
            _ => thread.as_ref().and_then(|thread| thread.pid),
        };
        pe.program = thread.as_ref().map_or(0, |thread| thread.program);
        pe.comm = thread.and_then(|thread| thread.comm);
        self.process = pe.pid.and_then(|pid| recording.process(pid));
        pe.space = self.process.map(|space| space.index);
        let is_new = |&index: &u32| !self.context.load_map.has_entered_space(index);
        self.entered.spaces.extend(pe.space.filter(is_new));
    }

    /// Must follow every change of what the key holds.
    fn update_epoch(&mut self) {
        let (load_map, known) = (&self.context.load_map, &self.known);
        let (mut changes, mut steady_until) = ([0; 2], known.thread_until);
        // The kernel's addresses mean the same in every process, so its targets are cached once.
        // That gains 5% on a system-wide trace.
        let is_apart = |space: &&Space| load_map.lies_below(space, self.kernel);
        let in_kernel = known.pe.el.is_some() && known.pe.kernel;
        let process = self.process.filter(|space| !(in_kernel && is_apart(space)));
        for space in process.into_iter().chain(self.kernel) {
            let (by_now, next) = load_map.changes_by(space, known.now);
            changes[0] += by_now;
            changes[1] += load_map.changes_by(space, self.fragment.window.end).0;
            steady_until = steady_until.min(next);
        }
        let follows_switches = known.pe.kernel && known.identity != Identity::Traced;
        self.steady_until = if follows_switches { 0 } else { steady_until };
        self.epoch_key = EpochKey {
            load_map: load_map.id,
            process: process.map(|space| space.index),
            kernel_space: self.kernel.map(|space| space.index),
            changes,
            el: known.pe.el,
            flags: [
                known.pe.kernel,
                known.pe.guest,
                known.kernel_at_el2,
                known.host_resumes_at.is_some(),
                self.history.own.ran_process,
                known.is_secure,
                known.identity == Identity::Several { pid: None },
            ],
        };
    }

    pub fn uses_timestamps(&self) -> bool {
        self.config.timestamps() && !self.context.ignore_timestamps
    }

    /// The `time` of rows that have these `ticks`.
    #[inline]
    pub fn time(&self, ticks: Option<u64>) -> Option<u64> {
        let by_clock = self.clock.zip(ticks).map(|(clock, it)| clock.time_ns(it));
        by_clock.or(self.fragment.time)
    }

    /// How `time` goes on after these `ticks`.
    #[inline]
    pub fn rate_at(&self, ticks: u64) -> Option<Rate> {
        (self.clock).map_or(Some(Rate::default()), |clock| clock.rate_at(ticks))
    }

    /// Moves the clock on to a timestamp's `time`. If more may change by then, it gives that moment
    /// instead, for `advance`.
    #[inline]
    pub fn pass(&mut self, time: Option<u64>) -> Option<Moment> {
        let time = time.filter(|_| self.has_trace_time)?;
        let moment = self.moment(time);
        if moment < self.steady_until {
            self.known.now = moment;
            return None;
        }
        Some(moment)
    }

    /// Whether `pass` would do no more than move the clock.
    pub fn is_steady_until(&self, time: Option<u64>) -> bool {
        let time = time.filter(|_| self.has_trace_time);
        time.is_none_or(|time| self.moment(time) < self.steady_until)
    }

    pub fn time_rises_between(&self, least: u64, greatest: u64) -> bool {
        self.clock
            .is_none_or(|clock| clock.rises_between(least, greatest))
    }

    fn moment(&self, time: u64) -> Moment {
        time.min(self.fragment.window.end).max(self.known.now)
    }

    /// Whether the thread's ID belongs to another process by then.
    pub fn process_changes_by(&self, moment: Moment) -> bool {
        let tid = self.pe().tid.filter(|_| moment >= self.known.thread_until);
        tid.is_some_and(|tid| self.recording().thread(tid, moment).pid != self.pe().pid)
    }

    /// Moves the clock on, which may change the PE context and the epoch.
    pub fn advance(&mut self, moment: Moment) {
        self.known.now = self.known.now.max(moment.min(self.fragment.window.end));
        if self.known.now >= self.known.thread_until {
            self.look_up_thread();
        }
        self.update_epoch();
    }
}
