use super::test_file::{File, words};
use crate::address::{FileOffset, RuntimeAddress};
use crate::gap::Loss;
use crate::recording::{Fragment, Lookup, Recording, Space, Window};

const TRUNCATED: u64 = 1;
const OVERWRITE: u64 = 2;
const RAW: u64 = 0x100;
const KERNEL: u64 = 1;
const USER: u64 = 2;
const EXEC: u64 = 0x2000;

/// Each fragment as its losses around the buffer offsets of its bytes.
fn fragments(recording: &Recording) -> Vec<String> {
    let loss = |loss: Option<Loss>| {
        loss.map(|loss| {
            format!(
                "{}({})",
                loss.reason.name(),
                loss.bytes.map_or("?".into(), |n| n.to_string())
            )
        })
    };
    let describe = |fragment: &Fragment| {
        let bytes: Vec<u8> = fragment
            .extents
            .iter()
            .flat_map(|e| recording.bytes(e.clone()))
            .copied()
            .collect();
        assert!(
            bytes.windows(2).all(|pair| pair[0] + 1 == pair[1]),
            "{bytes:?}"
        );
        let offsets = bytes.last().map(|last| format!("{}..{last}", bytes[0] - 1));
        let parts = [
            loss(fragment.lost_before.as_deref().copied()),
            offsets,
            loss(fragment.lost_after.as_deref().copied()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    recording.fragments.iter().map(describe).collect()
}

fn path_at(recording: &Recording, space: &Space, ip: u64, moment: u64) -> Option<String> {
    match space.lookup(
        RuntimeAddress(ip),
        Window {
            start: moment,
            end: moment,
        },
    ) {
        Lookup::One(index) => Some(
            recording.binaries[space.mappings[index as usize].binary as usize]
                .path
                .to_string(),
        ),
        _ => None,
    }
}

#[test]
fn overlapping_snapshots_give_every_saved_byte_once() {
    let file = File::new()
        .aux(64, 64, OVERWRITE)
        .aux(128, 64, OVERWRITE)
        .aux(240, 112, OVERWRITE);
    let file = file.save(32..96).save(48..160).save(48..160).save(192..240);
    assert_eq!(
        fragments(&file.open()),
        [
            "lost_records(32) 32..64",
            "64..128",
            "128..160 lost_records(32)",
            "192..240"
        ]
    );
}

#[test]
fn a_frame_whose_start_was_overwritten_is_lost_whole() {
    let file = File::new().aux(64, 64, OVERWRITE).save(24..64);
    assert_eq!(fragments(&file.open()), ["lost_records(32) 32..64"]);
}

#[test]
fn padding_is_never_trace() {
    let file = File::new()
        .aux(0, 10, RAW)
        .save(0..10)
        .aux(10, 11, RAW)
        .save(10..21);
    assert_eq!(fragments(&file.open()), ["0..10", "10..21"]);
    let file = file.aux(21, 100, RAW);
    assert_eq!(
        fragments(&file.open()),
        ["0..10", "10..21", "lost_records(100)"]
    );
}

#[test]
fn bytes_with_no_aux_record_decode_in_their_place() {
    let file = File::new()
        .at(10, 0, 7)
        .aux(16, 16, 0)
        .at(20, 0, 7)
        .aux(48, 16, 0)
        .save(0..80);
    assert_eq!(
        fragments(&file.open()),
        ["0..16", "16..32", "32..48", "48..64", "64..80"]
    );
    assert_eq!(
        file.open().fragments[2].window,
        Window { start: 10, end: 20 }
    );
}

#[test]
fn a_full_buffer_loses_old_frames_or_new_raw_trace() {
    let file = File::new()
        .aux(0, 16, TRUNCATED)
        .aux(16, 0, 0)
        .aux(16, 16, TRUNCATED | RAW);
    let file = file.aux(32, 0, TRUNCATED).save(0..32);
    assert_eq!(
        fragments(&file.open()),
        [
            "truncated(?) 0..16 truncated(?)",
            "16..32 truncated(?)",
            "truncated(?)"
        ]
    );
}

#[test]
fn a_cut_payload_keeps_its_first_bytes() {
    let mut file = File::new().aux(0, 64, 0).save(0..64);
    file.bytes.truncate(file.bytes.len() - 16);
    assert_eq!(fragments(&file.open()), ["0..48 truncated(16)"]);
}

#[test]
fn a_fragment_may_hold_what_another_cpu_began_earlier() {
    let start = |flags| {
        let file = File::new().at(10, 1, 8).start().at(20, 0, 7).start();
        file.at(30, 0, 7)
            .aux(0, 16, flags)
            .save(0..16)
            .open()
            .fragments[0]
            .window
            .start
    };
    assert_eq!((start(0), start(RAW)), (10, 20));
}

#[test]
fn records_straddle_the_records_that_compress_them() {
    let file = File::new()
        .compressed(|file| file.aux(0, 16, 0).aux(16, 32, 0))
        .save(0..48);
    assert_eq!(fragments(&file.open()), ["0..16", "16..48"]);
}

#[test]
fn simpleperf_compresses_payloads_too() {
    let packed = zstd::encode_all(&Vec::from_iter(1..=48)[..], 1).unwrap();
    let file = File::new().compressed(|file| file.aux(0, 16, 0).aux(16, 32, 0));
    let mut file = file.record(71, 0, &words(&[packed.len() as u64, 0, 0, 0, 0]));
    let payload = FileOffset(file.bytes.len() as u64);
    file.bytes.extend(packed);
    let recording = file.open();
    assert_eq!(fragments(&recording), ["0..16", "16..48"]);
    assert_eq!(
        recording.file_offset(recording.fragments[1].extents[0].start),
        payload
    );
}

#[test]
fn a_child_has_its_parents_code_and_name_until_it_execs() {
    let file = File::new()
        .comm(0, "sh")
        .map(USER, 0x1000, 0x1000, "/bin/sh");
    let file = file
        .at(30, 1, 8)
        .comm(EXEC, "ls")
        .map(USER, 0x1000, 0x100, "/bin/ls");
    let recording = file.at(20, 0, 7).fork(0, 7, 8).fork(EXEC, 7, 9).open();
    let child = recording.process(8).unwrap();
    let paths = [19, 20, 30].map(|moment| path_at(&recording, child, 0x1000, moment));
    assert_eq!(
        paths,
        [None, Some("/bin/sh".into()), Some("/bin/ls".into())]
    );
    assert_eq!(path_at(&recording, child, 0x1800, 30), None);
    assert!(recording.process(9).is_none());
    let (before, after) = (recording.thread(8, 29), recording.thread(8, 30));
    assert_eq!(
        (before.comm.as_deref(), before.program, before.until),
        (Some("sh"), 0, 30)
    );
    assert_eq!((after.comm.as_deref(), after.program), (Some("ls"), 1));
}

#[test]
fn a_huge_kernel_swallows_no_module() {
    let file = File::new()
        .map(KERNEL, 0x9000, 0x100, "[above]")
        .map(KERNEL, 0x1000, 0x100, "/b.ko.xz");
    let recording = file
        .map(KERNEL, 0x5000, u64::MAX, "[kernel.kallsyms]_stext")
        .open();
    let kernel = recording.kernel(0).unwrap();
    let paths =
        [0x1000, 0x5000, 0x9000, 0x9100].map(|ip| path_at(&recording, kernel, ip, 1).unwrap());
    assert_eq!(
        paths,
        [
            "/b.ko.xz",
            "[kernel.kallsyms]",
            "[above]",
            "[kernel.kallsyms]"
        ]
    );
}

#[test]
fn a_thread_may_migrate_only_where_it_changes_cpu() {
    let file = File::new()
        .at(10, 0, 7)
        .start()
        .at(20, 0, 7)
        .start()
        .at(30, 1, 7)
        .start();
    let recording = file.save(0..16).open();
    let migrates = |start, end| recording.may_migrate(7, Window { start, end });
    assert_eq!(
        [migrates(0, 29), migrates(25, 30), migrates(31, 99)],
        [false, true, false]
    );
}

#[test]
fn damage_never_panics_and_keeps_the_trace_before_it() {
    let sound = File::new().start().aux(0, 32, 0).save(0..32);
    let file = sound
        .clone()
        .comm(EXEC, "a")
        .map(USER, 1, 9, "a")
        .fork(0, 7, 8);
    let file = file
        .map(KERNEL, 9, 9, "[a]")
        .record(21, 0, &words(&[1 << 56 | 1]));
    let file = file
        .compressed(|file| file.aux(32, 16, 0))
        .aux(80, 32, OVERWRITE)
        .save(16..80)
        .bytes;
    for position in 0..file.len() {
        let changed = [0, 0x7f, 0x80, 0xff]
            .map(|byte| [&file[..position], &[byte], &file[position + 1..]].concat());
        for damaged in changed.iter().map(Vec::as_slice).chain([&file[..position]]) {
            let outcome = Recording::from_bytes(damaged);
            // A trace ID of an unknown version is refused.
            if position >= sound.bytes.len()
                && !outcome
                    .as_ref()
                    .is_err_and(|e| e.to_string().contains("HW_ID"))
            {
                let recording = outcome.unwrap();
                let bytes = |f: &Fragment| {
                    f.extents
                        .iter()
                        .flat_map(|e| recording.bytes(e.clone()))
                        .copied()
                        .collect::<Vec<_>>()
                };
                assert!(
                    recording
                        .fragments
                        .iter()
                        .any(|f| bytes(f) == Vec::from_iter(1..=32)),
                    "{position}"
                );
            }
        }
    }
}
