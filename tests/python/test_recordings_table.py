"""The columns of `recordings` that describe the run, against perf and the other tables."""

import json
import re
import subprocess
from datetime import UTC, datetime

import duckdb
from conftest import required_path


def listed(run, dataset):
    [row] = json.loads(run("list", dataset, "--json").stdout)
    return row


def test_the_cpu_and_the_duration_are_those_that_perf_reads(run, convert, corpus):
    recording = corpus / "real/sort_multi_thread/perf.data"

    def perf(*arguments):
        command = [required_path("ETM2PARQUET_PERF"), "script", "-i", recording, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    row = listed(run, convert(recording, "--summary-only"))
    assert f"# cpuid : {row['cpu_model']}\n" in perf("--header-only")
    records = re.findall(
        r"(\d+) 0x\w+ \[0x\w+\]: PERF_RECORD_(?:AUX|ITRACE_START|COMM|MMAP2|FORK|SWITCH)\b",
        perf("-D", "--no-itrace"),
    )
    times = [int(time) for time in records if time != "0"]
    assert row["duration"] == max(times) - min(times)


def test_simpleperf_gives_the_date(run, convert, corpus):
    recording = corpus / "simpleperf/perf_etm.data"
    [seconds] = re.findall(rb"\0timestamp\0(\d+)\0", recording.read_bytes())
    date = listed(run, convert(recording))["recorded_at"]
    assert datetime.fromisoformat(date) == datetime.fromtimestamp(int(seconds), UTC)


def test_instructions_are_unverified_if_their_binary_is(run, convert, corpus):
    for arguments, all_verified in [
        ((corpus / "emulated/stacks.data", "--symfs", corpus / "symfs"), True),
        ((corpus / "snapshots/TC2",), False),
    ]:
        dataset = convert(*arguments)
        row = listed(run, dataset)
        query = (
            f"SELECT bool_and(verified) FROM '{dataset}/binaries/*.parquet' WHERE instructions > 0"
        )
        assert duckdb.sql(query).fetchall() == [(all_verified,)]
        assert row["unverified_instructions"] == (0 if all_verified else row["instructions"])
