//! What really ran, tallied for each thread without a decoder.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub instructions: u64,
    pub taken_branches: u64,
    /// The sum of `(from * 3 + to) % 1000003` over the taken branches.
    pub checksum: u64,
    pub syscalls: u64,
}

impl Tally {
    pub fn branch(&mut self, from: u64, to: u64) {
        self.taken_branches += 1;
        self.checksum += (from * 3 + to) % 1_000_003;
    }
}

/// Tallies by thread ID. It prints as a `.truth.csv` file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Truth(pub BTreeMap<u32, Tally>);

impl Truth {
    pub fn thread(&mut self, tid: u32) -> &mut Tally {
        self.0.entry(tid).or_default()
    }
}

impl fmt::Display for Truth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "tid,instructions,taken_branches,checksum,syscalls")?;
        for (tid, tally) in &self.0 {
            let Tally {
                instructions,
                taken_branches,
                checksum,
                syscalls,
            } = tally;
            writeln!(
                f,
                "{tid},{instructions},{taken_branches},{checksum},{syscalls}"
            )?;
        }
        Ok(())
    }
}
