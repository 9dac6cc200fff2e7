use super::BranchKind::{Call, Jump, Return};
use super::*;
use crate::address::BinaryAddress;

impl Counts {
    fn function(mut self, address: u64) -> Self {
        self.functions.insert(BinaryAddress(address));
        self
    }

    fn block(mut self, first: u64, last: u64, count: u64) -> Self {
        let block = Block {
            range: Range {
                first: BinaryAddress(first),
                last: BinaryAddress(last),
            },
            next: BinaryAddress(last + 4),
            instructions: (last - first) / 4 + 1,
        };
        self.blocks.add(block, count);
        self
    }

    /// The address 0 is outside the binary.
    fn taken(mut self, kind: BranchKind, from: u64, to: u64, count: u64) -> Self {
        let [from, to] = [from, to].map(|end| (end != 0).then_some(BinaryAddress(end)));
        self.branches.add(Branch { from, to, kind }, count);
        self
    }
}

fn lines(ranges: Tally<Range>) -> Vec<String> {
    let line =
        |(range, count): (Range, u64)| format!("{:x}-{:x}:{count}", range.first.0, range.last.0);
    ranges.iter().map(line).collect()
}

/// Each as `source>first-last:count`. The source is `?` if unknown, and `x` in another binary.
fn traces(counts: &Counts) -> Vec<String> {
    let hex =
        |address: Option<BinaryAddress>| address.map_or("x".into(), |it| format!("{:x}", it.0));
    let line = |(trace, count): (Trace, u64)| {
        let source = match trace.origin {
            Origin::Branch(from, _) => hex(from),
            Origin::Unknown => "?".into(),
        };
        format!("{source}>{}-{}:{count}", hex(trace.first), hex(trace.last))
    };
    counts.traces().iter().map(line).collect()
}

/// 0x100..0x104 lead into a loop from 0x108 to 0x110, which runs ten times; 0x114 returns.
fn ten_rounds() -> Counts {
    Counts::default()
        .function(0x100)
        .taken(Call, 0, 0x100, 1)
        .taken(Jump, 0x110, 0x108, 9)
        .block(0x114, 0x114, 1)
        .taken(Return, 0x114, 0, 1)
}

const TEN_ROUNDS: [&str; 4] = ["114>x-x:1", "x>100-110:1", "110>108-110:8", "110>108-114:1"];

#[test]
fn a_range_is_a_block_and_a_trace_runs_through_untaken_branches() {
    let counts = ten_rounds().block(0x100, 0x110, 1).block(0x108, 0x110, 9);
    assert_eq!(
        lines(counts.ranges()),
        ["100-110:1", "108-110:9", "114-114:1"]
    );
    assert_eq!(traces(&counts), TEN_ROUNDS);
}

#[test]
fn interrupts_leave_no_mark_on_traces_even_at_the_head_of_a_loop() {
    let counts = ten_rounds()
        .block(0x100, 0x104, 1)
        .block(0x108, 0x110, 7)
        .block(0x108, 0x108, 2)
        .block(0x10c, 0x110, 1)
        .block(0x10c, 0x10c, 1)
        .block(0x108, 0x10c, 1)
        .block(0x110, 0x110, 2);
    assert_eq!(traces(&counts), TEN_ROUNDS);
}

#[test]
fn a_block_that_never_resumed_is_not_joined_to_a_jump_s_target() {
    let counts = Counts::default()
        .block(0x100, 0x104, 1)
        .taken(Jump, 0x200, 0x108, 3)
        .block(0x108, 0x110, 3);
    assert_eq!(traces(&counts), ["?>100-104:1", "200>108-110:3"]);
}

#[test]
fn the_code_before_a_pause_is_not_joined_to_the_code_after_one() {
    // One window ends with the untaken branch at 0x110. Another begins at 0x108, and goes further.
    let counts = Counts::default()
        .taken(Jump, 0x200, 0x100, 1)
        .block(0x100, 0x110, 1)
        .block(0x108, 0x110, 1)
        .block(0x114, 0x120, 1)
        .taken(Jump, 0x120, 0x300, 1);
    assert_eq!(
        traces(&counts),
        ["200>100-110:1", "?>108-120:1", "120>300-x:1"]
    );
}

#[test]
fn a_call_to_untraced_code_returns_as_often_as_the_next_block_starts() {
    let counts = Counts::default()
        .block(0x100, 0x104, 5)
        .taken(Call, 0x104, 0, 5)
        .taken(Jump, 0x200, 0x108, 10)
        .block(0x108, 0x110, 14);
    assert_eq!(
        traces(&counts),
        ["104>x-x:5", "?>100-104:5", "x>108-110:4", "200>108-110:10"]
    );
}

#[test]
fn nothing_crosses_the_start_of_a_function() {
    let counts = [0x108, 0x114, 0x11c]
        .into_iter()
        .fold(Counts::default(), Counts::function)
        .block(0x100, 0x110, 2)
        .block(0x114, 0x118, 2)
        .block(0x11c, 0x120, 2);
    let ranges = ["100-104:2", "108-110:2", "114-118:2", "11c-120:2"];
    assert_eq!(lines(counts.ranges()), ranges);
    assert_eq!(traces(&counts), ranges.map(|range| format!("?>{range}")));
}
