//! The call stacks that a request chooses.

use std::hash::Hash;

use super::Request;
use super::function::Function;
use super::selection::Selection;
use crate::dataset::read::call_tree::{CallTree, Roots};
use crate::error::{Error, Result};

/// With `--binary`, only the stacks that pass through that binary count.
pub fn read<F: Clone + Eq + Hash>(
    request: &Request<'_>,
    mut frame: impl FnMut(Function) -> F,
) -> Result<CallTree<F>> {
    let selection = Selection::new(request)?;
    let tree = CallTree::read(request.dataset, Roots::Together, |row| {
        let function = Function::read(row);
        (frame(function), function.is_chosen(request, &selection))
    })?;
    if tree.nodes.iter().all(|node| node.counts.instructions == 0) {
        return Err(Error::input(
            request.dataset.location(),
            "holds no call stack to export. Convert again with --force, or choose another --binary",
        ));
    }
    Ok(tree)
}
