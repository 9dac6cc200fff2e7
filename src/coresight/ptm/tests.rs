use super::Ptm;
use crate::coresight::Etm3Registers;
use crate::coresight::aarch32::testing::{CORTEX_A15, CYCLE_ACCURATE, calls_after};

const I_SYNC: &[u8] = &[0x08, 0x00, 0x80, 0, 0, 0x01];
const E: &[u8] = &[0x84];
const TO_T32_0X12345678: &[u8] = &[0xf9, 0xac, 0xd1, 0x91, 0x11];

fn calls(packets: &[&[u8]]) -> Vec<String> {
    calls_after::<Ptm>(CORTEX_A15, I_SYNC, packets)
}

#[test]
fn a_header_holds_one_to_five_atoms() {
    assert_eq!(
        calls(&[&[
            0x84,
            0x86,
            0b1000_1100,
            0b1001_0010,
            0b1010_1100,
            0b1110_0100
        ]]),
        ["E", "N", "NE", "EEN", "ENNE", "NEENE"]
    );
}

#[test]
fn a_branch_is_an_atom_and_the_bits_of_the_address_that_changed() {
    assert_eq!(
        calls(&[&[0x05], &[0x81, 0x3f], TO_T32_0X12345678, &[0x03]]),
        [
            "E",
            "0x8008 A32",
            "E",
            "0xbf00 A32",
            "E",
            "0x12345678 T32",
            "E",
            "0x12345602 T32"
        ]
    );
}

#[test]
fn an_interrupt_follows_a_waypoint_update_and_has_no_atom() {
    let irq = &[0x8d, 0x80, 0xfe, 0xff, 0x4f, 14 << 1];
    assert_eq!(
        calls(&[&[0x72, 0x09], irq, E, &[0x76]]),
        [
            "through 0x8010",
            "irq",
            "0xffff0018 A32",
            "E",
            "ExceptionReturn"
        ]
    );
}

#[test]
fn a_full_waypoint_update_may_have_an_information_byte() {
    assert_eq!(
        calls(&[&[0x72, 0x81, 0x80, 0x80, 0x80, 0x51, 0x00], E]),
        ["through 0x10000000", "E"]
    );
}

#[test]
fn a_change_of_state_alone_is_an_ordinary_branch() {
    let to_non_secure = &[0x81, 0x41, 0x01];
    assert_eq!(calls(&[to_non_secure]), ["E", "0x8100 A32"]);
}

#[test]
fn hyp_mode_is_entered_and_left() {
    let (enter, leave) = (&[0x8b, 0x40, 0x87, 0x20], &[0x81, 0x41, 0x81, 0x00]);
    assert_eq!(
        calls(&[enter, leave]),
        ["hyp", "el=0x2", "0x8014 A32", "E", "el=0x1", "0x8100 A32"]
    );
}

#[test]
fn a_debug_halt_has_no_handler() {
    let (halt, exit) = (
        &[0x81, 0x80, 0x80, 0x80, 0x48, 0x02],
        &[0x08, 0x01, 0x90, 0, 0, 0x61],
    );
    assert_eq!(
        calls(&[halt, exit]),
        ["debug_halt", "TraceOn", "0x9000 T32"]
    );
}

#[test]
fn an_overflow_is_a_gap() {
    assert_eq!(
        calls(&[&[0x08, 0x00, 0x90, 0, 0, 0x41]]),
        ["overflow", "0x9000 A32"]
    );
}

#[test]
fn a_stay_in_thumbee_state_is_one_gap() {
    let (enter, leave) = (&[0x81, 0x80, 0x80, 0x80, 0x51, 0x40], &[0x81, 0x41, 0x00]);
    assert_eq!(
        calls(&[enter, E, &[0x03], leave, E]),
        ["E", "unsupported", "0x10000080 T32", "E"]
    );
}

#[test]
fn cycle_counts_come_before_what_they_lead_up_to() {
    let registers = Etm3Registers {
        etmcr: CYCLE_ACCURATE,
        ..CORTEX_A15
    };
    let packets: &[&[u8]] = &[
        &[0b1000_1110],
        &[0b1100_0100, 0x02],
        &[0x05, 0x08],
        &[0x08, 0x00, 0x90, 0, 0, 0x21, 0x78, 0xff, 0xff, 0xff, 0x7f],
        &[
            0x42, 0x81, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x00, 0x04,
        ],
    ];
    assert_eq!(
        calls_after::<Ptm>(registers, I_SYNC, packets).join(", "),
        "Cycles(3), N, Cycles(33), E, Cycles(2), E, 0x8008 A32, \
         TraceOn, Cycles(4294967294), 0x9000 A32, Cycles(1), time 0x1"
    );
}
