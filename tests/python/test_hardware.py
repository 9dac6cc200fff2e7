"""Bare hardware traces with the code that ran, against the totals that the corpus states."""

import shutil

import pytest
from rows import query

CONTRADICTED = "select count(*) from {gaps} where reason in ('wrong_binary', 'patched_code')"


def needs(path):
    if not path.exists():
        pytest.skip(f"the corpus lacks {path.name}")


def assert_total(dataset, instructions):
    assert query(dataset, "select sum(insn_count) from {branches}") == [(instructions,)]
    assert query(dataset, CONTRADICTED) == [(0,)]


@pytest.mark.parametrize("trace", range(1, 5))
@pytest.mark.parametrize(("program", "instructions"), [("fib", 77_438), ("branches", 74_912)])
def test_user_code_with_shared_libraries(convert, corpus, program, instructions, trace):
    needs(corpus / "raw/ricsec" / program / program)
    assert_total(convert(corpus / "raw/ricsec" / program / f"trace{trace}"), instructions)


def test_a_kernel_on_six_cores(convert, corpus):
    needs(corpus / "raw/juno/kernel_dump.bin")
    assert_total(convert(corpus / "raw/juno"), 64_978)


def test_a32_and_t32_with_exceptions(convert, corpus, tmp_path):
    needs(corpus / "raw/r5/files/freertos.out")
    snapshot = shutil.copytree(corpus / "raw/r5", tmp_path / "r5")
    (snapshot / "files/freertos.data").rename(snapshot / "trace.bin")
    buffers, core = snapshot / "trace.ini", snapshot / "cpu_0.ini"
    buffers.write_text(buffers.read_text().replace("files/freertos.data", "trace.bin"))
    # The ELF file's executable segments, as `readelf -l` lists them.
    segments = [(0x38, 0, 0x40), (0x80, 0x7009_9000, 0x16E98)]
    dumps = "".join(
        f"[dump{number}]\nfile=files/freertos.out\n"
        f"offset={offset}\naddress={address}\nlength={length}\n"
        for number, (offset, address, length) in enumerate(segments)
    )
    core.write_text(core.read_text().partition("[dump1]")[0] + dumps)
    assert_total(convert(snapshot), 232_204)
