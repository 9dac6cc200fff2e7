//! Reads [`Counts`] from `blocks`, `edges` and `symbols`.

use super::{Block, Branch, BranchKind, Counts, Range};
use crate::address::BinaryAddress;
use crate::dataset::read::{Dataset, Row};
use crate::error::{Error, Result};
use crate::export::Request;
use crate::export::selection::Selection;
use crate::schema::Table;

const PLACE: [&str; 3] = ["dso", "build_id", "address"];
const FROM: [&str; 3] = ["from_dso", "from_build_id", "from_address"];
const TO: [&str; 3] = ["to_dso", "to_build_id", "to_address"];

impl Counts {
    pub fn read(request: &Request<'_>, selection: &Selection) -> Result<Self> {
        let counts = read(request.dataset, selection)?;
        if counts.blocks.keys().next().is_none() {
            let message = "`blocks` has no row of the chosen binary, though `binaries` says that \
                           it ran. Convert the recording again with --force";
            return Err(Error::input(request.dataset.location(), message));
        }
        Ok(counts)
    }
}

fn read(dataset: &Dataset, selection: &Selection) -> Result<Counts> {
    let address_in_binary = |row: &Row<'_>, [dso, build_id, address]: [&str; 3]| {
        let inside = selection.contains(row.text(dso), row.text(build_id));
        row.uint(address).filter(|_| inside).map(BinaryAddress)
    };
    let mut counts = Counts::default();

    let columns = [&PLACE[..], &["symbol", "size"]].concat();
    dataset.scan(Table::Symbols, &columns, |row| {
        if let Some(start) = address_in_binary(row, PLACE) {
            counts.functions.insert(start);
            if row.text("symbol") == Some("_init") {
                let end = start.0.saturating_add(row.uint("size").unwrap_or(0));
                counts.init = start..BinaryAddress(end);
            }
        }
        Ok(())
    })?;

    let extent = ["last_address", "end_address", "insn_count", "executions"];
    dataset.scan(Table::Blocks, &[&PLACE[..], &extent].concat(), |row| {
        if let Some(block) = address_in_binary(row, PLACE).and_then(|first| block(row, first)) {
            counts
                .blocks
                .add(block, row.uint("executions").unwrap_or(0));
        }
        Ok(())
    })?;

    let columns = [FROM, TO, ["kind", "taken", "not_taken"]].concat();
    dataset.scan(Table::Edges, &columns, |row| {
        let (from, to) = (address_in_binary(row, FROM), address_in_binary(row, TO));
        if from.or(to).is_some() {
            let kind = match row.text("kind") {
                Some("call" | "indirect_call") => BranchKind::Call,
                Some("return" | "exception_return") => BranchKind::Return,
                _ => BranchKind::Jump,
            };
            let taken = row.uint("taken").unwrap_or(0);
            counts.branches.add(Branch { from, to, kind }, taken);
        }
        if let Some(from) = from {
            counts
                .not_taken
                .add(from, row.uint("not_taken").unwrap_or(0));
        }
        Ok(())
    })?;
    Ok(counts)
}

fn block(row: &Row<'_>, first: BinaryAddress) -> Option<Block> {
    let last = BinaryAddress(row.uint("last_address")?);
    let next = BinaryAddress(row.uint("end_address")?);
    (first <= last && last < next).then_some(Block {
        range: Range { first, last },
        next,
        instructions: row.uint("insn_count")?,
    })
}
