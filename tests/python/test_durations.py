"""`--durations` on emulated machines, whose instructions take a nanosecond and a cycle each."""

import pytest
from rows import query, value

SPINNER = """select sum(instructions), sum(nanoseconds), sum(cycles) from {stacks}
    where symbol = 'spinner'"""

# From the first timestamp to the last of each stretch in which trace is on.
TRACED_TIME = """
    select tid, sum(length) from (
        select tid, max(time) - min(time) length from (
            select *, sum((kind = 'trace_begin')::int)
                over (partition by stream order by seq rows unbounded preceding) stretch
            from {branches})
        group by stream, stretch, tid)
    group by tid order by tid"""


@pytest.fixture
def habits(corpus, flowgen, convert):
    def habits(mode, *options):
        recording, cache = flowgen(f"habits {mode}"), corpus / "system/habits/debug"
        return convert(recording / "perf.data", "--buildid-dir", cache, "--durations", *options)

    return habits


@pytest.mark.parametrize("mode", ["task u ts=2 cycles", "kcore ts=64 cycles"])
def test_an_instruction_of_spinner_takes_a_nanosecond_and_a_cycle(mode, habits):
    [(instructions, nanoseconds, cycles)] = query(habits(mode, "--summary-only"), SPINNER)
    assert instructions > 6_000_000
    assert nanoseconds == pytest.approx(instructions, rel=0.001)
    assert cycles == pytest.approx(instructions, rel=0.001)


def test_a_whole_machine_has_all_its_time_and_cycles(habits):
    dataset = habits("kcore ts=64 cycles")
    lengths = "select max(time) - min(time) length from {branches} group by stream"
    expected = value(dataset, f"select sum(length) from ({lengths})")
    assert value(dataset, "select sum(nanoseconds) from {stacks}") == expected
    assert value(dataset, "select sum(total_nanoseconds) from {stacks} where depth = 0") == expected
    cycles = value(dataset, "select sum(cycles) from {branches}")
    assert value(dataset, "select sum(cycles) from {stacks}") == cycles


def test_a_thread_has_the_time_that_it_was_traced_and_none_that_it_slept(habits):
    dataset = habits("task u ts=2 cycles")
    found = query(dataset, "select tid, sum(nanoseconds) from {stacks} group by tid order by tid")
    assert found == query(dataset, TRACED_TIME)
    elapsed = value(dataset, "select max(time) - min(time) from {branches}")
    assert sum(time for _, time in found) < elapsed / 2


@pytest.mark.parametrize("name", ["TC2", "Snowball"])
def test_functions_get_no_cycles_that_passed_with_trace_off_on_hardware(name, corpus, convert):
    folder = corpus / "wrapped" / name
    dataset = convert(folder / "perf.data", "--vmlinux", folder / "vmlinux", "--durations")
    traced = value(dataset, "select sum(cycles) from {branches} where kind != 'trace_begin'")
    assert value(dataset, "select sum(cycles) from {stacks}") == traced
