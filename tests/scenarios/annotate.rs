//! `annotate`: which bytes it shows, and what it says beside them.

use crate::support::*;

const TEXT: u64 = 0xffff_8000_0800_0000;
const BIAS: u64 = 0x7000_0000;

const SPIN: [&str; 4] = [
    "1 1000 d503201f nop",
    "2 1004 d503201f nop",
    "2 1008 54ffffe1 b.ne 1004 <spin+0x4> taken 1 (50.0%), not taken 1",
    "1 100c d65f03c0 ret",
];

/// The lines of instructions, with single spaces.
fn instructions(output: &Output) -> Vec<String> {
    assert_eq!(output.status, Some(0), "{}", output.stderr);
    let lines = output.stdout.lines().map(str::split_whitespace);
    let lines = lines.map(|words| Vec::from_iter(words).join(" "));
    (lines.filter(|line| line.starts_with(|c: char| c.is_ascii_digit()))).collect()
}

fn library(code: [Instruction; 4]) -> Elf {
    Elf::aarch64(Kind::Shared).function("spin", 0x1000, code)
}

fn converted_library() -> Output {
    let scenario = Scenario::new().library("/lib/a.so", &library(loop_code(0x1000)), BIAS);
    scenario.run_loop_at(BIAS + 0x1000).convert()
}

#[test]
fn each_instruction_has_its_count_at_the_binarys_own_address() {
    let output = converted_library().run("annotate out --function spin");
    assert_eq!(instructions(&output), SPIN);
    assert!(
        output
            .stdout
            .starts_with("spin in /lib/a.so: 6 instructions run\n")
    );
}

#[test]
fn a_binary_that_moved_is_found_by_its_build_id() {
    let output = converted_library();
    std::fs::rename(output.folder().join("symfs"), output.folder().join("moved")).unwrap();
    let mut output = output.run("annotate out --function spin");
    output.assert_failed(1, &["/lib/a.so was not found", "--symfs"]);
    for option in ["--symfs", "--binaries"] {
        output = output.run(&format!("annotate out --function spin {option} moved"));
        assert_eq!(instructions(&output), SPIN);
    }
}

#[test]
fn another_build_is_never_shown() {
    let output = converted_library();
    let rebuilt = library([NOP, WFI, b_ne(0x1004), RET]);
    std::fs::write(output.folder().join("symfs/lib/a.so"), rebuilt.to_bytes()).unwrap();
    let output = output.run("annotate out --function spin --symfs symfs");
    output.assert_failed(1, &["symfs/lib/a.so is another build"]);
    assert_eq!(output.stdout, "");
}

#[test]
fn a_wrong_name_gets_the_nearest() {
    let output = converted_library().run("annotate out --function spinn");
    output.assert_failed(2, &["names no function", "\"spin\""]);
}

#[test]
fn code_that_falls_into_a_function_counts_there() {
    let scenario = Scenario::new().function("before", 0x1000, [NOP]).function(
        "after",
        0x1004,
        [NOP, RET, NOP],
    );
    let output = scenario.trace_on(0x1000).atoms("E").convert();
    assert_eq!(
        instructions(&output.run("annotate out --function after")),
        [
            "1 1004 d503201f nop",
            "1 1008 d65f03c0 ret",
            "0 100c d503201f nop"
        ]
    );
}

#[test]
fn t32_has_its_sizes_and_the_conditions_of_its_it_blocks() {
    let code = [t32::NOP_W, t32::IT_NE, t32::b(0x1000), t32::BX_LR];
    let scenario = Scenario::new().aarch32().function("thumb", 0x1001, code);
    let output = scenario.trace_on(0x1001).atoms("E N E").convert();
    assert_eq!(
        output.table("blocks", "isa insn_sizes"),
        ["T32 422", "T32 2"]
    );
    assert_eq!(
        instructions(&output.run("annotate out --function thumb")),
        [
            "2 1000 f3af 8000 nop.w",
            "2 1004 bf18 it ne",
            "2 1006 e7fb bne 1000 <thumb> taken 1 (50.0%), not taken 1",
            "1 1008 4770 bx lr",
        ]
    );
}

#[test]
fn a_kernel_is_shown_from_the_copy_of_its_memory() {
    const SLIDE: u64 = 0x2a5e_1c20_0000;
    let image = |kind, text: u64, first| {
        let code = [first, NOP, b_ne(text + 0x104), RET];
        (Elf::aarch64(kind).function("idle", text + 0x100, code)).symbol("_text", text, 0)
    };
    let kallsyms = "ffffaa5e24200000 T _text\nffffaa5e24200100 T idle\nffffaa5e24200110 T _etext\n";
    let patched = Instruction::word(0xd503_203f);
    let scenario = Scenario::new()
        .kernel(&image(Kind::Executable, TEXT, NOP), SLIDE)
        .kcore(&image(Kind::Core, TEXT + SLIDE, patched), kallsyms);
    let output = scenario.el(1).run_loop_at(TEXT + SLIDE + 0x100).convert();
    let output = output.run("annotate out --function idle");
    assert_eq!(
        instructions(&output)[0],
        "1 ffffaa5e24200100 d503203f yield"
    );
}
