//! Inputs and binaries that are cut or rewritten during the run.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use crate::support::*;

/// Runs `convert a b`, and calls `change` on the file `victim` once the run has opened `a`.
/// It holds the recording's lock, for which the run waits.
fn convert_while(place: &Place, victim: &str, change: fn(&File)) -> Done {
    place.convert("a --symfs symfs").exits(0);
    let lock = place.path(format!(
        "out/_unfinished/.{}.lock",
        place.complete_recordings()[0]
    ));
    let lock = File::create(lock).unwrap();
    lock.lock().unwrap();
    fs::remove_dir_all(place.path("out/recordings")).unwrap();
    fs::remove_file(place.path("out/_views.sql")).unwrap();
    let mut child = (place.command("a b --symfs symfs -o out --json -j1").spawn()).unwrap();
    // The views are written just before the lock is taken.
    while !place.path("out/_views.sql").exists() {
        assert!(child.try_wait().unwrap().is_none(), "it did not wait");
        std::thread::yield_now();
    }
    change(
        &File::options()
            .write(true)
            .open(place.path(victim))
            .unwrap(),
    );
    drop(lock);
    child.wait_with_output().unwrap().into()
}

#[test]
fn an_input_that_is_cut_or_rewritten_fails_and_the_rest_go_on() {
    let changes: [fn(&File); 2] = [
        |file| file.set_len(0).unwrap(),
        |file| file.write_all_at(b"other", 3000).unwrap(),
    ];
    for change in changes {
        let place = Place::new();
        place.write("a", long_recording(900));
        place.write("b", recording(2));
        let done = convert_while(&place, "a", change)
            .exits(1)
            .says("a: was cut or rewritten");
        assert_eq!(done.outcomes(), ["failed a", "converted b"]);
        assert_eq!(place.sum("branches", "insn_count"), instructions(2));
    }
}

#[test]
fn a_binary_that_is_cut_fails_the_input_that_was_using_it() {
    let place = Place::new();
    place.write("a", long_recording(200_000));
    place.write("b", recording(2));
    let binary = place.path(format!("symfs{PROGRAM_PATH}"));
    let mut child = (place.command("a b --symfs symfs -o out --json -j1").spawn()).unwrap();
    let maps = format!("/proc/{}/maps", child.id());
    while !fs::read_to_string(&maps).unwrap().contains(PROGRAM_PATH) {
        assert!(
            child.try_wait().unwrap().is_none(),
            "the binary was not seen mapped"
        );
    }
    // A file that is cut before its headers are read is merely missing, so the run gets some time.
    let ticks = || -> u64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
        assert!(!stat.contains(") Z "), "it ended too soon");
        stat.split(' ').nth(13).unwrap().parse().unwrap()
    };
    let mapped_at = ticks();
    while ticks() < mapped_at + 2 {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    File::create(&binary).unwrap();
    let done = Done::from(child.wait_with_output().unwrap()).exits(1);
    let done = done.says("error: a: symfs/opt/test/loop: was cut or rewritten");
    assert_eq!(done.outcomes(), ["failed a", "converted b"]);
    assert_eq!(place.column("binaries", "found"), ["false"]);
}
