"""Times one case of the matrix, and the floors of its two ends."""

import contextlib
import statistics
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from broker import Broker
from bucket import Bucket
from data import Data
from lab import Lab
from mongo import MongoDb
from process import Command, measure, output
from programs import Programs
from proxy import delayed
from server import Client, run_to_its_end
from stages import TableStage
from stores import Csv, Export, MariaDb, Postgres, Server, Sqlite, Store
from tools import Job, Start, rowferry, rowferry_with_replicadb_flags, source_alone

from .cases import DELAY_SECONDS, Case
from .floors import ABSENT, CHANGED, IN_USE, sink_floor

# A slower run is not repeated, unless rounds are asked for.
QUICK_SECONDS = 0.25


@dataclass(frozen=True)
class Figures:
    case: Case
    seconds: float
    source_seconds: float
    sink_seconds: float

    @property
    def floor(self) -> float:
        """Zero between two files."""
        return max(self.source_seconds, self.sink_seconds)


def connector_type(store: Store) -> str:
    return {Postgres: "postgres", MariaDb: "mariadb", Sqlite: "sqlite", MongoDb: "mongodb"}.get(type(store), "file")


def has_own_ids(job: Job) -> bool:
    """Whether the source's documents have an `_id` that the sink is not to get."""
    return isinstance(job.source, MongoDb) and not isinstance(job.sink, MongoDb)


@dataclass
class Timer:
    lab: Lab
    programs: Programs
    data: Data
    address: str
    """The managed server's."""
    broker: Broker
    rounds: int | None
    floors: dict[tuple[object, ...], float] = field(default_factory=dict)

    def figures(self, case: Case) -> Figures:
        source = self.lab.store(self.lab.source, case.source)
        sink = self.broker if case.sink == "kafka" else self.lab.store(self.lab.sink, case.sink)
        self.data.provide(case.table, source, sink)
        near = Job(case.table, source, sink, self.programs, self.data, self.lab.files / "scratch")
        with contextlib.ExitStack() as proxies:

            def reach(store: Store) -> Store:
                if not (case.is_far and isinstance(store, Server | MongoDb | Bucket)):
                    return store
                url = proxies.enter_context(delayed(store.url, DELAY_SECONDS))
                is_mongodb = isinstance(store, MongoDb)
                return replace(
                    store, url=url._replace(query=f"{url.query}&directConnection=true") if is_mongodb else url
                )

            job, stage = replace(near, source=reach(source), sink=reach(sink)), TableStage(near)
            # MongoDB's tools merge far more slowly than they load, so its floor is a plain load's in every mode.
            mode = case.way if case.way in IN_USE and not isinstance(sink, MongoDb) else ""
            floors = [
                self._floor(case, ("source", case.source), source_alone(job), lambda: None),
                self._floor(case, (case.sink, mode), sink_floor(job, mode), lambda: self._fill(mode, stage)),
            ]
            seconds = self._median(lambda: self._fill(case.way, stage), self._copy(case, job))
        stage.check()
        stage.clear()
        return Figures(case, seconds, *floors)

    def _median(self, prepare: Callable[[], None], work: Callable[[], float]) -> float:
        times: list[float] = []
        while len(times) < (self.rounds or (3 if sum(times[:1]) < QUICK_SECONDS else 1)):
            prepare()
            self.lab.sink.postgres.query("CHECKPOINT")
            times.append(work())
        return statistics.median(times)

    def _timed(self, name: str, command: Command) -> Callable[[], float]:
        log = self.lab.logs / f"{name.replace(' ', '_')}.log"
        return lambda: measure(command, self.programs.gnu_time, log).wall_seconds

    def _floor(self, case: Case, end: tuple[str, str], command: Command | None, prepare: Callable[[], None]) -> float:
        key = (*end, case.table.name, case.is_far)
        if command and key not in self.floors:
            self.floors[key] = self._median(prepare, self._timed(f"{case.name} floor {end[0]}", command))
        return self.floors.get(key, 0)

    def _fill(self, mode: str, stage: TableStage) -> None:
        """For a mode, nine rows in ten are there already. One of the nine is stale, if the mode would mend it."""
        stage.prepare(Start.EMPTY)
        if mode in (*IN_USE, "complete"):
            table = stage.job.table
            stale = "c2" if mode == "missing" else f"CASE WHEN {CHANGED} THEN 'stale' ELSE c2 END::varchar(20) AS c2"
            rows = f"SELECT {', '.join(table.columns).replace('c2', stale)} FROM {table.name} WHERE NOT {ABSENT}"
            output(rowferry(stage.job, options=("--query", rows, "--key=id")))

    def _copy(self, case: Case, job: Job) -> Callable[[], float]:
        if case.way == "server":
            return self._served(job)
        if case.way == "replicadb":
            command = rowferry_with_replicadb_flags(job)
            command += [f"--source-columns={','.join(job.table.columns)}"] * has_own_ids(job)
            headed = (side for side, store in (("source", job.source), ("sink", job.sink)) if isinstance(store, Csv))
            options = job.scratch_folder / "replicadb.conf"
            options.write_text(
                "".join(f"{side}.connect.parameter.format.firstRecordAsHeader=true\n" for side in headed)
            )
            return self._timed(case.name, [*command, f"--options-file={options}"])
        options_given = ("--exclude-column=_id",) * has_own_ids(job) + (f"--mode={case.way}",) * bool(case.way)
        return self._timed(case.name, rowferry(job, options=options_given))

    def _served(self, job: Job) -> Callable[[], float]:
        client = Client(self.address, "admin")
        table = {"target" if isinstance(job.source, Export) else "name": job.table.name} | (
            {"exclude-column": ["_id"]} if has_own_ids(job) else {}
        )
        definition: dict[str, object] = {"name": str(uuid.uuid4()), "type": "copy", "tables": [table]}
        for side, store in (("source", job.source), ("sink", job.sink)):
            connect = store.path(job.table).as_uri() if isinstance(store, Export) else store.endpoint(job.table)
            datasource = {"connectorType": connector_type(store), "security": {"connect": connect}}
            definition[f"{side}DatasourceId"] = client.create("/datasources", datasource | {"name": str(uuid.uuid4())})
        created = client.create("/jobs", definition)

        def work() -> float:
            started = time.perf_counter()
            run_to_its_end(client, created)
            return time.perf_counter() - started

        return work
