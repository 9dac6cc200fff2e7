"""Fixtures for the tests that need outside tools: query engines, a browser, compilers, perf."""

import functools
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

# Some distributions set it for every user.
os.environ.pop("DEBUGINFOD_URLS", None)


def required_path(variable):
    if variable not in os.environ:
        pytest.skip(f"needs {variable}, which .ci/run sets")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session")
def corpus():
    return required_path("ETM2PARQUET_CORPUS")


@pytest.fixture(scope="session")
def traced_programs(corpus):
    if (
        not (corpus / "real/sort_multi_thread/debug").is_dir()
        or not (corpus / "simpleperf/symfs").is_dir()
    ):
        pytest.skip(
            "needs the programs behind the real recordings, which the corpus gets from their repositories"
        )


@pytest.fixture(scope="session")
def run():
    binary = required_path("ETM2PARQUET_BIN")

    def run(*args, check=True, **options):
        options.setdefault("text", True)
        done = subprocess.run(
            [binary, *map(str, args)], capture_output=True, check=False, **options
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def convert(run, tmp_path_factory):
    def convert(*args):
        dataset = tmp_path_factory.mktemp("dataset")
        run("convert", *args, "-o", dataset)
        return dataset

    return convert


@pytest.fixture(scope="session")
def crashed(convert, tmp_path_factory):
    """The dataset of `report/crash.cc`, which ends in a fault."""
    here, folder = Path(__file__).resolve().parent, tmp_path_factory.mktemp("crash")
    compiler = [
        "aarch64-linux-gnu-g++",
        "-O2",
        "-g",
        "-static",
        here / "report/crash.cc",
        "-o",
        folder / "crash",
    ]
    subprocess.run(compiler, check=True)
    subprocess.run(
        [here.parents[1] / "scripts/record", folder / "crash", "-o", folder / "perf.data"],
        cwd=folder,
        check=True,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
    )
    return convert(folder / "perf.data", "--symfs", folder / "symfs")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    os.environ["PYSPARK_PYTHON"] = sys.executable
    session = (
        SparkSession.builder.master("local[2]")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.shuffle.partitions", "2")
        .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
        .getOrCreate()
    )
    yield session
    session.stop()


@pytest.fixture(scope="session")
def shared():
    return required_path("ETM2PARQUET_SHARED")


@pytest.fixture(scope="session")
def flowgen(corpus, tmp_path_factory):
    """Gives the folder of a recording of an emulated machine: `flowgen("habits kcore ts=2")`."""
    generator = required_path("ETM2PARQUET_FLOWGEN")

    @functools.cache
    def record(description):
        machine, *words = description.split()
        run, folder = corpus / "system" / machine, tmp_path_factory.mktemp("recording")
        if "el2" in words:
            # The same flow, traced as that of a kernel at EL2.
            words.remove("el2")
            original, run = run, tmp_path_factory.mktemp("run")
            shutil.copy(original / "flow.zst", run)
            for name in ["task", "wide"]:
                (run / name).symlink_to(original / name)
            (run / "el").write_text("2")
        command = [generator, run, folder, *words]
        subprocess.run(command, check=True, capture_output=True)
        return folder

    return record


@pytest.fixture(scope="session")
def check(shared):
    """Runs a checker or a case: `check("scripts/check-flow", dataset, recording)`."""
    environment = {**os.environ, "ETM2PARQUET_BIN": str(required_path("ETM2PARQUET_BIN"))}

    def check(script, *args, must_pass=True):
        command = [sys.executable, shared / script, *args]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
        assert not must_pass or done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return check


@pytest.fixture(scope="session")
def inlined(convert, tmp_path_factory):
    """`report/inlined.cc` at -O2, and the datasets of two runs of it."""
    folder, tests = tmp_path_factory.mktemp("inlined"), Path(__file__).resolve().parent
    source, program = tests / "report/inlined.cc", folder / "program"
    compiler = ["aarch64-linux-gnu-g++", "-O2", "-g", "-static", "-Wl,--build-id"]
    subprocess.run([*compiler, source, "-o", program], check=True)

    def dataset(name, command):
        recorder = [tests.parents[1] / "scripts/record", command, "-o", folder / name]
        subprocess.run(recorder, check=True, capture_output=True)
        return convert(folder / name, "--symfs", folder / "symfs")

    def line(comment):
        lines = enumerate(source.read_text().splitlines(), 1)
        return next(number for number, text in lines if text.endswith(f"// {comment}"))

    before, after = dataset("before.data", program), dataset("after.data", f"{program} more")
    return SimpleNamespace(source=source, program=program, before=before, after=after, line=line)
