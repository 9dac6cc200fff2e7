//! Folders, names, compression and pipes.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use etm2parquet_testkit::elf::{Elf, Kind};
use etm2parquet_testkit::isa::a64::RET;
use etm2parquet_testkit::scenario::Scenario;

use crate::support::*;

#[test]
fn a_folder_is_searched_by_content_whatever_the_names() {
    let place = Place::new();
    place.write("in/a b/é/perf.data.old", recording(1));
    place.write("in/.hidden/trace.txt", recording(2));
    place.write(OsStr::from_bytes(b"in/caf\xe9"), recording(3));
    place.write("in/packed", compress("xz", &recording(4)));
    place.write("in/notes.txt", "PERF was run");
    place.write("in/log.gz", compress("gz", b"a log"));
    place.write("in/empty", "");
    let done = place.convert("in --symfs symfs").exits(0);
    let expected = [
        "converted in/.hidden/trace.txt",
        "converted in/a b/é/perf.data.old",
        "converted in/caf\u{fffd}",
        "converted in/packed",
    ];
    assert_eq!(done.outcomes(), expected);
    assert_eq!(done.json()["passed_over"], 3);
    assert_eq!(
        place.sum("branches", "insn_count"),
        (1..=4).map(instructions).sum::<u64>()
    );
}

#[test]
fn every_compression_gives_the_fingerprint_of_the_plain_file() {
    let (place, plain) = (Place::new(), recording(5));
    place.write("in/a", &plain);
    for extension in ["bz2", "gz", "xz", "zst"] {
        // Parallel compressors write several streams.
        let streams = plain
            .chunks(300)
            .flat_map(|piece| compress(extension, piece));
        place.write(format!("in/b.{extension}"), streams.collect::<Vec<_>>());
    }
    let json = place.convert("in --symfs symfs").exits(0).json();
    assert_eq!(
        (&json["converted"], &json["duplicate"]),
        (&1.into(), &4.into())
    );
    assert_eq!(json["inputs"][4]["duplicate_of"], "in/a");
    assert_eq!(place.column("recordings", "path"), ["in/a"]);
}

#[test]
fn standard_input_may_be_compressed_and_go_by_any_name() {
    for (name, input) in [
        ("-", recording(2)),
        ("/dev/stdin", compress("zst", &recording(2))),
    ] {
        let place = Place::new();
        let mut command = place.command(&format!("{name} -o out --symfs symfs"));
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&input).unwrap();
        Done::from(child.wait_with_output().unwrap()).exits(0);
        assert_eq!(place.sum("branches", "insn_count"), instructions(2));
        assert_eq!(place.column("recordings", "path"), [name]);
    }
}

#[test]
fn links_are_followed_but_no_folder_is_entered_twice() {
    let place = Place::new();
    place.write("elsewhere/perf.data", recording(1));
    place.write("in/x/readme", "");
    for (target, link) in [
        ("../elsewhere", "a"),
        ("../elsewhere", "b"),
        ("..", "x/up"),
        ("self", "self"),
        ("gone", "dangling"),
    ] {
        symlink(target, place.path("in").join(link)).unwrap();
    }
    assert_eq!(
        place.convert("in").exits(0).outcomes(),
        ["converted in/a/perf.data"]
    );
}

#[test]
fn a_dataset_among_its_inputs_is_not_searched() {
    let place = Place::new();
    place.write("in/perf.data", recording(1));
    for outcome in ["converted", "skipped"] {
        let done = place.run("in -o in --json").exits(0);
        assert_eq!(done.outcomes(), [format!("{outcome} in/perf.data")]);
        assert!(done.json()["passed_over"].as_u64() <= Some(2));
    }
}

#[test]
fn a_kcore_folder_is_one_recording() {
    let place = Place::new();
    let kcore = Elf::aarch64(Kind::Executable).code(0xffff_8000_0800_0000, [RET]);
    scenario(1)
        .kcore(&kcore, "")
        .write(&place.path("in"))
        .unwrap();
    assert_eq!(
        place.convert("in").exits(0).outcomes(),
        ["converted in/perf.data"]
    );
    assert_eq!(
        place.convert("in/perf.data/").exits(0).outcomes(),
        ["skipped in/perf.data"]
    );
}

#[test]
fn a_broken_recording_is_named_and_the_rest_go_on() {
    let place = Place::new();
    let mut bad_checksum = compress("gz", &recording(2));
    *bad_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    place.write("in/1-header", &recording(2)[..40]);
    place.write("in/2.gz", bad_checksum);
    place.write("in/3/perf.data", "");
    place.write("in/4/perf.data.old.gz", compress("gz", b"<html>"));
    place.write("in/5", recording(1));
    place.write("notes.txt", "no recording");
    let done = place.convert("in notes.txt absent --symfs symfs").exits(1);
    let expected = [
        "failed in/1-header",
        "failed in/2.gz",
        "failed in/3/perf.data",
        "failed in/4/perf.data.old.gz",
        "converted in/5",
        "failed notes.txt",
        "failed absent",
    ];
    assert_eq!(done.outcomes(), expected);
    done.says("in/3/perf.data: is empty")
        .says("in/2.gz: cannot be unpacked")
        .says("notes.txt: is not a perf.data");
    assert_eq!(place.complete_recordings().len(), 1);
}

#[test]
fn a_run_with_nothing_to_convert_fails_and_makes_no_dataset() {
    let place = Place::new();
    place.write("in/log.gz", compress("gz", b"a log"));
    place
        .convert("in")
        .exits(1)
        .says("in: is a folder that holds no recording");
    place
        .convert("in/log.gz")
        .exits(1)
        .says("is not a perf.data");
    assert!(!place.path("out").exists());
}

#[test]
fn a_cut_compressed_file_is_read_up_to_the_cut() {
    let place = Place::new();
    let packed = compress("gz", &recording(3));
    place.write("cut.gz", &packed[..packed.len() - 4]);
    place
        .convert("cut.gz --symfs symfs")
        .exits(0)
        .says("cut short");
    assert_eq!(place.sum("branches", "insn_count"), instructions(3));
}

#[test]
fn a_file_that_unpacks_past_the_limit_is_refused() {
    let place = Place::new();
    let zeros = compress("zst", &vec![0; 16 << 20]);
    place.write(
        "huge.zst",
        [compress("zst", &recording(1)), zeros.repeat(64)].concat(),
    );
    place
        .convert("huge.zst")
        .exits(1)
        .says("huge.zst: it unpacks to more than the limit");
}

#[cfg(not(feature = "s3"))]
#[test]
fn a_bucket_needs_the_feature() {
    let place = Place::new();
    place.write("perf.data", recording(1));
    place
        .run("perf.data -o s3://bucket/out")
        .exits(1)
        .says("--features s3");
    place
        .convert("s3://bucket/in")
        .exits(1)
        .says("--features s3");
    assert!(!place.path("s3:").exists());
}

#[test]
fn a_kcore_that_turns_up_beside_a_named_file_is_used() {
    const KERNEL: u64 = 0xffff_8000_0800_0000;
    let place = Place::new();
    let kernel = Elf::aarch64(Kind::Executable).function("_text", KERNEL, [RET]);
    let scenario = Scenario::new()
        .kernel(&kernel, 0)
        .el(1)
        .trace_on(KERNEL)
        .atoms("E");
    let kallsyms = format!("{KERNEL:x} T _text\n");
    scenario
        .kcore(&kernel, &kallsyms)
        .write(&place.path(""))
        .unwrap();
    std::fs::rename(place.path("perf.data/kcore_dir"), place.path("away")).unwrap();
    place.convert("perf.data/data --strict").exits(3);
    std::fs::rename(place.path("away"), place.path("perf.data/kcore_dir")).unwrap();
    place.convert("perf.data/data --strict").exits(0);
    assert_eq!(place.convert("perf.data").outcomes(), ["skipped perf.data"]);
}

#[test]
fn a_zip_file_is_read_like_a_tarball() {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in [
        ("run/a.data", recording(1)),
        ("run/a.data.tar.bz2", crate::tarballs::perf_archive()),
        ("run\\b.data", recording(2)),
        ("__MACOSX/run/._a.data", b"attributes".to_vec()),
        ("../outside.data", recording(3)),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        std::io::Write::write_all(&mut zip, &content).unwrap();
    }
    let zip = zip.finish().unwrap().into_inner();
    let place = Place::new();
    place.write("in/runs.ZIP", &zip);
    place.write("in/torn.zip", &zip[..zip.len() / 2]);
    let done = place
        .convert("in")
        .exits(1)
        .says("outside.data")
        .says("torn.zip: cannot be unpacked");
    assert_eq!(
        done.outcomes(),
        [
            "converted in/runs.ZIP/run/a.data",
            "converted in/runs.ZIP/run/b.data",
            "failed in/torn.zip"
        ]
    );
    assert_eq!(place.sum("branches", "insn_count"), instructions(1));
}

#[test]
fn the_dot_files_of_rsync_and_macos_are_passed_over() {
    let place = Place::new();
    place.write("in/.a.data.Xq3bZ9", recording(1));
    place.write("in/.~tmp~/b.data", recording(2));
    place.write("in/._c.data", "attributes");
    place.write("in/.hidden/c.data", recording(3));
    assert_eq!(
        place.convert("in").exits(0).outcomes(),
        ["converted in/.hidden/c.data"]
    );
    assert_eq!(place.convert("in/.a.data.Xq3bZ9").json()["converted"], 1);
}

#[test]
fn a_useless_kallsyms_and_a_filter_that_passes_nothing_get_a_warning() {
    let place = Place::new();
    place.write("perf.data", recording(1));
    let convert = |options: &str| {
        place
            .convert(&format!("perf.data --symfs symfs {options}"))
            .exits(0)
    };
    for _ in ["converted", "skipped"] {
        convert("--tid 1").says("no instruction passes --tid=1");
    }
    place.write("k", "");
    convert("--kallsyms k").says("k is empty");
    place.write(
        "k",
        "0000000000000000 T _text\n0000000000000000 t schedule\n",
    );
    convert("--kallsyms k").says("k has 0 for every address");
    place.write("k", "0000000000000000 A base\nffff800080000000 T _text\n");
    assert_eq!(convert("--kallsyms k").stderr, "");
}
