"""Reads a Parquet or ORC file with pyarrow: `columnar.py FILE` prints it as CSV, `columnar.py FILE ORC` converts it."""

import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa  # type: ignore[import-not-found, import-untyped, unused-ignore]
from pyarrow import csv, orc, parquet


def batches(path: str) -> Iterator[Any]:
    if path.endswith(".orc"):
        file = orc.ORCFile(path)
        return (file.read_stripe(number) for number in range(file.nstripes))
    return (batch for batch in parquet.ParquetFile(path).iter_batches(4096))


def plain(batch: Any, *, spells_bytes: bool) -> Any:
    """Without the types that CSV and ORC lack."""

    def column_of(column: Any) -> Any:
        if isinstance(column.type, pa.BaseExtensionType):
            return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())
        if spells_bytes and pa.types.is_binary(column.type):
            return pa.array(
                [None if value is None else "\\x" + value.hex() for value in column.to_pylist()], pa.string()
            )
        return column

    return pa.table(list(map(column_of, batch.columns)), names=batch.schema.names)


def main() -> None:
    match sys.argv[1:]:
        case [path]:
            for batch in batches(path):
                csv.write_csv(
                    plain(batch, spells_bytes=True), sys.stdout.buffer, csv.WriteOptions(include_header=False)
                )
        case [path, converted]:
            with orc.ORCWriter(converted, compression="snappy", dictionary_key_size_threshold=0.8) as writer:
                for batch in batches(path):
                    writer.write(plain(batch, spells_bytes=False))


if __name__ == "__main__":
    main()
