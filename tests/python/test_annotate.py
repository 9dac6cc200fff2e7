"""`annotate` and the counts of lines and instructions, against objdump, QEMU's log and gcov."""

import functools
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pytest
from test_queries import connect

SOURCE = Path(__file__).resolve().parent / "annotate/program.cc"
GCC = ["aarch64-linux-gnu-g++", "-fno-exceptions", "-static", "-g", "-Wl,--build-id"]
CLANG = ["clang++-22", "--target=armv7a-linux-gnueabihf", "-fuse-ld=lld-22", *GCC[1:], "-O2"]
BUILDS = {
    "A64": [*GCC, "-O2", "-freorder-blocks-and-partition"],
    "A32": [*CLANG, "-marm"],
    "T32": [*CLANG, "-mthumb"],
    "unoptimised": [*GCC, "-O0"],
}
ISAS = ["A64", "A32", "T32"]
FUNCTIONS = ["main", "work", "once", "twice_on_one_line", "unused", "partly_cold", "pick"]
CONDITION = "(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)"
DIRECT = re.compile(rf"(bl?x?\.?{CONDITION}?(\.[nw])?|[ct]bn?z) .*<")
INDIRECT = re.compile(r"(ret|bl?r |bl?x|tb[bh]|(pop|ldm).*pc}|(ldr|add|mov)\S* pc,)")


def tool(*args, **options):
    done = subprocess.run([*map(str, args)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def objdump(program):
    """The encoding and the text of each instruction, by its address."""
    listing = tool("aarch64-linux-gnu-objdump", "-d", "-Mreg-names-std", program)
    found = re.findall(r"^ *(\w+):\t([\w ]+?) *\t(.*)", listing, re.MULTILINE)
    return {int(at, 16): (code, text.replace("\t", " ")) for at, code, text in found}


def words(text):
    """What is left of an instruction without the habits of a disassembler."""
    text = re.sub(r"\s*(//|@|;|<).*", "", text).lower()
    text = re.sub(r"\.[nw]\b|, #0(?=])", "", text)
    text = re.sub(r"^(\S+?)hs\b", r"\1cs", re.sub(r"^(\S+?)lo\b", r"\1cc", text))
    text = re.sub(r"^(adrp? \w+, )#0x", r"\1", text)
    registers = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"}
    if text.startswith(("vmov.f", "fmov")) and "#" in text:
        return text.split("#")[0]
    return [
        int(word[1:], 0) & 0xFFFFFFFF if word.startswith("#") else registers.get(word, word)
        for word in re.findall(r"[#\w.!-]+", text)
    ]


@dataclass
class Traced:
    program: Path
    dataset: Path
    code: dict
    #: The address of each instruction that ran, by the emulator.
    flow: list


@pytest.fixture(scope="module")
def traced(shared, convert, tmp_path_factory):
    sys.path.insert(0, str(shared / "cases/lib"))
    import craft

    sys.path.pop(0)

    def encode(steps, code, is_64):
        trace = craft.Packets().sync().trace_on()
        trace.address_with_context(steps[0][0], aarch64=is_64, t32=steps[0][1])
        for (address, _), following in pairwise(steps):
            encoding, text = code[address]
            falls = following[0] == address + len(encoding.replace(" ", "")) // 2
            if DIRECT.match(text):
                trace.atoms("N" if falls and not text.startswith("b ") else "E")
            elif INDIRECT.match(text) and falls and re.match(rf"\w+{CONDITION}\b", text):
                trace.atoms("N")
            elif INDIRECT.match(text):
                trace.atoms("E").address(following[0], t32=following[1])
        last, is_t32 = steps[-1]
        return trace.exception(craft.CALL).address(last + (2 if is_t32 else 4), t32=is_t32)

    @functools.cache
    def trace(build):
        folder = tmp_path_factory.mktemp(build)
        program, is_64 = folder / "program", build not in ("A32", "T32")
        tool(*BUILDS[build], "-nostdlib", SOURCE, "-o", program)
        qemu = "qemu-aarch64" if is_64 else "qemu-arm"
        tool(qemu, "-singlestep", "-d", "exec,nochain", "-D", folder / "log", program)
        flow = [int(line.split("/")[1], 16) for line in (folder / "log").read_text().splitlines()]
        code = objdump(program)
        steps = [(address, len(code[address][0]) != 8) for address in flow]

        headers = tool("aarch64-linux-gnu-readelf", "-lnW", program)
        load = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", headers).groups()
        offset, address, size = (int(number, 16) for number in load)
        content = program.read_bytes()
        segment = craft.Segment(address, offset, content[offset : offset + size])
        build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", headers)[1])
        binary = craft.Binary([segment], [], {}, build_id, linked=content)
        recording = craft.Recording().comm("program").load("/bin/program", binary.at())
        path = recording.trace_start().trace(encode(steps, code, is_64)).write(folder)
        return Traced(program, convert(path, "--symfs", folder / "symfs", "--strict"), code, flow)

    return trace


@pytest.fixture(scope="module")
def annotate(run):
    def annotate(dataset, function, *options):
        return json.loads(
            run("annotate", dataset, "--function", function, "--json", *options).stdout
        )

    return annotate


@pytest.fixture(scope="module")
def listed(traced, annotate):
    @functools.cache
    def listed(isa):
        listings = [it for name in FUNCTIONS for it in annotate(traced(isa).dataset, name)]
        return [instruction for it in listings for instruction in it["instructions"]]

    return listed


@pytest.mark.parametrize("isa", ISAS)
def test_the_disassembly_is_objdumps(traced, listed, isa):
    code = traced(isa).code
    instructions = [it for it in listed(isa) if not it["text"].startswith(".")]
    assert len(instructions) > 100
    assert [(it["encoding"], words(it["text"])) for it in instructions] == [
        (code[it["address"]][0], words(code[it["address"]][1])) for it in instructions
    ]
    data = [it for it in listed(isa) if it["text"].startswith(".")]
    assert all(code.get(it["address"], ("", "."))[1].startswith(".") for it in data)
    if isa == "T32":
        assert any(it["text"].startswith("it") for it in instructions)
        assert {len(it["encoding"]) for it in instructions} == {4, 8, 9}


@pytest.mark.parametrize("isa", ISAS)
def test_counts_and_outcomes_are_the_emulators(traced, listed, isa):
    flow, code = traced(isa).flow, traced(isa).code
    runs, steps = Counter(flow), Counter(pairwise(flow))
    assert {0, 100} <= {it["executions"] for it in listed(isa)}
    for it in listed(isa):
        address, outcomes = it["address"], it["outcomes"]
        assert it["executions"] == runs[address]
        text = code[address][1] if runs[address] else ""
        assert bool(outcomes) == bool(DIRECT.match(text) or INDIRECT.match(text)), text
        if outcomes:
            went = {to: count for (source, to), count in steps.items() if source == address}
            fell = went.pop(address + it["size"], 0) if outcomes["conditional"] else 0
            assert (outcomes["taken"], outcomes["not_taken"]) == (sum(went.values()), fell)
            targets = {target["address"]: target["taken"] for target in outcomes["targets"]}
            assert targets == ({} if DIRECT.match(text) else went)


@pytest.mark.parametrize("isa", ISAS)
def test_the_view_has_each_instruction_with_its_count_and_line(traced, isa):
    query = "SELECT address, executions, line FROM instruction_counts ORDER BY address"
    rows = connect(traced(isa).dataset).sql(query).fetchall()
    assert [row[:2] for row in rows] == sorted(Counter(traced(isa).flow).items())
    addresses = [hex(row[0]) for row in rows]
    places = tool("llvm-addr2line-22", "-e", traced(isa).program, *addresses)
    lines = [int(line) or None for line in re.findall(r":(\d+)", places)]
    assert [row[2] for row in rows] == lines


def test_an_inlined_function_is_listed_in_each_function_that_ran_it(traced, annotate, run):
    dataset = traced("unoptimised").dataset
    listings = annotate(dataset, "bump")
    assert {it["name"] for it in listings} == {"once(int)", "twice_on_one_line(int)"}
    assert {it["line"] for listing in listings for it in listing["instructions"]} <= {
        *range(11, 16)
    }
    text = run("annotate", dataset, "--function", "bump", "--source-dir", SOURCE.parent).stdout
    assert "bump, inlined into once(int) in /bin/program" in text
    assert re.search(r"\n program.cc:12 in bump  \| sink = sink \^ by;\n +75  ", text)
    assert "Its code in 1 more function never ran." in text


def test_the_text_names_each_indirect_target(traced, run):
    text = run("annotate", traced("A64").dataset, "--function", "main").stdout
    assert re.search(r"blr .*\n +-> once\(int\)  75 \(75.0%\)\n +-> twice\S+  25 \(25.0%\)", text)
    assert "taken 99 (99.0%), not taken 1" in text


def test_source_comes_only_from_below_the_source_dir(traced, run, tmp_path):
    arguments = ["annotate", traced("A64").dataset, "--function", "complain"]
    (tmp_path / "program.cc").symlink_to(SOURCE)
    done = run(*arguments, cwd=tmp_path)
    assert "program.cc:30\n" in done.stdout and "sink" not in done.stdout
    assert "--source-dir" in done.stderr
    (tmp_path / "copy").mkdir()
    shutil.copy(SOURCE, tmp_path / "copy")
    assert "| sink = 0;" in run(*arguments, "--source-dir", tmp_path / "copy").stdout


def test_lines_ran_as_often_as_gcov_says(traced, run, tmp_path):
    tool(*BUILDS["unoptimised"], "-DHOSTED", "--coverage", SOURCE, "-o", "program", cwd=tmp_path)
    tool("qemu-aarch64", "program", cwd=tmp_path)
    report = tool("aarch64-linux-gnu-gcov", "-jt", *tmp_path.glob("*.gcda"), cwd=tmp_path)
    expected = Counter()
    for line in json.loads(report)["files"][0]["lines"]:
        expected[line["line_number"]] += line["count"]
    assert (expected[6], expected[12]) == (313, 125)

    dataset = traced("unoptimised").dataset
    tracefile = run("export", dataset, "--format", "lcov", "-o", "-").stdout
    counts = {
        int(line): int(runs) for line, runs in re.findall(r"^DA:(\d+),(\d+)", tracefile, re.M)
    }
    assert (
        dict(connect(dataset).sql("SELECT line, executions FROM line_counts").fetchall()) == counts
    )
    # `complain` needs no prologue, so its first line has no instruction.
    del expected[29]
    assert {line: counts.get(line) for line in expected} == expected


def test_a_cold_part_is_no_copy_of_its_line(traced, annotate):
    dataset = traced("A64").dataset
    names = [it["name"] for it in annotate(dataset, "partly_cold(int)")]
    assert names == ["partly_cold(int)", "partly_cold(int) [clone .cold]"]
    query = "SELECT executions FROM line_counts WHERE line = 34"
    assert connect(dataset).sql(query).fetchall() == [(100,)]


@pytest.mark.parametrize("name", ["TC2", "juno_r1_1"])
def test_a_dump_is_read_only_from_its_snapshot(corpus, convert, annotate, run, tmp_path, name):
    snapshot = shutil.copytree(corpus / "snapshots" / name, tmp_path / name)
    dataset = convert(snapshot)
    [listing] = annotate(dataset, "kernel_dump.bin")
    query = "SELECT address, executions FROM instruction_counts ORDER BY address"
    counts = [(it["address"], it["executions"]) for it in listing["instructions"]]
    assert counts == [(at % 2**64, runs) for at, runs in connect(dataset).sql(query).fetchall()]
    (snapshot / "snapshot.ini").unlink()
    done = run("annotate", dataset, "--function", "kernel_dump.bin", check=False)
    assert (done.returncode, done.stdout) == (1, "")


@pytest.mark.parametrize("words", ["kcore ts=2", "ts=2"])
def test_a_kernels_hottest_functions_have_all_their_instructions(
    flowgen, corpus, convert, annotate, words
):
    folder, system = flowgen(f"habits {words}"), corpus / "system"
    code = ["--buildid-dir", system / "habits/debug", "--vmlinux", system / "vmlinux"]
    dataset = convert(folder / "perf.data", *code, "--summary-only")
    query = """SELECT symbol, sum(instructions) FROM symbols WHERE dso = '[kernel.kallsyms]'
               AND symbol IS NOT NULL GROUP BY symbol ORDER BY 2 DESC LIMIT 2"""
    hottest = connect(dataset).sql(query).fetchall()
    assert len(hottest) == 2
    for name, instructions in hottest:
        listings = annotate(dataset, name, *code)
        assert sum(it["executions"] for it in listings) == instructions
