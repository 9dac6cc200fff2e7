//! The options that choose a part of the profile, and `--json`.

use etm2parquet_testkit::isa::a64::{NOP, RET, b_ne};
use etm2parquet_testkit::perfdata::{Record, Thread};
use etm2parquet_testkit::scenario::{PID, Scenario};
use serde_json::{Value, json};

use crate::support::*;

const WORKER: Thread = Thread { pid: PID, tid: 101 };

fn column<'a>(report: &'a Value, table: &str, column: &str) -> Vec<&'a Value> {
    let rows = report["tables"][table].as_array().unwrap();
    rows.iter().map(|row| &row[column]).collect()
}

/// The main thread runs `both` for 2 trips. A worker runs it for 5, and `alone` for 3.
fn two_threads() -> Dataset {
    let run = |scenario: Scenario, address, trips: usize| {
        let atoms = "E".repeat(trips - 1) + "N E";
        scenario.trace_on(address).atoms(&atoms).end_fragment()
    };
    let scenario = Scenario::new()
        .function("both", 0x1000, [NOP, NOP, b_ne(0x1004), RET])
        .function("alone", 0x2000, [NOP, NOP, b_ne(0x2004), RET]);
    let scenario = run(scenario, 0x1000, 2).fork(WORKER).thread(WORKER);
    let scenario = scenario.record(Record::Comm {
        name: "worker".into(),
        exec: false,
    });
    Dataset::new().with(run(run(scenario, 0x1000, 5), 0x2000, 3))
}

#[test]
fn a_thread_has_its_functions_and_only_the_loops_that_are_known_to_be_its_own() {
    let dataset = two_threads();
    for option in ["--tid=101", "--comm=worker"] {
        let report = dataset.report(&[option]);
        assert_contains(&report, "20 instructions, 76.9% of all");
        let functions = rows(&report, "Hot functions");
        assert!(functions[0].starts_with("12 60.0%") && functions[0].ends_with("both"));
        assert_eq!(rows(&report, "Hot loops"), ["6 3 1 3.0 alone+0x4"]);
        assert_contains(&report, "lack 60.0% of these threads' instructions");
    }
    for option in ["--pid=100", "--tid=100, 101"] {
        let report = dataset.report(&[option]);
        assert_eq!(rows(&report, "Hot loops")[0], "14 7 2 3.5 both+0x4");
        assert!(!report.contains(" lack "), "{report}");
    }
}

#[test]
fn the_lines_of_the_processes_add_up_to_those_of_the_whole() {
    let dataset = Dataset::demo();
    let lines = |options: &[&str], all: &mut std::collections::BTreeMap<String, u64>| {
        let report = dataset.json(&[options, &["--top=1000"]].concat());
        let counts = column(&report, "lines", "self");
        for (line, count) in column(&report, "lines", "source").iter().zip(counts) {
            *all.entry(line.to_string()).or_default() += count.as_u64().unwrap();
        }
        report["total"].as_u64().unwrap()
    };
    let (mut whole, mut parts) = Default::default();
    lines(&[], &mut whole);
    // As in perf.truth.csv.
    assert_eq!(lines(&["--pid=4001"], &mut parts), 102_399);
    assert_eq!(lines(&["--pid=4002"], &mut parts), 244_832);
    assert!(whole.len() > 50);
    assert_eq!(parts, whole);
}

#[test]
fn a_function_has_its_callers_and_callees() {
    let report = Dataset::demo().json(&["--function", " fibonacci"]);
    assert_eq!(column(&report, "functions", "function"), ["fibonacci"]);
    // The interpreter asks for 16 numbers, which take 8,342 calls in all.
    assert_eq!(
        column(&report, "callers", "caller"),
        ["interpret", "fibonacci"]
    );
    assert_eq!(column(&report, "callers", "calls"), [16, 8_326]);
    assert_eq!(column(&report, "callees", "calls"), [8_326]);
    let (total, tables) = (column(&report, "callers", "total")[0], &report["tables"]);
    assert_eq!(*total, tables["functions"][0]["total"]);
    assert!(
        column(&report, "lines", "function")
            .iter()
            .all(|it| *it == "fibonacci")
    );
    assert_eq!(tables["loops"], json!([]));
}

#[test]
fn a_binary_is_chosen_by_its_name_or_path() {
    let dataset = Dataset::demo().with(spin("spin", 0x1000, 4));
    for name in ["demo", "/usr/local/bin/demo", "./bin/demo"] {
        let report = dataset.json(&["--binary", name]);
        assert_eq!(column(&report, "functions", "binary"), ["demo"; 10]);
        assert_eq!(column(&report, "loops", "header").len(), 4);
    }
    let report = dataset.report(&["--binary=program"]);
    assert_eq!(rows(&report, "Hot loops"), ["8 4 1 4.0 spin+0x4"]);
}

#[test]
fn json_has_the_rows_of_the_text() {
    let report = Dataset::new().with(spin("spin", 0x1000, 4)).json(&[]);
    assert_eq!(
        (&report["unit"], &report["total"]),
        (&json!("instructions"), &json!(10))
    );
    let branch = json!({
        "taken": 3, "not_taken": 1, "taken_share": 0.75, "source": null, "branch": "spin+0x8",
    });
    assert_eq!(report["tables"]["branches"], json!([branch]));
    assert_eq!(
        Dataset::demo().json(&["--top=3"])["left_out"]["functions"],
        7
    );
}

#[test]
fn what_matches_nothing_is_refused_with_the_nearest() {
    let dataset = Dataset::demo();
    for (options, status, help) in [
        (
            &["--function=quicksrot"][..],
            2,
            r#"The nearest: "quicksort""#,
        ),
        (&["--function=swap", "--pid=4001"], 2, "no function"),
        (&["--binary=dmeo"], 2, r#"The nearest: "demo""#),
        (&["--binary="], 2, r#""demo""#),
        (&["--comm=Demo"], 2, r#"The nearest: "demo""#),
        (&["--tid=4001,7"], 2, "demo (pid 4002, tid 4002): 244832"),
        (
            &["--pid=4001", "--tid=4002"],
            2,
            "no thread matches --pid 4001 --tid 4002",
        ),
        (&["--by=time"], 1, "--durations"),
        (&["--by=cycles"], 1, "--durations"),
    ] {
        assert_contains(&dataset.refusal(options, status), help);
    }
}
