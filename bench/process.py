"""Runs commands: untimed ones that set the stage, and timed ones."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

TIME_LIMIT_SECONDS = 900

Command = list[str]


class Failure(Exception):
    """A step went wrong; the text says which and why."""


@dataclass(frozen=True)
class Usage:
    """What one run cost on the client's side. Memory is the peak of its largest process."""

    wall_seconds: float
    cpu_seconds: float
    rss_mib: float


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def shell(script: str) -> Command:
    return ["bash", "-e", "-o", "pipefail", "-c", script]


def pipe(writer: Command, reader: Command) -> Command:
    return shell(f"{shlex.join(writer)} | {shlex.join(reader)}")


def redirect(command: Command, path: Path) -> Command:
    return shell(f"{shlex.join(command)} >{shlex.quote(str(path))}")


def with_variables(variables: dict[str, str], command: Command) -> Command:
    return ["env", *(f"{name}={value}" for name, value in variables.items()), *command] if variables else command


def in_turn(commands: list[Command]) -> Command:
    return shell("; ".join(map(shlex.join, commands)))


def together(commands: list[Command]) -> Command:
    """Runs the commands at once, and fails if any does."""
    starts = "".join(f"{shlex.join(command)} & started+=($!); " for command in commands)
    return shell(starts + 'for job in "${started[@]}"; do wait "$job"; done')


def environment() -> dict[str, str]:
    """Ours, without the settings that would steer a client to another server or change its output."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "MYSQL", "MARIADB"))}
    return kept | {"TZ": "UTC", "PGCLIENTENCODING": "UTF8"}


def last_words(text: str) -> str:
    return "\n".join(line[:300] for line in text.strip().splitlines()[-5:])


def output(command: Command) -> str:
    done = subprocess.run(
        command, env=environment(), stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise Failure(f"{Path(command[0]).name} exited with {done.returncode}: {last_words(done.stderr)}")
    return done.stdout.strip()


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def measure(command: Command, gnu_time: str, log: Path) -> Usage:
    """Times a command. What it prints goes to `log`, and the command itself beside that, as a script.

    A child of Python starts with Python's own peak RSS, so memory is taken by GNU time, which is small.
    CPU time comes from wait4, which has the finer resolution.
    """
    log.with_suffix(".sh").write_text(shlex.join(command) + "\n")
    memory = log.with_suffix(".rss")
    timed = [gnu_time, "--quiet", "--format=%M", f"--output={memory}", *command]
    with log.open("w") as printed:
        started = time.perf_counter()
        child = subprocess.Popen(
            timed, env=environment(), stdin=subprocess.DEVNULL, stdout=printed, stderr=printed, process_group=0
        )
        watchdog = threading.Timer(TIME_LIMIT_SECONDS, kill_group, [child.pid])
        watchdog.start()
        try:
            _, status, usage = os.wait4(child.pid, 0)
            wall_seconds = time.perf_counter() - started
        finally:
            watchdog.cancel()
            kill_group(child.pid)
    child.returncode = os.waitstatus_to_exitcode(status)
    if wall_seconds >= TIME_LIMIT_SECONDS:
        raise Failure(f"stopped after {TIME_LIMIT_SECONDS} s")
    if child.returncode:
        raise Failure(f"exit {child.returncode}: {last_words(log.read_text(errors='replace'))}")
    return Usage(wall_seconds, usage.ru_utime + usage.ru_stime, int(memory.read_text()) / 1024)
