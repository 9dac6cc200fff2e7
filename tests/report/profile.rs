//! The figures in each table.

use etm2parquet_testkit::isa::Instruction;
use etm2parquet_testkit::isa::a64::{BLR_X1, NOP, RET, bl};
use etm2parquet_testkit::scenario::Scenario;

use crate::support::*;

/// The cells of the one row that holds `name`.
fn cells(report: &str, title: &str, name: &str) -> Vec<String> {
    let mut rows = rows(report, title);
    rows.retain(|row| row.contains(name));
    assert_eq!(rows.len(), 1, "{name} in {report}");
    rows[0].split(' ').map(str::to_owned).collect()
}

#[test]
fn a_loop_has_its_trips_and_its_branch_its_bias() {
    let report = Dataset::new().with(spin("spin", 0x1000, 4)).report(&[]);
    assert_contains(&report, "10 instructions");
    assert_eq!(rows(&report, "Hot loops"), ["8 4 1 4.0 spin+0x4"]);
    assert_eq!(rows(&report, "Least biased"), ["3 1 75.0% spin+0x8"]);
}

#[test]
fn recordings_add_up_and_a_biased_branch_is_left_out() {
    let dataset = Dataset::new().with(spin("spin", 0x1000, 4));
    let report = dataset.with(spin("spin", 0x1000, 21)).report(&[]);
    assert_contains(&report, "2 recordings\n54 instructions");
    assert_eq!(rows(&report, "Hot loops"), ["50 25 2 12.5 spin+0x4"]);
    assert!(rows(&report, "Least biased").is_empty());
}

#[test]
fn an_indirect_call_lists_its_targets_by_share() {
    let mut scenario = Scenario::new()
        .function("dispatch", 0x1000, [BLR_X1, RET])
        .function("often", 0x2000, [NOP, RET])
        .function("seldom", 0x3000, [NOP, RET]);
    for target in [0x2000, 0x3000, 0x2000, 0x2000] {
        let called = scenario.trace_on(0x1000).branch_to(target);
        scenario = called.branch_to(0x1004).atoms("E").end_fragment();
    }
    assert_eq!(
        rows(&Dataset::new().with(scenario).report(&[]), "Indirect-call"),
        ["3 75.0% 2 dispatch often", "1 25.0% 2 dispatch seldom"]
    );
}

#[test]
fn code_with_no_symbol_counts_for_the_address_that_was_called() {
    let scenario = Scenario::new()
        .function("main", 0x1000, [bl(0x2000), RET])
        .code(0x2000, [NOP, NOP, RET])
        .trace_on(0x1000);
    let scenario = scenario.atoms("E").branch_to(0x1004).atoms("E");
    assert_eq!(
        rows(&Dataset::new().with(scenario).report(&[]), "Hot functions"),
        [
            "3 60.0% 3 60.0% 1 program program+0x2000",
            "2 40.0% 5 100.0% 0 program main"
        ]
    );
}

#[test]
fn the_demos_profile_follows_from_its_source() {
    let report = Dataset::demo().report(&[]);
    // The sum of perf.truth.csv.
    assert_contains(&report, "347,231 instructions");
    assert_contains(&report, "100.0% of");
    assert_eq!(cells(&report, "Hot functions", "_start")[2], "347,231");

    // It calls only itself, 2 F(n + 1) - 1 times in all for each n from 1 to 16.
    let fibonacci = cells(&report, "Hot functions", "fibonacci");
    assert_eq!(fibonacci[4], "8,342");
    assert_eq!(fibonacci[0], fibonacci[2], "recursion is counted once");

    // The test of `i < 1000` is the loop's header.
    let filling = cells(&report, "Hot loops", "print_median");
    assert_eq!(filling[1..5], ["1,001", "1", "1001.0", "demo.c:110"]);
    // One push, 16 rounds of 7 operations, then a drop and a halt.
    assert_eq!(cells(&report, "Hot loops", "interpret")[1..3], ["115", "1"]);
    // Recursion is no loop.
    assert_eq!(rows(&report, "Hot loops").len(), 4);
}

#[test]
fn top_cuts_a_table_and_says_so() {
    let functions = rows(&Dataset::demo().report(&["--top=3"]), "Hot functions");
    assert_eq!(functions[3..], ["and 7 more (--top)"]);
}

#[test]
fn a_baseline_matches_functions_by_name_wherever_they_moved() {
    let before = Dataset::new().with(spin("spin", 0x1000, 4));
    let before = before.with(spin("gone", 0x1000, 1));
    let before = before.with(spin("same", 0x1000, 7));
    let after = Dataset::new().with(spin("spin", 0x2000, 9));
    let after = after.with(spin("same", 0x3000, 7));
    let report = after.report(&["--baseline", before.path()]);
    assert_contains(&report, "30 before, 36 after (+20.0%)");
    assert_eq!(
        rows(&report, "Changes"),
        ["+10 +100.0% 10 20 0 spin", "-4 -100.0% 4 0 0 gone"]
    );
}

#[test]
fn a_baseline_is_named_and_can_be_scaled_by_its_recordings() {
    let before = Dataset::new().with(spin("spin", 0x1000, 4));
    let before = before.with(spin("spin", 0x2000, 6));
    let after = Dataset::new().with(spin("spin", 0x1000, 8));
    let report = after.report(&["--baseline", before.path()]);
    let heading = format!(
        "Baseline: {} (2 recordings): 24 instructions",
        before.path()
    );
    assert_contains(&report, &heading);
    assert_contains(&report, "--scale-baseline");
    assert_eq!(rows(&report, "Changes"), ["-6 -25.0% 24 18 0 spin"]);

    let report = after.report(&["--baseline", before.path(), "--scale-baseline"]);
    assert_contains(&report, "scaled by 1/2");
    assert_eq!(rows(&report, "Changes"), ["+6 +50.0% 12 18 0 spin"]);
}

#[test]
fn a_function_that_the_baseline_lacks_is_new() {
    let before = Dataset::new().with(spin("old", 0x1000, 1));
    let report =
        (Dataset::new().with(spin("fresh", 0x1000, 4))).report(&["--baseline", before.path()]);
    assert_eq!(rows(&report, "Changes")[0], "+10 new 0 10 0 fresh");
}

#[test]
fn a_long_name_is_shortened_unless_it_is_asked_for_whole() {
    let name = format!("void app::run<{}int>(int)", "std::vector<int>, ".repeat(9));
    let dataset = Dataset::new().with(spin(&name, 0x1000, 4));
    let report = dataset.report(&[]);
    assert_eq!(
        rows(&report, "Hot loops"),
        ["8 4 1 4.0 app::run<…>(int)+0x4"]
    );
    assert_contains(&report, "--full-names");
    assert_contains(&dataset.report(&["--full-names"]), &name);
    assert_eq!(
        dataset.json(&["--function=app::run<…>(int)"])["tables"]["functions"][0]["function"],
        name
    );
}

#[test]
fn a_baseline_matches_unnamed_functions_by_address_only_within_a_build() {
    let calls = |callee: &[Instruction], times| {
        let program = Scenario::new().function("main", 0x1000, [bl(0x2000), RET]);
        let run = |scenario: Scenario, _| {
            let called = scenario.trace_on(0x1000).atoms("E");
            called.branch_to(0x1004).atoms("E").end_fragment()
        };
        Dataset::new().with((0..times).fold(program.code(0x2000, callee), run))
    };
    let before = calls(&[NOP, NOP, RET], 1);
    let first_change =
        |after: Dataset| rows(&after.report(&["--baseline", before.path()]), "Changes").remove(0);
    assert_eq!(
        first_change(calls(&[NOP, NOP, RET], 2)),
        "+3 +100.0% 3 6 +1 program+0x2000"
    );
    assert_eq!(
        first_change(calls(&[NOP, RET], 1)),
        "-1 -33.3% 3 2 0 program (unnamed)"
    );
}

#[test]
fn a_missing_binary_is_named_with_its_remedy() {
    let report = Dataset::new().convert(&[DEMO]).report(&[]);
    assert_contains(&report, "0 instructions");
    let gaps = rows(&report, "Trace not decoded");
    assert_contains(&gaps[0], "missing_binary /usr/local/bin/demo");
    assert_contains(&report, "of the trace was decoded");
    assert_contains(&report, "in user code (");
    assert_contains(&rows(&report, "Where decoding")[0], "user 0x");
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let dataset = Dataset::new().with(spin("a\x1b[2J\r\u{9b}\u{202e}é", 0x1000, 2));
    let report = dataset.report(&[]);
    assert_contains(&report, r"a\u{1b}[2J\r\u{9b}\u{202e}é");
    assert!(report.chars().all(|c| c == '\n' || !c.is_control()));
}

#[test]
#[ignore = "needs the corpus"]
fn unnamed_functions_are_told_apart_by_address() {
    let corpus = std::env::var("ETM2PARQUET_CORPUS").unwrap();
    let input = format!("{corpus}/emulated/per-cpu-timeless.data");
    let dataset = Dataset::new().convert(&[&input, &format!("--symfs={corpus}/symfs")]);
    let functions = rows(&dataset.report(&["--top=5000"]), "Hot functions");
    let names = functions.iter().filter_map(|row| row.rsplit(' ').next());
    let unnamed = names.filter(|name| name.starts_with("libsqlite3.so") && name.contains("+0x"));
    assert!(std::collections::HashSet::<&str>::from_iter(unnamed).len() > 1);
}
