"""A mock of SQL Server and of its Browser on loopback. It prints their ports, and ends with its input.

Its arguments are a folder of its own and its settings in JSON. Every batch is written to `batches.jsonl` there.
"""

import contextlib
import io
import json
import socket
import sqlite3
import ssl
import struct
import sys
import threading
from pathlib import Path

from tds_types import Type, number, wide
from tsql_session import Result, Session
from tsql_text import Refused

FOLDER, SETTINGS = Path(sys.argv[1]), json.loads(sys.argv[2])
BATCH, REPLY, ATTENTION, BULK, PRELOGIN = 1, 4, 6, 7, 18
LOGIN_ONLY, ON, UNSUPPORTED, REQUIRED = range(4)
PACKET_BYTES = 4096
BEGUN, ENDED = b"\x08\x08transact\0", b"\x09\0\x08transact"
# The errors that take the transaction with them.
ROLLING_BACK = (1785, 50001)
LOG_LOCK = threading.Lock()


def log(name: str, entry: object) -> None:
    with LOG_LOCK, (FOLDER / f"{name}.jsonl").open("a") as file:
        print(json.dumps(entry), file=file)


def token(code: int, body: bytes) -> bytes:
    return struct.pack("<BH", code, len(body)) + body


def done(status: int, count: int | None = None) -> bytes:
    return struct.pack("<BHHQ", 0xFD, status | (0 if count is None else 0x10), 0, count or 0)


def complaint(code: int, message: str) -> bytes:
    body = struct.pack("<IBB", code, 1, 16) + wide(message[:2000], 2) + wide("mock", 1) + bytes(5)
    return token(0xAA, body) + done(2)


def result_tokens(result: Result) -> bytes:
    out = bytearray(struct.pack("<BH", 0x81, len(result.columns)) if result.columns else b"")
    for name, own in result.columns:
        out += struct.pack("<IH", 0, 8 | own.nullable) + own.info() + wide(name, 1)
    for row in result.rows:
        is_sparse, nulls = (
            row.count(None) > 1,
            sum(1 << place for place, value in enumerate(row) if value is None),
        )
        out += b"\xd2" + nulls.to_bytes((len(row) + 7) // 8, "little") if is_sparse else b"\xd1"
        for (_, own), value in zip(result.columns, row, strict=True):
            out += b"" if is_sparse and value is None else own.cell(value)
    return bytes(out)


class Connection:
    def __init__(self, plain: socket.socket) -> None:
        self.plain, self.incoming, self.outgoing = (
            plain,
            ssl.MemoryBIO(),
            ssl.MemoryBIO(),
        )
        self.tls: ssl.SSLObject | None = None
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def arrived(self, most: int) -> bytes:
        if received := self.plain.recv(most):
            return received
        raise ConnectionError

    def read(self, count: int) -> bytes:
        out = b""
        while len(out) < count:
            try:
                out += (self.tls.read if self.tls else self.arrived)(count - len(out))
            except ssl.SSLWantReadError:
                self.incoming.write(self.arrived(65536))
        return out

    def receive(self) -> tuple[int, bytes]:
        parts = []
        while True:
            kind, status, length = struct.unpack(">BBH4x", self.read(8))
            assert length == PACKET_BYTES or (status & 1 and length < PACKET_BYTES), "a packet has the wrong size"
            parts.append(self.read(length - 8))
            assert not (self.tls and self.tls.pending()), "a record holds two packets"
            if status & 1:
                return kind, b"".join(parts)

    def send(self, message: bytes, kind: int = REPLY) -> None:
        packets, size = bytearray(), PACKET_BYTES - 8
        for start in range(0, len(message), size):
            body = message[start : start + size]
            packets += struct.pack(">BBHH2x", kind, start + size >= len(message), len(body) + 8, 51) + body
        if self.tls:
            self.tls.write(packets)
        self.plain.sendall(self.outgoing.read() if self.tls else packets)

    def start_tls(self, is_strict: bool) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(f"{SETTINGS['tls']}server.crt", f"{SETTINGS['tls']}server.key")
        context.set_alpn_protocols(["tds/8.0"])
        context.maximum_version = ssl.TLSVersion.TLSv1_3 if is_strict else ssl.TLSVersion.TLSv1_2
        tls = context.wrap_bio(self.incoming, self.outgoing, server_side=True)
        while not tls.version():
            self.incoming.write(self.arrived(65536) if is_strict else self.receive()[1])
            with contextlib.suppress(ssl.SSLWantReadError):
                tls.do_handshake()
            if is_strict:
                self.plain.sendall(self.outgoing.read())
            else:
                self.send(self.outgoing.read(), PRELOGIN)
        assert not is_strict or tls.selected_alpn_protocol() == "tds/8.0"
        self.tls = tls

    def agree_on_encryption(self) -> int:
        policy = SETTINGS.get("encryption", "offered")
        if policy == "strict":
            self.start_tls(True)
        offer = self.receive()[1]
        options = {offer[at]: struct.unpack_from(">H", offer, at + 1)[0] for at in range(0, offer[2] - 1, 5)}
        agreed: int = {"offered": offer[options[1]], "required": REQUIRED}.get(policy, UNSUPPORTED)
        self.send(struct.pack(">BHHBHHB6sB", 0, 11, 6, 1, 17, 1, 0xFF, b"\x10\0\x03\xe8", agreed))
        if agreed != UNSUPPORTED:
            self.start_tls(False)
        return agreed

    def log_in(self) -> bool:
        agreed, login = self.agree_on_encryption(), self.receive()[1]
        if agreed == LOGIN_ONLY:
            self.tls = None
        places = [struct.unpack_from("<HH", login, 36 + 4 * place) for place in range(9)]
        texts = [login[start : start + 2 * length] for start, length in places]
        texts[2] = bytes(((byte ^ 0xA5) << 4 | (byte ^ 0xA5) >> 4) & 0xFF for byte in texts[2])
        user, secret, server, database = (texts[place].decode("utf-16-le") for place in (1, 2, 4, 8))
        features = io.BytesIO(login[number(io.BytesIO(texts[5]), 4) :] if login[27] & 0x10 else b"\xff")
        while (feature := number(features, 1)) != 0xFF:
            content = features.read(number(features, 4))
            user, secret = ("token", content[5:].decode("utf-16-le")) if feature == 2 else (user, secret)
        log(
            "logins",
            {"user": user, "server": server, "database": database, "is_encrypted": bool(self.tls)},
        )
        if secret != SETTINGS["password"]:
            self.send(complaint(18456, f"Login failed for user '{user}'."))
            return False
        reply = token(0xE3, b"\x07\x05" + bytes.fromhex("0904d00034") + b"\0")
        reply += token(
            0xAD,
            b"\x01\x74\0\0\x04" + wide("Microsoft SQL Server", 1) + b"\x10\0\x03\xe8",
        )
        reply += token(0xE3, b"\x04" + wide(str(PACKET_BYTES), 1) * 2)
        if port := SETTINGS.get("redirect"):
            route = struct.pack("<BH", 0, port) + wide("127.0.0.1\\node", 2)
            reply += token(0xE3, struct.pack("<BH", 20, len(route)) + route + bytes(2))
        self.send(reply + done(0))
        return not port

    def answer(self, session: Session, kind: int, message: io.BytesIO) -> bytes:
        if kind == BULK:
            message.read(1)
            types, rows = [], []
            for _ in range(number(message, 2)):
                message.read(6)
                types.append(Type.read(message))
                message.read(number(message, 1) * 2)
            while message.read(1) == b"\xd1":
                rows.append([own.read_cell(message) for own in types])
            return done(0, session.load(types, rows[: SETTINGS.get("most_rows")]).count)
        assert kind == BATCH, f"the mock takes no message of the kind {kind}"
        headers = message.read(number(message, 4) - 4)
        assert any(headers[6:14]) == session.is_in_transaction, "the wrong transaction"
        log("batches", batch := message.read().decode("utf-16-le"))
        results = list(session.run(batch)) or [Result()]
        return b"".join(result_tokens(own) + done(own is not results[-1], own.count) for own in results)

    def serve(self) -> None:
        session = Session(str(FOLDER / "shop.db"), SETTINGS.get("has_snapshots", True), SETTINGS.get("denied", []))
        with self.plain, contextlib.closing(session), contextlib.suppress(OSError):
            is_in = self.log_in()
            while is_in:
                kind, message = self.receive()
                was_open = session.is_in_transaction
                try:
                    reply = done(0x20) if kind == ATTENTION else self.answer(session, kind, io.BytesIO(message))
                except Refused as error:
                    reply = complaint(error.number, str(error))
                    if was_open and error.number in ROLLING_BACK:
                        session.delimit("ROLLBACK", "")
                except sqlite3.IntegrityError as error:
                    reply = complaint(2627, f"Cannot insert duplicate key: {error}")
                except (
                    sqlite3.Error,
                    AssertionError,
                    LookupError,
                    ValueError,
                ) as error:
                    reply = complaint(102, f"the mock failed: {error!r}")
                if session.is_in_transaction != was_open:
                    reply = token(0xE3, ENDED if was_open else BEGUN) + reply
                self.send(reply)


def accept(listener: socket.socket) -> None:
    while True:
        threading.Thread(target=Connection(listener.accept()[0]).serve, daemon=True).start()


def browse(browser: socket.socket, port: int) -> None:
    answer = f"ServerName;MOCK;InstanceName;SALES;IsClustered;No;Version;16.0.1000.6;tcp;{port};;".encode()
    while True:
        question, asker = browser.recvfrom(100)
        if question.upper() in (b"\x04SALES\0", b"\x03"):
            browser.sendto(token(5, answer), asker)


def main() -> None:
    with contextlib.closing(sqlite3.connect(FOLDER / "shop.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE record AS SELECT '{}' AS tables")
    listener, browser = (
        socket.create_server(("127.0.0.1", 0)),
        socket.socket(type=socket.SOCK_DGRAM),
    )
    browser.bind(("127.0.0.1", 0))
    threading.Thread(target=accept, args=[listener], daemon=True).start()
    threading.Thread(target=browse, args=[browser, listener.getsockname()[1]], daemon=True).start()
    print(json.dumps([listener.getsockname()[1], browser.getsockname()[1]]), flush=True)
    sys.stdin.read()


main()
