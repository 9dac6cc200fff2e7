//! `--symfs` more than once, and `--binaries`.

use crate::support::*;

fn library(name: &str, address: u64) -> Elf {
    Elf::aarch64(Kind::Shared).function(name, address, [NOP, RET])
}

/// Runs `/lib/a.so` and then `/lib/b.so`, and gives the functions that returned.
fn returns(supply: impl FnOnce(Scenario, &Elf, &Elf) -> Scenario) -> Vec<String> {
    let (a, b) = (library("a", 0x1000), library("b", 0x9000));
    let scenario = Scenario::new()
        .map("/lib/a.so", &a, 0)
        .map("/lib/b.so", &b, 0);
    let scenario = supply(scenario, &a, &b).trace_on(0x1000).atoms("E");
    let output = scenario
        .end_fragment()
        .trace_on(0x9000)
        .atoms("E")
        .convert();
    let rows = output.branches("kind from_symbol");
    let names = rows.iter().filter_map(|row| row.strip_prefix("return "));
    names.map(str::to_owned).collect()
}

#[test]
fn each_symfs_is_searched_and_another_build_in_an_earlier_one_is_passed_over() {
    let found = returns(|scenario, a, b| {
        (scenario
            .install("/lib/a.so", a)
            .install("/lib/b.so", &library("stale", 0x9000)))
        .file("container/lib/b.so", b.to_bytes())
        .options("--symfs container")
    });
    assert_eq!(found, ["a", "b"]);
}

#[test]
fn binaries_are_matched_by_build_id_whatever_their_names() {
    let found = returns(|scenario, a, b| {
        (scenario.file("build/a.so", library("stale", 0x1000).to_bytes()))
            .file("build/notes.txt", "not a binary")
            .file("build/cut.so", &a.to_bytes()[..20])
            .file("build/deep/er/liba.so.1.2", a.to_bytes())
            .file("renamed", b.to_bytes())
            .options("--binaries build --binaries renamed")
    });
    assert_eq!(found, ["a", "b"]);
}

#[test]
fn a_file_of_the_right_name_and_another_build_is_not_matched() {
    let found = returns(|scenario, a, _| {
        (scenario.file("build/a.so", a.to_bytes()))
            .file("build/b.so", library("stale", 0x9000).to_bytes())
            .options("--binaries build")
    });
    assert_eq!(found, ["a"]);
}

#[test]
fn info_says_whether_each_binary_has_symbols_and_lines() {
    let stripped = Elf::aarch64(Kind::Shared).code(0x9000, [RET]);
    let files = loop_program()
        .library("/lib/a.so", &stripped, 0)
        .run_loop()
        .files();
    let output = files.run("info perf.data --symfs symfs");
    let line = |dso| {
        output
            .stdout
            .lines()
            .find(|line| line.contains(dso))
            .unwrap()
    };
    assert!(
        line("/bin/program").ends_with("  symbols, no lines"),
        "{}",
        output.stdout
    );
    assert!(
        line("/lib/a.so").ends_with("  no symbols, no lines"),
        "{}",
        output.stdout
    );
}

#[test]
fn vmlinux_is_not_advised_where_it_was_given() {
    const TEXT: u64 = 0xffff_8000_0800_0000;
    let kernel = |name| Elf::aarch64(Kind::Executable).function(name, TEXT, [RET]);
    let scenario = Scenario::new()
        .kernel(&kernel("ran"), 0)
        .vmlinux(&kernel("other"));
    let output = scenario
        .el(1)
        .trace_on(TEXT)
        .atoms("E")
        .convert()
        .run("report out");
    let detail = &output.gaps("detail")[0];
    assert!(detail.starts_with("vmlinux is another build"), "{detail}");
    assert!(
        output.stdout.contains("vmlinux is another build"),
        "{}",
        output.stdout
    );
    assert!(!output.stdout.contains("--vmlinux"), "{}", output.stdout);
    let summary = output.run("convert perf.data -o again").stdout;
    assert!(
        summary.contains("vmlinux is another build") && !summary.contains("--vmlinux"),
        "{summary}"
    );
}
