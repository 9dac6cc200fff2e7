//! Holds trace back until the trace unit commits it, and hands on what is committed.
//! The elements that a commit or a cancel counts are those that Arm IHI 0064 calls P0 elements.

use std::collections::VecDeque;

use super::packet::{Address, Atoms, FullContext};
use crate::coresight::{Consumer, Element};
use crate::isa::Isa;

/// No trace unit holds back this much: the architecture's counter is far smaller in practice.
const MAX_HELD: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Item {
    Atoms(Atoms),
    /// Uncommitted elements from before the synchronisation point.
    Unseen(u32),
    Address(Address),
    Context(FullContext),
    SourceAddress(Address),
    Q(Option<u32>, Address),
    /// An element that a commit counts.
    Counted(Element),
    /// An element that is committed or cancelled with the counted one before it.
    Attached(Element),
    /// An element that is true whatever is cancelled.
    Certain(Element),
}

impl Item {
    fn weight(&self) -> u32 {
        match self {
            Self::Atoms(atoms) => atoms.count,
            Self::Unseen(count) => *count,
            Self::SourceAddress(_) | Self::Q(..) | Self::Counted(_) => 1,
            _ => 0,
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Speculation {
    most_uncommitted: u64,
    held: VecDeque<(Item, u64)>,
    uncommitted: u64,
    /// `None` until a context says whether instruction set 0 is A64 or A32.
    set_0: Option<Isa>,
    /// The latest address, if nothing has run since: a context can still change its meaning.
    fresh_address: Option<Address>,
}

impl Speculation {
    pub fn new(most_uncommitted: u32) -> Self {
        Self {
            most_uncommitted: most_uncommitted.into(),
            ..Self::default()
        }
    }

    /// Instruction set 0, if atoms and addresses may go straight to the consumer.
    pub fn bypass(&self) -> Option<Isa> {
        self.set_0.filter(|_| self.most_uncommitted == 0)
    }

    /// The position of the oldest packet that is held back.
    pub fn held_since(&self) -> Option<u64> {
        self.held.front().map(|&(_, at)| at)
    }

    /// Tells of the last packet that went straight to the consumer.
    pub fn bypassed(&mut self, address: Option<Address>) {
        self.fresh_address = address;
    }

    pub fn push(&mut self, item: Item, at: u64, consumer: &mut impl Consumer) {
        if self.most_uncommitted == 0 {
            return self.release(item, at, consumer);
        }
        self.uncommitted += u64::from(item.weight());
        self.held.push_back((item, at));
        // What lies deeper than the unit can speculate is committed, with no packet to say so.
        let overfull = u64::from(self.held.len() > MAX_HELD);
        let excess = self.uncommitted.saturating_sub(self.most_uncommitted);
        self.release_oldest(excess.max(overfull), consumer);
    }

    pub fn commit(&mut self, count: u32, consumer: &mut impl Consumer) -> Result<(), &'static str> {
        let too_many = self.most_uncommitted > 0 && u64::from(count) > self.uncommitted;
        self.release_oldest(count.into(), consumer);
        if too_many {
            Err("a commit of more than was traced")
        } else {
            Ok(())
        }
    }

    fn release_oldest(&mut self, mut count: u64, consumer: &mut impl Consumer) {
        while let Some((item, at)) = self.held.pop_front() {
            let weight = u64::from(item.weight());
            let taken = weight.min(count);
            count -= taken;
            self.uncommitted -= taken;
            if taken == weight {
                self.release(item, at, consumer);
                continue;
            }
            let taken = taken as u32;
            let rest = match item {
                Item::Atoms(Atoms { outcomes, count }) if taken > 0 => {
                    let oldest = Atoms {
                        outcomes: outcomes & ((1 << taken) - 1),
                        count: taken,
                    };
                    self.release(Item::Atoms(oldest), at, consumer);
                    Item::Atoms(Atoms {
                        outcomes: outcomes >> taken,
                        count: count - taken,
                    })
                }
                Item::Unseen(count) => Item::Unseen(count - taken),
                whole => whole,
            };
            return self.held.push_front((rest, at));
        }
    }

    pub fn cancel(&mut self, mut count: u32) -> Result<(), &'static str> {
        self.uncommitted = (self.uncommitted.checked_sub(count.into()))
            .ok_or("a cancel of more than was traced")?;
        let mut certain = Vec::new();
        while count > 0
            && let Some((item, at)) = self.held.pop_back()
        {
            let left = item.weight().saturating_sub(count);
            count -= item.weight() - left;
            match item {
                Item::Certain(_) => certain.push((item, at)),
                Item::Atoms(atoms) if left > 0 => {
                    let outcomes = atoms.outcomes & ((1 << left) - 1);
                    self.held.push_back((
                        Item::Atoms(Atoms {
                            outcomes,
                            count: left,
                        }),
                        at,
                    ));
                }
                Item::Unseen(_) if left > 0 => self.held.push_back((Item::Unseen(left), at)),
                _ => {}
            }
        }
        self.held.extend(certain.into_iter().rev());
        Ok(())
    }

    /// Inverts the newest atom, which voids the addresses after it.
    pub fn mispredict(&mut self) -> Result<(), &'static str> {
        for index in (0..self.held.len()).rev() {
            match &mut self.held[index].0 {
                Item::Atoms(atoms) => {
                    atoms.outcomes ^= 1 << (atoms.count - 1);
                    return Ok(());
                }
                Item::Unseen(_) => return Ok(()),
                Item::Address(_) => drop(self.held.remove(index)),
                _ => {}
            }
        }
        Err("a mispredict with no atom to correct")
    }

    /// Drops what is uncommitted, and says whether the trace had told of any instruction in it.
    pub fn discard(&mut self, consumer: &mut impl Consumer) -> bool {
        let mut told = false;
        for (item, at) in std::mem::take(&mut self.held) {
            match item {
                Item::Certain(element) => consumer.element(element, at),
                Item::Unseen(_) => {}
                _ => told |= item.weight() > 0,
            }
        }
        self.uncommitted = 0;
        self.fresh_address = None;
        told
    }

    /// After a loss, addresses mean nothing until the context is restated.
    pub fn forget_context(&mut self) {
        self.set_0 = None;
    }

    fn release(&mut self, item: Item, at: u64, consumer: &mut impl Consumer) {
        let set_0 = self.set_0;
        let isa = |address: Address| set_0.map(|isa| if address.t32 { Isa::T32 } else { isa });
        if item.weight() > 0 || matches!(item, Item::Attached(Element::TraceOn)) {
            self.fresh_address = None;
        }
        match item {
            Item::Atoms(atoms) => consumer.atoms(atoms.outcomes, atoms.count, at),
            Item::Unseen(_) => {}
            Item::Address(address) => {
                self.fresh_address = Some(address);
                if let Some(isa) = isa(address) {
                    consumer.address(address.value, isa, at);
                }
            }
            Item::Context(FullContext { context, aarch64 }) => {
                consumer.element(Element::Context(context), at);
                self.set_0 = Some(if aarch64 { Isa::A64 } else { Isa::A32 });
                if let Some(address) = self.fresh_address.filter(|_| self.set_0 != set_0) {
                    self.release(Item::Address(address), at, consumer);
                }
            }
            Item::SourceAddress(address) => {
                if let Some(isa) = isa(address) {
                    consumer.element(Element::SourceAddress(address.value, isa), at);
                }
            }
            Item::Q(instructions, next) => {
                if let Some(isa) = isa(next) {
                    let next = (next.value, isa);
                    consumer.element(Element::Untraced { instructions, next }, at);
                }
            }
            Item::Counted(element) | Item::Attached(element) | Item::Certain(element) => {
                consumer.element(element, at);
            }
        }
    }
}
