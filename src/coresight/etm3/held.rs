//! Holds back the last instruction, which an exception may yet cancel, and all that follows it.

use crate::coresight::{Element, Sink};
use crate::isa::Isa;

/// With this many calls behind it, an instruction is taken to have completed. This bounds memory:
/// real trace has a handful, since cycle counts in a row are merged.
const MAX_FOLLOWERS: usize = 4096;

#[derive(Default)]
pub struct Held {
    /// The outcome and its position.
    atom: Option<(u32, u64)>,
    /// Empty unless an atom is held.
    followers: Vec<(Follower, u64)>,
}

enum Follower {
    Address(u64, Isa),
    Element(Element),
}

impl Held {
    /// A sink that passes on to `sink` whatever can no longer be cancelled.
    pub fn before<'a, S: Sink>(&'a mut self, sink: &'a mut S) -> impl Sink {
        Holding { held: self, sink }
    }

    /// The instruction completed.
    pub fn release(&mut self, sink: &mut impl Sink) {
        if let Some((outcome, at)) = self.atom.take() {
            sink.atoms(outcome, 1, at);
        }
        for (follower, at) in self.followers.drain(..) {
            match follower {
                Follower::Address(address, isa) => sink.address(address, isa, at),
                Follower::Element(element) => sink.element(element, at),
            }
        }
    }

    /// The instruction did not complete. So it returned from no exception, and the address that
    /// a periodic I-sync gave for the next one was not reached. Time passed all the same.
    pub fn cancel(&mut self, sink: &mut impl Sink) {
        self.atom = None;
        self.followers.retain(|(follower, _)| {
            !matches!(
                follower,
                Follower::Address(..) | Follower::Element(Element::ExceptionReturn)
            )
        });
        self.release(sink);
    }
}

struct Holding<'a, S> {
    held: &'a mut Held,
    sink: &'a mut S,
}

impl<S: Sink> Holding<'_, S> {
    fn follow(&mut self, follower: Follower, at: u64) {
        self.held.followers.push((follower, at));
        if self.held.atom.is_none() || self.held.followers.len() >= MAX_FOLLOWERS {
            self.held.release(self.sink);
        }
    }
}

impl<S: Sink> Sink for Holding<'_, S> {
    fn atoms(&mut self, outcomes: u32, count: u32, at: u64) {
        let Some(last) = count.checked_sub(1) else {
            return;
        };
        self.held.release(self.sink);
        if last > 0 {
            self.sink.atoms(outcomes & !(1 << last), last, at);
        }
        self.held.atom = Some((outcomes >> last, at));
    }

    fn address(&mut self, address: u64, isa: Isa, at: u64) {
        self.follow(Follower::Address(address, isa), at);
    }

    fn element(&mut self, element: Element, at: u64) {
        if let Element::Cycles(more) = element
            && let Some((Follower::Element(Element::Cycles(cycles)), _)) =
                self.held.followers.last_mut()
            && let Some(sum) = cycles.checked_add(more)
        {
            *cycles = sum;
        } else {
            self.follow(Follower::Element(element), at);
        }
    }
}
