//! Opcodes are from `llvm-mc`, or from the architecture where the instruction is newer than it.

use super::Class::*;
use super::Isa::*;
use super::*;

const HERE: u64 = 0x4000_0000;

fn decode_at(address: u64, isa: Isa, opcode: u32) -> Instruction {
    let code = match isa {
        T32 if opcode <= 0xffff => opcode.to_le_bytes()[..2].to_vec(),
        T32 => opcode.rotate_left(16).to_le_bytes().to_vec(),
        _ => opcode.to_le_bytes().to_vec(),
    };
    assert_eq!(
        decode(isa, &code[..code.len() - 1], address),
        None,
        "{opcode:#x} cut short"
    );
    let instruction = decode(isa, &code, address).unwrap();
    assert_eq!(
        (instruction.opcode, usize::from(instruction.size)),
        (opcode, code.len())
    );
    instruction
}

fn assert_classes(isa: Isa, cases: &[(&str, u32, Class)]) {
    for &(text, opcode, class) in cases {
        let found = decode_at(HERE, isa, opcode);
        let found = (
            found.class,
            found.conditional,
            found.target,
            found.it_length,
        );
        assert_eq!(found, (class, false, None, 0), "{text}");
    }
}

/// Each case ends with whether it is conditional, and the distance from itself to its target.
fn assert_direct(isa: Isa, cases: &[(&str, u32, Class, bool, i64)]) {
    for &(text, opcode, class, conditional, distance) in cases {
        let there = match isa {
            A32 if text.starts_with("blx") => T32,
            T32 if text.starts_with("blx") => A32,
            _ => isa,
        };
        let target = Some((HERE.wrapping_add_signed(distance), there));
        let found = decode_at(HERE, isa, opcode);
        assert_eq!(
            (found.class, found.conditional, found.target),
            (class, conditional, target),
            "{text}"
        );
    }
}

#[test]
fn a64_instructions_without_a_target_have_their_class() {
    let cases = [
        ("nop", 0xd503_201f, Plain),
        ("yield", 0xd503_203f, Plain),
        ("sev", 0xd503_209f, Plain),
        ("sb", 0xd503_30ff, Plain),
        ("clrex", 0xd503_3f5f, Plain),
        ("svc #0", 0xd400_0001, Plain),
        ("paciasp", 0xd503_233f, Plain),
        ("tcommit", 0xd503_307f, Plain),
        ("add x0, x1, x2", 0x8b02_0020, Plain),
        ("ldr x30, [sp]", 0xf940_03fe, Plain),
        ("drps", 0xd6bf_03e0, Plain),
        ("autiasppc .", 0xf380_001f, Plain),
        ("br x16", 0xd61f_0200, IndirectJump),
        ("braaz x1", 0xd61f_083f, IndirectJump),
        ("brab x1, x2", 0xd71f_0c22, IndirectJump),
        ("blr x8", 0xd63f_0100, IndirectCall),
        ("blrabz x1", 0xd63f_0c3f, IndirectCall),
        ("blraa x1, sp", 0xd73f_083f, IndirectCall),
        ("ret", 0xd65f_03c0, Return),
        ("ret x1", 0xd65f_0020, Return),
        ("retaa", 0xd65f_0bff, Return),
        ("retab", 0xd65f_0fff, Return),
        ("retaasppcr x23", 0xd65f_0bf7, Return),
        ("retabsppc .-4", 0x5520_003f, Return),
        ("eret", 0xd69f_03e0, ExceptionReturn),
        ("eretaa", 0xd69f_0bff, ExceptionReturn),
        ("eretab", 0xd69f_0fff, ExceptionReturn),
        ("texit", 0xd6ff_03e0, ExceptionReturn),
        ("isb", 0xd503_3fdf, Isb),
        ("dmb ish", 0xd503_3bbf, Barrier),
        ("dsb sy", 0xd503_3f9f, Barrier),
        ("dsb ishnxs", 0xd503_3a3f, Barrier),
        ("wfi", 0xd503_207f, Wait),
        ("wfe", 0xd503_205f, Wait),
        ("wfit x3", 0xd503_1023, Wait),
        ("wfet x0", 0xd503_1000, Wait),
        ("tstart x13", 0xd523_306d, TransactionStart),
    ];
    assert_classes(A64, &cases);
}

#[test]
fn a32_instructions_without_a_target_have_their_class() {
    let cases = [
        ("nop", 0xe320_f000, Plain),
        ("yield", 0xe320_f001, Plain),
        ("mov r0, pc", 0xe1a0_000f, Plain),
        ("cmp pc, #0", 0xe35f_0000, Plain),
        ("msr apsr_nzcvq, r0", 0xe128_f000, Plain),
        ("msr apsr_nzcvq, #0xf0000000", 0xe328_f20f, Plain),
        ("mrs r0, apsr", 0xe10f_0000, Plain),
        ("str pc, [sp]", 0xe58d_f000, Plain),
        ("push {r4, pc}", 0xe92d_8010, Plain),
        ("pop {r4, lr}", 0xe8bd_4010, Plain),
        ("pld [r0]", 0xf5d0_f000, Plain),
        ("smmul r0, r1, r2", 0xe750_f211, Plain),
        ("sdiv r0, r1, r2", 0xe710_f211, Plain),
        ("vmrs apsr_nzcv, fpscr", 0xeef1_fa10, Plain),
        ("mrc p15, 0, r0, c7, c5, 4", 0xee17_0f95, Plain),
        ("clrex", 0xf57f_f01f, Plain),
        ("bx r3", 0xe12f_ff13, IndirectJump),
        ("bxj r0", 0xe12f_ff20, IndirectJump),
        ("mov pc, r2", 0xe1a0_f002, IndirectJump),
        ("add pc, pc, r0, lsl #2", 0xe08f_f100, IndirectJump),
        ("sub pc, r0, #4", 0xe240_f004, IndirectJump),
        ("ldr pc, [r1]", 0xe591_f000, IndirectJump),
        ("ldr pc, [sp, #4]", 0xe59d_f004, IndirectJump),
        ("ldr pc, [pc, r1, lsl #2]", 0xe79f_f101, IndirectJump),
        ("ldm r4, {r4, r11, sp, pc}", 0xe894_a810, IndirectJump),
        ("blx r3", 0xe12f_ff33, IndirectCall),
        ("blx lr", 0xe12f_ff3e, IndirectCall),
        ("bx lr", 0xe12f_ff1e, Return),
        ("mov pc, lr", 0xe1a0_f00e, Return),
        ("pop {r4, pc}", 0xe8bd_8010, Return),
        ("ldr pc, [sp], #4", 0xe49d_f004, Return),
        ("ldm sp, {r4, r11, sp, pc}", 0xe89d_a810, Return),
        ("ldmdb r11, {r11, sp, pc}", 0xe91b_a800, Return),
        ("eret", 0xe160_006e, ExceptionReturn),
        ("movs pc, lr", 0xe1b0_f00e, ExceptionReturn),
        ("subs pc, lr, #4", 0xe25e_f004, ExceptionReturn),
        ("rfeia sp!", 0xf8bd_0a00, ExceptionReturn),
        ("ldm sp, {r0, pc}^", 0xe8dd_8001, ExceptionReturn),
        ("isb", 0xf57f_f06f, Isb),
        ("mcr p15, 0, r0, c7, c5, 4", 0xee07_0f95, Isb),
        ("dmb ish", 0xf57f_f05b, Barrier),
        ("dsb sy", 0xf57f_f04f, Barrier),
        ("mcr p15, 0, r0, c7, c10, 4", 0xee07_0f9a, Barrier),
        ("mcr p15, 0, r0, c7, c10, 5", 0xee07_0fba, Barrier),
        ("wfi", 0xe320_f003, Wait),
        ("wfe", 0xe320_f002, Wait),
    ];
    assert_classes(A32, &cases);
}

#[test]
fn t32_instructions_without_a_target_have_their_class() {
    let cases = [
        ("nop", 0xbf00, Plain),
        ("nop.w", 0xf3af_8000, Plain),
        ("yield", 0xbf10, Plain),
        ("udf #0", 0xde00, Plain),
        ("svc #0", 0xdf00, Plain),
        ("mov r7, lr", 0x4677, Plain),
        ("cmp r8, r7", 0x45b8, Plain),
        ("pop {r4}", 0xbc10, Plain),
        ("push {r4, lr}", 0xb510, Plain),
        ("pop.w {r4, lr}", 0xe8bd_4010, Plain),
        ("pld [r0]", 0xf890_f000, Plain),
        ("ldrexb r0, [r1]", 0xe8d1_0f4f, Plain),
        ("mrs r0, apsr", 0xf3ef_8000, Plain),
        ("udf.w #0", 0xf7f0_a000, Plain),
        ("bx r3", 0x4718, IndirectJump),
        ("bxj r0", 0xf3c0_8f00, IndirectJump),
        ("mov pc, r9", 0x46cf, IndirectJump),
        ("add pc, r1", 0x448f, IndirectJump),
        ("tbb [pc, r0]", 0xe8df_f000, IndirectJump),
        ("tbh [r1, r0, lsl #1]", 0xe8d1_f010, IndirectJump),
        ("ldr.w pc, [r4]", 0xf8d4_f000, IndirectJump),
        ("ldr pc, [r4, #-4]", 0xf854_fc04, IndirectJump),
        ("ldr.w pc, [pc, #-8]", 0xf85f_f008, IndirectJump),
        ("ldr.w pc, [r1, r2, lsl #2]", 0xf851_f022, IndirectJump),
        ("ldm.w r0, {r1, pc}", 0xe890_8002, IndirectJump),
        ("ldmdb r0, {r1, pc}", 0xe910_8002, IndirectJump),
        ("blx r3", 0x4798, IndirectCall),
        ("bx lr", 0x4770, Return),
        ("mov pc, lr", 0x46f7, Return),
        ("pop {r4, pc}", 0xbd10, Return),
        ("pop.w {r8, pc}", 0xe8bd_8100, Return),
        ("ldr pc, [sp], #4", 0xf85d_fb04, Return),
        ("eret", 0xf3de_8f00, ExceptionReturn),
        ("subs pc, lr, #4", 0xf3de_8f04, ExceptionReturn),
        ("rfeia sp!", 0xe9bd_c000, ExceptionReturn),
        ("rfedb r0", 0xe810_c000, ExceptionReturn),
        ("isb", 0xf3bf_8f6f, Isb),
        ("mcr p15, 0, r0, c7, c5, 4", 0xee07_0f95, Isb),
        ("dmb ish", 0xf3bf_8f5b, Barrier),
        ("dsb sy", 0xf3bf_8f4f, Barrier),
        ("wfi", 0xbf30, Wait),
        ("wfe", 0xbf20, Wait),
        ("wfi.w", 0xf3af_8003, Wait),
        ("wfe.w", 0xf3af_8002, Wait),
    ];
    assert_classes(T32, &cases);
}

#[test]
fn a64_direct_branches_have_their_target() {
    let cases = [
        ("b #-134217728", 0x1600_0000, Jump, false, -134217728),
        ("bl #134217724", 0x95ff_ffff, Call, false, 134217724),
        ("b.ne #-4", 0x54ff_ffe1, Jump, true, -4),
        ("bc.eq #1048572", 0x547f_fff0, Jump, true, 1048572),
        ("cbz w0, #-1048576", 0x3480_0000, Jump, true, -1048576),
        ("cbnz x1, #8", 0xb500_0041, Jump, true, 8),
        ("tbz w0, #3, #-32768", 0x361c_0000, Jump, true, -32768),
        ("tbnz x0, #63, #32764", 0xb7fb_ffe0, Jump, true, 32764),
        ("cbeq x5, xzr, #4", 0xf4df_0025, Jump, true, 4),
        ("cbbgt w0, w1, #-4", 0x7401_bfe0, Jump, true, -4),
        ("cbhgt w0, w1, #1020", 0x7401_dfe0, Jump, true, 1020),
        ("cbgt w0, #1, #-1024", 0x7500_a000, Jump, true, -1024),
    ];
    assert_direct(A64, &cases);
}

#[test]
fn a32_direct_branches_have_their_target() {
    let cases = [
        ("b #-33554432", 0xea80_0000, Jump, false, -33554432 + 8),
        ("bl #33554428", 0xeb7f_ffff, Call, false, 33554428 + 8),
        ("bne #-8", 0x1aff_fffe, Jump, true, -8 + 8),
        ("bleq #16", 0x0b00_0004, Call, true, 16 + 8),
        ("blx #6", 0xfb00_0001, Call, false, 6 + 8),
        ("blx #-8", 0xfaff_fffe, Call, false, -8 + 8),
    ];
    assert_direct(A32, &cases);
}

#[test]
fn t32_direct_branches_have_their_target() {
    let cases = [
        ("b #-2048", 0xe400, Jump, false, -2048 + 4),
        ("b #2046", 0xe3ff, Jump, false, 2046 + 4),
        ("beq #-256", 0xd080, Jump, true, -256 + 4),
        ("ble #254", 0xdd7f, Jump, true, 254 + 4),
        ("cbz r0, #126", 0xb3f8, Jump, true, 126 + 4),
        ("cbnz r7, #2", 0xb90f, Jump, true, 2 + 4),
        ("bne.w #-1048576", 0xf440_8000, Jump, true, -1048576 + 4),
        ("bne.w #262146", 0xf040_a001, Jump, true, 262146 + 4),
        ("bgt.w #524288", 0xf300_8800, Jump, true, 524288 + 4),
        ("b.w #-16777216", 0xf400_9000, Jump, false, -16777216 + 4),
        ("b.w #4194306", 0xf000_b001, Jump, false, 4194306 + 4),
        ("bl #8388608", 0xf000_d800, Call, false, 8388608 + 4),
        ("bl #-4", 0xf7ff_fffe, Call, false, -4 + 4),
        ("blx #-4194304", 0xf400_e800, Call, false, -4194304 + 4),
        ("blx #4100", 0xf001_e802, Call, false, 4100 + 4),
        ("le #-2050", 0xf02f_cc01, Jump, false, -2050 + 4),
        ("le lr, #-20", 0xf00f_c00b, Jump, true, -20 + 4),
        ("letp lr, #-6", 0xf01f_c803, Jump, true, -6 + 4),
        ("wls lr, r4, #6", 0xf044_c803, Jump, true, 6 + 4),
        ("wlstp.16 lr, r1, #4094", 0xf011_cfff, Jump, true, 4094 + 4),
    ];
    assert_direct(T32, &cases);
}

#[test]
fn t32_blx_between_words_lands_on_a_word() {
    let blx = 0xf000_e804; // blx #8
    assert_eq!(decode_at(0x1002, T32, blx).target, Some((0x100c, A32)));
}

#[test]
fn a_target_wraps_at_64_bits() {
    let back_one = 0x17ff_ffff;
    assert_eq!(
        decode_at(0, A64, back_one).target,
        Some((u64::MAX - 3, A64))
    );
}

#[test]
fn any_a32_instruction_can_be_conditional() {
    let (bxcc_lr, addeq) = (
        decode_at(HERE, A32, 0x312f_ff1e),
        decode_at(HERE, A32, 0x0280_0001),
    );
    assert_eq!((bxcc_lr.class, bxcc_lr.conditional), (Return, true));
    assert_eq!((addeq.class, addeq.conditional), (Plain, true));
}

#[test]
fn it_tells_the_length_of_its_block() {
    // it eq, ite eq, ittt ne, itete gt
    let lengths = [0xbf08, 0xbf0c, 0xbf1e, 0xbfcb].map(|it| decode_at(HERE, T32, it).it_length);
    assert_eq!(lengths, [1, 2, 3, 4]);
}

#[test]
fn system_calls_are_told_apart() {
    let cases = [
        (A64, 0xd400_0021, Some(SystemCall::Svc)),
        (A64, 0xd400_0042, Some(SystemCall::Hvc)),
        (A64, 0xd400_0063, Some(SystemCall::Smc)),
        (A64, 0xd420_0020, None),
        (A32, 0xef00_0001, Some(SystemCall::Svc)),
        (A32, 0xe140_0072, Some(SystemCall::Hvc)),
        (A32, 0xe160_0073, Some(SystemCall::Smc)),
        (A32, 0xe120_0071, None),
        (T32, 0xdf01, Some(SystemCall::Svc)),
        (T32, 0xf7e0_8002, Some(SystemCall::Hvc)),
        (T32, 0xf7f3_8000, Some(SystemCall::Smc)),
        (T32, 0xbe01, None),
    ];
    for (isa, opcode, call) in cases {
        assert_eq!(system_call(isa, opcode), call, "{opcode:#x}");
    }
}
