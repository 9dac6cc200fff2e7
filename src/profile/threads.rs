//! The threads that `--pid`, `--tid` and `--comm` choose.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::dataset::read::{Dataset, Row};
use crate::error::{Error, Result};
use crate::schema::Table;
use crate::spelling;

/// Linux cuts a thread's name to this many bytes.
const MAX_COMM_BYTES: usize = 15;
const MAX_LISTED: usize = 10;

/// A thread is chosen if it has one of the values of each kind that is given.
#[derive(Default)]
pub struct ThreadChoice {
    pub pids: Vec<i64>,
    pub tids: Vec<i64>,
    pub comms: Vec<String>,
}

/// A `pid` and a `tid`.
pub type Thread = (Option<i64>, Option<i64>);

/// Some of a dataset's threads.
#[derive(Default)]
pub struct Threads {
    chosen: FxHashMap<String, Chosen>,
    none: Chosen,
    /// Other names that the threads which `--comm` chose had, before or after an `exec`.
    pub other_names: BTreeSet<String>,
}

/// Those of one recording.
#[derive(Default)]
pub struct Chosen {
    processes: FxHashSet<Option<i64>>,
    threads: FxHashSet<Thread>,
}

/// The instructions of each thread and name, in all recordings.
type Known = BTreeMap<(Thread, Option<String>), u64>;

impl ThreadChoice {
    pub fn is_everything(&self) -> bool {
        self.pids.is_empty() && self.tids.is_empty() && self.comms.is_empty()
    }

    /// As on the command line.
    pub fn options(&self) -> Vec<String> {
        let pids = self.pids.iter().map(|pid| format!("--pid {pid}"));
        let tids = self.tids.iter().map(|tid| format!("--tid {tid}"));
        let comms = self.comms.iter().map(|comm| format!("--comm {comm}"));
        pids.chain(tids).chain(comms).collect()
    }

    /// `None` if nothing narrows the choice.
    pub fn threads(&self, dataset: &Dataset) -> Result<Option<Threads>> {
        if self.is_everything() {
            return Ok(None);
        }
        const COLUMNS: &[&str] = &["pid", "tid", "comm", "instructions"];
        let thread = |row: &Row| (row.int("pid"), row.int("tid"));
        let (mut threads, mut known) = (Threads::default(), Known::new());
        dataset.scan(Table::Threads, COLUMNS, |row| {
            let instructions = row.uint("instructions").unwrap_or(0);
            let key = (thread(row), row.text("comm").map(str::to_owned));
            super::sums::add(known.entry(key).or_default(), instructions);
            if self.chooses(thread(row), row.text("comm")) {
                let chosen = threads
                    .chosen
                    .entry(row.recording().recording.clone())
                    .or_default();
                chosen.processes.insert(thread(row).0);
                chosen.threads.insert(thread(row));
            }
            Ok(())
        })?;
        self.check(dataset, &known)?;
        if !self.comms.is_empty() {
            dataset.scan(Table::Threads, COLUMNS, |row| {
                let (thread, comm) = (thread(row), row.text("comm"));
                let chosen = threads.in_recording(&row.recording().recording);
                if chosen.has_thread(thread) && !self.chooses(thread, comm) {
                    threads.other_names.extend(comm.map(str::to_owned));
                }
                Ok(())
            })?;
        }
        Ok(Some(threads))
    }

    fn chooses(&self, (pid, tid): Thread, comm: Option<&str>) -> bool {
        let has = |ids: &[i64], id| ids.is_empty() || ids.iter().any(|&it| Some(it) == id);
        let is_named = self.comms.is_empty() || self.comms.iter().any(|it| means(it, comm));
        has(&self.pids, pid) && has(&self.tids, tid) && is_named
    }

    /// Refuses a value that no thread has, and values that no thread has together.
    fn check(&self, dataset: &Dataset, known: &Known) -> Result<()> {
        let refuse = |message| Error::usage(format!("{}: {message}", dataset.location().display()));
        let no_thread = |options: &str| format!("no thread matches {options}. {}", busiest(known));
        let ids = || known.keys().map(|key| key.0);
        if let Some(pid) = (self.pids.iter()).find(|&&pid| ids().all(|it| it.0 != Some(pid))) {
            return Err(refuse(no_thread(&format!("--pid {pid}"))));
        }
        if let Some(tid) = (self.tids.iter()).find(|&&tid| ids().all(|it| it.1 != Some(tid))) {
            return Err(refuse(no_thread(&format!("--tid {tid}"))));
        }
        let names = || known.keys().filter_map(|key| key.1.as_deref());
        if let Some(comm) = (self.comms.iter()).find(|it| !names().any(|n| means(it, Some(n)))) {
            let help = spelling::suggestion(comm, names(), &busiest(known));
            return Err(refuse(format!("no thread matches --comm {comm:?}. {help}")));
        }
        let chosen =
            |(thread, comm): &(Thread, Option<String>)| self.chooses(*thread, comm.as_deref());
        match known.iter().any(|(key, &ran)| ran > 0 && chosen(key)) {
            true => Ok(()),
            false if known.keys().any(chosen) => Err(refuse(format!(
                "no instruction of {} was decoded. {}",
                self.options().join(" "),
                busiest(known)
            ))),
            false => Err(refuse(no_thread(&self.options().join(" ")))),
        }
    }
}

fn means(typed: &str, comm: Option<&str>) -> bool {
    comm.is_some_and(|comm| {
        typed == comm || comm.len() == MAX_COMM_BYTES && typed.starts_with(comm)
    })
}

fn busiest(known: &Known) -> String {
    let mut threads = Vec::from_iter(known);
    threads.sort_by_key(|(_, instructions)| std::cmp::Reverse(**instructions));
    let mut text = "The busiest threads:".to_owned();
    for (((pid, tid), comm), instructions) in threads.iter().take(MAX_LISTED) {
        let [pid, tid] = [pid, tid].map(|id| id.map_or("unknown".to_owned(), |id| id.to_string()));
        let comm = comm.as_deref().unwrap_or("[unknown]").escape_debug();
        text += &format!("\n  {comm} (pid {pid}, tid {tid}): {instructions} instructions");
    }
    text
}

impl Threads {
    /// By the recording's fingerprint.
    pub fn in_recording(&self, recording: &str) -> &Chosen {
        self.chosen.get(recording).unwrap_or(&self.none)
    }

    /// Whether one of them is in that process of the row's recording.
    pub fn has_process(&self, row: &Row, pid: Option<i64>) -> bool {
        (self.in_recording(&row.recording().recording)).has_process(pid)
    }
}

impl Chosen {
    pub fn has_process(&self, pid: Option<i64>) -> bool {
        self.processes.contains(&pid)
    }

    pub fn has_thread(&self, thread: Thread) -> bool {
        self.threads.contains(&thread)
    }
}
