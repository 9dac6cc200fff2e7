//! Calling contexts, merged wherever their paths of frames are equal.

use std::cmp::Reverse;
use std::hash::Hash;

use super::sums::add;
use crate::dataset::read::Numbering;

/// The node above every thread's outermost frame.
pub const ROOT: usize = 0;
/// The node above each stack that does not reach back to its thread's start.
pub const UNKNOWN_CALLERS: usize = 1;

pub struct CallTree<F> {
    pub frames: Numbering<F>,
    /// A node comes after its parent.
    pub nodes: Vec<Node>,
    /// How many nodes pruning has folded into their callers, and the greatest total among them.
    pub pruned: usize,
    pub largest_pruned: u64,
    /// The parent and the frame of each node after the first two.
    children: Numbering<(usize, usize)>,
}

#[derive(Clone, Default)]
pub struct Node {
    pub parent: usize,
    /// An index of `frames`; `None` for [`ROOT`] and [`UNKNOWN_CALLERS`].
    pub frame: Option<usize>,
    pub counts: Counts,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub calls: u64,
    /// Of the function itself, without its callees.
    pub instructions: u64,
    /// The same in the profile's unit.
    pub weight: u64,
    /// The weight of callees that were pruned.
    pub below: u64,
}

impl Counts {
    #[inline]
    pub fn add(&mut self, more: Self) {
        add(&mut self.calls, more.calls);
        add(&mut self.instructions, more.instructions);
        add(&mut self.weight, more.weight);
        add(&mut self.below, more.below);
    }
}

impl<F> Default for CallTree<F> {
    fn default() -> Self {
        Self {
            frames: Numbering::default(),
            nodes: vec![Node::default(); UNKNOWN_CALLERS + 1],
            pruned: 0,
            largest_pruned: 0,
            children: Numbering::default(),
        }
    }
}

impl<F: Clone + Eq + Hash> CallTree<F> {
    /// The node for a call of `frame` from `parent`, which is made if it is new.
    #[inline]
    pub fn child(&mut self, parent: usize, frame: usize) -> usize {
        let node = UNKNOWN_CALLERS + 1 + self.children.number((parent, frame));
        if node == self.nodes.len() {
            self.nodes.push(Node {
                parent,
                frame: Some(frame),
                counts: Counts::default(),
            });
        }
        node
    }

    pub fn frame(&self, node: usize) -> Option<&F> {
        Some(&self.frames[self.nodes[node].frame?])
    }

    /// Adds another tree, whose frames `translate` turns into this one's.
    pub fn add(&mut self, other: &Self, translate: impl Fn(&F) -> F) {
        self.add_at(other, [ROOT, UNKNOWN_CALLERS], translate);
    }

    /// `roots` are the nodes that take the place of the other's first two.
    pub fn add_at<G>(&mut self, other: &CallTree<G>, roots: [usize; 2], translate: impl Fn(&G) -> F)
    where
        G: Clone + Eq + Hash,
    {
        let frames = other.frames.values().iter();
        let frames = Vec::from_iter(frames.map(|frame| self.frames.number(translate(frame))));
        let mut own = Vec::with_capacity(other.nodes.len());
        for (index, node) in other.nodes.iter().enumerate() {
            own.push(match node.frame {
                Some(frame) => self.child(own[node.parent], frames[frame]),
                None => roots[index],
            });
            self.nodes[own[index]].counts.add(node.counts);
        }
        self.pruned += other.pruned;
        self.largest_pruned = self.largest_pruned.max(other.largest_pruned);
    }

    /// For each node, the weight in it and below it.
    pub fn totals(&self) -> Vec<u64> {
        let own = |node: &Node| node.counts.weight.saturating_add(node.counts.below);
        let mut totals = Vec::from_iter(self.nodes.iter().map(own));
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let total = totals[index];
            add(&mut totals[node.parent], total);
        }
        totals
    }

    /// For each node, whether no node above it has the same key. Keys are below `nodes.len()`.
    pub fn outermost(&self, keys: &[usize]) -> Vec<bool> {
        let mut first_child = vec![None; self.nodes.len()];
        let mut next_sibling = first_child.clone();
        for (index, node) in self.nodes.iter().enumerate().skip(1) {
            next_sibling[index] = first_child[node.parent].replace(index);
        }
        let mut on_stack = vec![0_u32; self.nodes.len()];
        let (mut outermost, mut node) = (vec![true; self.nodes.len()], ROOT);
        loop {
            if let Some(child) = first_child[node] {
                first_child[node] = next_sibling[child];
                node = child;
                outermost[node] = on_stack[keys[node]] == 0;
                on_stack[keys[node]] += 1;
            } else if node == ROOT {
                return outermost;
            } else {
                on_stack[keys[node]] -= 1;
                node = self.nodes[node].parent;
            }
        }
    }

    /// Takes the counts from every stack in which no frame is chosen.
    pub fn keep_stacks_through(&mut self, is_chosen: impl Fn(&F) -> bool) {
        let chosen = Vec::from_iter(self.frames.values().iter().map(is_chosen));
        let mut passes = vec![false; self.nodes.len()];
        for (index, node) in self.nodes.iter_mut().enumerate() {
            passes[index] = passes[node.parent] || node.frame.is_some_and(|frame| chosen[frame]);
            if !passes[index] {
                node.counts = Counts::default();
            }
        }
    }

    /// Only the `limit` nodes with the greatest totals, heaviest first, and none that weighs
    /// nothing. The others are folded into their callers.
    pub fn pruned_to(&self, limit: usize) -> Self {
        let totals = self.totals();
        let mut order = Vec::from_iter((0..totals.len()).filter(|&node| totals[node] > 0));
        // A parent is no smaller than its child and has a lower index, so it comes first.
        order.sort_by_key(|&node| Reverse(totals[node]));
        let (kept, dropped) = order.split_at(limit.min(order.len()));
        let mut tree = Self {
            pruned: self.pruned + dropped.len(),
            largest_pruned: (dropped.first().map_or(0, |&it| totals[it])).max(self.largest_pruned),
            ..Self::default()
        };
        let mut own = vec![None; totals.len()];
        for &index in kept {
            let parent = own[self.nodes[index].parent].unwrap_or(ROOT);
            let frame = self.frame(index).map(|it| tree.frames.number(it.clone()));
            let node = frame.map_or(index, |frame| tree.child(parent, frame));
            tree.nodes[node].counts = self.nodes[index].counts;
            own[index] = Some(node);
        }
        for &index in dropped {
            if let Some(parent) = own[self.nodes[index].parent] {
                add(&mut tree.nodes[parent].counts.below, totals[index]);
            }
        }
        tree
    }

    /// The node and its callers, innermost first.
    pub fn path(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| Some(self.nodes[node].parent))
            .take_while(|&node| node > UNKNOWN_CALLERS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each stack is a word of one-letter frames.
    fn tree(stacks: &[(&str, u64)]) -> CallTree<char> {
        let mut tree = CallTree::default();
        for &(stack, weight) in stacks {
            let node = stack.chars().fold(ROOT, |parent, letter| {
                let frame = tree.frames.number(letter);
                tree.child(parent, frame)
            });
            tree.nodes[node].counts.weight = weight;
        }
        tree
    }

    #[test]
    fn pruning_keeps_the_totals_of_what_is_left() {
        let pruned = tree(&[("ab", 1), ("abc", 2), ("ad", 9), ("e", 4)]).pruned_to(4);
        assert_eq!(pruned.frames.values(), ['a', 'd', 'e']);
        assert_eq!(pruned.totals(), [16, 0, 12, 9, 4]);
        assert_eq!((pruned.pruned, pruned.largest_pruned), (2, 3));
    }

    #[test]
    fn a_recursive_frame_is_not_outermost() {
        let tree = tree(&[("aba", 1), ("ba", 1)]);
        let keys = Vec::from_iter(tree.nodes.iter().map(|it| it.frame.unwrap_or(2)));
        assert_eq!(tree.outermost(&keys)[2..], [true, true, false, true, true]);
    }
}
