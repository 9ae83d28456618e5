"""A PostgreSQL backlog into Kafka, against the rate at which Debezium only captures it."""

import tempfile
from functools import partial

from broker import Broker, open_broker
from process import Command, Failure, output, say
from report import ABSENT, run_cells, verdict
from stores import Postgres

from . import debezium
from .backlog import SLOW_SECONDS, Entrant
from .rig import Rig, fresh
from .workloads import Bulk, SingleRows, Workload

WANTED_RATIO = 5
MOST_MIB = 256


def rowferry(rig: Rig, source: Postgres, broker: Broker, state: str) -> Entrant:
    """Sends what Debezium's peer makes: JSON with its schema, and no tombstones."""
    sink = f"kafka://{broker.address}?topic.prefix=bench&topic.create=broker&tombstones.on.delete=false"

    def command(name: str, *options: str) -> Command:
        return [rig.programs.rowferry, name, source.url.geturl(), sink, f"--state-dir={state}", *options]

    replicate = partial(command, "replicate", "--until-idle")
    output(replicate())
    return Entrant("Rowferry", source, replicate, lambda: None, lambda: output(command("reset")))


def hold(rig: Rig, workload: Workload, rounds: int | None) -> tuple[Entrant, Entrant]:
    source = fresh(rig.source.postgres, f"{workload.name}_kafka")
    workload.create(source)
    with open_broker() as broker, tempfile.TemporaryDirectory() as state:
        peer, ours, expected = debezium.capture(source), rowferry(rig, source, broker, state), 0
        for number in range(rounds or 3):
            workload.write(source, number)
            expected += debezium.change_count(source)
            is_slow = bool(peer.runs) and peer.runs[0].wall_seconds > SLOW_SECONDS and not rounds
            for entrant in (peer, ours)[int(is_slow) :][:: -1 if number % 2 else 1]:
                case = f"{workload.name} PostgreSQL Kafka {entrant.tool.split()[0]}"
                entrant.runs.append(usage := rig.measure(entrant.command(), case))
                say(f"{case:52} {usage.wall_seconds:7.3f} s {usage.cpu_seconds:7.3f} s CPU {usage.rss_mib:5.0f} MiB")
            peer.after()
            if (found := broker.message_count()) != expected:
                raise Failure(f"{workload.name}: Kafka has had {found} messages, and the source {expected} changes")
        peer.leave()
        ours.leave()
    source.drop_database()
    return peer, ours


def rows(rig: Rig, scale: float, rounds: int | None) -> list[list[str]]:
    table = []
    for workload in (SingleRows(scale), Bulk(scale)):
        peer, ours = hold(rig, workload, rounds)
        usage = ours.result.usage
        ratio = peer.result.usage.wall_seconds / usage.wall_seconds
        target = verdict(
            f"{WANTED_RATIO}x Debezium, under {MOST_MIB} MiB", ratio >= WANTED_RATIO and usage.rss_mib < MOST_MIB
        )
        for entrant, judged in ((peer, [ABSENT, ""]), (ours, [f"{ratio:.2f}x", target])):
            table.append(
                [workload.title, "PostgreSQL → Kafka (mock)", entrant.tool, *run_cells(entrant.result), *judged]
            )
    return table
