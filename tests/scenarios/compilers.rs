//! The profiles for compilers: contexts that are true, and ranges that ran.

use std::collections::BTreeMap;

use crate::support::*;
use etm2parquet_testkit::listing::{Core, Listing};
use etm2parquet_testkit::stacks::{self, Instruction, Library, Options};

const SEEDS: u64 = 4;
const INSTRUCTIONS: usize = 1000;
/// The random program lies below this address, and its library above.
const LIBRARY: u64 = 0x80_0000;
const ELSEWHERE: u64 = 1;

const WHOLE: Options = Options {
    library: Library::Visible,
    throws: false,
    switches: false,
    cuts: true,
    losses: false,
    pauses: false,
};

fn export(output: Output, options: &str) -> Output {
    let output = output.run(&format!("export out -o - {options}"));
    assert_eq!(output.status, Some(0), "{}", output.stderr);
    output
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).unwrap()
}

/// Keeps once each run of calls that repeats at once.
fn folded(calls: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut path = Vec::new();
    for call in calls {
        path.push(call);
        let end = path.len();
        let repeats = |size: &usize| path[end - 2 * size..end - size] == path[end - size..];
        let repeated = (1..=end / 2).find(repeats);
        path.truncate(end - repeated.unwrap_or(0));
    }
    path
}

/// How often each instruction ran, by its address and its context's return addresses.
fn read_samples(text: &str) -> BTreeMap<(u64, Vec<u64>), u64> {
    let (mut counts, mut lines) = (BTreeMap::new(), text.lines().peekable());
    while let Some(count) = lines.next() {
        let frames = std::iter::from_fn(|| lines.next_if(|line| line.starts_with('\t')));
        let mut stack = Vec::from_iter(frames.skip(1).map(hex));
        stack.reverse();
        let words = Vec::from_iter(lines.next().unwrap().split([' ', '/']));
        let [last, target, first] = [1, 2, 8].map(|word| hex(words[word]));
        if first == ELSEWHERE {
            continue;
        } else if target != ELSEWHERE {
            stack.push(target);
        } else if stack.last() == Some(&(last + 4)) {
            stack.pop();
        }
        for address in (first..=last).step_by(4) {
            *counts.entry((address, folded(stack.clone()))).or_default() +=
                count.parse::<u64>().unwrap();
        }
    }
    counts
}

/// The return addresses since the last root, tail call, frame of the library or signal.
fn true_calls(instruction: &Instruction, system_calls: &[u64]) -> Vec<u64> {
    let mut calls = Vec::new();
    for (function, returns_to) in instruction.stack.iter().zip(&instruction.returns) {
        match *returns_to {
            _ if function.starts_with('g') => calls.clear(),
            Some(to) if to < LIBRARY && !system_calls.contains(&(to - 4)) => calls.push(to),
            _ => calls.clear(),
        }
    }
    calls
}

/// Every count must be that of instructions whose true calls end with the context. Calling every
/// context empty would do that too, so they must also hold at least `percent` of the true calls.
fn check(options: Options, percent: usize) {
    let (mut found, mut all) = (0, 0);
    let seeds = std::env::var("ETM2PARQUET_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (scenario, truth) = stacks::run(seed, options, INSTRUCTIONS);
        let arguments = "--format llvm-profgen --contexts --context-depth 1024 --binary random";
        let output = export(scenario.convert(), arguments);
        let system_calls = output.branches("kind from_ip");
        let system_calls = system_calls
            .iter()
            .filter_map(|row| row.strip_prefix("syscall "));
        let system_calls = Vec::from_iter(system_calls.map(hex));

        let mut left = BTreeMap::<u64, Vec<_>>::new();
        for instruction in truth.iter().filter(|it| it.address < LIBRARY) {
            let calls = true_calls(instruction, &system_calls);
            all += folded(calls.clone()).len();
            left.entry(instruction.address).or_default().push(calls);
        }
        let mut counts = Vec::from_iter(read_samples(&output.stdout));
        counts.sort_by_key(|((_, context), _)| std::cmp::Reverse(context.len()));
        for ((address, context), count) in counts {
            let fits = |calls: &Vec<u64>| {
                (0..=calls.len()).any(|cut| folded(calls[cut..].iter().copied()) == context)
            };
            let runs = left.entry(address).or_default();
            let fitting = runs.iter().filter(|calls| fits(calls)).count() as u64;
            assert!(
                count <= fitting,
                "{address:#x} ran {fitting} times under {context:x?}, not {count}, with seed \
                 {seed} and {options:?}: {runs:x?}"
            );
            found += context.len() * count as usize;
        }
    }
    assert!(
        (percent * all..=100 * all).contains(&(100 * found)),
        "{found} of {all} calls: {options:?}"
    );
}

#[test]
fn a_whole_trace_gives_whole_contexts() {
    check(WHOLE, 100);
}

#[test]
fn exceptions_coroutines_and_hidden_code_leave_no_false_context() {
    for library in [Library::Visible, Library::Missing, Library::Filtered] {
        let (throws, switches) = (true, true);
        check(
            Options {
                library,
                throws,
                switches,
                ..WHOLE
            },
            50,
        );
    }
}

#[test]
fn lost_and_paused_trace_leaves_no_false_context() {
    for others in [false, true] {
        for library in [Library::Visible, Library::Missing, Library::Filtered] {
            let (throws, switches, losses, pauses) = (others, others, true, true);
            check(
                Options {
                    library,
                    throws,
                    switches,
                    losses,
                    pauses,
                    cuts: true,
                },
                25,
            );
        }
    }
}

/// `copy` lies at 0x101c.
fn copier() -> Core {
    let text = "_start: bl parse; bl render; svc
        parse: bl copy; ret
        render: bl copy; ret
        copy: nop; again: nop; nop; nop; b.ne again; ret";
    let mut listing = Listing::default();
    let program = listing.binary(Kind::Executable, 0x1000, text);
    assert_eq!(listing.address("copy"), 0x101c);
    Core::new(Scenario::new().library("/bin/app", &program, 0), listing)
}

#[test]
fn no_range_or_context_spans_a_pause() {
    // An interrupt turns trace off after `again`. It comes on at the loop's branch, in a
    // later call from `render`.
    let core = copier().begin("_start").go("parse copy again");
    let core = core.then(|it| it.etm4(|packets| packets.exception(etm4::exception::IRQ, 0x1024)));
    let core = core.begin("again+3").go("again render+1");
    let output = export(core.scenario.convert(), "--format llvm-profgen");
    let ranges = output
        .stdout
        .lines()
        .filter(|line| line.contains('-') && !line.contains('>'));
    assert_eq!(
        Vec::from_iter(ranges),
        [
            "0-0:1", "c-c:1", "1c-2c:1", "20-20:1", "20-2c:1", "2c-2c:1", "30-30:1"
        ]
    );

    let output = export(output, "--format llvm-profgen --contexts");
    let counts = read_samples(&output.stdout);
    let under_parse = |address| counts.get(&(address, vec![0x1004, 0x1010]));
    assert_eq!(
        [0x1020, 0x1024, 0x1028, 0x1030].map(under_parse),
        [Some(&2), Some(&1), Some(&1), None]
    );

    let output = export(output, "--format bolt");
    let in_copy = output.stdout.lines().filter(|line| line.contains(" 102"));
    assert_eq!(
        Vec::from_iter(in_copy),
        [
            "T 100c 101c 102c 1",
            "T 102c 1020 1020 1",
            "T 102c 1020 1030 1",
            "T ffffffffffffffff 102c 102c 1"
        ]
    );
}

#[test]
fn a_context_keeps_its_innermost_calls() {
    let output = copier()
        .begin("_start")
        .go("parse copy again")
        .scenario
        .convert();
    let output = export(output, "--format llvm-profgen --contexts --context-depth 1");
    assert_eq!(read_samples(&output.stdout)[&(0x101c, vec![0x1010])], 1);
}

#[test]
fn contexts_name_the_option_that_left_their_rows_out() {
    for option in [
        "--summary-only",
        "--itrace=c",
        "--itrace=i100i",
        "--itrace=bs1",
        "--cpu=0",
    ] {
        let scenario = copier().begin("_start").go("parse copy again").scenario;
        let output = scenario.options(option).convert();
        let output = output.run("export out -o - --format llvm-profgen --contexts");
        output.assert_failed(1, &[option, "perf.data", "Convert it again"]);
    }
    let output = copier().begin("_start").go("parse").scenario.convert();
    (output.run("export out -o - --format bolt --contexts")).assert_failed(2, &["llvm-profgen"]);
}
