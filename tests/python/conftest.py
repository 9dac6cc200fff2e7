"""Fixtures for the tests that need outside tools: query engines, a browser, compilers, perf."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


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
