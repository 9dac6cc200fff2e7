//! Call stacks. Each expected line is a path, its calls and its own instructions.

use crate::support::*;
use etm2parquet_testkit::listing::{Core, Listing};

const KERNEL_TEXT: u64 = 0xffff_8000_0800_0000;

fn program(text: &str) -> Core {
    with_missing_library(text, "")
}

fn with_missing_library(text: &str, library: &str) -> Core {
    let mut listing = Listing::default();
    let program = listing.binary(Kind::Executable, 0x1000, text);
    let library = listing.binary(Kind::Shared, 0x80_0000, library);
    let scenario = Scenario::new().library("/bin/app", &program, 0);
    Core::new(scenario.map("/lib/missing.so", &library, 0), listing)
}

/// `main` makes a system call and then calls `leaf`.
fn with_kernel(kernel: &str) -> Core {
    let mut listing = Listing::default();
    let user = "_start: bl main; nop\n main: svc; bl leaf; ret\n leaf: ret";
    let program = listing.binary(Kind::Executable, 0x1000, user);
    listing.binary(
        Kind::Executable,
        0xffff_fbff_0000_0000,
        "unmapped: nop; ret; eret",
    );
    let kernel =
        (listing.binary(Kind::Executable, KERNEL_TEXT, kernel)).symbol("_text", KERNEL_TEXT, 0);
    let scenario = Scenario::new().library("/bin/app", &program, 0);
    let core = Core::new(scenario.kernel(&kernel, 0).vmlinux(&kernel), listing);
    core.begin("_start").go("main").system_call()
}

fn stacks(core: Core) -> Vec<String> {
    core.scenario.convert().stacks()
}

#[test]
fn a_trampolines_return_is_a_jump_within_the_handler() {
    let core = with_kernel(
        "trampoline: bl trampoline+2; spin: b spin; ret\n vectors: nop; bl handle; eret\n handle: ret",
    );
    let core = core
        .handler("trampoline")
        .go("trampoline+2 vectors+1 handle vectors+2 main+1 leaf");
    assert_eq!(
        stacks(core.leave()),
        [
            "_start 1 1",
            "_start;main 1 2",
            "_start;main;leaf 1 1",
            "_start;main;trampoline 1 2",
            "_start;main;vectors 0 2",
            "_start;main;vectors;handle 1 1",
        ]
    );
}

#[test]
fn a_handler_behind_a_hidden_trampoline_is_on_top_of_the_user_code() {
    let core = with_kernel("vectors: nop; nop; br").handler("unmapped");
    assert_eq!(
        stacks(core.go("vectors+1 unmapped+2 main+1 leaf").leave()),
        [
            "_start 1 1",
            "_start;main 1 2",
            "_start;main;leaf 1 1",
            "_start;main;vectors 0 2"
        ]
    );
}

#[test]
fn a_task_wakes_in_the_frames_that_it_slept_in() {
    let core = with_kernel(
        "vectors: bl schedule; eret
        schedule: bl stop; bl finish; ret
        stop: isb; b.ne stop; ret
        finish: bl start; ret
        start: nop; nop; ret",
    );
    let core = core
        .handler("vectors")
        .go("schedule stop stop")
        .begin("start+1");
    assert_eq!(
        stacks(core.go("finish+1 schedule+2 vectors+1 main+1 leaf").leave()),
        [
            "_start 1 1",
            "_start;main 1 2",
            "_start;main;leaf 1 1",
            "_start;main;vectors 1 2",
            "_start;main;vectors;schedule 1 2",
            "_start;main;vectors;schedule;finish 0 1",
            "_start;main;vectors;schedule;finish;start 0 2",
            "_start;main;vectors;schedule;stop 1 2",
        ]
    );
}

const SORTING: &str =
    "_start: bl main; nop\n main: blr; bl leaf; ret\n compare: nop; ret\n leaf: ret";

#[test]
fn a_missing_librarys_callback_has_its_own_root_and_its_caller_waits() {
    let core = with_missing_library(SORTING, "sort: blr; blr; ret").begin("_start");
    let core = core
        .go("main sort compare sort+1 compare sort+2 main+1 leaf")
        .leave();
    let output = core.scenario.options("--calls").convert();
    assert_eq!(
        output.stacks(),
        [
            "?;compare 2 4",
            "_start 1 1",
            "_start;main 1 2",
            "_start;main;leaf 1 1"
        ]
    );
    assert_eq!(
        output.table(
            "calls",
            "call_id parent_call_id symbol total_instructions complete"
        ),
        [
            "3 NULL compare 2 true",
            "4 NULL compare 2 true",
            "2 1 NULL 0 true",
            "5 1 leaf 1 true",
            "1 0 main 3 false",
            "0 NULL _start 4 false",
        ]
    );
}

#[test]
fn code_outside_a_filter_calls_back_and_returns() {
    let core = program(SORTING).begin("_start").go("main").leave();
    let core = core.begin("compare").leave().begin("compare").leave();
    assert_eq!(
        stacks(core.begin("main+1").go("leaf").leave()),
        [
            "?;compare 2 4",
            "_start 1 1",
            "_start;main 1 2",
            "_start;main;leaf 1 1"
        ]
    );
}

const COPYING: &str = "_start: bl main; nop
    main: bl parse; bl render; bl copy; ret
    parse: bl copy; ret
    render: bl copy; ret
    copy: nop; again: b.ne again; ret";

#[test]
fn after_a_pause_only_main_is_known_again() {
    // The second pause ends at the very instruction at which it began.
    for (resumed, instructions) in [("copy+2", 1), ("again", 2)] {
        let core = program(COPYING).begin("_start").go("main parse copy again");
        assert_eq!(
            stacks(core.begin(resumed).go("render+1 main+2 copy").leave()),
            [
                &format!("?;copy 0 {instructions}"),
                "?;render 0 1",
                "_start 1 1",
                "_start;main 1 2",
                "_start;main;copy 1 3",
                "_start;main;parse 1 1",
                "_start;main;parse;copy 1 2",
            ]
        );
    }
}

#[test]
fn a_full_buffer_ends_the_stack_though_trace_goes_on_at_the_same_place() {
    let core = program(COPYING).begin("_start").go("main parse copy again");
    let core = core.then(|scenario| scenario.end_fragment_with(aux::TRUNCATED));
    assert_eq!(stacks(core.begin("again").leave())[0], "?;copy 0 2");
}

const SIGNALLED: &str = "_start: bl main; nop
    main: svc; bl handler; ret
    handler: nop; ret
    sigreturn: nop; mov x8, 139; svc";

#[test]
fn a_signal_handler_is_told_from_a_pause_by_where_it_returns() {
    let signalled = || {
        program(SIGNALLED)
            .begin("_start")
            .go("main")
            .system_call()
            .begin("handler")
    };
    let core = signalled()
        .go("sigreturn+1")
        .system_call()
        .begin("main+1")
        .leave();
    assert_eq!(
        stacks(core),
        [
            "_start 1 1",
            "_start;main 1 2",
            "_start;main;handler 2 2",
            "_start;main;sigreturn 0 2"
        ]
    );
    assert_eq!(
        stacks(signalled().go("main+2").leave()),
        ["?;handler 0 2", "_start 1 1", "_start;main 1 2"]
    );
}

#[test]
fn each_coroutine_keeps_its_own_stack() {
    let core = program(
        "_start: bl switch; bl leaf; nop
        ping: bl yield; bl leaf; bl switch; nop
        pong: bl yield; nop
        yield: bl switch; ret
        switch: mov sp, x0; ret
        leaf: ret",
    );
    // `pong` switches to `ping` by a return that would also fit its own stack.
    let core = core
        .begin("_start")
        .go("switch ping yield switch pong yield switch yield+1");
    assert_eq!(
        stacks(core.go("ping+1 leaf ping+2 switch _start+1 leaf").leave()),
        [
            "?;ping 1 3",
            "?;ping;leaf 1 1",
            "?;ping;switch 1 2",
            "?;ping;yield 1 2",
            "?;ping;yield;switch 1 2",
            "?;pong 1 1",
            "?;pong;yield 1 1",
            "?;pong;yield;switch 1 2",
            "_start 1 2",
            "_start;leaf 1 1",
            "_start;switch 1 2",
        ]
    );
}

#[test]
fn a_landing_pad_in_a_cold_part_belongs_to_its_function() {
    let core = program(
        "_start: bl serve; nop
        serve: bl throw; b serve
        throw: nop; br
        serve.cold: nop; pad: b serve",
    );
    assert_eq!(
        stacks(
            core.begin("_start")
                .go("serve throw pad serve throw pad")
                .leave()
        ),
        [
            "_start 1 1",
            "_start;serve 3 2",
            "_start;serve;serve.cold 0 2",
            "_start;serve;throw 2 4"
        ]
    );
}

#[test]
fn later_returns_show_which_frame_of_a_recursion_caught() {
    let core = program(
        "_start: bl walk; bl leaf; nop
        walk: b.ne bottom; bl walk; ret; pad: ret; bottom: bl throw; nop
        throw: ret
        leaf: ret",
    );
    let core = core
        .begin("_start")
        .go("walk walk walk bottom throw pad _start+1 leaf");
    assert_eq!(
        stacks(core.leave()),
        [
            "_start 1 2",
            "_start;leaf 1 1",
            "_start;walk 1 3",
            "_start;walk;walk 1 2",
            "_start;walk;walk;walk 1 2",
            "_start;walk;walk;walk;throw 1 1",
        ]
    );
}

#[test]
fn each_forked_process_starts_with_its_parents_stack_and_a_thread_with_none() {
    let core = program(
        "_start: bl first; bl second; bl clone; nop
        first: bl clone; ret
        second: bl clone; ret
        clone: mov x8, 220; svc; b.ne child; ret; child: nop; br",
    );
    let children = [
        Thread::main(101),
        Thread::main(102),
        Thread { pid: PID, tid: 103 },
    ];
    let mut core = core.begin("_start");
    let ways = [
        "first clone",
        "first+1 _start+1 second clone",
        "second+1 _start+2 clone",
    ];
    for (child, way) in children.into_iter().zip(ways) {
        core = (core.go(way).system_call()).then(|scenario| scenario.fork(child).thread(child));
        core = core.begin("clone+2").go("child").interrupt();
        core = core
            .then(|scenario| scenario.thread(Thread::main(PID)))
            .begin("clone+2");
    }
    let output = core.leave().scenario.convert();
    let paths = output.paths();
    let rows = output.sorted("stacks", "tid instructions stack_id");
    let of_children = rows.iter().filter_map(|row| {
        let (counts, id) = row.rsplit_once(' ')?;
        (!row.starts_with("100") && counts.ends_with(" 1")).then(|| &paths[id])
    });
    assert_eq!(
        Vec::from_iter(of_children),
        ["_start;first;clone", "_start;second;clone", "clone"]
    );
}

#[test]
fn code_that_runs_on_into_the_next_function_counts_for_that() {
    let core = program("_start: bl first; nop\n first: nop; nop\n second: nop; nop; ret");
    let core = core.begin("_start").go("first").leave();
    let output = core.scenario.options("--itrace=i2i").convert();
    assert_eq!(
        output.stacks(),
        ["_start 1 1", "_start;first 1 2", "_start;first;second 1 3"]
    );
    let (paths, samples) = (output.paths(), output.table("instructions", "stack_id"));
    assert_eq!(
        Vec::from_iter(samples.iter().map(|id| &paths[id])),
        ["_start;first", "_start;first;second", "_start;first;second"]
    );
}

#[test]
fn two_functions_of_one_name_have_a_row_each() {
    let scenario = Scenario::new()
        .function("main", 0x1000, [bl(0x2000), bl(0x3000), RET])
        .function("helper", 0x2000, [RET])
        .function("helper", 0x3000, [NOP, RET]);
    let scenario = scenario.trace_on(0x1000).atoms("E").branch_to(0x1004);
    let output = scenario.atoms("E E").convert();
    assert_eq!(
        output.table("stacks", "symbol function instructions"),
        ["main 0x1000 2", "helper 0x2000 1", "helper 0x3000 2"]
    );
    assert_eq!(output.paths().len(), 3);
}

#[test]
fn frames_past_the_1024th_are_folded_and_keep_their_own_counts() {
    let core = program(
        "_start: bl dive; nop\n dive: b.ne bottom; bl dive; bottom: bl leaf; nop\n leaf: ret",
    );
    let core = core
        .begin("_start")
        .go(&"dive ".repeat(1030))
        .go("bottom leaf");
    let deepest = format!("_start{}", ";dive".repeat(1023));
    assert_eq!(
        stacks(core.leave())[1023..],
        [
            format!("{deepest} 1 2"),
            format!("{deepest};...;dive 7 14"),
            format!("{deepest};...;leaf 1 1"),
        ]
    );
}

#[test]
fn a_chain_of_tail_calls_is_cut_short_only_by_an_indirect_one() {
    let core = program("_start: bl a; nop\n a: b b\n b: b c\n c: b d\n d: b e\n e: br\n f: ret");
    let paths = stacks(core.begin("_start").go("a b c d e f").leave());
    assert_eq!(paths[5..], ["_start;a;b;c;d;e 1 1", "_start;a;b;c;f 1 1"]);
}

#[test]
fn a_handler_that_returns_to_hidden_code_elsewhere_leaves_the_frames_waiting() {
    let mut listing = Listing::default();
    let program = listing.binary(Kind::Executable, 0x1000, "_start: svc; ret");
    listing.binary(Kind::Shared, 0x80_0000, "unmapped: nop");
    let kernel = listing.binary(Kind::Executable, KERNEL_TEXT, "vectors: nop; eret");
    let kernel = kernel.symbol("_text", KERNEL_TEXT, 0);
    let scenario = Scenario::new().library("/bin/app", &program, 0);
    let core = Core::new(scenario.kernel(&kernel, 0).vmlinux(&kernel), listing);
    let core = core
        .begin("_start")
        .system_call()
        .handler("vectors")
        .go("unmapped");
    assert_eq!(
        stacks(core.interrupt().handler("vectors").go("_start+1").leave()),
        ["?;NULL;vectors 1 2", "_start 1 2", "_start;vectors 1 2"]
    );
}
