"""Every table against what the emulator really ran."""

import filecmp
from collections import Counter

import pytest
from rows import BRANCH_KINDS, query, read_csv, value

EMULATED = [
    "per-thread", "per-cpu-timeless", "per-cpu-timestamps", "shared-sink", "header-v0",
    "offline-cpus", "ete-raw-vmid", "return-stack", "trace-id-per-sink", "exec", "pipe", "stacks",
    "stacks-migrating",
]  # fmt: skip
BENCH = ["bench/one-thread", "bench/four-cpus-ete"]


@pytest.fixture(scope="module")
def emulated(convert, corpus):
    return lambda name, *options: convert(
        corpus / f"{name}.data", "--symfs", corpus / "symfs", "--strict", *options
    )


@pytest.fixture(scope="module")
def stacks(emulated):
    return emulated("emulated/stacks", "--calls")


def paths(dataset):
    """Each calling context as a tuple of names, with its calls."""
    rows = query(dataset, "select stack_id, parent_id, symbol, calls from {stacks} order by depth")
    names = {None: ()}
    for stack, parent, symbol, _ in rows:
        names[stack] = (*names[parent], symbol)
    return [(names[stack], calls) for stack, _, _, calls in rows]


@pytest.mark.parametrize("name", [f"emulated/{name}" for name in EMULATED] + BENCH)
def test_rows_and_counts_equal_the_truth(emulated, corpus, name):
    dataset = emulated(name)
    truth = [tuple(map(int, row.values())) for row in read_csv(corpus / f"{name}.truth.csv")]
    tally = f"""
        select tid, sum(insn_count), count(*) filter (kind in {BRANCH_KINDS}),
            sum((from_ip * 3 + to_ip) % 1000003) filter (kind in {BRANCH_KINDS}), count(*) filter (kind = 'syscall')
        from {{branches}} group by tid order by tid"""
    assert query(dataset, tally) == truth

    per_thread = [(tid, instructions) for tid, instructions, *_ in truth]
    for table in ("stacks", "threads", "slices"):
        assert (
            query(
                dataset, f"select tid, sum(instructions) from {{{table}}} group by tid order by tid"
            )
            == per_thread
        )
    assert (
        query(
            dataset,
            "select tid, sum(total_instructions) from {stacks} where depth = 0 group by tid order by tid",
        )
        == per_thread
    )
    assert (
        query(
            dataset,
            "select pid, sum(insn_count * executions) from {blocks} group by pid order by pid",
        )
        == per_thread
    )
    for table in ("recordings", "streams", "binaries"):
        assert value(dataset, f"select sum(instructions) from {{{table}}}") == sum(
            count for _, count in per_thread
        )

    key = "pid, kind, from_dso, from_address, from_function, to_dso, to_address, to_symbol"
    from_edges = query(dataset, f"select {key}, taken from {{edges}} where taken > 0 order by all")
    assert from_edges == query(
        dataset,
        f"select {key}, count(*) from {{branches}} where kind in {BRANCH_KINDS} group by all order by all",
    )
    # Every conditional branch ends a block as often as it goes either way.
    unbalanced = """
        select count(*) from (select pid, dso, last_address, sum(executions) n from {blocks} group by all) b
        right join {edges} e on (e.pid, from_dso, from_address) = (b.pid, dso, last_address)
        where kind = 'conditional' and n is distinct from taken + not_taken"""
    assert value(dataset, unbalanced) == 0
    out_of_order = """
        select count(*) filter (seq != number or time < earlier) from (
            select seq, time, row_number() over w - 1 number, lag(time) over w earlier
            from {branches} window w as (partition by stream order by seq))"""
    assert value(dataset, out_of_order) == 0
    assert (
        value(
            dataset, "select count(*) from {instructions} anti join {stacks} using (tid, stack_id)"
        )
        == 0
    )


def test_exec_gives_a_thread_for_each_program(emulated):
    dataset = emulated("emulated/exec")
    assert query(dataset, "select comm from {threads} where tid = 4001 order by first_time") == [
        ("gzip",),
        ("lua5.4",),
    ]
    assert query(
        dataset, "select distinct comm from {branches} where from_dso = '/usr/bin/lua5.4'"
    ) == [("lua5.4",)]


def test_calls_are_those_of_the_source(stacks):
    entered = Counter()
    for path, calls in paths(stacks):
        entered[path[-2:]] += calls
    expected = {
        ("main", "loop"): 1, ("main", "fib"): 1, ("fib", "fib"): 1972, ("loop", "tail_caller"): 900,
        ("loop", "leaf"): 100, ("tail_caller", "leaf"): 900, ("main", "dive"): 7, ("dive", "dive"): 35,
        ("main", "after_escape"): 7,
    }  # fmt: skip
    callees = {callee for _, callee in expected}
    assert {pair: calls for pair, calls in entered.items() if pair[-1] in callees} == expected
    totals = dict(query(stacks, "select symbol, sum(calls) from {stacks} group by all"))
    assert (totals["main"], totals["compare"], totals.get("never_called")) == (1, 1, None)
    assert value(stacks, "select instructions from {symbols} where symbol = 'never_called'") == 0
    counted = dict(
        query(stacks, "select symbol, count(*) from {calls} where complete group by all")
    )
    assert all(counted[name] == totals[name] for name in [*callees, "main", "compare"])


def test_stacks_are_those_of_the_source(stacks):
    every = [path for path, _ in paths(stacks)]
    assert (
        max(path.count("fib") for path in every),
        max(path.count("dive") for path in every),
    ) == (15, 6)
    assert ["dive" in path for path in every if path[-1] == "after_escape"] == [False]
    [compare] = [path for path in every if path[-1] == "compare"]
    assert compare[compare.index("main") + 1] == "qsort"
    assert value(stacks, "select bool_and(root_known) from {stacks}")


def test_lines_have_run_as_often_as_the_source_says(stacks):
    sql = "select line, max(executions) from {lines} where file like '%stacks.c' and line in (20, 29, 31) group by all order by 1"
    assert query(stacks, sql) == [(20, 0), (29, 100), (31, 900)]


def test_slices_follow_a_thread_from_cpu_to_cpu(emulated, stacks):
    taken = f"""
        select from_ip, to_ip from {{branches}} b join {{slices}} s on b.stream = s.stream and seq between first_seq and last_seq
        where kind in {BRANCH_KINDS} order by thread_order, seq"""
    unmoved = query(
        stacks, f"select from_ip, to_ip from {{branches}} where kind in {BRANCH_KINDS} order by seq"
    )
    for itrace in ("b", "bZ"):
        migrating = emulated("emulated/stacks-migrating", f"--itrace={itrace}")
        assert query(
            migrating, "select count(distinct stream), bool_and(order_known) from {slices}"
        ) == [(4, True)]
        assert query(migrating, taken) == unmoved


def test_stacks_do_not_depend_on_migration_or_on_how_they_are_worked_out(emulated, stacks):
    sql = "select * exclude (recording) from {stacks} order by stack_id"
    for other in ("emulated/stacks", "emulated/stacks-migrating"):
        assert query(emulated(other), sql) == query(stacks, sql)
    # With `--calls` every move is made on the whole stack, and none relative to a stint's start.
    for name in ("emulated/shared-sink", "emulated/exec"):
        sql = "select * from {stacks} order by tid, stack_id"
        assert query(emulated(name), sql) == query(emulated(name, "--calls"), sql)


def test_each_sample_has_the_stack_that_counts_its_instruction(emulated):
    dataset = emulated("emulated/shared-sink", "--itrace=i1i")
    sampled = query(
        dataset, "select tid, stack_id, count(*) from {instructions} group by all order by all"
    )
    assert sampled == query(
        dataset,
        "select tid, stack_id, instructions from {stacks} where instructions > 0 order by all",
    )


def test_samples_in_a_long_fragment_agree_with_the_branches(convert, corpus):
    folder = corpus / "wrapped" / "bugfix-exact-match"
    dataset = convert(folder / "perf.data", "--symfs", folder / "symfs", "--itrace=bi97il8")
    misplaced = """
        with b as (
            select seq, from_ip, sum(insn_count) over w run, insn_count,
                list(struct_pack(from_ip, to_ip)) filter (kind != 'trace_begin') over (w rows between 8 preceding and 1 preceding) ring
            from {branches} window w as (order by seq))
        select sum(period), count(*) filter (ip != from_ip - 4 * (run - due) or run - due not between 0 and insn_count - 1
            or last_branches != list_reverse(coalesce(ring, [])))
        from (select *, sum(period) over (order by seq, ip) due from {instructions}) join b using (seq)"""
    assert query(dataset, misplaced) == [(7581461, 0)]


@pytest.mark.parametrize("name", BENCH)
def test_files_do_not_depend_on_the_number_of_threads(emulated, name):
    first, *others = [emulated(name, f"-j{jobs}") for jobs in (1, 2, 8)]
    files = sorted(path.relative_to(first) for path in first.glob("*/*.parquet"))
    assert len(files) == 16
    for other in others:
        assert sorted(path.relative_to(other) for path in other.glob("*/*.parquet")) == files
        assert filecmp.cmpfiles(first, other, files, shallow=False)[1:] == ([], [])
    rows = value(first, "select count(*) from {branches}")
    assert sum(path.stat().st_size for path in first.glob("branches/*.parquet")) < rows
