//! Reads [`Counts`] from `blocks`, `edges` and `symbols`.

use super::profile::{Block, Branch, BranchKind, Counts, Range};
use crate::address::BinaryAddress;
use crate::dataset::read::{Dataset, Row};
use crate::error::{Error, Result};
use crate::export::Request;
use crate::export::selection::Selection;
use crate::flow::Kind;
use crate::schema::Table;

pub const PLACE: [&str; 3] = ["dso", "build_id", "address"];
pub const FROM: [&str; 3] = ["from_dso", "from_build_id", "from_address"];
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

    let columns = [&PLACE[..], &Block::COLUMNS, &["executions"]].concat();
    dataset.scan(Table::Blocks, &columns, |row| {
        if let Some(block) = address_in_binary(row, PLACE).and_then(|first| Block::read(row, first))
        {
            counts
                .blocks
                .add(block, row.uint("executions").unwrap_or(0));
        }
        Ok(())
    })?;

    let columns = [&FROM[..], &TO, &["kind", "taken"]].concat();
    dataset.scan(Table::Edges, &columns, |row| {
        let (from, to) = (address_in_binary(row, FROM), address_in_binary(row, TO));
        let kind = row.text("kind").and_then(Kind::named);
        if let Some(kind) = kind.and_then(BranchKind::of)
            && from.or(to).is_some()
        {
            let taken = row.uint("taken").unwrap_or(0);
            counts.branches.add(Branch { from, to, kind }, taken);
        }
        Ok(())
    })?;
    Ok(counts)
}

impl Block {
    pub const COLUMNS: [&str; 3] = ["last_address", "end_address", "insn_count"];

    pub fn read(row: &Row<'_>, first: BinaryAddress) -> Option<Self> {
        let last = BinaryAddress(row.uint("last_address")?);
        let next = BinaryAddress(row.uint("end_address")?);
        (first <= last && last < next).then_some(Self {
            range: Range { first, last },
            next,
            instructions: row.uint("insn_count")?,
        })
    }
}
