"""MongoDB as a store, and the commands of its own tools."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult

from process import Command, output, pipe
from stores import Postgres, Rows, Store
from tables import BIGINT, DATE, INTEGER, Table, Type


def import_type(kind: Type) -> str:
    """What `mongoimport` is told, so that it stores the types that Rowferry does."""
    if kind.postgres.startswith("decimal"):
        return "decimal()"
    return {BIGINT: "int64()", INTEGER: "int32()", DATE: "date(2006-01-02)"}.get(kind, "string()")


@dataclass(frozen=True)
class MongoDb(Store):
    python: str
    """One that has pymongo."""
    tools: Path
    url: SplitResult

    @property
    def database(self) -> str:
        return self.url.path.lstrip("/")

    def evaluate(self, expression: str) -> str:
        script = f"import sys, pymongo; db = pymongo.MongoClient(sys.argv[1]).get_database(); print({expression})"
        return output([self.python, "-I", "-c", script, self.url.geturl()])

    def _tool(self, name: str, *options: str) -> Command:
        return [str(self.tools / name), f"--uri={self.url._replace(path='/').geturl()}", "--quiet", *options]

    def _tool_for(self, name: str, table: Table, *options: str) -> Command:
        return self._tool(name, f"--db={self.database}", f"--collection={table.name}", *options)

    def endpoint(self, table: Table) -> str:
        return self.url.geturl()

    def create(self, table: Table) -> None:
        self.evaluate(f"db.create_collection({table.name!r})")

    def drop(self, table: Table) -> None:
        self.evaluate(f"db.drop_collection({table.name!r}), db.client.admin.command('fsync')")

    def rows(self, table: Table) -> Rows:
        export = self._tool_for("mongoexport", table, "--type=csv", f"--fields={','.join(table.columns)}")
        return Rows(export, "FORMAT csv, HEADER")

    def keys(self, table: Table) -> str:
        return self.evaluate(f"sorted(db[{table.name!r}].index_information())")

    def fingerprint(self, table: Table) -> str:
        return self.evaluate(f"db.command('dbHash', collections=[{table.name!r}])['md5']")

    def import_from(self, table: Table, source: Postgres) -> Command:
        fields = ",".join(f"{name}.{import_type(kind)}" for name, kind in table.columns.items())
        options = ["--type=csv", "--columnsHaveTypes", "--ignoreBlanks", f"--fields={fields}"]
        load = self._tool_for("mongoimport", table, *options)
        # It trims the blanks in front of a field that has no quotes.
        return pipe(source.copy_out(table, "FORMAT csv, FORCE_QUOTE *"), load)

    def dump(self, table: Table) -> Command:
        return self._tool_for("mongodump", table, "--archive")

    def restore(self, archive: Command) -> Command:
        names = ["--nsFrom=source.*", f"--nsTo={self.database}.*"]
        return pipe(archive, self._tool("mongorestore", "--archive", *names))
