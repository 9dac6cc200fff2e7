"""The page of `report --html`, in headless Chromium with no network."""

import os
import shutil
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

DEMO = Path(__file__).parents[2] / "examples/demo"
MARKUP = "</script><b>"
# Only a broken page waits this long.
PATIENCE_SECONDS = 120


def installed(program):
    return shutil.which(program) or pytest.fail(f"install {program}, as .ci/run does")


class Page:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector, expression="node.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map(node => {expression})"
        return self.browser.execute_script(script, selector)

    def rows(self, section):
        return self.each(f"#{section} tbody tr", "[...node.cells].map(cell => cell.textContent)")

    def width(self, function):
        """The width of the function's widest frame, as a share of the graph's."""
        widths = self.each(f'#graph g[name="{function}"] rect', "node.width.baseVal.value")
        return max(widths, default=0) / self.each("#graph svg", "node.width.baseVal.value")[0]

    def wait_until(self, condition):
        WebDriverWait(self.browser, PATIENCE_SECONDS).until(lambda _: condition())


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = installed("chromium")
    options.add_argument("--headless")
    options.add_argument("--no-sandbox")  # Chromium has none for root, which CI may be.
    options.add_argument("--disable-dev-shm-usage")
    options.add_argument("--window-size=1280,1000")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(installed("chromedriver"))) as browser:
        browser.set_network_conditions(offline=True, latency=0, throughput=0)
        yield browser


@pytest.fixture
def report(browser, run, tmp_path):
    """Opens a dataset's page, and fails the test if the console shows anything."""

    def report(*args):
        run("report", *args, "--html", tmp_path / "page.html", cwd=tmp_path)
        browser.get((tmp_path / "page.html").as_uri())
        return Page(browser)

    yield report
    assert browser.get_log("browser") == []


@pytest.fixture(scope="module")
def demo(convert):
    return convert(DEMO / "perf.data", "--symfs", DEMO / "symfs")


def rewrite(dataset, table, select):
    """Replaces the rows of a one-recording table with those that `select` makes from `old`."""
    (path,) = (dataset / table).glob("*.parquet")
    old = pq.read_table(path)
    new = pa.table(duckdb.connect().register("old", old).sql(select))
    pq.write_table(new.cast(old.schema), path, compression="zstd")


def test_the_flame_graph_zooms_and_searches(report, demo):
    page = report(demo)
    # One of the two threads sorts; by the emulator's record it ran 70.5% of the instructions.
    page.wait_until(lambda: page.width("print_median") == pytest.approx(0.705, abs=0.001))
    page.find('#graph g[name="interpret"] rect').click()
    page.wait_until(lambda: page.width("interpret") == 1 and page.width("print_median") == 0)
    page.find("#reset").click()
    page.wait_until(lambda: page.width("print_median") > 0.7)

    colours = 'g[name="fibonacci"] rect', "node.getAttribute('fill')"
    plain = set(page.each(*colours))
    page.find("#search").send_keys("FIBO")
    page.wait_until(lambda: plain.isdisjoint(page.each(*colours)))
    (total,) = (row[2] for row in page.rows("functions") if row[-1] == "fibonacci")
    assert page.find("#matched").text.startswith(f"Matched {total} instructions")
    page.find("#search").send_keys("[(")
    assert page.find("#matched").text.startswith("Matched 0 instructions")


def test_tables_sort_by_number_and_by_name(report, demo):
    page = report(demo)

    def sorted_by(column):
        page.find(f"#functions th:nth-child({column + 1}) button").click()
        return [row[column] for row in page.rows("functions")]

    calls = [int(cell.replace(",", "")) for cell in sorted_by(4)]
    assert len(calls) == 10
    assert calls == sorted(calls, reverse=True)
    assert [int(cell.replace(",", "")) for cell in sorted_by(4)] == sorted(calls)
    names = sorted_by(6)
    assert names == sorted(names)


def test_markup_in_names_and_source_shows_as_text(report, demo, tmp_path):
    dataset = shutil.copytree(demo, tmp_path / "dataset")
    rename = f"replace(symbol, 'quicksort', '{MARKUP}') AS symbol"
    for table, change in [
        ("stacks", rename),
        ("threads", f"'{MARKUP}' AS comm"),
        ("recordings", f"'<!--<script>{MARKUP}' AS path"),
    ]:
        rewrite(dataset, table, f"SELECT * REPLACE ({change}) FROM old")
    (tmp_path / "demo.c").write_text(f"{MARKUP}\n" * 200)

    page = report(dataset, "--source-dir", tmp_path, "--baseline", demo)
    page.wait_until(lambda: MARKUP in page.each(".d3-flame-graph-label"))
    page.find(f'#graph g[name="{MARKUP}"] rect').click()
    assert page.rows("functions")[0][-1] == MARKUP
    assert {row[-1] for row in page.rows("changes")} == {MARKUP, "quicksort"}
    assert page.rows("source")[0][-1] == MARKUP
    assert page.find("#lanes .name").text.startswith(MARKUP)
    assert page.find("h1").text.endswith(MARKUP)
    assert page.each("b") == []


def test_source_lines_show_how_often_they_ran(report, convert, corpus):
    dataset = convert(corpus / "emulated/stacks-migrating.data", "--symfs", corpus / "symfs")
    page = report(dataset, "--source-dir", corpus / "emulated")
    runs = {int(line): runs for runs, _, line, _ in page.rows("source")}
    assert [runs[20], runs[29], runs[31]] == ["0", "100", "900"]
    assert "20" in page.each("#source .never td:nth-child(3)")
    assert set(page.each(".lane div", "node.title")) == {f"CPU {cpu}" for cpu in range(4)}


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.write_text("too short\n")])
def test_what_cannot_be_the_source_is_left_out(report, demo, tmp_path, make):
    make(tmp_path / "demo.c")
    page = report(demo, "--source-dir", tmp_path)
    assert page.rows("source") == []
    assert "--source-dir" in page.find("#source .note").text


def test_the_timeline_shows_every_gap(report, convert, corpus, tmp_path):
    symfs = shutil.copytree(
        corpus / "symfs", tmp_path / "symfs", ignore=shutil.ignore_patterns("libc.so*")
    )
    dataset = convert(corpus / "emulated/stacks-migrating.data", "--symfs", symfs)
    gaps = pq.read_table(dataset / "gaps").num_rows
    page = report(dataset)
    marks = [title.split(" × ") for title in page.each(".lane .gap", "node.title")]
    assert {reason for reason, _ in marks} == {"missing_binary"}
    assert sum(int(times.replace(",", "")) for _, times in marks) == gaps
    assert "libc.so.6" in page.rows("gaps")[0][-1]


def test_a_recording_with_nothing_decoded_has_a_page(report, convert):
    page = report(convert(DEMO / "perf.data"))
    assert page.find("#flame p.note").text == "No instruction was decoded."
    assert "/usr/local/bin/demo" in page.rows("gaps")[0][-1]


def test_a_million_stacks_are_pruned_and_the_page_says_so(report, demo, tmp_path):
    dataset = shutil.copytree(demo, tmp_path / "dataset")
    binary_tree = """
        SELECT * EXCLUDE (n) REPLACE (
            n AS stack_id, nullif(n // 2, 0) AS parent_id, length(bin(n)) - 1 AS depth,
            true AS root_known, 'f' || n % 5000 AS symbol, 1 AS instructions
        ) FROM (FROM old LIMIT 1), range(1, 1000001) AS numbers(n)"""
    rewrite(dataset, "stacks", binary_tree)
    page = report(dataset)
    assert (tmp_path / "page.html").stat().st_size < 1_000_000
    assert "The 980,001 smallest frames" in page.find("#flame p.note").text
    page.wait_until(lambda: page.width("f1") == 1)
