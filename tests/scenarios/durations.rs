//! `--durations`, and the clocks of `calls`. Each expected amount is worked out from the listing.

use crate::support::*;
use etm2parquet_testkit::listing::{Core, Listing};

const PROGRAM: &str = "
    _start: bl short; bl long; svc; bl short; bl long; nop
    short: ret
    long: nop; nop; b.ne long; nop; nop; ret
    caller: blr; bl short; nop";

fn machine(unit: Unit) -> Core {
    let mut listing = Listing::default();
    let program = listing.binary(Kind::Executable, 0x1000, PROGRAM.trim());
    let library = listing.binary(Kind::Shared, 0x80_0000, "hidden: nop; ret");
    let scenario = Scenario::on([unit]).library("/bin/app", &program, 0);
    let scenario = scenario.map("/lib/missing.so", &library, 0);
    Core::new(scenario.options("--durations"), listing)
}

fn counting_cycles() -> Unit {
    Unit {
        cycle_counts: true,
        ..etm4_unit(0)
    }
}

trait Clocks {
    fn at(self, ticks: u64) -> Self;
    fn after(self, cycles: u32) -> Self;
}

impl Clocks for Core {
    fn at(self, ticks: u64) -> Self {
        self.then(|scenario| scenario.timestamp(ticks))
    }

    fn after(self, cycles: u32) -> Self {
        self.then(|scenario| scenario.etm4(|packets| packets.cycles(cycles)))
    }
}

fn stacks(core: Core, columns: &str) -> Vec<String> {
    let output = core.scenario.convert();
    output.sorted("stacks", &format!("symbol {columns}"))
}

/// Ten instructions: 3 of `_start`, 1 of `short` and 6 of `long`.
fn up_to_the_system_call(core: Core) -> Core {
    core.go("short _start+1 long _start+2").system_call()
}

#[test]
fn a_span_is_shared_by_instructions() {
    let core =
        machine(timestamped(0)).then(|it| it.setup(|it| it.clock = Some(Clock::ticking_every(40))));
    let core = up_to_the_system_call(core.begin("_start").at(1000)).at(1100);
    let core = core.then(|scenario| scenario.at(90_000));
    assert_eq!(
        stacks(
            core,
            "ticks total_ticks nanoseconds total_nanoseconds cycles total_cycles"
        ),
        [
            "_start 30 100 1200 4000 NULL NULL",
            "long 60 60 2400 2400 NULL NULL",
            "short 10 10 400 400 NULL NULL"
        ]
    );
}

#[test]
fn shares_that_are_not_whole_keep_their_sum() {
    for ticks in [1, 2, 7, 999] {
        let core = machine(timestamped(0)).begin("_start").at(1000);
        let output = up_to_the_system_call(core)
            .at(1000 + ticks)
            .scenario
            .convert();
        let shares = output.table("stacks", "ticks");
        let sum: u64 = shares.iter().map(|it| it.parse::<u64>().unwrap()).sum();
        assert_eq!(sum, ticks);
    }
}

#[test]
fn a_timestamp_after_an_untaken_branch_divides_its_row() {
    let core = machine(timestamped(0))
        .begin("_start+1")
        .at(1000)
        .go("long");
    // The first span has the call and three instructions of `long`, the second three and the `svc`.
    let scenario = core.scenario.atoms("N").timestamp(1400).branch_to(0x1008);
    let scenario = scenario.etm4(|packets| packets.exception(etm4::exception::CALL, 0x100c));
    assert_eq!(
        (scenario.timestamp(1440).convert()).sorted("stacks", "symbol ticks"),
        ["_start 110", "long 330"]
    );
}

#[test]
fn time_with_trace_off_belongs_to_no_function() {
    let core = up_to_the_system_call(machine(timestamped(0)).begin("_start").at(1000));
    // The second timestamp is from the handler, which is not traced.
    let core = core.at(1100).at(3000).begin("_start+3").at(5000);
    assert_eq!(
        stacks(core.go("short _start+4").at(5008), "ticks"),
        ["_start 34", "long 60", "short 14"]
    );
}

#[test]
fn a_span_that_lacks_a_timestamp_at_either_end_has_no_time() {
    let stopped = || {
        let core = machine(timestamped(0)).begin("_start").at(1000);
        core.go("short _start+1")
            .at(1020)
            .go("long _start+2")
            .system_call()
    };
    let restarts = |scenario: Scenario| scenario.etm4(|packets| packets.trace_info());
    for (case, core) in [
        ("the end of the trace", stopped()),
        ("a later start", stopped().begin("_start+3").at(5000)),
        ("no start", stopped().begin("_start+3").go("short").at(5000)),
        (
            "a switch",
            stopped()
                .then(restarts)
                .at(5000)
                .begin("_start+3")
                .go("short"),
        ),
    ] {
        assert_eq!(
            stacks(core, "ticks"),
            ["_start 10", "long 0", "short 10"],
            "{case}"
        );
    }
}

#[test]
fn time_in_a_gap_belongs_to_no_function() {
    let core = machine(timestamped(0)).begin("caller").at(1000);
    let core = core.go("hidden").at(1010).go("caller+1").at(2000);
    assert_eq!(
        stacks(core.go("short caller+2").at(2002), "ticks"),
        ["NULL 0", "caller 11", "short 1"]
    );
}

#[test]
fn a_clock_that_goes_back_or_leaps_adds_nothing() {
    let core = machine(timestamped(0)).begin("_start").at(1000);
    let core = core.go("short").at(900).go("_start+1").at(905);
    assert_eq!(
        stacks(core.go("long _start+2").at(1 << 60), "ticks"),
        ["_start 0", "long 0", "short 5"]
    );
}

#[test]
fn threads_share_a_span_and_a_filter_drops_only_its_own_share() {
    let threads = |options: &str| {
        let second = Thread { pid: PID, tid: 101 };
        let scenario = loop_on([timestamped(0)]).fork(second).options(options);
        let scenario = scenario.trace_on(0x1000).timestamp(1000).atoms("E N E");
        let scenario = scenario.thread(second).enter(0, 0x1000).atoms("N E");
        (scenario.timestamp(2000).convert()).sorted("stacks", "tid instructions ticks")
    };
    assert_eq!(threads("--durations"), ["100 6 600", "101 4 400"]);
    assert_eq!(threads("--durations --tid 101"), ["101 4 400"]);
}

#[test]
fn what_the_trace_or_the_options_lack_is_null() {
    let columns = |unit, options: &str| {
        let scenario = loop_on([unit]).options(options).trace_on(0x1000);
        let output = scenario
            .timestamp(1000)
            .atoms("E N E")
            .timestamp(1060)
            .convert();
        output.table("stacks", "nanoseconds ticks cycles")
    };
    let old_core = Unit {
        virtual_time: false,
        ..timestamped(0)
    };
    assert_eq!(columns(timestamped(0), ""), ["NULL NULL NULL"]);
    assert_eq!(columns(old_core, "--durations"), ["NULL 60 NULL"]);
    assert_eq!(columns(old_core, "--durations --itrace=bT"), ["60 60 NULL"]);
    assert_eq!(
        columns(timestamped(0), "--durations --itrace=bZ"),
        ["NULL NULL NULL"]
    );
    assert_eq!(
        columns(timestamped(0), "--durations --summary-only --calls"),
        ["60 60 NULL"]
    );
}

#[test]
fn a_cycle_count_is_shared_among_the_instructions_since_the_last() {
    let core = machine(counting_cycles()).begin("_start");
    let core = core
        .go("short _start+1")
        .after(20)
        .go("long _start+2")
        .after(700);
    assert_eq!(
        stacks(core, "cycles total_cycles ticks"),
        [
            "_start 110 720 NULL",
            "long 600 600 NULL",
            "short 10 10 NULL"
        ]
    );
}

#[test]
fn etmv4s_count_at_the_first_branch_is_of_the_time_that_trace_was_off() {
    let core = machine(counting_cycles())
        .begin("_start")
        .go("short")
        .after(900);
    assert_eq!(
        stacks(core.go("_start+1").after(8), "cycles"),
        ["_start 0", "short 8"]
    );
}

#[test]
fn ptms_counts_come_before_their_atoms_and_leave_out_the_time_that_trace_was_off() {
    let unit = Unit {
        cycle_counts: true,
        ..Unit::new(Protocol::Ptm, 0)
    };
    let output = Scenario::on([unit])
        .function("ping", 0x1000, [a32::NOP, a32::b(0x1008)])
        .function("pong", 0x1008, [a32::b(0x1000)])
        .options("--durations")
        .trace_on(0x1000)
        .etm3(|it| it.cycles(3).atom(true).cycles(50).atom(true).cycles(9000))
        .trace_on(0x1000)
        .etm3(|it| it.cycles(4).atom(true))
        .convert();
    assert_eq!(
        output.sorted("stacks", "symbol cycles"),
        ["ping 7", "pong 50"]
    );
}

#[test]
fn a_timestamp_between_a_count_and_its_atom_stays_before_that_atom() {
    for protocol in [Protocol::Ptm, Protocol::Etm3] {
        let unit = Unit {
            cycle_counts: true,
            timestamps: true,
            ..Unit::new(protocol, 0)
        };
        let output = Scenario::on([unit])
            .function("ping", 0x1000, [a32::b(0x1004)])
            .function("pong", 0x1004, [a32::b(0x1000)])
            .options("--durations")
            .trace_on(0x1000)
            .etm3(|it| it.timestamp(1000).cycles(3).atom(true))
            .etm3(|it| it.cycles(40).timestamp(1100).cycles(5).atom(true))
            .etm3(|it| it.timestamp(1108))
            .convert();
        let ticks = output.sorted("stacks", "symbol ticks");
        assert_eq!(ticks, ["ping 100", "pong 8"], "{protocol:?}");
    }
}

#[test]
fn cycles_after_the_last_instruction_go_to_no_function_though_a_timestamp_follows_them() {
    let unit = Unit {
        cycle_counts: true,
        timestamps: true,
        ..Unit::new(Protocol::Etm3, 0)
    };
    let output = Scenario::on([unit])
        .function("ping", 0x1000, [a32::b(0x1004)])
        .function("pong", 0x1004, [a32::b(0x1000)])
        .options("--durations")
        .trace_on(0x1000)
        .etm3(|it| it.cycles(3).atom(true).cycles(5).atom(true))
        .etm3(|it| it.cycles(40).timestamp(1000))
        .trace_on(0x1000)
        .etm3(|it| it.cycles(4).atom(true))
        .convert();
    // Each atom comes with one cycle of its own.
    assert_eq!(
        output.sorted("stacks", "symbol cycles"),
        ["ping 9", "pong 6"]
    );
}

#[test]
fn a_call_has_the_ticks_of_its_ends_and_the_cycles_of_its_rows() {
    let unit = Unit {
        cycle_counts: true,
        virtual_time: false,
        ..timestamped(0)
    };
    let core = machine(unit).then(|scenario| scenario.options("--calls"));
    let core = core.begin("short").go("_start+1").at(1000).after(5);
    let core = core.go("long").at(1010).after(6).go("long").after(70);
    let core = core
        .go("_start+2")
        .at(1050)
        .after(800)
        .system_call()
        .at(1060);
    let columns = "symbol start_ticks end_ticks start_time cycles entry_seen exit_seen complete";
    assert_eq!(
        core.scenario.convert().sorted("calls", columns),
        [
            "_start 1000 1060 NULL 876 false false false",
            "long 1010 1050 NULL 870 true true true",
            "short 1000 1000 NULL 5 false true false"
        ]
    );
}
