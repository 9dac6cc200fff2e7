//! Writes the FORK, COMM and MMAP2 records, each just before the first sample that needs it.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::file::PerfFile;
use super::mode::Mode;
use super::record::{self, NOBODY, Thread};
use super::spaces::MappingRow;
use crate::error::Result;

/// What the file has told of one recording so far.
#[derive(Default)]
pub struct SideBand {
    /// The process and the name of each thread ID.
    threads: FxHashMap<i32, (i32, Option<String>)>,
    /// By process and start.
    mappings: FxHashMap<i32, BTreeMap<u64, Announced>>,
}

struct Announced {
    row: usize,
    end: u64,
    kernel_image: bool,
}

impl SideBand {
    pub fn thread(
        &mut self,
        file: &mut PerfFile,
        thread: Thread,
        comm: Option<&str>,
    ) -> Result<()> {
        let main = Thread {
            tid: thread.pid,
            ..thread
        };
        for Thread { pid, tid } in [main, thread] {
            if self.threads.get(&tid).is_none_or(|known| known.0 != pid) {
                self.threads.insert(tid, (pid, None));
                if tid == pid {
                    self.mappings.remove(&pid);
                }
                if tid != NOBODY {
                    file.add(&record::fork(Thread { pid, tid }))?;
                }
            }
        }
        if let (Some((_, known)), Some(comm)) = (self.threads.get_mut(&thread.tid), comm)
            && known.as_deref() != Some(comm)
        {
            *known = Some(comm.to_owned());
            file.add(&record::comm(thread, comm))?;
        }
        Ok(())
    }

    pub fn mapping(&mut self, file: &mut PerfFile, pid: i32, mapping: &MappingRow) -> Result<()> {
        let pid = if mapping.mode == Mode::Kernel {
            NOBODY
        } else {
            pid
        };
        let space = self.mappings.entry(pid).or_default();
        if space
            .get(&mapping.start)
            .is_some_and(|known| known.row == mapping.row)
        {
            return Ok(());
        }
        while let Some((&start, below)) = space.range(..mapping.end).next_back()
            && below.end > mapping.start
        {
            space.remove(&start);
        }
        let kernel_image = mapping.is_kernel_image();
        if kernel_image {
            // Modules may cut the kernel's mapping in pieces, of which perf keeps only the last.
            space.retain(|_, known| !known.kernel_image);
        }
        space.insert(
            mapping.start,
            Announced {
                row: mapping.row,
                end: mapping.end,
                kernel_image,
            },
        );
        file.add_mapping(pid, mapping)
    }
}
