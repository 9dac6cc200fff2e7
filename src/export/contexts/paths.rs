//! Calling contexts as a compiler knows them: the return addresses within one binary.

use std::sync::Arc;

use crate::address::BinaryAddress;
use crate::interner::Interner;

/// Threads hand these out in racing order, so no output may depend on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContextId(pub u32);

impl ContextId {
    /// No caller is known, or the caller lies in another binary.
    pub const EMPTY: Self = Self(0);
}

pub struct Paths {
    max_depth: usize,
    /// Outermost first.
    paths: Interner<Arc<[BinaryAddress]>>,
    callees: Interner<((ContextId, BinaryAddress), ContextId)>,
}

impl Paths {
    pub fn new(max_depth: usize) -> Self {
        let paths = Self {
            max_depth,
            paths: Interner::default(),
            callees: Interner::default(),
        };
        paths.number(&[]);
        paths
    }

    /// Above every `ContextId`.
    pub fn limit(&self) -> usize {
        self.paths.limit()
    }

    pub fn get(&self, context: ContextId) -> &[BinaryAddress] {
        &self.paths.values[context.0 as usize]
    }

    /// The context of a function that `caller` calls.
    pub fn callee(&self, caller: ContextId, returns_to: BinaryAddress) -> ContextId {
        let key = (caller, returns_to);
        let callee = || {
            let mut path = [self.get(caller), &[returns_to]].concat();
            path.truncate(path.len() - recursion(&path).unwrap_or(0));
            let excess = path.len().saturating_sub(self.max_depth);
            (key, self.number(&path[excess..]))
        };
        let index = self.callees.number(key, |known| known.0, callee);
        self.callees.values[index as usize].1
    }

    fn number(&self, path: &[BinaryAddress]) -> ContextId {
        let path = Arc::<[_]>::from(path);
        ContextId(self.paths.number(path.clone(), Arc::clone, || path))
    }
}

/// How many of the innermost calls repeat the ones just before them. `llvm-profgen` folds
/// recursion by keeping such calls once.
pub fn recursion(path: &[BinaryAddress]) -> Option<usize> {
    (1..=path.len() / 2).find(|period| {
        let (earlier, latest) = path.split_at(path.len() - period);
        earlier.ends_with(latest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn context(calls: &str, depth: usize) -> String {
        let paths = Paths::new(depth);
        let call = |caller, site: u8| paths.callee(caller, BinaryAddress(site.into()));
        let path = paths.get(calls.bytes().fold(ContextId::EMPTY, call));
        path.iter().map(|site| site.0 as u8 as char).collect()
    }

    #[test]
    fn a_cycle_of_any_length_counts_once() {
        assert_eq!(context("mffff", 9), "mf");
        assert_eq!(context("mabababac", 9), "mabac");
        assert_eq!(context("mabcabcd", 9), "mabcd");
        assert_eq!(context("maabaab", 9), "mab");
    }

    #[test]
    fn the_innermost_calls_are_kept() {
        assert_eq!(context("abcde", 3), "cde");
    }
}
