//! A dataset of each format must open in every later release. Never rewrite one that is released.

use assert_cmd::cargo::cargo_bin_cmd;

/// The bundled example, converted with `--calls --itrace=bi10000il4 --tid 4002`.
const DATASETS: [&str; 2] = ["tests/datasets/v1", "tests/datasets/v2"];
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
fn each_is_reported_and_exported() {
    for dataset in DATASETS {
        is_reported(dataset);
        is_exported_in_every_format(dataset);
    }
}

#[test]
fn each_is_annotated() {
    for dataset in DATASETS {
        let symfs = "--symfs=examples/demo/symfs";
        let text = run(&["annotate", dataset, "--function", "quicksort", symfs]);
        assert!(String::from_utf8_lossy(&text).contains("4002e0  f100043f  cmp"));
    }
}

#[test]
fn version_2_has_its_label_and_date() {
    let list = run(&["list", DATASETS[1], "--json", "--label", "kept=for ever"]);
    let list: serde_json::Value = serde_json::from_slice(&list).unwrap();
    assert_eq!(list[0]["recorded_at"], "2025-03-01T12:00:00Z");
    assert_eq!(list[0]["instructions"], INSTRUCTIONS);
}

fn is_reported(dataset: &str) {
    let report = String::from_utf8(run(&["report", dataset])).unwrap();
    assert!(
        report
            .replace(',', "")
            .contains(&format!("{INSTRUCTIONS} instructions")),
        "{report}"
    );
}

fn is_exported_in_every_format(dataset: &str) {
    let export = |format| run(&["export", dataset, "--format", format, "-o", "-"]);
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
    let contexts = ["--format=llvm-profgen", "--contexts", "-o-"];
    assert!(run(&[&["export", dataset][..], &contexts].concat()).len() > 100);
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
