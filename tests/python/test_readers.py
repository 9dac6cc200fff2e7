"""The pages that etm2parquet encodes by hand, read by each engine."""

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rows import query, read_csv


@pytest.fixture(scope="module")
def dataset(convert, corpus):
    names = [
        "emulated/ete-raw-vmid.data",
        "emulated/stacks.data",
        "snapshots/tme_test",
        "snapshots/TC2",
    ]
    return convert(
        *(corpus / name for name in names),
        "--symfs",
        corpus / "symfs",
        "--itrace=bi100il8",
        "--calls",
    )


def tables(dataset):
    folders = [folder for folder in sorted(dataset.iterdir()) if any(folder.glob("*.parquet"))]
    assert len(folders) == 16
    return folders


def digest(table):
    """The same for tables with the same rows, in any order."""
    return (
        duckdb.from_arrow(table)
        .query("t", "select count(*), sum(hash(t::varchar)) from t")
        .fetchall()
    )


def test_duckdb_pyarrow_and_polars_read_the_same_values(dataset):
    for folder in tables(dataset):
        by_pyarrow = pq.read_table(folder)
        strings = [field.name for field in by_pyarrow.schema if field.type == pa.string()]
        others = {
            "DuckDB": duckdb.sql(f"select * from '{folder}/*.parquet'").to_arrow_table(),
            "Polars": pl.read_parquet(folder / "*.parquet").to_arrow(),
            "dictionaries": pq.read_table(folder, read_dictionary=strings).cast(by_pyarrow.schema),
        }
        assert by_pyarrow.num_rows > 0
        for reader, table in others.items():
            assert digest(table) == digest(by_pyarrow), (folder.name, reader)


def test_spark_reads_the_same_values(dataset, spark, tmp_path):
    for folder in tables(dataset):
        spark.read.parquet(str(folder)).write.parquet(str(tmp_path / folder.name))
        assert digest(pq.read_table(tmp_path / folder.name)) == digest(pq.read_table(folder)), (
            folder.name
        )


def test_each_engine_finds_the_true_totals(convert, corpus, spark):
    folder = convert(corpus / "emulated/shared-sink.data", "--symfs", corpus / "symfs") / "branches"
    truth = {
        int(row["tid"]): int(row["instructions"])
        for row in read_csv(corpus / "emulated/shared-sink.truth.csv")
    }
    by_pyarrow = pq.read_table(folder).group_by("tid").aggregate([("insn_count", "sum")])
    assert dict(zip(*by_pyarrow.to_pydict().values(), strict=True)) == truth
    assert (
        dict(query(folder.parent, "select tid, sum(insn_count) from {branches} group by tid"))
        == truth
    )
    assert dict(spark.read.parquet(str(folder)).groupBy("tid").sum("insn_count").collect()) == truth
    assert (
        dict(
            pl.scan_parquet(folder / "*.parquet")
            .group_by("tid")
            .agg(pl.sum("insn_count"))
            .collect()
            .rows()
        )
        == truth
    )


def test_statistics_are_true_and_let_filters_skip_row_groups(convert, corpus):
    [path] = convert(corpus / "bench/four-cpus-ete.data", "--symfs", corpus / "symfs").glob(
        "branches/*.parquet"
    )
    file, columns = pq.ParquetFile(path), ["time", "tid", "seq"]
    ranges = {name: [] for name in columns}
    for group in range(file.num_row_groups):
        values = pl.from_arrow(file.read_row_group(group, columns))
        for name in columns:
            stated = file.metadata.row_group(group).column(file.schema.names.index(name)).statistics
            assert (stated.min, stated.max, stated.null_count) == (
                values[name].min(),
                values[name].max(),
                0,
            )
            ranges[name].append((stated.min, stated.max))
    for name, spans in ranges.items():
        highest = max(high for _, high in spans)
        assert sum(low <= highest <= high for low, high in spans) <= len(spans) / 2, name
