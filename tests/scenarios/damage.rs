//! Trace that is lost or unreadable costs only the stretch up to the next synchronisation point.

use crate::support::*;

const RESERVED_HEADER: u8 = 0x08;
/// The loop's first branch, as the last row before a hole.
const CUT: [&str; 2] = ["trace_begin NULL 0x1000 0", "conditional 0x1008 0x1004 3"];

#[test]
fn a_barrier_makes_every_stream_resynchronise() {
    let mut encoder = Encoder::new(etm4_unit(0));
    encoder.trace_on(0x1000, Context::user(PID));
    encoder.atom(true);
    let before = encoder.drain();
    let stray_atoms = [0xf7; 3];
    let after = [&stray_atoms[..], &loop_packets(etm4_unit(0), 1)].concat();
    let mut frames = Formatter::default();
    frames
        .push(0x10, &before)
        .push(0x12, &before)
        .barrier()
        .push(0x12, &after)
        .push(0x10, &after);

    let scenario = loop_on([0, 1].map(etm4_unit)).hardware_ids();
    let output = scenario
        .custom(move |file, stamp| file.saved(stamp, &frames.finish(), 0))
        .convert();
    assert_eq!(output.flow(), [&CUT[..], &LOOP].concat().repeat(2));
    assert_eq!(output.branches("flags")[1], "0x209");
    let mut gaps = output.gaps("cpu seq");
    gaps.dedup();
    assert_eq!(gaps, ["0 2", "1 2"]);
}

#[test]
fn decoding_resumes_at_the_sync_after_each_unreadable_stretch() {
    let output = loop_on([Unit::trbe(0)])
        .raw(&[0x12, 0x34, 0xf7, 0xf7, 0x9d])
        .trace_on(0x1000)
        .atoms("E")
        .raw(&[RESERVED_HEADER, 0xf7, 0xf7])
        .sync(0x1000)
        .atoms("E N E")
        .convert();
    assert_eq!(output.flow(), [&CUT[..], &LOOP].concat());
    assert_eq!(
        output.gaps("reason seq bytes"),
        ["no_sync 0 5", "bad_packet 2 3"]
    );
    assert_eq!(output.table("recordings", "gaps undecoded_bytes"), ["2 8"]);

    let offset: usize = output.gaps("file_offset")[1].parse().unwrap();
    assert_eq!(
        std::fs::read(output.folder().join("perf.data")).unwrap()[offset],
        RESERVED_HEADER
    );
}

#[test]
fn a_bad_packet_spares_later_fragments() {
    let scenario = loop_program()
        .trace_on(0x1000)
        .atoms("E")
        .raw(&[RESERVED_HEADER]);
    let output = scenario.end_fragment().run_loop().convert();
    assert_eq!(output.flow(), [&CUT[..], &LOOP].concat());
    assert_eq!(output.gaps("reason"), ["bad_packet"]);
}

#[test]
fn a_fragment_with_no_sync_is_all_gap() {
    let output = loop_on([Unit::trbe(0)]).raw(&[0xf7; 40]).convert();
    assert_eq!(output.flow(), NONE);
    assert_eq!(output.gaps("reason bytes"), ["no_sync 40"]);
}

#[test]
fn a_periodic_sync_makes_no_row() {
    let output = loop_program()
        .trace_on(0x1000)
        .atoms("E")
        .sync(0x1004)
        .atoms("N E")
        .convert();
    assert_eq!(output.like_perf().flow(), LOOP);
}

#[test]
fn an_overflow_ends_the_flow_and_is_a_gap() {
    for unit in [etm4_unit(0), Unit::trbe(0)] {
        let scenario = loop_on([unit])
            .trace_on(0x1000)
            .atoms("E")
            .etm4(|p| p.overflow());
        let output = scenario.run_loop().convert().like_perf();
        assert_eq!(output.flow(), [&CUT[..], &LOOP].concat());
        assert_eq!(output.branches("flags")[1..3], ["0x209", "0x101"]);
        assert_eq!(output.gaps("reason seq tid"), ["overflow 2 100"]);
    }
}

#[test]
fn no_edge_joins_a_return_to_the_address_after_an_overflow() {
    let output = loop_program()
        .run_loop()
        .etm4(|p| p.overflow())
        .run_loop()
        .convert();
    assert_eq!(output.flow(), LOOP.repeat(2));
}

#[test]
fn an_overflow_drops_what_was_not_committed() {
    let output = loop_on([Unit {
        speculation: 16,
        ..etm4_unit(0)
    }])
    .trace_on(0x1000)
    .atoms("E E E")
    .etm4(|p| p.commit(1).overflow())
    .run_loop()
    .etm4(|p| p.commit(3))
    .convert();
    assert_eq!(output.flow(), [&CUT[..], &LOOP].concat());
    assert_eq!(output.gaps("reason"), ["overflow"]);
}

#[test]
fn an_overflow_empties_the_return_stack() {
    let output = Scenario::on([Unit {
        return_stack: true,
        ..etm4_unit(0)
    }])
    .code(0x1000, [bl(0x1008), b(0x1000), RET])
    .trace_on(0x1000)
    .atoms("E")
    .etm4(|p| p.overflow())
    .trace_on(0x1008)
    .atoms("E E")
    .convert();
    assert_eq!(
        output.flow()[2..],
        ["trace_begin NULL 0x1008 0", "return 0x1008 NULL 1"]
    );
}

#[test]
fn a_restart_after_overflow_is_a_gap_in_etm3_and_ptm() {
    for (protocol, before, after) in [
        (Protocol::Etm3, "EEE", "EEE EN E"),
        (Protocol::Ptm, "E", "E N E"),
    ] {
        let output = Scenario::on([Unit::new(protocol, 0)])
            .code(0x1000, [a32::NOP, a32::NOP, a32::b_ne(0x1004), a32::BX_LR])
            .trace_on(0x1000)
            .atoms(before)
            .etm3(|p| p.restart_after_overflow(0x1000, Context::user(PID)))
            .atoms(after)
            .convert();
        assert_eq!(output.flow(), [&CUT[..], &LOOP].concat(), "{protocol:?}");
        assert_eq!(output.gaps("reason seq"), ["overflow 2"]);
    }
}

#[test]
fn a_loop_with_no_way_out_takes_an_atom_a_round() {
    let output = Scenario::new()
        .code(0x1000, [b(0x1000)])
        .trace_on(0x1000)
        .atoms("EE")
        .convert();
    assert_eq!(output.flow()[1..], ["jump 0x1000 0x1000 1"; 2]);
}
