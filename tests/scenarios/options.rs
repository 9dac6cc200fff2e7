//! `--itrace`, the filters and `script`.

use crate::support::*;

/// Seven instructions: a call, the loop, a return, and a last return.
fn call_loop(options: &str) -> Scenario {
    let scenario = loop_program()
        .function("main", 0x2000, [bl(0x1004), RET])
        .options(options);
    scenario
        .trace_on(0x2000)
        .atoms("E E N")
        .branch_to(0x2004)
        .atoms("E")
}

/// A run of the loop by each of three threads, in two processes, on two CPUs.
fn three_threads(options: &str) -> Output {
    let (sibling, child) = (Thread { pid: PID, tid: 101 }, Thread::main(200));
    let scenario = loop_on([0, 1].map(etm4_unit))
        .fork(sibling)
        .fork(child)
        .options(options);
    let scenario = scenario.run_loop().at(1_000_000_000).end_fragment();
    let scenario = scenario.thread(sibling).run_loop().at(2_000_000_000).cpu(1);
    scenario
        .thread(child)
        .run_loop()
        .at(3_000_000_000)
        .convert()
}

fn rounds(count: usize, options: &str) -> Output {
    loop_program()
        .options(options)
        .trace_on(0x1000)
        .atoms(&"E".repeat(count))
        .atoms("N E")
        .convert()
}

#[test]
fn by_default_there_are_branches_and_a_sample_every_10000() {
    let output = rounds(10_000, "");
    assert_eq!(
        output.table("instructions", "period ip last_branches"),
        ["10000 0x1004 NULL"; 2]
    );
    assert_eq!(output.branches("seq").len(), 10_002);
}

#[test]
fn b_and_i_each_fill_their_own_table() {
    assert_eq!(
        rounds(10_000, "--itrace=b").table("instructions", "ip"),
        NONE
    );
    let output = call_loop("--itrace=i1i").convert().like_perf();
    assert_eq!(output.flow(), NONE);
    let samples = [
        "1 0x2000", "2 0x1004", "2 0x1008", "3 0x1004", "3 0x1008", "3 0x100c", "4 0x2004",
    ];
    assert_eq!(output.table("instructions", "seq ip"), samples);
    assert_eq!(
        output.table("instructions", "symbol opcode size period")[1],
        "spin 0xd503201f 4 1"
    );
}

#[test]
fn the_period_is_carried_across_blocks_and_fragments() {
    let output = loop_program()
        .options("--itrace=i4i")
        .run_loop()
        .end_fragment()
        .run_loop()
        .convert();
    assert_eq!(
        output.like_perf().table("instructions", "ip period"),
        ["0x1004 4", "0x1004 4", "0x100c 4"]
    );
}

#[test]
fn a_period_of_time_counts_instructions_and_says_so() {
    let output = rounds(1000, "--itrace=i1us").like_perf();
    assert_eq!(output.table("instructions", "period"), ["1000"; 2]);
    assert!(output.stderr.contains("instructions"), "{}", output.stderr);
}

#[test]
fn a_bare_i_is_a_period_of_100000() {
    let scenario = Scenario::new().code(0x1000, [vec![NOP; 999], vec![b(0x1000)]].concat());
    let output = scenario
        .options("--itrace=i")
        .trace_on(0x1000)
        .atoms(&"E".repeat(150))
        .convert()
        .like_perf();
    assert_eq!(output.table("instructions", "period"), ["100000"]);
}

#[test]
fn l_adds_the_latest_branches_and_a_short_sample_where_trace_stops() {
    let output = call_loop("--itrace=i4il2").convert().like_perf();
    let samples = output.table("instructions", "period last_branches");
    assert_eq!(
        samples,
        [
            "4 [0x1008>0x1004,0x2000>0x1004]",
            "3 [0x100c>0x2004,0x1008>0x1004]"
        ]
    );
}

#[test]
fn c_and_r_drop_rows_and_change_no_value() {
    let rows = |options| call_loop(options).convert().branches("kind seq insn_count");
    assert_eq!(rows("--itrace=c"), ["call 1 1"]);
    assert_eq!(rows("--itrace=r"), ["return 3 3", "return 4 1"]);
    assert_eq!(
        rows("--itrace=cr"),
        ["call 1 1", "return 3 3", "return 4 1"]
    );
}

#[test]
fn s_skips_the_first_samples() {
    assert_eq!(
        call_loop("--itrace=bs3").convert().branches("seq"),
        ["3", "4"]
    );
    assert_eq!(
        call_loop("--itrace=i1is5")
            .convert()
            .table("instructions", "ip"),
        ["0x100c", "0x2004"]
    );
}

#[test]
fn e_and_g_are_accepted() {
    assert_eq!(rounds(1, "--itrace=beg").flow(), LOOP);
}

#[test]
fn any_other_letter_is_an_error_that_names_it() {
    for letter in "xwpodfmtaqACGILM".chars() {
        let output = call_loop(&format!("--itrace=b{letter}")).try_convert();
        output.assert_failed(2, &[]);
        let named = output
            .stderr
            .split(|c: char| !c.is_alphabetic())
            .any(|word| word == letter.to_string());
        assert!(named, "{}", output.stderr);
    }
}

#[test]
fn filters_drop_rows_and_change_no_value() {
    let columns = "tid stream seq time insn_count";
    let all = three_threads("").branches(columns);
    let cases = [
        ("--cpu 1", 6..9),
        ("--cpu 0-1", 0..9),
        ("--pid 100", 0..6),
        ("--tid 101,200", 3..9),
        ("--time 1.5,2.5", 3..6),
        ("--time ,1.5", 0..3),
        ("--time 1.5, --pid 100", 3..6),
    ];
    for (filter, kept) in cases {
        let output = three_threads(filter);
        assert_eq!(output.branches(columns), all[kept.clone()], "{filter}");
        let totals = format!("{} {}", kept.len(), kept.len() * 2);
        assert_eq!(
            output.table("recordings", "branches instructions"),
            [totals],
            "{filter}"
        );
    }
}

#[test]
fn summary_only_keeps_the_counts() {
    let output = three_threads("--summary-only --itrace=bi1i");
    assert_eq!(output.flow(), NONE);
    assert_eq!(output.table("instructions", "ip"), NONE);
    assert_eq!(
        output.sorted("threads", "tid instructions"),
        ["100 6", "101 6", "200 6"]
    );
}

#[test]
fn script_prints_the_chosen_fields() {
    let output = call_loop("--itrace=b")
        .files()
        .run("script perf.data -F tid,ip,addr");
    let lines: Vec<_> = output
        .stdout
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(lines.len(), 5, "{}", output.stderr);
    assert_eq!(
        lines[1..4],
        ["100 2000 => 1004", "100 1008 => 1004", "100 100c => 2004"]
    );
}
