//! Sums the tables of many recordings, on all cores.

use super::branches::Branches;
use super::gaps::Losses;
use super::lines::Lines;
use super::loops::Blocks;
use super::names::{Function, Names};
use crate::dataset::read::call_tree::{CallTree, Roots};
use crate::dataset::read::{Dataset, StackShares};
use crate::error::Result;
use crate::parallel;

/// A thread sums a chunk of recordings by itself, and the chunks are then added in order. They are
/// cut by the dataset alone, so that ties and rounding do not depend on the number of cores.
const CHUNKS: usize = 256;
const MAX_CHUNK_RECORDINGS: usize = 64;
/// Bounds how many chunks' sums are in memory.
const CHUNKS_FOR_EACH_CORE: usize = 4;

/// Is told how many more recordings have been read.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);

#[derive(Default)]
pub struct Sums {
    pub tree: CallTree<Function>,
    pub shares: StackShares,
    pub branches: Branches,
    pub blocks: Blocks,
    pub lines: Lines,
    pub losses: Losses,
}

impl Sums {
    pub fn read(dataset: &Dataset, names: &mut Names, progress: Progress<'_>) -> Result<Self> {
        Self::in_chunks(dataset, names, progress, |chunk, names| {
            let has_gaps = chunk.recordings().iter().any(|row| row.totals.gaps > 0);
            Ok(Self {
                tree: call_tree(chunk, names)?,
                shares: StackShares::read(chunk)?,
                branches: Branches::read(chunk, names)?,
                blocks: Blocks::read(chunk, names)?,
                lines: Lines::read(chunk, names)?,
                losses: has_gaps
                    .then(|| Losses::read(chunk, names))
                    .transpose()?
                    .unwrap_or_default(),
            })
        })
    }

    pub fn read_tree(
        dataset: &Dataset,
        names: &mut Names,
        progress: Progress<'_>,
    ) -> Result<CallTree<Function>> {
        let sums = Self::in_chunks(dataset, names, progress, |chunk, names| {
            Ok(Self {
                tree: call_tree(chunk, names)?,
                ..Self::default()
            })
        });
        Ok(sums?.tree)
    }

    fn in_chunks(
        dataset: &Dataset,
        names: &mut Names,
        progress: Progress<'_>,
        read: impl Fn(&Dataset, &mut Names) -> Result<Self> + Sync,
    ) -> Result<Self> {
        let read = |chunk: &Dataset| {
            let mut names = Names::default();
            let sums = read(chunk, &mut names);
            progress(chunk.recordings().len() as u64);
            sums.map(|sums| (sums, names))
        };
        let size = (dataset.recordings().len() / CHUNKS).clamp(1, MAX_CHUNK_RECORDINGS);
        let (cores, mut all) = (parallel::cores(), Self::default());
        for wave in dataset.chunks(size).chunks(cores * CHUNKS_FOR_EACH_CORE) {
            for chunk in parallel::map(wave, cores, read) {
                let (sums, own_names) = chunk?;
                let renamed = names.adopt(&own_names);
                all.tree
                    .add(sums.tree, |function| renamed.function(*function));
                all.shares.add(sums.shares);
                all.branches.add(sums.branches, &renamed);
                all.blocks.add(sums.blocks, &renamed);
                all.lines.add(sums.lines, &renamed);
                all.losses.add(sums.losses, &renamed);
            }
        }
        Ok(all)
    }
}

fn call_tree(dataset: &Dataset, names: &mut Names) -> Result<CallTree<Function>> {
    CallTree::read(dataset, Roots::Apart, |row| {
        (names.function(row, 0).in_any_build(), true)
    })
}
