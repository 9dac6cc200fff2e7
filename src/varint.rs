//! Numbers at seven bits a byte, lowest first, as Parquet, protocol buffers and the spool have them.

const CONTINUES: u8 = 0x80;

#[inline]
pub fn put(bytes: &mut Vec<u8>, number: impl Into<u64>) {
    let mut number = number.into();
    while number >= u64::from(CONTINUES) {
        bytes.push(number as u8 | CONTINUES);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// Reads back what `put` wrote.
#[inline]
pub fn take(bytes: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    while let Some(&byte) = bytes.split_off_first() {
        number |= u64::from(byte & !CONTINUES) << shift;
        if byte < CONTINUES {
            break;
        }
        shift += 7;
    }
    number
}
