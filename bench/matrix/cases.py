"""Which copies the matrix holds. Readers and writers meet only in the engine, so one thing varies at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from tables import Table

from .shapes import PLAIN, SHAPES, TALL, TINY

TITLES = {
    "pg": "PostgreSQL",
    "mariadb": "MariaDB",
    "sqlite": "SQLite",
    "mongodb": "MongoDB",
    "csv": "CSV",
    "jsonl": "JSON Lines",
    "parquet": "Parquet",
    "orc": "ORC",
    "s3": "S3",
    "kafka": "Kafka",
}
SOURCES = [name for name in TITLES if name != "kafka"]
SERVERS = ("pg", "mariadb", "mongodb")
DATABASES = ("pg", "mariadb", "sqlite", "mongodb")
MODES = ("complete", "complete-atomic", "incremental", "overwrite", "missing", "append", "mirror")
INTERFACES = ("replicadb", "server")
DELAY_SECONDS = 0.02


@dataclass(frozen=True)
class Case:
    group: str
    table: Table
    source: str
    sink: str
    way: str = ""
    """A mode, or an interface other than the subcommand."""

    @property
    def is_far(self) -> bool:
        return self.group == "far"

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.group, self.table.name, f"{self.source}-{self.sink}", self.way)))

    @property
    def route(self) -> str:
        return f"{TITLES[self.source]} → {TITLES[self.sink]}"


def all_cases(scale: float) -> Iterator[Case]:
    tall, plain = TALL.scaled(scale), PLAIN.scaled(scale)
    around_postgres = [pair for pair in product(SOURCES, TITLES) if "pg" in pair]
    for table, source, sink in product((TINY, plain), SOURCES, TITLES):
        yield Case("pairs", table, source, sink)
    for table, (source, sink) in product((*(each.scaled(scale) for each in SHAPES), tall), around_postgres):
        yield Case("shapes", table, source, sink)
    for sink, mode in product(DATABASES, MODES):
        yield Case("modes", plain, "pg", sink, mode)
    for table, (source, sink), interface in product((TINY, plain), around_postgres, INTERFACES):
        if not {source, sink} & {"s3", "kafka"}:
            yield Case("interfaces", table, source, sink, interface)
    for table, (source, sink) in product((TINY, plain), [*product(SERVERS, SERVERS), ("pg", "s3"), ("s3", "pg")]):
        yield Case("far", table, source, sink)
    for sink, mode in product(SERVERS, MODES):
        yield Case("far", plain, "pg", sink, mode)
