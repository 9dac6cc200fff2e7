//! The formatter that interleaves several sources' bytes in 16-byte frames.

use crate::random::Random;

/// The ID of padding.
pub const NULL_ID: u8 = 0;
const FLAGS: usize = 15;

#[derive(Default)]
pub struct Formatter {
    frames: Vec<u8>,
    frame: [u8; 16],
    filled: usize,
    id: Option<u8>,
}

impl Formatter {
    /// The frames for one source's bytes, and two of padding: perf pauses at each timestamp, and
    /// never comes back to a fragment's last frame.
    pub fn single(id: u8, bytes: &[u8]) -> Vec<u8> {
        let padding = if bytes.is_empty() { &[][..] } else { &[0; 29] };
        Self::default()
            .push(id, bytes)
            .push(NULL_ID, padding)
            .finish()
    }

    pub fn push(&mut self, id: u8, bytes: &[u8]) -> &mut Self {
        if !bytes.is_empty() {
            self.select(id);
        }
        for &byte in bytes {
            if self.filled.is_multiple_of(2) {
                // The lowest bit of an even byte says whether it is an ID.
                self.frame[FLAGS] |= (byte & 1) << (self.filled / 2);
                self.append(byte & !1);
            } else {
                self.append(byte);
            }
        }
        self
    }

    /// What a sink's driver puts in place of a frame where trace was overwritten.
    pub fn barrier(&mut self) -> &mut Self {
        self.pad();
        self.frames.extend(0x7fff_ffff_u32.to_le_bytes().repeat(4));
        self.id = None;
        self
    }

    /// Takes the frames that are full.
    pub fn drain(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.frames)
    }

    /// Pads the last frame, and takes them all.
    pub fn finish(&mut self) -> Vec<u8> {
        self.pad();
        self.id = None;
        self.drain()
    }

    fn pad(&mut self) {
        if self.filled > 0 {
            self.select(NULL_ID);
        }
        while self.filled > 0 {
            self.append(0);
        }
    }

    fn select(&mut self, id: u8) {
        if self.id.replace(id) == Some(id) {
            return;
        }
        if self.filled.is_multiple_of(2) {
            return self.append(id << 1 | 1);
        }
        // Only an even byte can hold an ID. It changes places with the byte before it, and its
        // flag says that it takes effect one byte late.
        let (even, flag) = (self.filled - 1, 1 << (self.filled / 2));
        let byte = self.frame[even] | u8::from(self.frame[FLAGS] & flag != 0);
        self.frame[even] = id << 1 | 1;
        self.frame[FLAGS] |= flag;
        self.append(byte);
    }

    fn append(&mut self, byte: u8) {
        self.frame[self.filled] = byte;
        self.filled += 1;
        if self.filled == FLAGS {
            self.frames.extend(std::mem::take(&mut self.frame));
            self.filled = 0;
        }
    }
}

/// The frames as a trace port sends them: with full synchronisation packets before some, and half
/// ones anywhere.
pub fn through_port(frames: &[u8], random: &mut Random) -> Vec<u8> {
    let mut sent = Vec::new();
    for (index, halfword) in frames.chunks(2).enumerate() {
        if index == 0 || index % 8 == 0 && random.percent(30) {
            sent.extend(0x7fff_ffff_u32.to_le_bytes().repeat(1 + random.below(5)));
        }
        if random.percent(5) {
            sent.extend(0x7fff_u16.to_le_bytes());
        }
        sent.extend(halfword);
    }
    sent
}
