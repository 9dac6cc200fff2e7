use super::Etm3;
use crate::coresight::Etm3Registers;
use crate::coresight::aarch32::testing::{self, A_SYNC, CORTEX_A7, CYCLE_ACCURATE, calls_after};

const I_SYNC: &[u8] = &[0x08, 0x01, 0x00, 0x80, 0, 0];
const E: &[u8] = &[0x84];
const EEE: &[u8] = &[0x8c];
const EXCEPTION_EXIT: &[u8] = &[0x76];
const TIME_5: &[u8] = &[0x42, 0x85, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x00];
/// A32 address 0xffff0018, with exception information to follow.
const TO_VECTOR: &[u8] = &[0x8d, 0x80, 0xfe, 0xff, 0x4f];
const IRQ: u8 = 14 << 1;
const CANCEL: u8 = 1 << 5;
const MORE: u8 = 1 << 7;

fn calls(packets: &[&[u8]]) -> String {
    calls_after::<Etm3>(CORTEX_A7, I_SYNC, packets).join(", ")
}

fn cycle_accurate(packets: &[&[u8]]) -> String {
    let registers = Etm3Registers {
        etmcr: CYCLE_ACCURATE,
        ..CORTEX_A7
    };
    calls_after::<Etm3>(registers, I_SYNC, packets).join(", ")
}

#[test]
fn p_headers_give_an_atom_for_each_instruction() {
    let atoms = |header| calls(&[&[header]]).replace(", ", "");
    assert_eq!(atoms(0b1100_1000), "EEN");
    assert_eq!(atoms(0b1111_1100), "EEEEEEEEEEEEEEEN");
    assert_eq!(atoms(0b1000_1010), "NE");
    assert_eq!(atoms(0b1000_0110), "EN");
    assert_eq!(atoms(0b1000_0000), "");
    assert_eq!(atoms(0b1001_0010), "bad_packet 12+1");
}

#[test]
fn cycle_accurate_p_headers_give_each_instruction_its_cycles() {
    assert_eq!(
        cycle_accurate(&[&[0b1100_0100]]),
        "Cycles(1), E, Cycles(1), N"
    );
    assert_eq!(cycle_accurate(&[&[0b1000_1010]]), "Cycles(1), N, E");
    assert_eq!(cycle_accurate(&[&[0b1110_1000]]), "Cycles(3), E");
    assert_eq!(cycle_accurate(&[&[0b1011_1100]]), "Cycles(8)");
    assert_eq!(cycle_accurate(&[&[0b1001_0110]]), "N");
    assert_eq!(cycle_accurate(&[&[0b1000_0000]]), "bad_packet 12+1");
}

#[test]
fn the_cycles_while_trace_was_off_come_with_the_i_sync_or_after_it() {
    assert_eq!(
        cycle_accurate(&[&[0x70, 0x81, 0x01, 0x21, 0x01, 0x90, 0, 0]]),
        "TraceOn, Cycles(129), 0x9000 T32"
    );
    assert_eq!(
        cycle_accurate(&[&[0x04, 0xff, 0xff, 0xff, 0xff, 0x0f]]),
        "Cycles(4294967295)"
    );
    let overflowed = &[0x04, 0x00];
    assert_eq!(cycle_accurate(&[overflowed]), "");
}

#[test]
fn the_branch_encodings_differ_in_bit_6_of_the_last_byte() {
    let packets: &[&[u8]] = &[E, &[0x81, 0x41], &[0x0c]];
    assert_eq!(calls(packets), "E, 0xc100 A32, Event(Event, None)");
    let alternative = Etm3Registers {
        etmidr: CORTEX_A7.etmidr | (1 << 20),
        ..CORTEX_A7
    };
    assert_eq!(
        calls_after::<Etm3>(alternative, I_SYNC, packets),
        ["E", "other", "0x8100 A32"]
    );
}

#[test]
fn exceptions_have_their_names() {
    let names = [
        (2, "smc"),
        (3, "hyp"),
        (4, "system_error"),
        (5, "jazelle"),
        (8, "reset"),
        (9, "undefined"),
        (10, "svc"),
        (11, "instruction_fault"),
        (12, "data_fault"),
        (13, "other"),
        (14, "irq"),
        (15, "fiq"),
    ];
    for (number, name) in names {
        assert_eq!(
            calls(&[E, TO_VECTOR, &[number << 1]]),
            format!("E, {name}, 0xffff0018 A32")
        );
    }
}

#[test]
fn cancel_removes_the_last_instruction_alone() {
    assert_eq!(
        calls(&[EEE, TO_VECTOR, &[IRQ | CANCEL], E]),
        "EE, irq, 0xffff0018 A32, E"
    );
}

#[test]
fn a_second_exception_cancels_nothing_from_before_the_first() {
    let cancel = &[TO_VECTOR, &[IRQ | CANCEL]].concat();
    assert_eq!(
        calls(&[E, E, cancel, cancel]),
        "E, irq, 0xffff0018 A32, irq, 0xffff0018 A32"
    );
}

#[test]
fn a_branch_that_reached_its_target_is_not_cancelled() {
    assert_eq!(
        calls(&[E, &[0x05], TO_VECTOR, &[IRQ | CANCEL]]),
        "E, 0x8008 A32, irq, 0xffff0018 A32"
    );
}

#[test]
fn a_cancelled_exception_return_did_not_return() {
    assert_eq!(
        calls(&[E, EXCEPTION_EXIT, TIME_5, &[0x05]]),
        "E, ExceptionReturn, time 0x5, 0x8008 A32"
    );
    assert_eq!(
        calls(&[E, EXCEPTION_EXIT, TIME_5, TO_VECTOR, &[IRQ | CANCEL]]),
        "time 0x5, irq, 0xffff0018 A32"
    );
}

#[test]
fn cancel_reaches_back_over_a_stall_and_keeps_its_cycles() {
    let stall = &[0b1011_1100; 5000];
    assert_eq!(
        cycle_accurate(&[E, stall, TO_VECTOR, &[IRQ | CANCEL]]),
        "Cycles(1), Cycles(40000), irq, 0xffff0018 A32"
    );
}

#[test]
fn cancel_reaches_back_over_a_periodic_sync_but_not_over_a_break() {
    let cancel = &[TO_VECTOR, &[IRQ | CANCEL]].concat();
    let (periodic, trace_on) = (
        &[0x08, 0x01, 0x04, 0x80, 0, 0],
        &[0x08, 0x21, 0x04, 0x80, 0, 0],
    );
    assert_eq!(calls(&[E, A_SYNC, periodic, E]), "E, Sync, 0x8004 A32, E");
    assert_eq!(
        calls(&[E, A_SYNC, periodic, cancel]),
        "Sync, irq, 0xffff0018 A32"
    );
    assert_eq!(
        calls(&[E, trace_on, cancel]),
        "E, TraceOn, 0x8004 A32, irq, 0xffff0018 A32"
    );
}

#[test]
fn the_last_instruction_comes_before_any_loss() {
    assert_eq!(calls(&[E, &[0x02]]), "E, bad_packet 13+1");
    assert_eq!(calls(&[E, TO_VECTOR]), "E, truncated 13+5");
    assert_eq!(
        calls(&[E, &[0x08, 0x41, 0x00, 0x90, 0, 0]]),
        "E, overflow, 0x9000 A32"
    );
}

#[test]
fn exception_information_has_up_to_three_bytes() {
    let (hyp, resume) = (0x20, 0x41);
    assert_eq!(
        calls(&[TO_VECTOR, &[IRQ | MORE, hyp], E]),
        "irq, el=0x2, 0xffff0018 A32, E"
    );
    assert_eq!(
        calls(&[TO_VECTOR, &[IRQ | MORE, resume], E]),
        "irq, 0xffff0018 A32, E"
    );
    assert_eq!(
        calls(&[TO_VECTOR, &[IRQ | MORE, hyp | MORE, resume], E]),
        "irq, el=0x2, 0xffff0018 A32, E"
    );
}

#[test]
fn the_deprecated_form_names_its_exception_by_number_or_by_vector() {
    assert_eq!(
        calls(&[E, &[0x8d, 0x80, 0xfe, 0xff, 0b1100_1111]]),
        "irq, 0xffff0018 A32"
    );
    assert_eq!(
        calls(&[E, &[0x85, 0x80, 0x80, 0x80, 0b1000_0000]]),
        "E, svc, 0x8 A32"
    );
    assert_eq!(
        calls(&[E, &[0x89, 0x80, 0x80, 0x80, 0b1100_0000]]),
        "data_fault, 0x10 A32"
    );
}

#[test]
fn the_exception_entry_packet_says_nothing_of_the_flow() {
    assert_eq!(calls(&[E, &[0x7e], E]), "E, E");
}

#[test]
fn a_stay_in_jazelle_state_is_one_gap() {
    let (enter, leave) = (
        &[0x83, 0x80, 0x80, 0x80, 0x20],
        &[0x81, 0x80, 0x80, 0x80, 0x09],
    );
    assert_eq!(
        calls(&[E, enter, EEE, &[0x07], E, leave, E]),
        "E, unsupported, 0x20000000 A32, E"
    );
    assert_eq!(
        calls(&[&[0x08, 0x31, 0x01, 0x90, 0, 0], E]),
        "TraceOn, unsupported"
    );
}

#[test]
fn an_i_sync_during_a_load_resumes_at_its_second_address() {
    assert_eq!(
        calls(&[&[0x08, 0xa1, 0x00, 0x90, 0, 0, 0x05], E]),
        "TraceOn, 0x9008 A32, E"
    );
}

#[test]
fn an_i_sync_has_its_context_id_first() {
    let registers = Etm3Registers {
        etmcr: 2 << 14,
        ..CORTEX_A7
    };
    assert_eq!(
        testing::calls::<Etm3>(
            registers,
            &[A_SYNC, &[0x08, 0x34, 0x12, 0x03, 0x01, 0x80, 0, 0]]
        ),
        ["Sync", "el=0x2 id=0x1234", "0x8000 T32"]
    );
}
