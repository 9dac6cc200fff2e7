//! When a row ran, and who ran it.

use crate::support::*;

/// The loop's first two rows come before tick 1000 and its last before 2000; the AUX record is later.
fn timed_loop(unit: Unit) -> Scenario {
    loop_on([unit])
        .trace_on(0x1000)
        .atoms("E")
        .timestamp(1000)
        .atoms("N E")
        .timestamp(2000)
        .at(90_000)
}

const BY_TRACE: [&str; 3] = ["1000 1000", "1000 1000", "2000 2000"];

#[test]
fn a_row_has_the_next_timestamp_and_none_is_dropped_before_the_first() {
    let output = timed_loop(timestamped(0)).convert();
    assert_eq!(output.flow(), LOOP);
    assert_eq!(output.branches("ticks time"), BY_TRACE);
    assert_eq!(output.table("recordings", "time_source"), ["trace"]);
}

#[test]
fn rows_after_a_fragments_last_timestamp_have_that_one() {
    let output = loop_on([timestamped(0)])
        .trace_on(0x1000)
        .timestamp(1000)
        .atoms("E N E")
        .convert();
    assert_eq!(output.branches("ticks"), ["1000"; 3]);
}

#[test]
fn ticks_are_converted_in_128_bits() {
    let clock = Clock {
        shift: 24,
        multiplier: 40 << 24,
        zero: 7,
        wrap: None,
    };
    let scenario = loop_on([timestamped(0)]).setup(|setup| setup.clock = Some(clock));
    let output = scenario
        .run_loop()
        .timestamp(1 << 50)
        .at(41 << 50)
        .convert();
    assert_eq!(output.runs("time"), [((40_u64 << 50) + 7).to_string()]);
}

#[test]
fn a_short_counter_is_extended_from_its_start() {
    let clock = Clock {
        wrap: Some((0xff00, 0xffff)),
        ..Clock::ticking_every(1)
    };
    let output = timed_loop(timestamped(0))
        .setup(|setup| setup.clock = Some(clock))
        .convert();
    assert_eq!(output.runs("ticks time"), ["1000 66536", "2000 67536"]);
}

#[test]
fn another_counters_ticks_leave_the_time_to_the_record() {
    let output = timed_loop(Unit {
        virtual_time: false,
        ..timestamped(0)
    })
    .convert();
    assert_eq!(output.runs("ticks time"), ["1000 90000", "2000 90000"]);
    assert_eq!(output.table("recordings", "time_source"), ["aux_record"]);
}

#[test]
fn the_letter_t_trusts_any_counter() {
    let scenario = timed_loop(Unit {
        virtual_time: false,
        ..timestamped(0)
    });
    assert_eq!(
        scenario
            .options("--itrace=bT")
            .convert()
            .branches("ticks time"),
        BY_TRACE
    );
}

#[test]
fn the_letter_z_ignores_timestamps() {
    let output = timed_loop(timestamped(0)).options("--itrace=Zb").convert();
    assert_eq!(output.branches("time"), ["90000"; 3]);
}

#[test]
fn each_fragment_has_the_time_of_its_own_record() {
    let output = loop_program()
        .run_loop()
        .at(5000)
        .end_fragment()
        .run_loop()
        .at(8000)
        .convert();
    assert_eq!(output.runs("ticks time"), ["NULL 5000", "NULL 8000"]);
}

#[test]
fn zero_timestamps_count_as_none() {
    let scenario = loop_on([timestamped(0)])
        .trace_on(0x1000)
        .timestamp(0)
        .atoms("E N E");
    let output = scenario.timestamp(0).at(5000).convert();
    assert_eq!(output.flow(), LOOP);
    assert_eq!(output.runs("ticks time"), ["NULL 5000"]);
    assert_eq!(output.table("recordings", "time_source"), ["aux_record"]);
}

#[test]
fn the_registers_and_not_the_event_say_whether_there_are_timestamps() {
    let output = timed_loop(timestamped(0))
        .setup(|setup| setup.config = Some(1 << 14 | 1 << 4))
        .convert();
    assert_eq!(output.branches("ticks time"), BY_TRACE);
}

#[test]
fn a_per_thread_recording_may_have_timestamps() {
    let output = timed_loop(timestamped(0))
        .setup(|setup| setup.per_thread = true)
        .convert();
    assert_eq!(output.flow(), LOOP);
    assert_eq!(output.branches("ticks time"), BY_TRACE);
}

#[test]
fn time_is_null_where_nothing_has_one() {
    let scenario = loop_program().setup(|setup| (setup.per_thread, setup.timed) = (true, false));
    let output = scenario.run_loop().convert();
    assert_eq!(output.branches("time"), ["NULL"; 3]);
    assert_eq!(output.table("recordings", "time_source"), ["none"]);
}

#[test]
fn time_never_decreases_in_a_stream() {
    let scenario = loop_on([timestamped(0)]).run_loop().timestamp(3000);
    assert_eq!(
        scenario
            .run_loop()
            .timestamp(2000)
            .convert()
            .runs("ticks time"),
        ["3000 3000", "2000 3000"]
    );
}

#[test]
fn a_row_belongs_to_the_thread_that_ran_its_source() {
    let second = Thread { pid: PID, tid: 101 };
    let output = loop_on([timestamped(0)])
        .fork(second)
        .trace_on(0x1000)
        .timestamp(1000)
        .atoms("E N E")
        .thread(second)
        .enter(0, 0x1000)
        .atoms("N E")
        .timestamp(2000)
        .convert();
    let rows = [
        "100 NULL 0x1000",
        "100 0x1008 0x1004",
        "100 0x100c 0x1000",
        "101 0x100c NULL",
    ];
    assert_eq!(output.branches("tid from_ip to_ip"), rows);
    assert_eq!(
        output.sorted("threads", "tid instructions"),
        ["100 6", "101 4"]
    );
}

#[test]
fn thousands_of_branches_may_pass_between_timestamps() {
    let scenario = loop_on([timestamped(0)])
        .trace_on(0x1000)
        .timestamp(1000)
        .atoms(&"E".repeat(5000));
    let output = scenario.atoms("N E").timestamp(2000).convert();
    assert_eq!(
        output.branches("flags"),
        [vec!["0x101"], vec!["0x9"; 5000], vec!["0x205"]].concat()
    );
    assert_eq!(output.branches("ticks")[1..], ["2000"; 5001]);
}

/// Four runs of the loop in one fragment, 1,000 ticks apart, on a unit that counts its own clock.
fn four_runs_with_foreign_ticks() -> Scenario {
    let unit = Unit {
        virtual_time: false,
        ..timestamped(0)
    };
    (1..=4).fold(loop_on([unit]), |scenario, run| {
        scenario.run_loop().timestamp(1000 * run)
    })
}

#[test]
fn shares_are_cut_by_ticks_where_time_is_only_the_fragments() {
    let ticks = |share: &str| {
        let scenario = four_runs_with_foreign_ticks().options(&format!("--time {share}"));
        scenario.convert().runs("ticks")
    };
    assert_eq!(ticks("50%/1"), ["1000", "2000"]);
    assert_eq!(ticks("50%/2"), ["3000", "4000"]);
    assert_eq!(ticks("25%-50%"), ["2000"]);
}

#[test]
fn each_command_says_when_time_is_only_the_fragments() {
    for command in [
        "convert perf.data -o out",
        "info perf.data",
        "script perf.data",
    ] {
        let says = |scenario: Scenario| {
            let output = scenario.files().run(command);
            (output.stdout + &output.stderr).contains("only that of its fragment")
        };
        assert!(says(four_runs_with_foreign_ticks()), "{command}");
        assert!(!says(timed_loop(timestamped(0))), "{command}");
    }
}
