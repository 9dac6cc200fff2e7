//! Collects fragments, and attaches each loss to the bytes beside it.

use crate::gap::Loss;
use crate::recording::{Extents, Fragment};

pub struct Output {
    pub fragments: Vec<Fragment>,
    /// For each buffer.
    pub last_with_bytes: Vec<Option<usize>>,
}

impl Output {
    pub fn push(&mut self, buffer: Option<usize>, fragment: Fragment) {
        if let Some(buffer) = buffer.filter(|_| !fragment.extents.is_empty()) {
            self.last_with_bytes[buffer] = Some(self.fragments.len());
        }
        self.fragments.push(fragment);
    }
}

/// Packs one record's bytes and losses, in order, into as few fragments as hold them.
pub struct Packer<'a> {
    blank: Fragment,
    current: Fragment,
    buffer: usize,
    output: &'a mut Output,
}

impl<'a> Packer<'a> {
    /// Each fragment is a copy of `blank`.
    pub fn new(blank: Fragment, buffer: usize, output: &'a mut Output) -> Self {
        Self {
            current: blank.clone(),
            blank,
            buffer,
            output,
        }
    }

    pub fn flush(&mut self) {
        if !self.current.extents.is_empty() || self.current.lost_before.is_some() {
            let full = std::mem::replace(&mut self.current, self.blank.clone());
            self.output.push(Some(self.buffer), full);
        }
    }

    pub fn lose(&mut self, loss: Loss) {
        if !self.current.extents.is_empty() && self.current.lost_after.is_none() {
            self.current.lost_after = Some(Box::new(loss));
        } else {
            self.flush();
            self.current.lost_before = Some(Box::new(loss));
        }
    }

    pub fn add(&mut self, extents: Extents) {
        if !self.current.extents.is_empty() {
            self.flush();
        }
        self.current.extents = extents;
    }
}
