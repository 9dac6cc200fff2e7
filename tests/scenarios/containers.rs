//! The forms that a perf.data takes, and the trace that it lacks.

use crate::support::*;

fn two_runs(change: impl FnOnce(&mut Setup)) -> Scenario {
    loop_program()
        .setup(change)
        .run_loop()
        .end_fragment()
        .run_loop()
}

#[track_caller]
fn assert_two_runs(output: Output) {
    assert_eq!(output.flow(), LOOP.repeat(2));
    assert_eq!(output.runs("tid comm"), ["100 program"]);
    assert_eq!(output.gaps("reason"), NONE);
}

/// A snapshot recording. Its area holds three runs of the loop, of 64 bytes each.
fn snapshot(records: &'static [(u64, u64)], buffers: &'static [(usize, usize)]) -> Output {
    let mut run = Formatter::default()
        .push(0x10, &loop_packets(etm4_unit(0), 1))
        .finish();
    run.resize(64, 0);
    let area = run.repeat(3);
    let scenario = loop_program()
        .setup(|setup| setup.snapshot = true)
        .hardware_ids();
    let scenario = records.iter().fold(scenario, |scenario, &(start, end)| {
        scenario.record(Record::Aux {
            offset: end,
            size: end - start,
            flags: aux::OVERWRITE,
        })
    });
    let save = move |file: &mut Writer, stamp| {
        buffers.iter().try_for_each(|&(start, end)| {
            file.buffer(
                Buffer {
                    stamp,
                    offset: start as u64,
                },
                &area[start..end],
            )
        })
    };
    scenario.custom(save).convert()
}

#[test]
fn every_header_version_is_read() {
    for version in 0..=2 {
        assert_two_runs(
            two_runs(|setup| setup.version = version)
                .convert()
                .like_perf(),
        );
    }
}

#[test]
fn a_version_0_header_tells_ptm_from_etm3() {
    let output = Scenario::on([Unit::new(Protocol::Ptm, 0)])
        .setup(|setup| setup.version = 0)
        .code(0x1000, [a32::NOP, a32::NOP, a32::b_ne(0x1004), a32::BX_LR])
        .run_loop()
        .convert();
    assert_eq!(output.table("streams", "protocol"), ["PTM"]);
    assert_eq!(output.flow(), LOOP);
}

#[test]
fn a_pipe_is_read_from_a_file() {
    assert_two_runs(two_runs(|setup| setup.pipe = true).convert());
}

#[test]
fn a_pipe_is_read_from_standard_input() {
    assert_two_runs(
        two_runs(|setup| setup.pipe = true)
            .files()
            .run("convert - -o out"),
    );
}

#[test]
fn records_are_found_inside_compressed_ones() {
    for kind in [Compression::Unpadded, Compression::Padded] {
        for pipe in [false, true] {
            let scenario = two_runs(|setup| (setup.compression, setup.pipe) = (Some(kind), pipe));
            assert_two_runs(scenario.convert());
        }
    }
}

#[test]
fn a_file_whose_recorder_was_killed_converts() {
    assert_two_runs(two_runs(|setup| setup.killed = true).convert());
}

#[test]
fn a_32_bit_hosts_file_converts() {
    let output = Scenario::on([Unit::new(Protocol::Ptm, 0)])
        .setup(|setup| setup.architecture = "armv7l")
        .function("high", 0xb6f0_0000, [a32::NOP, a32::BX_LR])
        .trace_on(0xb6f0_0000)
        .atoms("E")
        .convert();
    assert_eq!(
        output.branches("from_ip from_symbol kernel"),
        ["NULL NULL false", "0xb6f00004 high false"]
    );
}

#[test]
fn unknown_records_are_skipped() {
    let unknown = |kind| Record::Other {
        kind,
        body: vec![0xff; 24],
    };
    let scenario = loop_program().record(unknown(60)).run_loop().end_fragment();
    assert_two_runs(scenario.record(unknown(200)).run_loop().convert());
}

#[test]
fn a_snapshots_range_may_straddle_two_buffers() {
    assert_two_runs(snapshot(&[(0, 128)], &[(0, 80), (80, 128)]));
}

#[test]
fn overlapping_snapshots_decode_once() {
    let output = snapshot(&[(0, 128), (128, 192)], &[(0, 128), (64, 192)]);
    assert_eq!(output.flow(), LOOP.repeat(3));
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn a_snapshots_range_may_begin_before_the_first_buffer() {
    let output = snapshot(&[(0, 192)], &[(64, 192)]);
    assert_eq!(output.flow(), LOOP.repeat(2));
    assert_eq!(output.gaps("bytes"), ["64"]);
}

#[test]
fn bytes_that_were_never_saved_are_one_gap() {
    let output = loop_program()
        .run_loop()
        .end_fragment()
        .custom(|file, stamp| file.aux(stamp, 4096, 0).map(drop))
        .run_loop()
        .convert();
    assert_eq!(output.flow(), LOOP.repeat(2));
    assert_eq!(output.gaps("reason bytes seq"), ["lost_records 4096 3"]);
}

#[test]
fn an_empty_record_makes_no_stream() {
    let scenario = loop_on([0, 1].map(etm4_unit)).run_loop().cpu(1);
    let output = scenario
        .custom(|file, stamp| file.saved(stamp, &[], 0))
        .convert();
    assert_eq!(output.table("streams", "cpu"), ["0"]);
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn an_empty_truncated_record_is_a_gap() {
    let scenario = loop_on([0, 1].map(etm4_unit)).run_loop().cpu(1);
    let output = scenario
        .custom(|file, stamp| file.saved(stamp, &[], aux::TRUNCATED))
        .convert();
    assert_eq!(output.table("streams", "cpu"), ["0"]);
    assert_eq!(output.gaps("reason cpu"), ["truncated 1"]);
}

#[test]
fn a_full_buffer_stops_the_trace_and_a_sink_loses_its_oldest_too() {
    for (unit, gaps) in [
        (etm4_unit(0), &["truncated 0", "truncated 3"][..]),
        (Unit::trbe(0), &["truncated 3"]),
    ] {
        let scenario = loop_on([unit]).run_loop().end_fragment_with(aux::TRUNCATED);
        let output = scenario.run_loop().convert();
        assert_eq!(output.flow(), LOOP.repeat(2));
        assert_eq!(output.gaps("reason seq"), gaps);
    }
}

#[test]
fn a_partial_or_wrapped_fragment_decodes_and_has_a_gap() {
    for flags in [aux::PARTIAL, aux::COLLISION] {
        let output = loop_on([Unit::trbe(0)])
            .run_loop()
            .end_fragment_with(flags)
            .convert();
        assert_eq!(output.flow(), LOOP);
        assert_eq!(output.gaps("cpu"), ["0"], "flags {flags}");
    }
}

#[test]
fn lost_side_band_records_are_a_gap() {
    let output = loop_program().record(Record::Lost(7)).run_loop().convert();
    assert_eq!(output.flow(), LOOP);
    assert_eq!(output.gaps("reason"), ["lost_records"]);
}

#[test]
#[ignore = "needs a file system with sparse files, and reads 4 GiB"]
fn a_fragment_may_exceed_four_gibibytes() {
    const HOLE: u64 = 1 << 32;
    let packets = loop_packets(etm4_unit(0), 1);
    let damaged = [&packets[..], &[0x08]].concat();
    let fill = move |file: &mut Writer, stamp| {
        file.streamed(stamp, 0, |payload| {
            // Zeros go on with the null ID that ends these frames.
            payload.write(&Formatter::single(0x10, &packets))?;
            payload.hole(HOLE)?;
            payload
                .write(&Formatter::single(0x10, &damaged))
                .map(|()| stamp)
        })
    };
    let output = loop_program().hardware_ids().custom(fill).convert();
    assert_eq!(output.flow(), LOOP.repeat(2));
    assert_eq!(output.gaps("reason"), ["bad_packet"]);
    let offset: u64 = output.gaps("file_offset")[0].parse().unwrap();
    assert!((HOLE..HOLE + 4096).contains(&offset), "{offset}");
}
