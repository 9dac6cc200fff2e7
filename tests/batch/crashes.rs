//! Power cuts, Ctrl-C, full disks, and what a killed run leaves.

use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use etm2parquet_testkit::random::Random;

use crate::support::*;

const NEW: &str = "in --symfs symfs";
const OLD: &str = "in --symfs symfs --summary-only";

/// A batch, and the datasets that undisturbed runs make of it with two sets of options.
struct Trial {
    place: Place,
    old: Files,
    new: Files,
    duration: Duration,
}

impl Trial {
    fn new() -> Self {
        let place = Place::new();
        for rounds in 1..=4 {
            place.write(format!("in/{rounds}"), recording(rounds));
        }
        place.write("in/0.gz", compress("gz", &recording(900)));
        place.run(&format!("{OLD} -o old")).exits(0);
        let start = Instant::now();
        place.run(&format!("{NEW} -o new")).exits(0);
        Self {
            duration: start.elapsed(),
            old: place.files("old"),
            new: place.files("new"),
            place,
        }
    }

    fn reset(&self, replacing: bool) {
        let nothing = Files::new();
        self.place
            .restore("out", if replacing { &self.old } else { &nothing });
    }

    /// Every file is a whole one, and a listed recording has all its files from one conversion.
    #[track_caller]
    fn assert_readable(&self) {
        let tables = self.place.tables("out");
        for (name, file) in &tables {
            let is_whole = [&self.old, &self.new]
                .iter()
                .any(|whole| whole.get(name) == Some(file));
            assert!(is_whole, "{name:?} is partial");
        }
        for id in self.place.complete_recordings() {
            let is_from = |whole: &Files| {
                let mut own = tables
                    .iter()
                    .filter(|(name, _)| name.to_string_lossy().contains(&id));
                own.all(|(name, file)| whole.get(name) == Some(file))
            };
            assert!(
                is_from(&self.old) || is_from(&self.new),
                "{id} is a mixture"
            );
        }
    }

    #[track_caller]
    fn assert_next_run_mends(&self) {
        self.place.run(&format!("{NEW} -o out")).exits(0);
        assert_same(&self.place.files("out"), &self.new);
    }

    /// Sends `count` signals that end a run, each at a random moment of it.
    fn disturb(&self, signal: i32, count: usize, check: impl Fn()) {
        let (mut random, mut hits) = (Random(signal as u64), 0);
        let mut span = self.duration;
        while hits < count {
            self.reset(hits % 2 == 1);
            let mut child = self
                .place
                .command(&format!("{NEW} -o out"))
                .spawn()
                .unwrap();
            std::thread::sleep(span * random.below(1000) as u32 / 1000);
            send(&child, signal);
            let status = child.wait().unwrap();
            if status.signal() == Some(signal) {
                hits += 1;
                span = span.mul_f64(1.02);
            } else {
                assert!(status.success(), "{status}");
                span = span.mul_f64(0.9);
            }
            check();
            self.assert_readable();
            self.assert_next_run_mends();
        }
    }

    /// Nothing unfinished is left, and no part without its recording.
    #[track_caller]
    fn assert_tidy(&self) {
        assert_eq!(self.place.files("out/_unfinished").len(), 0);
        assert_eq!(self.place.files("tmp").len(), 0);
        let parts = self.place.complete_recordings().len() * etm2parquet::Table::ALL.len();
        assert_eq!(self.place.tables("out").len(), parts);
    }
}

fn send(child: &Child, signal: i32) {
    // SAFETY: the child has not been waited for, so its ID is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

#[test]
fn ctrl_c_and_sigterm_leave_nothing_to_clear_away() {
    let trial = Trial::new();
    // SAFETY: the default action needs no handler. A background job's children would inherit none.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
    for signal in [libc::SIGINT, libc::SIGTERM] {
        trial.disturb(signal, 4, || trial.assert_tidy());
    }
}

#[test]
fn a_later_run_of_other_inputs_clears_away_a_broken_off_commit() {
    let trial = Trial::new();
    let place = &trial.place;
    place.convert("in/1").exits(0);
    let id = &place.complete_recordings()[0];
    let unfinished = place.path(format!("out/_unfinished/.{id}-recordings-00000.unfinished"));
    fs::rename(
        place.path(format!("out/recordings/{id}-00000.parquet")),
        unfinished,
    )
    .unwrap();
    place.write(format!("out/_unfinished/.{id}.lock"), "");
    place.convert("in/2").exits(0);
    trial.assert_tidy();
}

#[test]
fn the_scratch_folder_of_a_killed_run_goes_but_not_that_of_a_live_one() {
    let place = Place::new();
    place.write("perf.data.gz", compress("gz", &recording(1)));
    let mut child = place
        .command("- -o out")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    // More than a pipe holds, so the child has begun to copy it.
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(&vec![0; 2 << 20])
        .unwrap();
    place.write("tmp/etm2parquet-scratch-mine/file", "mine");
    let folders = || fs::read_dir(place.path("tmp")).unwrap().count();
    place.run("perf.data.gz -o out").exits(0);
    assert_eq!(folders(), 2);
    child.kill().unwrap();
    child.wait().unwrap();
    place.run("perf.data.gz -o out --force").exits(0);
    assert_eq!(folders(), 1);
    assert!(place.path("tmp/etm2parquet-scratch-mine/file").exists());
}

#[test]
fn files_that_a_power_cut_has_emptied_or_cut_are_converted_again() {
    let trial = Trial::new();
    let place = &trial.place;
    for name in trial.new.keys() {
        place.write(std::path::Path::new("out").join(name), "");
    }
    trial.assert_next_run_mends();

    let [short, missing] = ["branches", "edges"].map(|table| place.tables(&format!("out/{table}")));
    let (name, file) = short.first_key_value().unwrap();
    place.write(
        place.path("out/branches").join(name),
        &file[..file.len() - 1],
    );
    fs::remove_file(
        place
            .path("out/edges")
            .join(missing.last_key_value().unwrap().0),
    )
    .unwrap();
    let done = place.run(&format!("{NEW} -o out")).exits(0);
    assert_eq!(
        done.stdout
            .matches("(its files were missing or damaged)")
            .count(),
        2
    );
    assert_same(&place.files("out"), &trial.new);
}

#[test]
fn a_failed_write_keeps_what_the_dataset_had() {
    let trial = Trial::new();
    for (blocks, replacing) in [(0, false), (4, true), (4, false)] {
        trial.reset(replacing);
        let script = format!("ulimit -f {blocks}; exec \"$0\" convert {NEW} -o out");
        let output = trial
            .place
            .program("sh")
            .args(["-c", &script, COMMAND])
            .output();
        Done::from(output.unwrap()).exits(1).says("cannot write");
        trial.assert_tidy();
        if replacing {
            assert_same(&trial.place.files("out"), &trial.old);
        }
        trial.assert_next_run_mends();
    }
}

#[test]
#[ignore = "needs unshare, to mount a small file system"]
fn a_disk_that_fills_at_any_point() {
    let trial = Trial::new();
    let place = &trial.place;
    fs::create_dir(place.path("disk")).unwrap();
    let pages = |file: &Vec<u8>| file.len().div_ceil(4096);
    let sizes = (1..trial.new.values().map(pages).sum::<usize>() - 8).step_by(5);
    let sizes = sizes.map(|pages| format!("size={}k", pages * 4));
    // With too few inodes, it is the commit's folders that cannot be made.
    for limit in sizes.chain((2..40).step_by(3).map(|count| format!("nr_inodes={count}"))) {
        trial.reset(false);
        let script = format!(
            "mount -t tmpfs -o {limit} none disk || exit 99
             \"$0\" convert {NEW} -o disk/out; status=$?
             cp -a disk/out out; exit $status"
        );
        let output = place
            .program("unshare")
            .args(["-rm", "sh", "-c", &script, COMMAND])
            .output();
        Done::from(output.unwrap())
            .exits(1)
            .says("No space left on device")
            .says("Make room");
        trial.assert_readable();
        trial.assert_tidy();
        trial.assert_next_run_mends();
    }
}
