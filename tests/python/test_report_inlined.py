"""Inlined functions, lines and weights in `report`, `folded` and `pprof`.

The truth is the emulator's list of the instructions that ran, and addr2line's frames for them.
"""

import json
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from rows import rewrite

OURS = ["stir(long)", "shake(long)", "relay()"]


def tool(*args, **options):
    return subprocess.run(args, capture_output=True, text=True, check=True, **options).stdout


@pytest.fixture(scope="module")
def truth(inlined, tmp_path_factory):
    """For each list of frames, innermost first, its instructions. A frame is a name and a line."""
    log = tmp_path_factory.mktemp("emulator") / "log"
    tool("qemu-aarch64", "-singlestep", "-d", "exec,nochain", "-D", log, inlined.program)
    ran = Counter(re.findall(r"\[\w+/(\w+)/", log.read_text()))
    lines = tool("llvm-addr2line", "-afiC", "-e", inlined.program, input="\n".join(ran))
    found = Counter()
    for count, text in zip(ran.values(), re.split(r"(?m)^0x\w+\n", lines)[1:], strict=True):
        frames = re.findall(r"(.*)\n(.*):(\d+).*\n", text)
        found[tuple((name, f"{Path(file).name}:{line}") for name, file, line in frames)] += count
    return found


def total(truth, test):
    return sum(count for frames, count in truth.items() if test(frames))


def own_lines(truth):
    """By line of the program: the instructions of the line itself, and with the library's."""
    lines = {}
    for frames, count in truth.items():
        if own := [line for _, line in frames if re.match(r"inlined\.cc:[1-9]", line)]:
            counts = lines.setdefault(own[0], [0, 0])
            counts[0] += count * (frames[0][1] == own[0])
            counts[1] += count
    return lines


@pytest.fixture
def tables(run):
    return lambda *args: json.loads(run("report", *args, "--json", "--top=999").stdout)["tables"]


@pytest.fixture
def folded(run):
    def folded(*args):
        lines = run("export", *args, "--format=folded", "-o-").stdout.splitlines()
        stacks = [line.rsplit(" ", 1) for line in lines]
        assert len(dict(stacks)) == len(stacks)
        return {stack.partition(";main;")[2] or stack: int(count) for stack, count in stacks}

    return folded


@pytest.fixture
def pprof(run, tmp_path):
    def pprof(arguments, *options):
        run("export", *arguments, "--format=pprof", "-o", tmp_path / "profile")
        return tool("go", "tool", "pprof", "-nodefraction=0", *options, tmp_path / "profile")

    return pprof


def test_inlined_functions_and_lines_have_the_emulators_counts(tables, inlined, truth):
    found = tables(inlined.before)
    assert found["inlined"][0]["function"] == "stir(long)"
    own = {row["function"]: row["self"] for row in found["inlined"]}
    for name in OURS:
        assert own[name] == total(truth, lambda frames, name=name: frames[0][0] == name) > 0
    lines = {row["source"]: [row["self"], row["with_library"]] for row in found["lines"]}
    assert lines == own_lines(truth)


def test_a_loop_is_named_by_the_users_own_line(tables, inlined):
    loops = {row["iterations"]: row for row in tables(inlined.before)["loops"]}
    stir, library = (inlined.line(f"{whose}'s loop") for whose in ["stir", "the library"])
    assert (loops[1000]["source"], loops[1000]["inlined"]) == (f"inlined.cc:{stir}", "stir(long)")
    assert (loops[500]["source"], loops[500]["inlined"]) == (f"inlined.cc:{library}", None)


def test_an_inlined_function_can_be_chosen(tables, inlined, truth):
    found = tables(inlined.before, "--function", "relay")
    [caller], [callee] = found["callers"], found["callees"]
    instructions = total(truth, lambda frames: frames[0][0] == "relay()")
    assert (caller["caller"], caller["total"], caller["calls"]) == (
        "once(long)",
        instructions,
        None,
    )
    assert (callee["callee"], callee["total"], callee["calls"]) == ("leaf()", None, 1)
    assert (found["functions"], found["loops"]) == ([], [])


def test_a_baseline_names_the_inlined_function_and_its_line(tables, inlined, truth):
    found = tables(inlined.after, "--baseline", inlined.before)
    body = "inlined.cc:" + str(inlined.line("stir's body"))
    each_round = own_lines(truth)[body][1] // 1000
    assert found["inlined_changes"][0]["function"] == "stir(long)"
    assert (found["line_changes"][0]["source"], found["line_changes"][0]["change"]) == (
        body,
        2000 * each_round,
    )


def test_folded_marks_what_is_an_estimate_and_keeps_every_sum(folded, inlined, truth):
    stacks, plain = folded(inlined.before), folded(inlined.before, "--no-inline")
    stir, shake = (total(truth, lambda frames, it=it: frames[0][0] == it) for it in OURS[:2])
    assert stacks["once(long);stir(long)_[i]"] == stir
    assert "once(long);relay()_[i];leaf()" in stacks
    shaken = {stack: count for stack, count in stacks.items() if "shake" in stack}
    assert all(stack.endswith("();twice(long);~shake(long)_[i]") for stack in shaken)
    assert sum(shaken.values()) == shake

    without_inlined = Counter()
    for stack, count in stacks.items():
        without_inlined[re.sub(r";[^;]*_\[i\]", "", stack)] += count
    assert without_inlined == plain


def test_pprof_lists_each_lines_instructions(pprof, inlined, truth):
    listing = pprof([inlined.before], "-list=.")
    listing = "".join(part for part in listing.split("ROUTINE") if "inlined.cc\n" in part)
    found = Counter()
    for flat, line in re.findall(r"(?m)^ +(\d+) +\d+ +(\d+):", listing):
        found[f"inlined.cc:{line}"] += int(flat)
    assert +found == {line: own for line, (own, _) in own_lines(truth).items() if own}

    leaf = total(truth, lambda frames: frames[0][0] == "leaf()")
    call = inlined.line("relay's call")
    assert re.search(rf" 1 +{1 + leaf} +{call}: +leaf\(\);", listing)
    estimated = pprof([inlined.before], "-top", "-tagfocus=lines=estimated")
    assert "shake(long)" in estimated
    assert "stir(long)" not in estimated


@pytest.mark.parametrize(
    ("weight", "source", "unit", "scale"),
    [
        ("time", "trace", "nanoseconds", 2),
        ("time", "none", "ticks", 3),
        ("cycles", "none", "cycles", 5),
    ],
)
def test_a_weight_comes_from_its_column(
    run, folded, pprof, inlined, tmp_path, weight, source, unit, scale
):
    dataset = shutil.copytree(inlined.before, tmp_path / "dataset")
    slow = "if(symbol = 'leaf()', 1000000, instructions)"
    columns = f"2 * {slow} AS nanoseconds, 3 * {slow} AS ticks, 5 * {slow} AS cycles"
    rewrite(dataset, "stacks", f"SELECT * REPLACE ({columns}) FROM old")
    rewrite(dataset, "recordings", f"SELECT * REPLACE ('{source}' AS time_source) FROM old")
    arguments, expected = [dataset, "--by", weight], scale * 1_000_000

    report = json.loads(run("report", *arguments, "--json").stdout)
    hottest = report["tables"]["functions"][0]
    assert (report["unit"], hottest["function"], hottest["self"]) == (unit, "leaf()", expected)
    stacks = folded(*arguments)
    assert stacks["once(long);~relay()_[i];leaf()"] == expected
    assert sum(stacks.values()) == report["total"]
    assert re.search(rf"\b{expected}(ns)? .* leaf\(\)", pprof(arguments, "-top", "-unit=ns"))


@pytest.mark.parametrize(
    ("options", "remedy"),
    [(["folded", "--by=time"], "--durations"), (["lcov", "--by=cycles"], "pprof and folded")],
)
def test_a_weight_that_cannot_be_had_is_refused(run, inlined, options, remedy):
    done = run("export", inlined.before, "-o-", "--format", *options, check=False)
    assert (done.returncode > 0, done.stdout) == (True, "")
    assert remedy in done.stderr
