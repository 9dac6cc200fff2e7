//! Replays the changes to an address space, in order of time.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Moment;
use super::mapping::Mapping;
use super::space::{Exec, Space};
use crate::binary::{Role, Wanted};

#[derive(Default)]
pub struct SpaceBuilder {
    mappings: Vec<Mapping>,
    /// The index of each mapping that has not been replaced, by its first address.
    live: BTreeMap<u64, u32>,
    execs: Vec<Exec>,
}

impl SpaceBuilder {
    /// How many mappings there have been.
    pub fn count(&self) -> usize {
        self.mappings.len()
    }

    fn last_before(&self, end: u64) -> Option<usize> {
        self.live
            .range(..end)
            .next_back()
            .map(|(_, &index)| index as usize)
    }

    fn add(&mut self, mapping: Mapping) {
        if mapping.start < mapping.end {
            self.live
                .insert(mapping.start.0, self.mappings.len() as u32);
            self.mappings.push(mapping);
        }
    }

    pub fn map(&mut self, new: Mapping) {
        let is_known = self.last_before(new.end.0).is_some_and(|index| {
            let old = &self.mappings[index];
            old.start <= new.start && new.end <= old.end && old.code() == new.code()
        });
        if !is_known {
            self.unmap(new.start.0..new.end.0, new.lifetime.start);
            self.add(new);
        }
    }

    /// Ends the mappings that overlap `addresses`. What is left of them goes on as new ones.
    pub fn unmap(&mut self, addresses: Range<u64>, moment: Moment) {
        while !addresses.is_empty()
            && let Some(index) = self.last_before(addresses.end)
            && self.mappings[index].end.0 > addresses.start
        {
            self.mappings[index].lifetime.end = moment;
            let old = self.mappings[index].clone();
            self.live.remove(&old.start.0);
            for rest in [old.start.0..addresses.start, addresses.end..old.end.0] {
                let offset = old.offset.0.wrapping_add(rest.start - old.start.0);
                self.add(Mapping::new(rest, offset, old.binary, moment));
            }
        }
    }

    /// Says that `addresses` were free until now, though a mapping made since the last `exec` covers
    /// them. The kernel reports a program or loader with its total size, and then silently unmaps
    /// all but its first segment (`elf_map` in `fs/binfmt_elf.c`).
    pub fn make_hole(&mut self, addresses: Range<u64>) {
        let old = self
            .last_before(addresses.end)
            .map(|index| &self.mappings[index]);
        if let Some((old, exec)) = old.zip(self.execs.last())
            && old.lifetime.start >= exec.moment
            && old.start.0 < addresses.start
        {
            self.unmap(addresses, old.lifetime.start);
        }
    }

    pub fn clear(&mut self, moment: Moment) {
        for index in std::mem::take(&mut self.live).into_values() {
            self.mappings[index as usize].lifetime.end = moment;
        }
    }

    pub fn exec(&mut self, exec: Exec) {
        self.clear(exec.moment);
        self.execs.push(exec);
    }

    /// What a child that is forked at `moment` starts with.
    pub fn inheritance(&self, moment: Moment) -> Vec<Mapping> {
        let live = self
            .live
            .values()
            .map(|&index| self.mappings[index as usize].clone());
        live.map(|mapping| Mapping {
            lifetime: moment..Moment::MAX,
            ..mapping
        })
        .collect()
    }

    /// Adds the space to `spaces`, and gives its index there.
    pub fn finish(self, pid: Option<i32>, spaces: &mut Vec<Space>) -> u32 {
        let index = spaces.len() as u32;
        spaces.push(Space::new(index, pid, self.mappings, self.execs));
        index
    }
}

/// Numbers the binaries that mappings name.
#[derive(Default)]
pub struct BinaryList {
    pub wanted: Vec<Wanted>,
    numbers: FxHashMap<Wanted, u32>,
}

impl BinaryList {
    pub fn number(&mut self, wanted: Wanted) -> u32 {
        *self.numbers.entry(wanted).or_insert_with_key(|wanted| {
            self.wanted.push(wanted.clone());
            self.wanted.len() as u32 - 1
        })
    }
}

/// No record tells where a guest's kernel lies, so its space offers it at every address.
pub fn guest_kernel(binaries: &mut BinaryList) -> SpaceBuilder {
    let path = "[guest.kernel.kallsyms]".into();
    let binary = binaries.number(Wanted {
        path,
        build_id: None,
        role: Role::GuestKernel,
    });
    let mut space = SpaceBuilder::default();
    space.map(Mapping::new(0..u64::MAX, 0, binary, 0));
    space
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::address::RuntimeAddress;
    use crate::recording::{Lookup, Window};

    const ADDRESSES: u64 = 24;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        /// The model keeps the binary and offset of every address at every moment.
        #[test]
        fn lookup_agrees_with_a_table_of_every_address_and_moment(
            steps in prop::collection::vec((0..ADDRESSES, 0..12u64, 0..2u32, 0..2u64, 0..3u64), 1..20),
        ) {
            let mut builder = SpaceBuilder::default();
            let mut model = vec![[None; ADDRESSES as usize + 12]];
            for (start, length, binary, shift, wait) in steps {
                model.extend(vec![model[model.len() - 1]; wait as usize]);
                let now = model.len() - 1;
                if length == 0 {
                    builder.clear(now as u64);
                    model[now].fill(None);
                }
                builder.map(Mapping::new(start..start + length, start + shift, binary, now as u64));
                for ip in start..start + length {
                    model[now][ip as usize] = Some((binary, ip + shift));
                }
            }
            let mut spaces = Vec::new();
            builder.finish(None, &mut spaces);
            let space = &spaces[0];
            let held = |ip: u64, moments: &[[Option<(u32, u64)>; 36]]| {
                let mut held: Vec<_> = moments.iter().filter_map(|all| all[ip as usize]).collect();
                held.dedup();
                held
            };
            for ip in 0..ADDRESSES + 12 {
                let code = |index: u32| {
                    let mapping = &space.mappings[index as usize];
                    (mapping.binary, mapping.offset.0 + ip - mapping.start.0)
                };
                for (start, end) in (0..model.len()).flat_map(|end| (0..=end).map(move |start| (start, end))) {
                    let expected = held(ip, &model[start..=end]);
                    let window = Window { start: start as u64, end: end as u64 };
                    let found = match space.lookup(RuntimeAddress(ip), window) {
                        Lookup::Unmapped => (None, false),
                        Lookup::One(index) => (Some(code(index)), false),
                        Lookup::Several { earliest } => (Some(code(earliest)), true),
                    };
                    prop_assert_eq!(found, (expected.first().copied(), expected.len() > 1));
                }
            }
        }
    }
}
