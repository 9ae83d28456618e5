"""Makes a server seem far away: a loopback proxy that holds all bytes back for a while, without limiting their rate."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from urllib.parse import SplitResult


def start(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def relay(source: socket.socket, sink: socket.socket, delay_seconds: float) -> None:
    on_the_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def deliver() -> None:
        with contextlib.suppress(OSError):
            while (item := on_the_way.get())[1]:
                time.sleep(max(0, item[0] - time.monotonic()))
                sink.sendall(item[1])
            sink.shutdown(socket.SHUT_WR)

    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    delivery = start(deliver)
    with contextlib.suppress(OSError):
        while chunk := source.recv(1 << 18):
            on_the_way.put((time.monotonic() + delay_seconds, chunk))
    on_the_way.put((0, b""))
    delivery.join()


@contextlib.contextmanager
def delayed(url: SplitResult, delay_seconds: float) -> Iterator[SplitResult]:
    """A URL for the same database, with the delay added in each direction."""

    def serve(client: socket.socket) -> None:
        with client, socket.create_connection((url.hostname, url.port or 0)) as server:
            answers = start(relay, server, client, delay_seconds)
            relay(client, server, delay_seconds)
            answers.join()

    def accept(listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                start(serve, listener.accept()[0])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        start(accept, listener)
        try:
            yield url._replace(netloc=f"{url.username}:{url.password}@127.0.0.1:{listener.getsockname()[1]}")
        finally:
            listener.shutdown(socket.SHUT_RDWR)
