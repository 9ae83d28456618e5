"""Every route against its servers' floor: by pair, shape, mode, interface and distance."""

import re
import tempfile
from pathlib import Path

from broker import open_broker
from data import Data
from lab import open_lab
from process import Failure, say
from programs import Programs
from report import ABSENT, machine, markdown_table, seconds
from server import serving

from .cases import all_cases
from .timing import Figures, Timer

NAME = "matrix"
MOST_TIMES_THE_FLOOR = 1.5


def cell(figures: Figures) -> str:
    if not figures.floor:
        return seconds(figures.seconds)
    ratio = figures.seconds / figures.floor
    mark = "**" if ratio > MOST_TIMES_THE_FLOOR else ""
    return f"{seconds(figures.seconds)} ({mark}{ratio:.1f}x{mark})"


def grid(title: str, cells: dict[tuple[str, str], Figures]) -> str:
    rows, columns = (list(dict.fromkeys(key[side] for key in cells)) for side in (0, 1))
    lines = [[row, *(cell(cells[row, each]) if (row, each) in cells else ABSENT for each in columns)] for row in rows]
    return f"### {title}\n\n{markdown_table(['', *columns], lines, range(1, len(columns) + 1))}"


def render(results: list[Figures]) -> list[str]:
    grids: dict[str, dict[tuple[str, str], Figures]] = {}
    for figures in results:
        case, rows = figures.case, f"{figures.case.table.row_count:,} rows"
        source, sink = case.route.split(" → ")
        title, row, column = {
            "pairs": (f"From each source to each sink, {rows}", source, sink),
            "shapes": ("Shapes", case.route, case.table.name),
            "modes": ("Modes", case.route, case.way),
            "interfaces": ("Interfaces", case.route, f"{case.way}, {rows}"),
            "far": ("20 ms away from each server", case.route, case.way or rows),
        }[case.group]
        grids.setdefault(title, {})[row, column] = figures
    ratios = [each.seconds / each.floor for each in results if each.floor]
    within = sum(ratio <= MOST_TIMES_THE_FLOOR for ratio in ratios)
    summary = f"Of {len(ratios)} cases with a floor, {within} are within {MOST_TIMES_THE_FLOOR} times it."
    return [f"{machine()}\n{summary}", *(grid(title, cells) for title, cells in grids.items())]


def run(programs: Programs, keep: Path | None, scale: float, rounds: int | None, pattern: str = "") -> str:
    results, failed = [], []
    with (
        open_lab(keep) as lab,
        tempfile.TemporaryDirectory() as home,
        open_broker() as broker,
        serving(programs.rowferry, Path(home), f"--file-root={lab.files}") as (address, _),
    ):
        timer = Timer(lab, programs, Data(lab, programs), address, broker, rounds)
        for case in (case for case in all_cases(scale) if re.search(pattern, case.name)):
            try:
                results.append(figures := timer.figures(case))
            except Failure as failure:
                failed.append(case.name)
                say(f"{case.name:48} FAILED: {failure}")
            else:
                floors = f"{figures.source_seconds:7.3f} s source {figures.sink_seconds:7.3f} s sink"
                say(f"{case.name:48} {floors} {cell(figures)}")
    if failed:
        raise Failure(f"these failed, or gave wrong data: {', '.join(failed)}")
    return "\n\n".join(render(results))
