"""librdkafka's mock broker, which keeps only the last few megabytes of a partition and writes nothing to disk."""

import contextlib
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from process import Command, Failure, output
from programs import ROOT, conda_programs
from stores import Rows, Store
from tables import Table

# The mock makes a topic with this many partitions when it is first asked for.
PARTITIONS = 4


class Broker(Store):
    def __init__(self, programs: Path, address: str) -> None:
        self._kcat, self.address = [str(programs / "kcat"), "-b", address], address
        self._count_before = 0

    def message_count(self) -> int:
        """Of all that it has ever been sent."""
        topics = json.loads(output([*self._kcat, "-L", "-J"]))["topics"]
        ends = [f"-t{topic['topic']}:{partition}:-1" for topic in topics for partition in range(PARTITIONS)]
        return sum(int(line.split()[-1]) for line in output([*self._kcat, "-Q", *ends]).splitlines()) if ends else 0

    def produce(self, table: Table, lines: Path) -> Command:
        """Compressed and acknowledged as Rowferry's messages are."""
        return [*self._kcat, "-P", "-t", table.name, "-z", "lz4", "-X", "acks=all", "-l", str(lines)]

    def endpoint(self, table: Table) -> str:
        return f"kafka://{self.address}?topic.create=broker"

    def create(self, table: Table) -> None:
        self._count_before = self.message_count()

    def drop(self, table: Table) -> None:
        """The mock cannot."""

    def rows(self, table: Table) -> Rows:
        raise Failure(f"the broker has had {self.fingerprint(table)} messages")

    def keys(self, table: Table) -> str:
        return ""

    def fingerprint(self, table: Table) -> str:
        """Just the number of new messages."""
        return str(self.message_count() - self._count_before)


@contextlib.contextmanager
def open_broker() -> Iterator[Broker]:
    programs = conda_programs("kafka", "kafkacat", "fastavro")
    command = [programs / "python", ROOT / "crates/testkit/src/kafka/brokers.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        yield Broker(programs, process.stdout.readline().strip())
