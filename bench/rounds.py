"""Times the tools of one contest in turn, round after round, and checks what each left in the sink."""

import statistics
from dataclasses import dataclass, field

from data import Data
from lab import Lab
from process import Command, Failure, Usage, measure, say
from programs import Programs
from routes import Contest
from tools import Job, Tool


@dataclass
class Result:
    tool: Tool
    runs: list[Usage] = field(default_factory=list)
    fault: str = ""
    """Why the tool is out of the contest, if it is."""

    @property
    def usage(self) -> Usage:
        """The median times and the highest peak."""
        return Usage(
            statistics.median(run.wall_seconds for run in self.runs),
            statistics.median(run.cpu_seconds for run in self.runs),
            max(run.rss_mib for run in self.runs),
        )


@dataclass(frozen=True)
class Outcome:
    contest: Contest
    row_count: int
    results: list[Result]

    def usage(self, tool_name: str) -> Usage | None:
        """None unless the tool ran, and was right every time."""
        sound = (result for result in self.results if result.tool.name == tool_name and not result.fault)
        return next((result.usage for result in sound), None)


@dataclass(frozen=True)
class Referee:
    lab: Lab
    programs: Programs
    data: Data
    rounds: int | None
    checks: bool

    def hold(self, contest: Contest, tools: list[Tool]) -> Outcome:
        route, table, lab = contest.route, contest.table, self.lab
        source, sink = lab.source.store(route.source), lab.sink.store(route.sink)
        self.data.provide(table, source, sink)
        job = Job(table, source, sink, self.programs, self.data, lab.files / "scratch")
        entries = [(Result(tool), command) for tool in tools if (command := tool.command(job))]
        for number in range(self.rounds or table.rounds):
            due = [entry for entry in entries if number < contest.rounds(entry[0].tool, self.rounds)]
            # Every other round runs backwards, so that no tool always goes first.
            for result, command in reversed(due) if number % 2 else due:
                if not result.fault:
                    self._run(contest, job, result, command)
        return Outcome(contest, self.data.row_count(table), [result for result, _ in entries])

    def _run(self, contest: Contest, job: Job, result: Result, command: Command) -> None:
        tool, table, sink = result.tool, job.table, job.sink
        case = f"{contest.route.name} {table.name} {tool.name}"
        sink.drop(table)
        keys = None
        if not tool.creates_table:
            sink.create(table)
            keys = sink.keys(table)
        self.lab.sink.postgres.query("CHECKPOINT")

        fault = "failed"
        try:
            usage = measure(command, self.programs.gnu_time, self.lab.logs / f"{case.replace(' ', '_')}.log")
            fault = "wrong data"
            if self.checks and tool.writes:
                self.data.check(table, sink)
                if keys is not None and sink.keys(table) != keys:
                    raise Failure("the table's keys and indexes are not as they were")
        except Failure as failure:
            result.fault = fault
            say(f"{case:42} {fault.upper()}: {failure}")
        else:
            result.runs.append(usage)
            say(f"{case:42} {usage.wall_seconds:7.3f} s {usage.cpu_seconds:7.3f} s CPU {usage.rss_mib:5.0f} MiB")
        # Left in place, the table would be vacuumed or flushed during someone else's run.
        sink.drop(table)
