//! Replacements and removals, which take many steps and must not be left half done.
//!
//! A journal is written once all new files are whole under their staged names. From then on the
//! change has happened: readers follow the journal, and any writer that finds it carries it out.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::layout::{self, JOURNALS};
use super::marker::{Contents, Marker};
use super::store::Store;
use crate::error::Result;
use crate::parallel;
use crate::schema::Table;

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    /// Recordings whose staged files take the place of any published ones.
    pub put: Vec<String>,
    pub remove: Vec<String>,
    /// The lineage keys of the partial recordings among those removed.
    pub partial: Vec<(Option<u64>, String)>,
    #[serde(skip)]
    name: String,
}

impl Journal {
    /// Those that are being carried out, or whose writers were killed.
    pub fn pending(store: &dyn Store) -> Result<Vec<Self>> {
        let mut journals = Vec::new();
        for name in store.list(JOURNALS)? {
            let name = format!("{JOURNALS}/{name}");
            let content = store.read(&name)?.unwrap_or_default();
            // One that a power cut has left unreadable was never acted on.
            if let Ok(journal) = serde_json::from_slice::<Self>(&content)
                && journal.ids().all(|id| layout::is_id(id))
            {
                journals.push(Self { name, ..journal });
            }
        }
        Ok(journals)
    }

    pub fn ids(&self) -> impl Iterator<Item = &String> {
        let partial = self.partial.iter().map(|(_, id)| id);
        self.put.iter().chain(&self.remove).chain(partial)
    }

    /// Decides the change, and carries it out. The caller holds the commit lock.
    pub fn commit(mut self, store: &dyn Store) -> Result<()> {
        let _alone = store.exclude_readers()?;
        let content = serde_json::to_vec(&self).expect("a journal has no map");
        self.name = format!("{JOURNALS}/_{:032x}.json", xxh3_128(&content));
        store.write(&self.name, &content)?;
        store.sync(std::slice::from_ref(&self.name))?;
        self.carry_out(store)
    }

    /// Carries out what killed writers had decided. The caller holds the commit lock.
    pub fn recover(store: &dyn Store) -> Result<()> {
        for journal in Self::pending(store)? {
            let _alone = store.exclude_readers()?;
            journal.carry_out(store)?;
        }
        Ok(())
    }

    /// The tables are listed, since a damaged recording's parts need not count from 0.
    fn delete_parts(&self, store: &dyn Store) -> Result<()> {
        let removed = HashSet::<&str>::from_iter(self.remove.iter().map(String::as_str));
        for table in layout::part_tables().filter(|_| !removed.is_empty()) {
            let names = store.list(table.name())?;
            let parts = names.iter().filter_map(|name| layout::parse_part(name));
            let parts = parts.filter(|(id, _)| removed.contains(id));
            store.delete(&Vec::from_iter(
                parts.map(|(id, part)| layout::part(table, id, part)),
            ))?;
        }
        Ok(())
    }

    /// Every step may be repeated, and in a bucket another process may be taking the same ones.
    fn carry_out(&self, store: &dyn Store) -> Result<()> {
        let mut markers = Vec::new();
        for id in &self.put {
            let name = layout::staged_marker(id);
            // Without its staged marker, it is published already.
            if let Some(file) = store.read(&name)? {
                markers.push(Marker::parse(id, file, &store.path(&name))?);
            }
        }
        // Query engines must not take a mixture of old and new parts for a recording.
        let hidden = markers
            .iter()
            .map(|marker| &marker.row.recording)
            .chain(&self.remove);
        let hidden = Vec::from_iter(hidden.map(|id| layout::marker(id)));
        store.delete(&hidden)?;
        store.sync(&hidden)?;

        self.delete_parts(store)?;
        let publish = |Marker { row, contents, .. }: &Marker| {
            let id = &row.recording;
            let names = |(table, part)| {
                (
                    layout::staged_part(table, id, part),
                    layout::part(table, id, part),
                )
            };
            store.rename(&Vec::from_iter(each_part(contents).map(names)))?;
            remove_surplus(store, id, contents)
        };
        parallel::map(&markers, store.requests_at_once(), publish)
            .into_iter()
            .collect::<Result<()>>()?;
        let index = |(key, id): &(_, _)| format!("{}/{id}", layout::partial_folder(*key));
        store.delete(&Vec::from_iter(self.partial.iter().map(index)))?;
        store.sync(&Vec::from_iter(
            layout::part_tables().map(|table| table.name().to_owned()),
        ))?;

        for marker in &markers {
            let id = &marker.row.recording;
            let published = layout::marker(id);
            store.rename(&[(layout::staged_marker(id), published.clone())])?;
            // The other process had published it just before this one hid it.
            if store.read(&published)?.is_none() {
                store.write(&published, &marker.file)?;
            }
        }
        store.sync(&hidden)?;
        store.delete(std::slice::from_ref(&self.name))?;
        store.sync(std::slice::from_ref(&self.name))
    }
}

/// Each part that `contents` lists.
pub fn each_part(contents: &Contents) -> impl Iterator<Item = (Table, usize)> {
    let parts = |table| (0..contents.parts(table).len()).map(move |part| (table, part));
    layout::part_tables().flat_map(parts)
}

/// Deletes the published parts of a recording beyond those that `contents` lists.
pub fn remove_surplus(store: &dyn Store, id: &str, contents: &Contents) -> Result<()> {
    let firsts = layout::part_tables().map(|table| (table, contents.parts(table).len()));
    let (mut probes, mut rounds) = (Vec::from_iter(firsts), Vec::new());
    while !probes.is_empty() {
        let name = |&(table, part): &(Table, usize)| layout::part(table, id, part);
        let mut sizes = store
            .sizes(&Vec::from_iter(probes.iter().map(name)))?
            .into_iter();
        probes.retain(|_| sizes.next().flatten().is_some());
        rounds.push(Vec::from_iter(probes.iter().map(name)));
        probes.iter_mut().for_each(|(_, part)| *part += 1);
    }
    // From the last to the first, so that after a kill the same search finds those left.
    rounds
        .iter()
        .rev()
        .try_for_each(|names| store.delete(names))
}
