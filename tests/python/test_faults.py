"""The backtrace of a C++ program that crashes under an emulator."""

import re
from pathlib import Path

SOURCE = Path(__file__).parent / "report/crash.cc"


def test_a_default_dataset_has_each_frames_line(run, crashed):
    expected = [
        (marked[1], f"crash.cc:{number}", marked[2])
        for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
        if (marked := re.search(r"// frame (\d) (\w+)", line))
    ]
    report = run("report", crashed, "--top", "1").stdout
    assert "1 thread ended in a fault" in report
    rows = re.findall(r"^ +4001 +(\d+) +(\S+) +crash +\S+ +(\w+)", report, re.MULTILINE)
    assert rows[:4] == expected
    assert rows[-1][2] == "_start"
