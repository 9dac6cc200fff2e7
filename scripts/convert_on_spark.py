"""Converts an archive of CoreSight recordings into one dataset, on a Spark cluster.

Import `convert`, or run this file with spark-submit. docs/spark.md explains both.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pyspark import SparkFiles, TaskContext, cloudpickle
from pyspark.sql import DataFrame, SparkSession

SCHEMA = (
    "path string, outcome string, recording string, instructions long, branches long, gaps long, "
    "decoded_bytes long, undecoded_bytes long, error string, warnings array<string>, "
    "task int, executor string, attempts int"
)
TOTALS = ("instructions", "branches", "gaps", "decoded_bytes", "undecoded_bytes")

# Small recordings share a task, and so a converter's knowledge of their binaries.
MOST_TASK_BYTES = 1 << 30
MOST_TASK_INPUTS = 128
TASKS_FOR_EACH_CORE = 4
USAGE_STATUS = 2

# As in `convert`, a file in a folder must hold a recording only if its name says so.
NAME_OF_RECORDING = re.compile(r"\.data(\.old)?(\.(bz2|gz|xz|zst))?$")
NOT_A_RECORDING = re.compile(r"not a perf\.data file|holds no recording|is empty\.")

# What rsync and macOS leave while and after they copy, which `convert` passes over too.
COPYING_DEBRIS = re.compile(r"\..+\.[A-Za-z0-9]{6}|\._.*|\.~tmp~|\.rsync-partial|__MACOSX", re.S)

Report = dict[str, Any]


@dataclass(frozen=True)
class Input:
    """A file, a folder that is one recording, or a URL."""

    path: str
    size: int
    may_be_something_else: bool = False


def is_url(path: str) -> bool:
    return "://" in path


def shown(path: str) -> str:
    """The path as `convert` reports it: bytes that are not UTF-8 become U+FFFD."""
    return os.fsencode(path).decode(errors="replace")


def find_inputs(paths: Iterable[str], output: str) -> list[Input]:
    """Lists folders as `convert` does. What cannot be listed is left for it to complain of."""
    inputs: list[Input] = []
    for path in paths:
        if is_url(path):
            # Its size is unknown, so it gets a task of its own.
            inputs.append(Input(path, MOST_TASK_BYTES))
        elif os.path.isdir(path):
            entered = {Path(output).resolve()} - {Path(path).resolve()}
            inputs += list(search(Path(path).absolute(), entered)) or [Input(path, 0)]
        else:
            inputs.append(Input(os.path.abspath(path), size_of(Path(path))))
    return inputs


def size_of(path: Path) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def search(path: Path, entered: set[Path]) -> Iterator[Input]:
    if not os.path.isdir(path):
        promised = NAME_OF_RECORDING.search(path.name) is not None
        if promised or os.path.isfile(path):
            yield Input(str(path), size_of(path), may_be_something_else=not promised)
        return
    if path.resolve() in entered:
        return
    entered.add(path.resolve())
    try:
        children = sorted(path.iterdir())
    except OSError:
        yield Input(str(path), 0)
        return
    names = {child.name for child in children}
    if "snapshot.ini" in names or {"data", "kcore_dir"} <= names:
        yield Input(str(path), sum(map(size_of, children)))
    else:
        for child in children:
            if not COPYING_DEBRIS.fullmatch(child.name):
                yield from search(child, entered)


def plan_tasks(inputs: Sequence[Input], cores: int) -> list[list[Input]]:
    """Groups the inputs, largest first, so that no long task starts when the rest are done."""
    share = sum(item.size for item in inputs) // (cores * TASKS_FOR_EACH_CORE)
    most_bytes = min(share, MOST_TASK_BYTES)
    tasks: list[list[Input]] = []
    room = 0
    for item in sorted(inputs, key=lambda item: -item.size):
        if not tasks or item.size > room or len(tasks[-1]) == MOST_TASK_INPUTS:
            tasks.append([])
            room = most_bytes
        tasks[-1].append(item)
        room -= item.size
    return tasks


def failure(item: Input, error: str) -> Report:
    return {"path": shown(item.path), "outcome": "failed", "error": error}


def is_archive_of_binaries(item: Input) -> bool:
    """`convert` says nothing of one that is named together with its recording."""
    return ".tar" in Path(item.path).name


@dataclass(frozen=True)
class Converter:
    """What an executor needs in order to run a task."""

    program: str
    shipped: bool
    output: str
    options: tuple[str, ...]
    attempts: int

    def run_task(self, inputs: list[Input]) -> list[Report]:
        context = TaskContext.get()
        assert context is not None
        place = {
            "task": context.partitionId(),
            "executor": f"{socket.gethostname()}/{os.getppid()}",
        }
        return [report | place for report in self.settle(inputs, context.cpus(), attempt=1)]

    def settle(self, inputs: list[Input], jobs: int, attempt: int) -> Iterator[Report]:
        """Retries failed inputs one by one, so one that kills the converter costs no other."""
        names = [shown(item.path) for item in inputs]
        if len(set(names)) < len(names):
            # Their reports could not be told apart.
            for item in inputs:
                yield from self.settle([item], jobs, attempt)
            return
        reported = self.run(inputs, jobs)
        for item, name in zip(inputs, names, strict=True):
            own = [report for report in reported if Path(report["path"]).is_relative_to(name)]
            if not own and not item.may_be_something_else and not is_archive_of_binaries(item):
                own = [failure(item, "the converter did not report on it")]
            reports = [
                report | {"attempts": attempt}
                for report in own
                if not (
                    item.may_be_something_else and NOT_A_RECORDING.search(report["error"] or "")
                )
            ]
            if attempt < self.attempts and any(report["outcome"] == "failed" for report in reports):
                yield from self.settle([item], jobs, attempt + 1)
            else:
                yield from reports

    def run(self, inputs: list[Input], jobs: int) -> list[Report]:
        program = SparkFiles.get(self.program) if self.shipped else self.program
        command = [
            program,
            "convert",
            "--json",
            f"--jobs={jobs}",
            f"--output={self.output}",
            *self.options,
        ]
        done = subprocess.run(
            [*command, "--", *(item.path for item in inputs)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if done.returncode == USAGE_STATUS:
            raise ValueError(done.stderr)
        try:
            summary = json.loads(done.stdout)
        except json.JSONDecodeError:
            summary = None
        if summary is None or summary["interrupted"]:
            error = (
                f"the converter ended with status {done.returncode}: {done.stderr[-2000:].strip()}"
            )
            return [failure(item, error) for item in inputs]
        return list(summary["inputs"])


def count_copies_once(reports: Iterable[Report]) -> Iterator[Report]:
    """Copies that went to different tasks were each converted or skipped there."""
    counted = set()
    for report in sorted(
        reports, key=lambda report: (report["outcome"] == "skipped", report["path"])
    ):
        if report["outcome"] in ("failed", "duplicate"):
            yield report
        elif report["recording"] in counted:
            yield report | {"outcome": "duplicate"} | dict.fromkeys(TOTALS)
        else:
            counted.add(report["recording"])
            yield report


def convert(
    spark: SparkSession,
    inputs: Iterable[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    *,
    options: Sequence[str] = (),
    converter: str | os.PathLike[str] = "etm2parquet",
    ship: bool = False,
    attempts: int = 2,
) -> DataFrame:
    """Adds `inputs` to the dataset `output` now, and returns a row for each recording.

    `options` go to `etm2parquet convert`. `converter` is the command on the executors or, with
    `ship`, a file on the driver that is sent to them. An input is tried at most `attempts` times.
    """
    if "--strict" in options:
        raise ValueError("--strict has no meaning here; look at the gaps column of the outcome")
    context = spark.sparkContext
    dataset = os.fspath(output) if is_url(os.fspath(output)) else os.path.abspath(output)
    worker = Converter(os.fspath(converter), ship, dataset, tuple(options), attempts)
    if ship:
        context.addFile(os.path.abspath(converter))
        worker = replace(worker, program=os.path.basename(converter))
    # The executors then need no copy of this file.
    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # type: ignore[no-untyped-call]

    found = find_inputs((os.fspath(path) for path in inputs), dataset)
    tasks = plan_tasks(found, context.defaultParallelism)
    # One slice for each task, since Spark starts slices in order.
    reports = context.parallelize(tasks, max(len(tasks), 1)).flatMap(worker.run_task).collect()
    if not reports:
        raise ValueError("the inputs hold no recording")
    rows = sorted(count_copies_once(reports), key=lambda report: report["path"])
    return spark.createDataFrame(rows, SCHEMA)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        description="Converts CoreSight recordings to Parquet on a Spark cluster.",
        epilog="Whatever follows -- goes to etm2parquet convert.",
    )
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="a file, a folder or an s3:// URL"
    )
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the dataset")
    parser.add_argument("--converter", default="etm2parquet", help="the command on the executors")
    parser.add_argument("--ship", action="store_true", help="send --converter from the driver")
    parser.add_argument("--attempts", type=int, default=2, help="tries for each input (default: 2)")
    parser.add_argument("--outcome", metavar="DIR", help="append the outcome to this Parquet table")
    end = arguments.index("--") if "--" in arguments else len(arguments)
    given = parser.parse_args(arguments[:end])

    with SparkSession.builder.appName("etm2parquet").getOrCreate() as spark:
        outcome = convert(
            spark,
            given.inputs,
            given.output,
            options=arguments[end + 1 :],
            converter=given.converter,
            ship=given.ship,
            attempts=given.attempts,
        )
        if given.outcome:
            outcome.write.mode("append").parquet(given.outcome)
        rows = outcome.collect()
    for row in rows:
        if row.outcome == "failed":
            print(f"{row.path}: {row.error}", file=sys.stderr)
    counts = Counter(row.outcome for row in rows)
    print(", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
