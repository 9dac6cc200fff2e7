"""Call stacks of whole emulated machines, and of a recursion with too many contexts."""

import shutil
import subprocess
from pathlib import Path

import pytest
from rows import query, read_csv, value

MODES = ["task u ts=2", "kcore ts=2", "task kcore ts=2"]
COMPILER = "compile task u limit=20000000"

OWN_COUNTS_THAT_DIFFER = """
    select count(*)
    from (select dso, build_id, address, sum(instructions) n from {symbols} group by all) s
    left join (select dso, build_id, function, sum(instructions) n from {stacks} group by all) c
        on (s.dso, s.build_id, address) is not distinct from (c.dso, c.build_id, function)
    where s.n != coalesce(c.n, 0)"""


@pytest.fixture
def dataset_of(corpus, flowgen, convert):
    def dataset_of(description, *options, cache=None):
        cache = cache or corpus / "system" / description.split()[0] / "debug"
        recording = flowgen(description) / "perf.data"
        return convert(recording, "--buildid-dir", cache, "--summary-only", *options)

    return dataset_of


def counts_by_function(dataset):
    """Each function's own instructions, and those run while it was on the stack."""
    columns = "tid, stack_id, parent_id, dso, function, instructions, total_instructions"
    callers, counts = {}, {}
    for tid, stack, parent, *function, own, total in query(
        dataset, f"select {columns} from {{stacks}} order by depth"
    ):
        function, above = tuple(function), callers.get((tid, parent), frozenset())
        callers[tid, stack] = above | {function}
        sums = counts.get(function, (0, 0))
        counts[function] = (sums[0] + own, sums[1] + total * (function not in above))
    return counts


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("machine", ["habits", "kpti", "server"])
def test_habits_have_whole_stacks(machine, mode, dataset_of, check):
    dataset = dataset_of(f"{machine} {mode}")
    check("scripts/check-habits", dataset)
    assert value(dataset, OWN_COUNTS_THAT_DIFFER) == 0
    assert value(dataset, "select count(faulted) from {stacks}") == 0, "nothing crashed"


def test_habits_have_whole_stacks_with_vmlinux(corpus, dataset_of, check):
    dataset = dataset_of("habits ts=2", "--vmlinux", corpus / "system/vmlinux")
    check("scripts/check-habits", dataset)
    assert value(dataset, OWN_COUNTS_THAT_DIFFER) == 0


@pytest.mark.parametrize("description", ["habits task u ts=2", COMPILER])
def test_a_missing_binary_raises_no_count(description, corpus, dataset_of, tmp_path):
    whole = dataset_of(description)
    expected = counts_by_function(whole)
    cache = tmp_path / "debug"
    shutil.copytree(corpus / "system" / description.split()[0] / "debug", cache, symlinks=True)
    binaries = query(whole, "select dso, build_id from {binaries} where instructions > 0")
    assert len(binaries) > 5
    for dso, build_id in binaries:
        entry = (cache / ".build-id" / build_id[:2] / build_id[2:]).resolve()
        assert entry.is_relative_to(cache)
        entry.rename(tmp_path / "aside")
        found = counts_by_function(dataset_of(description, cache=cache))
        (tmp_path / "aside").rename(entry)
        assert not any(own for (binary, _), (own, _) in found.items() if binary == dso)
        raised = {
            function: (counts, expected.get(function))
            for function, counts in found.items()
            if any(a > b for a, b in zip(counts, expected.get(function, (0, 0)), strict=True))
        }
        assert not raised, dso


def test_too_many_contexts_are_folded_and_still_add_up(convert, run, tmp_path):
    generator = ["cargo", "run", "-q", "-p", "etm2parquet-testkit", "--bin", "workloads"]
    root = Path(__file__).parents[2]
    subprocess.run([*generator, "recursion", tmp_path, "14"], cwd=root, check=True)
    dataset = convert(tmp_path / "perf.data", "--symfs", tmp_path / "symfs", "--itrace=i997i")
    [truth] = read_csv(tmp_path / "perf.truth.csv")
    sums = (
        "count(*), sum(instructions), sum(total_instructions) filter (depth = 0), bool_or(folded)"
    )
    [(rows, own, total, folded)] = query(dataset, f"select {sums} from {{stacks}}")
    assert folded
    assert rows <= 2_000_000
    assert own == total == int(truth["instructions"])
    assert value(dataset, OWN_COUNTS_THAT_DIFFER) == 0
    unjoined = "select count(*) from {instructions} anti join {stacks} using (stack_id)"
    assert value(dataset, unjoined) == 0
    assert "call stack that is folded" in run("report", dataset).stdout
