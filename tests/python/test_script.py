"""`script`, `dump` and `info`, against perf and the corpus's own account of itself."""

import json
import re
import subprocess
from collections import Counter

import pytest
from conftest import required_path
from rows import assert_same_lists, by_key, query
from test_annotate import objdump, words


@pytest.fixture(scope="module")
def both(run, corpus):
    def both(name, *options):
        arguments = [corpus / "emulated" / f"{name}.data", "--symfs", corpus / "symfs", *options]
        perf = [required_path("ETM2PARQUET_PERF"), "script", "-i", *arguments]
        theirs = subprocess.run(perf, capture_output=True, text=True, check=True).stdout
        return run("script", *arguments).stdout.splitlines(), theirs.splitlines()

    return both


def test_branch_lines_are_perfs_to_the_letter(both):
    ours, theirs = both("stacks", "--itrace=Zb", "-F", "comm,pid,tid,cpu,ip,addr,flags,dso")
    assert "tr end  syscall" in ours.pop()
    assert_same_lists({"lines": ours}, {"lines": theirs})


def test_the_programs_own_functions_are_named_as_perf_names_them(both):
    lines = both("stacks", "--itrace=Zb", "-F", "ip,addr,sym,symoff,dso")
    ours, theirs = (
        [
            line
            for line in side
            if line.count("/stacks") == 2 and "+0x" in line.split("=>")[0] and "fib" in line
        ]
        for side in lines
    )
    assert len(ours) > 1972
    assert ours == theirs


@pytest.mark.parametrize("spec", ["i7i", "i1000il16"])
@pytest.mark.parametrize("name", ["per-thread", "ete-raw-vmid"])
def test_instruction_samples_are_perfs(both, name, spec):
    fields = "tid,cpu,period,ip,insn,insnlen" + ",brstack" * ("l" in spec)
    lines = both(name, f"--itrace={'Z' * (name == 'per-thread')}{spec}", "-F", fields)
    ours, theirs = (by_key((line.split()[1], line.split()) for line in side) for side in lines)
    assert_same_lists(ours, theirs)


@pytest.mark.parametrize("name", ["per-cpu-timestamps", "shared-sink"])
def test_lines_are_the_tables_rows_in_order_of_time(run, convert, corpus, name):
    arguments = [corpus / f"emulated/{name}.data", "--symfs", corpus / "symfs", "--itrace=b"]
    lines = run("script", *arguments, "--ns", "-F", "cpu,time,ip").stdout.splitlines()
    text = "printf('[%03d] %5d.%09d:  %16x', cpu, time // 1000000000, time % 1000000000, coalesce(from_ip, 0))"
    rows = query(convert(*arguments), f"SELECT {text} FROM {{branches}} ORDER BY time, stream, seq")
    assert_same_lists({"lines": lines}, {"lines": [row for (row,) in rows]})


@pytest.mark.parametrize("spec", ["Zb", "Zi11i"])
def test_source_lines_are_perfs(both, spec):
    def own(lines):
        pairs = zip(lines, lines[1:], strict=False)
        return [pair for pair in pairs if re.search(r"\b(fib|leaf|loop|dive) ", pair[0])]

    ours, theirs = map(own, both("stacks", f"--itrace={spec}", "-F", "ip,sym,dso,srcline,insn"))
    assert len(ours) > 1972
    assert_same_lists({"lines": ours}, {"lines": theirs})


def test_callindent_has_perfs_names_and_the_programs_depths(both):
    def own(lines):
        return [line for line in lines if re.match(r" +(call|return) +(fib|leaf|dive) ", line)]

    ours, theirs = map(own, both("stacks", "--itrace=Zb", "-F", "flags,callindent,ip,addr,sym"))
    assert [line.split() for line in ours] == [line.split() for line in theirs]
    columns = Counter(
        (line.split()[0], line.index("fib")) for line in ours if line.split()[1] == "fib"
    )
    calls = sorted((column, count) for (kind, column), count in columns.items() if kind == "call")
    assert [column - calls[0][0] for column, _ in calls] == list(range(0, 15 * 4, 4))
    assert sum(count for _, count in calls) == 1973
    assert all(columns["return", column] == count for column, count in calls)


def test_disassembly_is_objdumps(run, corpus):
    path, symfs = corpus / "emulated/stacks.data", corpus / "symfs"
    text = run("script", path, "--symfs", symfs, "--itrace=i1i", "-F", "ip,dso,disasm").stdout
    own = set(re.findall(r"(\w+) \((\S+/stacks)\)\t\t(.*)", text))
    code, start = objdump(symfs / min(own)[1][1:]), 0x5500000000
    assert len(own) > 100
    for ip, _, text in own:
        text = re.sub(r"#0x55\w{8}", lambda target: f"{int(target[0][1:], 0) - start:x}", text)
        assert words(text) == words(code[int(ip, 16) - start][1])


def call_stacks(text):
    """Each sample's thread, and the address and the name of each frame."""
    samples = (sample.split("\n\t") for sample in text.split("\n\n")[:-1])
    return [(int(tid), [frame.split(maxsplit=1) for frame in frames]) for tid, *frames in samples]


def test_call_stacks_are_the_programs(run, corpus):
    path, symfs = corpus / "emulated/stacks-migrating.data", corpus / "symfs"
    text = run("script", path, "--symfs", symfs, "--itrace=i1ig", "-F", "tid,ip,sym").stdout
    stacks = [frames for _, frames in call_stacks(text) if frames[0][1] == "leaf"]
    entry = min(frames[0][0] for frames in stacks)
    paths = Counter(tuple(name for _, name in it[:3]) for it in stacks if it[0][0] == entry)
    assert paths == {("leaf", "loop", "main"): 100, ("leaf", "tail_caller", "loop"): 900}
    code = objdump(next(symfs.rglob("stacks")))
    for ip, name in {tuple(frame) for frames in stacks for frame in frames[1:3]}:
        assert (
            ip == "0" if name == "tail_caller" else code[int(ip[2:], 16) - 4][1].startswith("bl ")
        )


def test_call_stacks_are_the_tables_on_a_whole_machine(run, convert, flowgen, corpus):
    recording = flowgen("habits kcore ts=2") / "perf.data"
    arguments = [recording, "--buildid-dir", corpus / "system/habits/debug", "--itrace=i997ig"]
    dataset = convert(*arguments)
    columns = "tid, stack_id, parent_id, coalesce(symbol, '[unknown]'), root_known"
    paths = {}
    for tid, own, parent, name, known in query(
        dataset, f"SELECT {columns} FROM {{stacks}} ORDER BY depth"
    ):
        root = () if known else ("[unknown]",)
        paths[tid, own] = (name, *(root if parent is None else paths[tid, parent]))
    samples = query(dataset, "SELECT tid, stack_id FROM {instructions} ORDER BY time, stream, seq")
    found = call_stacks(run("script", *arguments, "-F", "tid,ip,sym").stdout)
    assert_same_lists(
        {"stacks": [(tid, tuple(name for _, name in frames)) for tid, frames in found]},
        {"stacks": [(tid, paths[tid, own]) for tid, own in samples]},
    )


def test_dump_names_each_packet_as_opencsd_does(run, corpus):
    path = corpus / "emulated/stacks.data"
    perf = [required_path("ETM2PARQUET_PERF"), "script", "-D", "-i", path]
    theirs = subprocess.run(perf, capture_output=True, text=True, check=True).stdout
    ours = run("dump", path).stdout
    for our_words, their_words in [
        (r"Atom Format (\d): (\w+)", r"Atom format (\d)\.; (\w+)"),
        (r"Timestamp: 0x(\w+)", r"Updated val = 0x(\w+)"),
        (r"Short Address: 0x(\w+)", r"Address, Short, IS0\.; Addr=0x0*(\w+)"),
        (r"Long Address, 32-bit: 0x(\w+)", r"Address, Long, 32 bit, IS0\.; Addr=0x0*(\w+)"),
        (r"Exact Match Address: 0x(\w+)", r"Exact Address Match.*Addr=0x0*(\w+)"),
        (r"Exception: (\w+)", r"Exception\.; +(\w+)"),
    ]:
        found = re.findall(our_words.lower(), ours.lower())
        assert found and found == re.findall(their_words.lower(), theirs.lower()), our_words


@pytest.mark.parametrize("command", ["script", "dump"])
def test_a_closed_pipe_ends_the_command_quietly(corpus, command):
    arguments = [
        required_path("ETM2PARQUET_BIN"),
        command,
        corpus / "bench/one-thread.data",
        "--symfs",
        corpus / "symfs",
    ]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_dump_gives_each_packets_offset_in_the_file(run, corpus):
    path = corpus / "emulated/ete-raw-vmid.data"
    content = path.read_bytes()
    packets = [
        line.split() for line in run("dump", path).stdout.splitlines() if not line.startswith("#")
    ]
    assert len(packets) > 100_000
    assert all(
        content.startswith(bytes.fromhex(shown.split("..")[0]), int(offset))
        for offset, _, shown, *_ in packets
    )


def test_info_lists_units_and_tells_found_binaries_from_missing(run, corpus, tmp_path):
    path = corpus / "emulated/offline-cpus.data"
    info = json.loads(run("info", path, "--symfs", corpus / "symfs", "--json").stdout)
    assert [(unit["cpu"], unit["protocol"]) for unit in info["units"]] == [
        (1, "ETMv4"),
        (2, "ETMv4"),
        (5, "ETMv4"),
    ]
    assert info["file_bytes"] == path.stat().st_size > info["trace_bytes"] > 0
    assert {"/usr/bin/xz": True}.items() <= {
        binary["dso"]: binary["verified"] for binary in info["binaries"]
    }.items()
    assert "missing    /usr/bin/xz" in run("info", path, "--symfs", tmp_path).stdout
