//! A dataset of each released format must open in every later release. Never rewrite one.

use assert_cmd::cargo::cargo_bin_cmd;

/// The bundled example, converted with `--calls --itrace=bi10000il4 --tid 4002`.
const VERSION_1: &str = "tests/datasets/v1";
/// Its thread's instructions, by the emulator's record.
const INSTRUCTIONS: u64 = 244832;

fn run(arguments: &[&str]) -> Vec<u8> {
    cargo_bin_cmd!("etm2parquet")
        .args(arguments)
        .assert()
        .success()
        .get_output()
        .stdout
        .clone()
}

#[test]
fn version_1_is_reported() {
    let report = String::from_utf8(run(&["report", VERSION_1])).unwrap();
    assert!(
        report
            .replace(',', "")
            .contains(&format!("{INSTRUCTIONS} instructions")),
        "{report}"
    );
}

#[test]
fn version_1_is_exported_in_every_format() {
    let export = |format| run(&["export", VERSION_1, "--format", format, "-o", "-"]);
    for format in [
        "autofdo",
        "llvm-profgen",
        "bolt",
        "perf-data",
        "pprof",
        "lcov",
        "perfetto",
    ] {
        assert!(export(format).len() > 100, "{format}");
    }
    let count = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    assert_eq!(
        String::from_utf8(export("folded"))
            .unwrap()
            .lines()
            .map(count)
            .sum::<u64>(),
        INSTRUCTIONS
    );
}
