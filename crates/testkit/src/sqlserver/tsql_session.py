"""Carries out the T-SQL of one connection on SQLite."""

import itertools
import re
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tds_types import Type
from tsql_catalog import Catalog, functions, type_facts
from tsql_tables import Schema
from tsql_text import TABLE, Refused, Text, quote, split_list

APPLICATION_LOCKS: dict[str, object] = {}
SEQUENCE = itertools.count(1)
IGNORED = (
    r"SET |DECLARE |UPDATE STATISTICS |DBCC |EXEC \(|EXEC sys.sp_addextendedproperty |(CREATE|ALTER|DROP) DATABASE"
)


@dataclass
class Result:
    count: int | None = None
    columns: list[tuple[str, Type]] = field(default_factory=list)
    rows: list[Any] = field(default_factory=list)


class Session:
    def __init__(self, path: str, has_snapshots: bool, denied: list[str]) -> None:
        self.database = sqlite3.connect(path, timeout=20, isolation_level=None)
        self.database.execute("PRAGMA synchronous = OFF")
        self.schema, self.has_snapshots = Schema(self.database), has_snapshots
        self.functions = {
            **functions(lambda: self.schema.tables, path),
            "HAS_PERMS_BY_NAME": lambda *asked: int(asked[2] not in ["UNMASK", *denied]),
            "NEXT_VALUE": lambda: next(SEQUENCE),
        }
        self.add_functions(self.database)
        self.is_in_transaction = self.reads_snapshot = False
        self.identity_insert, self.status = "", 0
        # The table and the columns of the bulk load that has been announced.
        self.bulk: tuple[str, list[str]] | None = None

    def add_functions(self, database: sqlite3.Connection) -> None:
        for name, function in self.functions.items():
            database.create_function(name, -1, function, deterministic=name == "CONVERTED")

    def close(self) -> None:
        self.database.close()
        for name in [name for name, owner in list(APPLICATION_LOCKS.items()) if owner is self]:
            del APPLICATION_LOCKS[name]

    def run(self, batch: str) -> Iterator[Result]:
        text = Text(
            re.sub(
                r"(?s)SET FMTONLY ON select (.*) SET FMTONLY OFF",
                r"SELECT TOP (0) \1",
                batch,
            )
        )
        for sql in [text.sql] if text.sql.startswith("CREATE TRIGGER") else text.sql.split(";"):
            if sql.strip():
                self.schema.load()
                yield self.statement(text, sql.strip()) or Result()

    def statement(self, text: Text, sql: str) -> Result | None:
        if found := re.fullmatch(r"IF (.*?) ((?:CREATE|EXEC|THROW) .*)", sql):
            return self.statement(text, found[2]) if self.select(text, f"SELECT {found[1]}").rows[0][0] else None
        if found := re.match(r"THROW (\d+), ('\d+')", sql):
            raise Refused(int(found[1]), text.value(found[2]))
        if found := re.match(r"EXEC .*sys.sp_(get|release)applock ('\d+')", sql):
            self.status = 0 if APPLICATION_LOCKS.setdefault(text.value(found[2]), self) is self else -1
            if found[1] == "release":
                del APPLICATION_LOCKS[text.value(found[2])]
        elif found := re.fullmatch(rf"SET IDENTITY_INSERT ({TABLE}) (ON|OFF)", sql):
            assert not self.identity_insert or found[2] == "OFF", "IDENTITY_INSERT is on for another table"
            self.identity_insert = text.value(found[1]) if found[2] == "ON" else ""
        elif sql.startswith("SET ANSI_PADDING"):
            self.schema.is_padding = sql.endswith("ON")
        elif found := re.fullmatch(r"WAITFOR DELAY ('\d+')", sql):
            time.sleep(int(text.value(found[1])[-2:]))
        elif sql.startswith("SET TRANSACTION"):
            self.reads_snapshot = sql.endswith("SNAPSHOT")
        elif found := re.match(r"(BEGIN|COMMIT|ROLLBACK|SAVE)(?: TRANSACTION)? ?(\w*)$", sql):
            self.delimit(found[1], found[2])
        elif found := re.match(rf"INSERT BULK ({TABLE}) ?\((.*?)\)(?: WITH \(.*\))?$", sql, re.IGNORECASE):
            self.bulk = (text.value(found[1]), text.names(found[2]))
        elif sql.upper().startswith("SELECT"):
            return self.select(text, sql.replace("@status", str(self.status)))
        elif not re.match(IGNORED, sql, re.IGNORECASE):
            return self.write(text, sql)
        return None

    def delimit(self, verb: str, savepoint: str) -> None:
        if self.is_in_transaction == (verb == "BEGIN"):
            raise Refused(3902, f"{verb} is out of place")
        if savepoint:
            self.take_turn()
            self.database.execute(f"{'SAVEPOINT' if verb == 'SAVE' else 'ROLLBACK TO'} {savepoint}")
            return
        self.is_in_transaction = verb == "BEGIN"
        if self.database.in_transaction or (self.reads_snapshot and verb == "BEGIN"):
            self.database.execute(verb)

    def take_turn(self) -> None:
        """SQLite has one writer at a time. Until a transaction needs to be that, it reads what is committed."""
        if not self.database.in_transaction:
            self.database.execute("BEGIN IMMEDIATE")
        self.schema.load()

    def select(self, text: Text, sql: str) -> Result:
        if "HOLDLOCK" in sql:
            self.take_turn()
        database = self.database
        if "sys." in sql:
            count = "SELECT count(*) FROM {}".format
            catalog = Catalog(
                self.schema.tables,
                self.has_snapshots,
                lambda name: database.execute(count(quote(name))).fetchall()[0][0],
            )
            if found := re.search(r"dm_exec_describe_first_result_set\(('\d+'), NULL, \d\)", sql):
                self.describe(Text(text.value(found[1])), catalog)
                sql = sql.replace(found[0], "described")
            self.add_functions(catalog.database)
            cursor, declared = (
                catalog.database.execute(text.for_sqlite(sql)),
                itertools.repeat(""),
            )
        else:
            database.execute("DROP VIEW IF EXISTS temp.result")
            database.execute(f"CREATE TEMP VIEW result AS {text.for_sqlite(sql)}")
            spelt = [row[2].partition("_")[2] for row in database.execute("PRAGMA table_info(result)")]
            database.execute("DROP VIEW temp.result")
            cursor = database.execute(text.for_sqlite(sql))
            declared = (bytes.fromhex(own).decode() for own in spelt)  # type: ignore[assignment]
        rows, columns = cursor.fetchall(), []
        for place, (description, own) in enumerate(zip(cursor.description, declared, strict=False)):
            sample = next((type(row[place]) for row in rows if row[place] is not None), int)
            guess = {int: "bigint", float: "float", bytes: "varbinary(max)"}.get(sample, "nvarchar(4000)")
            columns.append((description[0][:100], Type.parse(own or guess)))
        return Result(len(rows), columns, rows)

    def describe(self, query: Text, catalog: Catalog) -> None:
        try:
            columns = self.select(query, query.sql).columns
        except sqlite3.Error as error:
            catalog.add("described", 0, None, *[0] * 5, None, *[0] * 4, 207, str(error))
            return
        found = re.search(rf"FROM ({TABLE})", query.sql)
        source = query.value(found[1]).split(".", 1) if found else ["", ""]
        for place, (name, own) in enumerate(columns):
            catalog.add("described", place, name, *type_facts(own), *source, name, None, None)

    def write(self, text: Text, sql: str, rows: list[Any] | None = None) -> Result:
        """A statement takes effect whole or not at all."""
        is_outermost = not self.database.in_transaction and not self.is_in_transaction
        self.take_turn()
        self.database.execute("SAVEPOINT statement")
        try:
            found = re.match(
                rf"(INSERT|UPDATE|DELETE|MERGE|TRUNCATE) (?:TOP \(1\) |INTO |FROM |TABLE )*({TABLE})",
                sql,
            )
            if found:
                return Result(self.change(text, sql, found[1], text.value(found[2]), rows))
            self.schema.define(text, sql)
            return Result()
        except Exception:
            self.database.execute("ROLLBACK TO statement")
            raise
        finally:
            self.database.execute("COMMIT" if is_outermost else "RELEASE statement")

    def change(self, text: Text, sql: str, verb: str, table: str, rows: list[Any] | None) -> int:
        run, identity = self.database.execute, self.schema.identity(table)
        listed, assigned = (
            re.match(r"INSERT INTO \S+ \((.*?)\)", sql),
            re.search(" SET (.*?)( WHERE |$)", sql),
        )
        if listed and rows is None and identity in text.names(listed[1]) and self.identity_insert != table:
            raise Refused(544, "Cannot insert explicit value for identity column.")
        if assigned and identity in [text.value(part.split()[0]) for part in split_list(assigned[1])]:
            raise Refused(8102, "Cannot update identity column.")
        if verb == "TRUNCATE":
            self.schema.refuse_if_referred_to(table, 4712)
            sql = sql.replace("TRUNCATE TABLE", "DELETE FROM")
        event = verb.replace("MERGE", "UPDATE")
        bodies = [body for own, body in self.schema.tables[table]["triggers"].values() if own == event]
        everything = f"SELECT rowid AS place, * FROM {quote(table)}"
        if bodies:
            run(f"CREATE TEMP TABLE earlier AS {everything}")
        count = self.database.executemany(text.for_sqlite(sql), [()] if rows is None else rows).rowcount
        self.schema.check()
        if bodies:
            run(f"CREATE TEMP TABLE deleted AS SELECT * FROM earlier EXCEPT {everything}")
            run(f"CREATE TEMP TABLE inserted AS {everything} EXCEPT SELECT * FROM earlier")
            list(self.run(";".join(bodies)))
            for name in ("earlier", "deleted", "inserted"):
                run(f"DROP TABLE {name}")
        return count

    def load(self, types: list[Type], rows: list[Any]) -> Result:
        assert self.bulk, "no bulk load was announced"
        (table, columns), self.bulk = self.bulk, None
        for name, sent in zip(columns, types, strict=True):
            own = Type.parse(self.schema.tables[table]["columns"][name]["type"])
            if sent.name != own.name and not (sent.length_bytes == 8 and own.length_bytes >= 8):
                raise Refused(4816, f"Invalid column type from bcp client for {name}.")
        names = [f"[{name.replace(']', ']]')}]" for name in (*table.split(".", 1), *columns)]
        target, listed = (
            ".".join(names[: -len(columns)]),
            ", ".join(names[-len(columns) :]),
        )
        text = Text(f"INSERT INTO {target} ({listed}) VALUES ({', '.join('?' * len(columns))})")
        return self.write(text, text.sql, rows)
