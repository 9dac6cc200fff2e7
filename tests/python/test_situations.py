"""Tiny recordings of situations on a real machine. The shared scripts know the right values."""

import runpy

import duckdb
import pytest

# Folders of the corpus's `linux/`.
LINUX = [
    "alternative-kcore",
    "alternative-vmlinux",
    "bpf-kcore",
    "control",
    "guest-user-after-el2",
    "jobs",
    "kernel-blocks",
    "kernel-control",
    "kpti",
    "module-path",
    "module-zst",
    "no-contextid-shared-sink",
    "one-path-two-builds",
    "pidns-etr",
    "pidns-trbe-threads",
    "static-key-kcore",
    "static-key-vmlinux",
    "strobing",
    "switch-output-hwid",
    "trbe-padding",
    "trbe-per-thread-no-cpu",
    "truncated-stops-event",
    "vdso-buildid-mmap",
    "vdso-compat",
    "vdso-control",
    "vdso-in-loader-hole",
]

# Scripts in the shared `cases/`.
CASES = [
    "address-filter",
    "advice-for-jit-code",
    "assembly-without-type",
    "at-sign-in-jit-names",
    "call-out-of-a-filter",
    "container-without-context-ids",
    "exec-at-the-same-address",
    "faulting-instruction",
    "landing-pad-in-cold-part",
    "lines-of-repeated-code",
    "padded-build-id-table",
    "paused-trace",
    "prelinked-library",
    "resume-in-it-block",
    "two-builds-at-one-path",
    "two-functions-of-one-name",
    "user-level-threads",
]


@pytest.mark.parametrize("name", LINUX)
@pytest.mark.usefixtures("run")
def test_linux(name, corpus, shared):
    checker = runpy.run_path(str(shared / "scripts/check-linux"))
    folder = corpus / "linux" / name
    assert checker["holds"](folder, checker["HOLDS"][name]), (folder / "expected.txt").read_text()


@pytest.mark.parametrize("name", CASES)
def test_case(name, check):
    check(f"cases/{name}")


@pytest.mark.parametrize("name", ["sort_single_thread", "sort_multi_thread"])
@pytest.mark.usefixtures("traced_programs")
def test_the_halves_of_a_hardware_recording_meet_in_the_middle_of_its_ticks(name, corpus, convert):
    def rows(*options):
        dataset = convert(corpus / "real" / name / "perf.data", *options)
        query = f"SELECT count(*), min(ticks), max(ticks) FROM '{dataset}/branches/*.parquet'"
        return duckdb.sql(query).fetchall()[0]

    (count, start, end), first, second = rows(), rows("--time=50%/1"), rows("--time=50%/2")
    assert first[0] + second[0] == count
    assert first[1] == start and second[2] == end
    # The span may begin and end with a timestamp that dates no row.
    slack = (end - start) / 20
    assert first[2] - slack < (start + end) / 2 < second[1] + slack
    assert first[2] < second[1]
