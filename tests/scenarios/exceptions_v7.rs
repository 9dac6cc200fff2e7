//! Exceptions in ETMv3 and PTM, where a branch packet leads to the handler.

use crate::support::a32::{BX_LR, HVC, MOVS_PC_LR, NOP, SMC, SVC, b_ne};
use crate::support::etm3::exception;
use crate::support::{Elf, Kind, NONE, Protocol, Run, Scenario, Unit, t32};

const HANDLER: u64 = 0xc000_8010;
const ROW: &str = "kind exception flags from_ip to_ip insn_count";

fn machine(unit: Unit) -> Scenario {
    let text = Elf::arm(Kind::Executable).function("vector", HANDLER, [NOP, MOVS_PC_LR]);
    let text = text.symbol("_text", 0xc000_8000, 0);
    let scenario = Scenario::on([unit]).setup(|setup| setup.architecture = "armv7l");
    scenario
        .kernel(&text, 0)
        .vmlinux(&text)
        .code(0x1000, [NOP, NOP, b_ne(0x1004), BX_LR])
}

fn etm3() -> Scenario {
    machine(Unit::new(Protocol::Etm3, 0))
}

fn ptm() -> Scenario {
    machine(Unit::new(Protocol::Ptm, 0))
}

#[test]
fn an_etm3_system_call_goes_to_its_handler_and_back() {
    for short_exceptions in [false, true] {
        let output = machine(Unit {
            short_exceptions,
            ..Unit::new(Protocol::Etm3, 0)
        })
        .code(0x2000, [NOP, SVC, BX_LR])
        .trace_on(0x2000)
        .atoms("EE")
        .etm3(|p| {
            p.exception(exception::SVC, HANDLER)
                .atom(true)
                .branch_to(0x2008)
                .exception_return()
        })
        .atoms("E")
        .convert();
        let rows = [
            "syscall svc 0x13 0x2004 0xc0008010 2",
            "exception_return NULL 0x15 0xc0008014 0x2008 2",
        ];
        assert_eq!(output.branches(ROW)[1..3], rows);
        assert_eq!(
            output.branches("el kernel"),
            ["NULL false", "NULL false", "NULL true", "NULL false"]
        );
        assert_eq!(output.gaps("reason"), NONE);
    }
}

#[test]
fn a_ptm_system_call_goes_to_its_handler_and_back() {
    let output = ptm()
        .code(0x2000, [NOP, SVC, BX_LR])
        .trace_on(0x2000)
        .etm3(|p| p.waypoint_update(0x2004).exception(exception::SVC, HANDLER))
        .etm3(|p| p.branch_to(0x2008).exception_return().atom(true))
        .convert();
    let rows = [
        "syscall svc 0x13 0x2004 0xc0008010 2",
        "exception_return NULL 0x15 0xc0008014 0x2008 2",
    ];
    assert_eq!(output.branches(ROW)[1..3], rows);
}

#[test]
fn each_number_has_its_name_and_flags() {
    let cases = [
        // A halted core has no handler, so trace ends.
        (exception::DEBUG_HALT, NOP, "debug_halt 0x263"),
        (exception::SMC, SMC, "smc 0x43"),
        (exception::HYP, HVC, "hvc 0x43"),
        (exception::HYP, NOP, "hyp 0x43"),
        (exception::ASYNCHRONOUS_ABORT, NOP, "system_error 0x63"),
        (exception::RESET, NOP, "reset 0x63"),
        (exception::UNDEFINED, NOP, "undefined 0x43"),
        (exception::PREFETCH_ABORT, NOP, "instruction_fault 0x43"),
        (exception::DATA_ABORT, NOP, "data_fault 0x43"),
        (exception::IRQ, NOP, "irq 0x63"),
        (exception::FIQ, NOP, "fiq 0x63"),
    ];
    for (number, instruction, row) in cases {
        let by_etm3 = etm3().trace_on(0x2000).atoms("E");
        let by_ptm = ptm().trace_on(0x2000).etm3(|p| p.waypoint_update(0x2000));
        for scenario in [by_etm3, by_ptm] {
            let scenario = scenario
                .code(0x2000, [instruction])
                .etm3(|p| p.exception(number, HANDLER));
            let rows = scenario
                .atoms("E")
                .convert()
                .branches("exception flags from_ip insn_count");
            assert_eq!(rows[1], format!("{row} 0x2000 1"));
        }
    }
}

#[test]
fn a_cancelled_instruction_is_not_counted() {
    let scenario = etm3().trace_on(0x1000).atoms("EE");
    let output = scenario
        .etm3(|p| p.cancelling_exception(exception::DATA_ABORT, HANDLER))
        .atoms("E")
        .convert();
    assert_eq!(output.flow()[1], "exception 0x1000 0xc0008010 1");
}

#[test]
fn a_cancelled_branch_is_no_row() {
    let scenario = etm3().trace_on(0x1000).atoms("EEE");
    let output = scenario
        .etm3(|p| p.cancelling_exception(exception::IRQ, HANDLER))
        .atoms("E")
        .convert();
    assert_eq!(output.flow()[1], "interrupt 0x1004 0xc0008010 2");
}

#[test]
fn a_timestamp_does_not_save_an_instruction_from_being_cancelled() {
    let scenario = machine(Unit {
        timestamps: true,
        ..Unit::new(Protocol::Etm3, 0)
    });
    let scenario = scenario.trace_on(0x1000).atoms("EE").timestamp(1000);
    let output = scenario
        .etm3(|p| p.cancelling_exception(exception::IRQ, HANDLER))
        .atoms("E")
        .convert();
    assert_eq!(output.flow()[1], "interrupt 0x1000 0xc0008010 1");
}

#[test]
fn the_deprecated_encoding_has_numbers_of_its_own() {
    for (code, cancels, row) in [(1, false, "irq 0x1004 2"), (5, true, "fiq 0x1000 1")] {
        let scenario = etm3().trace_on(0x1000).atoms("EE");
        let output = scenario
            .etm3(|p| p.deprecated_exception(code, cancels, HANDLER))
            .atoms("E")
            .convert();
        assert_eq!(output.branches("exception from_ip insn_count")[1], row);
    }
}

#[test]
fn an_interrupt_after_a_taken_branch_comes_from_its_target() {
    for (scenario, atoms) in [(etm3(), "EEE"), (ptm(), "E")] {
        let scenario = scenario
            .trace_on(0x1000)
            .atoms(atoms)
            .etm3(|p| p.exception(exception::IRQ, HANDLER));
        let rows = [
            "conditional 0x1008 0x1004 3",
            "interrupt 0x1004 0xc0008010 0",
        ];
        assert_eq!(scenario.atoms("E").convert().flow()[1..3], rows);
    }
}

#[test]
fn an_exception_leads_from_t32_code_to_an_a32_handler() {
    let scenario = etm3()
        .code(0x2000, [t32::NOP_W, t32::SVC])
        .trace_on(0x2001)
        .atoms("EE");
    let output = scenario
        .etm3(|p| p.exception(exception::SVC, HANDLER))
        .atoms("EE")
        .convert();
    assert_eq!(
        output.branches("exception isa from_ip")[1..],
        ["svc T32 0x2004", "NULL A32 0xc0008014"]
    );
}

#[test]
fn a_branch_with_exception_number_zero_is_no_exception() {
    let scenario = etm3()
        .trace_on(0x100c)
        .atoms("E")
        .etm3(|p| p.exception(0, 0x100c));
    assert_eq!(
        scenario.atoms("E").convert().flow()[1],
        "return 0x100c 0x100c 1"
    );
}
