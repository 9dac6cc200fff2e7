//! Kernels and modules that patched their own code, in the ways that their tables list.

use etm2parquet_testkit::elf::Table;
use etm2parquet_testkit::patch_tables::{Alternative, Jump, KEYS_AFTER_TABLE, PatchTables};

use crate::support::*;

const TEXT: u64 = 0xffff_8000_0800_0000;
const SLIDE: u64 = 0x2a5e_1c20_0000;
const MODULE: u64 = 0xffff_8000_0100_0000;
const JUMP_TABLE: u64 = 0x800;

/// `hook` has a static key at its start, whose branch skips one of two returns.
/// `atomic` has an alternative that turns its first instruction into a branch to its second return.
/// In `twin`, a key's branch and a taken conditional give the same trace.
fn code(base: u64, kind: Kind, hook: Instruction) -> Elf {
    Elf::aarch64(kind)
        .function("hook", base, [hook, RET, RET])
        .function("atomic", base + 0x100, [NOP, RET, RET, b(base + 0x108)])
        .function("twin", base + 0x200, [NOP, cbz(base + 0x20c), RET, RET])
}

fn tables(base: u64) -> PatchTables {
    let jump = |site, target, key| Jump {
        site: base + site,
        target: base + target,
        key,
        branches_while_off: false,
    };
    PatchTables {
        alternatives: vec![Alternative {
            site: base + 0x100,
            instructions: 1,
            capability: 7,
            replacement: Some(base + 0x10c),
        }],
        jumps: vec![jump(0, 8, 0), jump(0x200, 0x208, 0)],
        ..PatchTables::default()
    }
}

fn vmlinux() -> Elf {
    let kernel = code(TEXT, Kind::Executable, NOP).symbol("_text", TEXT, 0);
    tables(TEXT).add_to_kernel(kernel, TEXT + JUMP_TABLE)
}

/// Runs from `start`: each step is some atoms, and then a return to an offset from `base`.
fn run(scenario: Scenario, base: u64, start: u64, steps: &[(&str, u64)]) -> Output {
    let step = |scenario: Scenario, &(atoms, next): &(&str, u64)| {
        scenario.atoms(atoms).branch_to(base + next)
    };
    let scenario = scenario.el(1).trace_on(base + start);
    steps.iter().fold(scenario, step).convert()
}

fn run_vmlinux(start: u64, steps: &[(&str, u64)]) -> Output {
    let scenario = Scenario::new()
        .kernel(&vmlinux(), SLIDE)
        .vmlinux(&vmlinux());
    run(scenario, TEXT + SLIDE, start, steps)
}

/// The branches, each as its kind and the last three digits of its address.
fn branches(output: &Output) -> Vec<String> {
    let short = |line: &String| {
        let (kind, ip) = line.split_once(' ')?;
        (!kind.starts_with("trace_")).then(|| format!("{kind} {}", &ip[ip.len() - 3..]))
    };
    let rows = output.branches("kind from_ip");
    rows.iter().filter_map(short).collect()
}

#[test]
fn the_trace_shows_whether_an_alternative_was_applied() {
    let applied = run_vmlinux(0x100, &[("E", 0)]);
    assert_eq!(branches(&applied), ["jump 100", "return 108"]);
    assert_eq!(applied.branches("opcode")[1], "0x14000002");
    assert_eq!(branches(&run_vmlinux(0x100, &[("", 0)])), ["return 104"]);
}

#[test]
fn a_key_that_flips_has_each_form_in_its_time() {
    let output = run_vmlinux(0, &[("", 0), ("E", 0), ("E", 0), ("", 0x100)]);
    let (off, on) = (["return 004"], ["jump 000", "return 008"]);
    assert_eq!(branches(&output), [&off[..], &on, &on, &off].concat());
    assert_eq!(
        output.branches("insn_count"),
        ["0", "2", "1", "1", "1", "1", "2"]
    );
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn a_site_that_fits_in_both_forms_is_a_gap() {
    let output = run_vmlinux(0x200, &[("E", 0x100), ("", 0)]);
    assert_eq!(branches(&output), ["return 104"]);
    assert_eq!(
        output.gaps("reason ip"),
        ["patched_code 0xffffaa5e24200200"]
    );
}

#[test]
fn another_site_of_the_same_key_settles_it() {
    let output = run_vmlinux(0, &[("E", 0x200), ("E", 0), ("E", 0x100)]);
    assert_eq!(branches(&output)[2..4], ["jump 200", "return 208"]);
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn a_key_may_have_flipped_before_its_first_proof_or_after_its_last() {
    let before = run_vmlinux(0x200, &[("E", 0), ("E", 0x100)]);
    let after = run_vmlinux(0, &[("E", 0x200), ("E", 0x100)]);
    for output in [before, after] {
        assert_eq!(branches(&output), ["jump 000", "return 008"]);
        assert_eq!(output.gaps("reason"), ["patched_code"]);
    }
}

#[test]
fn a_site_that_ran_about_when_its_key_flipped_is_a_gap() {
    let output = run_vmlinux(0, &[("", 0x200), ("E", 0), ("E", 0x100)]);
    assert_eq!(branches(&output), ["return 004", "jump 000", "return 008"]);
    assert_eq!(output.gaps("reason"), ["patched_code"]);
}

#[test]
fn a_key_may_flip_after_kcore_was_copied() {
    let start = TEXT + SLIDE;
    let kcore = tables(start).add_to_kernel(code(start, Kind::Core, NOP), start + JUMP_TABLE);
    let table = start + JUMP_TABLE;
    let kallsyms = format!(
        "{start:x} T _text\n{table:x} D __start___jump_table\n{:x} D __stop___jump_table\n",
        table + 32
    );
    let scenario = Scenario::new().kernel(&vmlinux(), SLIDE);
    let output = run(
        scenario.kcore(&kcore, &kallsyms),
        start,
        0,
        &[("", 0), ("E", 0x100)],
    );
    assert_eq!(branches(&output), ["return 004", "jump 000", "return 008"]);
    assert_eq!(output.gaps("reason"), NONE);
    // No image with the build ID is at hand, but the copy is the code itself.
    assert_eq!(output.table("binaries", "verified"), ["true"]);
}

#[test]
fn a_module_is_patched_too() {
    let module = tables(0).add_to_module(code(0, Kind::Module, NOP));
    let path = "/lib/modules/6.12.0/net.ko";
    let scenario = Scenario::new()
        .kernel(&vmlinux(), 0)
        .module(path, &module, MODULE)
        .install(path, &module);
    let output = run(scenario, MODULE, 0, &[("E", 0x100), ("E", 0)]);
    assert_eq!(
        branches(&output),
        ["jump 000", "return 008", "jump 100", "return 108"]
    );
    assert_eq!(output.gaps("reason"), NONE);
}

/// A kernel that is `code` alone, with a site of its own key at each first offset of `jumps`.
fn kernel_with_keys(code: &[Instruction], jumps: &[(u64, u64)]) -> Elf {
    let jump = |(key, &(site, target)): (u64, &(u64, u64))| Jump {
        site: TEXT + site,
        target: TEXT + target,
        key,
        branches_while_off: false,
    };
    let tables = PatchTables {
        jumps: (0..).zip(jumps).map(jump).collect(),
        ..PatchTables::default()
    };
    let kernel = Elf::aarch64(Kind::Executable).code(TEXT, code);
    tables.add_to_kernel(kernel.symbol("_text", TEXT, 0), TEXT + JUMP_TABLE)
}

fn run_kernel(kernel: &Elf, steps: &[(&str, u64)]) -> Output {
    run(
        Scenario::new().kernel(kernel, 0).vmlinux(kernel),
        TEXT,
        0,
        steps,
    )
}

#[test]
fn forms_that_meet_again_after_one_atom_lose_only_that_branch() {
    let code = [NOP, cbz(TEXT + 0xc), NOP, b(TEXT + 0x14), NOP, RET];
    let output = run_kernel(&kernel_with_keys(&code, &[(0, 0xc)]), &[("E E", 0)]);
    assert_eq!(branches(&output), ["jump 00c", "return 014"]);
    assert_eq!(output.gaps("reason"), ["patched_code"]);
}

/// The forms meet at 0x1c after two atoms. The return from there has no address.
#[test]
fn the_return_stack_outlasts_a_site_of_unknown_form() {
    let at = |offset| TEXT + offset;
    let forms = [NOP, b(at(0x14)), NOP, b(at(0x1c)), b(at(0x1c))];
    let code = [&[bl(at(8)), BR_X1], &forms[..], &[RET]].concat();
    let kernel = kernel_with_keys(&code, &[(8, 0x18)]);
    let unit = Unit {
        return_stack: true,
        ..etm4_unit(0)
    };
    let scenario = Scenario::on([unit]).kernel(&kernel, 0).vmlinux(&kernel);
    let output = run(scenario, TEXT, 0, &[("E E E E", 0)]);
    assert_eq!(
        branches(&output),
        ["call 000", "return 01c", "indirect_jump 004"]
    );
    assert_eq!(output.gaps("reason"), ["patched_code"]);
}

/// Two keys, each of which leads to an indirect call: at 0xc and at 0x14. The callee is at 0x1c.
fn two_hooks() -> Elf {
    let code = [NOP, NOP, RET, BLR_X1, RET, BLR_X1, RET, RET];
    kernel_with_keys(&code, &[(0, 0xc), (4, 0x14)])
}

#[test]
fn a_return_shows_which_of_two_calls_was_made() {
    let output = run_kernel(&two_hooks(), &[("E", 0x1c), ("", 0x18)]);
    assert_eq!(
        branches(&output),
        ["jump 004", "indirect_call 014", "return 01c"]
    );
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn the_slots_of_a_security_hook_are_filled_in_order() {
    let keys = TEXT + JUMP_TABLE + KEYS_AFTER_TABLE;
    let named = two_hooks()
        .symbol("security_hook_active_open_0", keys, 0)
        .symbol("security_hook_active_open_1", keys + 16, 0);
    let output = run_kernel(&named, &[("E", 0x1c)]);
    assert_eq!(branches(&output), ["jump 000", "indirect_call 00c"]);
    assert_eq!(
        run_kernel(&two_hooks(), &[("E", 0x1c)]).gaps("reason"),
        ["patched_code"]
    );
}

/// The Spectre-v4 site is at 0, and an alternative of SSBS at 0x10. The function that prepares a
/// task, at 0x20, may test the task's flag or return early.
fn spectre_v4_kernel() -> Elf {
    const SSBS: u16 = 53;
    let tst_w3_bit_25 = Instruction::word(0x7207_007f);
    let (at, callback, rodata) = (|offset| TEXT + offset, TEXT + 0x40, TEXT + 0x400);
    let tables = PatchTables {
        alternatives: vec![Alternative {
            site: at(0x10),
            instructions: 1,
            capability: SSBS,
            replacement: None,
        }],
        callbacks: vec![(TEXT, callback)],
        jumps: Vec::new(),
    };
    let description = b"Speculative Store Bypassing Safe (SSBS)\0";
    let feature = [rodata, SSBS.into()].map(u64::to_le_bytes);
    let bytes = [description, feature.as_flattened()].concat();
    let words = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes);
    let prepare = [cbz(at(0x28)), tst_w3_bit_25, RET];
    let kernel = Elf::aarch64(Kind::Executable)
        .code(TEXT, [b(at(0xc)), cbz(at(0xc)), NOP, RET])
        .code(at(0x10), [b(at(0x18)), RET, RET])
        .function("spectre_v4_enable_task_mitigation", at(0x20), prepare)
        .function("spectre_v4_patch_fw_mitigation_enable", callback, [RET])
        .code(rodata, words.map(Instruction::word).collect::<Vec<_>>())
        .table(Table {
            name: ".rodata",
            address: rodata,
            bytes,
            relocations: Vec::new(),
        });
    tables.add_to_kernel(kernel.symbol("_text", TEXT, 0), TEXT + JUMP_TABLE)
}

#[test]
fn the_spectre_v4_site_follows_from_ssbs_and_the_command_line() {
    let first_branch = |ssbs, per_task| {
        let steps = [("E", 0x10), (ssbs, 0x20), (per_task, 0)];
        branches(&run_kernel(&spectre_v4_kernel(), &steps)).remove(0)
    };
    assert_eq!(first_branch("", "N"), "jump 000");
    assert_eq!(first_branch("E", "N"), "conditional 004");
    // Nothing shows the command line, so the first branch is a gap.
    assert_eq!(first_branch("E", "E"), "return 00c");
}

/// With the kernel at EL2, thread IDs are in the VMID, and EL1 is a guest's. This one has another
/// form of the alternative at the same address. Callbacks have turned on a loop against
/// Spectre-BHB, and have taken out an `ISB`.
#[test]
fn a_kernel_at_el2_is_learnt_from_its_own_trace_and_not_from_a_guests() {
    let at = |offset| TEXT + offset;
    let vector = [b(at(0x30c)), b(at(0x308)), cbz(at(0x304)), ISB, RET];
    let tables = PatchTables {
        callbacks: vec![(at(0x300), at(0x400)), (at(0x30c), at(0x404))],
        ..tables(TEXT)
    };
    let kernel = code(TEXT, Kind::Executable, NOP).code(at(0x300), vector);
    let kernel = tables.add_to_kernel(kernel.symbol("_text", TEXT, 0), TEXT + JUMP_TABLE);
    let unit = Unit {
        thread_id: ThreadId::Vmid,
        ..etm4_unit(0)
    };
    let output = Scenario::on([unit])
        .kernel(&kernel, 0)
        .vmlinux(&kernel)
        .el(1)
        .trace_on(at(0x100))
        .branch_to(at(0x100))
        .el(2)
        .trace_on(at(0x300))
        .atoms("E E E N")
        .branch_to(at(0x100))
        .atoms("E")
        .branch_to(at(0))
        .convert();
    let in_loop = ["jump 304", "conditional 308", "jump 304", "return 310"];
    assert_eq!(
        branches(&output),
        [&in_loop[..], &["jump 100", "return 108"]].concat()
    );
    assert_eq!(output.branches("el tid").last(), Some(&format!("2 {PID}")));
    assert_eq!(output.gaps("reason"), ["missing_binary"]);
}

/// Adds DWARF that puts so many instructions from `TEXT` on one line.
fn with_one_line(kernel: Elf, instructions: u8) -> Elf {
    let with_length = |body: &[u8]| [&(body.len() as u32).to_le_bytes(), body].concat();
    let (version, unit_with_lines) = ([4, 0], [1, 0x11, 0, 0x10, 0x17, 0, 0, 0]);
    let unit = [&version[..], &[0, 0, 0, 0, 8, 1, 0, 0, 0, 0]].concat();
    let header = with_length(b"\x04\x01\x01\x00\x01\x03\x00\x01\0a.c\0\0\0\0\0");
    let (set_address, add_row, advance, end) = ([0, 9, 2], [1], [2, instructions], [0, 1, 1]);
    let address = TEXT.to_le_bytes();
    let program = [&set_address[..], &address, &add_row, &advance, &end].concat();
    let sections = [
        (".debug_abbrev", unit_with_lines.to_vec()),
        (".debug_info", with_length(&unit)),
        (
            ".debug_line",
            with_length(&[&version[..], &header, &program].concat()),
        ),
    ];
    sections.into_iter().fold(kernel, |kernel, (name, bytes)| {
        kernel.table(Table {
            name,
            address: 0,
            bytes,
            relocations: Vec::new(),
        })
    })
}

#[test]
fn lines_has_the_conditional_branches_of_the_patched_code() {
    let at = |offset| TEXT + offset;
    let alternative = |site, replacement| Alternative {
        site: at(site),
        instructions: 1,
        capability: 7,
        replacement,
    };
    let tables = PatchTables {
        alternatives: vec![alternative(0, None), alternative(8, Some(at(0x14)))],
        ..PatchTables::default()
    };
    let code = [cbz(at(0x10)), b(at(8)), NOP, RET, RET, cbz(at(0x10))];
    let kernel = Elf::aarch64(Kind::Executable).function("_text", TEXT, code);
    let kernel = with_one_line(tables.add_to_kernel(kernel, TEXT + JUMP_TABLE), 5);
    let output = run_kernel(&kernel, &[("E N", 0)]);
    assert_eq!(branches(&output), ["jump 004", "return 00c"]);
    let listed = output.table("lines", "conditional_branches");
    assert_eq!(listed, [format!("[{:#x}]", at(8))]);
}
