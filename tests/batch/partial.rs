//! Files that were converted while they were still being copied or recorded.

use crate::support::*;

const WHOLE: u64 = LONG_FRAGMENTS * (4 + 2 * 50);

/// The header of a recorder that is still running says that there is no data.
fn unfinished(mut file: Vec<u8>) -> Vec<u8> {
    file[48..56].fill(0);
    file
}

#[test]
fn the_whole_file_replaces_each_kind_of_partial_one() {
    let whole = long_recording(50);
    let half = whole[..whole.len() / 2].to_vec();
    const AUXTRACE: u8 = 71;
    let mut first_trace = u64::from_le_bytes(whole[40..48].try_into().unwrap()) as usize;
    while whole[first_trace] != AUXTRACE {
        first_trace +=
            u16::from_le_bytes([whole[first_trace + 6], whole[first_trace + 7]]) as usize;
    }
    for partial in [
        half.clone(),
        unfinished(half.clone()),
        unfinished(whole.clone()),
        whole[..whole.len() - 20].to_vec(),
        [&half[..], &vec![0; whole.len() - half.len()]].concat(),
        unfinished(whole[..first_trace].to_vec()),
    ] {
        let place = Place::new();
        place.write("in/perf.data.part", partial);
        place.convert("in --symfs symfs --label run=7").exits(0);
        std::fs::remove_file(place.path("in/perf.data.part")).unwrap();
        place.write("in/perf.data", &whole);
        let done = place.convert("in --symfs symfs").exits(0);
        assert_eq!(done.json()["inputs"][0]["replaced"], true);
        assert_eq!(place.sum("branches", "insn_count"), WHOLE);
        assert_eq!(place.listed("out --label run=7", "path"), ["in/perf.data"]);
        assert_eq!(place.files("out/_partial").len(), 0);
    }
}

#[test]
fn a_partial_file_adds_nothing_to_a_longer_one_in_any_order() {
    let whole = long_recording(50);
    for (names, jobs) in [
        (["a", "b", "c"], 1),
        (["c", "b", "a"], 1),
        (["b", "a", "c"], 4),
    ] {
        let place = Place::new();
        for (name, thirds) in names.into_iter().zip(1..) {
            place.write(format!("in/{name}"), &whole[..whole.len() * thirds / 3]);
        }
        for converted in [1, 0] {
            let json = place
                .convert(&format!("in --symfs symfs -j{jobs}"))
                .exits(0)
                .json();
            assert_eq!(
                (&json["converted"], &json["duplicate"]),
                (&converted.into(), &2.into())
            );
            assert_eq!(place.sum("branches", "insn_count"), WHOLE);
        }
    }
}

#[test]
fn another_recording_at_the_path_of_a_partial_one_is_a_new_one() {
    let whole = long_recording(50);
    let cut = whole.len() / 2;
    // It differs only in the last byte that the partial one has, or in an earlier one that is not 0.
    let mut alike = whole.clone();
    *alike[..cut].iter_mut().rfind(|byte| **byte != 0).unwrap() ^= 1;
    for other in [long_recording(51), alike] {
        let place = Place::new();
        place.write("perf.data", &whole[..cut]);
        place.convert("perf.data --symfs symfs").exits(0);
        place.write("perf.data", other);
        place.convert("perf.data --symfs symfs").exits(0);
        assert_eq!(place.complete_recordings().len(), 2);
    }
}

#[test]
fn a_merge_keeps_only_the_whole_one() {
    let (place, whole) = (Place::new(), long_recording(50));
    place.write("cut.data", &whole[..whole.len() / 2]);
    place.write("whole.data", whole);
    for name in ["cut", "whole"] {
        place
            .run(&format!("{name}.data -o {name} --symfs symfs"))
            .exits(0);
    }
    for sources in ["cut whole", "whole cut"] {
        place.restore("out", &Files::new());
        place.tool(&format!("merge {sources} -o out")).exits(0);
        assert_same(&place.tables("out"), &place.tables("whole"));
    }
}
