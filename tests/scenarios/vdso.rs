//! The vDSO, which only a build-ID cache can supply.

use crate::support::*;

const HIGH: u64 = 0xffff_9003_0000;
const LOW: u64 = 0xf700_0000;

fn vdso(name: &str) -> Elf {
    Elf::aarch64(Kind::Shared).function(name, 0x1000, [NOP, RET])
}

fn compat_vdso() -> Elf {
    Elf::arm(Kind::Shared).function("compat", 0x1000, [a32::NOP, a32::BX_LR])
}

fn map(scenario: Scenario, path: &str, start: u64, size: u64) -> Scenario {
    let mapping = Mapping {
        start,
        size,
        file_offset: 0,
        path: path.into(),
    };
    scenario.record(Record::Map {
        mapping,
        build_id: None,
    })
}

/// As perf lays a vDSO out in its cache. Linux notes its version in the file.
fn cached(scenario: Scenario, elf: &Elf, [major, minor]: [u8; 2]) -> Scenario {
    let note = [
        b"\x06\0\0\0\x04\0\0\0\0\0\0\0Linux\0\0\0",
        &[9, minor, major, 0][..],
    ];
    let hex: String = elf
        .build_id()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    scenario.file(
        &format!("debug/[vdso]/{hex}/vdso"),
        [elf.to_bytes(), note.concat()].concat(),
    )
}

/// The test kit's kernel.
const LINUX: [u8; 2] = [6, 12];

fn run_at(scenario: Scenario, bias: u64) -> Output {
    scenario.trace_on(bias + 0x1000).atoms("E").convert()
}

#[track_caller]
fn assert_ran(output: &Output, symbol: &str) {
    assert_eq!(output.gaps("detail"), NONE);
    assert_eq!(
        output.branches("from_dso from_symbol")[1],
        format!("[vdso] {symbol}")
    );
}

#[test]
fn the_cache_supplies_it_by_build_id() {
    let elf = vdso("f");
    let scenario = Scenario::new().map("[vdso]", &elf, HIGH);
    assert_ran(
        &run_at(
            scenario.cache(&elf.build_id(), "vdso", elf.to_bytes()),
            HIGH,
        ),
        "f",
    );
}

#[test]
fn one_that_is_absent_or_of_another_kernel_is_a_gap() {
    let elf = vdso("f");
    let scenario = || Scenario::new().map("[vdso]", &elf, HIGH);
    assert_eq!(
        run_at(scenario(), HIGH).gaps("reason dso"),
        ["missing_binary [vdso]"]
    );
    let other = scenario().cache(&elf.build_id(), "vdso", vdso("g").to_bytes());
    assert_eq!(
        run_at(other, HIGH).gaps("reason dso"),
        ["wrong_binary [vdso]"]
    );
}

#[test]
fn with_no_build_id_the_only_one_that_fits_is_used_unverified() {
    let scenario = cached(
        map(Scenario::new(), "[vdso]", HIGH, 0x2000),
        &vdso("f"),
        LINUX,
    );
    let scenario = cached(
        cached(scenario, &vdso("older"), [5, 15]),
        &compat_vdso(),
        LINUX,
    );
    let output = run_at(scenario, HIGH);
    assert_ran(&output, "f");
    assert_eq!(output.table("binaries", "dso verified"), ["[vdso] false"]);
}

#[test]
fn two_that_fit_are_a_gap_whose_remedy_works() {
    let scenario = || {
        let scenario = map(Scenario::new(), "[vdso]", HIGH, 0x2000);
        cached(cached(scenario, &vdso("f"), LINUX), &vdso("g"), LINUX)
    };
    let gaps = run_at(scenario(), HIGH).gaps("reason detail");
    assert!(
        gaps[0].starts_with("missing_binary")
            && gaps[0].contains("as [vdso], and give that with --symfs"),
        "{gaps:?}"
    );
    assert_ran(
        &run_at(scenario().install("/[vdso]", &vdso("g")), HIGH),
        "g",
    );
}

#[test]
fn a_32_bit_process_never_gets_the_64_bit_one() {
    let scenario = || {
        let scenario = Scenario::new().aarch32().map("[vdso]", &vdso("f"), LOW);
        cached(scenario, &vdso("f"), LINUX)
    };
    let output = run_at(scenario(), LOW);
    assert_eq!(
        output.gaps("reason dso build_id"),
        ["missing_binary [vdso] NULL"]
    );
    assert_ran(
        &run_at(cached(scenario(), &compat_vdso(), LINUX), LOW),
        "compat",
    );
}

#[test]
fn it_may_lie_between_the_segments_of_the_loader() {
    let elf = vdso("f");
    let scenario = map(
        Scenario::new(),
        "/lib/ld-musl-aarch64.so.1",
        HIGH - 0x2_0000,
        0x2_4000,
    );
    let scenario = scenario.map("[vdso]", &elf, HIGH);
    assert_ran(&run_at(cached(scenario, &elf, LINUX), HIGH), "f");
}
