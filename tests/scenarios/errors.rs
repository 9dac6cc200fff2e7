//! Inputs and command lines that are refused, and what the user is told.

use crate::support::*;

#[test]
fn a_file_of_another_kind_is_named() {
    for contents in [
        &b""[..],
        b"PERF",
        b"This is a letter, and no recording at all.",
    ] {
        let output = Scenario::new()
            .files()
            .edit(|bytes| *bytes = contents.into())
            .try_convert();
        output.assert_failed(1, &["perf.data"]);
    }
}

#[test]
fn an_absent_file_is_named() {
    Scenario::new()
        .files()
        .run("convert absent.data -o out")
        .assert_failed(1, &["absent.data"]);
}

#[test]
fn a_recording_without_trace_says_what_it_holds_and_how_to_record() {
    Scenario::on([])
        .try_convert()
        .assert_failed(1, &["perf.data", "cycles", "perf record -e cs_etm"]);
}

#[test]
fn a_file_cut_in_its_header_is_refused() {
    let output = loop_program()
        .run_loop()
        .files()
        .edit(|bytes| bytes.truncate(60));
    output.try_convert().assert_failed(1, &["perf.data"]);
}

#[test]
fn a_file_cut_in_its_trace_gives_what_is_whole_and_a_gap() {
    let packets = loop_packets(Unit::trbe(0), 1);
    let files = loop_on([Unit::trbe(0)])
        .run_loop()
        .end_fragment()
        .run_loop()
        .files();
    let cut = |bytes: &mut Vec<u8>| {
        let last = bytes
            .windows(packets.len())
            .rposition(|window| window == packets)
            .unwrap();
        bytes.truncate(last + 4);
    };
    let output = files.edit(cut).try_convert();
    assert_eq!(output.flow(), LOOP);
    assert!(
        output.gaps("reason").contains(&"truncated".into()),
        "{:?}",
        output.gaps("reason")
    );
    assert!(output.stderr.contains("cut short"), "{}", output.stderr);
}

#[test]
fn a_newer_header_is_refused() {
    let scenario = loop_program().setup(|setup| setup.version = 3).run_loop();
    scenario
        .try_convert()
        .assert_failed(1, &["perf.data", "version"]);
}

#[test]
fn a_newer_hardware_id_is_refused() {
    let scenario = loop_program()
        .without_hardware_ids()
        .record(Record::HardwareId(1 << 60 | 0x10));
    scenario
        .run_loop()
        .try_convert()
        .assert_failed(1, &["perf.data", "version"]);
}

#[test]
fn data_trace_and_conditional_trace_are_refused() {
    let cases = [
        (Protocol::Etm4, 1 << 16, "data trace"),
        (Protocol::Etm3, 1 << 3, "data trace"),
        (Protocol::Etm4, 7 << 8, "conditional"),
    ];
    for (protocol, other_options, words) in cases {
        let scenario = loop_on([Unit {
            other_options,
            ..Unit::new(protocol, 0)
        }]);
        scenario
            .run_loop()
            .try_convert()
            .assert_failed(1, &["perf.data", words]);
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    for option in [
        "--no-such-option",
        "--cpu one",
        "--pid 1x",
        "--time 2,1",
        "--itrace=i1il2000",
    ] {
        let output = loop_program().run_loop().options(option).try_convert();
        output.assert_failed(2, &[option.split([' ', '=']).next().unwrap()]);
    }
    Scenario::new()
        .files()
        .run("convert perf.data")
        .assert_failed(2, &["--output"]);
}
