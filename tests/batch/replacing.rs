//! When a second run may replace a recording, and what readers see meanwhile.

use std::sync::atomic::{AtomicBool, Ordering};

use etm2parquet_testkit::elf::{Elf, Kind};
use etm2parquet_testkit::isa::a64::{NOP, RET};
use etm2parquet_testkit::scenario::Scenario;

use crate::support::*;

#[test]
fn a_replacement_that_would_lose_something_needs_force() {
    let place = Place::new();
    place.write("perf.data", recording(2));
    place.write("empty/README", "");
    place
        .convert("perf.data --symfs symfs --itrace=bi4i")
        .exits(0);
    let before = place.files("out");
    for (options, loss) in [
        (
            "--symfs symfs --itrace=bi4i --tid 1",
            "the rows that --tid=1 leaves out",
        ),
        (
            "--symfs symfs --itrace=bi4i --summary-only",
            "rows of branches",
        ),
        ("--symfs symfs --itrace=bi8i", "rows of instructions"),
        (
            "--symfs empty --itrace=bi4i --calls",
            "the trace of /opt/test/loop",
        ),
    ] {
        place.restore("out", &before);
        let refused = place.convert(&format!("perf.data {options}")).exits(1);
        refused
            .says("perf.data: is in the dataset already")
            .says(loss)
            .says("--force");
        assert_same(&place.files("out"), &before);
        let forced = place
            .run(&format!("perf.data {options} --force -o out"))
            .exits(0);
        assert!(forced.stdout.contains("Replaced: perf.data (--force)"));
        assert!(place.files("out") != before);
    }
    place.restore("out", &before);
    let same_options = place
        .convert("perf.data --symfs empty --itrace=bi4i")
        .exits(0);
    assert_eq!(same_options.outcomes(), ["skipped perf.data"]);
}

#[test]
fn wider_options_replace_it_and_say_so() {
    let place = Place::new();
    place.write("perf.data", recording(2));
    place
        .convert("perf.data --symfs symfs --tid 1 --summary-only")
        .exits(0);
    let done = place.run("perf.data --symfs symfs -o out").exits(0);
    assert!(
        done.stdout
            .contains("Replaced: perf.data (its options were"),
        "{}",
        done.stdout
    );
    assert_eq!(place.sum("branches", "insn_count"), instructions(2));
}

#[test]
fn better_symbols_replace_it_and_worse_ones_do_not() {
    let place = Place::new();
    place.write("perf.data", recording(2));
    place.write(format!("stripped{PROGRAM_PATH}"), stripped(&program()));
    place.convert("perf.data --symfs stripped").exits(0);
    let done = place.convert("perf.data --symfs symfs").exits(0);
    assert_eq!(
        done.json()["inputs"][0]["replaced_because"],
        "/opt/test/loop now has better symbols"
    );
    assert_eq!(
        place.convert("perf.data --symfs stripped").json()["skipped"],
        1
    );
    let refused = place.convert("perf.data --symfs stripped --calls").exits(1);
    refused.says("would lose symbols of /opt/test/loop");
    assert_eq!(place.column("symbols", "symbol"), ["spin"]);
}

#[test]
fn a_kallsyms_that_names_the_kernel_replaces_it() {
    const TEXT: u64 = 0xffff_8000_8000_0000;
    let place = Place::new();
    let kernel = Elf::aarch64(Kind::Executable).function("_text", TEXT, [NOP, RET]);
    let scenario = Scenario::new()
        .kernel(&kernel, 0)
        .el(1)
        .trace_on(TEXT)
        .atoms("E");
    place.write("in/README", "");
    scenario.write(&place.path("in")).unwrap();
    place.write("vmlinux", stripped(&kernel));
    let convert = |options| {
        place
            .convert(&format!("in/perf.data -k vmlinux {options}"))
            .exits(0)
            .json()
    };
    convert("");
    for name in ["mistaken", "correct"] {
        place.write(
            "k",
            format!(
                "{TEXT:x} T _text\n{:x} T {name}\n{:x} T _etext\n",
                TEXT + 4,
                TEXT + 8
            ),
        );
        assert_eq!(convert("--kallsyms k")["converted"], 1);
        assert!(place.column("symbols", "symbol").contains(&name.to_owned()));
        assert_eq!(convert("--kallsyms k")["skipped"], 1);
    }
}

#[test]
fn a_report_during_replacements_sees_the_old_version_or_the_new() {
    let place = Place::new();
    place.write("perf.data", recording(2));
    place.write(format!("stripped{PROGRAM_PATH}"), stripped(&program()));
    let convert = |symfs| {
        place
            .convert(&format!("perf.data --force --symfs {symfs}"))
            .exits(0)
    };
    let report = || place.tool("report out").exits(0).stdout;
    let versions = ["symfs", "stripped"].map(|symfs| {
        convert(symfs);
        report()
    });
    assert_ne!(versions[0], versions[1]);
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for symfs in ["symfs", "stripped"].iter().cycle() {
                convert(symfs);
                if done.load(Ordering::Relaxed) {
                    break;
                }
            }
        });
        let reader = scope
            .spawn(|| (0..25).all(|_| versions.contains(&report())))
            .join();
        done.store(true, Ordering::Relaxed);
        assert!(reader.unwrap() && writer.join().is_ok());
    });
}

#[test]
fn a_replacement_waits_for_a_reader_and_an_addition_does_not() {
    let place = Place::new();
    place.write("a", recording(1));
    place.write("b", recording(2));
    place.convert("a").exits(0);
    let reader = std::fs::File::open(place.path("out/_format_version")).unwrap();
    reader.lock_shared().unwrap();
    place.convert("b").exits(0);
    let before = place.tables("out");
    let mut child = place.command("a --symfs symfs -o out").spawn().unwrap();
    while !place.path("out/_unfinished/.commit.lock").exists() {
        assert!(child.try_wait().unwrap().is_none(), "it did not wait");
        std::thread::yield_now();
    }
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert_same(&place.tables("out"), &before);
    drop(reader);
    assert!(child.wait().unwrap().success());
    assert_eq!(place.sum("branches", "insn_count"), instructions(1));
}

#[test]
fn source_lines_that_turn_up_replace_it_and_may_not_be_lost() {
    let (place, demo) = (
        Place::new(),
        concat!(env!("CARGO_MANIFEST_DIR"), "/examples/demo"),
    );
    place.restore("demo", &place.files(demo));
    let mut binary = std::fs::read(place.path("demo/symfs/usr/local/bin/demo")).unwrap();
    for at in Vec::from_iter(memchr::memmem::find_iter(&binary, b".debug_")) {
        binary[at] = b'_';
    }
    place.write("bare/usr/local/bin/demo", binary);
    place.convert("demo/perf.data --symfs bare").exits(0);
    assert!(place.column("lines", "line").is_empty());
    let done = place.convert("demo/perf.data --symfs demo/symfs").exits(0);
    assert_eq!(
        done.json()["inputs"][0]["replaced_because"],
        "/usr/local/bin/demo now has source lines"
    );
    let refused = place
        .convert("demo/perf.data --symfs bare --calls")
        .exits(1);
    refused.says("would lose the source lines of /usr/local/bin/demo");
}
