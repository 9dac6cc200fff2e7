"""Gives `export`'s profiles to the compilers that read them. `.ci/install` has those.

The expected counts follow from the loop bounds in examples/optimise, or are simpleperf's.
"""

import os
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MAIN, WORK = (ROOT / "examples/optimise" / name for name in ("main.c", "work.c"))
CALLS, ROUNDS, RARE_CALLS = 50, 50 * 300, 50 * 3

GCC = ["aarch64-linux-gnu-gcc", "-O1", "-gdwarf-4"]
CLANG = ["clang-22", "--target=aarch64-linux-gnu", "-O1", "-gdwarf-4"]
LINKERS = {"ld": GCC, "lld": [*CLANG, "-fuse-ld=lld"]}
KINDS = {
    "pie": ["-fPIE", "-pie"],
    "fixed": ["-fno-PIE", "-no-pie"],
    "shared": ["-fPIC", "-shared"],
    "static": ["-fno-PIE", "-static"],
}
BUILDS = [f"{linker}-{kind}" for linker in LINKERS for kind in ("pie", "fixed", "shared")]
# AutoFDO 0.19 needs lld to keep the code in the first segment.
ONE_SEGMENT = [f"{build}-joined" for build in BUILDS if build.startswith("lld")]


def tool(*args):
    """Returns what the command printed on both streams."""
    done = subprocess.run(
        list(map(str, args)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def emulate(*command):
    return tool("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", *command)


@dataclass
class Build:
    program: Path
    binary: Path  # the program or library that holds `churn`
    recording: Path
    dataset: Path


@pytest.fixture(scope="module")
def build(tmp_path_factory, convert):
    made = {}

    def make(name):
        linker, kind, *joined = name.split("-")
        folder = tmp_path_factory.mktemp(name)
        compiler = [*LINKERS[linker], "-Wl,--build-id,--emit-relocs"]
        compiler += ["-Wl,--no-rosegment"] if joined else []
        program = binary = folder / "program"
        if kind == "shared":
            binary = folder / "libwork.so"
            tool(*compiler, *KINDS[kind], WORK, "-o", binary)
            tool(*compiler, MAIN, f"-L{folder}", "-lwork", f"-Wl,-rpath,{folder}", "-o", program)
        else:
            tool(*compiler, *KINDS[kind], MAIN, WORK, "-o", program)
        recording = folder / "perf.data"
        tool(ROOT / "scripts/record", program, "-o", recording)
        dataset = convert(recording, "--symfs", folder / "symfs", "--summary-only")
        return Build(program, binary, recording, dataset)

    return lambda name: made.get(name) or made.setdefault(name, make(name))


@pytest.fixture
def export(run, tmp_path):
    def export(built, form):
        output = tmp_path / f"{form}.txt"
        run("export", built.dataset, "--format", form, "--binary", built.binary.name, "-o", output)
        return output

    return export


def line_offset(comment):
    """Sample profiles count lines from the function's first."""
    lines = WORK.read_text().splitlines()
    [first, line] = [next(n for n, s in enumerate(lines) if t in s) for t in ("churn(", comment)]
    return line - first


def assert_sample_profile(text, calls=CALLS):
    """Checks a profile as llvm-profgen or dump_gcov prints it."""
    functions = re.findall(
        r"^(\w+)(?: total)?:(\d+)(?: head)?:(\d+)\n((?: .*\n)*)", text, re.MULTILINE
    )
    totals = {name: int(total) for name, total, _, _ in functions}
    assert max(totals, key=totals.get) == "churn"
    assert not totals.get("never_runs")
    entries = {name: int(count) for name, _, count, _ in functions}
    assert (entries["churn"], entries["rare"]) == (calls, RARE_CALLS)
    [body] = [body for name, _, _, body in functions if name == "churn"]
    lines = {(int(n), *rest.split()) for n, rest in re.findall(r"(\d+)(?:\.\d+)?: (.*)", body)}
    assert (line_offset("every round"), str(ROUNDS)) in lines
    assert (line_offset("three rounds"), str(RARE_CALLS), f"rare:{RARE_CALLS}") in lines


@pytest.mark.parametrize("name", BUILDS)
def test_llvm_profgen_gives_exact_counts_to_clang(name, build, export, tmp_path):
    built, profile = build(name), tmp_path / "profile"
    printed = tool(
        "llvm-profgen-22",
        f"--binary={built.binary}",
        f"--unsymbolized-profile={export(built, 'llvm-profgen')}",
        "--format=text",
        f"--output={profile}",
    )
    assert "error" not in printed
    assert_sample_profile(profile.read_text())

    code = tool(
        *CLANG, "-Werror", f"-fprofile-sample-use={profile}", "-S", "-emit-llvm", WORK, "-o-"
    )
    weights = re.findall(r'"branch_weights", i32 (\d+), i32 (\d+)', code)
    assert any(abs(int(a) + int(b) - ROUNDS) < 5 for a, b in weights), weights


@pytest.mark.parametrize("name", [*BUILDS[:3], *ONE_SEGMENT])
def test_create_gcov_gives_exact_counts_to_gcc(name, build, export, tmp_path):
    built, gcov = build(name), tmp_path / "profile.gcov"
    inputs = [
        f"--binary={built.binary}",
        "--profiler=text",
        f"--profile={export(built, 'autofdo')}",
    ]
    tool("create_gcov", *inputs, "--gcov_version=1", f"--gcov={gcov}")
    # AutoFDO's format cannot hold a call from another binary.
    calls = CALLS if built.binary == built.program else 0
    assert_sample_profile(tool("dump_gcov", "--gcov_version=1", gcov), calls)

    options = ["-O2", "-g", f"-fauto-profile={gcov}", "-fdump-ipa-afdo=stdout"]
    dump = tool("aarch64-linux-gnu-gcc-11", *options, "-c", WORK, "-o", tmp_path / "work.o")
    assert f"[count: {RARE_CALLS}]" in dump


def test_a_layout_that_autofdo_misreads_gets_a_warning(build, run):
    arguments = ["--format=autofdo", "--binary=program", "-o-"]
    assert "--no-rosegment" in run("export", build("lld-pie").dataset, *arguments).stderr
    for name in ("ld-pie", "lld-pie-joined"):
        assert run("export", build(name).dataset, *arguments).stderr == ""


@pytest.mark.parametrize("name", [*BUILDS, "ld-static"])
def test_bolt_optimises_with_no_mismatched_trace(name, build, export, tmp_path):
    built, fdata, optimised = build(name), tmp_path / "fdata", tmp_path / "optimised"
    profile = export(built, "bolt")
    assert {line[:2] for line in profile.read_text().splitlines()} == {"T "}
    printed = tool("perf2bolt-22", built.binary, "--pa", "-p", profile, "-o", fdata)
    assert re.search(r"mismatching disassembled function contents: 0\b", printed), printed
    entries = Counter()
    for fields in map(str.split, fdata.read_text().splitlines()):
        if fields[5] == "0":
            entries[fields[4].split("/")[0]] += int(fields[7])
    assert (entries["churn"], entries["rare"]) == (CALLS, RARE_CALLS)

    passes = ["--reorder-blocks=ext-tsp", "--reorder-functions=cdsort", "--split-functions"]
    printed = tool("llvm-bolt-22", built.binary, f"--data={fdata}", *passes, "-o", optimised)
    assert "invalid (possibly stale)" not in printed
    # What enters each block leaves it, which fails if one kind of fall-through is missing.
    assert "CFG flow conservation gap 0.00% (weighted) 0.00% (worst)" in printed, printed
    assert "function CFG discontinuity 0.00%" in printed, printed

    expected = emulate(built.program)
    if built.binary == built.program:
        assert emulate(optimised) == expected
    else:
        shutil.copy(optimised, tmp_path / built.binary.name)
        preload = f"LD_PRELOAD={tmp_path / built.binary.name}"
        assert emulate("-E", preload, built.program) == expected


@pytest.mark.parametrize("name", ["sort_single_thread", "sort_multi_thread"])
@pytest.mark.usefixtures("traced_programs")
def test_bolt_accepts_real_hardware_s_trace(name, corpus, convert, run, tmp_path):
    folder, profile = corpus / "real" / name, tmp_path / "profile"
    [binary] = folder.glob("debug/home/**/elf")
    dataset = convert(folder / "perf.data", "--buildid-dir", folder / "debug")
    run("export", dataset, "--format=bolt", "--binary=sort", "-o", profile)
    printed = tool("perf2bolt-22", binary, "--pa", "-p", profile, "-o", tmp_path / "fdata")
    assert re.search(r"mismatching disassembled function contents: 0\b", printed), printed
    assert "sort" in (tmp_path / "fdata").read_text()


def test_the_manual_s_commands_make_programs_that_still_work(tmp_path, monkeypatch):
    folder = Path(os.environ["ETM2PARQUET_BIN"]).resolve().parent
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/optimising.md").read_text(), re.DOTALL)
    tool("bash", "-ec", re.sub(r"\btune\b", str(tmp_path), "".join(blocks)))
    for optimiser in ("clang", "contexts", "gcc", "bolt"):
        assert emulate(tmp_path / f"program-{optimiser}") == emulate(tmp_path / "program")


def sections(text):
    """AutoFDO's ranges, addresses and branches, each as counts by tuple of numbers."""
    lines = iter(text.splitlines())
    for _ in range(3):
        rows = [next(lines).split(":") for _ in range(int(next(lines)))]
        yield {tuple(int(n, 16) for n in re.split("->?", key)): int(count) for key, count in rows}


@pytest.mark.parametrize(
    "name", ["perf_etm", "perf_for_small_binary", "perf_with_unformatted_trace"]
)
@pytest.mark.usefixtures("traced_programs")
def test_autofdo_agrees_with_simpleperf(name, corpus, convert, run):
    folder = corpus / "simpleperf"
    dataset = convert(folder / f"{name}.data", "--symfs", folder / "symfs", "--summary-only")
    ranges, addresses, branches = sections(run("export", dataset, "--format=autofdo", "-o-").stdout)
    expected = list(sections((folder / f"expected/{name}.autofdo.txt").read_text()))
    assert [ranges, addresses] == expected[:2]

    # simpleperf gives an indirect branch no target.
    indirect = {source for source, target in expected[2] if target == 0}
    folded = Counter()
    for (source, target), count in branches.items():
        folded[source, 0 if source in indirect else target] += count
    assert folded == expected[2]


@pytest.fixture(scope="module")
def small_loop(corpus, convert):
    """Two recordings of one build, in each of which the loop at 0x105c runs 100 times."""
    folder = corpus / "simpleperf"
    inputs = [folder / "perf_etm.data", folder / "perf_with_unformatted_trace.data"]
    return convert(*inputs, "--symfs", folder / "symfs"), inputs


def test_recordings_are_merged_unless_one_is_chosen(small_loop, run):
    dataset, inputs = small_loop
    lines = run("export", dataset, "--format=bolt", "-o-").stdout.splitlines()
    assert {"T 1080 105c 106c 198", "T 1088 10a4 10b0 2"} <= set(lines)
    lines = run("export", dataset, "--format=llvm-profgen", "-o-", "--recording", inputs[0])
    assert {"5c-6c:100", "80->5c:100", "88->a4:1"} <= set(lines.stdout.splitlines())


def test_a_binary_is_chosen_by_name_path_build_id_or_copy(build, run, tmp_path):
    built = build("ld-shared")
    build_id = re.search(r"Build ID: (\w+)", tool("llvm-readelf-22", "-n", built.binary))[1]
    copy = shutil.copy(built.binary, tmp_path / "renamed")
    names = ["libwork.so", built.binary, build_id, build_id[:8].upper(), copy]
    outputs = {
        run("export", built.dataset, "--format=bolt", "-o-", "--binary", n).stdout for n in names
    }
    [output] = outputs
    assert f" {RARE_CALLS}\n" in output


@pytest.mark.parametrize("form", ["autofdo", "llvm-profgen", "bolt"])
@pytest.mark.parametrize("choice", [[], ["--binary=work.so"]])
def test_a_mixed_or_empty_export_lists_the_binaries(form, choice, build, run, tmp_path):
    output = tmp_path / "profile"
    output.write_text("earlier")
    dataset = build("ld-shared").dataset
    done = run("export", dataset, "--format", form, "-o", output, *choice, check=False)
    assert done.returncode == 1
    assert all(word in done.stderr for word in ("--binary", "libwork.so", "libc.so.6", "program"))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_two_builds_under_one_name_are_never_mixed(build, convert, run):
    builds = [build("ld-pie"), build("lld-pie")]
    dataset = convert(builds[0].recording, "--symfs", builds[0].program.parent / "symfs")
    run(
        "convert", builds[1].recording, "--symfs", builds[1].program.parent / "symfs", "-o", dataset
    )
    arguments = ["--format=bolt", "-o-", "--binary"]
    assert "2 match" in run("export", dataset, *arguments, "program", check=False).stderr
    for built in builds:
        alone = run("export", built.dataset, *arguments, "program").stdout
        assert run("export", dataset, *arguments, built.binary).stdout == alone


def test_a_missing_binary_names_the_option_that_finds_it(corpus, convert, run):
    dataset = convert(corpus / "simpleperf/perf_etm.data")
    done = run("export", dataset, "--format=bolt", "--binary=etm_test_loop", "-o-", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "--symfs" in done.stderr


def test_a_closed_pipe_is_quiet_and_an_unwritable_file_is_not(small_loop, run, tmp_path):
    arguments = ["export", small_loop[0], "--format=bolt", "-o"]
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        command = [os.environ["ETM2PARQUET_BIN"], *arguments, "-"]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (0, b"")

    done = run(*arguments, tmp_path / "absent/profile", check=False)
    assert done.returncode == 1
    assert "absent/profile" in done.stderr
