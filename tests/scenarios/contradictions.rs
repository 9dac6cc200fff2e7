//! Code that is not the code that ran: what led to a contradiction is not written.

use crate::support::*;

const BIAS: u64 = 0x7000_0000;

/// Two indirect jumps, with a loop between them.
fn program() -> Scenario {
    let code = [BR_X1, NOP, b_ne(0x1004), NOP, BR_X1, NOP, b(0x1014), RET];
    Scenario::new().code(0x1000, code)
}

#[test]
fn the_rows_since_the_last_address_are_withdrawn_and_the_gap_covers_their_bytes() {
    let clean = |scenario: Scenario| scenario.trace_on(0x1000).branch_to(0x1004);
    // After two rounds of the loop, the trace has an address where the code has no such branch.
    let output = clean(program())
        .atoms("E")
        .branch_to(0x101c)
        .atoms("E")
        .convert();
    let flow = ["trace_begin NULL 0x1000 0", "indirect_jump 0x1000 0x1004 1"];
    let after = ["trace_begin NULL 0x101c 0", "return 0x101c NULL 1"];
    assert_eq!(output.flow(), [flow, after].concat());
    assert_eq!(output.branches("flags")[1], "0x205");
    // A short address of two bytes, and one packet of two atoms.
    assert_eq!(output.gaps("reason seq bytes"), ["wrong_binary 2 3"]);
    assert_eq!(output.table("recordings", "instructions"), ["2"]);
}

#[test]
fn dump_withdraws_its_ranges_too() {
    let scenario = program().trace_on(0x1000).branch_to(0x1004).atoms("E");
    let files = scenario.branch_to(0x101c).atoms("E").files();
    let output = files.run("dump perf.data --ranges --symfs symfs");
    let has_range = |start| output.stdout.lines().any(|line| line.contains(start));
    assert_eq!(["1000", "100c", "101c"].map(has_range), [true, false, true]);
}

#[test]
fn an_impossible_atom_withdraws_rows_too() {
    let output = program().trace_on(0x1014).atoms("E E E N").convert();
    assert_eq!(output.flow(), NONE);
    assert_eq!(output.gaps("reason ip"), ["wrong_binary 0x1018"]);
}

#[test]
fn a_direct_branch_to_unknown_code_takes_no_other_address_for_its_target() {
    let scenario = Scenario::new().code(0x1000, [b(0x10_0000), RET]);
    let output = scenario
        .trace_on(0x1000)
        .branch_to(0x1004)
        .atoms("E")
        .convert();
    assert_eq!(
        output.flow(),
        ["trace_begin NULL 0x1004 0", "return 0x1004 NULL 1"]
    );
    assert_eq!(output.gaps("reason ip"), ["wrong_binary 0x1000"]);
}

#[test]
fn a_restated_address_confirms_what_ran_before_it() {
    let scenario = program().trace_on(0x1004).atoms("E N").sync(0x100c);
    let output = scenario.atoms("E E").convert();
    let flow = [
        "trace_begin NULL 0x1004 0",
        "conditional 0x1008 0x1004 2",
        "trace_end 0x1008 NULL 2",
    ];
    assert_eq!(output.flow(), flow);
    assert_eq!(output.gaps("reason"), ["wrong_binary"]);
}

/// A library that the recording names with no build ID, which is called twice.
fn unverified(second_call: &str) -> Scenario {
    let library = Elf::aarch64(Kind::Shared).function("f", 0x1000, [b(0x1008), NOP, RET]);
    let load = library.loads()[0];
    let mapping = Mapping {
        start: BIAS + load.address,
        size: load.size,
        file_offset: load.file_offset,
        path: "/lib/a.so".into(),
    };
    let scenario = Scenario::new()
        .code(0x1000, [BLR_X1, BLR_X1, RET])
        .install("/lib/a.so", &library);
    let build_id = None;
    let scenario = scenario
        .record(Record::Map { mapping, build_id })
        .trace_on(0x1000);
    let scenario = scenario
        .branch_to(BIAS + 0x1000)
        .atoms("E")
        .branch_to(0x1004);
    scenario
        .branch_to(BIAS + 0x1000)
        .atoms(second_call)
        .branch_to(0x1008)
        .atoms("E")
}

#[test]
fn a_contradicted_binary_with_no_build_id_is_distrusted_whole() {
    let output = unverified("N").convert();
    assert_eq!(
        output
            .runs("from_dso")
            .iter()
            .find(|dso| *dso == "/lib/a.so"),
        None
    );
    assert_eq!(output.branches("to_dso to_symbol")[1], "/lib/a.so NULL");
    assert_eq!(output.gaps("reason dso"), ["wrong_binary /lib/a.so"; 2]);
    assert_eq!(
        output.table("recordings", "instructions unverified_instructions"),
        ["3 0"]
    );
    let script = output.run("script perf.data -F ip,sym");
    assert_eq!(script.status, Some(0), "{}", script.stderr);
    assert!(!script.stdout.contains(" f"), "{}", script.stdout);
}

#[test]
fn the_commands_say_when_rows_rest_on_a_binary_with_no_build_id() {
    let output = unverified("E").convert();
    assert_eq!(output.gaps("reason"), NONE);
    assert_eq!(output.table("recordings", "unverified_instructions"), ["4"]);
    assert!(
        output.stdout.contains("unverified") && output.stdout.contains("/lib/a.so"),
        "{}",
        output.stdout
    );
    for command in ["report out", "export out --format folded -o folded"] {
        let arguments = command.split(' ');
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_etm2parquet"));
        let done = command
            .args(arguments)
            .current_dir(output.folder())
            .output()
            .unwrap();
        let text = String::from_utf8([done.stdout, done.stderr].concat()).unwrap();
        assert!(
            text.contains("4 instructions in unverified binaries"),
            "{text}"
        );
    }
    let verified = loop_program().run_loop().convert();
    assert!(
        !verified.stdout.contains("unverified"),
        "{}",
        verified.stdout
    );
}
