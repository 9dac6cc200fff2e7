//! Finds the loops in the part of a function that ran, in near-linear time.
//!
//! An edge to an ancestor in a depth-first search closes a loop, and that ancestor is its header.
//! Each loop, innermost first, is folded into its header, as in Tarjan's test of reducibility.

use std::ops::Range;

use crate::profile::add;

/// Basic blocks in the order of their addresses.
pub struct FlowGraph(pub Vec<Node>);

pub struct Node {
    pub addresses: Range<u64>,
    pub executions: u64,
    pub instructions: u64,
    /// Each node that it led to, and how often.
    pub successors: Vec<(usize, u64)>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Loop {
    pub header: u64,
    /// The index of the node that led back to the header most often.
    pub latch: usize,
    /// Times that the header ran.
    pub iterations: u64,
    /// Times that the header was reached from outside.
    pub entries: u64,
    /// Those of inner loops included.
    pub instructions: u64,
}

impl FlowGraph {
    pub fn starting_at(&self, address: u64) -> Option<usize> {
        let start = |node: &Node| node.addresses.start;
        self.0.binary_search_by_key(&address, start).ok()
    }

    pub fn loops(&self) -> Vec<Loop> {
        let mut predecessors = vec![Vec::new(); self.0.len()];
        for (from, node) in self.0.iter().enumerate() {
            for &(to, count) in &node.successors {
                predecessors[to].push((from, count));
            }
        }
        let (preorder, subtrees) = self.search();
        let mut folded_into = Vec::from_iter(0..self.0.len());
        let mut instructions = Vec::from_iter(self.0.iter().map(|node| node.instructions));
        let mut loops = Vec::new();
        for &header in preorder.iter().rev() {
            let below = |node: usize| subtrees[header].contains(&subtrees[node].start);
            let (mut pending, mut repeats) = (Vec::new(), 0);
            for &(latch, count) in predecessors[header].iter().filter(|edge| below(edge.0)) {
                pending.push(latch);
                add(&mut repeats, count);
            }
            let repeating = predecessors[header].iter().filter(|edge| below(edge.0));
            let Some(&(latch, _)) = repeating.max_by_key(|edge| edge.1) else {
                continue;
            };
            while let Some(node) = pending.pop() {
                let node = outermost(&mut folded_into, node);
                if node != header && below(node) {
                    folded_into[node] = header;
                    let body = instructions[node];
                    add(&mut instructions[header], body);
                    pending.extend(predecessors[node].iter().map(|edge| edge.0));
                }
            }
            let node = &self.0[header];
            loops.push(Loop {
                header: node.addresses.start,
                latch,
                iterations: node.executions,
                entries: node.executions.saturating_sub(repeats),
                instructions: instructions[header],
            });
        }
        loops
    }

    /// The nodes in preorder, and for each node the stretch of that order which its subtree fills.
    fn search(&self) -> (Vec<usize>, Vec<Range<usize>>) {
        let mut preorder = Vec::new();
        let mut subtrees = vec![0..0; self.0.len()];
        // Trace may begin anywhere in a function, so its entry need not reach every node.
        let (mut roots, mut path) = (0..self.0.len(), Vec::<(usize, usize)>::new());
        loop {
            let next = match path.last_mut() {
                None => roots.next(),
                Some((node, followed)) => {
                    *followed += 1;
                    let edge = self.0[*node].successors.get(*followed - 1);
                    edge.map(|&(successor, _)| successor)
                }
            };
            match next {
                Some(node) if subtrees[node].is_empty() => {
                    subtrees[node] = preorder.len()..usize::MAX;
                    preorder.push(node);
                    path.push((node, 0));
                }
                Some(_) => {}
                None => match path.pop() {
                    Some((node, _)) => subtrees[node].end = preorder.len(),
                    None => return (preorder, subtrees),
                },
            }
        }
    }
}

/// The header of the outermost loop found so far that holds `node`, or else `node`.
fn outermost(folded_into: &mut [usize], mut node: usize) -> usize {
    while folded_into[node] != node {
        folded_into[node] = folded_into[folded_into[node]];
        node = folded_into[node];
    }
    node
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes each one-instruction node's executions and successors.
    /// Gives each loop's header, iterations, entries and instructions.
    fn loops(nodes: &[(u64, &[(usize, u64)])]) -> Vec<[u64; 4]> {
        let node = |(start, &(executions, successors)): (u64, &(u64, &[_]))| Node {
            addresses: start..start + 1,
            executions,
            instructions: executions,
            successors: successors.to_vec(),
        };
        let found = FlowGraph((0..).zip(nodes).map(node).collect()).loops();
        let figures = |l: Loop| [l.header, l.iterations, l.entries, l.instructions];
        found.into_iter().map(figures).collect()
    }

    #[test]
    fn a_jump_back_from_cold_code_is_no_loop() {
        let found = loops(&[(9, &[(2, 1), (1, 8)]), (9, &[]), (1, &[(1, 1)])]);
        assert!(found.is_empty());
    }

    #[test]
    fn a_loop_entered_at_the_bottom_has_its_header_there() {
        let found = loops(&[
            (2, &[(2, 2)]),
            (20, &[(2, 20)]),
            (22, &[(1, 20), (3, 2)]),
            (2, &[]),
        ]);
        assert_eq!(found, [[2, 22, 2, 42]]);
    }

    #[test]
    fn an_outer_loop_holds_the_inner_one_and_sums_its_latches() {
        let found = loops(&[
            (10, &[(1, 10)]),
            (50, &[(1, 40), (2, 10)]),
            (10, &[(0, 4), (3, 6)]),
            (6, &[(0, 5)]),
        ]);
        assert_eq!(found, [[1, 50, 10, 50], [0, 10, 1, 76]]);
    }

    #[test]
    fn a_second_way_into_a_loop_does_not_join_its_body() {
        let found = loops(&[(2, &[(1, 1), (2, 1)]), (7, &[(2, 7)]), (8, &[(1, 6)])]);
        assert_eq!(found, [[1, 7, 1, 15]]);
    }
}
