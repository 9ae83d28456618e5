"""A stream that keeps up: its delay, its idle CPU time, and its memory through one huge transaction."""

import os
import subprocess
import time
from pathlib import Path

from process import Command, Failure, environment, output, say, together
from report import verdict
from stores import Postgres, Server

from .rig import Rig, fresh, title
from .workloads import series

RATE, WRITERS, SECONDS = 2000, 8, 10
DELAY_LIMIT_MS, MEMORY_LIMIT_MIB, IDLE_CPU_SHARE = 50, 256, 0.005
EACH = RATE * SECONDS // WRITERS


def writer(source: Server, number: int) -> Command:
    """Commits single rows at its share of the rate, each with the time just before its commit."""
    if isinstance(source, Postgres):
        clock = "extract(epoch FROM clock_timestamp())"
        return source.command(
            f"DO $$ DECLARE start numeric := {clock}; BEGIN FOR g IN 1..{EACH} LOOP"
            f" PERFORM pg_sleep(start + g * {WRITERS / RATE} - {clock});"
            f" INSERT INTO beats VALUES ({number}, g, {clock}); COMMIT; END LOOP; END $$"
        )
    clock = "unix_timestamp(sysdate(6))"
    return source.command(
        f"SET @start = {clock};\nDELIMITER //\nFOR g IN 1..{EACH} DO"
        f" DO sleep(greatest(0, @start + g * {WRITERS / RATE} - {clock}));"
        f" INSERT INTO beats VALUES ({number}, g, {clock}); END FOR//"
    )


def watcher(sink: Postgres) -> Command:
    """Looks every millisecond, and notes when each row was first seen."""
    return sink.command(
        "CREATE UNLOGGED TABLE seen (writer int, id int, at numeric)",
        f"DO $$ DECLARE last int[] := array_fill(0, ARRAY[{WRITERS}]); newest int; BEGIN"
        f" WHILE {EACH} > ANY (last) LOOP FOR w IN 1..{WRITERS} LOOP"
        " newest := (SELECT id FROM beats WHERE writer = w ORDER BY id DESC LIMIT 1);"
        " IF newest > last[w] THEN INSERT INTO seen"
        " SELECT w, g, extract(epoch FROM clock_timestamp()) FROM generate_series(last[w] + 1, newest) g;"
        " last[w] := newest; END IF; END LOOP; PERFORM pg_sleep(0.001); END LOOP; END $$",
    )


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def delay_and_idle(rig: Rig, source: Server, sink: Postgres) -> list[list[str]]:
    source.query("CREATE TABLE beats (writer int, id int, at decimal(20, 6), PRIMARY KEY (writer, id))")
    output(rig.sync(source, sink, "--until-idle"))
    with (rig.logs / f"delay_{title(source)}.log").open("w") as log:
        stream = subprocess.Popen(rig.sync(source, sink), env=environment(), stdout=log, stderr=log)
        try:
            time.sleep(1)
            before = cpu_seconds(stream.pid)
            time.sleep(SECONDS)
            idle_share = (cpu_seconds(stream.pid) - before) / SECONDS
            writers = [writer(source, number + 1) for number in range(WRITERS)]
            rig.measure(together([watcher(sink), *writers]), f"writers {title(source)}")
        finally:
            stream.terminate()
            stream.wait()
    figures = sink.query(
        "SELECT count(*) / (max(beats.at) - min(beats.at)),"
        " percentile_cont(0.5) WITHIN GROUP (ORDER BY seen.at - beats.at) * 1000,"
        " percentile_cont(0.99) WITHIN GROUP (ORDER BY seen.at - beats.at) * 1000"
        " FROM beats JOIN seen USING (writer, id)"
    )
    rate, median, high = map(float, figures.split("|"))
    is_met = high < DELAY_LIMIT_MS and rate > RATE * 0.98
    return [
        [
            "Delay from commit to visible",
            f"{high:.1f} ms at the 99th percentile, {median:.1f} ms median, at {rate:,.0f} transactions a second",
            verdict(f"{DELAY_LIMIT_MS} ms at {RATE:,}", is_met),
        ],
        [
            "CPU time when idle",
            f"{idle_share:.1%} of a core",
            verdict(f"{IDLE_CPU_SHARE:.1%}", idle_share <= IDLE_CPU_SHARE),
        ],
    ]


def huge_transaction(rig: Rig, source: Server, sink: Postgres, row_count: int) -> list[str]:
    source.query("CREATE TABLE huge (id bigint PRIMARY KEY, note varchar(30))")
    output(rig.sync(source, sink, "--until-idle"))
    source.query(f"INSERT INTO huge SELECT g, concat('row number ', g) FROM {series(source, 1, row_count)}")
    usage = rig.measure(rig.sync(source, sink, "--until-idle"), f"huge {title(source)}")
    check = "SELECT concat(count(*), ' ', sum(id), ' ', sum(length(note))) FROM huge"
    if sink.query(check) != source.query(check):
        raise Failure("the huge transaction did not arrive whole")
    return [
        f"One transaction of {row_count:,} rows",
        f"{usage.rss_mib:.0f} MiB, in {usage.wall_seconds:.1f} s",
        verdict(f"{MEMORY_LIMIT_MIB} MiB", usage.rss_mib <= MEMORY_LIMIT_MIB),
    ]


def rows(rig: Rig, scale: float) -> list[list[str]]:
    table = []
    for server in (rig.source.postgres, rig.source.mariadb):
        source, sink = fresh(server, "steady"), fresh(rig.sink.postgres, "steady")
        measures = [*delay_and_idle(rig, source, sink), huge_transaction(rig, source, sink, round(10_000_000 * scale))]
        rig.reset(source, sink)
        for measure, *rest in measures:
            table.append([measure, f"{title(source)} → PostgreSQL", *rest])
            say(" | ".join(table[-1]))
    return table
