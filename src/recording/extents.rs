//! Where a fragment's bytes are.

use std::ops::{Deref, Range};

/// A list of byte ranges that needs no allocation for none or one, as nearly every fragment has.
#[derive(Clone, Debug, Default)]
pub struct Extents(List);

#[derive(Clone, Debug)]
enum List {
    One(Range<u64>),
    Many(Vec<Range<u64>>),
}

impl Default for List {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl Extents {
    pub fn len_in_bytes(&self) -> u64 {
        self.iter().map(|extent| extent.end - extent.start).sum()
    }

    /// Those of the bytes that lie at `places`, counting from the first.
    pub fn part(&self, places: Range<u64>) -> Self {
        let mut before = 0;
        let clip = |extent: &Range<u64>| {
            let len = extent.end - extent.start;
            let at = |place: u64| extent.start + place.saturating_sub(before).min(len);
            let part = at(places.start)..at(places.end);
            before += len;
            part
        };
        self.iter().map(clip).collect()
    }

    /// Leaves an empty range out.
    pub fn push(&mut self, extent: Range<u64>) {
        match &mut self.0 {
            _ if extent.is_empty() => {}
            List::One(first) => self.0 = List::Many(vec![first.clone(), extent]),
            List::Many(list) if list.is_empty() => self.0 = List::One(extent),
            List::Many(list) => list.push(extent),
        }
    }
}

impl Deref for Extents {
    type Target = [Range<u64>];

    fn deref(&self) -> &Self::Target {
        match &self.0 {
            List::One(extent) => std::slice::from_ref(extent),
            List::Many(list) => list,
        }
    }
}

impl<'a> IntoIterator for &'a Extents {
    type Item = &'a Range<u64>;
    type IntoIter = std::slice::Iter<'a, Range<u64>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl FromIterator<Range<u64>> for Extents {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut extents = Self::default();
        ranges.into_iter().for_each(|extent| extents.push(extent));
        extents
    }
}
