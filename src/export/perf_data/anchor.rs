//! A kernel symbol and its run-time address, from which perf learns where the kernel was loaded.

use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::export::recordings::ByRecording;
use crate::export::selection::KERNEL;
use crate::schema::Table;

#[derive(Clone)]
pub struct Anchor {
    pub symbol: String,
    pub ip: u64,
}

/// The kernel's first named function: `_stext` or the like, whose name is unique.
#[derive(Default)]
pub struct FirstSymbol(Option<(u64, String)>);

impl FirstSymbol {
    pub fn read(dataset: &Dataset) -> Result<ByRecording<Self>> {
        let mut firsts = ByRecording::<Self>::new();
        dataset.scan(Table::Symbols, &["dso", "mangled", "address"], |row| {
            if row.text("dso") == Some(KERNEL)
                && let (Some(address), Some(name)) = (row.uint("address"), row.text("mangled"))
            {
                let Self(first) = firsts.of(row);
                if first.as_ref().is_none_or(|&(lowest, _)| address < lowest) {
                    *first = Some((address, name.to_owned()));
                }
            }
            Ok(())
        })?;
        Ok(firsts)
    }

    /// `ip` and `address` are those of any one instruction of the kernel.
    pub fn anchor(self, ip: u64, address: u64) -> Option<Anchor> {
        let (first, symbol) = self.0?;
        let ip = first.wrapping_add(ip.wrapping_sub(address));
        Some(Anchor { symbol, ip })
    }
}
