//! What `perf archive` makes, and other tar files.

use std::path::Path;

use tar::EntryType::{self, Link, Regular, Symlink};

use crate::support::*;

/// For a link, the content is its target. Names go in unchecked.
pub fn tar(entries: &[(EntryType, &str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(kind, name, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        let content = if kind == Regular {
            content
        } else {
            header.set_link_name_literal(content).unwrap();
            &[]
        };
        header.set_entry_type(kind);
        header.set_mtime(1_000_000_000);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content).unwrap();
    }
    archive.into_inner().unwrap()
}

/// As `perf archive` makes it for `program`, from a cache that knows it by another path.
pub fn perf_archive() -> Vec<u8> {
    let hex: String = program()
        .build_id()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let link = format!(".build-id/{}/{}", &hex[..2], &hex[2..]);
    let entries = [
        (
            Symlink,
            &*link,
            &*format!("../../home/loop/{hex}").into_bytes(),
        ),
        (
            Regular,
            &*format!("home/loop/{hex}/elf"),
            &*program().to_bytes(),
        ),
    ];
    compress("bz2", &tar(&entries))
}

fn bundle(rounds: usize) -> Vec<u8> {
    let entries = [
        (Regular, "perf.data", &*recording(rounds)),
        (Regular, "perf.symbols.tar.bz2", &*perf_archive()),
    ];
    compress("bz2", &tar(&entries))
}

#[test]
fn the_tarball_beside_a_recording_gives_its_binaries() {
    for (name, content) in [
        ("perf.data", recording(2)),
        ("perf.data.zst", compress("zst", &recording(2))),
    ] {
        for inputs in [
            "in".to_owned(),
            format!("in/{name}"),
            format!("in/{name} in/perf.data.tar.bz2"),
        ] {
            let place = Place::new();
            place.write(format!("in/{name}"), &content);
            place.write("in/perf.data.tar.bz2", perf_archive());
            let done = place.convert(&format!("{inputs} --strict")).exits(0);
            assert_eq!(done.outcomes(), [format!("converted in/{name}")]);
            assert_eq!(place.sum("branches", "insn_count"), instructions(2));
        }
    }
}

#[test]
fn a_tarball_of_binaries_alone_is_no_input() {
    let place = Place::new();
    place.write("perf.data.tar.bz2", perf_archive());
    place
        .convert("perf.data.tar.bz2")
        .exits(1)
        .says("keep it beside its perf.data");
}

#[test]
fn a_damaged_tarball_costs_only_its_binaries() {
    let place = Place::new();
    place.write("perf.data", recording(2));
    place.write("perf.data.tar.bz2", &perf_archive()[..100]);
    place
        .convert("perf.data")
        .exits(0)
        .says("perf.data.tar.bz2: cannot be unpacked");
    assert_eq!(place.column("gaps", "reason"), ["missing_binary"]);
}

#[test]
fn bundles_are_read_alone_and_within_an_archive() {
    let place = Place::new();
    place.write("in/perf.all-board.tar.bz2", bundle(1));
    let entries = [
        (Regular, "./monday/perf.all.tar.bz2", &*bundle(2)),
        (
            Regular,
            "./tuesday/perf.data.gz",
            &*compress("gz", &recording(3)),
        ),
        (Regular, "./tuesday/perf.data.tar.bz2", &*perf_archive()),
        (Link, "./wednesday", b"./tuesday/perf.data.gz"),
    ];
    place.write("in/week.tar", tar(&entries));
    for outcome in ["converted", "skipped"] {
        let expected = [
            format!("{outcome} in/perf.all-board.tar.bz2"),
            format!("{outcome} in/week.tar/monday/perf.all.tar.bz2"),
            format!("{outcome} in/week.tar/tuesday/perf.data.gz"),
            "duplicate in/week.tar/wednesday".to_owned(),
        ];
        assert_eq!(place.convert("in --strict").exits(0).outcomes(), expected);
    }
    assert_eq!(
        place.sum("branches", "insn_count"),
        (1..=3).map(instructions).sum::<u64>()
    );
}

#[test]
fn no_entry_lands_or_points_outside_the_scratch_folder() {
    let place = Place::new();
    place.write("kept/perf.data", recording(9));
    let (kept, before) = (place.path("kept"), place.files("kept"));
    let kept = kept.to_str().unwrap();
    let entries = [
        (Regular, "../../../kept/climbed", &b"x"[..]),
        (Regular, &*format!("{kept}/absolute"), b"x"),
        (Symlink, "absolute", kept.as_bytes()),
        (Regular, "absolute/through", b"x"),
        (Symlink, "relative", b"../../../kept"),
        (Regular, "relative/through", b"x"),
        (Symlink, "peek", b"../../../kept"),
        (Link, "hard", b"../../../kept/perf.data"),
        (Regular, "hard", b"x"),
        (Regular, "perf.data", &*recording(1)),
    ];
    place.write("odd.tar", tar(&entries));
    let done = place
        .convert("odd.tar")
        .exits(0)
        .says("outside the archive");
    assert_eq!(done.outcomes(), ["converted odd.tar"]);
    assert_same(&place.files("kept"), &before);
}

#[test]
fn archives_nest_only_so_deep() {
    let place = Place::new();
    let wrap = |inner: Vec<u8>, _| tar(&[(Regular, "inner", &inner)]);
    place.write("four.tar", (0..4).fold(recording(1), wrap));
    place.write("five.tar", (0..5).fold(recording(1), wrap));
    place.convert("four.tar").exits(0);
    place
        .convert("five.tar")
        .exits(1)
        .says("which is the limit");
}

#[test]
#[ignore = "needs the corpus"]
fn real_tarballs_and_snapshots_are_found_in_their_folders() {
    let corpus = std::env::var("ETM2PARQUET_CORPUS").expect("ETM2PARQUET_CORPUS is set");
    let place = Place::new();
    std::os::unix::fs::symlink(Path::new(&corpus).join("real"), place.path("real")).unwrap();
    let single = "real/sort_single_thread";
    let unpacked = format!("{single}/perf.data --buildid-dir {single}/debug");
    place.write(
        "alone/perf.data",
        std::fs::read(place.path(single).join("perf.data")).unwrap(),
    );
    place
        .run(&format!(
            "{} -o by-hand",
            unpacked.replacen(single, "alone", 1)
        ))
        .exits(0);
    place.convert(single).exits(0);
    assert_same(
        &place.tables("out/branches"),
        &place.tables("by-hand/branches"),
    );
    assert!(place.sum("branches", "insn_count") > 0);

    let snapshots = Path::new(&corpus).join("snapshots");
    let entries = walkdir::WalkDir::new(&snapshots).into_iter().flatten();
    let count = entries
        .filter(|entry| entry.file_name() == "snapshot.ini")
        .count();
    let done = place
        .command("-o snapshots --json --summary-only")
        .arg(snapshots)
        .output();
    assert_eq!(Done::from(done.unwrap()).outcomes().len(), count);
}

#[test]
fn no_table_names_the_scratch_folder() {
    let place = Place::new();
    place.write("in/a.tar.bz2", bundle(1));
    place.write("in/b.tar.bz2", bundle(2));
    place.run("in -o first").exits(0);
    place.convert("in").exits(0);
    assert_same(&place.files("out"), &place.files("first"));
    assert!(place.column("binaries", "path")[0].starts_with(".build-id/"));
}
