use super::BranchKind::{Call, Jump, Return};
use super::*;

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

    fn untaken(mut self, from: u64, count: u64) -> Self {
        self.not_taken.add(BinaryAddress(from), count);
        self
    }
}

fn lines(ranges: Tally<Range>) -> Vec<String> {
    let line =
        |(range, count): (Range, u64)| format!("{:x}-{:x}:{count}", range.first.0, range.last.0);
    ranges.iter().map(line).collect()
}

/// 0x100..0x104 lead into a loop from 0x108 to 0x110, which runs ten times; 0x114 returns.
fn ten_rounds() -> Counts {
    Counts::default()
        .function(0x100)
        .taken(Jump, 0x110, 0x108, 9)
        .untaken(0x110, 1)
        .block(0x114, 0x114, 1)
        .taken(Return, 0x114, 0, 1)
}

const TEN_ROUNDS: [&str; 3] = ["100-110:1", "108-110:9", "114-114:1"];

#[test]
fn whole_blocks_are_the_ranges_and_an_untaken_branch_falls_through() {
    let counts = ten_rounds().block(0x100, 0x110, 1).block(0x108, 0x110, 9);
    assert_eq!(lines(counts.ranges()), TEN_ROUNDS);
    assert_eq!(lines(counts.fall_throughs()), ["110-114:1"]);
}

#[test]
fn interrupts_leave_no_mark_even_at_the_head_of_a_loop() {
    let counts = ten_rounds()
        .block(0x100, 0x104, 1)
        .block(0x108, 0x110, 7)
        .block(0x108, 0x108, 2)
        .block(0x10c, 0x110, 1)
        .block(0x10c, 0x10c, 1)
        .block(0x108, 0x10c, 1)
        .block(0x110, 0x110, 2);
    assert_eq!(lines(counts.ranges()), TEN_ROUNDS);
    assert_eq!(lines(counts.fall_throughs()), ["110-114:1"]);
}

#[test]
fn a_block_that_never_resumed_is_not_joined_to_a_jump_s_target() {
    let counts = Counts::default()
        .block(0x100, 0x104, 1)
        .taken(Jump, 0x200, 0x108, 3)
        .block(0x108, 0x110, 3);
    assert_eq!(lines(counts.ranges()), ["100-104:1", "108-110:3"]);
}

#[test]
fn a_call_falls_through_as_often_as_it_returned() {
    let counts = Counts::default()
        .block(0x100, 0x104, 5)
        .taken(Call, 0x104, 0, 5)
        .taken(Jump, 0x200, 0x108, 10)
        .block(0x108, 0x110, 14);
    assert_eq!(lines(counts.fall_throughs()), ["104-108:4"]);
}

#[test]
fn nothing_crosses_the_start_of_a_function() {
    let counts = [0x108, 0x114, 0x11c]
        .into_iter()
        .fold(Counts::default(), Counts::function)
        .block(0x100, 0x110, 2)
        .untaken(0x110, 2)
        .block(0x114, 0x118, 2)
        .block(0x11c, 0x120, 2);
    assert_eq!(
        lines(counts.ranges()),
        ["100-104:2", "108-110:2", "114-118:2", "11c-120:2"]
    );
    assert!(lines(counts.fall_throughs()).is_empty());
}
