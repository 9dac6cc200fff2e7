//! A binary's code, by the offsets that its mappings count in.

use bytes::Bytes;

use crate::sorted::Sorted;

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
    /// The offsets of four-byte instructions whose bytes are not those that ran.
    holes: Sorted<u64>,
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
            holes: Sorted::default(),
        }
    }

    pub fn with_holes(self, mut holes: Vec<u64>) -> Self {
        holes.sort_unstable();
        Self {
            holes: Sorted::new(holes),
            ..self
        }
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

    fn next_hole(&self, offset: u64) -> Option<u64> {
        let earliest = offset.saturating_sub(HOLE_BYTES - 1);
        self.holes.starting_at(earliest).first().copied()
    }
}
