"""The page of `report --html`, in headless Chromium with no network."""

import os
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from rows import rewrite, value
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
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

    def marked(self, pane):
        """The cells of the marked rows of the source or the disassembly."""
        return self.each(f"#{pane} [aria-current]", "[...node.cells].map(cell => cell.textContent)")

    def is_in_sight(self, selector):
        """Whether nothing hides or cuts off the middle of the first such element."""
        script = """
            const node = document.querySelector(arguments[0]), box = node.getBoundingClientRect();
            const [x, y] = [box.left + Math.min(box.width / 2, 20), box.top + box.height / 2];
            return box.width > 0 && node.contains(document.elementFromPoint(x, y));"""
        return self.browser.execute_script(script, selector)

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
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})
    assert browser.get_log("browser") == []


@pytest.fixture(scope="module")
def demo(convert):
    return convert(DEMO / "perf.data", "--symfs", DEMO / "symfs")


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
        ("blocks", rename),
        ("lines", rename),
        ("symbols", rename),
        ("edges", rename.replace("symbol", "to_symbol")),
        ("threads", f"'{MARKUP}' AS comm"),
        ("recordings", f"'<!--<script>{MARKUP}' AS path"),
    ]:
        rewrite(dataset, table, f"SELECT * REPLACE ({change}) FROM old")
    (tmp_path / "demo.c").write_text(f"{MARKUP}\n" * 200)

    page = report(dataset, "--source-dir", tmp_path, "--baseline", demo)
    page.wait_until(lambda: MARKUP in page.each(".d3-flame-graph-label"))
    page.find(f'#graph g[name="{MARKUP}"] rect').click()
    assert page.rows("functions")[0][-1] == MARKUP
    assert page.find("#chosen span").text.startswith(MARKUP)
    assert page.each("#thread option")[1].startswith(MARKUP)
    assert {row[-1] for row in page.rows("changes")} == {MARKUP, "quicksort"}
    assert page.rows("source")[0][-1] == MARKUP
    assert page.find("#lanes .name").text.startswith(MARKUP)
    assert page.each("#code option")[0].startswith(MARKUP)
    assert any(f"<{MARKUP}" in row[3] for row in page.rows("code"))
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


def test_a_fault_has_its_backtrace(report, crashed):
    first = report(crashed).rows("faults")[0]
    assert {"4001", "crash.cc:9", "value_of"} <= set(first)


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


def test_a_row_leads_to_its_line_and_instructions(report, inlined):
    page = report(inlined.before, "--source-dir", inlined.source.parent)
    assert not page.is_in_sight("#code .scroll")
    page.find("#loops tbody td").click()
    [(runs, _, line, text)] = page.marked("source")
    assert (runs, int(line)) == ("1,000", inlined.line("stir's loop"))
    assert "for (long round" in text
    assert ["1,000", "taken 999 (99.9%), not taken 1"] in [
        [runs, outcomes] for runs, _, _, text, outcomes in page.marked("code") if "b.ne" in text
    ]
    assert page.is_in_sight("#source [aria-current] td") and page.is_in_sight("#code .scroll")

    body = inlined.line("stir's body")
    page.find(f"#source tbody tr:nth-child({body}) td").click()
    assert {int(row[1]) for row in page.marked("code")} == {body}
    page.browser.find_element(By.XPATH, "//*[@id='code']//td[contains(., '<leaf()>')]").click()
    assert int(page.marked("source")[0][2]) == inlined.line("relay's call")


def test_a_frame_leads_to_its_line_and_instructions(report, inlined):
    page = report(inlined.before, "--source-dir", inlined.source.parent)
    page.wait_until(lambda: page.width("~shake(long)") > 0)
    assert "estimate" in page.find("#flame p.note").text
    page.find('#graph g[name="spaces<…>(char const*, long)"] rect').click()
    page.find("#chosen button").click()
    assert int(page.marked("source")[0][2]) == inlined.line("the library's loop")
    assert "500" in [row[0] for row in page.marked("code")]
    assert page.is_in_sight("#code [aria-current] td")


def test_without_its_binary_the_page_says_so_and_has_the_source(report, convert, tmp_path):
    symfs = shutil.copytree(DEMO / "symfs", tmp_path / "symfs")
    dataset = convert(DEMO / "perf.data", "--symfs", symfs)
    shutil.rmtree(symfs)
    page = report(dataset, "--source-dir", DEMO)
    page.find("#lines tbody td").click()
    assert "--symfs" in page.find("#code .status").text
    assert page.rows("code") == []
    assert page.marked("source")[0][2] == "99"
    assert report(dataset, "--symfs", DEMO / "symfs").rows("code")


def test_one_thread_can_be_chosen(report, demo):
    page = report(demo)
    assert page.each("#thread option") == ["All threads", "demo 4002", "demo 4001"]
    page.find("#thread option:nth-child(3)").click()
    page.wait_until(lambda: page.width("interpret") > 0.99 and page.width("print_median") == 0)
    # As in perf.truth.csv.
    assert sum(int(row[0].replace(",", "")) for row in page.rows("functions")) == 102_399
    assert page.each("#functions .scope, #loops .scope") == ["demo 4001", "all threads"]
    page.find("#thread option").click()
    page.wait_until(lambda: page.width("print_median") > 0.7)
    assert len(page.rows("functions")) == 10


def test_search_matches_binaries_and_each_has_its_colour_in_the_legend(report, convert, corpus):
    recording = corpus / "emulated/per-cpu-timeless.data"
    dataset = convert(recording, "--symfs", corpus / "symfs", "--summary-only")
    page = report(dataset)
    legend = dict(
        page.each("#flame .legend span", "[node.textContent, node.firstChild.style.background]")
    )
    assert {"libc.so.6", "lua5.4", "matches the search"} <= legend.keys()
    assert len(set(legend.values())) == len(legend)
    assert page.each("#code .legend span") == ["ran most", "ran little", "never ran"]

    page.find("#search").send_keys("libsqlite3")
    under_sqlite = """
        WITH RECURSIVE below AS (
            SELECT tid, stack_id FROM {stacks} WHERE dso LIKE '%libsqlite3%'
            UNION SELECT s.tid, s.stack_id FROM {stacks} s
                JOIN below ON (s.tid, s.parent_id) = (below.tid, below.stack_id))
        SELECT sum(instructions) FROM {stacks} JOIN below USING (tid, stack_id)"""
    total = value(dataset, under_sqlite)
    assert page.find("#matched").text.startswith(f"Matched {total:,} instructions")


def test_a_poorly_decoded_recording_says_so_and_where(report, demo, tmp_path):
    assert not report(demo).find("#warning").is_displayed()
    dataset = shutil.copytree(demo, tmp_path / "dataset")
    lost = "3 * decoded_bytes AS undecoded_bytes, 4 AS gaps"
    rewrite(dataset, "recordings", f"SELECT * REPLACE ({lost}) FROM old")
    gaps = """
        SELECT 'r' AS recording, 'missing_binary' AS reason, 100 AS bytes, if(n < 3, 2, 5) AS cpu,
            -1048576 + 4 * n AS ip, '[kernel.kallsyms]' AS dso FROM range(4) AS numbers(n)"""
    rewrite(dataset, "gaps", f"FROM old UNION ALL BY NAME ({gaps})")
    page = report(dataset)
    assert page.is_in_sight("#warning")
    for words in [
        "Only 25.0% of the trace",
        "CPU 2 (75.0%), CPU 5 (25.0%)",
        "kernel code (100.0%)",
        "0xfffffffffff00000-0xfffffffffff0000c in [kernel.kallsyms]",
    ]:
        assert words in page.find("#warning").text
    assert page.rows("gap_locations")[0][:4] == ["300", "3", "2", "kernel"]


def test_the_flame_graph_works_by_keyboard(report, demo):
    page = report(demo, "--source-dir", DEMO)

    def press(*keys):
        page.browser.switch_to.active_element.send_keys(*keys)
        return page.each("#graph [data-cursor]", "node.getAttribute('name')")

    page.find("#reset").click()
    assert press(Keys.TAB) == ["all"]
    assert press(*[Keys.DOWN] * 3) == ["print_median"]
    assert press(Keys.LEFT) == ["interpret"]
    press(Keys.ENTER)
    page.wait_until(lambda: page.width("interpret") == 1)
    assert press(Keys.DOWN) == ["fibonacci"]
    assert page.find("#chosen span").text.startswith("fibonacci (demo)")
    assert press(Keys.UP, Keys.ESCAPE, Keys.RIGHT) == ["print_median"]
    press("s")
    assert page.find("#code select").get_property("value") == "print_median (demo)"
    assert page.is_in_sight("#code [aria-current] td")


def test_names_are_shortened_can_be_seen_whole_and_stay_in_a_narrow_window(report, inlined):
    page = report(inlined.before)
    assert "spaces<…>(char const*, long)" in [row[-1] for row in page.rows("functions")]
    page.find("#whole").click()
    assert any(row[-1].startswith("long spaces<std::map<") for row in page.rows("functions"))
    page.find("#whole").click()

    window = {"width": 380, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", window)
    for name in ["#lanes .name", *(f"#{it} td:last-child .name" for it in ["functions", "loops"])]:
        page.each(name.split()[0], "node.scrollIntoView({block: 'center'})")
        assert page.is_in_sight(name), name
    page.wait_until(lambda: page.each("html", "node.scrollWidth <= node.clientWidth") == [True])


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_hottest_lines_are_readable(report, demo, scheme):
    page = report(demo, "--source-dir", DEMO)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def luminance(colour):
        scale = 255 if colour.startswith("rgb") else 1
        red, green, blue = (float(part) / scale for part in re.findall(r"[\d.]+", colour))
        linear = [((part + 0.055) / 1.055) ** 2.4 for part in (red, green, blue)]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    both = "[getComputedStyle(node).color, getComputedStyle(node.parentNode).backgroundColor]"
    colours = [[*map(luminance, pair)] for pair in page.each("#panes .warm td", both)]
    assert len(colours) > 100
    for ink, paper in colours:
        assert (ink > paper) == (scheme == "dark")
        # WCAG's least contrast for small text.
        assert max(ink, paper) / min(ink, paper) >= 4.5


def test_new_functions_come_first_among_the_changes(report, inlined):
    page = report(inlined.after, "--baseline", inlined.before)
    assert [(row[1], row[-1]) for row in page.rows("changes")][0] == ("new", "extra()")
    page.find("#changes th button").click()
    assert page.rows("changes")[0][-1] == "once(long)"
    page.find("#changes th:nth-child(2) button").click()
    assert page.rows("changes")[0][-1] == "extra()"
    assert page.rows("inlined_changes")[0][-1] == "stir(long)"


def test_the_flame_graph_can_be_weighed_by_time(report, demo, tmp_path):
    dataset = shutil.copytree(demo, tmp_path / "dataset")
    time = "if(symbol = 'interpret', 3000, 0) + if(symbol = 'print_median', 1000, 0)"
    rewrite(
        dataset, "stacks", f"SELECT * REPLACE ({time} AS nanoseconds, {time} AS ticks) FROM old"
    )
    page = report(dataset, "--by", "time")
    page.wait_until(lambda: page.width("interpret") == pytest.approx(0.75))


def test_more_gaps_than_are_placed_at_once_are_all_in_the_timeline(report, demo, tmp_path):
    dataset, count = shutil.copytree(demo, tmp_path / "dataset"), 600_000
    gaps = f"""
        SELECT recording, stream, first_seq + n % 100 AS seq, tid, 'overflow' AS reason
        FROM (FROM '{dataset}/slices/*.parquet' LIMIT 1), range({count}) AS numbers(n)"""
    rewrite(dataset, "gaps", f"FROM old UNION ALL BY NAME ({gaps})")
    marks = report(dataset).each(".lane .gap", "node.title")
    assert sum(int(mark.split(" × ")[1].replace(",", "")) for mark in marks) == count
