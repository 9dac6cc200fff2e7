//! Finding the code that ran, and inventing nothing where it is absent.

use crate::support::*;

const BIAS: u64 = 0x7000_0000;

/// A library whose function, at `BIAS + 0x1000`, has `length` instructions.
fn library(name: &str, length: usize) -> Elf {
    let code = [vec![NOP; length - 1], vec![RET]].concat();
    Elf::aarch64(Kind::Shared).function(name, 0x1000, code)
}

fn call_library(scenario: Scenario) -> Scenario {
    scenario
        .code(0x1000, [NOP, BLR_X1, RET])
        .trace_on(0x1000)
        .branch_to(BIAS + 0x1000)
        .branch_to(0x1008)
        .atoms("E")
}

fn run_library(scenario: Scenario) -> Scenario {
    scenario.trace_on(BIAS + 0x1000).atoms("E")
}

#[track_caller]
fn assert_hole(output: &Output, gap: &str) {
    let rows = [
        "0x101 NULL 0x1000",
        "0x203 0x1004 0x70001000",
        "0x101 NULL 0x1008",
        "0x205 0x1008 NULL",
    ];
    assert_eq!(output.branches("flags from_ip to_ip"), rows);
    assert_eq!(output.gaps("reason dso"), [gap]);
    assert_eq!(output.gaps("seq ip"), ["2 0x70001000"]);
}

#[test]
fn a_place_has_the_binarys_own_address_and_a_demangled_name() {
    let scenario = Scenario::new().library("/lib/a.so", &library("_ZN1a1fEv", 2), BIAS);
    let output = call_library(scenario).convert().like_perf();
    let columns = "from_ip from_dso from_address from_function from_symbol to_symbol";
    assert_eq!(
        output.branches(columns)[2],
        "0x70001004 /lib/a.so 0x1004 0x1000 a::f() NULL"
    );
}

#[test]
fn an_address_past_a_functions_end_has_no_symbol() {
    let output = loop_program()
        .code(0x1010, [RET])
        .trace_on(0x1010)
        .atoms("E")
        .convert();
    assert_eq!(output.branches("from_ip from_symbol")[1], "0x1010 NULL");
}

#[test]
fn a_missing_binary_is_a_gap_with_no_edge_across_it() {
    let output = call_library(Scenario::new().map("/lib/a.so", &library("f", 2), BIAS)).convert();
    assert_hole(&output, "missing_binary /lib/a.so");
    assert!(output.stdout.contains("/lib/a.so"), "{}", output.stdout);
}

#[test]
fn a_binary_with_another_build_id_is_never_used() {
    let scenario = Scenario::new().map("/lib/a.so", &library("f", 2), BIAS);
    let output = call_library(scenario.install("/lib/a.so", &library("f", 3))).convert();
    assert_hole(&output, "wrong_binary /lib/a.so");
}

#[test]
fn an_address_in_no_mapping_is_a_gap() {
    assert_hole(&call_library(Scenario::new()).convert(), "unmapped NULL");
}

#[test]
fn strict_exits_with_3_only_if_there_is_a_gap() {
    let output = call_library(Scenario::new())
        .options("--strict")
        .try_convert();
    assert_eq!(output.status, Some(3));
    assert_hole(&output, "unmapped NULL");
    assert_eq!(
        loop_program()
            .run_loop()
            .options("--strict")
            .try_convert()
            .status,
        Some(0)
    );
}

#[test]
fn a_binary_is_verified_only_by_a_recorded_build_id() {
    let elf = library("f", 2);
    for (build_id, verified) in [
        (Some(elf.build_id()), "/lib/a.so true true"),
        (None, "/lib/a.so true false"),
    ] {
        let path = "/lib/a.so".into();
        let mapping = Mapping {
            start: BIAS + 0x1000,
            size: 0x1000,
            file_offset: 0x1000,
            path,
        };
        let scenario = Scenario::new()
            .install("/lib/a.so", &elf)
            .record(Record::Map { mapping, build_id });
        assert_eq!(
            run_library(scenario)
                .convert()
                .table("binaries", "dso found verified"),
            [verified]
        );
    }
}

#[test]
fn a_separate_debug_file_names_a_stripped_binarys_functions() {
    let stripped = Elf::aarch64(Kind::Shared).code(0x1000, [NOP, RET]);
    let named = stripped.clone().symbol("f", 0x1000, 8);
    let mut debug = named.to_bytes();
    let note = debug
        .windows(20)
        .position(|bytes| bytes == named.build_id())
        .unwrap();
    debug[note..note + 20].copy_from_slice(&stripped.build_id());
    let scenario = Scenario::new().library("/lib/a.so", &stripped, BIAS).cache(
        &stripped.build_id(),
        "debug",
        debug,
    );
    assert_eq!(
        run_library(scenario).convert().branches("from_symbol")[1],
        "f"
    );
}

#[test]
fn compressed_symbols_name_a_stripped_binarys_functions() {
    let symbols = liblzma::encode_all(&library("f", 2).to_bytes()[..], 1).unwrap();
    let elf = Elf::aarch64(Kind::Shared)
        .code(0x1000, [NOP, RET])
        .debug_data(symbols);
    let output = run_library(Scenario::new().library("/lib/a.so", &elf, BIAS)).convert();
    assert_eq!(output.branches("from_symbol")[1], "f");
}

#[test]
fn a_library_is_read_from_inside_an_apk() {
    let apk = etm2parquet_testkit::apk::with_library(
        "lib/arm64-v8a/liba.so",
        &library("f", 2).to_bytes(),
    );
    let path = "/data/app/base.apk".into();
    let mapping = Mapping {
        start: BIAS + 0x1000,
        size: 0x1000,
        file_offset: 0x2000,
        path,
    };
    let scenario = Scenario::new()
        .file("symfs/data/app/base.apk", apk)
        .record(Record::Map {
            mapping,
            build_id: None,
        });
    assert_eq!(
        run_library(scenario)
            .convert()
            .branches("from_address from_symbol")[1],
        "0x1004 f"
    );
}

#[test]
fn a_child_inherits_its_parents_mappings() {
    let child = Thread::main(200);
    let output = loop_program()
        .fork(child)
        .thread(child)
        .run_loop()
        .convert()
        .like_perf();
    assert_eq!(output.flow(), LOOP);
    assert_eq!(output.runs("pid comm"), ["200 program"]);
}

#[test]
fn code_before_and_after_exec_decodes_against_its_own_program() {
    let before = run_library(Scenario::new().library("/bin/old", &library("old", 2), BIAS));
    let after = before.end_fragment().record(Record::exec("new")).library(
        "/bin/new",
        &library("new", 3),
        BIAS,
    );
    let rows = run_library(after)
        .convert()
        .branches("comm from_symbol insn_count");
    assert_eq!(
        rows,
        ["program NULL 0", "program old 2", "new NULL 0", "new new 3"]
    );
}

/// `perf inject --jit` gives each compiled function a file and a mapping with its time.
fn recompiled(unit: Unit) -> Output {
    let mut scenario = Scenario::on([unit]);
    for (version, time) in [(2, 1000), (3, 2000)] {
        let (path, code) = (
            format!("/tmp/jitted-100-{version}.so"),
            library(&format!("v{version}"), version),
        );
        scenario = scenario
            .at(time)
            .library(&path, &code, BIAS)
            .trace_on(BIAS + 0x1000);
        let timestamp = |scenario: Scenario, ticks| {
            if unit.timestamps {
                scenario.timestamp(ticks)
            } else {
                scenario
            }
        };
        scenario = timestamp(timestamp(scenario, time + 100).atoms("E"), time + 200);
    }
    scenario.convert()
}

#[test]
fn recompiled_code_decodes_against_the_code_of_its_time() {
    let output = recompiled(timestamped(0));
    assert_eq!(
        output.branches("from_symbol insn_count"),
        ["NULL 0", "v2 2", "NULL 0", "v3 3"]
    );
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn two_mappings_that_the_trace_cannot_tell_apart_are_a_gap() {
    let output = recompiled(etm4_unit(0));
    assert_eq!(output.flow(), NONE);
    assert_eq!(output.gaps("reason ip")[0], "ambiguous_mapping 0x70001000");
}

#[test]
fn the_build_id_cache_supplies_a_library() {
    let elf = library("f", 2);
    let scenario = (Scenario::new().map("/lib/a.so", &elf, BIAS)).cache(
        &elf.build_id(),
        "elf",
        elf.to_bytes(),
    );
    let output = run_library(scenario).convert();
    assert_eq!(output.branches("from_dso from_symbol")[1], "/lib/a.so f");
}
