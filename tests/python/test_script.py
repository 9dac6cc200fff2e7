"""`script` and `info`, against perf and the corpus's own account of itself."""

import json
import subprocess

import pytest
from conftest import required_path
from rows import assert_same_lists, by_key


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
