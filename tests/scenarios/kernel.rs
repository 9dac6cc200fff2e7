//! Kernels, modules, hypervisors and guests.

use crate::support::*;

const TEXT: u64 = 0xffff_8000_0800_0000;
const SLIDE: u64 = 0x2a5e_1c20_0000;
const MODULE: u64 = 0xffff_8000_0100_0000;
const KALLSYMS: &str =
    "ffffaa5e24200000 T _text\nffffaa5e24200100 T idle\nffffaa5e24200110 T _etext\n";
const PLACE: &str = "from_ip from_address from_symbol";

fn image(kind: Kind, text: u64, name: &str, code: &[Instruction]) -> Elf {
    Elf::aarch64(kind)
        .function(name, text + 0x100, code)
        .symbol("_text", text, 0)
}

fn vmlinux() -> Elf {
    image(Kind::Executable, TEXT, "idle", &loop_code(TEXT + 0x100))
}

fn run_idle(scenario: Scenario, slide: u64) -> Scenario {
    scenario
        .kernel(&vmlinux(), slide)
        .el(1)
        .run_loop_at(TEXT + slide + 0x100)
}

#[test]
fn kernel_code_decodes_against_vmlinux() {
    let output = run_idle(Scenario::new(), 0)
        .vmlinux(&vmlinux())
        .convert()
        .like_perf();
    assert_eq!(
        output.branches(PLACE)[1],
        "0xffff800008000108 0xffff800008000108 idle"
    );
    assert_eq!(
        output.branches("insn_count el kernel guest"),
        ["0 1 true false", "3 1 true false", "3 1 true false"]
    );
    assert_eq!(
        output.table("binaries", "kernel verified instructions"),
        ["true true 6"]
    );
}

#[test]
fn a_randomised_kernel_keeps_the_addresses_of_vmlinux() {
    let output = run_idle(Scenario::new(), SLIDE)
        .vmlinux(&vmlinux())
        .convert()
        .like_perf();
    assert_eq!(
        output.branches(PLACE)[1],
        "0xffffaa5e24200108 0xffff800008000108 idle"
    );
    assert_eq!(
        output.branches("to_ip to_address")[1],
        "0xffffaa5e24200104 0xffff800008000104"
    );
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn the_slide_is_measured_from_the_symbol_that_the_mapping_names() {
    let elf = vmlinux().symbol("_stext", TEXT + 0x100, 0);
    let (start, path) = (TEXT + SLIDE + 0x100, "[kernel.kallsyms]_stext".into());
    let mapping = Mapping {
        start,
        size: 0xf00,
        file_offset: start,
        path,
    };
    let scenario = Scenario::new()
        .record(Record::KernelMap(mapping))
        .vmlinux(&elf);
    let output = scenario.el(1).run_loop_at(start).convert();
    assert_eq!(
        output.branches(PLACE)[1],
        "0xffffaa5e24200108 0xffff800008000108 idle"
    );
}

#[test]
fn the_build_id_cache_supplies_a_kernel() {
    let scenario =
        run_idle(Scenario::new(), SLIDE).cache(&vmlinux().build_id(), "elf", vmlinux().to_bytes());
    assert_eq!(
        scenario.convert().branches(PLACE)[1],
        "0xffffaa5e24200108 0xffff800008000108 idle"
    );
}

#[test]
fn a_missing_or_wrong_kernel_is_a_gap() {
    let other = image(Kind::Executable, TEXT, "other", &loop_code(TEXT + 0x100));
    for (scenario, gap) in [
        (Scenario::new(), "missing_binary"),
        (Scenario::new().vmlinux(&other), "wrong_binary"),
    ] {
        let output = run_idle(scenario, SLIDE).convert();
        assert_eq!(output.flow(), NONE);
        assert_eq!(
            output.gaps("reason ip"),
            [format!("{gap} 0xffffaa5e24200100")]
        );
    }
}

#[test]
fn kallsyms_names_a_stripped_kernels_functions() {
    let stripped = Elf::aarch64(Kind::Executable)
        .code(TEXT + 0x100, loop_code(TEXT + 0x100))
        .symbol("_text", TEXT, 0);
    let scenario = Scenario::new()
        .kernel(&stripped, SLIDE)
        .vmlinux(&stripped)
        .file("kallsyms", KALLSYMS);
    let output = scenario
        .options("--kallsyms kallsyms")
        .el(1)
        .run_loop_at(TEXT + SLIDE + 0x100)
        .convert();
    assert_eq!(output.branches("from_symbol"), ["NULL", "idle", "idle"]);
}

#[test]
fn a_kernel_at_el1_without_context_ids_is_the_host() {
    let scenario = Scenario::on([Unit {
        thread_id: ThreadId::Untraced,
        ..etm4_unit(0)
    }]);
    let output = run_idle(scenario, 0).vmlinux(&vmlinux()).convert();
    assert_eq!(output.branches("el kernel guest"), ["1 true false"; 3]);
}

/// A kernel at EL2 runs its loop, and then a guest runs other code at the same address.
fn host_then_guest() -> Scenario {
    let scenario = Scenario::on([Unit {
        thread_id: ThreadId::Vmid,
        ..etm4_unit(0)
    }]);
    let scenario = scenario
        .kernel(&vmlinux(), 0)
        .vmlinux(&vmlinux())
        .el(2)
        .run_loop_at(TEXT + 0x100);
    scenario.el(1).trace_on(TEXT + 0x100).atoms("E")
}

#[test]
fn a_guest_is_never_decoded_against_its_host() {
    let output = host_then_guest().convert();
    assert_eq!(
        output.branches("tid el kernel guest"),
        ["100 2 true false"; 3]
    );
    assert_eq!(output.gaps("seq ip"), ["3 0xffff800008000100"]);
}

#[test]
fn a_guest_decodes_against_its_own_vmlinux() {
    let guest = image(Kind::Executable, TEXT, "guest_idle", &[NOP, RET]);
    let output = host_then_guest()
        .file("guest", guest.to_bytes())
        .options("--guestvmlinux guest")
        .convert();
    assert_eq!(
        output.branches("el kernel guest from_symbol insn_count")[4],
        "1 true true guest_idle 2"
    );
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn a_guests_user_code_is_not_taken_for_the_hosts() {
    let guest = image(Kind::Executable, TEXT, "guest_return", &[NOP, ERET]);
    let scenario = host_then_guest()
        .file("guest", guest.to_bytes())
        .options("--guestvmlinux guest");
    let scenario = scenario.function("host_program", 0x1000, loop_code(0x1000));
    let output = scenario
        .etm4(|p| p.exception_return())
        .enter(0, 0x1000)
        .atoms("E N E")
        .convert();
    assert_eq!(
        output.branches("from_symbol")[3..],
        ["NULL", "guest_return"]
    );
    assert_eq!(output.gaps("ip"), ["0x1000"]);
}

#[test]
fn a_hypervisor_above_an_el1_kernel_is_no_guest_and_leaves_it_the_host() {
    let scenario = Scenario::new().kernel(&vmlinux(), 0).vmlinux(&vmlinux());
    let output = scenario
        .el(2)
        .run_loop_at(0xc000_0800_0100)
        .el(1)
        .run_loop_at(TEXT + 0x100)
        .convert();
    assert_eq!(output.branches("el guest"), ["1 false"; 3]);
    assert_eq!(output.gaps("reason"), ["unmapped"]);
}

#[test]
fn a_module_below_the_kernel_decodes_compressed_or_not() {
    let module = Elf::aarch64(Kind::Module).function("probe", 0, loop_code(0));
    let compressed = zstd::encode_all(&module.to_bytes()[..], 1).unwrap();
    for (name, bytes) in [("net.ko", module.to_bytes()), ("net.ko.zst", compressed)] {
        let path = format!("/lib/modules/6.12.0/{name}");
        let scenario = Scenario::new()
            .kernel(&vmlinux(), 0)
            .module(&path, &module, MODULE);
        let output = scenario
            .file(&format!("symfs{path}"), bytes)
            .el(1)
            .run_loop_at(MODULE)
            .convert();
        let row = format!("0xffff800001000008 probe {path} true");
        assert_eq!(
            output.branches("from_ip from_symbol from_dso kernel")[1],
            row
        );
    }
}

/// The kernel replaced the jump at 0x100 by a `NOP`, so the first atom is the next branch's.
fn patched() -> Scenario {
    let built = image(
        Kind::Executable,
        TEXT,
        "idle",
        &[b(TEXT + 0x10c), NOP, b_ne(TEXT + 0x104), RET],
    );
    Scenario::new()
        .kernel(&built, SLIDE)
        .vmlinux(&built)
        .el(1)
        .trace_on(TEXT + SLIDE + 0x100)
        .atoms("N E")
}

#[test]
fn an_untaken_unconditional_branch_shows_that_the_kernel_was_patched() {
    let output = patched().convert();
    assert_eq!(output.gaps("reason"), ["patched_code"]);
    assert!(
        output
            .branches("kind")
            .iter()
            .all(|kind| kind.starts_with("trace_")),
        "{:?}",
        output.flow()
    );
}

#[test]
fn trust_code_carries_on_past_a_contradiction() {
    let output = patched().options("--trust-code").convert();
    assert_eq!(
        output.branches("kind insn_count"),
        ["trace_begin 0", "conditional 3"]
    );
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn kcore_is_preferred_because_it_has_the_patches() {
    let start = TEXT + SLIDE + 0x100;
    let output = patched()
        .kcore(
            &Elf::aarch64(Kind::Core).code(start, loop_code(start)),
            KALLSYMS,
        )
        .convert();
    assert_eq!(
        output.branches("kind from_symbol insn_count"),
        ["trace_begin NULL 0", "return idle 4"]
    );
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn kallsyms_names_what_the_symbols_of_vmlinux_leave_out() {
    let elf = Elf::aarch64(Kind::Executable)
        .function("caller", TEXT, [b(TEXT + 0x100)])
        .code(TEXT + 0x100, loop_code(TEXT + 0x100))
        .symbol("_text", TEXT, 0);
    let scenario = Scenario::new().kernel(&elf, SLIDE).vmlinux(&elf);
    let output = (scenario.file("kallsyms", KALLSYMS))
        .options("--kallsyms kallsyms")
        .el(1)
        .trace_on(TEXT + SLIDE)
        .atoms("E")
        .convert();
    assert_eq!(output.branches("from_symbol to_symbol")[1], "caller idle");
}

#[test]
fn a_module_with_no_recorded_path_is_found_among_those_of_its_release() {
    let module = Elf::aarch64(Kind::Module).function("probe", 0, loop_code(0));
    let compressed = zstd::encode_all(&module.to_bytes()[..], 1).unwrap();
    let output = Scenario::new()
        .kernel(&vmlinux(), 0)
        .module("[my_net]", &module, MODULE)
        .file(
            "symfs/lib/modules/6.12.0/kernel/net/my-net.ko.zst",
            compressed,
        )
        .el(1)
        .run_loop_at(MODULE)
        .convert();
    assert_eq!(output.branches("from_symbol from_dso")[1], "probe [my_net]");
}

/// Runs a BPF program called `name`, at the address where `kcore` has `bpf_prog_1_old`.
fn run_bpf(name: &str) -> Output {
    const KSYMBOL: u32 = 17;
    let mut body = MODULE.to_le_bytes().to_vec();
    body.extend([16, 0, 0, 0, 1, 0, 0, 0]);
    body.extend(name.bytes().chain([0]));
    let kcore = Elf::aarch64(Kind::Core).code(MODULE, loop_code(MODULE));
    Scenario::new()
        .kernel(&vmlinux(), 0)
        .kcore(&kcore, &format!("{MODULE:x} t bpf_prog_1_old\t[bpf]\n"))
        .record(Record::Other {
            kind: KSYMBOL,
            body,
        })
        .el(1)
        .run_loop_at(MODULE)
        .convert()
}

#[test]
fn a_bpf_program_decodes_from_kcore() {
    let output = run_bpf("bpf_prog_1_old");
    assert_eq!(
        output.branches("from_address from_symbol from_dso")[1],
        "0x8 bpf_prog_1_old bpf_prog_1_old"
    );
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn a_bpf_program_is_not_decoded_against_the_one_that_it_replaced() {
    let output = run_bpf("bpf_prog_2_new");
    assert_eq!(output.flow(), NONE);
    assert_eq!(output.gaps("reason"), ["missing_binary"]);
}

/// A trampoline whose exit is at `TEXT + 0x1020`, and a recording that runs it at its alias.
fn run_trampoline(load_alias: &[u32], mapped_bytes: u64) -> Output {
    const ALIAS: u64 = 0xffff_fbff_fdbf_0000;
    let load_alias: Vec<_> = load_alias.iter().copied().map(Instruction::word).collect();
    let elf = image(Kind::Executable, TEXT, "ret_to_user", &load_alias)
        .symbol("__entry_tramp_text_start", TEXT + 0x1000, 0)
        .function("tramp_exit", TEXT + 0x1020, loop_code(TEXT + 0x1020))
        .symbol("__entry_tramp_text_end", TEXT + 0x2000, 0);
    let mapping = Mapping {
        start: TEXT + SLIDE,
        size: mapped_bytes,
        file_offset: TEXT + SLIDE,
        path: "[kernel.kallsyms]_text".into(),
    };
    let scenario = Scenario::new().record(Record::KernelMap(mapping));
    (scenario.vmlinux(&elf).el(1))
        .run_loop_at(ALIAS + 0x20)
        .convert()
}

#[test]
fn the_kpti_trampoline_decodes_at_its_alias() {
    // movn x29, #0x400, lsl #32; movk x29, #0xfdbf, lsl #16; movk x29, #0x20; br x29
    let whole = [0x92c0_801d, 0xf2bf_b7fd, 0xf280_041d, 0xd61f_03a0];
    // The same up to movk x29, #0; add x29, x29, #0x20
    let added_to = [0x92c0_801d, 0xf2bf_b7fd, 0xf280_001d, 0x9100_83bd];
    // perf ends the kernel's mapping at the end of memory, or at the next module.
    for (load_alias, mapped_bytes) in [(whole, !(TEXT + SLIDE)), (added_to, 0x2000)] {
        assert_eq!(
            run_trampoline(&load_alias, mapped_bytes).branches(PLACE)[1],
            "0xfffffbfffdbf0028 0xffff800008001028 tramp_exit"
        );
    }
}

#[test]
fn a_guest_that_was_interrupted_at_el0_resumes_there() {
    let unit = Unit {
        thread_id: ThreadId::Vmid,
        ..etm4_unit(0)
    };
    // The host's program has code at the guest's address.
    let scenario = loop_on([unit])
        .el(1)
        .trace_on(TEXT)
        .enter(0, 0x1000)
        .atoms("E");
    let scenario = scenario.etm4(|packets| packets.exception(etm4::exception::IRQ, 0x1008));
    let scenario = scenario.enter(2, TEXT).el(0).trace_on(0x1008).atoms("E");
    let output = scenario.el(2).trace_on(TEXT).el(0).run_loop().convert();
    assert_eq!(output.flow(), LOOP);
}

#[test]
fn code_in_secure_state_is_not_taken_for_linuxs() {
    const SECURE_EL0_CONTEXT: [u8; 2] = [0x81, 0x10];
    let scenario = loop_program()
        .trace_on(0x1000)
        .raw(&SECURE_EL0_CONTEXT)
        .atoms("E E");
    let output = scenario.run_loop().convert();
    assert_eq!(output.flow(), LOOP);
    assert_eq!(output.gaps("reason ip dso"), ["unmapped 0x1000 NULL"]);
    assert!(output.gaps("detail")[0].contains("Secure"));
}
