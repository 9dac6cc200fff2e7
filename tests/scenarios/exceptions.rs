//! Exceptions in ETMv4 and ETE.

use crate::support::etm4::exception::*;
use crate::support::*;

const VECTOR: u64 = 0xffff_8000_0801_0400;
const ROW: &str = "kind exception flags from_ip to_ip insn_count";

/// A kernel whose handler returns at once.
fn with_handler(scenario: Scenario) -> Scenario {
    let text = Elf::aarch64(Kind::Executable).function("vectors", VECTOR, [NOP, ERET]);
    let text = text.symbol("_text", VECTOR & !0xfff, 0);
    scenario.kernel(&text, 0).vmlinux(&text)
}

fn handle(scenario: Scenario, resume: u64) -> Scenario {
    scenario
        .enter(1, VECTOR)
        .atoms("E")
        .etm4(|p| p.exception_return())
        .enter(0, resume)
}

fn system_call(unit: Unit) -> Output {
    let scenario = with_handler(Scenario::on([unit])).code(0x1000, [NOP, SVC, RET]);
    handle(
        scenario
            .trace_on(0x1000)
            .etm4(|p| p.exception(CALL, 0x1008)),
        0x1008,
    )
    .atoms("E")
    .convert()
}

const SYSTEM_CALL: [&str; 2] = [
    "syscall svc 0x13 0x1004 0xffff800008010400 2",
    "exception_return NULL 0x15 0xffff800008010404 0x1008 2",
];

#[test]
fn a_system_call_goes_to_its_handler_and_back() {
    let output = system_call(etm4_unit(0)).like_perf();
    assert_eq!(output.branches(ROW)[1..3], SYSTEM_CALL);
    assert_eq!(
        output.branches("el kernel"),
        ["0 false", "0 false", "1 true", "0 false"]
    );
}

#[test]
fn ete_exceptions_have_the_flags_of_etm4s() {
    assert_eq!(system_call(Unit::trbe(0)).branches(ROW)[1..3], SYSTEM_CALL);
}

#[test]
fn a_system_call_ends_a_user_only_trace() {
    let scenario = Scenario::new()
        .code(0x1000, [NOP, SVC, RET])
        .trace_on(0x1000);
    let output = scenario
        .etm4(|p| p.exception(CALL, 0x1008))
        .trace_on(0x1008)
        .atoms("E")
        .convert()
        .like_perf();
    assert_eq!(
        output.branches(ROW)[1..3],
        [
            "syscall svc 0x213 0x1004 NULL 2",
            "trace_begin NULL 0x101 NULL 0x1008 0"
        ]
    );
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn the_opcode_tells_hvc_and_smc_from_svc() {
    for (instruction, row) in [(HVC, "exception hvc 0x243"), (SMC, "exception smc 0x243")] {
        let scenario = loop_program().code(0x2000, [instruction]).trace_on(0x2000);
        let output = scenario
            .etm4(|p| p.exception(CALL, 0x2004))
            .run_loop()
            .convert()
            .like_perf();
        assert_eq!(output.branches("kind exception flags")[1], row);
    }
}

#[test]
fn each_number_has_its_name_and_flags() {
    let cases = [
        (DEBUG_HALT, "debug_halt 0x63"),
        (TRAP, "trap 0x43"),
        (SYSTEM_ERROR, "system_error 0x63"),
        (INSTRUCTION_DEBUG, "instruction_debug 0x63"),
        (DATA_DEBUG, "data_debug 0x63"),
        (ALIGNMENT, "alignment 0x43"),
        (INSTRUCTION_FAULT, "instruction_fault 0x43"),
        (DATA_FAULT, "data_fault 0x43"),
        (IRQ, "irq 0x63"),
        (FIQ, "fiq 0x63"),
    ];
    for (number, row) in cases {
        let scenario = with_handler(loop_program())
            .trace_on(0x1000)
            .etm4(|p| p.exception(number, 0x1004));
        let output = handle(scenario, 0x1004).atoms("N E").convert().like_perf();
        assert_eq!(output.branches("exception flags")[1..3], [row, "NULL 0x45"]);
        assert_eq!(output.branches("from_ip insn_count")[1], "0x1000 1");
    }
}

#[test]
fn an_interrupt_after_a_taken_branch_comes_from_its_target() {
    let scenario = with_handler(loop_program()).trace_on(0x1000).atoms("E");
    let output = scenario
        .etm4(|p| p.exception(IRQ, 0x1004))
        .enter(1, VECTOR)
        .atoms("E")
        .convert();
    assert_eq!(
        output.flow()[1..3],
        [
            "conditional 0x1008 0x1004 3",
            "interrupt 0x1004 0xffff800008010400 0"
        ]
    );
}

#[test]
fn an_interrupt_after_an_untaken_branch_is_the_only_row() {
    let scenario = with_handler(loop_program()).trace_on(0x1000).atoms("N");
    let output = handle(scenario.etm4(|p| p.exception(IRQ, 0x100c)), 0x100c)
        .atoms("E")
        .convert()
        .like_perf();
    assert_eq!(output.flow()[1], "interrupt 0x1008 0xffff800008010400 3");
    assert!(
        output
            .table("edges", "from_address taken not_taken")
            .contains(&"0x1008 0 1".into())
    );
}

#[test]
fn an_exception_packet_may_supply_a_branchs_target() {
    let scenario = loop_program().code(0x2000, [RET]).run_loop();
    let output = scenario
        .etm4(|p| p.exception_at_target(INSTRUCTION_FAULT, 0x2000))
        .convert();
    assert_eq!(
        output.flow()[2..],
        ["return 0x100c 0x2000 3", "exception 0x2000 NULL 0"]
    );
}

#[test]
fn an_exception_may_interrupt_a_handlers_first_instruction() {
    let scenario = with_handler(loop_program())
        .trace_on(0x1000)
        .etm4(|p| p.exception(IRQ, 0x1004));
    let output = scenario
        .enter(1, VECTOR)
        .etm4(|p| p.exception(FIQ, VECTOR))
        .enter(1, VECTOR)
        .atoms("E")
        .convert();
    assert_eq!(
        output.branches("exception from_ip insn_count")[1..3],
        ["irq 0x1000 1", "fiq 0xffff800008010400 0"]
    );
}

#[test]
fn trace_that_begins_and_at_once_faults_gives_no_row() {
    let scenario = loop_program()
        .trace_on(0x1000)
        .etm4(|p| p.exception(INSTRUCTION_FAULT, 0x1000));
    let output = scenario.run_loop().convert();
    assert_eq!(output.flow(), LOOP);
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn a_fault_has_an_event_that_names_its_instruction_and_other_exceptions_have_none() {
    use etm4::exception::*;
    let mut scenario = Scenario::new().code(0x1000, [NOP, NOP, SVC, NOP]);
    for (number, address) in [
        (IRQ, 0x1004),
        (DATA_FAULT, 0x1004),
        (CALL, 0x100c),
        (TRAP, 0x1008),
    ] {
        scenario = scenario
            .trace_on(0x1000)
            .etm4(|packets| packets.exception(number, address));
    }
    let output = scenario.convert();
    assert_eq!(output.branches("exception from_ip")[3], "data_fault 0x1000");
    let (first, second) = (format!("fault 3 {}", 0x1004), format!("fault 7 {}", 0x1008));
    assert_eq!(output.table("events", "kind seq value"), [first, second]);
}

#[test]
fn trace_that_resumes_in_an_it_block_has_a_conditional_branch() {
    let code = [t32::NOP_W, t32::IT_NE, t32::b(0x1000), t32::SVC];
    let scenario = Scenario::new().aarch32().code(0x1000, code);
    let output = scenario.trace_on(0x1007).atoms("E N").convert();
    assert_eq!(output.flow()[1], "conditional 0x1006 0x1000 1");
    assert_eq!(
        output.table("edges", "kind taken not_taken"),
        ["conditional 1 1"]
    );
}
