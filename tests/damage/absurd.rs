//! Input that asks for endless work ends with gaps or an error, within the limits of `command`.

use std::fs;

use etm2parquet_testkit::isa::{Instruction, a32, a64};
use etm2parquet_testkit::scenario::Scenario;
use etm2parquet_testkit::unit::{Protocol, Unit};
use tempfile::TempDir;

use crate::command::{Outcome, convert};
use crate::layout::{self, AUX, AUXTRACE, AUXTRACE_INFO};

const START: u64 = 0x1000;
const FAR_AWAY: u64 = 0x7000_0000;
/// More instructions than the converter follows in search of a branch.
const ENDLESS: usize = (1 << 20) + 16;

fn write(scenario: Scenario) -> (Vec<u8>, TempDir) {
    let folder = TempDir::new().unwrap();
    scenario.write(folder.path()).unwrap();
    (fs::read(folder.path().join("perf.data")).unwrap(), folder)
}

fn run(scenario: Scenario) -> Outcome {
    let (bytes, folder) = write(scenario);
    let outcome = convert(&bytes, folder.path()).unwrap();
    assert!(outcome.converted, "{}", outcome.stderr);
    outcome
}

fn program(protocol: Protocol, code: impl AsRef<[Instruction]>) -> Scenario {
    Scenario::on([Unit::new(protocol, 0)]).code(START, code)
}

#[test]
fn a_branch_to_itself_is_followed_only_as_far_as_the_atoms_go() {
    for (protocol, branch) in [
        (Protocol::Etm4, a64::b(START)),
        (Protocol::Ete, a64::bl(START)),
        (Protocol::Etm3, a32::b(START)),
        (Protocol::Ptm, a32::bl(START)),
    ] {
        let outcome = run(program(protocol, [branch]).trace_on(START).atoms("EEE"));
        assert_eq!(outcome.rows(), 1 + 3, "{protocol:?}");
    }
}

/// These packets make a decoder run on to an address or a count, with no atom to pace it.
#[test]
fn a_goal_that_a_loop_never_reaches_is_a_gap() {
    let etm4 = |protocol| program(protocol, [a64::NOP, a64::b(START)]).trace_on(START);
    let ptm = program(Protocol::Ptm, [a32::NOP, a32::b(START)]).trace_on(START);
    let scenarios = [
        etm4(Protocol::Etm4).etm4(|packets| packets.exception(14, FAR_AWAY)),
        etm4(Protocol::Etm4).etm4(|packets| packets.q(u32::MAX, FAR_AWAY)),
        etm4(Protocol::Ete).etm4(|packets| packets.source_address(FAR_AWAY)),
        ptm.etm3(|packets| packets.waypoint_update(FAR_AWAY)),
    ];
    for (index, scenario) in scenarios.into_iter().enumerate() {
        let outcome = run(scenario);
        assert!(!outcome.gap_reasons().is_empty(), "scenario {index}");
        assert!(outcome.rows() < 5, "scenario {index}");
    }
}

#[test]
fn code_that_never_branches_is_a_gap_however_often_it_is_entered() {
    const ENTRIES: u64 = 2000;
    let code = program(Protocol::Etm4, vec![a64::NOP; ENDLESS]);
    let enter = |scenario: Scenario, _| scenario.trace_on(START).atoms("E");
    let outcome = run((0..ENTRIES).fold(code, enter));
    assert_eq!(outcome.gap_reasons().len() as u64, ENTRIES);
}

fn small_recording() -> (Vec<u8>, TempDir) {
    let code = [a64::NOP, a64::b_ne(START), a64::RET];
    write(program(Protocol::Etm4, code).trace_on(START).atoms("E N E"))
}

#[test]
fn an_absurd_size_is_refused_or_is_a_gap() {
    let (bytes, code) = small_recording();
    let records = layout::records(&bytes);
    let record = |kind| records.iter().find(|r| r.kind == kind).unwrap().bytes.start;
    for (field, offset, width) in [
        ("size of an attribute", 16, 8),
        ("size of the attributes", 32, 8),
        ("start of the records", 40, 8),
        ("number of CPUs", record(AUXTRACE_INFO) + 24, 4),
        ("number of registers", record(AUXTRACE_INFO) + 56, 8),
        ("size of a fragment", record(AUX) + 16, 8),
        ("size of a buffer", record(AUXTRACE) + 8, 8),
    ] {
        for top in [0x7f, 0xff] {
            let mut bytes = bytes.clone();
            bytes[offset..][..width].fill(0xff);
            bytes[offset + width - 1] = top;
            let outcome = convert(&bytes, code.path()).unwrap_or_else(|e| panic!("{field}: {e}"));
            let told = !outcome.converted || !outcome.gap_reasons().is_empty();
            assert!(told, "{field}: {}", outcome.stderr);
        }
    }
}

/// Every count and size in the file is among these words, whatever its record or section.
#[test]
fn no_word_of_a_file_can_ask_for_endless_time_or_memory() {
    let (bytes, code) = small_recording();
    // Most of a small file is the padding of names, and the fields of attributes that are unset.
    let is_set = |offset: &usize| bytes[*offset..][..8] != [0; 8];
    for offset in (0..bytes.len() - 7).step_by(8).filter(is_set) {
        let mut bytes = bytes.clone();
        bytes[offset..][..8].copy_from_slice(&0x7fff_fff8_7fff_fff8_u64.to_le_bytes());
        if let Err(failure) = convert(&bytes, code.path()) {
            panic!("at offset {offset}: {failure}");
        }
    }
}
