//! Little-endian fields from a byte slice. `None` means that the bytes ran out.

#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Every whole 64-bit word that is left.
    pub fn words(mut self) -> impl Iterator<Item = u64> {
        std::iter::from_fn(move || self.u64())
    }

    /// What is left, up to the first zero byte.
    pub fn name(self) -> &'a [u8] {
        &self.0[..memchr::memchr(0, self.0).unwrap_or(self.0.len())]
    }

    /// A length, and that many bytes of text padded with zeros.
    pub fn string(&mut self) -> Option<String> {
        let length = self.u32()? as usize;
        Some(String::from_utf8_lossy(Cursor(self.take(length)?).name()).into_owned())
    }

    /// An offset and a size, and the part of `file` that they name. A section that the file does
    /// not wholly hold is `None` too.
    pub fn section<'f>(&mut self, file: &'f [u8]) -> Option<&'f [u8]> {
        let (offset, size) = (self.u64()?, self.u64()?);
        file.get(usize::try_from(offset).ok()?..)?
            .get(..usize::try_from(size).ok()?)
    }
}
