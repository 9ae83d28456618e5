"""What is timed: each tool's command line for a job, or None where it has no way to do that job."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from data import Data
from process import Command, pipe, redirect, together
from programs import Programs
from stores import Csv, MariaDb, Postgres, Server, Sqlite, Store, literal
from tables import BOOLEAN, BYTES, Table


@dataclass(frozen=True)
class Job:
    table: Table
    source: Store
    sink: Store
    programs: Programs
    data: Data
    scratch_folder: Path


def rowferry(job: Job) -> Command:
    endpoints = [job.source.endpoint(job.table), job.sink.endpoint(job.table)]
    return [job.programs.rowferry, "copy", *endpoints, "--table", job.table.name]


def rowferry_with_replicadb_flags(job: Job) -> Command | None:
    command = [job.programs.rowferry, "--mode", "complete"]
    for side, store in (("source", job.source), ("sink", job.sink)):
        if not isinstance(store, Server):
            return None
        driver, url = "postgresql" if isinstance(store, Postgres) else "mariadb", store.url
        command += [f"--{side}-connect", f"jdbc:{driver}://{url.hostname}:{url.port}{url.path}"]
        command += [f"--{side}-user", str(url.username), f"--{side}-password", str(url.password)]
        command += [f"--{side}-table", job.table.name]
    return command


def duckdb_attach(job: Job, store: Store, alias: str, options: str = "") -> list[str]:
    match store:
        case Postgres(url=url):
            scanner, target = "postgres", url.geturl()
        case MariaDb(url=url):
            login = f"host={url.hostname} port={url.port} user={url.username} password={url.password}"
            scanner, target = "mysql", f"{login} database={store.database}"
        case Sqlite():
            scanner, target = "sqlite", str(store.path(job.table))
        case _:
            return []
    load = f"LOAD {literal(job.programs.duckdb_scanner(scanner))}"
    return [load, f"ATTACH {literal(target)} AS {alias} (TYPE {scanner}{options})"]


def duckdb(job: Job) -> Command:
    """DuckDB spells bytes in CSV its own way, so it is told PostgreSQL's spelling, which the files here use."""
    table = job.table
    rows = f"FROM s.{table.name}"
    if isinstance(job.source, Csv):
        path = literal(job.source.path(table))
        rows = f"FROM read_csv({path})"
        if table.columns_of(BYTES):
            options = "all_varchar = true, allow_quoted_nulls = false, max_line_size = 4000000"
            rows = f"SELECT {table.select_list({BYTES: 'unhex(substr({0}, 3))'})} FROM read_csv({path}, {options})"
    if isinstance(job.sink, Csv):
        select_list = table.select_list({BYTES: r"'\x' || hex({0}) AS {0}"})
        copy = f"COPY (SELECT {select_list} {rows}) TO {literal(job.sink.path(table))}"
    else:
        copy = f"INSERT INTO d.{table.name} {rows}"
    attach = duckdb_attach(job, job.source, "s", ", READ_ONLY") + duckdb_attach(job, job.sink, "d")
    return job.programs.duckdb([*dict.fromkeys(attach), copy])


def pgcopydb(job: Job) -> Command | None:
    if not (isinstance(job.source, Postgres) and isinstance(job.sink, Postgres)):
        return None
    filters = job.scratch_folder / "pgcopydb.ini"
    filters.write_text(f"[include-only-table]\npublic.{job.table.name}\n")
    ends = ["--source", job.source.endpoint(job.table), "--target", job.sink.endpoint(job.table)]
    work = ["--filters", str(filters), "--dir", str(job.scratch_folder / "pgcopydb"), "--restart"]
    return [job.programs.pgcopydb, "copy", "table-data", *ends, *work]


def stock_pipe(job: Job) -> Command | None:
    """The fastest whole copy that the databases' own clients can make."""
    table = job.table
    match job.source, job.sink:
        case Csv() as source, Postgres() as sink:
            return sink.copy_in(table, Csv.OPTIONS, source.path(table))
        case source, Postgres() as sink:
            rows = source.rows(table)
            return pipe(rows.command, sink.copy_in(table, rows.copy_options))
        case Postgres() as source, MariaDb() as sink:
            select_list = sink.select_list_for_load(table)
            halves = [source.copy_out(table, "FORMAT text", select_list, half) for half in job.data.halves(table)]
            return together([pipe(half, sink.load_data(table)) for half in halves])
        case Postgres() as source, Csv() as sink:
            return redirect(source.copy_out(table, Csv.OPTIONS), sink.path(table))
        # The shell's import knows neither bytes nor booleans.
        case Postgres() as source, Sqlite() as sink if not {BYTES, BOOLEAN} & set(table.columns.values()):
            load = sink.command(table, f".import --csv /dev/stdin {table.name}")
            return pipe(source.copy_out(table, "FORMAT csv"), load)
    return None


def source_alone(job: Job) -> Command | None:
    return None if isinstance(job.source, Csv) else redirect(job.source.rows(job.table).command, Path("/dev/null"))


def sink_alone(job: Job) -> Command | None:
    """Loads rows that are already in the sink's cheapest form."""
    table, data = job.table, job.data
    match job.sink:
        case Postgres() as sink:
            return sink.copy_in(table, "FORMAT binary", data.dump(table, "bin", "FORMAT binary"))
        case MariaDb() as sink:
            select_list = sink.select_list_for_load(table)
            halves = enumerate(data.halves(table))
            files = [data.dump(table, f"{number}.txt", "FORMAT text", select_list, half) for number, half in halves]
            return together([sink.load_data(table, file) for file in files])
        case Sqlite() as sink:
            # Without a condition SQLite would copy whole records, which no outside writer can.
            insert = f"INSERT INTO {table.name} SELECT * FROM s.{table.name} WHERE {table.key[0]} + 0 > 0"
            return sink.command(table, f"ATTACH {literal(data.sqlite_file(table))} AS s", insert)
    return None


class Role(Enum):
    OURS = auto()
    PEER = auto()
    FLOOR = auto()


@dataclass(frozen=True)
class Tool:
    name: str
    title: str
    role: Role
    command: Callable[[Job], Command | None]
    creates_table: bool = False
    writes: bool = True


TOOLS = {
    tool.name: tool
    for tool in (
        Tool("rowferry", "Rowferry", Role.OURS, rowferry),
        Tool("rowferry-create", "Rowferry, creating the table", Role.OURS, rowferry, creates_table=True),
        Tool("rowferry-replicadb", "Rowferry, ReplicaDB's flags", Role.OURS, rowferry_with_replicadb_flags),
        Tool("duckdb", "DuckDB", Role.PEER, duckdb),
        Tool("pgcopydb", "pgcopydb", Role.PEER, pgcopydb),
        Tool("pipe", "Floor: stock clients", Role.FLOOR, stock_pipe),
        Tool("source", "Floor: source alone", Role.FLOOR, source_alone, writes=False),
        Tool("sink", "Floor: sink alone", Role.FLOOR, sink_alone),
    )
}
