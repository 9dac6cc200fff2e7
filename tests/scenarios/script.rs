//! `script` and `dump`: the order of lines, and the fields that need more than a row.

use crate::support::*;

/// With single spaces.
fn lines(output: &Output) -> Vec<String> {
    assert_eq!(output.status, Some(0), "{}", output.stderr);
    let lines = output.stdout.lines().map(str::split_whitespace);
    lines.map(|words| Vec::from_iter(words).join(" ")).collect()
}

/// Each CPU's trace is in one piece in the file, but they take turns in time.
fn two_cpus() -> Output {
    let run = |scenario: Scenario, first: u64| {
        let round = scenario.trace_on(0x1000).atoms("E").timestamp(first);
        round.atoms("N E").timestamp(first + 20).at(100)
    };
    let scenario = loop_on([0, 1].map(timestamped));
    run(run(scenario, 20).cpu(1), 10).files()
}

const IN_TIME_ORDER: [&str; 6] = [
    "[001] 0.000000010: 0",
    "[001] 0.000000010: 1008",
    "[000] 0.000000020: 0",
    "[000] 0.000000020: 1008",
    "[001] 0.000000030: 100c",
    "[000] 0.000000040: 100c",
];

#[test]
fn lines_come_in_order_of_time_however_the_input_is_named() {
    let mut output = two_cpus();
    for input in ["perf.data", "-i perf.data", "--input=- --ns", "-j1"] {
        output = output.run(&format!("script {input} -F cpu,time,ip"));
        assert_eq!(lines(&output), IN_TIME_ORDER, "{input}");
    }
}

#[test]
fn the_lines_that_are_skipped_are_the_earliest() {
    let output = two_cpus().run("script --itrace=bs3 -F cpu,time,ip");
    assert_eq!(lines(&output), IN_TIME_ORDER[3..]);
}

/// `outer` calls `middle`, which makes a tail call to `inner`.
fn nested() -> Output {
    Scenario::new()
        .function("outer", 0x1000, [bl(0x2000), RET])
        .function("middle", 0x2000, [b(0x3000)])
        .function("inner", 0x3000, [NOP, RET])
        .trace_on(0x1000)
        .atoms("E E")
        .branch_to(0x1004)
        .atoms("E")
        .files()
}

#[test]
fn callindent_lines_a_return_up_with_its_call() {
    let output = nested().run("script --itrace=b -F callindent");
    assert_eq!(
        Vec::from_iter(output.stdout.lines().map(str::trim_end)),
        ["outer", "    middle", "        inner", "    inner", "outer"]
    );
}

#[test]
fn a_call_stack_has_only_the_addresses_and_callers_that_the_trace_shows() {
    let output = nested().run("script --itrace=i3ig -F period,ip,sym,symoff");
    let expected = [
        "3",
        "3000 inner+0x0",
        "0 middle",
        "1004 outer+0x4",
        "0 [unknown]",
        "",
    ];
    assert_eq!(lines(&output), expected);
    let output = output.run("script --itrace=i3ig2 -F period,ip,sym");
    assert_eq!(lines(&output), ["3", "3000 inner", "0 middle", ""]);
}

#[test]
fn disasm_has_run_time_targets_and_the_conditions_of_it_blocks() {
    let code = [t32::NOP_W, t32::IT_NE, t32::b(0x1000), t32::BX_LR];
    let scenario = Scenario::new().aarch32().code(0x1000, code);
    let output = scenario.trace_on(0x1001).atoms("N E").files();
    assert_eq!(
        lines(&output.run("script --itrace=i1i -F ip,disasm")),
        ["1000 nop.w", "1004 it ne", "1006 bne #0x1000", "1008 bx lr"]
    );
}

#[test]
fn dump_has_the_specifications_words() {
    let output = loop_program().run_loop().files().run("dump");
    for words in [
        "A-Sync",
        "Trace Info",
        "Trace On",
        "0x1000, EL0, AArch64, Non-secure",
        "Atom Format 3: ENE",
    ] {
        assert!(output.stdout.contains(words), "{}", output.stdout);
    }
}
