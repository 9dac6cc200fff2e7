//! Partial files that were converted in format 1, which kept no hashes of them.

use std::fs::{self, File};

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// As `examples/demo/perf.truth.csv` has it.
const WHOLE: u64 = 347_231;

fn demo() -> Vec<u8> {
    fs::read(format!("{ROOT}/examples/demo/perf.data")).unwrap()
}

/// Has the whole file as `perf.data`, and one of the datasets in `format_1` as `folder`.
fn place_with(dataset: &str, folder: &str) -> Place {
    let place = Place::new();
    place.write("perf.data", demo());
    place.restore(
        "symfs",
        &place.files(&format!("{ROOT}/examples/demo/symfs")),
    );
    let file = File::open(format!("{ROOT}/tests/batch/format_1/{dataset}.tar.gz")).unwrap();
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(file));
    archive.unpack(place.path(folder)).unwrap();
    place
}

const CONVERT: &str = "perf.data --symfs symfs --summary-only";

#[test]
fn the_whole_file_replaces_it_in_place_and_after_a_merge() {
    for dataset in ["copying", "recording", "nearly"] {
        for folder in ["out", "old"] {
            let place = place_with(dataset, folder);
            if folder == "old" {
                place.tool("merge old -o between").exits(0);
                place.tool("merge between -o out").exits(0);
            }
            let done = place.convert(CONVERT).exits(0);
            assert_eq!(done.json()["inputs"][0]["replaced"], true, "{dataset}");
            assert_eq!(place.sum("threads", "instructions"), WHOLE);
            assert_eq!(place.files("out/_partial").len(), 0);
        }
    }
}

#[test]
fn a_file_that_differs_in_its_last_byte_is_another_recording() {
    let (place, mut other) = (place_with("copying", "out"), demo());
    other[7999] ^= 1;
    place.write("perf.data", other);
    place.convert(CONVERT).exits(0);
    assert_eq!(place.complete_recordings().len(), 2);
}

#[test]
fn without_the_manifest_a_file_cut_after_its_records_is_still_replaced() {
    let place = place_with("nearly", "out");
    fs::remove_dir_all(place.path("out/_inputs")).unwrap();
    place.convert(CONVERT).exits(0);
    assert_eq!(place.sum("threads", "instructions"), WHOLE);
}

#[test]
fn a_doubtful_file_is_refused_with_a_remedy_that_works() {
    for force in [false, true] {
        let place = place_with("copying", "out");
        fs::remove_dir_all(place.path("out/_inputs")).unwrap();
        let [old] = place.complete_recordings().try_into().unwrap();
        let refused = place.convert(CONVERT).exits(1);
        refused
            .says("same run as copying.data")
            .says(&format!("--recording {old}"));
        assert_eq!(place.complete_recordings(), [&*old]);
        if force {
            place.convert(&format!("{CONVERT} --force")).exits(0);
        } else {
            place
                .tool(&format!("remove out --recording {old}"))
                .exits(0);
            place.convert(CONVERT).exits(0);
        }
        assert_eq!(place.complete_recordings().len(), 1 + usize::from(force));
    }
}

#[test]
fn a_merge_does_not_add_it_to_the_whole_one() {
    let place = place_with("recording", "old");
    place.convert(CONVERT).exits(0);
    let refused = place.tool("merge old -o out").exits(1);
    refused.says("same run as perf.data");
    assert_eq!(place.sum("threads", "instructions"), WHOLE);
}

#[test]
fn a_cut_file_is_not_added_to_the_whole_one_of_format_1() {
    let place = place_with("copying", "unused");
    place.restore("out", &format_1());
    place.write("perf.data", &demo()[..60_000]);
    place.convert(CONVERT).exits(1).says("same run as");
    assert_eq!(place.complete_recordings().len(), 1);
}
