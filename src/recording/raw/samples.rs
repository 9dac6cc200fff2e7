//! The first bytes of each source in a buffer, and how well they parse.

use std::collections::BTreeMap;

use crate::coresight::{Config, Deformatter, FRAME_BYTES, Port, Survey, find_sync};

/// Sixteen periods of synchronisation, as Linux sets a trace unit up.
const SAMPLE_BYTES: usize = 64 << 10;
const LONGEST_SYNC: usize = 12;
/// A reading with this many packets and no fault needs no rival.
const CONVINCING_PACKETS: u64 = 1000;

/// How a buffer holds its sources' bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packaging {
    Frames,
    /// One source, and no frames.
    Bare,
    /// Frames, with the synchronisation packets of a trace port.
    Port,
}

/// A source's bytes from its first A-sync on. Trace was lost between the pieces.
#[derive(Default)]
pub struct Sample {
    pieces: Vec<Vec<u8>>,
    pub bytes: usize,
    /// The last piece goes on.
    is_open: bool,
    /// While it does not, the bytes that may begin an A-sync.
    tail: Vec<u8>,
}

pub struct Samples {
    packaging: Packaging,
    /// Of the protocol whose A-syncs are sought.
    config: Config,
    deformatter: Deformatter,
    port: Port,
    pub by_id: BTreeMap<u8, Sample>,
    /// How often the packaging showed that trace was lost.
    pub losses: u64,
}

impl Samples {
    pub fn new(packaging: Packaging, config: Config) -> Self {
        Self {
            packaging,
            config,
            deformatter: Deformatter::default(),
            port: Port::default(),
            by_id: BTreeMap::new(),
            losses: 0,
        }
    }

    /// Takes the buffer's next bytes, which in plain frames are whole ones.
    pub fn push(&mut self, mut bytes: &[u8]) {
        loop {
            let frames = &mut self.deformatter;
            let until_loss = match self.packaging {
                Packaging::Frames => frames.push_frames(bytes, 0).map(|at| at + FRAME_BYTES),
                Packaging::Port => self.port.push(bytes, 0, frames),
                Packaging::Bare => {
                    frames.push_raw(bytes, 0);
                    None
                }
            };
            for lane in frames
                .lanes()
                .iter_mut()
                .filter(|it| !it.unread().is_empty())
            {
                (self.by_id.entry(lane.id).or_default()).extend(&self.config, lane.unread());
                lane.consume(lane.unread().len());
            }
            let Some(used) = until_loss else { return };
            self.by_id.values_mut().for_each(Sample::end_piece);
            self.losses += 1;
            bytes = &bytes[used..];
        }
    }
}

impl Sample {
    pub fn is_full(&self) -> bool {
        self.bytes >= SAMPLE_BYTES
    }

    fn extend(&mut self, config: &Config, bytes: &[u8]) {
        if self.is_full() {
            return;
        }
        if let Some(piece) = self.pieces.last_mut().filter(|_| self.is_open) {
            piece.extend_from_slice(bytes);
            self.bytes += bytes.len();
            return;
        }
        self.tail.extend_from_slice(bytes);
        match find_sync(config, &self.tail) {
            Some(start) => {
                self.bytes += self.tail.len() - start;
                self.pieces.push(self.tail.split_off(start));
                self.is_open = true;
            }
            None => {
                _ = self
                    .tail
                    .drain(..self.tail.len().saturating_sub(LONGEST_SYNC))
            }
        }
    }

    fn end_piece(&mut self) {
        self.is_open = false;
        self.tail.clear();
    }

    pub fn survey(&self, config: &Config) -> Survey {
        let mut survey = Survey::default();
        self.pieces.iter().for_each(|it| survey.add(config, it));
        survey
    }

    /// The best of the `candidates`, as far as it takes to judge the sample.
    pub fn fit(&self, candidates: &[Config]) -> Fit {
        let mut fits = Vec::new();
        for config in candidates.iter().filter(|_| self.bytes > 0) {
            let fit = Fit::of(&self.survey(config));
            if fit.faults == 0 && fit.packets >= CONVINCING_PACKETS {
                return fit;
            }
            fits.push(fit);
        }
        let best = Fit::best(&fits, |fit| *fit).first().copied();
        best.copied().unwrap_or_default()
    }
}

/// How well some bytes read as trace.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fit {
    pub packets: u64,
    pub faults: u64,
    pub strangeness: u64,
    pub first_fault: Option<&'static str>,
    /// Equal for two readings that found the same.
    pub flow: u64,
}

impl Fit {
    pub fn of(survey: &Survey) -> Self {
        Self {
            packets: survey.packets,
            faults: survey.faults,
            strangeness: survey.strangeness(),
            first_fault: survey.first_fault,
            flow: survey.flow(),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            packets: self.packets + other.packets,
            faults: self.faults + other.faults,
            strangeness: self.strangeness + other.strangeness,
            first_fault: self.first_fault.or(other.first_fault),
            flow: self.flow ^ other.flow,
        }
    }

    /// Bytes that are no trace have a fault every few packets.
    pub fn is_trace(self) -> bool {
        const PACKETS_FOR_A_FAULT: u64 = 16;
        self.packets > 0 && self.packets >= PACKETS_FOR_A_FAULT * self.faults
    }

    /// Whether `other`, a reading of the same bytes as a like protocol, is plainly the right one.
    pub fn is_worse_than(self, other: Self) -> bool {
        /// Fewer may be damage.
        const MIN_TELLING_FAULTS: u64 = 3;
        let has_fewer_faults = self.faults >= MIN_TELLING_FAULTS && 4 * other.faults < self.faults;
        // All of ETMv3's packets parse as PTM's, but with scattered addresses.
        let is_plainer =
            other.faults <= self.faults && 2 * other.strangeness + 2 < self.strangeness;
        other.is_trace() && 2 * other.packets >= self.packets && (has_fewer_faults || is_plainer)
    }

    /// The readings with the fewest faults, of those that get a good part of the way. The least
    /// strange come first, and equal ones stay in order.
    pub fn best<T>(readings: &[T], fit: impl Fn(&T) -> Self) -> Vec<&T> {
        let most = readings.iter().map(|it| fit(it).packets).max().unwrap_or(0);
        let mut best = Vec::from_iter(readings.iter().filter(|it| 2 * fit(it).packets >= most));
        let fewest = best.iter().map(|it| fit(it).faults).min();
        best.retain(|it| Some(fit(it).faults) == fewest);
        best.sort_by_key(|it| fit(it).strangeness);
        best
    }
}
