//! Labels, dates, the choosing options, `list`, `remove` and `merge`.

use crate::support::*;
use crate::tarballs::tar;

const DAY: u64 = 86_400;
/// 2025-03-01 12:00 UTC.
const MARCH_1: u64 = 1_740_830_400;

/// `in/1` to `in/3`, of 1 to 3 March. The first two are nightly builds, of the boards 1 and 2.
fn archive() -> Place {
    let place = Place::new();
    for (number, labels) in [
        (1, "--label build=nightly --label board=1"),
        (2, "--label build=nightly --label board=2"),
        (3, ""),
    ] {
        let name = format!("in/{number}");
        place.write(&name, recording(number));
        place.set_time(&name, MARCH_1 + (number as u64 - 1) * DAY);
        place
            .convert(&format!("{name} --symfs symfs {labels}"))
            .exits(0);
    }
    place
}

#[test]
fn list_has_a_line_for_each_recording() {
    let place = archive();
    place.convert("in/3 --symfs symfs --cpu 0 --force").exits(0);
    let list = place.tool("list out").exits(0).stdout;
    let cells = |line: &str| Vec::from_iter(line.split_whitespace().skip(1)).join(" ");
    let lines = Vec::from_iter(list.lines().map(cells));
    let host = &place.listed("out", "host")[0];
    assert_eq!(lines.len(), 4);
    assert_eq!(
        lines[1],
        format!("2025-03-01 12:00:00 {host} 6 3 0 100.0% board=1 build=nightly - in/1")
    );
    assert!(lines[3].ends_with("- --cpu=0 in/3"), "{list}");
    assert_eq!(
        place.listed("out", "recorded_at")[1],
        "2025-03-02T12:00:00Z"
    );
    place.tool("list in").exits(1).says("is not a dataset");
}

#[test]
fn every_reader_takes_the_choosing_options() {
    let place = archive();
    for (options, chosen) in [
        ("--label build=nightly", &[1, 2][..]),
        ("--label build=nightly --label board=2", &[2]),
        ("--label board=1 --label board=2", &[1, 2]),
        ("--label build=", &[3]),
        ("--since 2025-03-02", &[2, 3]),
        ("--until 2025-03-02", &[1, 2]),
        (
            "--since 2025-03-01T12:00:01Z --until 2025-03-03T13:00+02:00",
            &[2],
        ),
        ("--recording in/[13]", &[1, 3]),
        (
            "--recording */2 --recording in/3 --label build=nightly",
            &[2],
        ),
    ] {
        let paths = Vec::from_iter(chosen.iter().map(|number| format!("in/{number}")));
        assert_eq!(
            place.listed(&format!("out {options}"), "path"),
            paths,
            "{options}"
        );
        let total: u64 = chosen.iter().map(|&number| instructions(number)).sum();
        let report = place.tool(&format!("report out {options}")).exits(0).stdout;
        assert!(
            report.contains(&format!("\n{total} instructions")),
            "{report}"
        );
        let folded = place.tool(&format!("export out --format folded -o - {options}"));
        assert!(folded.exits(0).stdout.ends_with(&format!("spin {total}\n")));
    }
    place
        .tool("report out --label build=none")
        .exits(2)
        .says("choose no recording");
    place
        .tool("list out --since soon")
        .exits(2)
        .says("2025-03-01");
    place
        .tool("list out --label nightly")
        .exits(2)
        .says("KEY=VALUE");
}

#[test]
fn a_new_label_converts_nothing_and_outlives_a_replacement() {
    let place = archive();
    let parts = place.stamps("out/branches");
    let done = place
        .convert("in --symfs symfs --label board= --label site=é=1")
        .exits(0);
    assert_eq!(done.json()["skipped"], 3);
    assert!(place.stamps("out/branches") == parts);
    let labels = place.listed("out", "labels");
    assert_eq!(
        labels[1..],
        [r#"{"build":"nightly","site":"é=1"}"#, r#"{"site":"é=1"}"#]
    );

    let all = place.stamps("out");
    place.convert("in --symfs symfs --label site=é=1").exits(0);
    assert!(place.stamps("out") == all);
    place.set_time("in/1", MARCH_1 + 9 * DAY);
    assert_eq!(
        place.convert("in --symfs symfs --calls").json()["converted"],
        3
    );
    assert_eq!(place.listed("out", "labels"), labels);
}

#[test]
fn the_date_is_that_of_the_file_in_its_packing() {
    let place = Place::new();
    place.write("a.gz", compress("gz", &recording(1)));
    place.set_time("a.gz", MARCH_1);
    place.write(
        "b.tar",
        tar(&[(tar::EntryType::Regular, "perf.data", &recording(2))]),
    );
    place.convert("a.gz b.tar").exits(0);
    assert_eq!(
        place.listed("out", "recorded_at"),
        ["2001-09-09T01:46:40Z", "2025-03-01T12:00:00Z"]
    );
}

#[test]
fn remove_takes_out_all_of_the_chosen_and_nothing_else() {
    let place = archive();
    let before = place.files("out");
    for options in [
        "",
        "--label build=none",
        "--recording in/4",
        "--recording=",
        "--until 2024-01-01",
    ] {
        place.tool(&format!("remove out {options}")).exits(2);
        assert_same(&place.files("out"), &before);
    }
    let kept = place.listed("out", "recording").remove(2);
    let done = place.tool("remove out --until 2025-03-02").exits(0);
    assert!(done.stdout.ends_with("Removed 2 recordings from out.\n"));
    let mut expected = before;
    expected.retain(|name, _| {
        name.extension().is_some_and(|end| end == "parquet")
            && name.to_string_lossy().contains(&kept)
    });
    assert_same(&place.tables("out"), &expected);
    assert_eq!(place.convert("in --symfs symfs").json()["converted"], 2);
}

#[test]
fn a_recording_whose_marker_is_damaged_can_be_removed() {
    let place = archive();
    let id = &place.complete_recordings()[0];
    place.write(format!("out/recordings/{id}-00000.parquet"), "PAR1");
    let part = |number| place.path(format!("out/edges/{id}-0000{number}.parquet"));
    std::fs::rename(part(0), part(2)).unwrap();
    place.tool("list out").exits(1).says(id);
    place.tool(&format!("remove out --recording {id}")).exits(0);
    assert_eq!(place.tables("out").len(), 2 * etm2parquet::Table::ALL.len());
}

#[test]
fn merging_gives_the_dataset_that_converting_would() {
    let place = archive();
    place.tool("merge out -o early --until 2025-03-02").exits(0);
    place.tool("merge out -o late --since 2025-03-02").exits(0);
    let done = place.tool("merge early late -o all").exits(0);
    assert_eq!(
        done.stdout,
        "Added 3 recordings to all; 0 replaced, 1 already there, 0 failed.\n"
    );
    assert_same(&place.tables("all"), &place.tables("out"));
    let before = place.tables("all");
    place.tool("merge all early -o all").exits(0);
    assert_same(&place.tables("all"), &before);
    place
        .tool("merge in -o all")
        .exits(1)
        .says("in: is not a dataset");
}

#[test]
fn a_merge_keeps_the_version_that_holds_more_and_the_labels_of_both() {
    let place = Place::new();
    place.write("perf.data", recording(2));
    for (name, options) in [
        ("summary", "--summary-only --label a=1"),
        ("full", "--label b=2"),
        ("calls", "--summary-only --calls"),
    ] {
        place
            .run(&format!("perf.data --symfs symfs -o {name} {options}"))
            .exits(0);
    }
    for sources in ["summary full", "full summary"] {
        place.restore("out", &Files::new());
        place.tool(&format!("merge {sources} -o out")).exits(0);
        assert_eq!(place.sum("branches", "insn_count"), instructions(2));
        assert_eq!(place.listed("out", "labels"), [r#"{"a":"1","b":"2"}"#]);
    }
    place
        .tool("merge calls -o out")
        .exits(1)
        .says("would lose rows of branches");
    assert_eq!(place.sum("branches", "insn_count"), instructions(2));
    assert!(
        place
            .tool("merge calls -o out --force")
            .exits(0)
            .stdout
            .contains("Replaced: perf.data")
    );
    assert_eq!(place.sum("branches", "insn_count"), 0);
}

#[test]
fn a_damaged_recording_of_a_source_fails_alone() {
    let place = archive();
    let part = format!("out/edges/{}-00000.parquet", place.complete_recordings()[0]);
    place.write(&part, "PAR1");
    place.tool("merge out -o all").exits(1).says(&part);
    assert_eq!(place.tables("all").len(), 2 * etm2parquet::Table::ALL.len());
}

#[test]
fn a_stray_copy_of_a_part_is_not_summed() {
    let place = archive();
    let report = place.tool("report out").exits(0).stdout;
    for (name, file) in place.tables("out") {
        let name = name.to_str().unwrap().replace(".parquet", " (1).parquet");
        place.write(format!("out/{name}"), file);
    }
    assert_eq!(place.tool("report out").exits(0).stdout, report);
}

#[test]
fn report_and_export_tell_of_filters_and_gaps() {
    let place = archive();
    let unknown = "100.0% of the instructions have a call stack with no known root\n";
    let export = place.tool("export out --format folded -o -");
    assert_eq!(export.stderr, format!("warning: {unknown}"));
    assert!(place.tool("report out").stdout.contains(unknown));
    place.convert("in/1 --symfs symfs --cpu 0 --force").exits(0);
    place.convert("in/2 --force").exits(0);
    let report = place.tool("report out").exits(0).stdout;
    assert!(report.contains("1 gap, 1 recording filtered\n"), "{report}");
    let export = place.tool("export out --format folded -o -").exits(0);
    export
        .says("filtered: 1 of 3 recordings")
        .says("--cpu=0")
        .says("1 gap in 1 of 3 recordings");
}
