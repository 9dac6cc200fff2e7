//! A stack that keeps all but its top in a temporary file, to reverse more rows than memory holds.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

const WORD: usize = size_of::<u64>();
const RECORDS_IN_MEMORY: usize = 1 << 14;

/// A stack of records of `N` words.
pub struct SpillStack<const N: usize> {
    top: Vec<u8>,
    file: File,
    spilled_chunks: u64,
}

impl<const N: usize> SpillStack<N> {
    const CHUNK: usize = RECORDS_IN_MEMORY * N * WORD;

    pub fn new() -> io::Result<Self> {
        Ok(Self {
            top: Vec::new(),
            file: tempfile::tempfile()?,
            spilled_chunks: 0,
        })
    }

    pub fn push(&mut self, record: [u64; N]) -> io::Result<()> {
        if self.top.len() == Self::CHUNK {
            self.seek_to_top()?;
            self.file.write_all(&self.top)?;
            self.spilled_chunks += 1;
            self.top.clear();
        }
        self.top
            .extend(record.iter().flat_map(|word| word.to_ne_bytes()));
        Ok(())
    }

    pub fn pop(&mut self) -> io::Result<Option<[u64; N]>> {
        if self.top.is_empty() {
            if self.spilled_chunks == 0 {
                return Ok(None);
            }
            self.spilled_chunks -= 1;
            self.seek_to_top()?;
            self.top.resize(Self::CHUNK, 0);
            self.file.read_exact(&mut self.top)?;
        }
        let start = self.top.len() - N * WORD;
        let (words, _) = self.top[start..].as_chunks();
        let record = std::array::from_fn(|index| u64::from_ne_bytes(words[index]));
        self.top.truncate(start);
        Ok(Some(record))
    }

    fn seek_to_top(&mut self) -> io::Result<u64> {
        let offset = self.spilled_chunks * Self::CHUNK as u64;
        self.file.seek(io::SeekFrom::Start(offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_back_in_reverse_across_chunks() -> io::Result<()> {
        let count = 2 * RECORDS_IN_MEMORY as u64 + 5;
        let mut stack = SpillStack::new()?;
        for n in 0..count {
            stack.push([n, !n])?;
        }
        for n in (0..count).rev() {
            assert_eq!(stack.pop()?, Some([n, !n]));
        }
        assert_eq!(stack.pop()?, None);
        Ok(())
    }
}
