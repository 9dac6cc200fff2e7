//! Reads `stacks` back as paths.

use std::collections::{BTreeMap, HashMap};

use super::Output;

impl Output {
    /// By `stack_id`, each path as `_start;main`. One with an unknown root begins with `?;`, and
    /// the frames that folding leaves out are `...`.
    pub fn paths(&self) -> HashMap<String, String> {
        let mut paths = HashMap::<String, String>::new();
        for row in self.table("stacks", "stack_id parent_id root_known folded symbol") {
            let [id, parent, known, folded, symbol] = row.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{row}");
            };
            let callers = match (parent, known) {
                ("NULL", "true") => String::new(),
                ("NULL", _) => "?;".to_owned(),
                _ => format!("{};", paths[parent]),
            };
            let left_out = if folded == "true" { "...;" } else { "" };
            paths.insert(id.to_owned(), format!("{callers}{left_out}{symbol}"));
        }
        paths
    }

    /// Each path in which instructions ran, with its calls and those instructions, in all threads.
    pub fn stacks(&self) -> Vec<String> {
        let (paths, mut counts) = (self.paths(), BTreeMap::<_, [u64; 2]>::new());
        for row in self.table("stacks", "stack_id calls instructions") {
            let words: Vec<_> = row.split(' ').collect();
            let sums = counts.entry(&paths[words[0]]).or_default();
            *sums = [0, 1].map(|index| sums[index] + words[1 + index].parse::<u64>().unwrap());
        }
        let ran = counts
            .iter()
            .filter(|(_, [_, instructions])| *instructions > 0);
        ran.map(|(path, [calls, own])| format!("{path} {calls} {own}"))
            .collect()
    }
}
