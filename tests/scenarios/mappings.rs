//! Code that is replaced while a fragment runs.

use crate::support::*;

const OTHER_THREAD: Thread = Thread { pid: PID, tid: 101 };

fn library(name: &str) -> Elf {
    Elf::aarch64(Kind::Executable).function(name, 0x9000, loop_code(0x9000))
}

/// `mapper` replaces a library at 2000 ns. The main thread has one stay in it, which ends at `end`.
fn replaced_by(mapper: Thread, end: u64) -> Output {
    let scenario =
        loop_on([timestamped(0)])
            .fork(OTHER_THREAD)
            .library("/lib/old", &library("old"), 0);
    let scenario = scenario.trace_on(0x9000).atoms("E").timestamp(end);
    let scenario = scenario
        .thread(mapper)
        .at(2000)
        .library("/lib/new", &library("new"), 0);
    scenario.thread(Thread::main(PID)).at(5000).convert()
}

#[test]
fn a_thread_cannot_replace_code_while_it_runs_user_code() {
    for (end, ran) in [(1000, "old"), (3000, "new")] {
        let output = replaced_by(Thread::main(PID), end);
        assert_eq!(output.runs("to_symbol"), [ran]);
        assert_eq!(output.gaps("reason"), NONE);
    }
}

#[test]
fn another_thread_can_have_replaced_it_at_any_time() {
    let output = replaced_by(OTHER_THREAD, 3000);
    assert_eq!(output.flow(), NONE);
    assert_eq!(output.gaps("reason"), ["ambiguous_mapping"]);
}

#[test]
fn an_indirect_branch_with_no_target_before_a_change_of_process_is_a_gap() {
    let scenario = loop_program().trace_on(0x100c).atoms("E");
    let output = scenario
        .thread(Thread::main(999))
        .context()
        .atoms("E")
        .convert();
    assert_eq!(output.gaps("reason ip"), ["wrong_binary 0x100c"]);
}
