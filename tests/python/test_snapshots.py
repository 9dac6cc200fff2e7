"""Executed ranges of Arm's trace snapshots, against those of OpenCSD 1.8."""

import os
from pathlib import Path

import pytest
from rows import assert_same_lists, by_key, query, read_csv

REFUSED = {"a55-test-tpiu": "DSTREAM", "armv8_1m_branches": "Cortex-M"}
CODE_DID_NOT_RUN = {"juno_r1_1", "infrastructure"}
# OpenCSD keeps the few instructions between the last address and a contradiction.
CONTRADICTED = {"ete_ip", "q_elem"}
EXPECTED = Path(os.environ.get("ETM2PARQUET_CORPUS", "")) / "snapshots" / "expected"
NAMES = sorted(path.stem for path in EXPECTED.glob("*.csv") if path.stem not in REFUSED)
# In A32 and T32, OpenCSD takes these for plain indirect jumps.
AARCH32_KINDS = {"return": "indirect_jump", "eret": "indirect_jump"}


# OpenCSD's one range that no instruction ran; `test_opencsd_invents_...` shows why.
INVENTED = {"source": "ETE_0_s1", "start": "0x1aa948", "end": "0x1b37f4"}


def expected_elements(name):
    rows = read_csv(EXPECTED / f"{name}.csv")
    return [row for row in rows if name != "ete_ip" or not INVENTED.items() <= row.items()]


def trust(name):
    return ["--trust-code"] * (name in CODE_DID_NOT_RUN)


def comparable(start, end, instructions, isa, taken, kind):
    return (
        start,
        end,
        instructions,
        isa,
        taken,
        kind if isa == "A64" else AARCH32_KINDS.get(kind, kind),
    )


@pytest.mark.parametrize("name", NAMES)
def test_ranges_equal_opencsds(run, convert, corpus, name):
    lines = run("dump", "--ranges", corpus / "snapshots" / name, *trust(name)).stdout.splitlines()[
        1:
    ]
    found = by_key((source, comparable(*rest)) for source, *rest in map(str.split, lines))
    expected = by_key(
        (
            r["source"],
            comparable(
                r["start"],
                r["end"],
                r["instructions"],
                r["isa"],
                r["last_taken"],
                r["last_kind"] or "-",
            ),
        )
        for r in expected_elements(name)
        if r["element"] == "range"
    )
    if name not in CONTRADICTED:
        assert_same_lists(found, expected)
        return
    for source, ranges in expected.items():
        rest = iter(ranges)
        assert all(ours in rest for ours in found[source]), source
    # What is withdrawn is what the tables lack.
    instructions = sum(int(ours[2]) for ranges in found.values() for ours in ranges)
    dataset = convert(corpus / "snapshots" / name)
    assert query(dataset, "select sum(insn_count) from {branches}") == [(instructions,)]


@pytest.mark.parametrize("name", NAMES)
def test_tables_hold_opencsds_instructions_events_and_unknown_paths(convert, corpus, name):
    dataset = convert(corpus / "snapshots" / name, *trust(name))
    expected = by_key((row["element"], row) for row in expected_elements(name))
    instructions = by_key(
        (row["source"], int(row["instructions"])) for row in expected.get("range", [])
    )
    totals = {source: sum(counts) for source, counts in instructions.items()}
    sql = (
        "select source, sum(insn_count) from {branches} join {streams} using (stream) group by all"
    )
    found = dict(query(dataset, sql))
    contradicted = "select source, count(*) from {gaps} join {streams} using (stream)"
    for source, gaps in query(
        dataset, f"{contradicted} where reason = 'wrong_binary' group by all"
    ):
        assert name in CONTRADICTED
        assert 0 < totals[source] - found[source] < 30 * gaps
        totals[source] = found[source]
    assert found == totals
    for table, count in [
        ("blocks", "insn_count * executions"),
        ("stacks", "instructions"),
        ("threads", "instructions"),
    ]:
        assert query(dataset, f"select coalesce(sum({count}), 0) from {{{table}}}") == [
            (sum(totals.values()),)
        ], table
    if query(dataset, "select distinct protocol from {streams}") == [("ETE",)]:
        cycles = sum(int(row["cycles"] or 0) for row in expected.get("cycles", []))
        assert query(dataset, "select coalesce(sum(cycles), 0) from {branches}") == [(cycles,)]
    events = dict(
        query(
            dataset,
            "select split_part(kind, '_', 1), count(*) from {events} where kind <> 'fault' group by all",
        )
    )
    assert events == {
        kind: len(expected[kind])
        for kind in ("transaction", "instrumentation", "event")
        if kind in expected
    }
    unknown = query(
        dataset,
        "select printf('%#x', ip) from {gaps} where reason = 'unknown_path' order by stream, seq, file_offset",
    )
    for (start,), row in zip(unknown, expected.get("unknown_path", []), strict=True):
        # After an indirect branch with no target OpenCSD names the next address; we name none.
        assert start in (row["start"], None)


def test_opencsd_invents_a_range_after_a_taken_return_whose_target_is_not_traced(convert, corpus):
    """A taken return does not fall through, and an instruction range holds no waypoint but its
    last. OpenCSD's range starts at the address after such a return, and covers many waypoints."""
    rows = read_csv(EXPECTED / "ete_ip.csv")
    index = next(index for index, row in enumerate(rows) if INVENTED.items() <= row.items())
    before = rows[index - 1]
    assert (before["end"], before["last_kind"], before["last_taken"]) == (
        INVENTED["start"],
        "return",
        "1",
    )
    covered = range(int(INVENTED["start"], 16) + 4, int(INVENTED["end"], 16))
    assert any(
        row["element"] == "range" and row["last_kind"] and int(row["end"], 16) in covered
        for row in rows
    )
    dataset = convert(corpus / "snapshots" / "ete_ip")
    assert ("wrong_binary", int(INVENTED["start"], 16)) in query(
        dataset, "select reason, ip + 4 from {gaps}"
    )


@pytest.mark.parametrize("name", REFUSED)
def test_what_linux_never_produces_is_refused_by_name(run, corpus, name):
    done = run("dump", corpus / "snapshots" / name, check=False)
    assert done.returncode == 1
    assert REFUSED[name] in done.stderr
