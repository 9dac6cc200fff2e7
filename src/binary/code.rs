//! A binary's code, by the offsets that its mappings count in.

use bytes::Bytes;

#[derive(Clone, Default)]
pub struct Region {
    pub offset: u64,
    /// The binary address of its first byte.
    pub address: u64,
    pub bytes: Bytes,
}

impl Region {
    /// `None` if `offset` lies outside it.
    #[inline]
    pub fn distance_to(&self, offset: u64) -> Option<u64> {
        (offset.checked_sub(self.offset)).filter(|&distance| distance < self.bytes.len() as u64)
    }
}

#[derive(Default)]
pub struct Code {
    /// In order of offset.
    regions: Vec<Region>,
    /// The offsets, in order, of four-byte instructions whose bytes are not those that ran.
    holes: Vec<u64>,
}

const HOLE_BYTES: u64 = 4;

impl Code {
    pub fn new(regions: impl IntoIterator<Item = Region>) -> Self {
        let mut regions: Vec<_> = regions
            .into_iter()
            .filter(|r| !r.bytes.is_empty())
            .collect();
        regions.sort_by_key(|region| region.offset);
        Self {
            regions,
            holes: Vec::new(),
        }
    }

    pub fn with_holes(self, mut holes: Vec<u64>) -> Self {
        holes.sort_unstable();
        Self { holes, ..self }
    }

    pub fn regions(&self) -> &[Region] {
        &self.regions
    }

    pub fn holes(&self) -> &[u64] {
        &self.holes
    }

    pub fn at(&self, offset: u64) -> &[u8] {
        let Some((region, distance)) = self.locate(offset) else {
            return &[];
        };
        let code = &region.bytes[distance as usize..];
        let room = self
            .next_hole(offset)
            .map_or(u64::MAX, |hole| hole.saturating_sub(offset));
        &code[..room.min(code.len() as u64) as usize]
    }

    pub fn address(&self, offset: u64) -> Option<u64> {
        let (region, distance) = self.locate(offset)?;
        Some(region.address.wrapping_add(distance))
    }

    pub fn is_hole(&self, offset: u64) -> bool {
        self.next_hole(offset).is_some_and(|hole| hole <= offset)
    }

    /// The region that holds `offset`, and how far into it that is.
    pub fn locate(&self, offset: u64) -> Option<(&Region, u64)> {
        let after = self
            .regions
            .partition_point(|region| region.offset <= offset);
        let region = self.regions[..after].last()?;
        Some((region, region.distance_to(offset)?))
    }

    /// Within `len` bytes from `start`, and at an offset from there: the longest stretch in which
    /// `at` always gives the rest of that stretch.
    pub fn longest_region(&self, start: u64, len: u64) -> Option<Region> {
        let within = |(index, region): (usize, &Region)| {
            let first = region.offset.max(start);
            let distance = region.distance_to(first)?;
            let room = len.checked_sub(first - start)?;
            let len = (self.at(first).len() as u64).min(room);
            let is_overlaid = (self.regions.get(index + 1))
                .is_some_and(|next| next.offset < first.saturating_add(len));
            (!is_overlaid).then(|| Region {
                offset: first - start,
                address: region.address.wrapping_add(distance),
                bytes: region
                    .bytes
                    .slice(distance as usize..(distance + len) as usize),
            })
        };
        let regions = self.regions.iter().enumerate().filter_map(within);
        regions.max_by_key(|region| region.bytes.len())
    }

    fn next_hole(&self, offset: u64) -> Option<u64> {
        let passed = self
            .holes
            .partition_point(|hole| hole.saturating_add(HOLE_BYTES) <= offset);
        self.holes.get(passed).copied()
    }
}

#[cfg(test)]
mod tests {
    use etm2parquet_testkit::random::Random;

    use super::*;

    #[test]
    fn the_longest_region_holds_what_a_search_finds() {
        let (random, mut found) = (&mut Random(1), 0);
        for _ in 0..500 {
            let region = |_| Region {
                offset: random.below(60) as u64,
                address: random.bits(),
                bytes: (0..random.below(40)).map(|_| random.bits() as u8).collect(),
            };
            let code = Code::new([0; 3].map(region));
            let code = code.with_holes(vec![random.below(150) as u64]);
            let (start, len) = (random.below(50) as u64, random.below(80) as u64);
            let longest = code.longest_region(start, len).unwrap_or_default();
            for distance in 0..longest.bytes.len() {
                let offset = longest.offset + distance as u64;
                let searched = code.at(start + offset);
                assert_eq!(
                    longest.bytes[distance..],
                    searched[..searched.len().min((len - offset) as usize)]
                );
                assert_eq!(
                    Some(longest.address.wrapping_add(distance as u64)),
                    code.address(start + offset)
                );
                found += 1;
            }
        }
        assert!(found > 1000);
    }
}
