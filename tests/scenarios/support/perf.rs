//! Compares scenarios with perf 6.12.
//!
//! One ignored test runs all the others again with `COMPARE` set, and each `like_perf` then
//! checks its scenario against perf.

use super::Output;
use std::collections::BTreeMap;
use std::env;
use std::process::Command;

const COMPARE: &str = "ETM2PARQUET_COMPARE_WITH";
const AGREED: &str = "perf agrees";
const TRACE_END: u64 = 0x200;

/// Source, target and flags, by CPU.
type Branches = BTreeMap<String, Vec<[u64; 3]>>;

#[test]
#[ignore = "needs perf 6.12 in ETM2PARQUET_PERF"]
fn perf_agrees_on_every_scenario_that_it_can_read() {
    let perf = env::var("ETM2PARQUET_PERF").expect("ETM2PARQUET_PERF");
    let mut tests = Command::new(env::current_exe().unwrap());
    let output = tests
        .env(COMPARE, perf)
        .arg("--show-output")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "{}",
        &report[report.find("failures:").unwrap_or(0)..]
    );
    assert!(report.contains(AGREED), "no scenario was compared");
}

pub fn compare_if_asked(output: &Output) {
    let Ok(perf) = env::var(COMPARE) else { return };
    if let Some(itrace) = output
        .options
        .iter()
        .find(|option| option.starts_with("--itrace=i"))
    {
        let samples = script(&perf, output, itrace, "period,ip");
        let samples: Vec<_> = samples.iter().map(|line| line.join(" 0x")).collect();
        assert_eq!(
            output.table("instructions", "period ip"),
            samples,
            "ours, then perf's"
        );
    } else {
        let (ours, theirs) = (our_branches(output), perf_branches(&perf, output));
        assert!(ours == theirs, "ours: {ours:x?}\nperf: {theirs:x?}");
    }
    println!("{AGREED}");
}

fn script(perf: &str, output: &Output, itrace: &str, fields: &str) -> Vec<Vec<String>> {
    let mut command = Command::new(perf);
    command
        .current_dir(output.folder())
        .args(["--buildid-dir", "debug", "script", itrace]);
    command.args(["-i", "perf.data", "-F", fields]);
    // perf looks for vmlinux under --symfs as well, so the root stands in for both.
    let root = output.folder().join("symfs");
    if std::fs::copy(output.folder().join("vmlinux"), root.join("vmlinux")).is_ok() {
        command.args(["--vmlinux", "vmlinux"]);
    }
    let result = command.arg("--symfs").arg(root).output().expect("perf");
    assert!(
        result.status.success(),
        "{}",
        String::from_utf8_lossy(&result.stderr)
    );
    let words = |line: &str| line.split_whitespace().map(String::from).collect();
    String::from_utf8_lossy(&result.stdout)
        .lines()
        .map(words)
        .collect()
}

fn number(text: &str) -> u64 {
    if text == "NULL" {
        0
    } else {
        u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
    }
}

/// Our rows as perf has them: no target where trace ends, and no closing row.
fn our_branches(output: &Output) -> Branches {
    let mut branches = Branches::new();
    for line in output.branches("cpu from_ip to_ip flags") {
        let words: Vec<_> = line.split(' ').collect();
        let [from, to, flags] = [1, 2, 3].map(|column| number(words[column]));
        let to = if flags & TRACE_END == 0 { to } else { 0 };
        branches
            .entry(format!("[{:0>3}]", words[0]))
            .or_default()
            .push([from, to, flags]);
    }
    branches.values_mut().for_each(|rows| _ = rows.pop());
    branches
}

fn perf_branches(perf: &str, output: &Output) -> Branches {
    let mut branches = Branches::new();
    for line in script(perf, output, "--itrace=b", "cpu,flags,ip,addr") {
        let [cpu, names @ .., from, _, to] = &line[..] else {
            panic!("perf printed {line:?}")
        };
        let flags = names.iter().fold(0, |flags, name| flags | flag_bits(name));
        branches
            .entry(cpu.clone())
            .or_default()
            .push([number(from), number(to), flags]);
    }
    branches
}

fn flag_bits(name: &str) -> u64 {
    match name {
        "jmp" | "tr" => 0x1,
        "call" => 0x3,
        "return" => 0x5,
        "jcc" => 0x9,
        "syscall" => 0x13,
        "sysret" => 0x15,
        "hw" => 0x20,
        "int" => 0x43,
        "iret" => 0x45,
        "strt" => 0x100,
        "end" => TRACE_END,
        _ => panic!("perf printed the flag {name}"),
    }
}
