"""Two sets of servers, since a replica cannot be its source's own server."""

import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from lab import SERVERS_SCRIPT
from process import Command, Failure, Usage, measure, output, shell
from programs import Programs
from report import machine, version_in
from stores import MariaDb, Postgres, Server

S = TypeVar("S", bound=Server)
# That table only tells when the native subscription has caught up.
SELECTION = "--exclude=ends"


@dataclass(frozen=True)
class Servers:
    postgres: Postgres
    mariadb: MariaDb


@dataclass(frozen=True)
class Rig:
    programs: Programs
    source: Servers
    sink: Servers
    logs: Path

    def sync(self, source: Server, sink: Server, *options: str) -> Command:
        return [self.programs.rowferry, "sync", source.url.geturl(), sink.url.geturl(), SELECTION, *options]

    def reset(self, source: Server, sink: Server) -> None:
        output([self.programs.rowferry, "reset", source.url.geturl(), sink.url.geturl(), SELECTION])

    def measure(self, command: Command, case: str) -> Usage:
        for servers in (self.source, self.sink):
            servers.postgres.query("CHECKPOINT")
        return measure(command, self.programs.gnu_time, self.logs / f"{case.replace(' ', '_')}.log")

    def conditions(self) -> str:
        postgres, mariadb = (
            self.source.postgres.query("SHOW server_version"),
            self.source.mariadb.query("SELECT version()"),
        )
        return f"{machine()}\nVersions: PostgreSQL {version_in(postgres)}, MariaDB {version_in(mariadb)}."


def title(server: Server) -> str:
    return "PostgreSQL" if isinstance(server, Postgres) else "MariaDB"


def fresh(server: S, name: str) -> S:
    database = server.beside(name)
    database.renew_database()
    return database


def start(folder: Path, *options: str) -> Servers:
    if subprocess.run([SERVERS_SCRIPT, "start", folder, "--benchmark", *options, "postgres", "mariadb"]).returncode:
        raise Failure("the servers did not start")
    listed = output([*shell('source "$0"; env --null'), str(folder / "env")])
    settings = dict(setting.split("=", 1) for setting in listed.split("\0") if setting)
    postgres, mariadb = (
        (settings[f"ROWFERRY_TEST_{name}_CLIENT"], urlsplit(settings[f"ROWFERRY_TEST_{name}"]))
        for name in ("POSTGRES", "MARIADB")
    )
    return Servers(Postgres(*postgres), MariaDb(*mariadb))


@contextlib.contextmanager
def open_rig(programs: Programs, keep: Path | None) -> Iterator[Rig]:
    """Only the logs are kept, if anything is."""
    folder = Path(tempfile.mkdtemp(prefix="rowferry-bench-"))
    folder.chmod(0o711)
    logs = (keep or folder) / "stream-logs"
    logs.mkdir(parents=True, exist_ok=True)
    try:
        yield Rig(programs, start(folder / "source", "--binlog"), start(folder / "sink"), logs)
    finally:
        for side in ("source", "sink"):
            output([SERVERS_SCRIPT, "stop", str(folder / side)])
        shutil.rmtree(folder)
