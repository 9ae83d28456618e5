"""What is timed: each tool's command line for a job, or None where it has no way to do that job."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path

from broker import Broker
from bucket import Bucket
from data import Data
from databases import Database
from lab import CLUSTER_KEY
from mongo import MongoDb
from process import Command, output, pipe, redirect, together, with_variables
from programs import ROOT, Programs
from stores import Columnar, Csv, Export, Jsonl, MariaDb, Orc, Parquet, Postgres, Server, Sqlite, Store, literal
from tables import BOOLEAN, BYTES, Table


@dataclass(frozen=True)
class Job:
    table: Table
    source: Store
    sink: Store
    programs: Programs
    data: Data
    scratch_folder: Path
    pool: tuple[str, ...] = ()
    """The options that hand a run to a worker, where one is running."""


@dataclass(frozen=True)
class Migration:
    """A job that is a whole database."""

    database: Database
    source: Server
    sink: Postgres
    programs: Programs
    scratch_folder: Path

    @property
    def urls(self) -> tuple[str, str]:
        return self.source.url.geturl(), self.sink.url.geturl()


def rowferry(job: Job, verb: str = "copy", options: tuple[str, ...] = ()) -> Command:
    endpoints = [job.source.endpoint(job.table), job.sink.endpoint(job.table)]
    command = [job.programs.rowferry, verb, *endpoints, "--table", job.table.name, *options]
    return with_variables(job.source.variables() | job.sink.variables(), command)


def rowferry_through_worker(job: Job) -> Command | None:
    """The CPU time and memory are only the waiting command's."""
    return with_variables({"ROWFERRY_CLUSTER_KEY": CLUSTER_KEY}, rowferry(job, options=job.pool)) if job.pool else None


def rowferry_database(job: Migration) -> Command:
    return [job.programs.rowferry, "copy", *job.urls]


def replicadb_settings(store: Store, table: Table) -> dict[str, str]:
    match store:
        case Server(url=url):
            driver = "postgresql" if isinstance(store, Postgres) else "mariadb"
            connect = f"jdbc:{driver}://{url.hostname}:{url.port}{url.path}"
            return {"connect": connect, "user": str(url.username), "password": str(url.password), "table": table.name}
        case Sqlite():
            return {"connect": f"jdbc:{store.endpoint(table)}", "table": table.name}
        case Export():
            return {"connect": store.path(table).as_uri(), "file-format": store.path(table).suffix[1:]}
    return {"connect": store.endpoint(table), "table": table.name}


def rowferry_with_replicadb_flags(job: Job) -> Command:
    command = [job.programs.rowferry, "--mode", "complete"]
    for side, store in (("source", job.source), ("sink", job.sink)):
        command += [f"--{side}-{name}={value}" for name, value in replicadb_settings(store, job.table).items()]
    return command


def duckdb_attach(job: Job | Migration, store: Store, alias: str, options: str = "") -> list[str]:
    match store:
        case Postgres(url=url):
            scanner, target = "postgres", url.geturl()
        case MariaDb(url=url):
            login = f"host={url.hostname} port={url.port} user={url.username} password={url.password}"
            scanner, target = "mysql", f"{login} database={store.database}"
        case Sqlite() if isinstance(job, Job):
            scanner, target = "sqlite", str(store.path(job.table))
        case _:
            return []
    load = f"LOAD {literal(job.programs.duckdb_scanner(scanner))}"
    return [load, f"ATTACH {literal(target)} AS {alias} (TYPE {scanner}{options})"]


def duckdb(job: Job) -> Command | None:
    """DuckDB spells bytes in CSV its own way, so it is told PostgreSQL's spelling, which the files here use."""
    table = job.table
    if isinstance(job.source, Orc) or isinstance(job.sink, Orc):
        return None
    rows = f"FROM {literal(job.source.path(table))}" if isinstance(job.source, Parquet) else f"FROM s.{table.name}"
    if isinstance(job.source, Csv):
        path = literal(job.source.path(table))
        rows = f"FROM read_csv({path})"
        if table.columns_of(BYTES):
            options = "all_varchar = true, allow_quoted_nulls = false, max_line_size = 4000000"
            rows = f"SELECT {table.select_list({BYTES: 'unhex(substr({0}, 3))'})} FROM read_csv({path}, {options})"
    if isinstance(job.sink, Csv):
        select_list = table.select_list({BYTES: r"'\x' || hex({0}) AS {0}"})
        copy = f"COPY (SELECT {select_list} {rows}) TO {literal(job.sink.path(table))}"
    elif isinstance(job.sink, Parquet):
        copy = f"COPY ({rows}) TO {literal(job.sink.path(table))}"
    else:
        copy = f"INSERT INTO d.{table.name} {rows}"
    attach = duckdb_attach(job, job.source, "s", ", READ_ONLY") + duckdb_attach(job, job.sink, "d")
    return job.programs.duckdb([*dict.fromkeys(attach), copy])


def duckdb_database(job: Migration) -> Command:
    attach = duckdb_attach(job, job.source, "s", ", READ_ONLY") + duckdb_attach(job, job.sink, "d")
    copies = [f"INSERT INTO d.{table.name} FROM s.{table.name}" for table in job.database.tables]
    return job.programs.duckdb([*dict.fromkeys(attach), *copies])


def pgcopydb_clone(job: Migration) -> Command | None:
    source, sink = job.urls
    work = ["--dir", str(job.scratch_folder / "pgcopydb-clone"), "--restart"]
    clone = [job.programs.pgcopydb, "clone", "--source", source, "--target", sink, *work]
    return clone if isinstance(job.source, Postgres) else None


def dump_and_restore(job: Migration) -> Command | None:
    dump = [job.programs.pg_dump, job.urls[0]]
    return pipe(dump, [*job.sink.command(), "-1", "--file=-"]) if isinstance(job.source, Postgres) else None


def pgloader(job: Migration) -> Command | None:
    """With its default prefetch it runs out of heap."""
    if not isinstance(job.source, MariaDb):
        return None
    orders = job.scratch_folder / "pgloader.load"
    orders.write_text(
        f"LOAD DATABASE FROM {job.source.url._replace(scheme='mysql').geturl()} INTO {job.urls[1]}\n"
        f"WITH prefetch rows = 10000 ALTER SCHEMA '{job.source.database}' RENAME TO 'public';\n"
    )
    return [job.programs.pgloader, "--root-dir", f"{job.scratch_folder}/pgloader/", str(orders)]


def stock_upsert(job: Job) -> Command | None:
    """Stages all rows, and updates only those that differ."""
    table, sink = job.table, job.sink
    if not isinstance(sink, Postgres):
        return None
    rows = job.source.rows(table)
    assignments = ", ".join(f"{name} = excluded.{name}" for name in table.columns if name not in table.key)
    merge = sink.command(
        "BEGIN",
        f"CREATE TEMPORARY TABLE staged (LIKE {table.name})",
        f"COPY staged FROM STDIN ({rows.copy_options})",
        "ANALYZE staged",
        f"INSERT INTO {table.name} AS t SELECT * FROM staged ON CONFLICT ({', '.join(table.key)})"
        f" DO UPDATE SET {assignments} WHERE t.* IS DISTINCT FROM excluded.*",
        "COMMIT",
    )
    return pipe(rows.command, merge)


def pgcopydb(job: Job) -> Command | None:
    if not (isinstance(job.source, Postgres) and isinstance(job.sink, Postgres)):
        return None
    filters = job.scratch_folder / "pgcopydb.ini"
    filters.write_text(f"[include-only-table]\npublic.{job.table.name}\n")
    ends = ["--source", job.source.endpoint(job.table), "--target", job.sink.endpoint(job.table)]
    work = ["--filters", str(filters), "--dir", str(job.scratch_folder / "pgcopydb"), "--restart"]
    return [job.programs.pgcopydb, "copy", "table-data", *ends, *work]


def mongo_tools(job: Job) -> Command | None:
    match job.source, job.sink:
        case MongoDb() as source, MongoDb() as sink:
            return sink.restore(source.dump(job.table))
        case Postgres() as postgres, MongoDb() as sink:
            return sink.import_from(job.table, postgres)
    return None


def jdbc_urls(job: Job) -> list[str]:
    urls = [store.url for store in (job.source, job.sink) if isinstance(store, Postgres)]
    return [
        f"jdbc:postgresql://{url.hostname}:{url.port}{url.path}?user={url.username}&password={url.password}"
        for url in urls
    ]


def rowferry_through_jdbc(job: Job) -> Command:
    """On one connection a side, as the loop has."""
    java_home = f"JAVA_HOME={job.programs.javac.resolve().parent.parent}"
    copy = ["env", java_home, job.programs.rowferry, "copy", *(f"driver:{url}" for url in jdbc_urls(job))]
    return [*copy, "--table", job.table.name, "--jobs", "1", "--classpath", str(job.programs.postgres_driver)]


def java_loop(job: Job) -> Command:
    classes, javac = job.scratch_folder / "jdbc-loop", job.programs.javac.resolve()
    output([str(javac), "-d", str(classes), str(ROOT / "bench/JdbcLoop.java")])
    class_path = f"{classes}:{job.programs.postgres_driver}"
    return [str(javac.with_name("java")), "-cp", class_path, "JdbcLoop", *jdbc_urls(job), job.table.name]


def stock_pipe(job: Job) -> Command | None:
    """The fastest whole copy that the databases' own clients can make."""
    table = job.table
    match job.source, job.sink:
        case Csv() as source, Postgres() as sink:
            return sink.copy_in(table, Csv.OPTIONS, source.path(table))
        case Columnar(), _:
            return None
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
    source = job.source
    if isinstance(source, Export):
        return None
    read = source.dump(job.table) if isinstance(source, MongoDb | Bucket) else source.rows(job.table).command
    return redirect(read, Path("/dev/null"))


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
            insert = f"INSERT INTO {table.name} SELECT * FROM s.{table.name} WHERE rowid + 0 > 0"
            return sink.command(table, f"ATTACH {literal(data.file(table, Sqlite))} AS s", insert)
        case MongoDb() as sink:
            return sink.restore(["cat", str(data.archive(table))])
        case Bucket() as sink:
            return sink.upload(table, data.file(table, Parquet))
        case Broker() as sink:
            return sink.produce(table, data.file(table, Jsonl))
    return None


class Role(Enum):
    OURS = auto()
    PEER = auto()
    FLOOR = auto()


class Start(Enum):
    """How a tool finds the sink's tables."""

    ABSENT = auto()
    EMPTY = auto()
    STALE = auto()
    EQUAL = auto()


@dataclass(frozen=True)
class Tool:
    name: str
    title: str
    role: Role
    for_table: Callable[[Job], Command | None] | None = None
    for_database: Callable[[Migration], Command | None] | None = None
    start: Start = Start.EMPTY
    writes: bool = True


def rowferry_in_mode(mode: str) -> Tool:
    command = partial(rowferry, options=("--mode", mode))
    return Tool(f"rowferry-{mode}", f"Rowferry, {mode}", Role.OURS, command, start=Start.STALE)


# fmt: off
TOOLS = {
    tool.name: tool
    for tool in (
        Tool("rowferry", "Rowferry", Role.OURS, rowferry, rowferry_database),
        Tool("rowferry-create", "Rowferry, creating tables", Role.OURS, rowferry, rowferry_database, Start.ABSENT),
        Tool("rowferry-replicadb", "Rowferry, ReplicaDB's flags", Role.OURS, rowferry_with_replicadb_flags),
        rowferry_in_mode("incremental"),
        rowferry_in_mode("mirror"),
        Tool("rowferry-verify", "Rowferry, verify", Role.OURS, partial(rowferry, verb="verify"), start=Start.EQUAL,
             writes=False),
        Tool("rowferry-worker", "Rowferry, through one worker", Role.OURS, rowferry_through_worker),
        Tool("rowferry-jdbc", "Rowferry, through the driver", Role.OURS, rowferry_through_jdbc),
        Tool("java-loop", "A plain Java loop with batches", Role.PEER, java_loop),
        Tool("duckdb", "DuckDB", Role.PEER, duckdb, duckdb_database),
        Tool("pgcopydb", "pgcopydb", Role.PEER, pgcopydb),
        Tool("clone", "pgcopydb clone", Role.PEER, None, pgcopydb_clone, Start.ABSENT),
        Tool("dump", "pg_dump piped to psql", Role.PEER, None, dump_and_restore, Start.ABSENT),
        Tool("pgloader", "pgloader", Role.PEER, None, pgloader, Start.ABSENT),
        Tool("upsert", "psql, ON CONFLICT … IS DISTINCT FROM", Role.PEER, stock_upsert, start=Start.STALE),
        Tool("mongo-tools", "mongodump or psql, piped to mongorestore or mongoimport", Role.PEER, mongo_tools),
        Tool("pipe", "Floor: stock clients", Role.FLOOR, stock_pipe),
        Tool("source", "Floor: source alone", Role.FLOOR, source_alone, writes=False),
        Tool("sink", "Floor: sink alone", Role.FLOOR, sink_alone),
    )
}
# fmt: on
