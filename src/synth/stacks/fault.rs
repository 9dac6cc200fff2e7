//! The backtrace of a thread that ends in a fault.
//!
//! Most faults only bring a page in, and the thread goes on. One counts here if the thread is never
//! seen to go on, and its trace shows that it would have been.

use super::frame::{CodeAddress, Entry, Frame, NOWHERE, Stop};
use super::step::binary_address;
use super::thread::{Hole, Thread};
use crate::address::BinaryAddress;

/// Linux's functions from which a thread never comes back.
const LAST_FUNCTIONS: [&str; 2] = ["do_exit", "panic"];

/// An address that is further from its function's start is one of another binary.
const MAX_FUNCTION_BYTES: u64 = 1 << 32;

/// What `stacks` says of a frame in the backtrace.
#[derive(Clone, Copy)]
pub struct FaultFrame {
    /// It is the innermost.
    pub faulted: bool,
    /// Of the instruction that faulted, or at which the frame was to go on.
    pub address: Option<BinaryAddress>,
}

/// Takes the frames and the stop with which the thread's trace ends. Gives the backtrace, each
/// frame with its index in `frames`, outermost first. It is empty if there is no such fault.
pub fn backtrace(
    thread: &Thread<'_>,
    end: Option<(&[Frame], Option<Stop>)>,
) -> Vec<(usize, FaultFrame)> {
    let (frames, stop) = end.unwrap_or_default();
    let Some((depth @ 1.., fault)) = find(thread, frames, stop) else {
        return Vec::new();
    };
    let frames = &frames[..depth];
    let root = frames.iter().rposition(|frame| frame.entry.is_root());
    let describe = |index: usize| {
        let next = frames.get(index + 1);
        let address = next.map_or(fault, |callee| callee.returns_to);
        let frame = FaultFrame {
            faulted: next.is_none(),
            address: address_in(thread, &frames[index], address),
        };
        (index, frame)
    };
    (root.unwrap_or(0)..depth).map(describe).collect()
}

/// The number of frames that the fault struck, and its address.
fn find(thread: &Thread<'_>, frames: &[Frame], stop: Option<Stop>) -> Option<(usize, CodeAddress)> {
    let is_last = |frame: &Frame| {
        let symbol = thread.functions.get(frame.function).symbol(thread.code);
        frame.function.is_kernel() && symbol.is_some_and(|name| LAST_FUNCTIONS.contains(&name))
    };
    // The recording may have ended while the kernel was bringing the page in.
    let is_fatal = |frame: &Frame| {
        frame.handles_fault && (frame.entry != Entry::Exception || frames.iter().any(is_last))
    };
    if let Some(depth) = frames.iter().position(is_fatal) {
        return Some((depth, frames[depth].returns_to));
    }
    let stop = stop.filter(|stop| stop.is_fault)?;
    let would_be_seen = match thread.last_hole {
        Hole::None => true,
        Hole::Undecoded => address_in(thread, frames.last()?, stop.next).is_some(),
        Hole::Lost => false,
    };
    would_be_seen.then_some((frames.len(), stop.next))
}

fn address_in(thread: &Thread<'_>, frame: &Frame, address: CodeAddress) -> Option<BinaryAddress> {
    let function = thread.functions.get(frame.function);
    let address = binary_address(address, function.binary.filter(|_| address != NOWHERE)?);
    (address.0.abs_diff(function.start?.0) < MAX_FUNCTION_BYTES).then_some(address)
}
