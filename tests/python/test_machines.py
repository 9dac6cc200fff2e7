"""Whole emulated machines, against the emulator's record of what ran."""

import pytest

EXACT = [
    "habits kcore shared ts=2",
    "compile task u ete ts=2 retstack cycles limit=30000000",
    "habits task u noid shared ts=2",
    "server u noid ete ts=2 limit=60000000",
]


@pytest.fixture
def dataset_of(corpus, flowgen, convert):
    def dataset_of(description, *options):
        cache = corpus / "system" / description.split()[0] / "debug"
        return convert(flowgen(description) / "perf.data", "--buildid-dir", cache, *options)

    return dataset_of


@pytest.mark.parametrize("description", EXACT)
def test_every_branch_and_thread_is_as_it_ran(description, dataset_of, flowgen, check):
    check("scripts/check-flow", dataset_of(description), flowgen(description))


def test_long_fragments_give_the_same_files_for_any_jobs(dataset_of):
    def files(jobs):
        dataset = dataset_of(EXACT[0], "--jobs", jobs)
        return {
            path.relative_to(dataset): path.read_bytes() for path in dataset.glob("*/*.parquet")
        }

    expected = files(1)
    assert expected
    assert files(2) == expected
    assert files(16) == expected
