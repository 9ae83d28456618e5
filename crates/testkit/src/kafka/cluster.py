"""One test's Kafka: mock brokers and a schema registry. Each line of input calls a method, in JSON."""

import json
import ssl
import sys
from typing import Any

import judge
from brokers import Brokers
from front import Front
from registry import Registry

USUAL_PARTITIONS = 4
TOPIC_EXISTS, TOO_MANY_REPLICAS = 36, 38


class Cluster:
    def __init__(self, tls_folder: str | None, login: str | None, broker_count: int) -> None:
        self._registry = Registry(login)
        self._options, tls = [], None
        if tls_folder:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            tls.load_cert_chain(f"{tls_folder}/server.crt", f"{tls_folder}/server.key")
            self._options = [
                "-X",
                f"ssl.ca.location={tls_folder}/ca.crt",
                "-X",
                "security.protocol=ssl",
            ]
        if login:
            user, password = login.split(":")
            self._options += [
                "-X",
                f"security.protocol=sasl_{'ssl' if tls else 'plaintext'}",
            ]
            self._options += [
                "-X",
                "sasl.mechanism=PLAIN",
                "-X",
                f"sasl.username={user}",
            ]
            self._options += ["-X", f"sasl.password={password}"]
        self._tls, self._login, self._broker_count = tls, login, broker_count
        self.wipe()

    def wipe(self) -> None:
        """Goes on with new brokers, which have the same cluster's name and no topics."""
        self._brokers = Brokers(self._broker_count)
        self._topics: dict[str, dict[str, Any]] = {}
        self._addresses: list[str] = []
        for number, address in enumerate(self._brokers.addresses.split(","), 1):
            front = Front(
                int(address.split(":")[1]),
                self._tls,
                self._login,
                self.create,
                lambda name: self._topics[name]["config"],
            )
            port = front.start()
            self._brokers.call("broker_set_host_port", number, "127.0.0.1", port)
            self._addresses.append(f"127.0.0.1:{port}")

    def addresses(self) -> list[str]:
        return [",".join(self._addresses), self._registry.url]

    def create(self, name: str, partitions: int, replicas: int, config: dict[str, str]) -> int:
        if name in self._topics or replicas > self._broker_count:
            return TOPIC_EXISTS if name in self._topics else TOO_MANY_REPLICAS
        self._topics[name] = {
            "partitions": partitions,
            "replicas": replicas,
            "config": config,
        }
        self._brokers.call(
            "topic_create",
            name,
            USUAL_PARTITIONS if partitions < 0 else partitions,
            self._broker_count,
        )
        return 0

    def topics(self) -> dict[str, dict[str, Any]]:
        return self._topics

    def subjects(self) -> dict[str, list[int]]:
        return self._registry.subjects

    def freeze_schemas(self, is_frozen: bool) -> None:
        self._registry.is_frozen = is_frozen

    def mock(self, name: str, *arguments: int | str) -> None:
        self._brokers.call(name, *arguments)

    def fail_writes(self, codes: list[int]) -> None:
        self._brokers.fail_writes(codes)

    def read(self, topic: str) -> list[dict[str, Any]]:
        messages = judge.read(["-b", ",".join(self._addresses), *self._options], topic)
        for message in messages:
            message["hash"] = message["key"] and judge.java_hash(message["key"])
            for part in ("key", "value"):
                content = message[part]
                message[f"{part}_text"] = None if content is None else content.decode(errors="replace")
                is_literal = part == "key" and content is not None and content[:1] not in b"{\0"
                message[part] = None if is_literal else judge.decode(content, self._registry.schemas)
        return messages


def main() -> None:
    cluster = Cluster(*json.loads(sys.argv[1]))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(cluster, method)(*arguments)), flush=True)


if __name__ == "__main__":
    main()
