//! Synchronisation and the shared packets, shown through PTM.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::testing::{A_SYNC, CORTEX_A9, CORTEX_A15, calls, calls_after, calls_in_cuts};
use super::{Decoder, Dialect};
use crate::coresight::Etm3Registers;
use crate::coresight::etm3::Etm3;
use crate::coresight::ptm::Ptm;

const I_SYNC: &[u8] = &[0x08, 0x00, 0x80, 0, 0, 0x01];
const E: &[u8] = &[0x84];
const RESERVED: &[u8] = &[0x10];
const TIME_0X105: &[u8] = &[0x42, 0x85, 0x82, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x00];

fn from_start(packets: &[&[u8]]) -> Vec<String> {
    calls::<Ptm>(CORTEX_A15, packets)
}

fn in_sync(packets: &[&[u8]]) -> Vec<String> {
    calls_after::<Ptm>(CORTEX_A15, I_SYNC, packets)
}

#[test]
fn bytes_before_the_first_sync_are_one_gap() {
    assert_eq!(
        from_start(&[&[0, 7, 0, 0, 0x80], A_SYNC, I_SYNC]),
        ["no_sync 0+5", "Sync", "0x8000 A32"]
    );
    assert_eq!(
        from_start(&[&[7], A_SYNC, E, E, I_SYNC]),
        ["no_sync 0+9", "Sync", "0x8000 A32"]
    );
    assert_eq!(
        from_start(&[&[7], A_SYNC, RESERVED, A_SYNC, I_SYNC])[..2],
        ["no_sync 0+8", "Sync"]
    );
    assert_eq!(from_start(&[I_SYNC, E, &[0, 0]]), ["no_sync 0+9"]);
}

#[test]
fn zeros_are_no_gap() {
    let zeros = &[0; 40];
    assert!(from_start(&[zeros]).is_empty());
    assert_eq!(
        from_start(&[zeros, A_SYNC, I_SYNC, zeros, A_SYNC, E, zeros]),
        ["Sync", "0x8000 A32", "E"]
    );
}

#[test]
fn a_timestamp_before_the_i_sync_is_kept() {
    assert_eq!(
        from_start(&[&[7], A_SYNC, TIME_0X105, I_SYNC])[..3],
        ["no_sync 0+1", "time 0x105", "Sync"]
    );
}

#[test]
fn a_bad_packet_costs_the_bytes_up_to_the_next_sync() {
    assert_eq!(
        in_sync(&[E, RESERVED, E, I_SYNC, A_SYNC, I_SYNC, E]),
        ["E", "bad_packet 13+8", "Sync", "0x8000 A32", "E"]
    );
    assert_eq!(in_sync(&[&[0, 0, 0x80], E]), ["bad_packet 12+4"]);
    let address_in_no_set = &[0x81, 0x80, 0x80, 0x80, 0x00];
    assert_eq!(in_sync(&[address_in_no_set]), ["bad_packet 12+5"]);
}

#[test]
fn a_fragment_that_ends_inside_a_packet_is_truncated() {
    assert_eq!(in_sync(&[E, &I_SYNC[..3]]), ["E", "truncated 13+3"]);
}

#[test]
fn a_timestamp_replaces_the_low_bits_of_the_last() {
    let all_ones = [&[0x46][..], &[0xff; 9]].concat();
    assert_eq!(
        in_sync(&[TIME_0X105, &[0x42, 0x09], &all_ones, &[0x42, 0x80, 0x00]]),
        [
            "time 0x105",
            "time 0x109",
            "time 0xffffffffffffffff",
            "time 0xffffffffffffc000"
        ]
    );
}

#[test]
fn a_timestamp_whose_high_bits_were_lost_is_not_reported() {
    let short = &[0x42, 0x09];
    assert!(in_sync(&[short]).is_empty());
    assert_eq!(
        in_sync(&[TIME_0X105, RESERVED, A_SYNC, I_SYNC, short]),
        ["time 0x105", "bad_packet 22+1", "Sync", "0x8000 A32"]
    );
}

#[test]
fn gray_coded_timestamps_are_amended_before_they_are_converted() {
    let top_bit = &[0x42, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x20];
    assert_eq!(
        calls_after::<Ptm>(CORTEX_A9, I_SYNC, &[top_bit, &[0x42, 0b11]]),
        ["time 0xffffffffffff", "time 0xfffffffffffd"]
    );
}

#[test]
fn a_context_id_has_the_configured_size() {
    for (size, id, text) in [
        (1, &[1][..], "id=0x1"),
        (2, &[1, 2], "id=0x201"),
        (3, &[1, 2, 3, 4], "id=0x4030201"),
    ] {
        let registers = Etm3Registers {
            etmcr: size << 14,
            ..CORTEX_A15
        };
        assert_eq!(
            calls::<Ptm>(registers, &[A_SYNC, I_SYNC, id, &[0x6e], id, E]),
            ["Sync", text, "0x8000 A32", text, "E"]
        );
    }
    assert_eq!(in_sync(&[&[0x6e]]), ["bad_packet 12+1"]);
}

#[test]
fn vmid_trigger_and_ignore() {
    assert_eq!(
        in_sync(&[&[0x3c, 0x85], &[0x0c], &[0x66], E]),
        ["vmid=0x85", "Event(Event, None)", "E"]
    );
}

fn described<D: Dialect>(
    registers: &Etm3Registers,
    bytes: &[u8],
) -> (Vec<(u64, usize, String)>, usize) {
    let mut lines = Vec::new();
    let used = Decoder::<D>::new(registers).describe(bytes, 0, &mut |line| {
        lines.push((line.at, line.len, line.text))
    });
    (lines, used)
}

#[test]
fn packets_are_described() {
    let bytes = [
        &[7, 7],
        A_SYNC,
        &[0x03],
        I_SYNC,
        &[0x8a],
        &[0x05],
        TIME_0X105,
        RESERVED,
    ]
    .concat();
    let (lines, _) = described::<Ptm>(&CORTEX_A15, &bytes);
    let lines: Vec<_> = lines
        .iter()
        .map(|(at, len, text)| format!("{at}+{len} {text}"))
        .collect();
    assert_eq!(
        lines,
        [
            "0+2 (not synchronised)",
            "2+6 A-sync",
            "8+1 Branch Address: high bits unknown",
            "9+6 I-sync, periodic: 0x8000 A32",
            "15+1 Atoms: EN",
            "16+1 Branch Address: 0x8008 A32",
            "17+10 Timestamp: 0x105",
            "27+1 (bad: a reserved packet header)",
        ]
    );
}

/// Random bytes with enough syncs among them for most to be parsed.
fn noise() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        3 => Just([A_SYNC, &[0x08]].concat()),
        1 => vec(Just(0), 1..9),
        4 => vec(any::<u8>(), 1..8),
        4 => vec(0x80..=0xff_u8, 1..12),
        3 => proptest::sample::select(&[0x04, 0x08, 0x42, 0x6e, 0x70, 0x72, 0x76][..]).prop_map(|header| vec![header]),
    ];
    vec(piece, 0..60).prop_map(|pieces| pieces.concat())
}

fn assert_cuts_do_not_matter<D: Dialect>(registers: &Etm3Registers, bytes: &[u8], cuts: &[usize]) {
    let whole = calls_in_cuts::<D>(registers, bytes, &[bytes.len()]);
    assert_eq!(whole, calls_in_cuts::<D>(registers, bytes, cuts));
    assert!(whole.is_sorted_by_key(|&(at, _)| at), "{whole:?}");
    let (lines, used) = described::<D>(registers, bytes);
    assert_eq!(lines.iter().map(|(_, len, _)| len).sum::<usize>(), used);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_bytes_give_the_same_calls_however_they_are_cut(
        (etmcr, etmccer, etmidr) in any::<(u32, u32, u32)>(),
        bytes in noise(),
        cuts in vec(1..20_usize, 1..8),
    ) {
        let registers = Etm3Registers { etmcr, etmccer, etmidr };
        assert_cuts_do_not_matter::<Etm3>(&registers, &bytes, &cuts);
        assert_cuts_do_not_matter::<Ptm>(&registers, &bytes, &cuts);
    }
}
