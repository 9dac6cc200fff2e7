"""What reaches the disk and in what order, and a kill at every step of a commit. Needs strace."""

import json
import os
import re
import shutil
import subprocess
from itertools import count
from pathlib import Path

import duckdb
import pytest
from conftest import required_path

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "examples/demo"
CONVERT = ("convert", DEMO / "perf.data", "--symfs", DEMO / "symfs")
CALL = re.compile(r'(\w+)\((?:\d+<(.*?)>|.*?"(.*?)"(?:.*?"(.*?)")?)')

pytestmark = pytest.mark.skipif(shutil.which("strace") is None, reason="needs strace")


def strace(options, *arguments):
    command = ["strace", "-f", "-qq", *options, required_path("ETM2PARQUET_BIN"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


class Disk:
    """Replays system calls, and keeps what a power cut could still undo."""

    def __init__(self, dataset):
        self.dataset = dataset
        self.unsynced_content, self.unsynced_names = set(), set()
        self.markers = 0

    def replay(self, log):
        for call, descriptor, first, second in CALL.findall(log):
            if call == "syncfs":
                self.unsynced_content, self.unsynced_names = set(), set()
            elif call == "fsync":
                synced = Path(descriptor)
                self.unsynced_content.discard(synced)
                self.unsynced_names = {
                    name for name in self.unsynced_names if name.parent != synced
                }
            elif call in ("write", "pwrite64"):
                self.unsynced_content.add(Path(descriptor))
            elif call.startswith("rename"):
                self.rename(Path(first), Path(second))

    def rename(self, old, new):
        if new.suffix == ".parquet":
            assert old not in self.unsynced_content, f"{new} is published before it is synced"
        elif old in self.unsynced_content:
            self.unsynced_content.add(new)
        if new.parent.name == "recordings":
            recording = new.name.split("-")[0]
            assert [name for name in self.unsynced_names if name.name.startswith(recording)] == []
            self.markers += 1
        self.unsynced_names.add(new)

    def at_risk(self):
        names = self.unsynced_content | self.unsynced_names
        names = {name for name in names if name.is_relative_to(self.dataset) and name.exists()}
        return {name for name in names if name.parent.name != "_inputs"}


@pytest.mark.parametrize("recordings", [1, 12])
def test_parts_are_synced_before_their_marker_and_all_before_the_exit(tmp_path, recordings):
    (tmp_path / "in").mkdir()
    for number in range(recordings):
        content = (DEMO / "perf.data").read_bytes() + bytes([number])
        (tmp_path / "in" / str(number)).write_bytes(content)
    calls = "trace=/^(rename.*|fsync|syncfs|write|pwrite64)$"
    options = ["-y", "-s0", "-z", "-e", calls, "-o", tmp_path / "log"]
    for more in ([], ["--force"], ["--label", "a=b"]):
        done = strace(options, "convert", tmp_path / "in", "-o", tmp_path / "out", *more)
        assert done.returncode == 0, done.stderr
        disk = Disk(tmp_path / "out")
        disk.replay((tmp_path / "log").read_text())
        assert (disk.markers, disk.at_risk()) == (recordings, set())


def files(dataset):
    found = (path for path in dataset.rglob("*") if path.is_file())
    return {path.relative_to(dataset): path.read_bytes() for path in found}


@pytest.mark.parametrize("command", ["replace", "remove", "migrate"])
def test_a_kill_at_each_rename_and_unlink(run, tmp_path, command):
    before, out = tmp_path / "before", tmp_path / "out"
    shutil.copytree(ROOT / "tests/datasets" / ("v1" if command == "migrate" else "v2"), before)
    arguments, calls = {
        "replace": ((*CONVERT, "--force", "-o", out), "/^rename"),
        "remove": (("remove", out, "--recording", "*"), "/^unlink"),
        "migrate": (("merge", before, "-o", out), "/^rename"),
    }[command]

    def state():
        return run("list", out, "--json").stdout, run("report", out, check=False).stdout

    def restore():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(before, out)

    restore()
    states = [state()]
    run(*arguments)
    states.append(state())
    expected = files(out)
    for step in count(1):
        restore()
        inject = f"inject={calls}:signal=KILL:when={step}"
        if (
            strace(["-e", f"trace={calls}", "-e", inject, "-o", os.devnull], *arguments).returncode
            == 0
        ):
            break
        assert state() in states
        for table in (folder for folder in out.iterdir() if any(folder.glob("*.parquet"))):
            duckdb.sql(f"SELECT * FROM '{table}/*.parquet' LIMIT 1").fetchall()
        run(*arguments, check=command != "remove")
        assert files(out) == expected
    assert step > 3


def test_the_views_leave_a_stray_copy_out_and_give_labels_and_dates(run, convert):
    dataset = convert(*CONVERT[1:], "--label", "build=nightly")
    [listed] = json.loads(run("list", dataset, "--json").stdout)
    for part in list(dataset.glob("*/*.parquet")):
        shutil.copy(part, part.with_stem(f"{part.stem} (1)"))
    database = duckdb.connect()
    database.execute("SET VARIABLE dataset = ?", [str(dataset)])
    database.execute((dataset / "_views.sql").read_text())
    query = """SELECT labels['build'], epoch_us(recorded_at), (SELECT sum(insn_count) FROM branches)
               FROM recordings"""
    modified = (DEMO / "perf.data").stat().st_mtime_ns // 1000
    assert database.sql(query).fetchall() == [("nightly", modified, listed["instructions"])]
