"""A real kernel that patched itself, against the emulator's record of what ran."""

import re

import pytest

# The greatest share of branches that may be lost.
FROM_VMLINUX = {
    "habits el2 ts=2": 0.001,
    "kpti": 0.001,
    "habits retstack": 0.01,
    "kpti ete retstack": 0.01,
    # Its static keys flip, and its modules call the kernel through veneers.
    "server shared": 0.001,
}


@pytest.fixture
def false_and_lost(corpus, flowgen, convert, check):
    def false_and_lost(description, *options):
        recording, cache = (
            flowgen(description),
            corpus / "system" / description.split()[0] / "debug",
        )
        dataset = convert(recording / "perf.data", "--buildid-dir", cache, *options)
        verdict = check("scripts/check-flow", dataset, recording, must_pass=False)
        counts = re.match(r"(\d+) branches: (\d+) false, (\d+) lost", verdict)
        branches, false, lost = map(int, counts.groups())
        return false, lost / branches

    return false_and_lost


@pytest.mark.parametrize(("description", "most_lost"), FROM_VMLINUX.items())
def test_vmlinux_alone_gives_no_false_branch(description, most_lost, corpus, false_and_lost):
    false, lost = false_and_lost(description, "--vmlinux", corpus / "system/vmlinux")
    assert false == 0
    assert lost < most_lost


def test_keys_that_flip_after_kcore_was_copied_give_no_false_branch(false_and_lost):
    false, lost = false_and_lost("server kcore ts=2")
    assert false == 0
    # A seccomp filter was compiled after the copy.
    assert lost < 0.00001


def test_the_trampoline_of_kpti_decodes_from_kcore(false_and_lost):
    assert false_and_lost("kpti kcore ts=2") == (0, 0)
