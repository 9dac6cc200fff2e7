"""Reading datasets and expected files."""

import csv

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

BRANCH_KINDS = "('jump', 'conditional', 'indirect_jump', 'call', 'indirect_call', 'return')"
TRACE_END = 0x200


def query(dataset, sql):
    """Runs SQL in which `{branches}` stands for that table."""

    class Tables(dict):
        def __missing__(self, table):
            return f"read_parquet('{dataset}/{table}/*.parquet')"

    return duckdb.execute(sql.format_map(Tables())).fetchall()


def value(dataset, sql):
    [(found,)] = query(dataset, sql)
    return found


def rewrite(dataset, table, select):
    """Replaces the rows of a one-recording table with those that `select` makes from `old`."""
    (path,) = (dataset / table).glob("*.parquet")
    old = pq.read_table(path)
    new = pa.table(duckdb.connect().register("old", old).sql(select))
    pq.write_table(new.cast(old.schema), path, compression="zstd")


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def unsigned(address):
    return 0 if address is None else address % 2**64


def by_key(pairs):
    groups = {}
    for key, item in pairs:
        groups.setdefault(key, []).append(item)
    return groups


def assert_same_lists(found, expected):
    """Compares two dictionaries of long lists, and shows only the first difference."""
    assert sorted(found) == sorted(expected)
    for key, wanted in expected.items():
        ours = found[key]
        if ours != wanted:
            at = next(
                (i for i, (a, b) in enumerate(zip(ours, wanted, strict=False)) if a != b),
                min(len(ours), len(wanted)),
            )
            window = slice(max(0, at - 2), at + 3)
            raise AssertionError(
                f"{key}, item {at} of {len(wanted)} (we have {len(ours)}):\nours     {ours[window]}\nexpected {wanted[window]}"
            )
