//! Kernels and modules that patched their own code, in the ways that their tables list.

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
