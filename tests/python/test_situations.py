"""Tiny recordings of situations on a real machine. The shared scripts know the right values."""

import runpy

import pytest

# Folders of the corpus's `linux/`.
LINUX = [
    "alternative-kcore",
    "bpf-kcore",
    "control",
    "jobs",
    "kernel-control",
    "module-path",
    "module-zst",
    "one-path-two-builds",
    "static-key-kcore",
    "switch-output-hwid",
    "trbe-padding",
    "trbe-per-thread-no-cpu",
    "vdso-buildid-mmap",
    "vdso-compat",
    "vdso-control",
    "vdso-in-loader-hole",
]

# Scripts in the shared `cases/`.
CASES = [
    "advice-for-jit-code",
    "assembly-without-type",
    "at-sign-in-jit-names",
    "padded-build-id-table",
    "prelinked-library",
    "two-builds-at-one-path",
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
