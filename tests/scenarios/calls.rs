//! The `calls` command, and the export of long calls.

use crate::support::*;
use etm2parquet_testkit::listing::{Core, Listing};
use serde_json::Value;

const PROGRAM: &str = "_start: bl serve; b _start
    serve: bl parse; b.ne refill; ret; refill: bl read; bl read; ret
    parse: nop; ret
    read: bl parse; ret";

/// Calls `serve` once for each length in ticks, and once more with no return. A call of 100 ticks
/// or more calls `read` twice, and so has 15 instructions and not 5.
fn serving(unit: Unit, lengths: &[u64]) -> Scenario {
    let mut listing = Listing::default();
    let program = listing.binary(Kind::Executable, 0x1000, PROGRAM);
    let scenario = Scenario::on([unit]).library("/bin/app", &program, 0);
    let (mut core, mut now) = (Core::new(scenario, listing).begin("_start"), 1000);
    for &length in lengths {
        core = core
            .go("serve")
            .then(|it| it.timestamp(now))
            .go("parse serve+1");
        if length >= 100 {
            core = core.go("refill read parse read+1 refill+1 read parse read+1 refill+2");
        }
        now += length;
        core = core
            .go("_start+1")
            .then(|it| it.timestamp(now))
            .go("_start");
    }
    core.go("serve parse").then(|it| it.timestamp(now)).scenario
}

const LENGTHS: [u64; 5] = [10, 30, 900, 20, 40];

fn served() -> Output {
    serving(timestamped(0), &LENGTHS)
        .options("--calls")
        .convert()
}

/// The named cells of each row of a table, between spaces.
fn rows(output: &Output, table: &str, columns: &str) -> Vec<String> {
    assert_eq!(output.status, Some(0), "{}", output.stderr);
    let json: Value = serde_json::from_str(&output.stdout).unwrap();
    let cells = |row: &Value| {
        let cells = columns
            .split(' ')
            .map(|name| row.get(name).unwrap().to_string());
        Vec::from_iter(cells).join(" ").replace('"', "")
    };
    json["tables"][table]
        .as_array()
        .unwrap()
        .iter()
        .map(cells)
        .collect()
}

fn longest_id(output: Output) -> (String, Output) {
    let output = output.run("calls out --function serve --json");
    (rows(&output, "longest", "call_id").remove(0), output)
}

#[test]
fn the_spread_is_of_complete_calls_and_the_list_of_all() {
    let output = served().run("calls out --function serve --json");
    assert_eq!(
        rows(&output, "spread", "unit least median p90 most mean total"),
        [
            "nanoseconds 10 30 900 900 200 1000",
            "instructions 5 5 15 15 7 35"
        ]
    );
    assert_eq!(
        rows(&output, "histogram", "from to calls"),
        ["10 10 1", "20 30 2", "40 40 1", "900 900 1"]
    );
    assert_eq!(
        rows(&output, "longest", "length nth unseen"),
        [
            "900 3 null",
            "40 5 null",
            "30 2 null",
            "20 4 null",
            "10 1 null",
            "0 6 exit"
        ]
    );
    let output = output.run("calls out --function serve --json --top 2 --by instructions");
    assert_eq!(rows(&output, "longest", "length nth"), ["15 3", "5 1"]);
}

#[test]
fn one_call_stands_beside_the_median_of_the_others() {
    let (id, output) = longest_id(served());
    let output = output.run(&format!("calls out --id {id} --json --by instructions"));
    assert_eq!(
        rows(
            &output,
            "tree",
            "depth function calls typical_calls length typical_length"
        ),
        [
            "0 serve 1 1 15 5",
            "1 read 2 null 8 null",
            "2 parse 2 null 4 null",
            "1 parse 1 1 2 2"
        ]
    );
    let output = output.run(&format!("calls out --id {id} --json --top 2"));
    assert_eq!(rows(&output, "tree", "length typical_length")[0], "900 20");
    let text = output.run(&format!("calls out --id {id} --top 2")).stdout;
    for part in [
        "Called from _start\n",
        "  1    read\n",
        "and 2 more (--top)",
    ] {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
}

#[test]
fn the_length_is_in_the_best_unit_that_the_trace_has() {
    let old_core = Unit {
        virtual_time: false,
        ..timestamped(0)
    };
    for (options, unit, length) in [
        ("--calls", "ticks", "900"),
        ("--calls --itrace=bZ", "instructions", "15"),
    ] {
        let output = serving(old_core, &LENGTHS).options(options).convert();
        let output = output.run("calls out --function serve --json");
        assert!(
            output
                .stdout
                .contains(&format!("\"unit\": \"{unit}\",\n  \"tables\""))
        );
        assert_eq!(rows(&output, "longest", "length")[0], length);
        (output.run("calls out --function serve --by cycles")).assert_failed(1, &["cycacc"]);
    }
}

#[test]
fn a_wrong_question_gets_its_remedy() {
    let output = served().run("calls out --function sreve");
    output.assert_failed(2, &["The nearest: \"serve\""]);
    let output = output.run("calls out --id 1,000");
    output.assert_failed(2, &["call_id 1000", "--function"]);
    output
        .run("calls out")
        .assert_failed(2, &["--function", "--id"]);
    let plain = serving(timestamped(0), &LENGTHS).convert();
    (plain.run("calls out --function serve")).assert_failed(1, &["with --calls added"]);
}

#[test]
fn recordings_are_taken_together_and_an_id_needs_one() {
    let output = served();
    let mut output =
        [("--calls", 5000), ("", 7)]
            .into_iter()
            .fold(output, |output, (options, length)| {
                let other = serving(timestamped(0), &[length])
                    .options(options)
                    .convert();
                output.run(&format!("merge {}/out -o out", other.folder().display()))
            });
    output = output.run("calls out --function serve --json");
    assert!(output.stderr.contains("left out 1 of 3 recordings"));
    let longest = rows(&output, "longest", "length call_id recording");
    let [length, id, recording] = longest[0].split(' ').collect::<Vec<_>>()[..] else {
        panic!("{longest:?}");
    };
    assert_eq!((length, &longest[1][..4]), ("5000", "900 "));
    output = output.run(&format!("calls out --id {id}"));
    output.assert_failed(2, &["2 recordings", "--recording"]);
    output = output.run(&format!(
        "calls out --id {id} --recording {recording} --json"
    ));
    assert_eq!(
        rows(&output, "tree", "length typical_length")[0],
        "5000 null"
    );
}

#[test]
fn perfetto_keeps_only_long_calls() {
    let mut output = served();
    for (length, calls) in [("30ns", 3), ("0.5us", 1), ("31t", 2), ("6i", 1)] {
        output = output.run(&format!(
            "export out --format perfetto --min-length {length} -o file"
        ));
        let file = std::fs::read(output.folder().join("file")).unwrap();
        let slices = file.windows(5).filter(|name| name == b"serve");
        assert_eq!(slices.count(), calls, "{length}");
    }
    for (options, status, message) in [
        (
            "perfetto --min-length 1s",
            1,
            "The longest has 1000 nanoseconds",
        ),
        (
            "perfetto --min-length 5c",
            1,
            "no call with a length in cycles",
        ),
        ("perfetto --min-length 20", 2, "20us"),
        ("folded --min-length 20us", 2, "is for --format perfetto"),
    ] {
        output = output.run(&format!("export out -o file --format {options}"));
        output.assert_failed(status, &[message]);
    }
}
