"""Queries on a dataset that the `etm2parquet` command has made.

import etm2parquet

etm2parquet.connect("out").sql("SELECT tid, instructions FROM threads").show()
"""

import glob
import os
from importlib import resources
from pathlib import Path

import duckdb

__all__ = ["connect"]

_FORMAT_VERSION = 2
_DATASET_VARIABLE = "getvariable('dataset')"


def connect(dataset: str | os.PathLike[str]) -> duckdb.DuckDBPyConnection:
    """Gives a new in-memory DuckDB connection with a view of each table, and the macros.

    `dataset` is a folder, or a URL that DuckDB can read. The views are this release's own: no SQL
    from the dataset is run, so a dataset of an older format has them all too.

    Raises FileNotFoundError if the folder holds no dataset, and ValueError if its format is newer.
    """
    location = os.fspath(dataset)
    if "://" not in location:
        folder = Path(location).expanduser().absolute()
        _check(folder)
        location = glob.escape(str(folder))
    # A variable would not reach the connection's cursors.
    literal = "'" + location.rstrip("/").replace("'", "''") + "'"
    views = resources.files(__name__).joinpath("views.sql").read_text(encoding="utf-8")
    connection = duckdb.connect()
    connection.execute(views.replace(_DATASET_VARIABLE, literal))
    return connection


def _check(folder: Path) -> None:
    if not any(folder.glob("recordings/r*.parquet")):
        raise FileNotFoundError(
            f"{folder} holds no dataset. Make one with: etm2parquet convert perf.data -o DIR"
        )
    marker = folder / "_format_version"
    version = marker.read_text(errors="replace").strip() if marker.is_file() else ""
    if version.isdecimal() and int(version) > _FORMAT_VERSION:
        raise ValueError(
            f"{folder} has format {version}, and this release reads up to {_FORMAT_VERSION}. "
            "Upgrade etm2parquet"
        )
