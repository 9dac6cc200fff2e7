//! Writes protocol buffers: the two wire types that pprof and Perfetto need.

use crate::varint;

const VARINT: u64 = 0;
const LENGTH_DELIMITED: u64 = 2;

/// An encoded message. Messages that follow each other read as one, so a long one can be streamed.
#[derive(Default)]
pub struct Message(Vec<u8>);

impl Message {
    pub fn new() -> Self {
        Self(Vec::with_capacity(64))
    }

    pub fn int(mut self, field: u64, value: u64) -> Self {
        self.varint(field << 3 | VARINT);
        self.varint(value);
        self
    }

    /// Adds a string or a nested message.
    pub fn bytes(mut self, field: u64, value: impl AsRef<[u8]>) -> Self {
        let value = value.as_ref();
        self.varint(field << 3 | LENGTH_DELIMITED);
        self.varint(value.len() as u64);
        self.0.extend_from_slice(value);
        self
    }

    pub fn packed(self, field: u64, values: impl IntoIterator<Item = u64>) -> Self {
        let mut packed = Self::new();
        values.into_iter().for_each(|value| packed.varint(value));
        self.bytes(field, packed)
    }

    fn varint(&mut self, value: u64) {
        varint::put(&mut self.0, value);
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_encoded_as_the_wire_format_says() {
        let inner = Message::new().int(1, 150);
        let message = Message::new().bytes(3, inner).packed(60, [3, 270]);
        assert_eq!(
            message.as_ref(),
            [0x1a, 3, 0x08, 0x96, 0x01, 0xe2, 0x03, 3, 0x03, 0x8e, 0x02]
        );
    }
}
