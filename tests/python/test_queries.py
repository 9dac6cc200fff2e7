"""The example queries and the views, in DuckDB and Spark.

Expected values come from the emulator's record and from the traced programs' sources.
"""

import csv
import shutil
from pathlib import Path

import duckdb
import pytest

ROOT = Path(__file__).parents[2]
QUERIES = ROOT / "examples/queries"
DEMO = ROOT / "examples/demo"
NAMES = sorted(path.stem for path in (QUERIES / "duckdb").glob("*.sql"))
TABLES = sorted(path.stem for path in (ROOT / "schemas").glob("*.md"))


def connect(dataset):
    connection = duckdb.connect()
    connection.execute("SET VARIABLE dataset = ?", [str(dataset)])
    connection.execute((dataset / "_views.sql").read_text())
    return connection


def query(dataset, name):
    result = connect(dataset).execute((QUERIES / f"duckdb/{name}.sql").read_text())
    columns = [column[0] for column in result.description]
    return [dict(zip(columns, row, strict=True)) for row in result.fetchall()]


def truth(path, column):
    with path.open() as file:
        return {int(row["tid"]): int(row[column]) for row in csv.DictReader(file)}


def create_spark_views(spark, dataset):
    spark.conf.set("dataset", str(dataset))
    for statement in (QUERIES / "spark/_views.sql").read_text().split(";")[:-1]:
        spark.sql(statement)


@pytest.fixture(scope="module")
def demo(convert):
    return convert(DEMO / "perf.data", "--symfs", DEMO / "symfs", "--calls")


@pytest.fixture(scope="module")
def stacks(convert, corpus):
    return convert(corpus / "emulated/stacks-migrating.data", "--symfs", corpus / "symfs")


@pytest.fixture(scope="module")
def mixed(run, convert, corpus):
    """Named and unnamed functions, a migrating thread, and a recording with no binaries."""
    programs = [corpus / f"emulated/{name}.data" for name in ("stacks-migrating", "exec")]
    dataset = convert(*programs, "--symfs", corpus / "symfs", "--calls")
    run("convert", DEMO / "perf.data", "-o", dataset)
    return dataset


@pytest.fixture(scope="module")
def mixed_in_spark(spark, mixed):
    session = spark.newSession()
    create_spark_views(session, mixed)
    return session


@pytest.mark.parametrize("name", NAMES)
def test_both_forms_of_a_query_give_the_same_rows(name, mixed, mixed_in_spark):
    expected = query(mixed, name)
    rows = mixed_in_spark.sql((QUERIES / f"spark/{name}.sql").read_text()).collect()
    assert expected
    assert [row.asDict() for row in rows] == expected


def test_both_forms_of_the_view_of_instructions_give_the_same_rows(mixed, mixed_in_spark):
    sums = """SELECT dso, symbol, line, count(*), sum(executions), sum(address) FROM instruction_counts
              GROUP BY ALL ORDER BY dso, symbol NULLS FIRST, line NULLS FIRST"""
    expected = connect(mixed).sql(sums).fetchall()
    assert [tuple(row) for row in mixed_in_spark.sql(sums).collect()] == expected
    [(total,)] = connect(mixed).sql("SELECT sum(insn_count * executions) FROM blocks").fetchall()
    assert sum(row[4] for row in expected) == total


def test_instructions_and_system_calls_are_the_emulators(demo):
    instructions = truth(DEMO / "perf.truth.csv", "instructions")
    functions = query(demo, "hot_functions")
    assert sum(row["instructions"] for row in functions) == sum(instructions.values())
    assert sum(row["percent"] for row in functions) == pytest.approx(100, abs=0.1)
    assert {row["tid"]: row["instructions"] for row in query(demo, "migrations")} == instructions
    system_calls = {row["tid"]: row["system_calls"] for row in query(demo, "system_calls")}
    assert system_calls == truth(DEMO / "perf.truth.csv", "syscalls")


def test_callers_are_those_in_the_source(stacks):
    calls = {(row["caller"], row["callee"]): row["calls"] for row in query(stacks, "callers")}
    assert calls["fib", "fib"] == 1972
    assert calls["loop", "tail_caller"] == 900
    assert calls["loop", "leaf"] == 100
    assert calls["tail_caller", "leaf"] == 900


def test_lines_ran_as_often_as_the_source_says(stacks):
    assert {row["line"]: row["runs"] for row in query(stacks, "hot_lines")}[31] == 900
    never = {row["line"] for row in query(stacks, "lines_never_run")}
    assert never & {20, 29, 31} == {20}


def test_the_thread_moves_between_four_cpus(stacks):
    (thread,) = query(stacks, "migrations")
    assert thread["cpus"] == 4
    assert thread["migrations"] >= 3


def test_the_demos_branches_and_calls_follow_from_its_source(demo):
    # Computing F(n) makes F(n + 1) leaf calls and one fewer others; n runs from 1 to 16.
    (branch,) = (row for row in query(demo, "unbiased_branches") if row["name"] == "fibonacci")
    assert {branch["times_taken"], branch["times_not_taken"]} == {4179, 4179 - 16}
    (call,) = query(demo, "indirect_calls")
    assert (call["caller"], call["target"]) == ("quicksort", "ascending")
    assert call["percent_of_site"] == 100
    assert query(demo, "longest_calls")[0]["name"] == "print_median"
    (binary,) = query(demo, "function_coverage")
    assert (binary["functions"], binary["ran"]) == (10, 10)
    last = [row for row in query(demo, "last_branches") if row["step"] == 1]
    assert [(row["kind"], row["from_symbol"]) for row in last] == [("syscall", "system_call")] * 2


def test_gaps_name_the_missing_binary(mixed):
    causes = [(row["reason"], row["dso"]) for row in query(mixed, "gaps")]
    assert causes == [("missing_binary", "/usr/local/bin/demo")]


def test_views_hide_an_incomplete_recording(mixed, spark, tmp_path):
    dataset = shutil.copytree(mixed, tmp_path / "copy")
    removed, *kept = sorted((dataset / "recordings").glob("*.parquet"))
    removed.unlink()
    complete = {path.name.split("-")[0] for path in kept}
    everything = " UNION ".join(f"SELECT recording FROM {table}" for table in TABLES)
    assert {row[0] for row in connect(dataset).execute(everything).fetchall()} == complete
    session = spark.newSession()
    create_spark_views(session, dataset)
    assert {row[0] for row in session.sql(everything).collect()} == complete


def test_views_work_in_a_moved_dataset_and_default_to_the_working_directory(
    demo, tmp_path, monkeypatch
):
    moved = shutil.copytree(demo, tmp_path / "it's moved")
    assert connect(moved).sql("SELECT count(*) FROM threads").fetchall() == [(2,)]
    monkeypatch.chdir(moved)
    connection = duckdb.connect()
    connection.execute(Path("_views.sql").read_text())
    assert connection.sql("SELECT count(*) FROM threads").fetchall() == [(2,)]


@pytest.mark.parametrize("address", [0, 0x4005D0, 2**63 - 1, 2**63, 0xFFFF800008010000, 2**64 - 1])
def test_addresses_keep_all_64_bits_both_ways(demo, spark, address):
    signed = int.from_bytes(address.to_bytes(8, "big"), "big", signed=True)
    found = connect(demo).execute(
        "SELECT parse_address(?), parse_address(?), format_address(?)",
        [hex(address), f"{address:X}", signed],
    )
    assert found.fetchall() == [(signed, signed, hex(address))]
    parse = f"cast(conv('{address:x}', 16, -10) AS BIGINT)"
    found = spark.sql(f"SELECT {parse}, '0x' || lower(hex({parse}))")
    assert found.collect() == [(signed, hex(address))]


@pytest.mark.parametrize("opcode", [0x4770, 0x54000001, 0xD65F03C0, 0xFFFFFFFF])
def test_opcodes_keep_all_32_bits_both_ways(demo, opcode):
    signed = int.from_bytes(opcode.to_bytes(4, "big"), "big", signed=True)
    found = connect(demo).execute("SELECT parse_opcode(?), format_opcode(?)", [hex(opcode), signed])
    assert found.fetchall() == [(signed, f"{opcode:08x}")]
