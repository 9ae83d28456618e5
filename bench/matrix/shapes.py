"""Tables that no target of speed is set on."""

from tables import BIGINT, DATE, INTEGER, TEXT, UUID, Table, Type, decimal, varchar

# What each row has after its key, with its value for the row number `g` and the column's own number.
CYCLE = (
    (INTEGER, "g * {0} * 7919 % 1000003"),
    (varchar(20), "'note ' || to_hex(g * {0} * 2654435761)"),
    (decimal(12, 2), "g * {0} % 999983 / 100.0"),
    (DATE, "date '2010-01-01' + (g * {0} % 5000)::integer"),
)


def shape(name: str, row_count: int, kind: Type = BIGINT, key: str = "g", width: int = 5, form: str = "{1}") -> Table:
    """`form` wraps each value, as `{1}`, with its column's number as `{0}`."""
    cells = {number: CYCLE[(number - 1) % len(CYCLE)] for number in range(1, width)}
    columns = {"id": kind} | {f"c{number}": each for number, (each, _) in cells.items()}
    values = [form.format(number, value.format(number)) for number, (_, value) in cells.items()]
    return Table(name, columns, () if name == "keyless" else ("id",), row_count, ", ".join([key, *values]))


TINY = shape("tiny", 10)
TALL = shape("tall", 10_000_000)
PLAIN = shape("plain", 500_000)
PAGES = "(SELECT string_agg(md5(n::text), ' ') FROM generate_series(1, 40000) n)"
SHAPES = (
    shape("text_key", 500_000, varchar(60), "substr(md5(g::text), 1, 14) || '@example.org'"),
    shape("uuid_key", 500_000, UUID, "md5(g::text)::uuid"),
    shape("keyless", 500_000),
    shape("skewed", 500_000, key="CASE WHEN g % 1000 = 0 THEN g * 1000000007 ELSE g END"),
    shape("broad", 15_000, width=300),
    shape("sparse", 200_000, width=60, form="CASE WHEN (g + {0} * {0}) % 20 = 0 THEN {1} END"),
    Table(
        "essays",
        {"id": BIGINT, "c1": INTEGER, "c2": TEXT},
        ("id",),
        1000,
        f"g, g, substr({PAGES}, 1 + (g * 997 % 1000000)::integer, 1000 + (g * 7919 % 200000)::integer)",
    ),
)
