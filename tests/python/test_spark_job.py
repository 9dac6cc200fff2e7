"""The Spark job, on a cluster of two executor processes, beside one `convert` command."""

import gzip
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import duckdb
import pyspark
import pytest

JOB = Path(__file__).parents[2] / "scripts" / "convert_on_spark.py"
SPARK_HOME = Path(pyspark.__file__).parent
# A process has only one Spark session, and that of the other tests is no cluster.
SUBMIT = [
    SPARK_HOME / "bin" / "spark-submit",
    *("--master", "local-cluster[2,1,1024]"),
    *("--conf", "spark.ui.enabled=false"),
    *("--conf", "spark.driver.host=127.0.0.1"),
    *("--conf", "spark.scheduler.minRegisteredResourcesRatio=1"),
    *("--conf", "spark.scheduler.maxRegisteredResourcesWaitingTime=600s"),
    *("--conf", "spark.cores.max=2"),
]
GOOD = ["stacks", "stacks-migrating", "return-stack", "per-thread", "header-v0"]
BROKEN = ["empty.data", "noise.data.gz", "headless"]


def submit(script, *arguments, cwd):
    # Executors work in a folder that they make in Spark's home.
    home = cwd / "spark"
    home.mkdir()
    for name in ["bin", "jars", "python"]:
        (home / name).symlink_to(SPARK_HOME / name)
    environment = os.environ | {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_HOME": str(home),
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "PYSPARK_PYTHON": sys.executable,
    }
    command = [*SUBMIT, script, *arguments]
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )


def rows(folder, columns="*"):
    return duckdb.execute(
        f"select {columns} from read_parquet(?) order by all", [f"{folder}/*.parquet"]
    ).fetchall()


@pytest.fixture(scope="module")
def job():
    spec = importlib.util.spec_from_file_location(JOB.stem, JOB)
    module = sys.modules[JOB.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def archive(corpus, traced_programs, tmp_path_factory):
    """Good recordings, kept in several ways, among broken ones and files that are none."""
    archive = tmp_path_factory.mktemp("archive")
    for name in GOOD:
        (archive / f"día {name}").mkdir()
        shutil.copy(corpus / "emulated" / f"{name}.data", archive / f"día {name}" / "perf.data")
    # Each executor takes one of the two largest files at the start.
    for name in GOOD[:2]:
        os.truncate(archive / f"día {name}" / "perf.data", 2 << 20)
    shutil.copytree(corpus / "snapshots" / "ete_spec_1", archive / "snapshot")
    for name in ["perf.data", "perf.data.tar.bz2"]:
        shutil.copy(corpus / "real" / "sort_single_thread" / name, archive)
    pipe = (corpus / "emulated" / "pipe.data").read_bytes()
    (archive / "-packed").write_bytes(gzip.compress(pipe[:50_000]))
    with tarfile.open(archive / "bundle.tar", "w") as bundle:
        for name in ["perf_etm.data", "perf_for_small_binary.data"]:
            bundle.add(corpus / "simpleperf" / name, name)

    (archive / "empty.data").touch()
    (archive / "noise.data.gz").write_bytes(gzip.compress(b"noise" * 100))
    (archive / "headless").write_bytes(b"PERFILE2")
    (archive / "notes.txt").write_text("no recording\n")
    (archive / "log.gz").write_bytes(gzip.compress(b"no recording\n"))
    (archive / "done").touch()
    shutil.copy(corpus / "wrapped" / "TC2" / "vmlinux", archive)
    return archive


def test_the_job_gives_the_tables_of_one_command(run, corpus, archive, tmp_path):
    options = ["--symfs", corpus / "symfs", "--calls"]
    alone = run("convert", archive, "-o", tmp_path / "alone", "--json", *options, check=False)
    shipped = ["--ship", "--converter", Path(os.environ["ETM2PARQUET_BIN"]).resolve()]
    done = submit(
        JOB, archive, "-o", "spread", "--outcome", "outcome", *shipped, "--", *options, cwd=tmp_path
    )

    assert (done.returncode, alone.returncode) == (1, 1), done.stderr
    assert "10 converted, 3 failed" in done.stdout, done.stdout + done.stderr
    columns = ["path", "outcome", "recording", "instructions", "error"]
    expected = sorted(
        tuple(report[name] for name in columns) for report in json.loads(alone.stdout)["inputs"]
    )
    assert rows(tmp_path / "outcome", ", ".join(columns)) == expected
    assert {Path(path).name for path, outcome, *_ in expected if outcome == "failed"} == set(BROKEN)
    assert len(rows(tmp_path / "outcome", "distinct executor")) == 2

    tables = [
        table.name for table in (tmp_path / "alone").iterdir() if any(table.glob("*.parquet"))
    ]
    assert {"recordings", "branches", "calls"} <= set(tables)
    for table in tables:
        # A binary from a tarball is read in a scratch folder, whose name differs between runs.
        columns = "* replace (parse_filename(path) as path)" if table == "binaries" else "*"
        source = f"(select {columns} from read_parquet(?)) t"
        query = f"select recording, count(*), sum(hash(t)) from {source} group by 1 order by 1"
        ours, theirs = (
            duckdb.execute(query, [f"{tmp_path / dataset / table}/*.parquet"]).fetchall()
            for dataset in ["spread", "alone"]
        )
        assert ours == theirs, table


IMPORTER = """
import sys
from pyspark.sql import SparkSession

scripts, converter = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
sys.path.append(scripts)
from convert_on_spark import convert

for night in ["first", "second"]:
    convert(spark, ["in"], "out", converter=converter).write.parquet(night)
"""

# It dies of one input always, and takes its executor down once, after the work is done.
UNRELIABLE = """#!/bin/sh
case "$*" in *poison*) kill -9 $$ ;; esac
"{real}" "$@"
status=$?
mkdir "{flag}" 2>/dev/null && kill -9 $PPID
exit $status
"""


def test_crashes_and_copies_neither_lose_nor_double_a_recording(corpus, tmp_path):
    (tmp_path / "in").mkdir()
    for name, source in [("a", "stacks"), ("copy-of-a", "stacks"), ("b", "return-stack")]:
        shutil.copy(corpus / "emulated" / f"{source}.data", tmp_path / "in" / name)
    # These two are small enough to share a task.
    (tmp_path / "in" / "poison.data").write_bytes(b"PERFILE2")
    (tmp_path / "in" / "small").write_bytes((corpus / "simpleperf" / "perf_etm.data").read_bytes())
    converter = tmp_path / "unreliable"
    converter.write_text(
        UNRELIABLE.format(
            real=Path(os.environ["ETM2PARQUET_BIN"]).resolve(), flag=tmp_path / "died"
        )
    )
    converter.chmod(0o755)
    (tmp_path / "importer.py").write_text(IMPORTER)

    done = submit("importer.py", JOB.parent, converter, cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    assert (tmp_path / "died").exists()
    (in_dataset,) = rows(tmp_path / "out" / "recordings", "count(*), sum(branches)")
    assert in_dataset[0] == 3
    for night in ["first", "second"]:
        assert rows(tmp_path / night, "count(branches), sum(branches)") == [in_dataset]
    assert rows(tmp_path / "second", "parse_filename(path), outcome, attempts") == [
        ("a", "skipped", 1),
        ("b", "skipped", 1),
        ("copy-of-a", "duplicate", 1),
        ("poison.data", "failed", 2),
        ("small", "skipped", 2),
    ]


def test_the_largest_inputs_start_first_and_small_ones_share_tasks(job):
    sizes = [10, 5000, 10, 2000, 10, 900]
    tasks = job.plan_tasks(
        [job.Input(str(index), size) for index, size in enumerate(sizes)], cores=2
    )
    assert [[item.size for item in task] for task in tasks] == [[5000], [2000], [900, 10, 10, 10]]


def test_a_link_back_up_and_the_dataset_are_not_searched(job, tmp_path):
    for name in ["runs/perf.data", "out/branches/part.parquet"]:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("x")
    (tmp_path / "runs" / "up").symlink_to(tmp_path)
    found = job.find_inputs([str(tmp_path)], str(tmp_path / "out"))
    assert [item.path for item in found] == [str(tmp_path / "runs" / "perf.data")]


def test_a_name_that_is_not_utf8_has_its_row(job, tmp_path):
    demo = JOB.parents[1] / "examples/demo/perf.data"
    (tmp_path / "in").mkdir()
    # The first two read the same once their odd bytes are replaced.
    for name, content in [
        (b"\xfe.data", demo.read_bytes()),
        (b"\xff.data", b""),
        (b"\xe9t", b"PERF"),
    ]:
        (tmp_path / "in" / os.fsdecode(name)).write_bytes(content)
    (tmp_path / "in" / "._x.data").write_bytes(b"attributes")
    inputs = job.find_inputs([str(tmp_path / "in")], str(tmp_path / "out"))

    def outcomes(program):
        converter = job.Converter(program, False, str(tmp_path / "out"), (), attempts=1)
        reports = converter.settle(inputs, jobs=1, attempt=1)
        return [(Path(report["path"]).name, report["outcome"]) for report in reports]

    names = ["\ufffdt", "\ufffd.data", "\ufffd.data"]
    expected = ["failed", "converted", "failed"]
    assert outcomes(os.environ["ETM2PARQUET_BIN"]) == list(zip(names, expected, strict=True))
    assert outcomes("false") == [(name, "failed") for name in names]
