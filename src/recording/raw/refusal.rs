//! Says what a file looks like that is no trace of the protocol which the user named.

use super::layout::{self, Reading};
use super::ring::{BLOCK_BYTES, Ring};
use super::samples::{Fit, Packaging, Samples};
use crate::coresight::{Architecture, Register, Registers};

/// For a file whose first bytes show that it is something else.
pub fn other_kind_of_file(head: &[u8]) -> Option<&'static str> {
    /// A short trace may consist of printable bytes, but for its A-sync.
    fn is_text(head: &[u8]) -> bool {
        let is_printable = |c: char| !c.is_control() || c.is_ascii_whitespace();
        let chunk = head.utf8_chunks().next();
        chunk.is_some_and(|it| {
            it.valid().len() + 4 > head.len() && it.valid().chars().all(is_printable)
        })
    }
    Some(match head {
        [] => "is empty. Capture again, and stop the trace before the sink is read",
        _ if head.starts_with(b"PERFILE2") => "is a perf.data, not a bare buffer. Leave --raw out",
        [0x7f, b'E', b'L', b'F', ..] => {
            "is an ELF file, not a trace buffer. Name the buffer, and give this file with --elf"
        }
        [b'P', b'A', b'R', b'1', ..] => "is a Parquet file, not a trace buffer",
        _ if is_text(head) => {
            "is text, not a trace buffer. If it is a hex dump, make bytes of it first, as with xxd -r"
        }
        _ => return None,
    })
}

/// `closest` is the best that reading it as `architecture` gave.
pub fn no_trace(
    ring: &Ring<'_>,
    architecture: Architecture,
    given: &Registers,
    closest: Fit,
) -> String {
    if ring.first_nonzero(0).is_none() {
        return "holds only zeros, so the sink took no trace. Check that a source was enabled"
            .into();
    }
    if is_dstream(ring) {
        return DSTREAM.into();
    }
    let fits = likely_protocols(ring);
    let names = Vec::from_iter(given.iter().map(|(name, _)| name)).join(", ");
    match (Fit::best(&fits, |it| it.1).first(), closest.first_fault) {
        _ if fits.iter().any(|it| it.0 == architecture) => format!(
            "does not parse with the given {names}, and does without. Leave --register out, or \
             check its values"
        ),
        (Some((other, _)), _) => looks_like(architecture, *other),
        (None, Some(fault)) => format!(
            "is no {architecture} trace that can be decoded: after its synchronisation packets \
             come faults, such as {fault}. Check that it is plain instruction trace, saved as it \
             lay in memory"
        ),
        (None, None) => format!(
            "is no {architecture} trace: it looks like other binary data, with no synchronisation \
             packet that instructions follow, in frames or not"
        ),
    }
}

/// Those as which much of the buffer's start or middle parses, with no register given.
fn likely_protocols(ring: &Ring<'_>) -> Vec<(Architecture, Fit)> {
    let fit = |architecture: Architecture| {
        let candidates = architecture.candidates(&Registers::default());
        let reading = layout::find(ring, &candidates, 2).ok()?;
        (!reading.is_sparse).then_some((architecture, reading.fit))
    };
    Architecture::ALL.into_iter().filter_map(fit).collect()
}

pub fn looks_like(named: Architecture, other: Architecture) -> String {
    format!("looks like {other} trace, not {named}. Give --raw {other}")
}

const DSTREAM: &str = "looks like a DSTREAM capture, which has the probe's own bytes after every \
                       504 of trace. That is not supported: capture from an on-chip buffer";

/// Whether a trace port's frames are out of step after most blocks of 512 bytes.
fn is_dstream(ring: &Ring<'_>) -> bool {
    const BLOCK: u64 = 512;
    let bytes = ring.read(0..BLOCK_BYTES);
    let config = Architecture::Etm4.candidates(&Registers::default())[0];
    let losses = |blocks: &mut dyn Iterator<Item = &[u8]>| {
        let mut samples = Samples::new(Packaging::Port, config);
        blocks.for_each(|block| samples.push(block));
        samples.losses
    };
    let blocks = || bytes.chunks_exact(BLOCK as usize);
    layout::has_port_packets(&bytes)
        && losses(&mut blocks()) > 2 + 4 * losses(&mut blocks().map(|block| &block[..504]))
}

/// Refuses a reading that parses, but is not to be trusted.
pub fn check(ring: &Ring<'_>, architecture: Architecture, reading: &Reading) -> Result<(), String> {
    if is_dstream(ring) {
        return Err(DSTREAM.into());
    }
    if reading.is_sparse
        && let Some(&&(other, _)) = Fit::best(&likely_protocols(ring), |it| it.1).first()
        && other != architecture
    {
        return Err(looks_like(architecture, other));
    }
    if reading.is_ambiguous {
        return Err(
            "begins and ends inside a frame, and is too short to show where frames begin. \
                    Save the buffer from its first byte"
                .into(),
        );
    }
    Ok(())
}

pub fn speculates() -> String {
    format!(
        "holds speculative trace, and which of it stands depends on the trace unit's depth of \
         speculation, TRCIDR8. {}",
        Register::remedy("TRCIDR8")
    )
}
