//! The recordings that are damaged, and the rows that must outlive damage at each offset.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use walkdir::WalkDir;

use crate::command::{Streams, convert};
use crate::layout;

const FRAME_BYTES: usize = 16;
/// Rows are counted at the end of each payload, and at about this many places within payloads.
const INNER_MARKS: usize = 6;

/// Each recording, the folder of its code, and its share of the cases. Small ones get the most.
const RECORDINGS: [(&str, &str, usize); 13] = [
    (
        "real/sort_single_thread/perf.data",
        "real/sort_single_thread",
        16,
    ),
    (
        "real/sort_multi_thread/perf.data",
        "real/sort_multi_thread",
        10,
    ),
    ("emulated/stacks.data", "", 8),
    ("emulated/stacks-migrating.data", "", 8),
    ("emulated/return-stack.data", "", 1),
    ("emulated/pipe.data", "", 1),
    ("simpleperf/perf_etm.data", "simpleperf", 16),
    ("simpleperf/perf_for_small_binary.data", "simpleperf", 8),
    (
        "simpleperf/perf_with_unformatted_trace.data",
        "simpleperf",
        12,
    ),
    ("wrapped/Snowball/perf.data", "wrapped/Snowball", 8),
    ("wrapped/TC2/perf.data", "wrapped/TC2", 6),
    ("wrapped/juno_r1_1/perf.data", "wrapped/juno_r1_1", 3),
    (
        "wrapped/tc2-ptm-rstk-t32/perf.data",
        "wrapped/tc2-ptm-rstk-t32",
        3,
    ),
];

pub struct Original {
    pub name: &'static str,
    pub share: usize,
    pub bytes: Vec<u8>,
    pub payloads: Vec<Range<usize>>,
    pub code: TempDir,
    streams: Streams,
    /// In order of offset: how many rows of each stream the trace before it gives.
    marks: Vec<(usize, Vec<usize>)>,
}

pub fn originals() -> Vec<Original> {
    (0..RECORDINGS.len()).map(original).collect()
}

pub fn original(index: usize) -> Original {
    let corpus = std::env::var_os("ETM2PARQUET_CORPUS").expect("ETM2PARQUET_CORPUS is set");
    let corpus = fs::canonicalize(corpus).unwrap();
    let (name, code, share) = RECORDINGS[index];
    let bytes = fs::read(corpus.join(name)).unwrap();
    Original::new(name, share, bytes, code_by_path(&corpus.join(code)))
}

/// A cut takes the table of build IDs with it, so code in a build-ID cache is put in a `symfs`.
fn code_by_path(folder: &Path) -> TempDir {
    let code = TempDir::new().unwrap();
    let link = |target: &Path, name: PathBuf| {
        fs::create_dir_all(name.parent().unwrap()).unwrap();
        symlink(target, name).unwrap();
    };
    for name in ["symfs", "vmlinux"] {
        if folder.join(name).exists() {
            link(&folder.join(name), code.path().join(name));
        }
    }
    let (cache, symfs) = (folder.join("debug"), code.path().join("symfs"));
    for entry in WalkDir::new(&cache).into_iter().flatten() {
        if entry.file_name() == "elf" {
            let recorded = entry.path().ancestors().nth(2).unwrap();
            link(
                entry.path(),
                symfs.join(recorded.strip_prefix(&cache).unwrap()),
            );
        }
    }
    fs::create_dir_all(symfs).unwrap();
    code
}

impl Original {
    fn new(name: &'static str, share: usize, bytes: Vec<u8>, code: TempDir) -> Self {
        let records = layout::records(&bytes).into_iter();
        let payloads = records.map(|record| record.payload);
        let mut original = Self {
            name,
            share,
            payloads: payloads.filter(|payload| !payload.is_empty()).collect(),
            streams: convert(&bytes, code.path()).unwrap().streams(),
            bytes,
            code,
            marks: Vec::new(),
        };
        assert!(!original.streams.is_empty(), "{name} gives no rows");
        let trace_bytes: usize = original.payloads.iter().map(Range::len).sum();
        let step = (trace_bytes / INNER_MARKS).next_multiple_of(FRAME_BYTES);
        for payload in original.payloads.clone() {
            for offset in payload.clone().step_by(step).skip(1).chain([payload.end]) {
                let rows = original.rows_before(offset, offset == payload.end);
                original.marks.push((offset, rows));
            }
        }
        original
    }

    /// Finds them by putting zeros in place of later trace, and leaving all else as it is.
    fn rows_before(&self, offset: usize, ends_payload: bool) -> Vec<usize> {
        let mut bytes = self.bytes.clone();
        for payload in self.payloads.iter().filter(|payload| payload.end > offset) {
            bytes[payload.start.max(offset)..payload.end].fill(0);
        }
        let before = convert(&bytes, self.code.path()).unwrap().streams();
        let count = |(stream, rows): (_, &Vec<_>)| {
            let before = before.get(stream).into_iter().flatten();
            let same = before.zip(rows).take_while(|(a, b)| a == b).count();
            // Within a fragment, the next packet may still change or cancel the latest row.
            same.saturating_sub(usize::from(!ends_payload))
        };
        self.streams.iter().map(count).collect()
    }

    /// Gives how many rows had to outlive damage at `offset`, or the first that did not.
    pub fn check(&self, offset: usize, damaged: &Streams) -> Result<usize, String> {
        let Some((_, counts)) = self.marks.iter().rfind(|(mark, _)| *mark <= offset) else {
            return Ok(0);
        };
        for ((stream, rows), &count) in self.streams.iter().zip(counts) {
            // Damaged frames may add rows to any stream, so others may lie between these.
            let mut found = damaged.get(stream).into_iter().flatten();
            let lost = |row| !found.any(|other| other == row);
            if let Some(seq) = rows[..count].iter().position(lost) {
                let row = rows[seq];
                return Err(format!(
                    "stream {stream} lost row {seq} of {count}: {row:x?}"
                ));
            }
        }
        Ok(counts.iter().sum())
    }
}
