//! A list of indices, which take 16 bits each until one needs 32.

/// A copy of fixed length that is then cut short is faster than one of unpredictable length.
const AT_ONCE: usize = 16;

pub enum IndexVec {
    Narrow(Vec<u16>),
    Wide(Vec<u32>),
}

impl IndexVec {
    pub fn with_capacity(rows: usize) -> Self {
        Self::Narrow(Vec::with_capacity(rows + AT_ONCE))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Narrow(indices) => indices.len(),
            Self::Wide(indices) => indices.len(),
        }
    }

    #[inline(always)]
    pub fn get(&self, row: u32) -> u32 {
        match self {
            Self::Narrow(indices) => indices[row as usize].into(),
            Self::Wide(indices) => indices[row as usize],
        }
    }

    #[inline(always)]
    pub fn push(&mut self, index: u32) {
        match (&mut *self, u16::try_from(index)) {
            (Self::Narrow(indices), Ok(index)) => indices.push(index),
            (Self::Narrow(indices), Err(_)) => *self = widened(indices, index),
            (Self::Wide(indices), _) => indices.push(index),
        }
    }

    /// Adds the first `count` of `padded`, which must all have been pushed before, so that they fit.
    #[inline(always)]
    pub fn extend_from_padded(&mut self, padded: &[u32], count: usize) {
        match (
            self,
            padded.first_chunk::<AT_ONCE>().filter(|_| count <= AT_ONCE),
        ) {
            (Self::Narrow(indices), Some(padded)) => {
                indices.extend_from_slice(&padded.map(|index| index as u16));
                indices.truncate(indices.len() - (AT_ONCE - count));
            }
            (Self::Narrow(indices), None) => {
                indices.extend(padded[..count].iter().map(|&index| index as u16))
            }
            (Self::Wide(indices), _) => indices.extend_from_slice(&padded[..count]),
        }
    }
}

#[cold]
fn widened(narrow: &Vec<u16>, next: u32) -> IndexVec {
    let mut wide = Vec::with_capacity(narrow.capacity());
    wide.extend(narrow.iter().copied().map(u32::from).chain([next]));
    IndexVec::Wide(wide)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_large_index_widens_those_before_it() {
        let (given, mut indices) = ([0, 65_535, 65_536, 3], IndexVec::with_capacity(1));
        given.into_iter().for_each(|index| indices.push(index));
        assert_eq!([0, 1, 2, 3].map(|row| indices.get(row)), given);
    }
}
