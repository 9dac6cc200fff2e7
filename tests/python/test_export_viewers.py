"""Each viewer format of `export`, read by its real consumer. `.ci/install` installs them."""

import os
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

ROOT = Path(__file__).resolve().parents[2]
SOURCES = Path(__file__).resolve().parent / "viewers"
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
EVERYTHING = ("--calls", "--itrace=i1000il16")
NAME = """coalesce(symbol, parse_filename(dso) || '+0x' || format('{:x}', "function"),
                   parse_filename(dso), '[unknown]')"""
STACKS_C_ENTRIES = {
    "main": 1,
    "loop": 1,
    "fib": 1973,
    "tail_caller": 900,
    "leaf": 1000,
    "dive": 42,
    "after_escape": 7,
    "compare": 1,
    "never_called": 0,
}


def tool(*args):
    done = subprocess.run([*map(str, args)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def query(dataset, table, columns, rest=""):
    return duckdb.sql(f"SELECT {columns} FROM '{dataset}/{table}/*.parquet' {rest}").fetchall()


def true_instructions(corpus, name):
    [(total,)] = duckdb.sql(
        f"SELECT sum(instructions) FROM '{corpus}/emulated/{name}.truth.csv'"
    ).fetchall()
    return total


@pytest.fixture
def export(run, tmp_path):
    def export(dataset, format_name, *options):
        output = tmp_path / f"export.{format_name}"
        run("export", dataset, "--format", format_name, "-o", output, *options)
        return output

    return export


@pytest.fixture(scope="module")
def emulated(convert, corpus):
    datasets = {}

    def emulated(*names):
        if names not in datasets:
            inputs = [corpus / "emulated" / f"{name}.data" for name in names]
            datasets[names] = convert(*inputs, "--symfs", corpus / "symfs", *EVERYTHING)
        return datasets[names]

    return emulated


def build(folder, linker="bfd", placement="-no-pie", *options):
    """Builds `viewers/` as a program and its shared library."""
    if linker == "lld":
        (folder / "ld.lld").symlink_to(shutil.which("ld.lld") or pytest.fail("needs lld"))
    gcc = ["aarch64-linux-gnu-gcc", "-g", "-O0", "-Wl,--build-id", *options]
    gcc += [f"-B{folder}", f"-fuse-ld={linker}"]
    tool(*gcc, "-shared", "-fPIC", SOURCES / "library.c", "-o", folder / "libclassify.so")
    linking = [f"-L{folder}", "-lclassify", f"-Wl,-rpath,{folder}"]
    tool(*gcc, placement, SOURCES / "main.c", *linking, "-o", folder / "program")
    return folder / "program"


def record(program, folder):
    """Returns the arguments of `convert`."""
    tool(ROOT / "scripts/record", program, "-o", folder / "perf.data")
    return folder / "perf.data", "--symfs", folder / "symfs", "--calls", "--itrace=i100il4"


# The consumers


def perf(*args):
    return tool(os.environ["ETM2PARQUET_PERF"], *args)


def rows(text):
    lines = (line for line in text.splitlines() if not line.startswith("# (Tip:"))
    return Counter(" ".join(line.split()) for line in lines)


def perf_samples(path, fields, *options):
    return rows(perf("script", "-i", path, "-F", fields, *options))


def pprof_top(path, *options):
    """The flat and the cumulative value of each function."""
    text = tool("go", "tool", "pprof", "-top", "-nodefraction=0", *options, path)
    found = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(.+)$", text, re.MULTILINE)
    return {name: (int(flat), int(cumulative)) for flat, cumulative, name in found}


def flame_graph(path):
    """The instructions in all the drawn frames of each name."""
    done = subprocess.run(
        ["perl", FLAMEGRAPH, "--minwidth=0", path], capture_output=True, text=True, check=True
    )
    assert done.stderr == ""
    widths = Counter()
    for title in ElementTree.fromstring(done.stdout).iter("{http://www.w3.org/2000/svg}title"):
        name, count = re.fullmatch(r"(.*) \(([\d,]+) samples, .*\)", title.text).groups()
        widths[name] += int(count.replace(",", ""))
    return widths


@dataclass
class Coverage:
    lines: dict = field(default_factory=dict)
    functions: dict = field(default_factory=dict)
    branches: dict = field(default_factory=lambda: defaultdict(list))


def lcov_coverage(path):
    """By file name, as lcov itself has read the tracefile and written it again."""
    copy = path.with_suffix(".copy")
    tool("lcov", "--rc", "lcov_branch_coverage=1", "--add-tracefile", path, "-o", copy)
    files = {}
    for kind, _, text in (line.partition(":") for line in copy.read_text().splitlines()):
        words = text.split(",")
        if kind == "SF":
            file = files[Path(text).name] = Coverage()
        elif kind == "DA":
            file.lines[int(words[0])] = int(words[1])
        elif kind == "FNDA":
            file.functions[words[1]] = int(words[0])
        elif kind == "BRDA":
            file.branches[int(words[0])].append(words[3])
    return files


def genhtml(path, *options):
    """The folder of pages, and how many lines, functions and branches were hit and found."""
    pages = path.parent / "html"
    text = tool("genhtml", "--branch-coverage", *options, path, "-o", pages)
    totals = re.findall(r"\((\d+) of (\d+) (lines|functions|branches)\)", text)
    return pages, {kind: (int(hit), int(found)) for hit, found, kind in totals}


@dataclass(frozen=True)
class Slice:
    path: tuple
    start: int
    end: int
    instructions: int


def perfetto_threads(path):
    """The slices of each (pid, tid, name), checked to nest and to be in order of time."""
    threads, frames, clocks, slices = {}, defaultdict(list), Counter(), defaultdict(list)
    for packet in Trace.FromString(path.read_bytes()).packet:
        assert packet.trusted_packet_sequence_id
        if packet.track_descriptor.HasField("thread"):
            thread = packet.track_descriptor.thread
            assert thread.tid not in [tid for _, tid, _ in threads.values()]
            threads[packet.track_descriptor.uuid] = (thread.pid, thread.tid, thread.thread_name)
        elif packet.HasField("track_event"):
            event = packet.track_event
            thread = threads[event.track_uuid]
            assert packet.timestamp >= clocks[thread]
            clocks[thread] = packet.timestamp
            stack = frames[thread]
            if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                names = (*(stack[-1][0] if stack else ()), event.name)
                stack.append((names, packet.timestamp, event.debug_annotations[0].uint_value))
            else:
                assert event.type == TrackEvent.TYPE_SLICE_END
                names, start, instructions = stack.pop()
                slices[thread].append(Slice(names, start, packet.timestamp, instructions))
    assert not any(frames.values())
    return slices


# perf-data


@pytest.mark.parametrize("name", ["sort_single_thread", "sort_multi_thread"])
@pytest.mark.parametrize("itrace", ["--itrace=i1000il16", "--itrace=i100il"])
@pytest.mark.usefixtures("traced_programs")
def test_perf_sees_the_samples_of_perf_inject(convert, export, corpus, tmp_path, name, itrace):
    recording, cache = corpus / "real" / name / "perf.data", tmp_path / "debug"
    shutil.copytree(recording.parent / "debug", cache, symlinks=True)
    ours = export(convert(recording, "--buildid-dir", cache, itrace), "perf-data")
    theirs = tmp_path / "injected.data"
    perf("--buildid-dir", cache, "inject", itrace, "--strip", "-i", recording, "-o", theirs)

    for command in [
        ["script", "-F", "comm,pid,tid,cpu,period,event,ip,sym,dso,brstack"],
        ["script", "-F", "brstacksym"],
        ["report", "--stdio", "-n", "--sort", "dso_from,symbol_from,symbol_to"],
        ["report", "--stdio", "-n", "--no-branch-stack", "--sort", "cpu,dso,sym"],
    ]:
        found, expected = (
            perf("--buildid-dir", cache, *command, "-i", path) for path in (ours, theirs)
        )
        # perf dates its samples after the threads' exit, and so loses their names.
        expected = re.sub(r"^ +:\d+ ", "sort ", expected, flags=re.MULTILINE)
        assert found
        assert rows(found) == rows(expected)
    found, expected = (rows(perf("buildid-list", "-i", path)) for path in (ours, theirs))
    assert any(row.endswith("/sort") for row in found)
    assert found <= expected


@pytest.mark.parametrize("names", [("exec",), ("exec", "per-cpu-timeless", "stacks")])
def test_perf_finds_each_sample_in_the_program_of_its_time(emulated, export, corpus, names):
    dataset = emulated(*names)
    output = export(dataset, "perf-data")
    columns = "format('{} {}/{} {:x} ({})', comm, pid, tid, ip, dso)"
    expected = Counter(text for (text,) in query(dataset, "instructions", columns))
    assert perf_samples(output, "comm,pid,tid,ip,dso") == expected

    programs = defaultdict(set)
    for line in perf_samples(output, "comm,brstack,dso,ip"):
        programs[line.split()[0]].update(re.findall(r"/bin/([\w.]+)\)", line))
    assert {"gzip", "lua5.4"} <= programs.keys()
    assert programs == {comm: {comm} for comm in programs}


@pytest.mark.parametrize("slide", [0, 0x200000])
def test_perf_finds_a_kernel_wherever_it_was_loaded(convert, export, corpus, tmp_path, slide):
    folder, vmlinux = corpus / "wrapped/juno_r1_1", tmp_path / "vmlinux"
    edits = [f"--change-addresses=-{slide}", "--add-symbol=all=.text:4,function,global"]
    tool("aarch64-linux-gnu-objcopy", *edits, folder / "vmlinux", vmlinux)
    dataset = convert(folder / "perf.data", "--vmlinux", vmlinux, "--trust-code", "--itrace=i100il")
    columns = "format('{}+0x{:x} ({})', symbol, address - \"function\", dso)"
    expected = Counter(text for (text,) in query(dataset, "instructions", columns))
    found = perf_samples(export(dataset, "perf-data"), "ip,sym,symoff,dso", "--vmlinux", vmlinux)
    assert expected
    assert Counter(sample.split(" ", 1)[1] for sample in found.elements()) == expected


def test_two_builds_with_one_path_and_pid_stay_apart(run, export, tmp_path):
    dataset, cache = tmp_path / "dataset", tmp_path / "cache"
    for name in ["first", "second"]:
        program = build(tmp_path, "bfd", "-no-pie", f"-Dwork={name}")
        run("convert", *record(program, tmp_path / name), "-o", dataset)
        [(build_id,)] = query(dataset, "symbols", "DISTINCT build_id", f"WHERE symbol = '{name}'")
        cached = cache / ".build-id" / build_id[:2] / build_id[2:]
        cached.mkdir(parents=True)
        shutil.copy(program, cached / "elf")
    output = export(dataset, "perf-data", "--recording", tmp_path / "first/perf.data")
    assert "second" not in perf("--buildid-dir", cache, "script", "-i", output, "-F", "ip,sym")

    output = export(dataset, "perf-data")
    text = perf("--buildid-dir", cache, "script", "-i", output, "-F", "ip,sym")
    found = Counter(re.findall(r"first|second", text))
    rest = "WHERE symbol IN ('first', 'second') GROUP BY symbol"
    assert len(found) == 2
    assert found == dict(query(dataset, "instructions", "symbol, count(*)", rest))

    coverage = lcov_coverage(export(dataset, "lcov"))
    assert coverage["library.c"].functions == {"classify": 600, "small": 200}
    assert coverage["main.c"].functions["first"] == coverage["main.c"].functions["second"] == 300


def perf_children(path, *options):
    """The instructions in each function and its callees, as `perf report --children` has them."""
    sort = ["--children", "--sort=dso,sym", "--call-graph=none", "--max-stack=1024", "--stdio"]
    text = perf(*options, "report", "-i", path, *sort, "--no-demangle", "--no-branch-stack")
    total = int(re.search(r"Event count \(approx.\): (\d+)", text)[1])
    found = re.findall(r"^ +([\d.]+)% +[\d.]+% +(\S+) +\[.\] (\S+)", text, re.MULTILINE)
    return total, {name: float(share) / 100 * total for share, _, name in found}


def totals_of_stacks(dataset, names):
    """The same from `stacks`, in which a recursive function counts once."""
    totals, paths = Counter(), {}
    columns = "tid, stack_id, parent_id, symbol, instructions"
    for tid, own, parent, name, count in query(dataset, "stacks", columns, "ORDER BY depth"):
        paths[tid, own] = paths.get((tid, parent), set()) | {name} & names
        totals.update(dict.fromkeys(paths[tid, own], count))
    return totals


@pytest.mark.parametrize(("itrace", "period"), [("i1ig", 1), ("i100igl4", 100)])
def test_perf_report_children_agrees_with_stacks(convert, export, corpus, tmp_path, itrace, period):
    recording, cache = corpus / "emulated/stacks.data", tmp_path / "cache"
    dataset = convert(recording, "--symfs", corpus / "symfs", f"--itrace={itrace}")
    for (path,) in query(dataset, "binaries", "path", "WHERE instructions > 0"):
        perf("--buildid-dir", cache, "buildid-cache", "-a", path)
    total, found = perf_children(export(dataset, "perf-data"), "--buildid-dir", cache)
    # A function that is called once is off by less than a period. One with many short calls is
    # exact only if every instruction is a sample.
    names = {"main", "loop", "fib"} if period > 1 else STACKS_C_ENTRIES.keys() - {"never_called"}
    expected = totals_of_stacks(dataset, names)
    assert expected.keys() == names
    rounding = total / 20_000
    assert {name: found[name] for name in names} == pytest.approx(expected, abs=period + rounding)


def test_a_call_chain_goes_from_the_kernel_to_the_program(flowgen, convert, export, corpus):
    machine, vmlinux = corpus / "system/habits", corpus / "system/vmlinux"
    recording = flowgen("habits kcore ts=2 limit=3000000") / "perf.data"
    code = ["--buildid-dir", machine / "debug", "--vmlinux", vmlinux]
    dataset = convert(recording, *code, "--itrace=i1000ig")
    script = ["script", "-i", export(dataset, "perf-data"), "-F", "ip,dso", "--max-stack=1024"]
    text = perf(*code[:2], *script, *code[2:], "--no-inline")
    found = Counter(tuple(re.findall(r"\((.*)\)", chain)) for chain in text.strip().split("\n\n"))

    paths = {}
    for tid, own, parent, dso, function in query(
        dataset, "stacks", 'tid, stack_id, parent_id, dso, "function"', "ORDER BY depth"
    ):
        paths[tid, own] = ((dso, function), *paths.get((tid, parent), ()))
    expected = Counter()
    for tid, stack, dso in query(dataset, "instructions", "tid, stack_id, dso"):
        callers = (name if start else "[unknown]" for name, start in paths[tid, stack][1:])
        expected.update([(dso, *callers)])
    assert any(chain[0] == "[kernel.kallsyms]" and "libc" in "".join(chain) for chain in expected)
    assert found == expected


def test_a_call_chain_is_cut_to_the_size_of_g(convert, export, corpus):
    recording = corpus / "emulated/stacks.data"
    dataset = convert(recording, "--symfs", corpus / "symfs", "--itrace=i1000ig3")
    text = perf("script", "-i", export(dataset, "perf-data"), "-F", "ip", "--no-inline")
    assert max(len(chain.split()) for chain in text.split("\n\n")) == 3


# pprof and folded


def test_pprof_shows_the_totals_of_stacks(emulated, export, corpus):
    names = ("exec", "per-cpu-timeless", "stacks")
    dataset = emulated(*names)
    top = pprof_top(export(dataset, "pprof"))
    expected = query(
        dataset, "stacks", f"{NAME}, sum(instructions) AS n", "GROUP BY ALL HAVING n > 0"
    )
    assert {name: flat for name, (flat, _) in top.items() if flat} == dict(expected)
    assert sum(flat for flat, _ in top.values()) == sum(true_instructions(corpus, n) for n in names)
    assert any(re.fullmatch(r"lua5\.4\+0x[0-9a-f]+", name) for name in top)
    [(total,)] = query(dataset, "stacks", "total_instructions", "WHERE symbol = 'loop'")
    assert top["loop"][1] == total


def test_pprof_counts_calls(emulated, export):
    top = pprof_top(export(emulated("stacks"), "pprof"), "-sample_index=calls")
    assert {name: top.get(name, [0])[0] for name in STACKS_C_ENTRIES} == STACKS_C_ENTRIES


def test_a_flame_graph_merges_the_recordings(emulated, export, corpus):
    dataset = emulated("stacks", "stacks-migrating")
    output = export(dataset, "folded")
    stacks = [line.rpartition(" ")[0] for line in output.read_text().splitlines()]
    assert len(stacks) == len(set(stacks))
    assert any(stack.endswith(";main;loop;leaf") for stack in stacks)
    assert max(stack.split(";").count("fib") for stack in stacks) == 15

    widths = flame_graph(output)
    assert widths["all"] == 2 * true_instructions(corpus, "stacks")
    [(total,)] = query(dataset, "stacks", "sum(total_instructions)", "WHERE symbol = 'loop'")
    assert widths["loop"] == total


# lcov


def test_genhtml_shows_what_ran_and_what_never_did(emulated, export):
    output = export(emulated("stacks"), "lcov")
    file = lcov_coverage(output)["stacks.c"]
    assert file.functions == STACKS_C_ENTRIES
    assert [file.lines[line] for line in (13, 20, 29, 31, 47)] == [0, 0, 100, 900, 0]
    assert sorted(file.branches[28]) == ["100", "900"]
    assert sorted(file.branches[46]) == ["0", "1"]
    assert genhtml(output, "--no-source")[1]["functions"] == (8, 9)


def test_coverage_adds_up_over_recordings(emulated, export):
    file = lcov_coverage(export(emulated("stacks", "stacks-migrating"), "lcov"))["stacks.c"]
    assert file.functions == {name: 2 * count for name, count in STACKS_C_ENTRIES.items()}
    assert [file.lines[line] for line in (20, 29, 31)] == [0, 200, 1800]
    assert sorted(file.branches[28]) == ["1800", "200"]


# perfetto


@pytest.mark.parametrize(
    ("recording", "itrace", "timed"),
    [
        ("emulated/stacks-migrating.data", "b", True),
        ("emulated/stacks-migrating.data", "Zb", False),
        ("real/sort_multi_thread/perf.data", "b", False),
    ],
)
@pytest.mark.usefixtures("traced_programs")
def test_perfetto_has_a_slice_for_each_call(convert, export, corpus, recording, itrace, timed):
    code = ["--symfs", corpus / "symfs", "--buildid-dir", corpus / "real/sort_multi_thread/debug"]
    dataset = convert(corpus / recording, *code, "--calls", f"--itrace={itrace}")
    ends = "start_instruction, start_instruction + total_instructions"
    ends = "start_time, end_time" if timed else ends
    columns = f"tid, call_id, parent_call_id, {NAME}, {ends}, total_instructions"
    paths, expected = {None: ()}, Counter()
    for tid, call, parent, function, *numbers in query(dataset, "calls", columns, "ORDER BY 2"):
        paths[call] = (*paths[parent], function)
        expected[tid, Slice(paths[call], *numbers)] += 1

    threads = perfetto_threads(export(dataset, "perfetto"))
    assert expected
    assert Counter((tid, s) for (_, tid, _), slices in threads.items() for s in slices) == expected


def test_perfetto_keeps_equal_thread_ids_apart(emulated, export):
    threads = perfetto_threads(export(emulated("stacks", "stacks-migrating"), "perfetto"))
    assert len({pid for pid, _, _ in threads}) == 2
    for (_, _, name), slices in threads.items():
        assert name.startswith("stacks")
        entries = Counter(s.path[-1] for s in slices)
        assert {function: entries[function] for function in STACKS_C_ENTRIES} == STACKS_C_ENTRIES


# All formats


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize("placement", ["-pie", "-no-pie"])
def test_a_program_and_its_library(convert, export, tmp_path, linker, placement):
    dataset = convert(*record(build(tmp_path, linker, placement), tmp_path))
    entries = {"main": 1, "countdown": 1, "work": 300, "classify": 300, "small": 100}

    output = export(dataset, "lcov")
    files = lcov_coverage(output)
    for name in ["main.c", "library.c"]:
        for number, line in enumerate((SOURCES / name).read_text().splitlines(), 1):
            if marked := re.search(r"/\* runs (\d+)", line):
                assert files[name].lines[number] == int(marked[1]), line
    assert files["main.c"].functions | files["library.c"].functions == entries | {"unused": 0}
    assert files["main.c"].branches[21] == ["-", "-"]
    assert sorted(files["library.c"].branches[9]) == ["100", "200"]
    pages, totals = genhtml(output)
    assert (totals["functions"], totals["branches"]) == ((5, 6), (6, 8))
    [page] = pages.rglob("main.c.gcov.html")
    assert re.search(r'"lineNoCov"> +0 : +sink = 0;', page.read_text())

    output = export(dataset, "perf-data")
    rest = f"WHERE symbol IN {tuple(entries)}"
    columns = "format('{:x} {}+0x{:x}', ip, symbol, address - \"function\")"
    expected = Counter(text for (text,) in query(dataset, "instructions", columns, rest))
    found = perf_samples(output, "ip,sym,symoff", "--symfs", tmp_path / "symfs")
    assert expected
    assert expected <= found
    branches = perf_samples(output, "brstacksym", "--symfs", tmp_path / "symfs")
    assert any(re.search(r"\bsmall\+0x\w+/classify\+0x", line) for line in branches)

    top = pprof_top(export(dataset, "pprof"), "-sample_index=calls")
    assert {name: top[name][0] for name in entries} == entries
    assert flame_graph(export(dataset, "folded"))["countdown"] == 2 * 50 + 1
    [slices] = perfetto_threads(export(dataset, "perfetto")).values()
    assert Counter(s.path[-1] for s in slices if s.path[-1] in entries) == entries

    library = ("--binary", "libclassify.so")
    assert lcov_coverage(export(dataset, "lcov", *library)).keys() == {"library.c"}
    [slices] = perfetto_threads(export(dataset, "perfetto", *library)).values()
    assert Counter(s.path for s in slices)["classify", "small"] == 100
    assert "work" not in {name for s in slices for name in s.path}
    widths = flame_graph(export(dataset, "folded", *library))
    assert widths["work"] == widths["classify"] > widths["countdown"] == 0
    samples = perf_samples(export(dataset, "perf-data", *library), "ip,dso")
    assert samples
    assert all(sample.endswith("/libclassify.so)") for sample in samples)


def test_names_stay_text(convert, export, tmp_path):
    odd = "a;b,c\nDA:1,7 8"
    program = build(tmp_path, "bfd", "-pie", f"-fdebug-prefix-map={SOURCES}=/x\nend_of_record\n")
    tool("aarch64-linux-gnu-objcopy", f"--redefine-sym=work={odd}", program)
    dataset = convert(*record(program, tmp_path))

    [(total,)] = query(dataset, "stacks", "total_instructions", "WHERE symbol LIKE 'a;b%'")
    assert flame_graph(export(dataset, "folded"))["a:b,c DA:1,7_8"] == total
    file = lcov_coverage(export(dataset, "lcov"))["main.c"]
    assert file.functions["a;b;c DA:1;7 8"] == 300
    assert 1 not in file.lines
    [slices] = perfetto_threads(export(dataset, "perfetto")).values()
    assert sum(s.path[-1] == odd for s in slices) == 300


@pytest.mark.parametrize(
    ("format_name", "options", "remedy"),
    [
        ("perf-data", [], "--itrace=iNil"),
        ("perf-data", ["--itrace=i1000il16", "--summary-only"], "--summary-only"),
        ("perfetto", [], "--calls"),
        ("lcov", [], "DWARF"),
        ("pprof", None, "--symfs"),
        ("folded", None, "--symfs"),
    ],
)
def test_an_empty_export_names_the_remedy(
    run, convert, corpus, tmp_path, format_name, options, remedy
):
    options = ["--symfs", tmp_path] if options is None else ["--symfs", corpus / "symfs", *options]
    dataset = convert(corpus / "emulated/per-thread.data", *options)
    output = tmp_path / "output"
    done = run("export", dataset, "--format", format_name, "-o", output, check=False)
    assert done.returncode == 1
    assert remedy in done.stderr
    assert not output.exists()


@pytest.mark.parametrize("format_name", ["perf-data", "perfetto"])
def test_a_recording_is_not_left_out_in_silence(run, convert, corpus, tmp_path, format_name):
    whole, plain = (corpus / "emulated" / name for name in ["stacks.data", "stacks-migrating.data"])
    dataset = convert(whole, "--symfs", corpus / "symfs", *EVERYTHING)
    run("convert", plain, "--symfs", corpus / "symfs", "-o", dataset)
    command = ["export", dataset, "--format", format_name, "-o", tmp_path / "output"]
    done = run(*command, check=False)
    assert done.returncode == 1
    assert plain.name in done.stderr
    assert "--recording" in done.stderr
    run(*command, "--recording", whole)
