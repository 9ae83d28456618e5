"""The whole databases that are copied: many small tables, and TPC-H with its indexes and foreign keys."""

from dataclasses import dataclass, replace

from tables import BIGINT, DATE, INTEGER, LETTER, LINEITEM, TEXT, TIMESTAMP, Origin, Table, Type, decimal, varchar


@dataclass(frozen=True)
class Reference:
    table: str
    columns: str
    parent: str


@dataclass(frozen=True)
class Database:
    name: str
    tables: tuple[Table, ...]
    row_count: int
    """Tells one size of it from another. For TPC-H it counts lineitem alone."""
    references: tuple[Reference, ...] = ()
    rounds: int = 3
    memory_limit_mib: int = 64
    tenfold_of: str = ""

    def key_statements(self) -> list[str]:
        """The secondary indexes and foreign keys, as PostgreSQL and MariaDB both spell them."""
        keys = {table.name: ", ".join(table.key) for table in self.tables}
        return [
            f"CREATE INDEX {table.name}_{number} ON {table.name} ({columns})"
            for table in self.tables
            for number, columns in enumerate(table.indexes)
        ] + [
            f"ALTER TABLE {each.table} ADD CONSTRAINT {each.table}_to_{each.parent}"
            f" FOREIGN KEY ({each.columns}) REFERENCES {each.parent} ({keys[each.parent]})"
            for each in self.references
        ]


def small_tables(name: str, count: float, rows_each: int) -> Database:
    columns = {"id": BIGINT, "name": TEXT, "amount": decimal(12, 2), "seen_at": TIMESTAMP}

    def table(number: int) -> Table:
        values = f"g, 'row ' || g || ' of {number}', g * 1.25, timestamp '2020-01-01' + g * interval '61 minutes'"
        return Table(f"t{number}", columns, ("id",), rows_each, values)

    tables = tuple(map(table, range(max(2, round(count)))))
    return Database(name, tables, len(tables) * rows_each)


def tpch_table(name: str, prefix: str, key_length: int, indexes: tuple[str, ...], /, **columns: Type) -> Table:
    named = {f"{prefix}_{column}": kind for column, kind in columns.items()}
    return Table(name, named, tuple(named)[:key_length], 0, Origin.TPCH, indexes=indexes)


MONEY = decimal(15, 2)

# Every foreign key has an index, since MariaDB would otherwise add one that PostgreSQL lacks.
# fmt: off
TPCH_TABLES = (
    tpch_table("region", "r", 1, (), regionkey=INTEGER, name=varchar(25), comment=varchar(152)),
    tpch_table("nation", "n", 1, ("n_regionkey",), nationkey=INTEGER, name=varchar(25), regionkey=INTEGER,
               comment=varchar(152)),
    tpch_table("supplier", "s", 1, ("s_nationkey",), suppkey=INTEGER, name=varchar(25), address=varchar(40),
               nationkey=INTEGER, phone=varchar(15), acctbal=MONEY, comment=varchar(101)),
    tpch_table("customer", "c", 1, ("c_nationkey",), custkey=INTEGER, name=varchar(25), address=varchar(40),
               nationkey=INTEGER, phone=varchar(15), acctbal=MONEY, mktsegment=varchar(10), comment=varchar(117)),
    tpch_table("part", "p", 1, (), partkey=INTEGER, name=varchar(55), mfgr=varchar(25), brand=varchar(10),
               type=varchar(25), size=INTEGER, container=varchar(10), retailprice=MONEY, comment=varchar(23)),
    tpch_table("partsupp", "ps", 2, ("ps_suppkey",), partkey=INTEGER, suppkey=INTEGER, availqty=INTEGER,
               supplycost=MONEY, comment=varchar(199)),
    tpch_table("orders", "o", 1, ("o_custkey", "o_orderdate"), orderkey=BIGINT, custkey=INTEGER, orderstatus=LETTER,
               totalprice=MONEY, orderdate=DATE, orderpriority=varchar(15), clerk=varchar(15), shippriority=INTEGER,
               comment=varchar(79)),
    LINEITEM,
)
# fmt: on

TPCH_REFERENCES = (
    Reference("nation", "n_regionkey", "region"),
    Reference("supplier", "s_nationkey", "nation"),
    Reference("customer", "c_nationkey", "nation"),
    Reference("partsupp", "ps_partkey", "part"),
    Reference("partsupp", "ps_suppkey", "supplier"),
    Reference("orders", "o_custkey", "customer"),
    Reference("lineitem", "l_orderkey", "orders"),
    Reference("lineitem", "l_partkey, l_suppkey", "partsupp"),
)

# Any smaller, and the generator repeats keys of partsupp.
FEWEST_TPCH_ROWS = 60_000


def all_databases(scale: float) -> dict[str, Database]:
    many = replace(small_tables("many", 500 * scale, 10), rounds=2)
    databases = (
        small_tables("small", 200 * scale, 100),
        many,
        replace(small_tables("many_x10", len(many.tables) * 10, 10), rounds=1, tenfold_of="many"),
        Database("tpch", TPCH_TABLES, max(FEWEST_TPCH_ROWS, round(600_000 * scale)), TPCH_REFERENCES),
    )
    return {database.name: database for database in databases}
