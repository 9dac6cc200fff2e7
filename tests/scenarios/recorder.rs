//! What Linux and perf leave out of a recording, or write oddly.

use std::os::unix::fs::MetadataExt;

use crate::support::*;

fn server(name: &str) -> Elf {
    Elf::aarch64(Kind::Executable).function(name, 0x1000, [NOP, RET])
}

#[test]
fn a_cpu_whose_hardware_id_is_in_an_earlier_file_has_the_id_that_the_driver_prefers() {
    let units = [0, 1].map(|cpu| Unit {
        sink: Some(7),
        ..etm4_unit(cpu)
    });
    // Each CPU's buffer holds the other's trace, as with a shared sink.
    let swapped = move |writer: &mut Writer, stamp: Stamp| {
        let other = units[1 - stamp.cpu as usize];
        writer.saved(
            stamp,
            &Formatter::single(other.trace_id, &loop_packets(other, 1)),
            0,
        )
    };
    let output = (loop_on(units).without_hardware_ids())
        .custom(swapped)
        .cpu(1)
        .record(Record::hardware_id(&units[1]))
        .custom(swapped)
        .convert();
    assert_eq!(output.gaps("reason"), NONE);
    assert_eq!(output.branches("cpu"), ["0", "0", "0", "1", "1", "1"]);
}

#[test]
fn but_not_if_another_cpu_has_that_id() {
    let units = [
        Unit {
            trace_id: 1,
            ..etm4_unit(0)
        },
        Unit {
            trace_id: 0x10,
            ..etm4_unit(1)
        },
    ];
    let output = (loop_on(units).without_hardware_ids().run_loop().cpu(1))
        .record(Record::hardware_id(&units[1]))
        .run_loop()
        .convert();
    assert_eq!(output.gaps("reason"), ["unknown_trace_id"]);
    assert_eq!(output.runs("cpu"), ["1"]);
}

#[test]
fn raw_trace_of_a_thread_has_no_cpu_unless_a_record_names_one() {
    let output = loop_on([Unit::trbe(0), Unit::trbe(1)])
        .setup(|setup| setup.per_thread = true)
        .custom(|writer, stamp| {
            let stamp = Stamp {
                cpu: u32::MAX,
                ..stamp
            };
            writer.saved(stamp, &loop_packets(Unit::trbe(1), 1), aux::RAW)
        })
        .cpu(1)
        .run_loop()
        .convert();
    assert_eq!(
        output.branches("cpu"),
        ["NULL", "NULL", "NULL", "1", "1", "1"]
    );
    assert_eq!(output.table("streams", "protocol"), ["ETE"]);
}

#[test]
fn trbes_padding_between_two_records_is_no_trace() {
    let output = loop_on([Unit::trbe(0)])
        .custom(|writer, stamp| {
            let packets = loop_packets(Unit::trbe(0), 1);
            let mut bytes = packets.clone();
            bytes.resize(0x80, 0x70);
            bytes.extend(&packets);
            for offset in [0, 0x80] {
                let (size, flags) = (packets.len() as u64, aux::RAW);
                writer.record(
                    stamp,
                    &Record::Aux {
                        offset,
                        size,
                        flags,
                    },
                )?;
            }
            writer.buffer(Buffer { stamp, offset: 0 }, &bytes)
        })
        .convert();
    assert_eq!(output.gaps("reason"), NONE);
    assert_eq!(
        output.branches("insn_count"),
        ["0", "3", "3", "0", "3", "3"]
    );
}

#[test]
fn zeros_after_each_entry_of_the_build_id_table_are_skipped() {
    let library = Elf::aarch64(Kind::Shared).function("f", 0x9000, [RET]);
    let scenario = loop_program().library("/lib/a.so", &library, 0).run_loop();
    let output = (scenario.trace_on(0x9000).atoms("E").files()).edit(|file| {
        let word = |at: usize| u64::from_le_bytes(*file[at..].first_chunk().unwrap()) as usize;
        // The table is the first of the sections that are listed after the records.
        let listed_at = word(40) + word(48);
        let (mut table, mut padded) = (&file[word(listed_at)..][..word(listed_at + 8)], Vec::new());
        while let [_, _, _, _, _, _, low, high, ..] = *table {
            padded.extend(
                table
                    .split_off(..u16::from_le_bytes([low, high]).into())
                    .unwrap(),
            );
            padded.extend([0; 36]);
        }
        let place = [file.len(), padded.len()].map(|word| (word as u64).to_le_bytes());
        file[listed_at..][..16].copy_from_slice(place.as_flattened());
        file.extend(padded);
    });
    let output = output.convert();
    assert_eq!(
        output.sorted("binaries", "dso verified"),
        ["/bin/program true", "/lib/a.so true"]
    );
    assert_eq!(output.stderr, "");
}

/// Processes 200 and 300 run two builds at one path. Each is in `cache`, if there is one, and its
/// mapping has that file's inode.
fn two_builds(cache: Option<&std::path::Path>) -> Output {
    let mut scenario = Scenario::new();
    for (pid, name) in [(200, "old"), (300, "new")] {
        let elf = server(name);
        let hex: String = elf
            .build_id()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let inode = cache.map(|cache| {
            let path = cache.join(".build-id").join(&hex[..2]).join(&hex[2..]);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, elf.to_bytes()).unwrap();
            let file = path.metadata().unwrap();
            (libc::major(file.dev()), libc::minor(file.dev()), file.ino())
        });
        let (major, minor, inode) = inode.unwrap_or((8, 1, pid.into()));
        let load = elf.loads()[0];
        let body = [
            &[pid, pid].map(u32::to_le_bytes).concat()[..],
            &[load.address, load.size, load.file_offset]
                .map(u64::to_le_bytes)
                .concat(),
            &[major, minor].map(u32::to_le_bytes).concat(),
            &[inode, 0].map(u64::to_le_bytes).concat(),
            b"\x05\0\0\0\x02\0\0\0/app/server\0",
        ];
        let entry = BuildId {
            path: "/app/server".into(),
            id: elf.build_id(),
            kernel: false,
        };
        scenario = (scenario
            .thread(Thread::main(pid))
            .record(Record::exec("server")))
        .record(Record::Other {
            kind: 10,
            body: body.concat(),
        })
        .custom(|writer, _| writer.build_id(entry))
        .cache(&elf.build_id(), "elf", elf.to_bytes())
        .trace_on(0x1000)
        .atoms("E")
        .end_fragment();
    }
    let output = scenario.files();
    if let Some(cache) = cache {
        std::os::unix::fs::symlink(cache, output.folder().join("symfs/.debug")).unwrap();
    }
    output.convert()
}

#[test]
fn two_builds_at_one_path_are_told_apart_by_inode() {
    let cache = tempfile::tempdir().unwrap();
    let output = two_builds(Some(cache.path()));
    let mut rows = output.branches("kind pid from_symbol");
    rows.retain(|row| row.starts_with("return"));
    assert_eq!(rows, ["return 200 old", "return 300 new"]);
}

#[test]
fn or_else_give_gaps() {
    let output = two_builds(None);
    assert_eq!(
        output.gaps("reason pid"),
        ["missing_binary 200", "missing_binary 300"]
    );
    assert!(output.gaps("detail")[0].contains("several builds of /app/server"));
}

#[test]
fn a_gap_says_where_a_binary_was_sought_and_which_files_were_other_builds() {
    let (ran, rebuilt) = (server("ran"), server("rebuilt"));
    let scenario = Scenario::new()
        .map("/app/server", &ran, 0)
        .install("/server", &rebuilt);
    let detail = &scenario
        .trace_on(0x1000)
        .atoms("E")
        .convert()
        .gaps("detail")[0];
    let hex: String = rebuilt
        .build_id()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    for words in [
        &format!("symfs/server is another build: its build ID is {hex}"),
        "no file at symfs/app/server, symfs/usr/lib/debug/app/server",
        "caches searched: debug",
    ] {
        assert!(detail.contains(words), "no {words:?} in: {detail}");
    }
}
