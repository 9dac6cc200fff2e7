"""The Python module, from the checkout. `.ci/test-wheel` tests it as it is installed."""

import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path

import etm2parquet
import pytest

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "examples/demo"
ODD_NAME = 'it\'s "a" [dataset]* $HOME!'
with (DEMO / "perf.truth.csv").open() as file:
    INSTRUCTIONS = {int(row["tid"]): int(row["instructions"]) for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def demo(convert):
    return convert(DEMO / "perf.data", "--symfs", DEMO / "symfs")


@pytest.mark.parametrize("fixture", sorted(ROOT.glob("tests/datasets/v*")), ids=lambda it: it.name)
def test_a_dataset_of_each_format_has_every_view(fixture):
    connection = etm2parquet.connect(fixture)
    query = "SELECT sum(executions), sum(executions) FILTER (line > 0) FROM instruction_counts"
    [(total, with_line)] = connection.sql(query).fetchall()
    assert total == INSTRUCTIONS[4002]
    assert connection.sql("SELECT sum(instructions) FROM line_counts").fetchall() == [(with_line,)]


def test_any_path_works_from_any_folder_and_cursor(demo, tmp_path, monkeypatch):
    shutil.copytree(demo, tmp_path / ODD_NAME)
    (tmp_path / ODD_NAME / "_views.sql").write_text("SELECT error('this is never run')")
    monkeypatch.chdir(tmp_path)
    connection = etm2parquet.connect(ODD_NAME + "/")
    monkeypatch.chdir("/")
    rows = connection.cursor().sql("SELECT tid, instructions FROM threads").fetchall()
    assert dict(rows) == INSTRUCTIONS


def test_no_dataset_and_a_newer_one_are_named(demo, tmp_path):
    with pytest.raises(FileNotFoundError, match="holds no dataset"):
        etm2parquet.connect(tmp_path)
    newer = shutil.copytree(demo, tmp_path / "newer")
    version = int((newer / "_format_version").read_text()) + 1
    (newer / "_format_version").write_text(f"{version}\n")
    with pytest.raises(ValueError, match=f"has format {version}"):
        etm2parquet.connect(newer)


def test_the_manuals_data_frames_keep_ids_exact(demo, tmp_path, monkeypatch):
    page = (ROOT / "docs/python.md").read_text()
    (tmp_path / "out").symlink_to(demo)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    expected = [row for (row,) in names["db"].sql("SELECT parent_id FROM stacks").fetchall()]
    assert None in expected and any(row and int(float(row)) != row for row in expected)
    for frame in ["in_pandas", "in_polars", "read_by_pandas", "read_by_polars"]:
        ids = [it for it in names[frame]["parent_id"].to_list() if isinstance(it, int)]
        assert sorted(ids) == sorted(it for it in expected if it is not None), frame


@pytest.mark.parametrize("name", ["out", ODD_NAME])
def test_the_query_that_convert_suggests_needs_only_the_duckdb_module(run, tmp_path, name):
    arguments = ["convert", DEMO / "perf.data", "--symfs", DEMO / "symfs", "-o", name]
    command = run(*arguments, cwd=tmp_path).stdout.splitlines()[-1]
    environment = {"PATH": str(Path(sys.executable).parent)}
    shell = [shutil.which("bash"), "-c", command]
    printed = subprocess.check_output(shell, cwd=tmp_path, env=environment, text=True)
    counts = re.findall(r" (\d+) │$", printed, re.MULTILINE)
    assert sum(map(int, counts)) == sum(INSTRUCTIONS.values())
