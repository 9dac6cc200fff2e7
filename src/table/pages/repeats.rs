//! Finds where a sequence repeats itself, as a compressor does.
//!
//! Most columns of `branches` are functions of the leg, so they repeat wherever the legs do. One
//! search then serves them all, and a column costs time for each repeat instead of for each row.

use bytemuck::Pod;

const TABLE_BITS: u32 = 14;
/// The bytes hashed to find a match: the long key finds the better one, the short key more.
const SHORT_KEY: usize = 16;
const LONG_KEY: usize = 64;

/// `len` items from `at` on equal those `distance` before them.
#[derive(Clone, Copy, Debug)]
pub struct Repeat {
    pub at: u32,
    pub distance: u32,
    pub len: u32,
}

impl Repeat {
    pub fn end(&self) -> usize {
        (self.at + self.len) as usize
    }
}

#[inline(always)]
fn slot<const N: usize>(bytes: &[u8]) -> usize {
    let words = bytes[..N]
        .as_chunks()
        .0
        .iter()
        .map(|word| u64::from_le_bytes(*word));
    let mixed = words.fold(0_u64, |mixed, word| {
        mixed.rotate_left(13).wrapping_add(word)
    });
    ((mixed ^ mixed >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - TABLE_BITS)) as usize
}

/// How many bytes from `at` on equal those from `earlier` on.
#[inline(always)]
pub fn common_bytes(bytes: &[u8], earlier: usize, at: usize) -> usize {
    let (a, b) = (&bytes[earlier..], &bytes[at..]);
    let mut same = 0;
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        let difference = u128::from_le_bytes(*a) ^ u128::from_le_bytes(*b);
        if difference != 0 {
            return same + difference.trailing_zeros() as usize / 8;
        }
        same += size_of::<u128>();
    }
    same + a[same..]
        .iter()
        .zip(&b[same..])
        .take_while(|(a, b)| a == b)
        .count()
}

/// In order, and none overlapping the next.
pub fn find<T: Pod + Eq>(items: &[T]) -> Vec<Repeat> {
    let (bytes, size): (&[u8], _) = (bytemuck::cast_slice(items), size_of::<T>());
    if bytes.len() < 4 * LONG_KEY {
        return Vec::new();
    }
    let (mut short, mut long) = (vec![0_u32; 1 << TABLE_BITS], vec![0_u32; 1 << TABLE_BITS]);
    let key = |at: usize| &bytes[at * size..][..LONG_KEY];
    let swap = |seen: &mut u32, at: usize| std::mem::replace(seen, at as u32) as usize;
    let (mut repeats, mut at, mut matched) = (Vec::with_capacity(items.len() / 32), 1, 0);
    let last = (bytes.len() - LONG_KEY) / size;
    while at <= last {
        let mut earlier = swap(&mut short[slot::<SHORT_KEY>(key(at))], at);
        let length = |earlier: usize| common_bytes(bytes, earlier * size, at * size) / size;
        if key(earlier)[..SHORT_KEY] != key(at)[..SHORT_KEY] {
            // Where nothing has repeated for a while, little will.
            at += 1 + (at - matched) / 64;
            continue;
        }
        let far = swap(&mut long[slot::<LONG_KEY>(key(at))], at);
        if key(far)[..SHORT_KEY] == key(at)[..SHORT_KEY]
            && key(far)[LONG_KEY - SHORT_KEY..] == key(at)[LONG_KEY - SHORT_KEY..]
        {
            earlier = far;
        }
        let mut len = length(earlier);
        let (found_at, distance) = (at, at - earlier);
        while at > matched.max(distance) && items[at - 1] == items[at - 1 - distance] {
            (at, len) = (at - 1, len + 1);
        }
        repeats.push(Repeat {
            at: at as u32,
            distance: distance as u32,
            len: len as u32,
        });
        (at, matched) = (at + len, at + len);
        for inside in [found_at + 1, at - 1]
            .into_iter()
            .filter(|&inside| inside <= last)
        {
            short[slot::<SHORT_KEY>(key(inside))] = inside as u32;
        }
    }
    repeats
}
