"""Which tools copy which tables where, and the target that Rowferry is held to."""

from dataclasses import dataclass

from tables import Table
from tools import TOOLS, Tool


@dataclass(frozen=True)
class Target:
    """Rowferry is to be `ratio` times as fast as the fastest of these tools."""

    ratio: float
    tools: tuple[str, ...]
    title: str


def times_duckdb(ratio: float) -> Target:
    return Target(ratio, ("duckdb",), f"{ratio:g}x DuckDB")


def times_best_peer(ratio: float) -> Target:
    return Target(ratio, ("duckdb", "pgcopydb"), f"{ratio:g}x best peer")


NEAR_FLOOR = Target(1 / 1.1, ("pipe",), "within 10% of the floor")
START_UP = times_duckdb(5)
CPU_SHARE_OF_DUCKDB = 1 / 3


@dataclass(frozen=True)
class Route:
    name: str
    title: str
    source: str
    sink: str
    target: Target
    tables: tuple[str, ...]
    variants: tuple[str, ...] = ()
    """Other ways to call Rowferry, timed on the main tables."""
    slow_tools: tuple[str, ...] = ()
    """These run once, however many rounds there are."""


MAIN = ("lineitem", "mixed")
SHAPES = ("narrow", "wide", "large")
CREATE = ("rowferry-create",)
BOTH = ("rowferry-create", "rowferry-replicadb")

# fmt: off
ROUTES = (
    Route("pg-pg", "PostgreSQL → PostgreSQL", "pg", "pg", times_best_peer(2),
          (*MAIN, *SHAPES, "ten", "lineitem_x10"), BOTH),
    Route("pg-indexed", "PostgreSQL → PostgreSQL, two indexes and a foreign key", "pg", "pg-indexed",
          times_best_peer(3.5), MAIN, slow_tools=("duckdb", "pgcopydb")),
    Route("mariadb-pg", "MariaDB → PostgreSQL", "mariadb", "pg", times_duckdb(2),
          (*MAIN, *SHAPES, "large_x10"), CREATE),
    Route("csv-pg", "CSV → PostgreSQL", "csv", "pg", times_duckdb(2), (*MAIN, *SHAPES, "narrow_x10"), CREATE),
    Route("sqlite-pg", "SQLite → PostgreSQL", "sqlite", "pg", times_duckdb(2), MAIN),
    Route("pg-mariadb", "PostgreSQL → MariaDB", "pg", "mariadb", NEAR_FLOOR,
          (*MAIN, *SHAPES, "large_x10"), BOTH, slow_tools=("duckdb",)),
    Route("pg-sqlite", "PostgreSQL → SQLite", "pg", "sqlite", times_duckdb(1.7), MAIN, CREATE),
    Route("pg-csv", "PostgreSQL → CSV", "pg", "csv", times_duckdb(1.3), (*MAIN, *SHAPES)),
)
# fmt: on


@dataclass(frozen=True)
class Contest:
    """One table on one route."""

    route: Route
    table: Table

    @property
    def target(self) -> Target:
        return START_UP if self.table.name == "ten" else self.route.target

    def default_tools(self) -> list[Tool]:
        names = ["rowferry"]
        if self.table.name in MAIN:
            names += [*self.route.variants, "duckdb", "pgcopydb", "pipe", "source", "sink"]
        elif not self.table.tenfold_of:
            names += ["duckdb", "pgcopydb", "pipe"]
        return [TOOLS[name] for name in names]

    def rounds(self, tool: Tool, asked: int | None) -> int:
        """Unless a number is asked for, time goes to the tools that the target compares."""
        if tool.name in self.route.slow_tools and self.table.name in MAIN:
            return 1
        return asked or (self.table.rounds if tool.name in ("rowferry", *self.target.tools) else 1)
