"""Runs the manual's commands that need no hardware."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from conftest import required_path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{required_path('ETM2PARQUET_BIN').parent}:{os.environ['PATH']}"

    def shell(script):
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return shell


def commands(page):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    # `.ci/test-install` has installed the command under test.
    return re.sub(r"^cargo install.*", "", script, flags=re.MULTILINE)


def test_the_readme_leads_to_a_query_result(shell):
    assert re.search(
        r"from_symbol.*to_symbol.*calls(.*\n){3}.*\w+ .* \w+ .* \d+", shell(commands("README.md"))
    )


def test_the_page_of_commands(shell, tmp_path):
    printed = shell(commands("docs/commands.md"))
    assert all(
        word in printed
        for word in ("Trace units", "Converted 1 recording", "tr strt", "A-Sync", "last_kind")
    )
    assert "--buildid-dir" in (tmp_path / "etm2parquet.bash").read_text()
    assert '.SH "EXPORT"' in (tmp_path / "etm2parquet.1").read_text()


@pytest.mark.parametrize("page", ["annotate", "archives", "calls", "export", "report"])
def test_the_other_pages(shell, page):
    two_runs = "for day in today yesterday; do etm2parquet convert examples/demo --symfs examples/demo/symfs -o $day; done\n"
    assert shell(two_runs + commands(f"docs/{page}.md")).count("Converted 1 recording") == 3


@pytest.mark.parametrize(
    "command",
    [
        "",
        "convert",
        "info",
        "script",
        "dump",
        "annotate",
        "calls",
        "report",
        "export",
        "list",
        "remove",
        "merge",
    ],
)
def test_help_has_an_example(run, command):
    assert re.search(
        rf"Examples?:\n +etm2parquet {command}", run(*command.split(), "--help").stdout
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
