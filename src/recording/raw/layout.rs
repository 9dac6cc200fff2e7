//! Finds whether a buffer has frames, and where they begin.
//!
//! Nothing marks a frame's start, so a stretch of the buffer is read in each of the 18 ways: with
//! no frames, as a trace port's, and in frames at each of 16 offsets. Only the right way gives
//! packets that parse.

use super::ring::{BLOCK_BYTES, Ring};
use super::samples::{Fit, Packaging, Samples};
use crate::coresight::{Config, FRAME_BYTES, FULL_SYNC, Port};

const FRAME: u64 = FRAME_BYTES as u64;
/// For `find`: enough for a buffer that is mostly something else.
pub const STRETCHES: u64 = 16;
/// Even with cycle counts and timestamps, trace has a packet of atoms or an address this often.
const MAX_BYTES_FOR_A_PACKET: u64 = 64;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub packaging: Packaging,
    /// The place of the first whole frame.
    pub start: u64,
}

#[derive(Clone, Copy)]
pub struct Reading {
    pub layout: Layout,
    pub fit: Fit,
    /// Another layout parses as well, and gives other packets.
    pub is_ambiguous: bool,
    /// Little of the stretch is such trace, so what parsed may have done so by chance.
    pub is_sparse: bool,
}

/// The best reading of the first stretch that is trace. If none is, the error is the closest one.
/// So many `stretches` are tried from the start on, and then as many spread over the rest.
pub fn find(ring: &Ring<'_>, candidates: &[Config], stretches: u64) -> Result<Reading, Fit> {
    let (mut place, mut closest, mut sparse) = (0, Fit::default(), None);
    let mut step = BLOCK_BYTES;
    for stretch in 0..2 * stretches {
        let Some(start) = ring.first_nonzero(place) else {
            break;
        };
        // The zeros just before may be an A-sync's.
        let start = start.saturating_sub(2 * FRAME) / FRAME * FRAME;
        // Stretches overlap, so that one of them holds a whole period of synchronisation.
        let bytes = ring.read(start..start + 2 * BLOCK_BYTES);
        match read(ring, start, &bytes, candidates) {
            Some(reading) if reading.fit.is_trace() && !reading.is_sparse => return Ok(reading),
            Some(reading) if reading.fit.is_trace() => _ = sparse.get_or_insert(reading),
            Some(Reading { fit, .. }) if fit.packets > closest.packets => closest = fit,
            _ => {}
        }
        if stretch == stretches {
            step = step.max(ring.len() / stretches);
        }
        place = start + step;
    }
    sparse.ok_or(closest)
}

/// `bytes` lie at `place`, which is a multiple of a frame's size.
fn read(ring: &Ring<'_>, place: u64, bytes: &[u8], candidates: &[Config]) -> Option<Reading> {
    // However frames split an A-sync, three of its zeros stay together.
    memchr::memmem::find(bytes, &[0; 3])?;
    let frames = |start| (Packaging::Frames, start);
    // A buffer mostly begins with a frame, or else ends with one.
    let last = (ring.len() % FRAME) as usize;
    let mut ways = vec![frames(0), (Packaging::Bare, 0)];
    let port_start = Port::first_frame(bytes).filter(|&start| has_port_packets(&bytes[start..]));
    ways.extend(port_start.map(|start| (Packaging::Port, start)));
    ways.extend((last > 0).then(|| frames(last)));
    let likely = ways.len();
    ways.extend((1..FRAME_BYTES).filter(|&start| start != last).map(frames));

    let try_way = |(rank, (packaging, start)): (usize, (Packaging, usize))| {
        let mut samples = Samples::new(packaging, candidates[0]);
        samples.push(bytes.get(start..).unwrap_or_default());
        let fits = samples.by_id.values().map(|sample| sample.fit(candidates));
        (
            rank,
            packaging,
            start as u64,
            fits.fold(Fit::default(), Fit::plus),
        )
    };
    let tried = Vec::from_iter(ways.into_iter().enumerate().map(try_way));
    let best = Fit::best(&tried, |way| way.3);
    let &&(rank, packaging, start, fit) = best.first()?;
    let is_rival = |other: Fit| other.strangeness == fit.strangeness && other.flow != fit.flow;
    let layout = Layout { packaging, start };
    Some(Reading {
        layout: match packaging {
            Packaging::Port => port(ring).unwrap_or(Layout {
                start: place + start,
                ..layout
            }),
            _ => layout,
        },
        fit,
        is_sparse: MAX_BYTES_FOR_A_PACKET * fit.packets
            < bytes.iter().filter(|&&byte| byte != 0).count() as u64,
        is_ambiguous: rank >= likely && best.iter().any(|way| is_rival(way.3)),
    })
}

/// Linux marks a loss with a frame of four full synchronisation packets. Any others are a port's.
pub fn has_port_packets(frames: &[u8]) -> bool {
    memchr::memmem::find_iter(frames, &FULL_SYNC).any(|offset| {
        let frame = frames[offset - offset % FRAME_BYTES..].first_chunk::<FRAME_BYTES>();
        frame.is_some_and(|frame| frame.as_chunks().0 != [FULL_SYNC; 4])
    })
}

/// The layout of a buffer that a trace port filled.
pub fn port(ring: &Ring<'_>) -> Option<Layout> {
    let (place, _) = (ring.blocks(0)).find(|(_, block)| Port::first_frame(block).is_some())?;
    // Frames are counted back over one block at most.
    let from = place.saturating_sub(BLOCK_BYTES);
    let start = Port::first_frame(&ring.read(from..place + BLOCK_BYTES))?;
    Some(Layout {
        packaging: Packaging::Port,
        start: from + start as u64,
    })
}
