"""`export --contexts`, read by llvm-profgen and Clang. Expected counts are the program's own."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pytest
from test_export_compilers import ROOT, emulate, tool

SOURCE = Path(__file__).resolve().parent / "contexts/callers.c"
CLANG = ["clang-22", "--target=aarch64-linux-gnu", "-O2", "-g"]
PROBES, LINES = "-fpseudo-probe-for-profiling", "-fdebug-info-for-profiling"
CONTEXTS = ["--format=llvm-profgen", "--contexts"]
# Each context as it is, with none merged into another.
UNMERGED = ["--csspgo-preinliner=0", "--gen-cs-nested-profile=0", "--csprof-merge-cold-context=0"]
ELSEWHERE = 1
KERNEL = "habits kcore ts=2 limit=3000000"


def read_samples(path):
    """The ranges and the branches of all contexts, and the instructions that have a context."""
    ranges, branches, with_context = Counter(), Counter(), 0
    sample = r"(\d+)\n\t1\n((?:\t\w+\n)*) 0x(\w+)/0x(\w+)/(.)\S+ 0x(\w+)/0x(\w+)/(.)\S+\n"
    text, end = path.read_text(), 0
    for found in re.finditer(sample, text):
        assert found.start() == end
        end, count = found.end(), int(found[1])
        last, target, source, first = (int(found[n], 16) for n in (3, 4, 6, 7))
        if first != ELSEWHERE:
            ranges[first, last] += count
            # The stack is the one after the range's last instruction, which may call or return.
            has_context = target != ELSEWHERE or found[2] not in ("", f"\t{last + 4:x}\n")
            with_context += count * has_context * (last - first + 4) // 4
        branches[last, target] += count * (found[5] == "P")
        branches[source, first] += count * (found[8] == "P")
    assert end == len(text)
    return ranges, +branches, with_context


def read_flat(run, dataset, binary):
    """The ranges and the branches, by ELF address."""
    [(base,)] = duckdb.sql(
        f"""SELECT min(s.address) & -4096
            FROM (SELECT unnest(segments) AS s FROM '{dataset}/binaries/*.parquet'
                  WHERE ends_with(dso, '{binary}')) WHERE s.executable"""
    ).fetchall()
    done = run("export", dataset, "--format=llvm-profgen", "--binary", binary, "-o-")
    sections = {"-": Counter(), "->": Counter()}
    for left, separator, right, count in re.findall(r"(\w+)(->?)(\w+):(\d+)", done.stdout):
        key = tuple((int(end, 16) + base) % 2**64 for end in (left, right))
        sections[separator][key] = int(count)
    return sections["-"], sections["->"]


@dataclass
class Build:
    flags: list  # Clang's, for the traced build
    profgen: list
    reuse: list  # Clang's, for the build that uses the profile


# Clang 22 gives calls their probes only on x86, and llvm-profgen cuts a context at a call without
# one. So it must go by the lines, unless llc has run the missing pass.
BUILDS = {
    "probes": Build([PROBES], ["--use-dwarf-correlation"], []),
    "call-probes": Build([PROBES], [], [PROBES]),
    "lines": Build([LINES], [], [LINES]),
    "static": Build([LINES, "-static"], [], [LINES]),
}


def with_call_probes(folder):
    llc, late = ["llc-22", "-O2", "-relocation-model=pic"], "unpack-mi-bundles"
    ir, before, after, code = (folder / name for name in ("a.ll", "a.mir", "b.mir", "b.o"))
    tool(*CLANG, PROBES, "-S", "-emit-llvm", SOURCE, "-o", ir)
    tool(*llc, f"-stop-before={late}", ir, "-o", before)
    tool(*llc, "-run-pass=pseudo-probe-inserter", before, "-o", after)
    tool(*llc, f"-start-before={late}", "-filetype=obj", after, "-o", code)
    return code


@pytest.fixture(scope="module", params=BUILDS)
def built(request, tmp_path_factory, convert, run):
    folder, build = tmp_path_factory.mktemp("callers"), BUILDS[request.param]
    source = with_call_probes(folder) if request.param == "call-probes" else SOURCE
    tool(*CLANG, *build.flags, "-fuse-ld=lld", "-Wl,--build-id", source, "-o", folder / "callers")
    tool(ROOT / "scripts/record", folder / "callers", "-o", folder / "perf.data")
    dataset = convert(folder / "perf.data", "--symfs", folder / "symfs")
    run("export", dataset, *CONTEXTS, "--binary=callers", "-o", folder / "samples")
    inputs = [f"--binary={folder}/callers", f"--perfscript={folder}/samples", *build.profgen]
    tool("llvm-profgen-22", *inputs, *UNMERGED, "--format=text", f"--output={folder}/profile")
    return build, folder, dataset


def test_each_caller_has_its_own_counts(built):
    _, folder, _ = built
    found = Counter()
    first_counts = r"^\[(.* @ (?:left|right))\]:.*\n \d+: (\d+)"
    for context, count in re.findall(first_counts, (folder / "profile").read_text(), re.MULTILINE):
        found[re.sub(r":[\d.]+ @", "", context)] += int(count)

    # The recursion is folded, and `north` comes by a tail call, at which a context is cut.
    deepest = {"east": "main east ", "west": "main west ", "north": "", "deep": "main deep deep "}
    expected = Counter()
    for caller, lefts, rights in map(str.split, emulate(folder / "callers").splitlines()):
        expected[f"{deepest[caller]}choose left"] = int(lefts)
        expected[f"{deepest[caller]}choose right"] = int(rights)
    # The outermost `deep` is called by `main`.
    expected.update({"main deep deep choose right": -1, "main deep choose right": 1})
    assert found == expected


def test_clang_gives_each_inlined_copy_its_callers_weights(built, tmp_path):
    build, folder, _ = built
    source = tmp_path / SOURCE.name
    source.write_text(SOURCE.read_text().replace("APART void choose", "void choose"))
    options = [*build.reuse, "-Werror", f"-fprofile-sample-use={folder}/profile"]
    code = tool(*CLANG, *options, "-S", "-emit-llvm", source, "-o-")
    assert "function_entry_count" in code
    # Without the same flag, the second build numbers its calls in another way than the profile.
    if build.reuse:
        weights = re.findall(r'"branch_weights", i32 (\d+), i32 (\d+)', code)
        assert {("30", "2970"), ("50", "4950")} <= {tuple(sorted(it, key=int)) for it in weights}


def test_the_contexts_add_up_to_the_flat_profile(built, run):
    _, folder, dataset = built
    assert read_samples(folder / "samples")[:2] == read_flat(run, dataset, "callers")


@pytest.mark.parametrize(
    ("recording", "binary", "known"),
    [
        ("compile task u limit=12000000", "cc1", 0.8),
        (KERNEL, "[kernel.kallsyms]", 0.8),
    ],
)
def test_so_do_those_of_a_real_program(
    recording, binary, known, flowgen, corpus, convert, run, tmp_path
):
    cache = corpus / "system" / recording.split()[0] / "debug"
    vmlinux = corpus / "system/vmlinux"
    dataset = convert(
        flowgen(recording) / "perf.data", "--buildid-dir", cache, "--vmlinux", vmlinux
    )
    run("export", dataset, *CONTEXTS, "--binary", binary, "-o", tmp_path / "samples")
    ranges, branches, with_context = read_samples(tmp_path / "samples")
    assert (ranges, branches) == read_flat(run, dataset, binary)
    [(instructions,)] = duckdb.sql(
        f"SELECT instructions FROM '{dataset}/binaries/*.parquet' WHERE ends_with(dso, '{binary}')"
    ).fetchall()
    assert known * instructions < with_context <= instructions


def test_recordings_are_merged_by_build_id(corpus, convert, run, tmp_path):
    inputs = [corpus / "emulated" / f"{name}.data" for name in ("stacks", "stacks-migrating")]
    dataset = convert(*inputs, "--symfs", corpus / "symfs")
    found = []
    for choice in (["--recording", inputs[0]], ["--recording", inputs[1]], []):
        run("export", dataset, *CONTEXTS, "--binary=stacks", *choice, "-o", tmp_path / "samples")
        found.append(read_samples(tmp_path / "samples"))
    one, other, both = found
    # The second thread moves between CPUs, and does what the first does.
    assert one[1:] == other[1:]
    assert both == tuple(a + b for a, b in zip(one, other, strict=True))


def test_a_kernel_s_counts_are_at_the_addresses_of_its_file(flowgen, corpus, convert, run):
    recording, vmlinux = flowgen(KERNEL) / "perf.data", corpus / "system/vmlinux"
    cache = ["--buildid-dir", corpus / "system/habits/debug", "--summary-only"]
    dataset = convert(recording, *cache, "--vmlinux", vmlinux)
    done = run("export", dataset, "--format=llvm-profgen", "--binary=vmlinux", "-o-")
    offset = int(re.search(r"LOAD +(\w+)", tool("llvm-readelf-22", "-l", vmlinux))[1], 16)
    code, sources = vmlinux.read_bytes()[offset:], Counter()
    for source, target, count in re.findall(r"^(\w{1,7})->(\w+):(\d+)", done.stdout, re.MULTILINE):
        at = int(source, 16)
        opcode = int.from_bytes(code[at : at + 4], "little")
        # `B` and `BL` say where they go. A static key that was on is a `NOP` in the file.
        if opcode >> 26 & 31 == 5:
            is_right = (at + 4 * opcode - int(target, 16)) % 2**28 == 0
            sources["direct" if is_right else "elsewhere"] += int(count)
        elif opcode == 0xD503201F:
            sources["patched"] += int(count)
    assert sources["patched"] > 0
    assert sources["direct"] > 1000 * sources["elsewhere"]

    # With `kcore` alone, the addresses are those of one boot.
    dataset = convert(recording, *cache[:2])
    for options in (CONTEXTS, CONTEXTS[:1]):
        done = run("export", dataset, *options, "--binary=vmlinux", "-o-", check=False)
        assert (done.returncode, "--vmlinux" in done.stderr) == (1, True)


def test_a_kernel_s_contexts_need_all_threads(flowgen, corpus, convert, run):
    code = ["--vmlinux", corpus / "system/vmlinux", "--buildid-dir", corpus / "system/habits/debug"]
    dataset = convert(flowgen(KERNEL) / "perf.data", *code, "--tid=1-9999")
    done = run("export", dataset, *CONTEXTS, "--binary=vmlinux", "-o-", check=False)
    assert (done.returncode, "--tid=1-9999" in done.stderr) == (1, True)
