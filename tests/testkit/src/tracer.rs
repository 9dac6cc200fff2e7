//! Turns a program's flow into one fragment of packets, as a unit with its options would.

use crate::packets::{Context, Encoder, etm3, etm4};
use crate::unit::{Protocol, Unit};

/// The deepest that the architecture allows.
const RETURN_STACK_DEPTH: usize = 15;
/// Where a 32-bit kernel keeps its exception vectors.
const VECTORS: u64 = 0xffff_0000;

/// A waypoint instruction that ran.
#[derive(Clone, Copy, Debug)]
pub enum Waypoint {
    NotTaken,
    /// `link` is the return address of a call.
    Direct {
        target: u64,
        link: Option<u64>,
    },
    Indirect {
        target: u64,
        link: Option<u64>,
    },
}

/// Why user code stopped running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    SystemCall,
    Interrupt,
    Fault,
}

pub struct Tracer {
    unit: Unit,
    encoder: Encoder,
    context: Context,
    return_stack: Vec<u64>,
    waypoints: u64,
    uncommitted: u32,
}

impl Tracer {
    pub fn new(unit: Unit, context: Context) -> Self {
        let (encoder, return_stack) = (Encoder::new(unit), Vec::new());
        Self {
            unit,
            encoder,
            context,
            return_stack,
            waypoints: 0,
            uncommitted: 0,
        }
    }

    /// Later packets are this thread's.
    pub fn switch_to(&mut self, tid: u32) {
        self.context.tid = tid;
    }

    pub fn trace_on(&mut self, address: u64) {
        self.return_stack.clear();
        self.encoder.trace_on(address, self.context);
    }

    /// A periodic synchronisation point, between a waypoint and the instruction at `address`.
    pub fn sync(&mut self, address: u64) {
        self.commit();
        self.return_stack.clear();
        self.encoder.sync(address, self.context);
    }

    /// Instructions that are no waypoints ran.
    pub fn plain(&mut self, count: u64) {
        if self.unit.protocol == Protocol::Etm3 {
            (0..count).for_each(|_| self.encoder.atom(true));
        }
    }

    /// Says whether the trace has its target.
    pub fn waypoint(&mut self, waypoint: Waypoint) -> bool {
        let mut has_address = false;
        let link = match waypoint {
            Waypoint::NotTaken => {
                self.atom(false);
                None
            }
            Waypoint::Direct { link, .. } if !self.unit.branch_broadcast => {
                self.atom(true);
                link
            }
            Waypoint::Indirect { target, link: None }
                if self.return_stack.last() == Some(&target) =>
            {
                self.return_stack.pop();
                self.encoder.atom(true);
                None
            }
            Waypoint::Direct { target, link } | Waypoint::Indirect { target, link } => {
                self.encoder.branch_to(target);
                has_address = true;
                link
            }
        };
        if let Some(link) = link.filter(|_| self.unit.return_stack) {
            if self.return_stack.len() == RETURN_STACK_DEPTH {
                self.return_stack.remove(0);
            }
            self.return_stack.push(link);
        }
        self.waypoints += 1;
        self.uncommitted += 1;
        if self.uncommitted > self.unit.speculation / 2 {
            self.commit();
        }
        has_address
    }

    /// An exception into code that is not traced. `last` is the last instruction to run, if any
    /// has since the last waypoint.
    pub fn exit(&mut self, exit: Exit, last: Option<u64>, return_address: u64) {
        match &mut self.encoder {
            Encoder::Etm4(packets) => {
                let number = match exit {
                    Exit::SystemCall => etm4::exception::CALL,
                    Exit::Interrupt => etm4::exception::IRQ,
                    Exit::Fault => etm4::exception::DATA_FAULT,
                };
                packets.exception(number, return_address);
            }
            Encoder::Etm3(packets) => {
                let (number, vector) = match exit {
                    Exit::SystemCall => (etm3::exception::SVC, 0x08),
                    Exit::Interrupt => (etm3::exception::IRQ, 0x18),
                    Exit::Fault => (etm3::exception::DATA_ABORT, 0x10),
                };
                if let (Some(last), Protocol::Ptm) = (last, self.unit.protocol) {
                    packets.waypoint_update(last);
                }
                packets.exception(number, VECTORS + vector);
            }
        }
        self.uncommitted += 1;
        self.commit();
    }

    /// Sends a timestamp, if the unit has them on.
    pub fn timestamp(&mut self, ticks: u64) {
        if self.unit.timestamps {
            self.encoder.timestamp(ticks);
        }
    }

    /// Bytes that `drain` would give, but for a few atoms.
    pub fn written(&self) -> usize {
        self.encoder.written()
    }

    /// Takes the packets so far.
    pub fn drain(&mut self) -> Vec<u8> {
        self.commit();
        self.encoder.drain()
    }

    /// A speculating unit gets some outcomes wrong at first, and corrects them.
    fn atom(&mut self, taken: bool) {
        let (Encoder::Etm4(packets), 1..) = (&mut self.encoder, self.unit.speculation) else {
            return self.encoder.atom(taken);
        };
        match self.waypoints % 11 {
            2 => packets.atom(!taken).mispredict(),
            5 => packets.atom(!taken).atom(true).cancel_and_mispredict(1),
            7 => packets
                .atom(!taken)
                .atom(false)
                .atom(true)
                .cancel_and_mispredict(2),
            9 => packets.atom(taken).atom(true).address(0xbad0).cancel(1),
            _ => packets.atom(taken),
        };
    }

    fn commit(&mut self) {
        let elements = std::mem::take(&mut self.uncommitted);
        if let (Encoder::Etm4(packets), 1.., 1..) =
            (&mut self.encoder, self.unit.speculation, elements)
        {
            packets.commit(elements);
        }
    }
}
