//! What a leg means for the stack.

use super::function::{FunctionId, Functions};
use crate::flow::{Code, Kind, Leg, LegFacts, LegId, ModuleOffset};

/// An instruction's identity within a process.
pub type ReturnAddress = u64;

/// The token of no instruction.
pub const NOWHERE: ReturnAddress = 0;

fn token(location: ModuleOffset) -> ReturnAddress {
    u64::from(location.module.0.get()) << 40 ^ location.offset
}

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub token: ReturnAddress,
    pub function: FunctionId,
    /// It is its function's first instruction.
    pub is_entry: bool,
    /// It is where a program starts.
    pub is_start: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Move {
    #[default]
    Stay,
    Call {
        callee: FunctionId,
        returns_to: ReturnAddress,
    },
    Return(Option<Target>),
    /// Into another function.
    Jump {
        target: Target,
        indirect: bool,
    },
    Exception {
        handler: FunctionId,
        returns_to: ReturnAddress,
    },
    ExceptionReturn(Option<Target>),
    Begin(Target),
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub action: Move,
    /// If trace ends with this leg: where the thread goes on.
    pub resumes_at: Option<ReturnAddress>,
}

impl Step {
    /// Where a return goes, if trace goes on there. This spares finding the function.
    pub fn plain_return(leg: &Leg) -> Option<ReturnAddress> {
        let is_plain = leg.kind == Kind::Return && !leg.ends_trace();
        leg.to.filter(|_| is_plain).map(token)
    }

    pub fn of(id: LegId, code: &Code, functions: &Functions) -> Self {
        let LegFacts { leg, from, to } = code.facts(id);
        let target = |called: bool| {
            let function = functions.at(code, to, called);
            let entry = to.binary().and_then(|binary| code.binary(binary).entry());
            leg.to.map(|location| Target {
                token: token(location),
                function,
                is_entry: to.address().is_some() && functions.get(function).start == to.address(),
                is_start: to.address().is_some() && entry == to.address(),
            })
        };
        let returns_to = token(leg.next());
        let action = match leg.kind {
            Kind::Silent | Kind::TraceEnd => None,
            // Hardware gives a handler's address even where the handler is not traced.
            kind if kind.is_exception() && leg.ends_trace() => None,
            // A call of the next instruction only reads the program counter.
            Kind::Call if leg.to == Some(leg.next()) && to.function() == from.function() => None,
            Kind::Call | Kind::IndirectCall => Some(Move::Call {
                callee: functions.at(code, to, true),
                returns_to,
            }),
            Kind::Return => Some(Move::Return(target(false))),
            Kind::ExceptionReturn => Some(Move::ExceptionReturn(target(false))),
            Kind::TraceBegin => target(false).map(Move::Begin),
            Kind::Syscall | Kind::Interrupt | Kind::Exception => leg.to.map(|_| Move::Exception {
                handler: functions.at(code, to, true),
                returns_to,
            }),
            // With no functions to go by, only its target can show an indirect jump to be a return.
            Kind::IndirectJump if to.function().is_none() && from.binary() == to.binary() => {
                target(false).map(|target| Move::Jump {
                    target,
                    indirect: true,
                })
            }
            _ if (from.binary(), from.function()) == (to.binary(), to.function()) => None,
            kind => {
                let target = target(from.binary() != to.binary());
                target.map(|target| Move::Jump {
                    target,
                    indirect: kind == Kind::IndirectJump,
                })
            }
        };
        let resumes_at = if leg.kind.is_branch() {
            leg.to.map_or(NOWHERE, token)
        } else {
            returns_to
        };
        Self {
            action: action.unwrap_or_default(),
            resumes_at: leg.ends_trace().then_some(resumes_at),
        }
    }
}
