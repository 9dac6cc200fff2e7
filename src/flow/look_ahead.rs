//! Reads ahead for timestamps, which follow the instructions that they date.

use std::collections::VecDeque;

use super::reader::Reader;
use crate::coresight::{Config, Consumer, Decoder, Deformatter, Element, Protocol};
use crate::isa::Isa;
use crate::recording::{Fragment, Recording};

/// A second pass over one source's packets in one fragment, made only as far as it is asked.
pub struct LookAhead<'a> {
    reader: Reader<'a>,
    deformatter: Deformatter,
    lane: u8,
    config: Config,
    decoder: Decoder,
    found: Found,
}

/// Positions and ticks.
struct Found(VecDeque<(u64, u64)>);

impl Consumer for Found {
    fn atoms(&mut self, _: u32, _: u32, _: u64) {}

    fn address(&mut self, _: u64, _: Isa, _: u64) {}

    fn element(&mut self, element: Element, at: u64) {
        if let Element::Timestamp(ticks @ 1..) = element {
            self.0.push_back((at, ticks));
        }
    }
}

impl<'a> LookAhead<'a> {
    pub fn new(recording: &'a Recording, fragment: &'a Fragment, lane: u8, config: Config) -> Self {
        let mut deformatter = Deformatter::default();
        Self {
            reader: Reader::new(recording, fragment, &mut deformatter),
            deformatter,
            lane,
            config,
            decoder: Decoder::new(&config),
            found: Found(VecDeque::new()),
        }
    }

    /// The first timestamp at or after `position`, which must not go back from call to call.
    pub fn ticks_from(&mut self, position: u64) -> Option<u64> {
        loop {
            while let Some(&(at, ticks)) = self.found.0.front() {
                if at >= position {
                    return Some(ticks);
                }
                self.found.0.pop_front();
            }
            let step = self.reader.step(&mut self.deformatter)?;
            for lane in self.deformatter.lanes() {
                let mut used = lane.unread().len();
                if lane.id == self.lane {
                    let fed = self
                        .decoder
                        .feed(lane.unread(), lane.position(), &mut self.found);
                    used = if step.barrier { used } else { fed };
                }
                lane.consume(used);
            }
            if step.barrier {
                self.decoder = Decoder::new(&self.config);
            }
        }
    }
}
