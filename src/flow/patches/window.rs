//! Cuts one source's elements into windows, without a look at the code.

use super::timeline::Span;
use crate::coresight::{Consumer, Context, Element, EndKind, Runs};
use crate::isa::Isa;

/// The trace from one address in the kernel to the next address of any kind.
#[derive(Clone, Debug, Default)]
pub struct Window {
    /// Of the packets that begin and end it.
    pub span: Span,
    pub start: u64,
    pub atoms: Atoms,
    pub end: End,
}

/// The start, `Atoms::as_word` and the end of a window that ends with an address.
pub type Short = [u64; 3];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum End {
    /// The target of the last atom's branch, or the next instruction restated.
    Address(u64),
    /// Instructions ran up to here, exclusive, with no branch among them.
    Exception(u64),
    /// Instructions ran up to here, exclusive, with no taken branch among them.
    SourceAddress(u64),
    /// Trace stopped.
    #[default]
    Open,
}

/// Outcomes, oldest in bit 0 of the first word.
#[derive(Clone, Debug, Default, Hash)]
pub struct Atoms {
    full: Vec<u64>,
    last: u64,
    in_last: u32,
}

impl Atoms {
    #[inline]
    fn push(&mut self, outcomes: u64, count: u32) {
        let outcomes = outcomes & !u64::MAX.unbounded_shl(count);
        self.last |= outcomes << self.in_last;
        self.in_last += count;
        if self.in_last >= u64::BITS {
            self.in_last -= u64::BITS;
            self.full.push(self.last);
            self.last = outcomes.unbounded_shr(count - self.in_last);
        }
    }

    fn clear(&mut self) {
        self.full.clear();
        (self.last, self.in_last) = (0, 0);
    }

    /// All of them below a bit that marks their end, if they are few enough.
    #[inline]
    pub fn as_word(&self) -> Option<u64> {
        self.full
            .is_empty()
            .then_some(self.last | 1 << self.in_last)
    }

    pub fn count(&self) -> usize {
        self.full.len() * u64::BITS as usize + self.in_last as usize
    }

    pub fn iter(&self) -> impl Iterator<Item = bool> {
        let words = self.full.iter().map(|&word| (word, u64::BITS));
        (words.chain([(self.last, self.in_last)]))
            .flat_map(|(word, count)| (0..count).map(move |bit| word >> bit & 1 == 1))
    }
}

#[inline]
pub fn is_in_kernel(address: u64) -> bool {
    address >> 63 == 1
}

pub trait WindowConsumer {
    fn window(&mut self, window: &Window);

    /// Such a window is likely to come soon.
    fn expect(&self, window: &Short);

    /// The trace unit has emptied its return stack.
    fn empty_return_stack(&mut self);

    /// Later returns may be another thread's.
    fn change_context(&mut self);
}

pub struct WindowCutter<C> {
    pub consumer: C,
    window: Window,
    /// `window` has begun, as it does only in the host's kernel.
    is_open: bool,
    /// A synchronisation point lies before the next address.
    synced: bool,
    context: Context,
    kernel_at_el2: bool,
}

impl<C: WindowConsumer> WindowCutter<C> {
    pub fn new(consumer: C, fragment: u32, kernel_at_el2: bool) -> Self {
        let mut window = Window::default();
        (window.span.after.fragment, window.span.until.fragment) = (fragment, fragment);
        Self {
            consumer,
            window,
            is_open: false,
            synced: false,
            context: Context::default(),
            kernel_at_el2,
        }
    }

    #[inline]
    pub fn end(&mut self, end: End, at: u64) {
        if std::mem::take(&mut self.is_open) {
            (self.window.end, self.window.span.until.position) = (end, at);
            self.consumer.window(&self.window);
        }
    }

    #[inline]
    fn begin(&mut self, address: u64, isa: Isa, at: u64) {
        if std::mem::take(&mut self.synced) {
            self.consumer.empty_return_stack();
        }
        if is_in_kernel(address) && isa == Isa::A64 {
            self.kernel_at_el2 |= self.context.el == Some(2);
            // A guest's kernel may lie at the host's addresses.
            let is_guest = self.kernel_at_el2 && self.context.el == Some(1);
            self.is_open = !is_guest;
            (self.window.start, self.window.span.after.position) = (address, at);
            self.window.atoms.clear();
        }
    }
}

impl<C: WindowConsumer> Consumer for WindowCutter<C> {
    const NEEDS_TIME: bool = false;

    #[inline]
    fn atoms(&mut self, outcomes: u32, count: u32, _: u64) {
        if self.is_open {
            self.window.atoms.push(outcomes.into(), count);
        }
    }

    #[inline]
    fn address(&mut self, address: u64, isa: Isa, at: u64) {
        self.end(End::Address(address), at);
        self.begin(address, isa, at);
    }

    fn runs(&mut self, runs: &Runs<'_>) {
        for pair in runs.runs.windows(2).filter(|it| is_in_kernel(it[0].value)) {
            (self.consumer).expect(&[pair[0].value, pair[1].atoms, pair[1].value]);
        }
        for run in runs.runs {
            if self.is_open {
                self.window.atoms.push(run.atoms, run.atom_count());
            }
            if run.kind == EndKind::Address {
                let (address, isa) = runs.target(run);
                self.address(address, isa, runs.end_position(run));
            }
        }
    }

    fn element(&mut self, element: Element, at: u64) {
        match element {
            Element::Sync => self.synced = true,
            Element::TraceOn | Element::Lost(_) => {
                self.end(End::Open, at);
                self.synced = true;
            }
            Element::Context(packet) => {
                let context = Context {
                    el: packet.el.or(self.context.el),
                    context_id: packet.context_id.or(self.context.context_id),
                    vmid: packet.vmid.or(self.context.vmid),
                    ..packet
                };
                if context != std::mem::replace(&mut self.context, context) {
                    self.consumer.change_context();
                }
            }
            Element::Exception { return_address, .. } => {
                self.end(return_address.map_or(End::Open, End::Exception), at);
            }
            Element::SourceAddress(address, isa) => {
                self.end(End::SourceAddress(address), at);
                self.begin(address, isa, at);
                self.atoms(1, 1, at);
            }
            Element::Untraced { next, .. } => {
                self.end(End::Open, at);
                self.begin(next.0, next.1, at);
            }
            _ => {}
        }
    }
}
