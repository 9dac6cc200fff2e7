"""Bare hardware traces with the code that ran, against the totals that the corpus states."""

import configparser
import re
from itertools import pairwise

import pytest
from rows import query, value

CONTRADICTED = "select count(*) from {gaps} where reason in ('wrong_binary', 'patched_code')"
FLOW = """select kind, from_ip, to_ip, insn_count, from_address, from_symbol, exception
          from {branches} order by stream, seq"""


def needs(path):
    if not path.exists():
        pytest.skip(f"the corpus lacks {path.name}")


def assert_total(dataset, instructions):
    assert query(dataset, "select sum(insn_count) from {branches}") == [(instructions,)]
    assert query(dataset, CONTRADICTED) == [(0,)]


def names_that_ran(dataset):
    return {name for (name,) in query(dataset, "select symbol from {symbols} where instructions")}


def bare_ricsec(folder):
    """The arguments for the bare buffer, from those of the decoder that it was published with."""
    files = (folder / "decoderargs.txt").read_text().split()[3:]
    pairs = zip(files[::3], files[1::3], strict=True)
    elves = [f"--elf={folder.parent / name}@{start}" for name, start in pairs]
    return [folder / "cstrace.bin", "--raw=etm4", *elves]


@pytest.fixture(scope="module")
def r5(corpus, convert):
    files = corpus / "raw/r5/files"
    needs(files / "freertos.out")
    return convert(files / "freertos.data", "--raw=etm3", "--elf", files / "freertos.out")


@pytest.mark.parametrize("trace", range(1, 5))
@pytest.mark.parametrize(("program", "instructions"), [("fib", 77_438), ("branches", 74_912)])
def test_user_code_with_shared_libraries(convert, corpus, program, instructions, trace):
    needs(corpus / "raw/ricsec" / program / program)
    folder = corpus / "raw/ricsec" / program / f"trace{trace}"
    snapshot, bare = convert(folder), convert(*bare_ricsec(folder))
    assert_total(snapshot, instructions)
    assert {"main", "__libc_start_main"} <= names_that_ran(snapshot)
    assert query(bare, FLOW) == query(snapshot, FLOW)


def test_the_42_edges_are_those_that_were_published(run, convert, corpus):
    """Each leads from the start of one block of `main` or its callees to that of the next."""
    folder = corpus / "raw/ricsec/branches"
    needs(folder / "branches")
    text = (folder / "expected_edge_coverage.out").read_text()
    published = [(int(a, 16), int(b, 16)) for a, b in re.findall(r"(0x\w+) .* (0x\w+)", text)]
    assert len(published) == 42

    arguments = bare_ricsec(folder / "trace1")
    base = int(arguments[2].rpartition("@")[2], 16)
    ranges = run("dump", "--ranges", *arguments).stdout.splitlines()[1:]
    starts = [int(line.split()[1], 16) - base for line in ranges]
    first = starts.index(published[0][0])
    assert list(pairwise(starts[first : first + 43])) == published

    successors = """
        select address, to_address from {blocks} join {edges}
            on (dso, last_address) = (from_dso, from_address) where dso like '%branches' and taken
        union select address, end_address from {blocks} left join {edges}
            on (dso, last_address) = (from_dso, from_address)
            where dso like '%branches' and not_taken is distinct from 0"""
    assert set(published) <= set(query(convert(*arguments), successors))


def test_a_kernel_on_six_cores(convert, corpus):
    needs(corpus / "raw/juno/kernel_dump.bin")
    assert_total(convert(corpus / "raw/juno"), 64_978)


def test_a32_and_t32_with_exceptions(convert, corpus, r5):
    snapshot = convert(corpus / "raw/r5")
    assert_total(snapshot, 232_204)
    assert "ClockP_timerTickIsr" in names_that_ran(snapshot)
    assert value(snapshot, "select count(*) from {lines} where executions > 0") > 100
    assert query(r5, FLOW) == query(snapshot, FLOW)


@pytest.mark.parametrize(
    "name", ["TC2", "Snowball", "tc2-ptm-rstk-t32", "juno-ret-stck", "ts_marker"]
)
def test_packets_are_the_same_without_the_registers(run, corpus, name):
    """`TC2` has ETMv3 and PTM sources in one buffer."""
    folder, ini = corpus / "snapshots" / name, configparser.ConfigParser()
    ini.read(folder / "trace.ini")
    buffer = folder / ini[ini["trace_buffers"]["buffers"].split(",")[0]]["file"]
    protocol = {"juno-ret-stck": "etm4", "ts_marker": "ete"}.get(name, "ptm")

    def packets(*arguments):
        lines = run("dump", *arguments).stdout.split("# fragment")[1].splitlines()[1:]
        fields = (line.split(None, 2) for line in lines)
        return [
            (at, rest) for at, _, rest in fields if not re.search("no instruction|not sync", rest)
        ]

    expected = packets(folder)
    assert len(expected) > 100
    assert packets(buffer, "--raw", protocol) == expected
