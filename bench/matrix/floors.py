"""What a mode that keeps its rows in use takes a sink's own client, given ready files."""

from pathlib import Path

from process import Command, in_turn, redirect
from stores import MariaDb, Postgres, Sqlite, literal
from tools import Job, sink_alone

# The rows that a mode finds absent, and those that it finds absent or stale.
ABSENT, CHANGED = "id % 10 = 0", "id % 10 < 2"
# For each such mode, a name for the rows that it must write, and the condition on them.
IN_USE = {"complete-atomic": ("all", "true"), "missing": ("absent", ABSENT)} | dict.fromkeys(
    ("incremental", "overwrite", "mirror"), ("changed", CHANGED)
)


def sink_floor(job: Job, mode: str) -> Command | None:
    """For a merge the sink reads its rows out, for `missing` only their keys, and is handed just those it needs."""
    if mode not in IN_USE:
        return sink_alone(job)
    table, sink, data = job.table, job.sink, job.data
    name, (label, where), is_atomic = table.name, IN_USE[mode], mode == "complete-atomic"
    start = ["BEGIN", f"DELETE FROM {name}"] if is_atomic else ["BEGIN"]
    match sink:
        case Postgres():
            rows = literal(data.dump(table, f"{label}.bin", "FORMAT binary", "*", where))
            assignments = ", ".join(f"{column} = excluded.{column}" for column in table.columns if column != "id")
            merge = [
                f"CREATE TEMPORARY TABLE staged (LIKE {name})",
                f"\\copy staged FROM {rows} (FORMAT binary)",
                f"INSERT INTO {name} TABLE staged ON CONFLICT (id) DO UPDATE SET {assignments}",
            ]
            load = merge if where == CHANGED else [f"\\copy {name} FROM {rows} (FORMAT binary)"]
            write = sink.command(*start, *load, "COMMIT")
            read_keys = sink.copy_out(table, "FORMAT binary", "id")
        case MariaDb():
            rows = literal(data.dump(table, f"{label}.txt", "FORMAT text", "*", where))
            write = sink.command(*start, f"LOAD DATA LOCAL INFILE {rows} REPLACE INTO TABLE {name}", "COMMIT")
            read_keys = sink.command(f"SELECT id FROM {name}")
        case Sqlite():
            attach = f"ATTACH {literal(data.file(table, Sqlite))} AS s"
            insert = f"REPLACE INTO main.{name} SELECT * FROM s.{name} WHERE {where}"
            write = sink.command(table, attach, *start, insert, "COMMIT")
            read_keys = sink.command(table, f"SELECT id FROM {name}")
        case _:
            return None
    if is_atomic:
        return write
    return in_turn([redirect(read_keys if where == ABSENT else sink.rows(table).command, Path("/dev/null")), write])
