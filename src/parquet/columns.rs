//! Puts several columns that come from one list of items.

use std::hash::Hash;

use super::dictionary::number_by_first_use;
use super::levels::Lists;
use super::row_group::{Layout, RowGroup, runs_of};
use super::values::Cell;

/// Puts the columns that come from one list of items.
pub struct Columns<'g, 'a, T> {
    group: &'g mut RowGroup,
    items: &'a [T],
    layout: Layout<'a>,
    lists: Option<&'a Lists>,
}

impl RowGroup {
    pub fn columns<'g, 'a, T>(
        &'g mut self,
        items: &'a [T],
        layout: Layout<'a>,
    ) -> Columns<'g, 'a, T> {
        Columns {
            group: self,
            items,
            layout,
            lists: None,
        }
    }

    /// The same for the fields of a list column. `layout` then gives the item of each element.
    pub fn elements<'g, 'a, T>(
        &'g mut self,
        items: &'a [T],
        layout: Layout<'a>,
        lists: &'a Lists,
    ) -> Columns<'g, 'a, T> {
        Columns {
            group: self,
            items,
            layout,
            lists: Some(lists),
        }
    }
}

impl<'a, T> Columns<'_, 'a, T> {
    pub fn put<C: Cell<'a>>(&mut self, name: &str, cell: impl Fn(&'a T) -> C) -> &mut Self {
        let values = C::values(self.items.iter().map(|item| Some(cell(item))));
        self.group.put(name, values, None, self.layout, self.lists);
        self
    }

    /// Sorts the items into classes, for columns that depend on nothing but `key`.
    pub fn classes<K: Copy + Eq + Hash>(&self, key: impl Fn(&'a T) -> K) -> Classes<K> {
        let (keys, of_item) = number_by_first_use(self.items.iter().map(|item| Some(key(item))));
        let Layout::Each = self.layout else {
            return Classes {
                keys,
                of_item,
                lengths: None,
            };
        };
        let (of_item, lengths) = runs_of(&of_item);
        Classes {
            keys,
            of_item,
            lengths: Some(lengths),
        }
    }

    /// The same as `put`, asking for one value for each class.
    pub fn put_by_class<K, C: Cell<'a>>(
        &mut self,
        name: &str,
        classes: &Classes<K>,
        cell: impl Fn(&K) -> C,
    ) -> &mut Self {
        let values = C::values(classes.keys.iter().map(|key| Some(cell(key))));
        let layout = classes.lengths.as_deref().map_or(self.layout, Layout::Runs);
        self.group
            .put(name, values, Some(&classes.of_item), layout, self.lists);
        self
    }
}

/// Items sorted by a key, so that a column is worked out once for each key.
pub struct Classes<K> {
    keys: Vec<K>,
    of_item: Vec<u32>,
    /// For `Layout::Each`, neighbours of one class are joined: the rows of each entry of `of_item`.
    lengths: Option<Vec<u32>>,
}
