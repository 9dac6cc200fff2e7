"""Rows from real hardware trace, against those of perf 6.12."""

import shutil

import pytest
from rows import TRACE_END, assert_same_lists, by_key, query, read_csv, unsigned, value

SORTS = ["sort_single_thread", "sort_multi_thread"]
EXCEPTIONS = ("syscall", "interrupt", "exception")


def expected_rows(path):
    return [
        (
            int(row["cpu"]),
            (int(row["tid"]), row["from_ip"], row["to_ip"], int(row["flags"])),
            row.get("across_gap") == "1",
        )
        for row in read_csv(path)
    ]


def rows_as_perf(dataset):
    """Our rows for each CPU, with an exception folded into the branch that it directly follows
    and no target where trace ends. Each comes with whether a gap follows it."""
    gaps = set(
        query(
            dataset,
            "select stream, seq from {gaps} where reason in ('missing_binary', 'unmapped', 'wrong_binary')",
        )
    )
    sql = "select stream, seq, cpu, tid, kind, insn_count, from_ip, to_ip, flags from {branches} order by stream, seq"
    cpus = {}
    for stream, seq, cpu, tid, kind, count, source, target, flags in query(dataset, sql):
        rows = cpus.setdefault(cpu, [])
        source, target = hex(unsigned(source)), hex(0 if flags & TRACE_END else unsigned(target))
        if kind in EXCEPTIONS and count == 0:
            source = rows.pop()[0][1]
        rows.append(
            ((-1 if tid is None else tid, source, target, flags), (stream, seq + 1) in gaps)
        )
    return cpus


def without_closing_rows(cpus):
    assert all(rows[-1][0][3] & TRACE_END for rows in cpus.values())
    return {cpu: [row for row, *_ in rows[:-1]] for cpu, rows in cpus.items()}


@pytest.mark.parametrize("name", SORTS)
@pytest.mark.usefixtures("traced_programs")
def test_branches_equal_perfs_and_its_missing_closing_rows(convert, corpus, name):
    folder = corpus / "real" / name
    dataset = convert(folder / "perf.data", "--buildid-dir", folder / "debug", "--strict")
    expected = expected_rows(folder / "branches.csv") + expected_rows(folder / "closing-rows.csv")
    found = {cpu: [row for row, *_ in rows] for cpu, rows in rows_as_perf(dataset).items()}
    assert_same_lists(found, by_key((cpu, row) for cpu, row, _ in expected))


@pytest.mark.parametrize("spec", ["i1i", "i100i", "i1000il16"])
@pytest.mark.parametrize("name", SORTS)
@pytest.mark.usefixtures("traced_programs")
def test_instruction_samples_equal_perfs(convert, corpus, name, spec):
    folder = corpus / "real" / name
    dataset = convert(folder / "perf.data", "--buildid-dir", folder / "debug", f"--itrace={spec}")

    def spelled(ring):
        return (
            ring if ring is None else " ".join(f"{b['from_ip']:#x}>{b['to_ip']:#x}" for b in ring)
        )

    ours = query(dataset, "select cpu, tid, ip, period, last_branches from {instructions}")
    found = by_key(
        (cpu, (tid, hex(ip), period, spelled(ring))) for cpu, tid, ip, period, ring in ours
    )
    perfs = read_csv(folder / f"{spec}.csv")
    expected = by_key(
        (int(r["cpu"]), (int(r["tid"]), r["ip"], int(r["period"]), r.get("last_branches")))
        for r in perfs
    )
    assert_same_lists(found, expected)


@pytest.mark.parametrize("name", SORTS)
@pytest.mark.usefixtures("traced_programs")
def test_page_faults_and_system_calls_leave_the_stack_alone(convert, corpus, name):
    folder = corpus / "real" / name
    dataset = convert(folder / "perf.data", "--buildid-dir", folder / "debug", "--itrace=i1i")
    elsewhere = """
        select distinct s.symbol, i.symbol from {instructions} i join {stacks} s using (tid, stack_id)
        where i.dso != s.dso or i.function != s.function"""
    # Even in `__sigjmp_save`, into which `__sigsetjmp` runs on with no taken branch.
    assert query(dataset, elsewhere) == []
    assert query(
        dataset,
        "select count(*) - count(distinct tid), bool_and(root_known) from {stacks} where depth = 0",
    ) == [(0, True)]


@pytest.mark.usefixtures("traced_programs")
def test_a_missing_vdso_gives_gaps_and_not_the_call_that_perf_invents(convert, corpus, tmp_path):
    folder = corpus / "real" / "sort_single_thread"
    shutil.copytree(folder / "debug", tmp_path / "debug", symlinks=True)
    shutil.rmtree(tmp_path / "debug" / "[vdso]")
    # Away from the `perf archive` tarball, which holds the vDSO too.
    recording = shutil.copy(folder / "perf.data", tmp_path)
    dataset = convert(recording, "--buildid-dir", tmp_path / "debug")
    assert query(dataset, "select distinct reason, dso from {gaps}") == [
        ("missing_binary", "[vdso]")
    ]
    assert value(dataset, "select sum(insn_count) from {branches}") == 61432 - 78
    at_the_call = query(
        dataset, f"select distinct kind, to_dso from {{branches}} where from_ip = {0x41E368}"
    )
    assert at_the_call == [("indirect_call", "[vdso]")]


@pytest.mark.parametrize(
    ("name", "instructions"),
    [("perf_etm", 944), ("perf_with_unformatted_trace", 944), ("perf_for_small_binary", 49387)],
)
@pytest.mark.usefixtures("traced_programs")
def test_simpleperf_branches_equal_perfs(convert, corpus, name, instructions):
    folder = corpus / "simpleperf"
    dataset = convert(folder / f"{name}.data", "--symfs", folder / "symfs")
    expected = by_key(
        (cpu, row) for cpu, row, _ in expected_rows(folder / "expected" / f"{name}.branches.csv")
    )
    found = without_closing_rows(rows_as_perf(dataset))
    if value(dataset, "select any_value(protocol) from {streams}") == "ETE":
        # perf gives an ETE exception no flags of its own.
        found = {
            cpu: [(*row[:3], 0x201 if row[3] & 0x242 == 0x242 else row[3]) for row in rows]
            for cpu, rows in found.items()
        }
    assert_same_lists(found, expected)
    assert value(dataset, "select sum(insn_count) from {branches}") == instructions


@pytest.mark.usefixtures("traced_programs")
def test_simpleperfs_kernel_module_runs_as_opencsd_has_it(run, corpus):
    folder = corpus / "simpleperf"
    lines = run(
        "dump", "--ranges", folder / "perf_kernel.data", "--symfs", folder / "symfs"
    ).stdout.splitlines()[1:]
    expected = read_csv(folder / "expected" / "perf_kernel.ranges.csv")
    assert lines == [
        "cpu{cpu} {start} {end} {instructions} A64 {last_taken} {last_kind}".format(**row)
        for row in expected
    ]


def test_simpleperfs_lost_trace_is_all_gaps(convert, corpus):
    dataset = convert(corpus / "simpleperf" / "perf_with_missing_aux_data.data")
    assert value(dataset, "select count(*) from {branches}") == 0
    aux_record_bytes = 683968 + 358512 + 478768 + 48 + 48 + 14000
    assert query(dataset, "select reason, sum(bytes) from {gaps} group by all") == [
        ("lost_records", aux_record_bytes)
    ]


def joined_across_gaps(rows):
    """Makes one item of a gap's two sides, whether one row joins them or each has its own."""
    joined, rows = [], iter(rows)
    for (tid, source, target, flags), has_gap in rows:
        has_gap &= source != "0x0"
        if has_gap and target == "0x0":
            target = next(rows, ((None, None, "the end"), None))[0][2]
        joined.append(("gap", source, target) if has_gap else (tid, source, target, flags))
    return joined


@pytest.mark.parametrize(
    "name", ["juno_r1_1", "TC2", "Snowball", "tc2-ptm-rstk-t32", "bugfix-exact-match"]
)
def test_wrapped_snapshots_give_perfs_rows_and_a_gap_where_it_invents_one(convert, corpus, name):
    folder = corpus / "wrapped" / name
    option, path = (folder / "args").read_text().split()
    dataset = convert(
        folder / "perf.data", option, folder / path, *["--trust-code"] * (name == "juno_r1_1")
    )
    totals = {int(row["cpu"]): int(row["instructions"]) for row in read_csv(folder / "totals.csv")}
    assert dict(query(dataset, "select cpu, sum(insn_count) from {branches} group by all")) == {
        c: n for c, n in totals.items() if n
    }

    expected = by_key((cpu, (row, gap)) for cpu, row, gap in expected_rows(folder / "branches.csv"))
    found = rows_as_perf(dataset)

    def closing_row(cpu):
        """perf has no such row, unless its last one ends the trace at a gap."""
        (_, _, target, _), has_gap = expected[cpu][-1]
        return [] if has_gap and target == "0x0" else found[cpu][-1:]

    assert_same_lists(
        {cpu: joined_across_gaps(rows) for cpu, rows in found.items()},
        {cpu: joined_across_gaps(rows + closing_row(cpu)) for cpu, rows in expected.items()},
    )
