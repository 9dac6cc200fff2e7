//! Builds a pipe-format perf.data with two ETMv4 units, whose trailers hold thread, time and CPU.

use crate::recording::Recording;

#[derive(Clone)]
pub struct File {
    pub bytes: Vec<u8>,
    trailer: [u64; 3],
}

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn pair(low: u64, high: u64) -> u64 {
    high << 32 | low
}

impl File {
    pub fn new() -> Self {
        let block = |cpu: u64| [0x4040_4040_4040_4040, cpu, 2, 0, 0x10 + 2 * cpu];
        Self {
            bytes: [b"PERFILE2", &words(&[16])[..]].concat(),
            trailer: [0; 3],
        }
        .record(64, 0, &words(&[pair(9, 48), 0, 1, 0x86, 0, 1 << 18]))
        .record(
            70,
            0,
            &words(&[&[3, 1, 2, 0][..], &block(0), &block(1)].concat()),
        )
        .at(1, 0, 7)
    }

    /// Sets the trailer of the records that follow.
    pub fn at(self, time: u64, cpu: u64, pid: u64) -> Self {
        Self {
            trailer: [pair(pid, pid), time, cpu],
            ..self
        }
    }

    pub fn record(mut self, kind: u64, misc: u64, body: &[u8]) -> Self {
        let trailer = if kind < 64 {
            words(&self.trailer)
        } else {
            Vec::new()
        };
        let size = (8 + body.len() + trailer.len()) as u64;
        self.bytes
            .extend([&words(&[size << 48 | misc << 32 | kind]), body, &trailer].concat());
        self
    }

    pub fn start(self) -> Self {
        let body = words(&self.trailer[..1]);
        self.record(12, 0, &body)
    }

    pub fn aux(self, offset: u64, size: u64, flags: u64) -> Self {
        self.record(11, 0, &words(&[offset, size, flags]))
    }

    /// Saves part of the current CPU's buffer, in which each byte is its offset plus one.
    pub fn save(self, offsets: std::ops::Range<u8>) -> Self {
        let mut payload: Vec<u8> = offsets.clone().map(|offset| offset + 1).collect();
        payload.resize(payload.len().next_multiple_of(8), 0);
        let body = [
            payload.len() as u64,
            offsets.start.into(),
            0,
            pair(0, 7),
            self.trailer[2],
        ];
        let mut file = self.record(71, 0, &words(&body));
        file.bytes.extend(payload);
        file
    }

    pub fn map(self, misc: u64, start: u64, length: u64, path: &str) -> Self {
        let fields = words(&[self.trailer[0], start, length, 0]);
        self.record(1, misc, &[&fields, path.as_bytes(), &[0]].concat())
    }

    pub fn comm(self, misc: u64, name: &str) -> Self {
        let fields = words(&self.trailer[..1]);
        self.record(3, misc, &[&fields, name.as_bytes(), &[0]].concat())
    }

    pub fn fork(self, misc: u64, parent: u64, child: u64) -> Self {
        self.record(
            7,
            misc,
            &words(&[pair(child, parent), pair(child, parent), 0]),
        )
    }

    /// Puts the records that `add` makes into one zstd stream, a few bytes to each record.
    pub fn compressed(self, add: impl Fn(Self) -> Self) -> Self {
        let inner = add(Self {
            bytes: Vec::new(),
            ..self
        });
        let stream = zstd::encode_all(&inner.bytes[..], 1).unwrap();
        stream
            .chunks(9)
            .enumerate()
            .fold(self, |file, (index, part)| match index % 2 {
                0 => file.record(81, 0, part),
                _ => file.record(
                    83,
                    0,
                    &[&words(&[part.len() as u64]), part, &[0; 7]].concat(),
                ),
            })
    }

    pub fn open(&self) -> Recording {
        Recording::from_bytes(&self.bytes).unwrap()
    }
}
