//! Each row's item, in half the memory for as long as there are few items.

pub enum Numbers {
    Narrow(Vec<u16>),
    Wide(Vec<u32>),
}

impl Numbers {
    pub fn with_capacity(rows: usize) -> Self {
        Self::Narrow(Vec::with_capacity(rows))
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
