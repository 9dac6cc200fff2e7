//! Each row's item, in half the memory for as long as there are few items.

/// Lengths are hard to predict, so this many are copied and some taken back.
const AT_ONCE: usize = 16;

pub enum Numbers {
    Narrow(Vec<u16>),
    Wide(Vec<u32>),
}

impl Numbers {
    pub fn with_capacity(rows: usize) -> Self {
        Self::Narrow(Vec::with_capacity(rows + AT_ONCE))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Narrow(numbers) => numbers.len(),
            Self::Wide(numbers) => numbers.len(),
        }
    }

    #[inline(always)]
    pub fn get(&self, row: u32) -> u32 {
        match self {
            Self::Narrow(numbers) => numbers[row as usize].into(),
            Self::Wide(numbers) => numbers[row as usize],
        }
    }

    #[inline(always)]
    pub fn push(&mut self, number: u32) {
        match (&mut *self, u16::try_from(number)) {
            (Self::Narrow(numbers), Ok(number)) => numbers.push(number),
            (Self::Narrow(numbers), Err(_)) => *self = widened(numbers, number),
            (Self::Wide(numbers), _) => numbers.push(number),
        }
    }

    /// Adds the first `count` of `padded`, each of which was pushed before.
    #[inline(always)]
    pub fn repeat(&mut self, padded: &[u32], count: usize) {
        match (
            self,
            padded.first_chunk::<AT_ONCE>().filter(|_| count <= AT_ONCE),
        ) {
            (Self::Narrow(numbers), Some(padded)) => {
                numbers.extend_from_slice(&padded.map(|number| number as u16));
                numbers.truncate(numbers.len() - (AT_ONCE - count));
            }
            (Self::Narrow(numbers), None) => {
                numbers.extend(padded[..count].iter().map(|&number| number as u16))
            }
            (Self::Wide(numbers), _) => numbers.extend_from_slice(&padded[..count]),
        }
    }
}

#[cold]
fn widened(narrow: &Vec<u16>, next: u32) -> Numbers {
    let mut wide = Vec::with_capacity(narrow.capacity());
    wide.extend(narrow.iter().copied().map(u32::from).chain([next]));
    Numbers::Wide(wide)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_large_number_widens_those_before_it() {
        let (given, mut numbers) = ([0, 65_535, 65_536, 3], Numbers::with_capacity(1));
        given.into_iter().for_each(|number| numbers.push(number));
        assert_eq!([0, 1, 2, 3].map(|row| numbers.get(row)), given);
    }
}
