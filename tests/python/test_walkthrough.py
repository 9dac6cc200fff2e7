"""Runs the commands of docs/walkthrough.md, and checks each answer against the program's counters."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import required_path
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/walkthrough.md").read_text()
COUNTERS = r"(\d+) requests, (\d+) bytes hashed, (\d+) slots probed; request (\d+) grew the table"


class Walk:
    """The page's commands, run in order in a folder that has a copy of the example."""

    def __init__(self, folder):
        self.folder, self.printed = folder, {}
        shutil.copytree(ROOT / "examples/walkthrough", folder / "examples/walkthrough")
        for command in "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines():
            if "--id" in command:
                # As the reader does, since IDs depend on the compiler and its libraries.
                [longest] = re.findall(r"--id \d+", self.text("--function handle"))
                command = re.sub(r"--id \d+", longest, command)
            self.printed[command] = self.run(command)
        self.old, self.new = (self.counters(build) for build in ("old", "new"))

    def run(self, command):
        done = subprocess.run(
            ["bash", "-ec", command.replace("scripts/", f"{ROOT}/scripts/")],
            cwd=self.folder,
            env={
                **os.environ,
                "PATH": f"{required_path('ETM2PARQUET_BIN').parent}:{os.environ['PATH']}",
            },
            capture_output=True,
            text=True,
            check=False,
        )
        assert (done.returncode, done.stderr) == (0, ""), command
        return done.stdout

    def command(self, words):
        [command] = [command for command in self.printed if words in command]
        return command

    def text(self, words):
        return self.printed[self.command(words)]

    def json(self, words):
        return json.loads(self.run(f"{self.command(words)} --json"))

    def counters(self, build):
        line = self.text(f"record walk/{build}/server").strip()
        assert line in PAGE
        requests, hashed, slots, grew = map(int, re.fullmatch(COUNTERS, line).groups())
        return SimpleNamespace(requests=requests, bytes=hashed, slots=slots, grew=grew)


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    return Walk(tmp_path_factory.mktemp("walk"))


def instructions(listings, mnemonic):
    found = (it for listing in listings for it in listing["instructions"])
    return [it for it in found if it["text"].split()[0] == mnemonic]


def test_the_hot_inlined_function_has_a_round_for_each_byte(walk):
    tables = walk.json("report walk/old/out --top")["tables"]
    assert tables["functions"][0]["function"].startswith("handle(")
    assert tables["functions"][0]["calls"] == walk.old.requests
    assert tables["inlined"][0]["function"] == "hash_of"
    loop = tables["loops"][0]
    assert (loop["inlined"], loop["iterations"]) == ("hash_of", walk.old.bytes)
    assert loop["entries"] == walk.old.requests


def test_its_time_is_a_nanosecond_for_each_instruction(walk):
    [counted, timed] = (
        walk.json(words)["tables"]["functions"][0]
        for words in ("report walk/old/out --top", "--by time")
    )
    assert timed["function"] == counted["function"]
    assert timed["self"] == pytest.approx(counted["self"], rel=0.01)


def test_its_disassembly_multiplies_once_for_each_byte(walk):
    assert "hash = (hash ^ byte) *" in walk.text("--function hash_of")
    multiplications = instructions(walk.json("--function hash_of"), "mul")
    assert [it["executions"] for it in multiplications] == [walk.old.bytes]


def test_the_slow_call_is_the_request_that_grew_the_table(walk):
    tables = walk.json("--function handle")["tables"]
    assert sum(row["calls"] for row in tables["histogram"]) == walk.old.requests
    slowest, second = tables["longest"][:2]
    assert slowest["nth"] == walk.old.grew
    assert slowest["instructions"] > 10 * second["instructions"]

    root, heaviest, *others = walk.json("--id")["tables"]["tree"]
    assert (root["length"], root["instructions"]) == (slowest["length"], slowest["instructions"])
    assert heaviest["function"] == "Table<long>::grow()"
    assert (heaviest["calls"], heaviest["typical_calls"]) == (1, None)
    [usual] = [row for row in others if row["function"].startswith("url_of")]
    assert usual["instructions"] == usual["typical_instructions"]


def test_the_timeline_has_only_that_request(walk):
    trace = Trace.FromString((walk.folder / "walk/slow.pftrace").read_bytes())
    names = [packet.track_event.name.split("(")[0] for packet in trace.packet]
    assert [names.count(name) for name in ("handle", "Table<long>::grow", "url_of")] == [1, 1, 0]


def test_the_regression_is_in_the_slots_probed(walk):
    tables = walk.json("--baseline")["tables"]
    cause = tables["inlined_changes"][0]
    assert cause["function"].startswith("Table<long>::probe")
    assert cause["change"] > 0.99 * sum(row["change"] for row in tables["changes"])

    source = (ROOT / "examples/walkthrough/server.cc").read_text().splitlines()
    command = walk.command("--function probe") + " --json"
    for build, counters in ("old", walk.old), ("new", walk.new):
        loads = instructions(json.loads(walk.run(command.replace("new", build))), "ldr")
        own = (it for it in loads if it["file"].endswith("server.cc"))
        of_hashes = (it for it in own if "slot.hash == hash" in source[it["line"] - 1])
        assert sum(it["executions"] for it in of_hashes) == counters.slots
