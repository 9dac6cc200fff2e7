//! Instruction sets, and the packets that only some units send.

use crate::support::*;

fn speculating() -> Scenario {
    loop_on([Unit {
        speculation: 32,
        ..Unit::trbe(0)
    }])
    .trace_on(0x1000)
}

#[test]
fn each_branch_has_its_true_kind_and_perfs_flags() {
    let cases = [
        (b(0x1000), false, "jump 0x1"),
        (bl(0x1000), false, "call 0x3"),
        (cbz(0x1000), false, "conditional 0x9"),
        (tbz(0x1000), false, "conditional 0x9"),
        (BR_X1, true, "indirect_jump 0x5"),
        (BLR_X1, true, "indirect_call 0x3"),
        (RET, true, "return 0x5"),
        (BRAA_X1_X2, true, "indirect_jump 0x5"),
        (BLRAA_X1_X2, true, "indirect_call 0x3"),
        (RETAA, true, "return 0x5"),
    ];
    for (instruction, indirect, row) in cases {
        let scenario = loop_program().code(0x2000, [instruction]).trace_on(0x2000);
        let scenario = if indirect {
            scenario.branch_to(0x1000)
        } else {
            scenario.atoms("E")
        };
        let output = scenario.atoms("N E").convert().like_perf();
        assert_eq!(
            output.branches("kind flags to_ip")[1],
            format!("{row} 0x1000")
        );
    }
}

#[test]
fn compare_and_branch_is_conditional() {
    let scenario = Scenario::on([Unit::trbe(0)]).code(0x1000, [NOP, NOP, cbeq(0x1004), RET]);
    assert_eq!(scenario.run_loop().convert().flow(), LOOP);
}

#[test]
fn barriers_and_waits_take_an_atom_but_make_no_row() {
    for (waits_are_waypoints, atoms) in [(true, "EEE E"), (false, "E E")] {
        let scenario = Scenario::on([Unit {
            waits_are_waypoints,
            ..etm4_unit(0)
        }]);
        let output = scenario
            .code(0x1000, [ISB, WFI, WFE, RET])
            .trace_on(0x1000)
            .atoms(atoms)
            .convert();
        assert_eq!(
            output.flow(),
            ["trace_begin NULL 0x1000 0", "return 0x100c NULL 4"]
        );
        assert_eq!(output.gaps("reason"), NONE);
    }
}

#[test]
fn the_return_stack_supplies_targets() {
    let output = Scenario::on([Unit {
        return_stack: true,
        ..etm4_unit(0)
    }])
    .code(0x1000, [bl(0x1008), RET, bl(0x1010), RET, RET])
    .trace_on(0x1000)
    .atoms("EE EE E")
    .convert()
    .like_perf();
    assert_eq!(
        output.flow()[3..],
        [
            "return 0x1010 0x100c 1",
            "return 0x100c 0x1004 1",
            "return 0x1004 NULL 1"
        ]
    );
}

#[test]
fn branch_broadcast_changes_no_row() {
    let scenario = loop_on([Unit {
        branch_broadcast: true,
        ..etm4_unit(0)
    }])
    .trace_on(0x1000);
    assert_eq!(
        scenario
            .branch_to(0x1004)
            .atoms("N E")
            .convert()
            .like_perf()
            .flow(),
        LOOP
    );
}

#[test]
fn no_row_has_a_target_that_branch_broadcast_contradicts() {
    let scenario = loop_on([Unit {
        branch_broadcast: true,
        ..etm4_unit(0)
    }])
    .trace_on(0x1000);
    let output = scenario.branch_to(0x1000).atoms("N E").convert();
    assert!(
        !output.branches("to_ip").contains(&"0x1004".into()),
        "{:?}",
        output.flow()
    );
}

#[test]
fn cancelled_and_mispredicted_atoms_leave_the_true_flow() {
    let scenarios = [
        speculating()
            .atoms("E E E E")
            .etm4(|p| p.cancel(3).atom(false).atom(true).commit(3)),
        speculating()
            .atoms("E E")
            .etm4(|p| p.mispredict().atom(true).commit(1).commit(2)),
        speculating()
            .atoms("E E E")
            .etm4(|p| p.cancel_and_mispredict(1).atom(true).commit(3)),
        speculating()
            .atoms("E E EEE")
            .etm4(|p| p.cancel_and_mispredict(3).atom(true).commit(3)),
        speculating()
            .atoms("E E EEEEEEE")
            .etm4(|p| p.cancel_and_mispredict(7).atom(true).commit(3)),
    ];
    for (case, scenario) in scenarios.into_iter().enumerate() {
        assert_eq!(scenario.convert().flow(), LOOP, "case {case}");
    }
}

#[test]
fn atoms_that_are_discarded_or_never_committed_did_not_run() {
    for scenario in [
        speculating().atoms("EEE").etm4(|p| p.commit(1)),
        speculating().atoms("EEE").etm4(|p| p.commit(1).discard()),
    ] {
        assert_eq!(scenario.convert().flow(), LOOP[..2]);
    }
}

#[test]
fn atoms_past_the_greatest_depth_commit_the_oldest() {
    let scenario = loop_on([Unit {
        speculation: 2,
        ..Unit::trbe(0)
    }])
    .run_loop();
    assert_eq!(scenario.convert().flow(), LOOP[..2]);
}

#[test]
fn a_q_element_over_branches_is_an_unknown_path() {
    let scenario = loop_on([Unit {
        other_options: 3 << 13,
        ..Unit::trbe(0)
    }])
    .trace_on(0x1000)
    .atoms("E");
    let output = scenario.etm4(|p| p.q(9, 0x1000)).atoms("E N E").convert();
    assert_eq!(output.gaps("reason ip"), ["unknown_path 0x1004"]);
    assert_eq!(output.flow(), [&LOOP[..2], &LOOP].concat());
}

#[test]
fn a_source_address_passes_the_untaken_branches_before_it() {
    let scenario = loop_on([Unit::trbe(0)]).trace_on(0x1000);
    let output = scenario
        .etm4(|p| p.source_address(0x1008).source_address(0x100c))
        .convert();
    assert_eq!(output.flow(), LOOP);
    assert!(
        output
            .table("edges", "from_address taken not_taken")
            .contains(&"0x1008 1 1".into())
    );
}

#[test]
fn transactions_instrumentation_and_events_are_rows_of_events() {
    let output = loop_on([Unit::trbe(0)])
        .code(0x1ff8, [TSTART, TCOMMIT, b(0x1000)])
        .trace_on(0x1ff8)
        .etm4(|p| {
            p.atom(true)
                .transaction_start()
                .transaction_commit()
                .atom(true)
        })
        .etm4(|p| {
            p.instrumentation(0, 77)
                .atom(true)
                .event(5)
                .atom(false)
                .atom(true)
        })
        .convert();
    let events = [
        "transaction_start NULL 1",
        "transaction_commit NULL 1",
        "instrumentation 77 2",
        "event 5 3",
    ];
    assert_eq!(output.table("events", "kind value seq"), events);
    assert_eq!(
        output.flow()[1..],
        ["jump 0x2000 0x1000 3", LOOP[1], LOOP[2]]
    );
}

#[test]
fn a_failed_transaction_resumes_at_the_next_address() {
    let output = loop_on([Unit::trbe(0)])
        .code(0x2000, [TSTART, RET])
        .trace_on(0x2000)
        .etm4(|p| {
            p.atom(true)
                .transaction_start()
                .transaction_fail()
                .address(0x2004)
                .atom(true)
        })
        .convert();
    assert_eq!(
        output.table("events", "kind"),
        ["transaction_start", "transaction_fail"]
    );
    assert_eq!(output.flow().last().unwrap(), "return 0x2004 NULL 1");
}

#[test]
fn packets_that_say_nothing_change_nothing() {
    let scenario = loop_on([Unit::trbe(0)])
        .trace_on(0x1000)
        .atoms("E")
        .context();
    let output = scenario
        .etm4(|p| p.ignore().timestamp_marker())
        .atoms("N E")
        .convert();
    assert_eq!(output.flow(), LOOP);
    assert_eq!(output.gaps("reason"), NONE);
}

#[test]
fn cycle_counts_of_every_format_add_up_to_the_next_row() {
    let output = loop_on([Unit {
        cycle_counts: true,
        ..etm4_unit(0)
    }])
    .trace_on(0x1000)
    .etm4(|p| {
        p.atom(true)
            .atom(false)
            .cycles(5)
            .cycles(12)
            .cycles(1000)
            .atom(true)
    })
    .convert()
    .like_perf();
    assert_eq!(output.flow(), LOOP);
    assert_eq!(output.branches("cycles")[2], "1017");
    assert_eq!(
        loop_program().run_loop().convert().branches("cycles"),
        ["NULL"; 3]
    );
}

#[test]
fn ptm_counts_cycles_with_each_atom() {
    let output = Scenario::on([Unit {
        cycle_counts: true,
        ..Unit::new(Protocol::Ptm, 0)
    }])
    .code(0x1000, [a32::NOP, a32::NOP, a32::b_ne(0x1004), a32::BX_LR])
    .trace_on(0x1000)
    .etm3(|p| {
        p.cycles(3)
            .atom(true)
            .cycles(500)
            .atom(false)
            .cycles(7)
            .atom(true)
    })
    .convert();
    assert_eq!(output.flow(), LOOP);
    assert_eq!(
        output.branches("cycles")[1..],
        ["3", "507"],
        "{:?}",
        output.branches("cycles")
    );
}

#[test]
fn a32_calls_t32_of_mixed_sizes_under_every_protocol() {
    for protocol in [Protocol::Etm3, Protocol::Ptm, Protocol::Etm4, Protocol::Ete] {
        let plain = |atoms| {
            if protocol == Protocol::Etm3 {
                atoms
            } else {
                ""
            }
        };
        let scenario = Scenario::on([Unit::new(protocol, 0)])
            .aarch32()
            .code(0x1000, [a32::blx(0x2002), a32::POP_PC])
            .function(
                "thumb",
                0x2003,
                [
                    t32::NOP_W,
                    t32::IT_NE,
                    t32::BX_LR,
                    t32::b_w(0x2010),
                    t32::NOP,
                    t32::POP_PC,
                ],
            )
            .trace_on(0x1000);
        let output = scenario
            .atoms("E")
            .atoms(plain("EE"))
            .atoms("N E")
            .branch_to(0x1004)
            .atoms("E")
            .convert();
        let rows = [
            "A32 call 0x1000 0x2002 1",
            "T32 jump 0x200a 0x2010 4",
            "T32 return 0x2010 0x1004 1",
            "A32 return 0x1004 NULL 1",
        ];
        assert_eq!(
            output.branches("isa kind from_ip to_ip insn_count")[1..],
            rows,
            "{protocol:?}"
        );
        assert_eq!(
            output.branches("opcode from_symbol from_function")[2],
            "0xf000b801 thumb 0x2002"
        );
    }
}

#[test]
fn a_branch_in_an_it_block_is_conditional() {
    let scenario = Scenario::new()
        .aarch32()
        .code(0x1000, [t32::NOP, t32::IT_NE, t32::b(0x1000), t32::BX_LR]);
    let output = scenario.trace_on(0x1001).atoms("E N E").convert();
    assert_eq!(
        output.flow()[1..],
        ["conditional 0x1004 0x1000 3", "return 0x1006 NULL 4"]
    );
}

#[test]
fn the_trace_that_the_architecture_page_follows() {
    let page = include_str!("../../docs/architecture.md");
    let listing = page.split("```").nth(1).unwrap().split_whitespace();
    let is_byte = |word: &&str| word.len() == 2;
    let bytes = listing
        .filter(is_byte)
        .filter_map(|word| u8::from_str_radix(word, 16).ok());
    let output = loop_program().raw(&Vec::from_iter(bytes)).convert();
    assert_eq!(output.flow(), LOOP);
    assert_eq!(output.runs("tid"), ["100"]);
}

#[test]
fn cycles_that_pass_with_trace_off_are_those_of_trace_begin() {
    let unit = Unit {
        cycle_counts: true,
        ..Unit::new(Protocol::Ptm, 0)
    };
    let scenario = Scenario::on([unit]).code(0x1000, [a32::NOP, a32::b(0x1000)]);
    let scenario = scenario
        .trace_on(0x1000)
        .etm3(|packets| packets.cycles(3).atom(true).cycles(9000));
    let output = scenario
        .trace_on(0x1000)
        .etm3(|packets| packets.cycles(4).atom(true))
        .convert();
    assert_eq!(
        output.branches("kind cycles")[1..],
        ["jump 3", "trace_begin 9000", "jump 4"]
    );
}
