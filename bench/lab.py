"""The servers and folders of a benchmark run."""

import contextlib
import secrets
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from bucket import Bucket
from mongo import MongoDb
from process import Failure, environment, output, say, shell
from programs import ROOT, conda_programs
from stores import Csv, Jsonl, MariaDb, OceanBase, Orc, Parquet, Postgres, Sqlite, Store

SERVERS_SCRIPT = str(ROOT / "scripts/servers")
CLUSTER_KEY = secrets.token_hex(32)


@dataclass(frozen=True)
class Side:
    """One store of each kind."""

    postgres: Postgres
    mariadb: MariaDb
    sqlite: Sqlite
    csv: Csv

    def store(self, name: str) -> Store:
        stores: dict[str, Store] = {
            "pg": self.postgres,
            "pg-indexed": self.postgres.with_indexes(),
            "mariadb": self.mariadb,
            "sqlite": self.sqlite,
            "csv": self.csv,
            "jsonl": Jsonl(self.csv.folder),
            "parquet": Parquet(self.csv.folder),
            "orc": Orc(self.csv.folder),
        }
        return stores[name]


class Lab:
    """Sources and sinks are two databases of each server, and two folders. A third is for checks."""

    def __init__(self, folder: Path) -> None:
        self.servers = folder / "servers"
        self.files = folder / "bench-files"
        self.logs = self.files / "logs"
        started = self.servers / "env"
        is_new = not started.exists()
        if is_new:
            shutil.rmtree(self.files, ignore_errors=True)
            if subprocess.run([SERVERS_SCRIPT, "start", self.servers, "--benchmark", "postgres", "mariadb"]).returncode:
                raise Failure("the servers did not start")
        self._settings = self._read_settings()
        self.source, self.sink, self.scratch = (self._side(name) for name in ("source", "sink", "scratch"))
        if is_new:
            for name in ("source", "sink", "scratch"):
                (self.files / name).mkdir(parents=True)
                self._side("rowferry").postgres.query(f"CREATE DATABASE {name}")
                self._side("rowferry").mariadb.query(f"CREATE DATABASE {name}")
            self.logs.mkdir()

    def _read_settings(self) -> dict[str, str]:
        settings = output([*shell('source "$0"; env --null'), str(self.servers / "env")])
        return dict(setting.split("=", 1) for setting in settings.split("\0") if setting)

    def _late_server(self, name: str) -> tuple[str, SplitResult]:
        """Its client and its URL. It starts on first use, so that it takes nothing from the routes that run before."""
        variable = f"ROWFERRY_TEST_{name.upper()}"
        if variable not in self._settings:
            output([SERVERS_SCRIPT, "start", str(self.servers), "--benchmark", name])
            self._settings = self._read_settings()
        return self._settings[f"{variable}_CLIENT"], urlsplit(self._settings[variable])

    def mongodb(self, database: str) -> MongoDb:
        client, url = self._late_server("mongodb")
        url = url._replace(path=f"/{database}", query="authSource=admin")
        return MongoDb(client, conda_programs("mongo-tools"), url)

    def store(self, side: Side, name: str) -> Store:
        match name:
            case "mongodb":
                return self.mongodb(side.postgres.database)
            case "oceanbase":
                return OceanBase(*self._late_server(name))
            case "s3":
                client, url = self._late_server("minio")
                return Bucket(client, url._replace(path=""), side.postgres.database, self.files / "scratch")
        return side.store(name)

    @contextlib.contextmanager
    def worker(self, rowferry: str) -> Iterator[tuple[str, ...]]:
        """Runs Temporal and one worker for as long as they are needed, and gives the options that lead to them."""
        with tempfile.TemporaryDirectory() as folder, (self.logs / "worker.log").open("w") as log:
            output([SERVERS_SCRIPT, "start", folder, "--benchmark", "temporal"])
            try:
                pool = ("--temporal", output([*shell('source "$0/env"; echo "$ROWFERRY_TEST_TEMPORAL"'), folder]))
                variables = environment() | {"ROWFERRY_CLUSTER_KEY": CLUSTER_KEY}
                with subprocess.Popen([rowferry, "worker", *pool], env=variables, stderr=log) as worker:
                    try:
                        yield pool
                    finally:
                        worker.kill()
            finally:
                output([SERVERS_SCRIPT, "stop", folder])

    def _side(self, name: str) -> Side:
        def setting(key: str) -> str:
            return self._settings[f"ROWFERRY_TEST_{key}"]

        return Side(
            Postgres(setting("POSTGRES_CLIENT"), urlsplit(setting("POSTGRES"))._replace(path=f"/{name}")),
            MariaDb(setting("MARIADB_CLIENT"), urlsplit(setting("MARIADB"))._replace(path=f"/{name}")),
            Sqlite(self.files / name, setting("SQLITE_CLIENT")),
            Csv(self.files / name),
        )


@contextlib.contextmanager
def open_lab(keep: Path | None) -> Iterator[Lab]:
    """A lab that is removed afterwards, or one in `keep` that is left running and found again."""
    folder = keep.resolve() if keep else Path(tempfile.mkdtemp(prefix="rowferry-bench-"))
    stop = [SERVERS_SCRIPT, "stop", str(folder / "servers")]
    try:
        if not keep:
            # Under root, PostgreSQL runs as another user, who has to pass through.
            folder.chmod(0o711)
        yield Lab(folder)
    finally:
        if keep:
            files = folder / "bench-files"
            say(f"Each case's command and output are in {files / 'logs'}. To stop the servers and free the space:")
            say(f"  {shlex.join(stop)} && {shlex.join(['rm', '-r', str(files)])}")
        else:
            output(stop)
            shutil.rmtree(folder)
