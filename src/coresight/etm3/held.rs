//! Holds back the last instruction, which an exception may yet cancel, and all that follows it.

use crate::coresight::{Consumer, Element};
use crate::isa::Isa;

/// With this many calls behind it, an instruction is taken to have completed. This bounds memory:
/// real trace has a handful, since cycle counts in a row are merged.
const MAX_FOLLOWERS: usize = 4096;

#[derive(Clone, Default, PartialEq)]
pub struct Held {
    /// The outcome and its position.
    atom: Option<(u32, u64)>,
    /// Empty unless an atom is held.
    followers: Vec<(Follower, u64)>,
}

#[derive(Clone, PartialEq)]
enum Follower {
    Address(u64, Isa),
    Element(Element),
}

impl Held {
    /// A consumer that passes on to `consumer` whatever can no longer be cancelled.
    pub fn before<'a, S: Consumer>(&'a mut self, consumer: &'a mut S) -> impl Consumer {
        Holding {
            held: self,
            consumer,
        }
    }

    /// The instruction completed.
    pub fn release(&mut self, consumer: &mut impl Consumer) {
        if let Some((outcome, at)) = self.atom.take() {
            consumer.atoms(outcome, 1, at);
        }
        for (follower, at) in self.followers.drain(..) {
            match follower {
                Follower::Address(address, isa) => consumer.address(address, isa, at),
                Follower::Element(element) => consumer.element(element, at),
            }
        }
    }

    /// The instruction did not complete. So it returned from no exception, and the address that
    /// a periodic I-sync gave for the next one was not reached. Time passed all the same.
    pub fn cancel(&mut self, consumer: &mut impl Consumer) {
        self.atom = None;
        self.followers.retain(|(follower, _)| {
            !matches!(
                follower,
                Follower::Address(..) | Follower::Element(Element::ExceptionReturn)
            )
        });
        self.release(consumer);
    }
}

struct Holding<'a, S> {
    held: &'a mut Held,
    consumer: &'a mut S,
}

impl<S: Consumer> Holding<'_, S> {
    fn follow(&mut self, follower: Follower, at: u64) {
        self.held.followers.push((follower, at));
        if self.held.atom.is_none() || self.held.followers.len() >= MAX_FOLLOWERS {
            self.held.release(self.consumer);
        }
    }
}

impl<S: Consumer> Consumer for Holding<'_, S> {
    fn atoms(&mut self, outcomes: u32, count: u32, at: u64) {
        let Some(last) = count.checked_sub(1) else {
            return;
        };
        self.held.release(self.consumer);
        if last > 0 {
            self.consumer.atoms(outcomes & !(1 << last), last, at);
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
