//! Running it again neither loses nor doubles a recording.

use std::fs;

use crate::support::*;
use crate::tarballs::perf_archive;

fn converted_once(options: &str) -> Place {
    let place = Place::new();
    place.write("in/perf.data", recording(2));
    place.convert(&format!("in {options}")).exits(0);
    place
}

#[track_caller]
fn assert_replaced(done: Done) {
    assert_eq!(done.exits(0).json()["inputs"][0]["replaced"], true);
}

#[track_caller]
fn assert_writes_nothing(place: &Place, arguments: &str) -> Done {
    let before = place.stamps("out");
    let done = place.convert(arguments);
    assert_eq!(done.json()["converted"], 0);
    assert!(place.stamps("out") == before, "the dataset was written to");
    done
}

#[test]
fn a_second_run_writes_nothing_and_unpacks_nothing() {
    let place = Place::new();
    place.write("in/a.gz", compress("gz", &recording(1)));
    place.write("in/a.tar.bz2", perf_archive());
    place.write("in/b", recording(2));
    place.write("in/c.xz", compress("xz", &recording(2)));
    place.convert("in").exits(0);
    let done = assert_writes_nothing(&place, "in").exits(0);
    assert_eq!(
        done.outcomes(),
        ["skipped in/a.gz", "skipped in/b", "duplicate in/c.xz"]
    );
    assert_eq!(done.json()["inputs"][0]["instructions"], instructions(1));

    fs::remove_dir(place.path("tmp")).unwrap();
    place.run("in -o out").exits(0);
    place.run("in -o out --force").exits(1).says("TMPDIR");
}

#[test]
fn the_recordings_table_is_the_truth_and_not_the_side_files() {
    let place = converted_once("--symfs symfs");
    let whole = place.files("out");
    for (folder, outcome) in [("_inputs", "skipped"), ("recordings", "converted")] {
        fs::remove_dir_all(place.path("out").join(folder)).unwrap();
        let done = place.convert("in --symfs symfs").exits(0);
        assert_eq!(done.outcomes(), [format!("{outcome} in/perf.data")]);
        assert_same(&place.files("out"), &whole);
    }
    let id = &place.complete_recordings()[0];
    place.write(format!("out/recordings/{id}-00000.parquet"), "PAR1");
    assert_replaced(place.convert("in --symfs symfs"));
    assert_same(&place.files("out"), &whole);
}

#[test]
fn the_manifest_entry_of_a_missing_binary_is_what_the_tables_would_give() {
    let place = converted_once("");
    let entries = place.files("out/_inputs");
    let names_it = |entry: &Vec<u8>| String::from_utf8_lossy(entry).contains(PROGRAM_PATH);
    assert!(entries.values().any(names_it));
    fs::remove_dir_all(place.path("out/_inputs")).unwrap();
    let done = place.convert("in").exits(0);
    assert_eq!(done.outcomes(), ["skipped in/perf.data"]);
    assert_same(&place.files("out/_inputs"), &entries);
}

#[test]
fn new_content_under_an_old_name_and_time_is_a_new_recording() {
    let place = converted_once("--symfs symfs");
    let path = place.path("in/perf.data");
    let before = path.metadata().unwrap();
    place.write("in/perf.data", recording(1));
    fs::File::open(&path)
        .unwrap()
        .set_modified(before.modified().unwrap())
        .unwrap();
    assert_eq!(path.metadata().unwrap().len(), before.len());
    place.convert("in --symfs symfs").exits(0);
    assert_eq!(
        place.sum("branches", "insn_count"),
        instructions(1) + instructions(2)
    );
}

#[test]
fn other_options_or_force_replace_it_and_leave_no_old_part() {
    for options in ["--calls", "--summary-only --force"] {
        let place = converted_once("--symfs symfs");
        let id = &place.complete_recordings()[0];
        let part = |number| place.path(format!("out/branches/{id}-0000{number}.parquet"));
        fs::copy(part(0), part(1)).unwrap();
        assert_replaced(place.convert(&format!("in --symfs symfs {options}")));
        place
            .run(&format!("in -o fresh --symfs symfs {options}"))
            .exits(0);
        assert_same(&place.files("out"), &place.files("fresh"));
    }
}

#[test]
fn force_converts_two_copies_once() {
    let place = converted_once("");
    place.write("in/z", recording(2));
    let done = place.convert("in --force").exits(0);
    assert_eq!(
        done.outcomes(),
        ["converted in/perf.data", "duplicate in/z"]
    );
}

#[test]
fn a_binary_that_turns_up_replaces_it_and_one_that_goes_does_not() {
    let turn_up: [fn(&Place); 2] = [
        |place| place.write(format!("later{PROGRAM_PATH}"), program().to_bytes()),
        |place| place.write("in/perf.data.tar.bz2", perf_archive()),
    ];
    for turn_up in turn_up {
        let place = converted_once("");
        place.write(
            format!("later{PROGRAM_PATH}"),
            program()
                .code(0x2000, [etm2parquet_testkit::isa::a64::NOP])
                .to_bytes(),
        );
        assert_writes_nothing(&place, "in --symfs later --strict").exits(3);
        turn_up(&place);
        assert_replaced(place.convert("in --symfs later --strict"));
        assert_eq!(place.sum("branches", "insn_count"), instructions(2));
        assert_writes_nothing(&place, "in --strict").exits(0);
    }
}

#[test]
fn a_copy_that_brings_the_binaries_mends_the_original() {
    let place = Place::new();
    place.write("in/a/perf.data", recording(2));
    place.write("in/b/perf.data", recording(2));
    place.write("in/b/perf.data.tar.bz2", perf_archive());
    for converted in [2, 0] {
        assert_eq!(place.convert("in").exits(0).json()["converted"], converted);
        assert_eq!(place.sum("branches", "insn_count"), instructions(2));
    }
}

#[test]
fn the_dataset_does_not_depend_on_jobs_or_on_which_copy_is_read_first() {
    let place = Place::new();
    for rounds in 0..6 {
        place.write(
            format!("in/{rounds}-slow.bz2"),
            compress("bz2", &recording(rounds)),
        );
        place.write(format!("in/{rounds}-then-quick"), recording(rounds));
    }
    place.run("in -o one --symfs symfs -j1").exits(0);
    place.convert("in --symfs symfs -j8").exits(0);
    assert_same(&place.files("out"), &place.files("one"));
}

#[test]
fn several_processes_convert_each_recording_once() {
    let place = Place::new();
    (0..12).for_each(|rounds| place.write(format!("in/{rounds}"), recording(rounds)));
    let start = |_| {
        place
            .command("in -o out --symfs symfs --json")
            .spawn()
            .unwrap()
    };
    let children: Vec<_> = (0..3).map(start).collect();
    let done = children
        .into_iter()
        .map(|child| Done::from(child.wait_with_output().unwrap()));
    let converted = done.map(|done| done.exits(0).json()["converted"].as_u64().unwrap());
    assert_eq!(converted.sum::<u64>(), 12);
    place.run("in -o alone --symfs symfs").exits(0);
    assert_same(&place.files("out"), &place.files("alone"));
}

#[test]
fn files_of_the_users_own_stay() {
    let place = converted_once("");
    let id = &place.complete_recordings()[0];
    let own = [
        "branches/mine.parquet".to_owned(),
        "branches/.mine.tmp".to_owned(),
        format!("branches/{id}-copy.parquet"),
        format!("branches/{id}-00000.parquet.bak"),
        "recordings/README".to_owned(),
        "_unfinished/.mine.lock".to_owned(),
        "_views.sql".to_owned(),
    ];
    own.iter()
        .for_each(|name| place.write(format!("out/{name}"), "mine"));
    assert_replaced(place.convert("in --force"));
    for name in own {
        assert_eq!(
            fs::read_to_string(place.path("out").join(name)).unwrap(),
            "mine"
        );
    }
}

#[test]
fn a_dataset_of_a_newer_format_is_refused() {
    let newer_file = |place: &Place| {
        let (name, mut file) = place.tables("out/recordings").pop_first().unwrap();
        let key = b"etm2parquet.schema_version";
        let at = file
            .windows(key.len())
            .rposition(|window| window == key)
            .unwrap();
        // After the key come the value's field header, its length and its one digit.
        file[at + key.len() + 2] = b'9';
        place.write(std::path::Path::new("out/recordings").join(name), file);
    };
    let newer_marker = |place: &Place| place.write("out/_format_version", "9\n");
    for make_newer in [newer_file, newer_marker] {
        let place = converted_once("");
        make_newer(&place);
        place.write("new.data", recording(5));
        let before = place.stamps("out");
        place
            .convert("new.data --force")
            .exits(1)
            .says("out: is a dataset of format version 9");
        assert!(place.stamps("out") == before);
    }
}

#[test]
#[ignore = "needs a minute"]
fn a_thousand_recordings_with_twenty_broken() {
    let place = Place::new();
    let (mut broken, mut total) = (Vec::new(), 0);
    for number in 0..1000 {
        let whole = recording(number);
        let name = format!("in/{:02}/run {number:03}/perf.data", number / 40);
        let content = if number % 50 == 7 {
            broken.push(format!("failed {name}"));
            let with = |at: usize, bytes: &[u8]| {
                [&whole[..at], bytes, &whole[at + bytes.len()..]].concat()
            };
            match number / 50 % 10 {
                0 => Vec::new(),
                1 => whole[..5].to_vec(),
                2 => whole[..60].to_vec(),
                3 => with(0, b"2ELIFREP"),
                4 => with(0, b"PERFFILE"),
                5 => with(8, &[0xff; 96]),
                6 => vec![0; whole.len()],
                7 => compress("xz", &whole)[..30].to_vec(),
                8 => [&compress("zst", &whole)[..8], &[0xff; 200]].concat(),
                _ => program().to_bytes(),
            }
        } else {
            total += instructions(number);
            match ["gz", "zst", "xz", "bz2"].get(number % 8) {
                Some(extension) => compress(extension, &whole),
                None => whole,
            }
        };
        place.write(name, content);
    }
    let failures = |done: Done| {
        let outcomes = done.exits(1).outcomes().into_iter();
        outcomes
            .filter(|line| line.starts_with("failed"))
            .collect::<Vec<_>>()
    };
    assert_eq!(failures(place.convert("in --symfs symfs")), broken);
    assert_eq!(place.complete_recordings().len(), 980);
    assert_eq!(place.sum("branches", "insn_count"), total);
    assert_eq!(
        failures(assert_writes_nothing(&place, "in --symfs symfs")),
        broken
    );
}
