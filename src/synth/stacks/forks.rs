//! The stack that a forked process starts with: its parent's at the system call that made it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::follow::Follower;
use super::frame::{CodeAddress, Frame};
use super::idioms::Clones;
use super::recover::Inheritance;
use super::stack::Observer;
use super::step::Steps;
use super::thread::Thread;
use crate::error::Result;

/// A deeper stack is not worth a copy for each child.
const MAX_INHERITED_FRAMES: usize = 4096;

/// By the ID of the forked process.
#[derive(Default)]
pub struct Inheritances(FxHashMap<i32, Inheritance>);

/// A parent's stacks at its system calls that may clone it.
#[derive(Default)]
struct CloneCalls {
    /// Those that do, in order.
    certain: Vec<Option<(CodeAddress, Arc<[Frame]>)>>,
    /// By return address; `None` where the stacks differ.
    by_address: FxHashMap<CodeAddress, Option<Arc<[Frame]>>>,
}

impl Observer for CloneCalls {
    fn may_clone(&mut self, clones: Clones, address: CodeAddress, frames: &[Frame]) {
        let copy = || (frames.len() <= MAX_INHERITED_FRAMES).then(|| Arc::from(frames));
        let known = self.by_address.entry(address).or_insert_with(copy);
        known.take_if(|known| **known != *frames);
        if clones == Clones::Yes {
            self.certain
                .push(known.clone().or_else(copy).map(|frames| (address, frames)));
        }
    }
}

impl Inheritances {
    pub fn of(&self, thread: &Thread<'_>) -> Option<Inheritance> {
        self.0.get(&thread.tid?).cloned()
    }

    /// Adds those of the threads and processes that `parent` made, given in order. The parent's own
    /// must be there already.
    pub fn add(&mut self, parent: &Thread<'_>, children: &[i32], steps: &mut Steps) -> Result<()> {
        let mut follower = Follower::new(parent, self.of(parent), steps, CloneCalls::default());
        while follower.next_part()?.is_some() {}
        let (has_holes, calls) = (follower.has_holes(), follower.finish());
        if calls.certain.len() == children.len() {
            for (&child, call) in children.iter().zip(calls.certain) {
                self.0
                    .entry(child)
                    .or_insert_with(|| call.into_iter().collect());
            }
        } else if !has_holes {
            // Which call made which child is unknown, but it was one of these.
            let agreed =
                (calls.by_address.into_iter()).filter_map(|(at, frames)| Some((at, frames?)));
            let agreed: Inheritance = agreed.collect();
            for &child in children {
                self.0.entry(child).or_insert_with(|| agreed.clone());
            }
        }
        Ok(())
    }
}
