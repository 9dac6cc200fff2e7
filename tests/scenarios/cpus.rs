//! Which CPU and which thread a piece of trace belongs to.

use crate::support::*;

fn per_thread(units: impl IntoIterator<Item = Unit>) -> Scenario {
    let untraced = units.into_iter().map(|unit| Unit {
        thread_id: ThreadId::Untraced,
        ..unit
    });
    loop_on(untraced).setup(|setup| (setup.per_thread, setup.timed) = (true, false))
}

#[test]
fn an_untaken_branch_makes_no_row_but_is_counted() {
    let output = loop_program().run_loop().convert().like_perf();
    assert_eq!(output.flow(), LOOP);
    assert_eq!(
        output.branches("seq flags opcode"),
        ["0 0x101 NULL", "1 0x9 0x54ffffe1", "2 0x205 0xd65f03c0"]
    );
    assert_eq!(
        output.runs("cpu pid tid comm el kernel guest isa"),
        ["0 100 100 program 0 false false A64"]
    );
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn rows_have_the_cpu_number_and_not_the_buffer_index() {
    let output = loop_on([2, 3].map(etm4_unit))
        .cpu(3)
        .run_loop()
        .cpu(2)
        .run_loop()
        .convert();
    assert_eq!(output.runs("stream cpu"), ["0 2", "1 3"]);
    assert_eq!(output.flow(), LOOP.repeat(2));
}

#[test]
fn a_sparse_cpu_list_finds_each_block_by_number() {
    let units = [
        etm4_unit(1),
        Unit {
            thread_id: ThreadId::Vmid,
            ..etm4_unit(5)
        },
    ];
    let output = loop_on(units).run_loop().cpu(5).run_loop().convert();
    assert_eq!(output.runs("cpu tid"), ["1 100", "5 100"]);
    assert_eq!(
        output.table("streams", "cpu trace_id configuration"),
        ["1 18 65", "5 26 32897"]
    );
}

#[test]
fn two_sinks_may_use_the_same_trace_ids() {
    let unit = |cpu| Unit {
        sink: Some(cpu / 64),
        trace_id: 1 + (cpu % 64) as u8,
        ..etm4_unit(cpu)
    };
    let mut scenario = loop_on((0..128).map(unit)).hardware_ids();
    for first in [0, 64] {
        let mut frames = Formatter::default();
        for cpu in first..first + 64 {
            frames.push(unit(cpu).trace_id, &loop_packets(unit(cpu), cpu as usize));
        }
        scenario = scenario
            .cpu(first)
            .custom(move |file, stamp| file.saved(stamp, &frames.finish(), 0));
    }
    let expected: Vec<_> = (0..128)
        .map(|cpu| format!("{cpu} {}", 4 + 2 * cpu))
        .collect();
    assert_eq!(
        scenario.convert().table("streams", "cpu instructions"),
        expected
    );
}

#[test]
fn the_kernels_trace_id_overrules_the_headers() {
    for header_id in [0x70, 0x10] {
        let units = [
            etm4_unit(0),
            Unit {
                header_id,
                trace_id: 3,
                ..etm4_unit(48)
            },
        ];
        let output = loop_on(units).run_loop().cpu(48).run_loop().convert();
        assert_eq!(
            output.table("streams", "cpu trace_id instructions"),
            ["0 16 6", "48 3 6"]
        );
        assert_eq!(output.gaps("reason"), NONE);
    }
}

#[test]
fn the_headers_trace_ids_serve_where_the_kernel_names_none() {
    let scenario = loop_on([0, 1].map(etm4_unit)).setup(|setup| setup.version = 1);
    let output = scenario
        .without_hardware_ids()
        .run_loop()
        .cpu(1)
        .run_loop()
        .convert()
        .like_perf();
    assert_eq!(
        output.table("streams", "cpu trace_id instructions"),
        ["0 16 6", "1 18 6"]
    );
}

#[test]
fn only_an_unclaimed_trace_id_is_a_gap() {
    let packets = loop_packets(etm4_unit(0), 1);
    let mut frames = Formatter::default();
    frames
        .push(0x10, &packets[..20])
        .push(0, &[0; 5])
        .push(0x70, &[2; 6])
        .push(0x7d, &[0]);
    frames.push(0x33, &[4; 9]).push(0x10, &packets[20..]);
    let scenario = loop_program().hardware_ids();
    let output = scenario
        .custom(move |file, stamp| file.saved(stamp, &frames.finish(), 0))
        .convert();
    assert_eq!(output.flow(), LOOP);
    assert_eq!(
        output.gaps("reason stream bytes"),
        ["unknown_trace_id NULL 9"]
    );
}

#[test]
fn a_cpus_history_is_gathered_from_every_buffer_of_its_sink() {
    let mut scenario = loop_on([0, 1].map(etm4_unit)).hardware_ids();
    for (collector, rounds) in [(1, 1), (0, 0), (1, 2)] {
        let frames = Formatter::single(0x10, &loop_packets(etm4_unit(0), rounds));
        scenario = scenario
            .cpu(collector)
            .custom(move |file, stamp| file.saved(stamp, &frames, 0));
    }
    let output = scenario.convert();
    assert_eq!(output.runs("cpu"), ["0"]);
    assert_eq!(output.branches("insn_count").join(" "), "0 3 3 0 4 0 3 2 3");
}

#[test]
fn an_idle_cpu_is_no_gap() {
    let output = loop_on([0, 1].map(etm4_unit))
        .run_loop()
        .convert()
        .like_perf();
    assert_eq!(output.table("streams", "cpu"), ["0"]);
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn raw_trace_decodes_though_its_trace_id_was_lost() {
    let output = loop_on([0, 1].map(Unit::trbe))
        .run_loop()
        .without_hardware_ids()
        .cpu(1)
        .run_loop()
        .convert();
    assert_eq!(output.table("streams", "cpu instructions"), ["0 6", "1 6"]);
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn raw_and_framed_trace_mix() {
    let units = [Unit::trbe(0), Unit::new(Protocol::Ete, 1)];
    let output = loop_on(units)
        .run_loop()
        .cpu(1)
        .run_loop()
        .convert()
        .like_perf();
    assert_eq!(output.flow(), LOOP.repeat(2));
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn each_threads_buffer_decodes_with_its_own_tid() {
    let second = Thread { pid: PID, tid: 101 };
    let scenario = per_thread([etm4_unit(0)])
        .fork(second)
        .run_loop()
        .end_fragment();
    let output = scenario.thread(second).run_loop().convert();
    assert_eq!(output.flow(), LOOP.repeat(2));
    assert_eq!(output.runs("stream pid tid"), ["0 100 100", "1 100 101"]);
    assert_eq!(output.table("streams", "cpu tid"), ["NULL 100", "NULL 101"]);
}

#[test]
fn a_migrating_threads_fragment_uses_the_registers_of_its_cpu() {
    let waiting = Unit {
        waits_are_waypoints: true,
        ..Unit::trbe(1)
    };
    let output = per_thread([Unit::trbe(0), waiting])
        .code(0x2000, [WFI, RET])
        .trace_on(0x2000)
        .atoms("E")
        .cpu(1)
        .trace_on(0x2000)
        .atoms("E E")
        .convert();
    assert_eq!(
        output.flow(),
        ["trace_begin NULL 0x2000 0", "return 0x2004 NULL 2"].repeat(2)
    );
    assert_eq!(output.runs("stream cpu"), ["0 0", "0 1"]);
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn big_and_little_cores_may_differ_in_protocol() {
    let output = Scenario::on([Unit::new(Protocol::Etm3, 0), Unit::new(Protocol::Ptm, 1)])
        .code(0x1000, [a32::NOP, a32::NOP, a32::b_ne(0x1004), a32::BX_LR])
        .trace_on(0x1000)
        .atoms("EEE EN E")
        .cpu(1)
        .run_loop()
        .convert();
    assert_eq!(output.flow(), LOOP.repeat(2));
    assert_eq!(output.table("streams", "protocol"), ["ETMv3", "PTM"]);
}
