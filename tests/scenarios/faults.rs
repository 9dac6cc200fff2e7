//! The backtrace of a thread that ends in a fault.

use crate::support::*;
use etm2parquet_testkit::listing::{Core, Listing};

const KERNEL_TEXT: u64 = 0xffff_8000_0800_0000;
const PROGRAM: &str = "_start: bl main; nop
    main: nop; bl parse; blr; svc
    parse: b load
    load: nop; ret
    on_signal: svc; ret";
const KERNEL: &str = "vectors: b.ne do_exit; b.ne sleep; eret
    do_exit: ret
    sleep: ret";

/// Each frame's function, `faulted` and `fault_address`. `parse` has left by a tail call.
const BACKTRACE: [&str; 4] = [
    "_start false 0x1004",
    "load true 0x101c",
    "main false 0x1010",
    "parse false NULL",
];

fn machine() -> Core {
    let mut listing = Listing::default();
    let program = listing.binary(Kind::Executable, 0x1000, PROGRAM);
    let kernel = listing.binary(Kind::Executable, KERNEL_TEXT, KERNEL);
    let kernel = kernel.symbol("_text", KERNEL_TEXT, 0);
    let scenario = Scenario::new().library("/bin/app", &program, 0);
    Core::new(scenario.kernel(&kernel, 0).vmlinux(&kernel), listing).begin("_start")
}

fn in_load() -> Core {
    machine().go("main parse load")
}

fn faulted() -> Core {
    in_load().exception(etm4::exception::DATA_FAULT)
}

/// It is the same whether or not each call is followed on its own.
fn backtrace(core: Core) -> Vec<String> {
    let frames = |output: &Output| {
        let mut rows = output.sorted("stacks", "symbol faulted fault_address");
        rows.retain(|row| !row.ends_with(" NULL NULL"));
        rows
    };
    let output = core.scenario.convert();
    let found = frames(&output);
    assert_eq!(
        frames(&output.run("convert perf.data -o out --calls")),
        found
    );
    found
}

#[test]
fn user_trace_that_ends_with_a_fault_has_its_backtrace() {
    assert_eq!(backtrace(faulted()), BACKTRACE);
}

#[test]
fn an_interrupt_or_a_fault_that_the_thread_gets_past_has_none() {
    assert_eq!(backtrace(in_load().interrupt()), NONE);
    assert_eq!(backtrace(faulted().begin("load").go("main+2")), NONE);
    let mended = faulted().handler("vectors").go("load");
    assert_eq!(
        backtrace(mended.interrupt().handler("vectors").go("do_exit")),
        NONE
    );
}

#[test]
fn lost_trace_may_hide_that_the_thread_went_on() {
    let core = faulted().then(|scenario| scenario.etm4(|packets| packets.overflow()));
    assert_eq!(backtrace(core), NONE);
}

#[test]
fn in_the_kernel_it_counts_once_the_thread_exits() {
    let ending_in = |function| backtrace(faulted().handler("vectors").go(function));
    assert_eq!(ending_in("do_exit"), BACKTRACE);
    assert_eq!(ending_in("sleep"), NONE);
}

#[test]
fn a_signal_handler_that_never_returns_does_not_hide_it() {
    assert_eq!(
        backtrace(faulted().begin("on_signal").system_call()),
        BACKTRACE
    );
    let through_the_kernel = faulted().handler("vectors").go("on_signal");
    assert_eq!(backtrace(through_the_kernel.system_call()), BACKTRACE);
    assert_eq!(
        backtrace(in_load().interrupt().begin("on_signal").system_call()),
        NONE
    );
}

#[test]
fn a_call_of_a_null_pointer_has_its_caller() {
    let core = in_load().go("main+2").then(|scenario| {
        let fault = etm4::exception::INSTRUCTION_FAULT;
        scenario
            .branch_to(0)
            .etm4(|packets| packets.exception(fault, 0))
    });
    assert_eq!(
        backtrace(core),
        ["NULL true NULL", "_start false 0x1004", "main false 0x1014"]
    );
}

#[test]
fn a_report_has_it_for_the_chosen_threads() {
    let other = Thread { pid: PID, tid: 101 };
    let core = faulted().then(|scenario| scenario.fork(other).thread(other));
    let output = core.begin("main").go("parse").scenario.convert();
    let output = output.run("report out --json");
    let json: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    let rows = json["tables"]["faults"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(rows.map(|row| format!("{} {}", row["tid"], row["function"]))),
        [
            r#"100 "load""#,
            r#"100 "parse""#,
            r#"100 "main+0x8""#,
            r#"100 "_start+0x4""#
        ]
    );
    let output = output.run("report out --tid 101");
    assert!(output.stdout.contains("Hot functions") && !output.stdout.contains("ault"));
}
