"""The managed server: what it adds to a run, its start, its idle memory, and its lists over a long history."""

import contextlib
import http.client
import json
import re
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab import open_lab
from process import Failure, environment, output
from programs import Programs
from report import machine, markdown_table, verdict
from stores import Postgres

NAME = "server"
ROWS, JOBS, RUNS, REQUESTS = 3_000_000, 1000, 100_000, 300
LOGIN = {"username": "admin", "password": "benchmark"}
LISTS = ("/jobs", "/jobs?search=99", "/runs", "/runs?status=FAILED", "/runs?page=100", "/schedules", "/datasources")


class Client:
    def __init__(self, address: str, username: str) -> None:
        self.connection = http.client.HTTPConnection(address)
        self.headers = {"Cookie": "XSRF-TOKEN=bench", "X-XSRF-TOKEN": "bench"}
        self.call("POST", "/auth/login", LOGIN | {"username": username})

    def call(self, method: str, path: str, body: object = None) -> Any:
        headers = self.headers | {"Idempotency-Key": str(uuid.uuid4())}
        self.connection.request(method, f"/api/v1{path}", json.dumps(body) if body else None, headers)
        reply = self.connection.getresponse()
        text = reply.read()
        if reply.status >= http.HTTPStatus.BAD_REQUEST:
            raise Failure(f"{method} {path}: {text.decode()}")
        if cookie := reply.headers["set-cookie"]:
            self.headers["Cookie"] += f"; {cookie.split(';')[0]}"
        return json.loads(text)

    def create(self, path: str, body: object) -> str:
        return str(self.call("POST", path, body)["id"])


@contextlib.contextmanager
def serving(rowferry: str, home: Path, *options: str) -> Iterator[tuple[str, int]]:
    """Its address and its process, once it answers."""
    login = {f"REPLICADB_BOOTSTRAP_ADMIN_{name.upper()}": value for name, value in LOGIN.items()}
    command = [rowferry, "serve", "start", "local", "--port=0", f"--home={home}", *options]
    with subprocess.Popen(command, env=environment() | login, stderr=subprocess.PIPE, text=True) as server:
        drain = threading.Thread(target=list, args=[server.stderr], daemon=True)
        try:
            line = server.stderr.readline() if server.stderr else ""
            if not (address := line.partition("listening on http://")[2].strip()):
                raise Failure(f"the server did not start: {line}")
            # A full pipe would stop the server.
            drain.start()
            with contextlib.closing(http.client.HTTPConnection(address)) as connection:
                connection.request("GET", "/actuator/health")
                connection.getresponse().read()
            yield address, server.pid
        finally:
            server.terminate()
            if drain.is_alive():
                drain.join()


def resident_mib(process: int) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


def run_to_its_end(client: Client, job: str) -> None:
    run = client.call("POST", f"/jobs/{job}/runs")
    while not run["finishedAt"]:
        time.sleep(0.005)
        run = client.call("GET", f"/runs/{run['id']}")
    if run["status"] != "SUCCEEDED":
        raise Failure(f"the run failed: {run['errorMessage']}")


def overhead(rowferry: str, address: str, job: str, ends: tuple[Postgres, Postgres], rounds: int) -> list[str]:
    source, sink = ends
    checksum = "SELECT count(*), sum(hashtext(t::text)) FROM served t"
    expected, direct, served = source.query(checksum), list[float](), list[float]()
    for _ in range(rounds):
        for seconds in (direct, served):
            sink.query("DROP TABLE IF EXISTS served", "CHECKPOINT")
            client, started = Client(address, "admin"), time.perf_counter()
            if seconds is served:
                run_to_its_end(client, job)
            else:
                output([rowferry, "copy", source.url.geturl(), sink.url.geturl(), "--table=served"])
            seconds.append(time.perf_counter() - started)
            if sink.query(checksum) != expected:
                raise Failure("the copy differs from its source")
    alone, through = statistics.median(direct), statistics.median(served)
    return [
        "A run, from its request to its result, PostgreSQL → PostgreSQL",
        f"{through:.2f} s; {alone:.2f} s on the command line",
        verdict("within 5%", through <= alone * 1.05),
    ]


def add_history(home: Path, jobs: list[str], count: int) -> None:
    """Written straight into the store, a minute apart, since so many real runs would take hours."""
    now = int(time.time() * 1e6)
    rows = (
        (
            str(uuid.uuid4()),
            jobs[number % len(jobs)],
            "SUCCEEDED" if number % 17 else "FAILED",
            now - number * 60 * 10**6,
        )
        for number in reversed(range(count))
    )
    with contextlib.closing(sqlite3.connect(home / "state.db")) as store, store:
        store.executemany(
            "INSERT INTO runs (id, job_id, action, status, attempt, is_stream, is_beside_stream, resumes, created_at,"
            " available_at, started_at, finished_at) VALUES (?1, ?2, 'run', ?3, 1, 0, 0, 0, ?4, ?4, ?4, ?4)",
            rows,
        )
        store.execute("UPDATE jobs SET last_run_id = (SELECT id FROM runs WHERE job_id = jobs.id LIMIT 1)")


def slowest_list(client: Client, who: str, paths: list[str], count: int) -> list[str]:
    def percentile(path: str) -> float:
        millis = []
        for _ in range(count):
            started = time.perf_counter()
            client.call("GET", path)
            millis.append((time.perf_counter() - started) * 1e3)
        return statistics.quantiles(millis, n=100, method="inclusive")[98]

    worst, path = max((percentile(path), path) for path in paths)
    return [
        f"The slowest list at the 99th percentile, {who}",
        f"{worst:.0f} ms, `{path}`",
        verdict("under 50 ms", worst < 50),
    ]


def run(programs: Programs, keep: Path | None, scale: float, rounds: int | None) -> str:
    job_count, run_count, request_count = (max(2, int(count * scale)) for count in (JOBS, RUNS, REQUESTS))
    with open_lab(keep) as lab, tempfile.TemporaryDirectory(dir=lab.files) as folder:
        home, source, sink = Path(folder), lab.source.postgres, lab.sink.postgres
        source.query(
            "DROP TABLE IF EXISTS served",
            "CREATE TABLE served (id int PRIMARY KEY, amount numeric(12,2), label text)",
            f"INSERT INTO served SELECT n, n * 0.37, md5(n::text) FROM generate_series(1, {int(ROWS * scale)}) n",
            "VACUUM ANALYZE served",
        )
        with serving(programs.rowferry, home) as (address, _):
            admin = Client(address, "admin")
            job: dict[str, object] = {"type": "copy", "tables": [{"name": "served"}]}
            for side, end in (("source", source), ("sink", sink)):
                datasource = {"name": side, "connectorType": "postgres", "security": {"connect": end.url.geturl()}}
                job[f"{side}DatasourceId"] = admin.create("/datasources", datasource)
            viewer = admin.create("/users", LOGIN | {"username": "viewer", "role": "VIEWER"})
            jobs = [admin.create("/jobs", job | {"name": f"job {number}"}) for number in range(job_count)]
            for each in jobs:
                admin.call("PUT", f"/jobs/{each}/permissions/{viewer}", {"permissions": ["VIEW"]})
                admin.call("PUT", f"/jobs/{each}/schedule", {"cronExpression": "0 0 2 1 1 ? 2100-2199"})
            rows = [overhead(programs.rowferry, address, jobs[0], (source, sink), rounds or 5)]
        for end in (source, sink):
            end.query("DROP TABLE served")
        add_history(home, jobs, run_count)

        started = time.perf_counter()
        with serving(programs.rowferry, home) as (address, process):
            seconds = time.perf_counter() - started
            rows.append(["From its start to its first answer", f"{seconds:.2f} s", verdict("under 1 s", seconds < 1)])
            paths = [*LISTS, f"/jobs/{jobs[-1]}/runs"]
            for name, who in (("admin", "for an administrator"), ("viewer", "with a grant on every job")):
                rows.append(slowest_list(Client(address, name), who, paths, request_count))
            mib = resident_mib(process)
            rows.append(["Memory when idle, after those requests", f"{mib:.0f} MiB", verdict("under 50 MiB", mib < 50)])
    conditions = f"{machine()}\nThe state is in SQLite, with {job_count:,} pipelines and {run_count:,} runs."
    return f"{conditions}\n\n{markdown_table(['Measure', 'Result', 'Target'], rows, range(0))}"
