//! Follows both forms of a patch site whose form is unknown, until the trace leaves one way.
//!
//! The atoms until then are a gap. Without this the gap would last until the next address, and
//! would empty the return stack: with that on, it cost 200 branches in place of 2.

use super::return_stack::ReturnStack;
use crate::address::RuntimeAddress;
use crate::binary::PatchSite;
use crate::flow::image::{Kind, Module, ModuleId, Rules};
use crate::isa::{self, Isa};

/// With more, the gap lasts until the next address.
const MAX_WAYS: usize = 16;
/// Longer runs with no waypoint are not code.
const MAX_RUN_BYTES: u64 = 1 << 16;

/// Every way that the flow may have gone since the site, within the site's module.
#[derive(Clone, PartialEq)]
pub struct Ways {
    pub module: ModuleId,
    /// Where the module lies.
    start: RuntimeAddress,
    all: Vec<Way>,
}

#[derive(Clone, PartialEq)]
struct Way {
    next: Next,
    returns: ReturnStack,
}

#[derive(Clone, Copy, PartialEq)]
enum Next {
    Offset(u64),
    /// That of an indirect branch.
    Target {
        is_call: bool,
    },
}

/// One atom, and what is needed to follow it.
pub struct Step<'a, F> {
    pub taken: bool,
    pub module: &'a Module,
    pub rules: Rules,
    pub has_return_stack: bool,
    /// An open site's form, if it is known.
    pub form: F,
}

impl Ways {
    pub fn new(module: ModuleId, start: RuntimeAddress, site: u64, returns: ReturnStack) -> Self {
        let next = Next::Offset(site);
        let all = vec![Way { next, returns }];
        Self { module, start, all }
    }

    /// `None` if some way cannot be followed, or if none fits.
    pub fn take(mut self, step: &Step<'_, impl Fn(&PatchSite) -> Option<u32>>) -> Option<Self> {
        for mut way in std::mem::take(&mut self.all) {
            let offset = match way.next {
                Next::Offset(offset) => offset,
                Next::Target { .. } if !step.has_return_stack => continue,
                Next::Target { is_call } => {
                    way.returns.pop(is_call)?.0.0.wrapping_sub(self.start.0)
                }
            };
            self.run_from(offset, &way.returns, step)?;
        }
        (1..=MAX_WAYS).contains(&self.all.len()).then_some(self)
    }

    /// The next instruction and the return stack, once they are certain.
    pub fn only(&self) -> Option<(RuntimeAddress, &ReturnStack)> {
        match &self.all[..] {
            [way] => Some((self.address(way)?, &way.returns)),
            _ => None,
        }
    }

    /// What is certain of the return stack, if the trace states this address next.
    pub fn returns_at(&self, address: RuntimeAddress) -> ReturnStack {
        let fits = |way: &&Way| self.address(way).is_none_or(|next| next == address);
        let stacks = self.all.iter().filter(fits).map(|way| way.returns.clone());
        stacks.reduce(ReturnStack::common).unwrap_or_default()
    }

    fn address(&self, way: &Way) -> Option<RuntimeAddress> {
        match way.next {
            Next::Offset(offset) => Some(self.start.plus(offset)),
            Next::Target { .. } => None,
        }
    }

    /// Adds the ways past the next waypoint, of which each open site before it may be one more.
    fn run_from(
        &mut self,
        first: u64,
        returns: &ReturnStack,
        step: &Step<'_, impl Fn(&PatchSite) -> Option<u32>>,
    ) -> Option<()> {
        for offset in (first..first.checked_add(MAX_RUN_BYTES)?).step_by(4) {
            let forms = match step.module.open_site(offset) {
                Some(site) => (step.form)(site).map_or(site.forms, |known| [known; 2]),
                None => [step.module.instruction(offset, Isa::A64)?.opcode; 2],
            };
            let mut goes_on = false;
            for opcode in forms {
                let instruction = isa::decode(Isa::A64, &opcode.to_le_bytes(), offset)?;
                match step.rules.is_waypoint(instruction.class) {
                    true => self.pass(&instruction, offset + 4, returns, step),
                    false => goes_on = true,
                }
            }
            if !goes_on {
                return Some(());
            }
        }
        None
    }

    /// Adds the way past a waypoint, unless the atom is impossible there.
    fn pass<F>(
        &mut self,
        waypoint: &isa::Instruction,
        after: u64,
        returns: &ReturnStack,
        step: &Step<'_, F>,
    ) {
        let kind = Kind::of_branch(waypoint.class, waypoint.conditional);
        let is_call = step.taken && kind.is_some_and(Kind::is_call);
        let target = waypoint.target.map(|(target, _)| target);
        let next = match (kind, step.taken) {
            (Some(_), true) => target.map_or(Next::Target { is_call }, Next::Offset),
            // Some trace units report a branch to the next instruction as untaken.
            (Some(_), false) if !waypoint.conditional && target != Some(after) => return,
            _ => Next::Offset(after),
        };
        let mut returns = returns.clone();
        if is_call && step.has_return_stack {
            returns.push(self.start.plus(after), Isa::A64);
        }
        let way = Way { next, returns };
        if !self.all.contains(&way) {
            self.all.push(way);
        }
    }
}
