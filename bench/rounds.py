"""Times the tools of one contest in turn, round after round, and checks what each left in the sink."""

import statistics
from dataclasses import dataclass, field

from data import Data
from lab import Lab
from process import Command, Failure, Usage, measure, say
from programs import Programs
from routes import Contest
from stages import Stage, open_stage
from tools import Role, Tool

# Unless rounds are asked for, another's tool that takes longer than this runs once.
SLOW_SECONDS = 5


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
        with open_stage(contest, self.lab, self.programs, self.data) as stage:
            entries = [(Result(tool), command) for tool in tools if (command := stage.command(tool))]
            for number in range(self.rounds or contest.table.rounds):
                due = [entry for entry in entries if self._is_due(contest, entry[0])]
                # Every other round runs backwards, so that no tool always goes first.
                for result, command in reversed(due) if number % 2 else due:
                    self._run(contest, stage, result, command)
        return Outcome(contest, self.data.row_count(contest.table), [result for result, _ in entries])

    def _is_due(self, contest: Contest, result: Result) -> bool:
        """Unless a number of rounds is asked for, time goes to the tools that a target compares."""
        if result.fault or self.rounds or not result.runs:
            return not result.fault
        is_slow = result.tool.role is not Role.OURS and result.runs[0].wall_seconds > SLOW_SECONDS
        return result.tool.name in contest.compared() and not is_slow

    def _run(self, contest: Contest, stage: Stage, result: Result, command: Command) -> None:
        tool = result.tool
        case = f"{contest.route.name} {contest.table.name} {tool.name}"
        stage.prepare(tool.start)
        self.lab.sink.postgres.query("CHECKPOINT")

        fault = "failed"
        try:
            usage = measure(command, self.programs.gnu_time, self.lab.logs / f"{case.replace(' ', '_')}.log")
            fault = "wrong data"
            if self.checks and tool.writes:
                stage.check()
        except Failure as failure:
            result.fault = fault
            say(f"{case:42} {fault.upper()}: {failure}")
        else:
            result.runs.append(usage)
            say(f"{case:42} {usage.wall_seconds:7.3f} s {usage.cpu_seconds:7.3f} s CPU {usage.rss_mib:5.0f} MiB")
        # Left in place, the table would be vacuumed or flushed during someone else's run.
        stage.clear()
