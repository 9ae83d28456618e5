"""Makes the source data when it is first needed, and judges whether a sink holds the same."""

import csv
import json
import os
import re
import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from broker import Broker
from bucket import Bucket
from databases import Database
from lab import Lab
from mongo import MongoDb
from process import Command, Failure, output, pipe, redirect, say
from programs import Programs, with_pyarrow
from stores import Csv, Jsonl, MariaDb, Orc, Parquet, Postgres, Server, Sqlite, Store, literal
from tables import BOOLEAN, BYTES, DOUBLE, INSTANT, TPCH_ROWS_PER_SCALE, Origin, Table


def insert_series(table: Table) -> str:
    return f"INSERT INTO {table.name} SELECT {table.origin} FROM generate_series(1::bigint, {table.row_count}) g"


def fill_mariadb(table: Table, source: Postgres, store: MariaDb) -> None:
    output(pipe(source.copy_out(table, "FORMAT text", store.select_list_for_load(table)), store.load_data(table)))
    store.query(f"ANALYZE TABLE {table.name}", f"FLUSH TABLES {table.name} FOR EXPORT")


def checksums(database: Database, postgres: Postgres) -> str:
    return postgres.script([postgres.checksum_query(table) for table in database.tables])


class Data:
    def __init__(self, lab: Lab, programs: Programs, mixed_sql: Path = Path("mixed.sql")) -> None:
        self._lab = lab
        self._programs = programs
        self._mixed_sql = mixed_sql
        self._postgres = lab.source.postgres
        # What is known already, kept beside the data so that a later call can use it.
        self._ledger = lab.files / "ledger.json"
        self._known: dict[str, dict[str, str]] = json.loads(self._ledger.read_text()) if self._ledger.exists() else {}

    def _once(self, table: Table | Database, step: str, work: Callable[[], str | None]) -> str:
        """Does a step unless it was done for this table at this size, and returns what it gave."""
        if self._known.get(table.name, {}).get("size") != str(table.row_count):
            self._known[table.name] = {"size": str(table.row_count)}
        known = self._known[table.name]
        if step not in known:
            known[step] = work() or ""
            self._ledger.write_text(json.dumps(self._known))
        return known[step]

    def _make(self, table: Table | Database, what: str, work: Callable[[], object]) -> None:
        def make() -> None:
            say(f"Making {table.name}: {what}")
            work()
            # Writing it back must not fall into a timed run.
            os.sync()

        self._once(table, what, make)

    def provide(self, table: Table, source: Store, sink: Store) -> None:
        """Readies the table in `source`, and whatever it refers to in `sink`."""
        self._make(table, "Postgres", partial(self._generate, table))
        if not isinstance(source, Postgres):
            self._make(table, type(source).__name__, partial(self._fill, table, source))
        if isinstance(sink, Postgres) and sink.indexed:
            self._make(table, "parent table", partial(self._make_parent, table, sink))

    def provide_database(self, database: Database, server: Server) -> Server:
        """Readies the database on the source's server, and returns it."""
        source = server.beside(database.name)
        self._make(database, "Postgres", partial(self._generate_database, database))
        if isinstance(source, MariaDb):
            self._make(database, "MariaDb", partial(self._fill_database, database, source))
        return source

    def row_count(self, table: Table | Database) -> int:
        if isinstance(table, Database):
            return sum(int(line.partition("|")[0]) for line in self._checksums(table))
        return int(self._once(table, "count", lambda: self._postgres.query(f"SELECT count(*) FROM {table.name}")))

    def halves(self, table: Table) -> list[str]:
        """Two conditions that split the table by key range."""
        column = next(iter(table.key or table.columns))
        median = f"SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY {column}) FROM {table.name}"
        middle = literal(self._once(table, "middle", partial(self._postgres.query, median)))
        return [f"{column} <= {middle}", f"{column} > {middle}"]

    def dump(self, table: Table, suffix: str, options: str, select_list: str = "", where: str = "true") -> Path:
        """A file with the table's rows, as PostgreSQL's COPY prints them."""
        path = self._lab.files / "source" / f"{table.name}.{suffix}"
        command = redirect(self._postgres.copy_out(table, options, select_list, where), path)
        self._make(table, path.name, partial(output, command))
        return path

    def archive(self, table: Table) -> Path:
        """The table's documents, as `mongodump` prints them."""
        source, path = self._lab.mongodb(self._postgres.database), self._lab.files / "source" / f"{table.name}.archive"
        self.provide(table, source, source)
        self._make(table, path.name, partial(output, redirect(source.dump(table), path)))
        return path

    def file(self, table: Table, kind: type[Sqlite | Jsonl | Parquet]) -> Path:
        store = self._lab.source.store(kind.__name__.lower())
        assert isinstance(store, kind)
        self.provide(table, store, store)
        return store.path(table)

    def _generate(self, table: Table) -> None:
        postgres = self._postgres
        postgres.drop(table)
        if table.origin is Origin.MIXED_SQL:
            script = re.sub(r"\bmixed\b", table.name, self._mixed_sql.read_text())
            postgres.query(script.replace("500000)", f"{table.row_count})"))
        elif table.origin is Origin.TPCH:
            postgres.create(table)
            output(pipe(self._tpch_rows(table, table.row_count), postgres.copy_in(table, Csv.OPTIONS)))
        else:
            postgres.create(table)
            output(postgres.load(table, insert_series(table)))
        postgres.query(f"VACUUM (FREEZE, ANALYZE) {table.name}")

    def _tpch_rows(self, table: Table, lineitem_rows: int) -> Command:
        scale = f"--scale-factor={lineitem_rows / TPCH_ROWS_PER_SCALE:f}"
        return [self._programs.tpchgen, "csv", scale, f"--tables={table.tenfold_of or table.name}", "--stdout"]

    def _generate_database(self, database: Database) -> None:
        postgres = self._postgres.beside(database.name)
        postgres.renew_database()
        inserts = [insert_series(table) for table in database.tables if isinstance(table.origin, str)]
        postgres.script(["SET synchronous_commit = off", *map(postgres.create_keyed, database.tables), *inserts])
        for table in database.tables:
            if table.origin is Origin.TPCH:
                output(pipe(self._tpch_rows(table, database.row_count), postgres.copy_in(table, Csv.OPTIONS)))
        postgres.script([*database.key_statements(), "SET synchronous_commit = off", "VACUUM (FREEZE, ANALYZE)"])

    def _fill_database(self, database: Database, store: MariaDb) -> None:
        store.renew_database()
        for table in database.tables:
            store.create(table)
            fill_mariadb(table, self._postgres.beside(database.name), store)
        store.query("SET foreign_key_checks = 0", *database.key_statements())

    def _make_parent(self, table: Table, sink: Postgres) -> None:
        column, parent = table.foreign_key, f"{table.name}_parent"
        sink.query(
            f"DROP TABLE IF EXISTS {parent} CASCADE",
            f"CREATE TABLE {parent} (id {table.columns[column].postgres} PRIMARY KEY)",
        )
        values = self._postgres.copy_out(table, "FORMAT binary", f"DISTINCT {column}")
        output(pipe(values, sink.command(f"COPY {parent} FROM STDIN (FORMAT binary)", f"VACUUM ANALYZE {parent}")))

    def _fill(self, table: Table, store: Store) -> None:
        store.drop(table)
        store.create(table)
        match store:
            case MariaDb():
                fill_mariadb(table, self._postgres, store)
            case MongoDb():
                output(store.import_from(table, self._postgres))
            case Sqlite():
                self._fill_sqlite(table, store)
            case Csv():
                output(redirect(self._postgres.copy_out(table, Csv.OPTIONS), store.path(table)))
            case Jsonl():
                lines = self._postgres.copy_out(table, Jsonl.OPTIONS, f"to_json({table.name})")
                output(redirect(lines, store.path(table)))
            case Parquet():
                load = f"LOAD {literal(self._programs.duckdb_scanner('postgres'))}"
                rows = f"FROM postgres_scan({literal(self._postgres.url.geturl())}, 'public', '{table.name}')"
                output(self._programs.duckdb([load, f"COPY ({rows}) TO {literal(store.path(table))}"]))
            case Orc():
                output(with_pyarrow(self.file(table, Parquet), store.path(table)))
            case Bucket():
                output(store.upload(table, self.file(table, Parquet)))

    def _fill_sqlite(self, table: Table, store: Sqlite) -> None:
        """The shell's import knows neither NULL nor bytes, so the rows are bound from here."""
        select_list = table.select_list({BOOLEAN: "{0}::integer", BYTES: "encode({0}, 'hex')", INSTANT: "{0} || ':00'"})
        dump = self._lab.files / "scratch" / "rows.csv"
        output(redirect(self._postgres.copy_out(table, r"FORMAT csv, NULL '\N'", select_list), dump))
        forms = {DOUBLE: "exact_float({0})", BYTES: "from_hex({0})"}
        values = ", ".join(forms.get(kind, "{0}").format(r"nullif(?, '\N')") for kind in table.columns.values())
        csv.field_size_limit(sys.maxsize)
        with dump.open(newline="", encoding="utf-8") as file, closing(sqlite3.connect(store.path(table))) as database:
            database.create_function("exact_float", 1, lambda text: text and float(text))
            database.create_function("from_hex", 1, lambda text: None if text is None else bytes.fromhex(text))
            database.executemany(f"INSERT INTO {table.name} VALUES ({values})", csv.reader(file))
            database.commit()
        dump.unlink()

    def check(self, table: Table, sink: Store) -> None:
        """Fails unless the sink has the source's row count and checksum.

        A sink with other types than the source is read back into PostgreSQL and summed there. That is slow, so
        content that passed is known by its fingerprint from then on.
        """
        expected = self._once(table, "checksum", partial(self._postgres.fingerprint, table))
        fingerprint = sink.fingerprint(table)
        if fingerprint == (str(self.row_count(table)) if isinstance(sink, Broker) else expected):
            return
        found = self._once(table, f"{type(sink).__name__} {fingerprint}", partial(self._read_back, table, sink))
        if found != expected:
            raise Failure(f"count|checksum is {found}, and {expected} at the source")

    def _checksums(self, database: Database) -> list[str]:
        source = self._postgres.beside(database.name)
        return self._once(database, "checksums", partial(checksums, database, source)).splitlines()

    def check_database(self, database: Database, sink: Postgres) -> None:
        """Fails unless the sink has every table's rows, and the source's indexes and foreign keys."""
        all_found = checksums(database, sink).splitlines()
        for table, found, expected in zip(database.tables, all_found, self._checksums(database), strict=True):
            if found != expected:
                raise Failure(f"count|checksum of {table.name} is {found}, and {expected} at the source")
        if sink.all_keys() != self._once(database, "keys", self._postgres.beside(database.name).all_keys):
            raise Failure("the indexes and foreign keys are not the source's")

    def _read_back(self, table: Table, sink: Store) -> str:
        scratch = self._lab.scratch.postgres
        rows = sink.rows_as_text(table) if isinstance(sink, Postgres) else sink.rows(table)
        create = scratch.create_bare(table).replace("CREATE", "CREATE UNLOGGED", 1)
        load = [f"COPY {table.name} FROM STDIN ({rows.copy_options}, FREEZE)"]
        if isinstance(sink, Jsonl):
            load = [
                "CREATE TEMPORARY TABLE lines (line json)",
                f"COPY lines FROM STDIN ({rows.copy_options})",
                f"INSERT INTO {table.name} SELECT r.* FROM lines, json_populate_record(NULL::{table.name}, line) r",
            ]
        scratch.drop(table)
        output(pipe(rows.command, scratch.command("BEGIN", create, *load, "COMMIT")))
        checksum = scratch.fingerprint(table)
        scratch.drop(table)
        return checksum
