//! The call stacks that a request chooses, with their inlined calls and lines.

use super::Request;
use super::selection::Selection;
use crate::error::{Error, Result};
use crate::profile::{
    Branches, Builds, CallTree, Detail, Function, Inlining, Keep, Lines, Names, Stacks,
    StacksRequest, Unit,
};

pub struct ChosenStacks {
    pub names: Names,
    pub unit: Unit,
    pub tree: CallTree<Function>,
    pub inlining: Inlining,
    /// What share of the stacks is not whole.
    pub comment: Option<String>,
}

/// With `--binary`, only the stacks that pass through that binary count.
pub fn read(request: &Request<'_>, detail: Detail) -> Result<ChosenStacks> {
    let (dataset, selection) = (request.dataset, Selection::new(request)?);
    let (mut names, progress) = (Names::default(), &|_| ());
    let (unit, builds) = (
        request.weight.unit(dataset.recordings().iter()),
        Builds::Apart,
    );
    let wanted = StacksRequest {
        unit,
        builds,
        threads: None,
        keep: Keep::All,
    };
    let mut stacks = Stacks::read(dataset, &mut names, progress, &wanted)?;
    if request.binary.is_some() {
        stacks.tree.keep_stacks_through(|function| {
            let binary = [function.binary.dso, function.binary.build_id];
            let [dso, build_id] = binary.map(|text| text.map(|text| names.text(text)));
            selection.contains(dso, build_id)
        });
    }
    if stacks.tree.nodes.iter().all(|node| node.counts.weight == 0) {
        return Err(Error::input(
            dataset.location(),
            "holds no call stack to export. Convert again with --force, or choose another --binary",
        ));
    }
    let (mut lines, mut branches) = Default::default();
    if request.with_inlined {
        lines = Lines::read(dataset, &mut names, progress)?;
        if !lines.0.is_empty() {
            branches = Branches::read(dataset, &mut names, progress, None)?;
        }
    }
    Ok(ChosenStacks {
        inlining: Inlining::new((&stacks, unit, builds), (&lines, &branches), &names, detail),
        names,
        unit,
        tree: stacks.tree,
        comment: stacks.shares.sentence(),
    })
}
