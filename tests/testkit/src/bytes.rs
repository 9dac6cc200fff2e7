//! Little-endian fields, appended in a chain.

pub(crate) trait Put {
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self;

    /// Appends zeros up to a multiple of `size`.
    fn align(&mut self, size: usize) -> &mut Self;

    fn u8(&mut self, value: u8) -> &mut Self {
        self.bytes(&[value])
    }

    fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    fn c_string(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes()).u8(0)
    }

    /// Seven bits a byte, with the top bit set while more follow.
    fn varint(&mut self, mut value: u32) -> &mut Self {
        while value >= 0x80 {
            self.u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.u8(value as u8)
    }
}

impl Put for Vec<u8> {
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }

    fn align(&mut self, size: usize) -> &mut Self {
        self.resize(self.len().next_multiple_of(size), 0);
        self
    }
}
