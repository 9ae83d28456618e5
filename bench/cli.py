"""Times Rowferry, its peers and the floors in interleaved rounds, and checks the data after each run.

The tables are printed. A run of all routes, at full scale and with checks, also writes them into docs/performance.md,
and does so after each table, so that a run that is cut off leaves what it has. `streams`, `server` and
`matrix` have parts of their own there.
The exit status is 1 if Rowferry or a floor failed or gave wrong data; a missed target is only reported.
"""

import argparse
import signal
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import matrix
import report
import server
import streams
from data import Data
from lab import open_lab
from process import Failure, say
from programs import ROOT, Programs
from rounds import SLOW_SECONDS, Referee
from routes import ROUTES, Contest, all_subjects
from tables import Origin, Table
from tools import TOOLS, Role, Tool

# Measures that each have their own part of the page.
PARTS = (streams.NAME, server.NAME, matrix.NAME)


def names_among(known: Iterable[str]) -> Callable[[str], list[str]]:
    choices = list(known)

    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return names

    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    for option, known, text in (
        ("--only", [*(route.name for route in ROUTES), *PARTS], "routes"),
        (
            "--tables",
            list(all_subjects(1)),
            "tables and databases; with --only, also ones that the route does not usually get",
        ),
        ("--tools", list(TOOLS), "tools"),
    ):
        add(option, type=names_among(known), metavar="NAME,...", help=f"{text}: {', '.join(known)}")
    add(
        "--rounds",
        type=int,
        metavar="N",
        help="rounds for every tool (default: 3 to 5 for the tools that a target compares; the rest, and peers"
        f" that take over {SLOW_SECONDS} s, run once)",
    )
    add("--cases", default="", metavar="REGEX", help="of `matrix`, only the cases whose printed name this finds")
    add("--full", action="store_true", help="add the other table shapes, and all peers and floors")
    add("--output", type=Path, metavar="FILE", help="the page to write the tables into, whatever was chosen")
    add("--scale", type=float, default=1, metavar="FACTOR", help="multiplies the row counts; 1 is TPC-H scale 0.2")
    add("--no-check", action="store_true", help="do not compare the sink with the source")
    add("--keep", type=Path, metavar="DIR", help="leave servers and data in DIR, and use those that are there")
    add("--binary", type=Path, metavar="PATH", help="time this binary instead of building one")
    add("--data", type=Path, default=ROOT.parent / "shared/data", metavar="DIR", help="the folder with mixed.sql")
    arguments = parser.parse_args()
    if not arguments.scale > 0 or (arguments.rounds is not None and arguments.rounds < 1):
        parser.error("--scale and --rounds must be above zero")
    if arguments.binary and not arguments.binary.is_file():
        parser.error(f"--binary: there is no file {arguments.binary}")
    return arguments


def choose(arguments: argparse.Namespace) -> list[tuple[Contest, list[Tool]]]:
    tables = all_subjects(arguments.scale)
    chosen = []
    for route in ROUTES:
        if arguments.only and route.name not in arguments.only:
            continue
        usual = route.tables + (route.more_tables if arguments.full or arguments.tables else ())
        for name in arguments.tables or usual:
            contest = Contest(route, tables[name])
            if name in usual or (arguments.only and contest.is_possible):
                tools = contest.default_tools(full=arguments.full)
                # At ten times the rows, other tools run only where the table was asked for by name.
                if arguments.tools and not route.tools and (arguments.tables or not contest.table.tenfold_of):
                    tools = [TOOLS[tool] for tool in arguments.tools]
                elif arguments.tools:
                    tools = [tool for tool in tools if tool.name in arguments.tools]
                if tools:
                    chosen.append((contest, tools))
    return chosen


def needs_mixed_sql(contest: Contest) -> bool:
    return isinstance(contest.table, Table) and contest.table.origin is Origin.MIXED_SQL


def run(arguments: argparse.Namespace) -> int:
    parts = arguments.only or ([] if arguments.tables or arguments.tools else list(PARTS))
    status = 0 if arguments.only and set(arguments.only) <= set(PARTS) else run_copies(arguments)
    measures: dict[str, Callable[[Programs, Path | None, float, int | None], str]] = {
        streams.NAME: streams.run,
        server.NAME: server.run,
        matrix.NAME: partial(matrix.run, pattern=arguments.cases),
    }
    is_whole = arguments.scale == 1 and not arguments.rounds and not arguments.cases
    for name in (name for name in parts if name in PARTS):
        text = measures[name](Programs(arguments.binary), arguments.keep, arguments.scale, arguments.rounds)
        print(text, flush=True)
        if page := arguments.output or (report.PAGE if is_whole else None):
            report.publish(text, page, name)
    return status


def run_copies(arguments: argparse.Namespace) -> int:
    chosen, notes = choose(arguments), []
    mixed_sql = arguments.data / "mixed.sql"
    if not mixed_sql.exists() and any(needs_mixed_sql(contest) for contest, _ in chosen):
        say(f"Not run: mixed, as there is no {mixed_sql} (see --data)")
        notes.append("Not run: `mixed`, whose script was absent.")
        chosen = [(contest, tools) for contest, tools in chosen if not needs_mixed_sql(contest)]
    if not chosen:
        raise Failure("that selection leaves nothing to run")
    if arguments.no_check:
        notes.append("The copied data was not checked.")

    programs = Programs(arguments.binary)
    if any(tool.role is Role.OURS for _, tools in chosen for tool in tools):
        say(f"Timing {programs.rowferry}")
    is_partial = arguments.only or arguments.tables or arguments.tools or arguments.no_check or arguments.scale != 1
    page = arguments.output or (None if is_partial else report.PAGE)
    started_at, outcomes, text = time.monotonic(), [], ""
    with open_lab(arguments.keep) as lab:
        referee = Referee(lab, programs, Data(lab, programs, mixed_sql), arguments.rounds, not arguments.no_check)
        try:
            for number, (contest, tools) in enumerate(chosen, 1):
                outcomes.append(referee.hold(contest, tools))
                left = [f"`{each.route.name}` ({each.table.name})" for each, _ in chosen[number:]]
                cut_off = [f"Not run, as the run was cut off: {', '.join(left)}."] if left else []
                text = report.render([report.conditions(lab, programs, outcomes), *notes, *cut_off], outcomes)
                if page:
                    report.publish(text, page)
                say(f"{number} of {len(chosen)} done after {time.monotonic() - started_at:.0f} s")
        finally:
            print(text, flush=True)
    if page:
        say(f"Wrote {page}")
    return int(any(result.fault and result.tool.role is not Role.PEER for each in outcomes for result in each.results))


def main() -> int:
    # A plain exit, so that the servers are stopped on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        return run(parse_arguments())
    except (Failure, OSError) as failure:
        say(f"bench/run: {failure}")
    except KeyboardInterrupt:
        say("bench/run: interrupted")
    return 1
