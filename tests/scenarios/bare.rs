//! Bare trace buffers and snapshots, with code from `--elf`.

use std::fs;

use etm2parquet_testkit::frames::through_port;
use etm2parquet_testkit::patch_tables::{Alternative, PatchTables};
use etm2parquet_testkit::random::Random;
use etm2parquet_testkit::tracer::{Tracer, Waypoint};

use crate::support::*;

const BASE: u64 = 0xaaaa_dd37_0000;
const CONVERT: &str = "convert trace.bin -o out --raw etm4";

fn spin() -> Vec<u8> {
    let elf = Elf::aarch64(Kind::Executable).function("spin", 0x1000, loop_code(0x1000));
    elf.to_bytes()
}

/// A folder with `trace.bin`, and the loop at 0x1000 as `spin`.
fn folder(trace: impl Into<Vec<u8>>) -> Output {
    let scenario = Scenario::new().file("spin", spin());
    scenario.file("trace.bin", trace).files()
}

#[track_caller]
fn converted(folder: Output, command: &str) -> Output {
    _ = fs::remove_dir_all(folder.folder().join("out"));
    let output = folder.run(command);
    assert_eq!(output.status, Some(0), "{}", output.stderr);
    output
}

fn loop_at(unit: Unit, address: u64, tid: u32) -> Vec<u8> {
    let mut encoder = Encoder::new(unit);
    encoder.trace_on(address, Context::user(tid));
    outcomes("E N E").for_each(|taken| encoder.atom(taken));
    encoder.drain()
}

fn framed_loop(address: u64) -> Vec<u8> {
    Formatter::single(0x10, &loop_at(etm4_unit(0), address, PID))
}

#[test]
fn a_buffer_is_read_with_frames_without_and_from_a_port() {
    let frames = framed_loop(0x1000);
    let port = through_port(&frames, &mut Random(1));
    for (trace, id) in [
        (loop_packets(etm4_unit(0), 1), "NULL"),
        ([&[0; 4096], &frames[..], &[0; 4096]].concat(), "16"),
        (frames, "16"),
        (port, "16"),
    ] {
        let output = converted(folder(trace), &format!("{CONVERT} --elf spin"));
        assert_eq!(output.flow(), LOOP);
        assert_eq!(output.gaps("reason"), NONE);
        assert_eq!(output.table("streams", "trace_id"), [id]);
        assert_eq!(output.table("recordings", "format"), ["raw"]);
        assert_eq!(output.stderr, "");
    }
}

#[test]
fn each_trace_id_is_a_stream_and_its_context_id_a_thread() {
    let mut frames = Formatter::default();
    for id in 1..=0x6f {
        // Under a kernel at EL2, the thread ID is in the VMID.
        let thread_id = [ThreadId::ContextId, ThreadId::Vmid][id % 2];
        let unit = Unit {
            thread_id,
            ..etm4_unit(0)
        };
        frames.push(id as u8, &loop_at(unit, 0x1000, 1000 + id as u32));
    }
    let output = converted(folder(frames.finish()), &format!("{CONVERT} --elf spin"));
    let each = |line: fn(usize) -> String| Vec::from_iter((1..=0x6f).map(line));
    let streams = output.table("streams", "trace_id instructions");
    assert_eq!(streams, each(|id| format!("{id} 6")));
    assert_eq!(output.runs("tid"), each(|id| (1000 + id).to_string()));
}

#[test]
fn an_address_may_be_typed_as_tools_print_it() {
    let mut output = folder(framed_loop(BASE));
    fs::write(output.folder().join("me@home"), spin()).unwrap();
    for elf in [
        "spin@0xaaaadd370000",
        "spin@aaaadd370000",
        "spin@0XAAAADD370000",
        "spin@0000aaaadd370000",
        "spin@0xaaaa_dd37_0000",
        "spin@aaaadd370000-aaaadd371000",
        "me@home@0xaaaadd370000",
    ] {
        output = converted(output, &format!("{CONVERT} --elf {elf}"));
        let row = &output.branches("from_ip from_address from_symbol")[1];
        assert_eq!(row, "0xaaaadd370008 0x1008 spin", "{elf}");
    }
    for (elf, word) in [
        (format!("spin@{BASE}"), "0xaaaadd370000"),
        ("spin@main".into(), "no number"),
        ("spin@".into(), "no number"),
        ("absent@0x1000".into(), "No such file"),
    ] {
        output = output.run(&format!("{CONVERT} --elf {elf}"));
        output.assert_failed(2, &[word]);
    }
    fs::write(output.folder().join("trace.bin"), framed_loop(0x1000)).unwrap();
    let output = converted(output, &format!("{CONVERT} --elf me@home"));
    assert_eq!(output.flow(), LOOP);
}

#[test]
fn a_register_may_be_named_as_arm_sysfs_or_a_snapshot_does() {
    let mut output = folder(framed_loop(0x1000));
    for register in [
        "TRCCONFIGR=0x10c1",
        "trcconfigr=0X10C1",
        "trcconfig=10c1",
        "mgmt/trcconfig:0x10c1\r,,",
        "TRCCONFIGR(0x004)=000010C1,TRCAUTHSTATUS=0xcc",
    ] {
        output = converted(output, &format!("{CONVERT} --register {register}"));
        assert_eq!(output.table("streams", "configuration"), ["4289"]);
    }
    for (register, status, word) in [
        ("TRCCONFIGR=1001", 2, "0x1001 or 0x3e9"),
        ("TRCCONFIG_R=1", 2, "TRCCONFIGR, "),
        ("TRCIDR0=0x100000000", 2, "32 bits"),
        ("TRCIDR0", 2, "NAME=VALUE"),
        ("ETMCR=0x0", 1, "has no register ETMCR"),
        ("TRCIDR2=0x0", 1, "does not parse with the given TRCIDR2"),
        ("TRCCONFIGR=0x7", 1, "data trace"),
    ] {
        output = output.run(&format!("{CONVERT} --register {register}"));
        output.assert_failed(status, &[word]);
    }
}

#[test]
fn missing_or_misplaced_code_is_told_with_the_addresses_that_ran() {
    const RAN: &str = "the trace ran in 0xaaaadd370000-0xaaaadd370000";
    let output = converted(folder(framed_loop(BASE)), CONVERT);
    output.assert_failed(0, &[RAN, "--elf FILE@ADDRESS"]);
    assert_eq!(output.gaps("reason ip"), ["unmapped 0xaaaadd370000"]);

    // No --force is needed to put it right.
    let output = output.run(&format!("{CONVERT} --elf spin"));
    output.assert_failed(0, &[RAN, "spin, whose code is placed at 0x1000-0x2000"]);
    let output = output.run(&format!("{CONVERT} --elf spin@{:#x}", BASE - 12));
    output.assert_failed(0, &[RAN, "contradicts"]);
    assert_eq!(output.flow(), NONE);
    let output = output.run(&format!("{CONVERT} --elf spin@{BASE:#x}"));
    assert_eq!(output.branches("insn_count"), ["0", "3", "3"]);
    let again = output.run(&format!("{CONVERT} --elf ./spin@{BASE:x}"));
    assert!(again.stdout.contains("1 skipped"), "{}", again.stdout);
}

#[test]
fn what_only_the_code_shows_is_found_by_trying() {
    let code = [bl(0x1010), WFI, BR_X1, NOP, RET];
    let elf = Elf::aarch64(Kind::Executable).function("idle", 0x1000, code);
    for protocol in [Protocol::Etm4, Protocol::Ete] {
        for options in 0..4 {
            let unit = Unit {
                return_stack: options & 1 == 1,
                waits_are_waypoints: options & 2 == 2,
                ..Unit::new(protocol, 0)
            };
            let mut tracer = Tracer::new(unit, Context::user(PID));
            tracer.trace_on(0x1000);
            let jump = |target| Waypoint::Indirect { target, link: None };
            for _ in 0..3 {
                let (target, link) = (0x1010, Some(0x1004));
                tracer.waypoint(Waypoint::Direct { target, link });
                tracer.waypoint(jump(0x1004));
                if unit.waits_are_waypoints {
                    tracer.waypoint(Waypoint::Direct {
                        target: 0x1008,
                        link: None,
                    });
                }
                tracer.waypoint(jump(0x1000));
            }
            let output = folder(tracer.drain());
            fs::write(output.folder().join("idle"), elf.to_bytes()).unwrap();
            let raw = format!("{protocol:?}");
            let output = converted(
                output,
                &format!("convert trace.bin -o out --raw {raw} --elf idle"),
            );
            let round = ["call 1", "return 1", "indirect_jump 2"];
            assert_eq!(
                output.branches("kind insn_count")[1..],
                round.repeat(3),
                "{unit:?}"
            );
        }
    }
}

#[test]
fn the_depth_of_speculation_must_be_given() {
    let unit = Unit {
        speculation: 16,
        ..etm4_unit(0)
    };
    let mut tracer = Tracer::new(unit, Context::user(PID));
    tracer.trace_on(0x1000);
    let (target, link) = (0x1004, None);
    (0..20).for_each(|_| _ = tracer.waypoint(Waypoint::Direct { target, link }));
    let output = folder(tracer.drain()).run(&format!("{CONVERT} --elf spin"));
    output.assert_failed(1, &["--register TRCIDR8=", "trcidr/trcidr8"]);
    let output = converted(
        output,
        &format!("{CONVERT} --elf spin --register trcidr8=16"),
    );
    assert_eq!(output.table("streams", "instructions gaps"), ["41 0"]);
}

#[test]
fn a_register_that_nothing_settles_is_named() {
    let elf = Elf::arm(Kind::Executable).code(0x1000, [a32::NOP; 20]);
    // An I-sync, and a header of 9 atoms or, if cycles are traced, of 2 cycles and none.
    let trace = [
        0, 0, 0, 0, 0, 0x80, 0x08, 0x21, 0x00, 0x10, 0, 0, 0x84, 0xa4,
    ];
    let scenario = Scenario::new().file("trace.bin", trace);
    let command = "convert trace.bin -o out --raw etm3 --elf program";
    let output = scenario
        .file("program", elf.to_bytes())
        .files()
        .run(command);
    output.assert_failed(1, &["--register ETMCR=", "mgmt/etmcr"]);
    let output = converted(output, &format!("{command} --register ETMCR=0"));
    assert_eq!(output.table("streams", "instructions"), ["10"]);
}

#[test]
fn a_kernels_patches_are_worked_out() {
    const TEXT: u64 = 0xffff_8000_0800_0000;
    const SLIDE: u64 = 0x2a5e_1c20_0000;
    let code = [NOP, RET, RET, b(TEXT + 8)];
    let kernel = Elf::aarch64(Kind::Executable).function("_text", TEXT, code);
    let tables = PatchTables {
        alternatives: vec![Alternative {
            site: TEXT,
            instructions: 1,
            capability: 7,
            replacement: Some(TEXT + 12),
        }],
        ..PatchTables::default()
    };
    let mut encoder = Encoder::new(etm4_unit(0));
    let context = Context {
        el: 1,
        ..Context::user(PID)
    };
    encoder.trace_on(TEXT + SLIDE, context);
    encoder.atom(true);
    encoder.branch_to(TEXT + SLIDE);
    let output = folder(encoder.drain());
    let image = tables.add_to_kernel(kernel, TEXT + 0x800).to_bytes();
    fs::write(output.folder().join("image"), image).unwrap();
    let output = converted(output, &format!("{CONVERT} --elf image@{:x}", TEXT + SLIDE));
    assert_eq!(
        output.branches("kind from_address from_dso")[1..],
        [
            "jump 0xffff800008000000 [kernel.kallsyms]",
            "return 0xffff800008000008 [kernel.kallsyms]"
        ]
    );
}

#[test]
fn what_is_no_such_trace_is_refused_with_what_it_looks_like() {
    let mut random = Random(1);
    let noise = Vec::from_iter((0..20_000).map(|_| random.below(256) as u8));
    let mut ptm = Encoder::new(Unit::new(Protocol::Ptm, 0));
    ptm.trace_on(0x1000, Context::user(PID));
    (0..500).for_each(|_| ptm.atom(random.percent(50)));
    for (file, words) in [
        (Vec::new(), "is empty"),
        (vec![0; 100_000], "only zeros"),
        (spin(), "is an ELF file"),
        (b"00000000: 2100 0000\r\n".to_vec(), "hex dump"),
        (noise, "other binary data"),
        (ptm.drain(), "looks like ptm trace"),
    ] {
        folder(file)
            .run(CONVERT)
            .assert_failed(1, &["trace.bin: ", words]);
    }
    let mut output = folder(framed_loop(0x1000));
    for (command, words) in [
        ("convert perf.data -o out --raw etm4", "is a perf.data"),
        ("convert perf.data -o out --elf spin", "--elf is for bare"),
        ("convert trace.bin -o out", "give --raw"),
        ("info trace.bin --raw etm4 --elf trace.bin", "not an ELF"),
        (
            "info trace.bin --raw etm4 --write-pointer 0x80000000",
            "base address",
        ),
        (
            "info trace.bin --raw etm4 --elf spin --elf spin@0x1800",
            "overlaps",
        ),
    ] {
        output = output.run(command);
        output.assert_failed(1, &[words]);
    }
}

#[test]
fn a_few_bytes_that_parse_by_chance_do_not_hide_the_true_protocol() {
    let mut ptm = Encoder::new(Unit::new(Protocol::Ptm, 0));
    ptm.trace_on(0x1000, Context::user(PID));
    ptm.atom(true);
    let mut frames = Formatter::default();
    frames.push(1, &[0xf7; 20_000]).push(2, &ptm.drain());
    let mut etm4 = loop_packets(etm4_unit(0), 1);
    etm4.extend([0xf7; 20_000]);
    let trace = frames.push(3, &etm4).finish();
    let output = folder(trace).run("info trace.bin --raw ptm");
    output.assert_failed(1, &["looks like etm4 trace"]);
}

#[test]
fn info_script_and_dump_take_a_bare_buffer() {
    let mut output = folder(framed_loop(0x1000));
    for (command, printed) in [
        ("info", "0x1000-0x1000"),
        ("script --itrace=b -F ip,sym", "1008 spin"),
        ("dump", "id_0x10"),
        ("dump --ranges", "id_0x10 0x1000 0x100c 3 A64 1 jump"),
    ] {
        output = output.run(&format!("{command} trace.bin --raw etm4 --elf spin"));
        assert!(output.stdout.contains(printed), "{}", output.stdout);
    }
}

#[test]
fn a_folder_is_searched_for_buffers_packed_or_not() {
    let packed = zstd::encode_all(&framed_loop(0x1000)[..], 1).unwrap();
    let scenario = (Scenario::new().file("in/spin", spin()))
        .file("in/notes.txt", "two runs\n")
        .file("in/first.zst", packed)
        .file("in/second", loop_packets(etm4_unit(0), 2));
    let command = "convert in -o out --raw etm4 --elf in/spin";
    let output = converted(scenario.files(), command);
    let rows = output.sorted("recordings", "path instructions");
    assert_eq!(rows, ["in/first.zst 6", "in/second 8"]);
}

/// A snapshot in `snap` of the loop at `BASE`, whose core has this `dump` section.
fn snapshot(dump: &str) -> Output {
    let source = "[device]\nname=etm\nclass=trace_source\ntype=ETM4\n\
                  [regs]\nTRCCONFIGR=0x41\nTRCTRACEIDR=0x10\nTRCIDR0=0x28000EA1\nTRCIDR2=0x1088";
    let buffers = "[trace_buffers]\nbuffers=b\n[b]\nname=etb\nfile=trace.data\nformat=coresight\n\
                   [core_trace_sources]\ncpu=etm";
    let index = "[device_list]\na=cpu.ini\nb=etm.ini\n[trace]\nmetadata=trace.ini";
    let core = format!("[device]\nname=cpu\nclass=core\n[dump]\naddress={BASE}\n{dump}");
    (Scenario::new().file("snap/snapshot.ini", index))
        .file("snap/cpu.ini", core)
        .file("snap/etm.ini", source)
        .file("snap/trace.ini", buffers)
        .file("snap/trace.data", framed_loop(BASE))
        .file("snap/spin", spin())
        .file("snap/memory", &spin()[0x1000..0x1010])
        .files()
}

#[test]
fn a_snapshot_has_names_from_a_dump_that_is_an_elf_file_or_from_the_option() {
    for (dump, options) in [
        ("file=spin", ""),
        ("file=spin\noffset=0x1000\nlength=16", ""),
        ("file=memory", " --elf snap/spin@aaaadd370000"),
    ] {
        let output = converted(snapshot(dump), &format!("convert snap -o out{options}"));
        let rows = output.branches("from_address from_symbol");
        assert_eq!(rows[1..], ["0x1008 spin", "0x100c spin"], "{dump}");
        let output = output.run("export out --format bolt -o bolt.txt");
        let profile = fs::read_to_string(output.folder().join("bolt.txt")).unwrap();
        assert!(profile.contains(" 1008 1004 "), "{profile}");
    }
}

#[test]
fn the_remedies_for_a_snapshot_do_not_speak_of_perf() {
    let mut output = converted(snapshot("file=memory"), "convert snap -o out");
    for format in ["bolt", "autofdo", "llvm-profgen"] {
        output = output.run(&format!("export out --format {format} -o profile"));
        output.assert_failed(1, &["ELF file", "--elf"]);
    }
    fs::write(output.folder().join("snap/trace.data"), framed_loop(0x1000)).unwrap();
    let output = converted(output, "convert snap -o out").run("report out");
    assert!(output.stdout.contains("--elf FILE"), "{}", output.stdout);
}

#[test]
fn a_snapshots_buffer_may_have_wrapped_or_come_from_a_port() {
    let port = through_port(&framed_loop(BASE), &mut Random(1));
    let output = snapshot("file=spin");
    let ring = [&port[20..], &port[..20]].concat();
    fs::write(output.folder().join("snap/trace.data"), ring).unwrap();
    let command = format!("convert snap -o out --write-pointer {}", port.len() - 20);
    let output = converted(output, &command);
    assert_eq!(output.branches("insn_count"), ["0", "3", "3"]);
    assert_eq!(output.gaps("reason"), ["overflow"]);
}
