//! Counts by context, as the counted samples that `llvm-profgen --perfscript` reads.
//!
//! `--unsymbolized-profile` has a form with contexts too, but version 22 reads only contexts that
//! are already function names and lines, and crashes on those if the binary has pseudo probes.
//!
//! A sample is a count, a call stack and the last branches, newest first. The reader goes back
//! through the branches, undoing calls and returns, and counts each and the range between two:
//!
//! ```text
//! 300                                          the count
//!     1                                        the running frame
//!     109a4                                    return addresses, innermost first
//!  0x10954/0x1/-/-/-/0 0x109a0/0x1094c/P/-/-/0   a call, and the range 1094c-10954 after it
//! ```
//!
//! A branch with `-` in place of `P` only bounds the range. It leads to or from another binary, so
//! that no function gets a count from it.

use std::io::Write;

use rustc_hash::FxHashMap;

use crate::address::BinaryAddress;
use crate::error::Result;
use crate::export::contexts::{ContextId, Ending, Line, Profile, Sum, recursion};
use crate::export::counts::{Branch, BranchKind, Range};
use crate::export::request::Request;
use crate::parallel;

/// The address that `llvm-profgen` gives to all code outside the binary.
pub const ELSEWHERE: BinaryAddress = BinaryAddress(1);
/// The contexts whose text one thread makes at a time.
const CONTEXTS_AT_ONCE: usize = 256;

/// One of a sample's last branches.
#[derive(Clone, Copy)]
struct Entry {
    from: BinaryAddress,
    to: BinaryAddress,
    counted: bool,
}

impl Entry {
    fn bound(from: BinaryAddress, to: BinaryAddress) -> Self {
        let counted = false;
        Self { from, to, counted }
    }

    fn of(branch: Branch) -> Self {
        Self {
            from: branch.from.unwrap_or(ELSEWHERE),
            to: branch.to.unwrap_or(ELSEWHERE),
            counted: true,
        }
    }
}

/// A branch, with the count that no sample has taken yet.
struct Arrival {
    branch: Branch,
    ending: Ending,
    /// The context of its source.
    source: ContextId,
    left: u64,
}

pub fn write(request: &Request<'_>, mut profile: Profile, out: &mut dyn Write) -> Result<()> {
    let sums = std::mem::take(&mut profile.sums);
    let mut contexts = by_context(&profile, sums);
    contexts.sort_unstable_by_key(|(context, _)| profile.paths.get(*context));
    let chunks = Vec::from_iter(contexts.chunks(CONTEXTS_AT_ONCE));
    let text = |chunk: &&[(ContextId, Vec<Sum>)]| {
        let mut writer = Writer {
            profile: &profile,
            text: Vec::new(),
        };
        (chunk.iter()).for_each(|(context, sums)| writer.context(*context, sums));
        writer.text
    };
    for wave in chunks.chunks(8 * parallel::cores()) {
        for text in parallel::map(wave, parallel::cores(), text) {
            (out.write_all(&text)).map_err(|cause| request.write_error(cause))?;
        }
    }
    Ok(())
}

/// Puts each call with its callee's ranges, and all else in its own context.
fn by_context(profile: &Profile, sums: Vec<Sum>) -> Vec<(ContextId, Vec<Sum>)> {
    let mut contexts = vec![Vec::new(); profile.paths.limit()];
    for sum in sums {
        let ContextId(index) = match profile.lines[sum.line as usize] {
            Line::Branch(_, Ending::Call { returns_to }) => {
                profile.paths.callee(sum.context, returns_to)
            }
            _ => sum.context,
        };
        contexts.resize(contexts.len().max(index as usize + 1), Vec::new());
        contexts[index as usize].push(sum);
    }
    let contexts = (0..).map(ContextId).zip(contexts);
    contexts.filter(|(_, sums)| !sums.is_empty()).collect()
}

struct Writer<'a> {
    profile: &'a Profile,
    text: Vec<u8>,
}

impl Writer<'_> {
    /// A range shares its sample with a branch that leads to it. At a function's start it must:
    /// any branch to there counts as an entry.
    fn context(&mut self, context: ContextId, sums: &[Sum]) {
        let Profile { paths, lines, .. } = self.profile;
        let path = paths.get(context);
        let (mut ranges, mut arrivals, mut returns) = (Vec::new(), Vec::new(), Vec::new());
        for sum in sums {
            let arrival = |branch, ending| Arrival {
                branch,
                ending,
                source: sum.context,
                left: sum.count,
            };
            match lines[sum.line as usize] {
                Line::Range(range, ending) => ranges.push((range, ending, sum.count)),
                Line::Branch(branch, Ending::Return) => {
                    returns.push(arrival(branch, Ending::Return))
                }
                Line::Branch(branch, ending) => arrivals.push(arrival(branch, ending)),
            }
        }
        ranges.sort_unstable();
        for list in [&mut arrivals, &mut returns] {
            list.sort_unstable_by_key(|it| {
                (it.branch.to, it.branch, it.ending, paths.get(it.source))
            });
        }
        let by_source: FxHashMap<_, _> = (returns.iter().enumerate())
            .filter(|(_, it)| it.branch.to.as_ref() == path.last())
            .filter(|(_, it)| it.branch.kind == BranchKind::Return)
            .map(|(index, it)| (it.branch.from, index))
            .collect();

        for (range, ending, mut left) in ranges {
            let first = arrivals.partition_point(|it| it.branch.to < Some(range.first));
            let mut leading = (arrivals[first..].iter_mut())
                .take_while(|it| it.branch.to == Some(range.first))
                .filter(|it| it.left > 0);
            let mut exit = by_source.get(&Some(range.last)).map(|&it| &mut returns[it]);
            let mut arrival = leading.next();
            while left > 0 {
                arrival = arrival.filter(|it| it.left > 0).or_else(|| leading.next());
                exit = exit.filter(|it| it.left > 0);
                let count = (arrival.iter().chain(&exit)).fold(left, |most, it| most.min(it.left));
                (arrival.iter_mut().chain(&mut exit)).for_each(|it| it.left -= count);
                left -= count;
                self.range(
                    count,
                    path,
                    arrival.as_deref(),
                    (range, ending),
                    exit.is_some(),
                );
            }
        }
        for arrival in arrivals.iter().chain(&returns).filter(|it| it.left > 0) {
            let stack = self.stack_after(arrival, path);
            let padding = Entry::bound(ELSEWHERE, ELSEWHERE);
            self.sample(arrival.left, &stack, [Entry::of(arrival.branch), padding]);
        }
    }

    /// The reader takes a range's context from the stack, after it has undone the last instruction.
    /// So a call needs its return address there, and a return has to lead to the innermost one.
    fn range(
        &mut self,
        count: u64,
        path: &[BinaryAddress],
        arrival: Option<&Arrival>,
        (range, ending): (Range, Ending),
        counts_return: bool,
    ) {
        let mut stack = arrival.map_or_else(|| path.to_vec(), |it| self.stack_after(it, path));
        let mut last = Entry::bound(range.last, ELSEWHERE);
        match ending {
            Ending::Call { returns_to } => stack.push(returns_to),
            Ending::Return => {
                (last.to, last.counted) = (stack.pop().unwrap_or(ELSEWHERE), counts_return)
            }
            Ending::Other => {}
        }
        let first = arrival.map_or(Entry::bound(ELSEWHERE, range.first), |it| {
            Entry::of(it.branch)
        });
        self.sample(count, &stack, [last, first]);
    }

    /// `path` is that of the context under which the branch is listed.
    fn stack_after(&self, arrival: &Arrival, path: &[BinaryAddress]) -> Vec<BinaryAddress> {
        match arrival.ending {
            Ending::Return => path[..path.len().saturating_sub(1)].to_vec(),
            // A recursive call is left for the reader to fold, so that it counts for its caller.
            Ending::Call { returns_to } => {
                let caller = self.profile.paths.get(arrival.source);
                let unfolded = [caller, &[returns_to]].concat();
                match recursion(&unfolded) {
                    Some(_) => unfolded,
                    None => path.to_vec(),
                }
            }
            Ending::Other => path.to_vec(),
        }
    }

    fn sample(&mut self, count: u64, stack: &[BinaryAddress], entries: [Entry; 2]) {
        // The reader drops a sample whose running frame is in a prologue or an epilogue.
        let frames = [&ELSEWHERE].into_iter().chain(stack.iter().rev());
        let text = &mut self.text;
        _ = writeln!(text, "{count}");
        frames.for_each(|frame| _ = writeln!(text, "\t{:x}", frame.0));
        for Entry { from, to, counted } in entries {
            let flag = if counted { 'P' } else { '-' };
            _ = write!(text, " {:#x}/{:#x}/{flag}/-/-/0", from.0, to.0);
        }
        text.push(b'\n');
    }
}
