//! Gives each thread a track. A viewer joins equal IDs, so no two threads may share one.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::packet;
use crate::dataset::read::{Dataset, Row};
use crate::error::Result;
use crate::export::protobuf::Message;
use crate::export::recordings::ByRecording;
use crate::schema::Table;

/// Linux gives no thread this ID or a higher one.
const FIRST_SPARE_ID: u64 = 1 << 22;

/// The `pid` and `tid` of a row.
pub type Thread = (Option<u64>, Option<u64>);

/// The names of the programs that each thread ran.
pub type Names = BTreeMap<Thread, Vec<String>>;

pub fn thread(row: &Row) -> Thread {
    (row.uint("pid"), row.uint("tid"))
}

/// The IDs that the trace has used.
#[derive(Default)]
pub struct Tracks {
    used: FxHashSet<u64>,
    spares: u64,
}

impl Tracks {
    /// Returns the track of each of one recording's `threads`, and the packets that describe them.
    pub fn add(
        &mut self,
        path: &str,
        threads: &[Thread],
        names: &Names,
    ) -> (Vec<u64>, Vec<Message>) {
        let (mut tracks, mut packets, mut pids) = (Vec::new(), Vec::new(), BTreeMap::new());
        for &(pid, tid) in threads {
            let label = |thread: Thread, shown| {
                let name = names.get(&thread).or(names.get(&(pid, tid)));
                let name = name.map_or("[unknown]".to_owned(), |names| names.join(", then "));
                match thread.1 {
                    Some(id) if id != shown => format!("{name} ({id} in {path})"),
                    _ => name,
                }
            };
            let shown_pid = *pids.entry(pid).or_insert_with(|| {
                let shown = self.claim(pid);
                packets.push(packet::process(shown, &label((pid, pid), shown)));
                shown
            });
            // A main thread keeps the ID of its process.
            let shown_tid = if tid == pid {
                shown_pid
            } else {
                self.claim(tid)
            };
            packets.push(packet::thread(
                shown_pid,
                shown_tid,
                &label((pid, tid), shown_tid),
            ));
            tracks.push(shown_tid);
        }
        (tracks, packets)
    }

    pub fn is_empty(&self) -> bool {
        self.used.is_empty() && self.spares == 0
    }

    /// The ID itself if it is free, or else a spare one. Perfetto keeps 0 for the idle thread.
    fn claim(&mut self, id: Option<u64>) -> u64 {
        match id {
            Some(id @ 1..FIRST_SPARE_ID) if self.used.insert(id) => id,
            _ => {
                self.spares += 1;
                FIRST_SPARE_ID + self.spares
            }
        }
    }
}

pub fn names(dataset: &Dataset) -> Result<ByRecording<Names>> {
    let mut names = ByRecording::<Names>::new();
    dataset.scan(Table::Threads, &["pid", "tid", "comm"], |row| {
        if let Some(comm) = row.text("comm") {
            names
                .of(row)
                .entry(thread(row))
                .or_default()
                .push(comm.to_owned());
        }
        Ok(())
    })?;
    Ok(names)
}
