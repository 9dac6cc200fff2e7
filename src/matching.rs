//! What the searches for repeats share: a hash of the next items, and the length of a match.

use bytemuck::Pod;

/// A place in a table of `1 << bits` for some items and a `seed`. They must fill whole words.
#[inline(always)]
pub fn slot<T: Pod>(key: &[T], seed: u64, bits: u32) -> usize {
    let words = bytemuck::cast_slice(key).as_chunks().0.iter();
    let mixed = words.fold(seed << 7, |mixed, word| {
        mixed
            .rotate_left(13)
            .wrapping_add(u64::from_le_bytes(*word))
    });
    ((mixed ^ mixed >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - bits)) as usize
}

/// How many items from `at` on equal those from `earlier` on.
#[inline(always)]
pub fn common_len<T: Pod>(items: &[T], earlier: usize, at: usize) -> usize {
    let [a, b]: [&[u8]; 2] = [earlier, at].map(|start| bytemuck::cast_slice(&items[start..]));
    let mut same = 0;
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        let equal = equal_prefix(a, b);
        same += equal;
        if equal < STEP_BYTES {
            return same / size_of::<T>();
        }
    }
    let rest = a[same..].iter().zip(&b[same..]);
    (same + rest.take_while(|(a, b)| a == b).count()) / size_of::<T>()
}

const STEP_BYTES: usize = 64;
type Step = [u8; STEP_BYTES];

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn equal_prefix(a: &Step, b: &Step) -> usize {
    use std::arch::x86_64::{__m128i, _mm_cmpeq_epi8, _mm_movemask_epi8};
    let [a, b]: [[__m128i; 4]; 2] = [a, b].map(|bytes| bytemuck::cast(*bytes));
    // SAFETY: every x86-64 processor has SSE2.
    let equal = |part: usize| unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(a[part], b[part])) as u64 };
    (equal(0) | equal(1) << 16 | equal(2) << 32 | equal(3) << 48).trailing_ones() as usize
}

/// On AArch64 the comparison of whole steps becomes NEON.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn equal_prefix(a: &Step, b: &Step) -> usize {
    let [a, b]: [[u64; 8]; 2] = [a, b].map(|bytes| bytemuck::cast(*bytes));
    let differences: [u64; 8] = std::array::from_fn(|word| u64::from_le(a[word] ^ b[word]));
    if differences.iter().fold(0, |any, bits| any | bits) == 0 {
        return STEP_BYTES;
    }
    let word = differences.iter().take_while(|&&bits| bits == 0).count();
    8 * word + differences[word].trailing_zeros() as usize / 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_ends_at_the_first_item_that_differs_or_with_the_items() {
        for differs in 0..=50 {
            let mut items = [7_u32; 53];
            items
                .iter_mut()
                .skip(3 + differs)
                .for_each(|item| *item = 7 | 1 << 31);
            assert_eq!(common_len(&items, 0, 3), differs);
        }
    }
}
