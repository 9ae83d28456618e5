"""The places that rows are copied between, each worked through its own stock client."""

import hashlib
import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from urllib.parse import SplitResult

from process import Command, output
from programs import with_pyarrow
from tables import BOOLEAN, BYTES, DOUBLE, INSTANT, Table


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


@dataclass(frozen=True)
class Rows:
    """A command that prints a table, and the options with which PostgreSQL's COPY reads that."""

    command: Command
    copy_options: str


class Store(ABC):
    def variables(self) -> dict[str, str]:
        """What Rowferry needs in its environment to get there."""
        return {}

    @abstractmethod
    def endpoint(self, table: Table) -> str:
        """The name that `rowferry copy` knows this place by."""

    @abstractmethod
    def create(self, table: Table) -> None:
        """Makes the table, empty and with its primary key."""

    @abstractmethod
    def drop(self, table: Table) -> None:
        """Removes the table if it is there."""

    @abstractmethod
    def rows(self, table: Table) -> Rows:
        """The stock client's fastest way to read the table."""

    @abstractmethod
    def keys(self, table: Table) -> str:
        """Describes the table's keys and indexes, so that a tool cannot win by leaving one out."""

    @abstractmethod
    def fingerprint(self, table: Table) -> str:
        """A cheap digest of the content, comparable only between stores of one kind."""


@dataclass(frozen=True)
class Server(Store):
    client: str
    url: SplitResult

    @property
    def database(self) -> str:
        return self.url.path.lstrip("/")

    @abstractmethod
    def command(self, *statements: str) -> Command:
        """Runs the statements on one connection."""

    def query(self, *statements: str) -> str:
        return output(self.command(*statements))

    def endpoint(self, table: Table) -> str:
        return self.url.geturl()

    def beside(self, name: str) -> Self:
        """Another database of the same server and side."""
        return replace(self, url=self.url._replace(path=f"{self.url.path}_{name}"))

    def _administer(self, statement: str) -> None:
        replace(self, url=self.url._replace(path="/rowferry")).query(statement)

    def drop_database(self) -> None:
        self._administer(f"DROP DATABASE IF EXISTS {self.database}")

    def renew_database(self) -> None:
        self.drop_database()
        self._administer(f"CREATE DATABASE {self.database}")

    def drop(self, table: Table) -> None:
        self.query(f"DROP TABLE IF EXISTS {table.name}")


def create_table(table: Table, types: list[str], *, with_key: bool = True) -> str:
    parts = [f"{name} {kind}" for name, kind in zip(table.columns, types, strict=True)]
    if with_key and table.key:
        parts.append(f"PRIMARY KEY ({', '.join(table.key)})")
    return f"CREATE TABLE {table.name} ({', '.join(parts)})"


@dataclass(frozen=True)
class Postgres(Server):
    indexed: bool = False
    """Whether tables also get their secondary indexes and foreign key."""

    def with_indexes(self) -> "Postgres":
        return replace(self, indexed=True)

    def command(self, *statements: str) -> Command:
        commands = (f"--command={statement}" for statement in statements)
        return [self.client, "-XqAt", "--set=ON_ERROR_STOP=1", f"--dbname={self.url.geturl()}", *commands]

    def script(self, statements: list[str]) -> str:
        """As `query`, for more statements than a command line holds."""
        with tempfile.NamedTemporaryFile("w", suffix=".sql") as file:
            file.writelines(f"{statement};\n" for statement in statements)
            file.flush()
            return output([*self.command(), f"--file={file.name}"])

    def _constraints(self, table: Table) -> list[tuple[str, str]]:
        """The statements that build and remove each key and index."""
        name, alter = table.name, f"ALTER TABLE {table.name}"
        key = (f"{alter} ADD PRIMARY KEY ({', '.join(table.key)})", f"{alter} DROP CONSTRAINT {name}_pkey")
        pairs = [key] if table.key else []
        if self.indexed:
            for number, columns in enumerate(table.indexes):
                pairs.append((f"CREATE INDEX {name}_{number} ON {name} ({columns})", f"DROP INDEX {name}_{number}"))
            reference = f"FOREIGN KEY ({table.foreign_key}) REFERENCES {name}_parent"
            pairs.append((f"{alter} ADD CONSTRAINT {name}_fk {reference}", f"{alter} DROP CONSTRAINT {name}_fk"))
        return pairs

    def create_bare(self, table: Table) -> str:
        return create_table(table, [kind.postgres for kind in table.columns.values()], with_key=False)

    def create_keyed(self, table: Table) -> str:
        return create_table(table, [kind.postgres for kind in table.columns.values()])

    def create(self, table: Table) -> None:
        self.query(self.create_bare(table), *(build for build, _ in self._constraints(table)))

    def load(self, table: Table, statement: str) -> Command:
        """The fastest stock way into an empty table: one transaction that builds the keys after the rows."""
        pairs = self._constraints(table)
        builds, removals = [build for build, _ in pairs], [removal for _, removal in pairs]
        return self.command("BEGIN", f"TRUNCATE {table.name}", *removals, statement, *builds, "COMMIT")

    def copy_in(self, table: Table, options: str, path: Path | None = None) -> Command:
        source = literal(path) if path else "pstdin"
        return self.load(table, f"\\copy {table.name} FROM {source} ({options}, FREEZE)")

    def copy_out(self, table: Table, options: str, select_list: str = "", where: str = "true") -> Command:
        source = f"(SELECT {select_list} FROM {table.name} WHERE {where})" if select_list else table.name
        return self.command(f"COPY {source} TO STDOUT ({options})")

    def rows(self, table: Table) -> Rows:
        return Rows(self.copy_out(table, "FORMAT binary"), "FORMAT binary")

    def keys(self, table: Table) -> str:
        relation = f"'{table.name}'::regclass"
        return self.query(
            f"SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = {relation} AND indisvalid ORDER BY 1",
            f"SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = {relation} ORDER BY 1",
        )

    def all_keys(self) -> str:
        """The whole database's indexes and foreign keys, without their names, which each tool chooses itself."""
        return self.query(
            "SELECT relname, indisprimary, indisunique, indkey::text FROM pg_index JOIN pg_class c ON c.oid = indrelid"
            " WHERE relnamespace = 'public'::regnamespace AND indisvalid ORDER BY 1, 2, 3, 4",
            "SELECT conrelid::regclass::text, confrelid::regclass::text, conkey, confkey FROM pg_constraint"
            " WHERE contype = 'f' AND convalidated ORDER BY 1, 2, 3",
        )

    @staticmethod
    def checksum_query(table: Table) -> str:
        # Rows are hashed as text: the types' own hashes give 19.99 and -19.99 the same value.
        return f"SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {table.name} t"

    def fingerprint(self, table: Table) -> str:
        return self.query(self.checksum_query(table))

    def rows_as_text(self, table: Table) -> Rows:
        return Rows(self.copy_out(table, "FORMAT text"), "FORMAT text")


@dataclass(frozen=True)
class MariaDb(Server):
    def command(self, *statements: str) -> Command:
        url = self.url
        login = [f"--host={url.hostname}", f"--port={url.port}", f"--user={url.username}", f"--password={url.password}"]
        output_form = ["--batch", "--quick", "--skip-column-names", "--default-character-set=utf8mb4"]
        execute = f"--execute={'; '.join(statements)}"
        return [self.client, "--no-defaults", *login, *output_form, "--local-infile", execute, self.database]

    def create(self, table: Table) -> None:
        self.query(create_table(table, [kind.mariadb for kind in table.columns.values()]))

    @staticmethod
    def select_list_for_load(table: Table) -> str:
        """What PostgreSQL has to print for `load_data`."""
        return table.select_list(
            {BOOLEAN: "{0}::integer", INSTANT: "{0} AT TIME ZONE 'UTC'", BYTES: "encode({0}, 'hex')"}
        )

    def load_data(self, table: Table, path: Path = Path("/dev/stdin")) -> Command:
        statement = f"LOAD DATA LOCAL INFILE {literal(path)} INTO TABLE {table.name} CHARACTER SET utf8mb4"
        if decoded := ", ".join(f"{name} = unhex(@{name})" for name in table.columns_of(BYTES)):
            statement += f" ({table.select_list({BYTES: '@{0}'})}) SET {decoded}"
        return self.command(statement)

    def rows(self, table: Table) -> Rows:
        select_list = table.select_list({INSTANT: "concat({0}, '+00')", BYTES: r"concat('\\x', hex({0}))"})
        return Rows(self.command(f"SELECT {select_list} FROM {table.name}"), "FORMAT text, NULL 'NULL'")

    def keys(self, table: Table) -> str:
        return self.query(
            "SELECT index_name, non_unique, column_name FROM information_schema.statistics"
            f" WHERE table_schema = database() AND table_name = '{table.name}' ORDER BY index_name, seq_in_index"
        )

    def fingerprint(self, table: Table) -> str:
        cells = ", ".join(f"ifnull(cast({name} AS binary), 'NULL')" for name in table.columns)
        return self.query(f"SELECT count(*), sum(crc32(concat_ws('|', {cells}))) FROM {table.name}")


@dataclass(frozen=True)
class OceanBase(MariaDb):
    def command(self, *statements: str) -> Command:
        # It would end a statement after 10 seconds.
        return super().command("SET ob_query_timeout = 3600000000", *statements)


@dataclass(frozen=True)
class Files(Store):
    """A folder with one file for each table."""

    folder: Path

    @abstractmethod
    def path(self, table: Table) -> Path: ...

    def _parts(self, table: Table) -> list[Path]:
        """The file, and any journal beside it."""
        return sorted(self.folder.glob(f"{self.path(table).name}*"))

    def drop(self, table: Table) -> None:
        for path in self._parts(table):
            path.unlink()

    def fingerprint(self, table: Table) -> str:
        digests = []
        for path in self._parts(table):
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha1").hexdigest())
        return " ".join(digests)


@dataclass(frozen=True)
class Sqlite(Files):
    client: str

    def path(self, table: Table) -> Path:
        return self.folder / f"{table.name}.db"

    def command(self, table: Table, *statements: str) -> Command:
        return [self.client, "-init", "/dev/null", "-batch", "-bail", "-csv", str(self.path(table)), *statements]

    def endpoint(self, table: Table) -> str:
        return f"sqlite:{self.path(table)}"

    def create(self, table: Table) -> None:
        output(self.command(table, create_table(table, [kind.sqlite for kind in table.columns.values()])))

    def rows(self, table: Table) -> Rows:
        # The shell prints 15 digits of a float, and bytes as they are.
        forms = {DOUBLE: "printf('%!.20e', {0})", BYTES: r"'\x' || hex({0})"}
        select_list = table.select_list({kind: f"iif({{0}} IS NULL, NULL, {form})" for kind, form in forms.items()})
        return Rows(self.command(table, f"SELECT {select_list} FROM {table.name}"), "FORMAT csv")

    def keys(self, table: Table) -> str:
        return output(self.command(table, f"SELECT name, pk FROM pragma_table_info('{table.name}') WHERE pk"))


@dataclass(frozen=True)
class Export(Files):
    """A file of rows, which has no keys."""

    def path(self, table: Table) -> Path:
        return self.folder / f"{table.name}.{type(self).__name__.lower()}"

    def endpoint(self, table: Table) -> str:
        return str(self.path(table))

    def create(self, table: Table) -> None:
        """The tool that writes the file makes it."""

    def keys(self, table: Table) -> str:
        return ""


class Csv(Export):
    OPTIONS = "FORMAT csv, HEADER"

    def rows(self, table: Table) -> Rows:
        return Rows(["cat", str(self.path(table))], self.OPTIONS)


class Jsonl(Export):
    # Characters that JSON never holds bare, so that a line is one field as it stands.
    OPTIONS = r"FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02'"

    def rows(self, table: Table) -> Rows:
        return Rows(["cat", str(self.path(table))], self.OPTIONS)


class Columnar(Export):
    def rows(self, table: Table) -> Rows:
        return Rows(with_pyarrow(self.path(table)), "FORMAT csv")


class Parquet(Columnar):
    pass


class Orc(Columnar):
    pass
