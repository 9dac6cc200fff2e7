//! Threads where the trace has no IDs, as in a container.

use crate::support::*;

const OTHER_PROCESS: Thread = Thread { pid: 200, tid: 200 };
const OTHER_THREAD: Thread = Thread { pid: PID, tid: 101 };
const TRCCONFIGR_CONTEXT_ID: u32 = 1 << 6;

/// The header promises context IDs, and the packets have none.
fn unit(cpu: u32, timestamps: bool) -> Unit {
    Unit {
        thread_id: ThreadId::Untraced,
        other_options: TRCCONFIGR_CONTEXT_ID,
        timestamps,
        ..etm4_unit(cpu)
    }
}

fn switch(scenario: Scenario, time: u64, to: Thread) -> Scenario {
    let scenario = scenario.at(time).record(Record::Switch { out: true });
    scenario.thread(to).record(Record::Switch { out: false })
}

/// One round of the loop at `address`, ended by an interrupt at `time`.
fn stay(scenario: Scenario, address: u64, time: Option<u64>) -> Scenario {
    let scenario = scenario.trace_on(address).atoms("E");
    let scenario = scenario.etm4(|packets| packets.exception(etm4::exception::IRQ, address + 8));
    time.into_iter().fold(scenario, Scenario::timestamp)
}

/// The main thread, then `other`, then the main thread again, in one fragment.
fn three_stays(other: Thread, timestamps: bool) -> Output {
    let time = |time| timestamps.then_some(time);
    let scenario = stay(
        loop_on([unit(0, timestamps)]).fork(other),
        0x1000,
        time(1000),
    );
    let scenario = stay(switch(scenario, 2000, other), 0x1000, time(3000));
    stay(
        switch(scenario, 4000, Thread::main(PID)),
        0x1000,
        time(5000),
    )
    .convert()
}

#[test]
fn switches_and_timestamps_name_the_thread() {
    for other in [OTHER_THREAD, OTHER_PROCESS] {
        let output = three_stays(other, true);
        let other = format!("{} {}", other.pid, other.tid);
        assert_eq!(output.runs("pid tid"), ["100 100", &other, "100 100"]);
        assert_eq!(output.gaps("reason"), NONE);
    }
}

#[test]
fn without_timestamps_threads_of_one_process_have_no_tid() {
    let output = three_stays(OTHER_THREAD, false);
    assert_eq!(output.runs("pid tid"), ["100 NULL"]);
    assert_eq!(output.table("recordings", "instructions gaps"), ["12 0"]);
}

#[test]
fn without_timestamps_processes_that_share_an_address_make_a_gap() {
    let output = three_stays(OTHER_PROCESS, false);
    assert_eq!(output.flow(), NONE);
    assert_eq!(output.gaps("reason tid"), ["unknown_thread NULL"; 3]);
}

#[test]
fn an_address_that_one_process_maps_names_it() {
    let library = Elf::aarch64(Kind::Executable).function("own", 0x9000, loop_code(0x9000));
    let scenario = loop_on([unit(0, false)])
        .thread(OTHER_PROCESS)
        .record(Record::exec("other"));
    let scenario = scenario
        .library("/bin/other", &library, 0)
        .thread(Thread::main(PID));
    let scenario = switch(stay(scenario, 0x1000, None), 2000, OTHER_PROCESS);
    let output = stay(scenario, 0x9000, None).convert();
    assert_eq!(output.runs("tid comm"), ["100 program", "200 other"]);
}

#[test]
fn each_cpu_of_a_shared_sink_has_its_own_thread() {
    let units = [0, 1].map(|cpu| unit(cpu, false));
    let mut frames = Formatter::default();
    for unit in units {
        frames.push(unit.trace_id, &loop_packets(unit, 1));
    }
    let scenario = loop_on(units)
        .hardware_ids()
        .fork(OTHER_PROCESS)
        .record(Record::TraceStart);
    let scenario = scenario
        .cpu(1)
        .thread(OTHER_PROCESS)
        .record(Record::TraceStart);
    let output = scenario
        .custom(move |file, stamp| file.saved(stamp, &frames.finish(), 0))
        .convert();
    assert_eq!(output.runs("cpu tid"), ["0 100", "1 200"]);
}

#[test]
fn kernel_code_changes_thread_at_the_timestamp_after_a_switch() {
    const TEXT: u64 = 0xffff_8000_0800_0000;
    let vmlinux = Elf::aarch64(Kind::Executable).function("idle", TEXT, loop_code(TEXT));
    let vmlinux = vmlinux.symbol("_text", TEXT, 0);
    let scenario = Scenario::on([unit(0, true)])
        .fork(OTHER_THREAD)
        .kernel(&vmlinux, 0)
        .vmlinux(&vmlinux);
    let scenario = scenario.el(1).trace_on(TEXT).atoms("E").timestamp(1000);
    let scenario = switch(scenario, 2000, OTHER_THREAD).timestamp(3000);
    let output = scenario.atoms("E").timestamp(4000).convert();
    assert_eq!(output.branches("tid"), ["100", "100", "101"]);
}
