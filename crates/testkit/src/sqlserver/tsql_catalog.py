"""The catalog views and functions, made from the mock's record of its tables."""

import sqlite3
import zlib
from collections.abc import Callable
from typing import Any

from tds_types import COLLATIONS, DEFAULT_COLLATION, NAMES, SCALED, Type

# By `schema.name`: its columns, indexes, checks, keys and triggers.
Tables = dict[str, dict[str, Any]]

TYPE_COLUMNS = "user_type_id system_type_id max_length precision scale collation_name is_nullable"
VIEWS = {
    "objects": "object_id schema_id name type type_desc parent_object_id is_ms_shipped",
    "tables": "object_id is_external is_replicated is_merge_published is_tracked_by_cdc temporal_type "
    "is_memory_optimized",
    "columns": f"object_id column_id name {TYPE_COLUMNS} default_object_id is_identity encryption_type is_masked "
    "is_ansi_padded is_computed generated_always_type is_column_set is_hidden",
    "identity_columns": "object_id column_id seed_value increment_value last_value",
    "default_constraints": "object_id name definition",
    "check_constraints": "parent_object_id name definition is_not_trusted is_disabled",
    "indexes": "object_id index_id name type is_unique is_primary_key is_unique_constraint has_filter "
    "filter_definition is_disabled is_hypothetical",
    "index_columns": "object_id index_id index_column_id column_id key_ordinal is_descending_key is_included_column",
    "foreign_keys": "object_id name parent_object_id referenced_object_id delete_referential_action_desc "
    "update_referential_action_desc is_not_trusted is_disabled is_not_for_replication",
    "foreign_key_columns": "constraint_object_id constraint_column_id parent_object_id parent_column_id "
    "referenced_object_id referenced_column_id",
    "triggers": "object_id name parent_id modify_date is_disabled",
    "extended_properties": "class name major_id minor_id value",
    "partitions": "object_id partition_id rows index_id",
    "allocation_units": "container_id used_pages",
    "databases": "name snapshot_isolation_state is_read_only is_read_committed_snapshot_on",
    "security_policies": "object_id name is_enabled",
    "security_predicates": "object_id target_object_id predicate_type",
    "sql_expression_dependencies": "referencing_id referencing_class referenced_id referenced_class "
    "is_schema_bound_reference",
    "dm_exec_sessions": "session_id status",
    "described": f"column_ordinal name {TYPE_COLUMNS} source_schema source_table source_column error_number "
    "error_message is_hidden",
}


def number_of(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


def type_facts(own: Type) -> list[Any]:
    precision = 0 if own.name in SCALED else own.size
    collation = own.collation if own.is_text else None
    return [
        NAMES.index(own.name),
        NAMES.index(own.name),
        own.max_length,
        precision,
        own.scale,
        collation,
        own.nullable,
    ]


def plain_name(quoted: str) -> str:
    parts = quoted.removeprefix("tempdb..")
    return ".".join(part.replace("]]", "]") for part in parts[1:-1].split("].[")) if parts[0] == "[" else parts


class Catalog:
    def __init__(self, tables: Tables, has_snapshots: bool, count: Callable[[str], int]) -> None:
        self.database, self.tables = sqlite3.connect(":memory:"), tables
        self.database.execute("ATTACH ':memory:' AS sys")
        for view, columns in VIEWS.items():
            self.database.execute(f"CREATE TABLE sys.{view} ({', '.join(columns.split())})")
        self.add("databases", "shop", has_snapshots)
        for name, table in tables.items():
            if name[0] != "#":
                self.add_table(name, table, count(name))

    def add(self, view: str, *values: Any) -> None:
        """The columns that are left over get 0."""
        row = [*values, *[0] * (len(VIEWS[view].split()) - len(values))]
        self.database.execute(f"INSERT INTO sys.{view} VALUES ({', '.join('?' * len(row))})", row)

    def add_table(self, full_name: str, table: dict[str, Any], row_count: int) -> None:
        (schema, _, name), own = full_name.partition("."), number_of(full_name)
        position = {column: place for place, column in enumerate(table["columns"], 1)}
        self.add("objects", own, schema, name, table["type"], "USER_TABLE")
        self.add("tables", own)
        self.add("partitions", own, own, row_count)
        self.add("allocation_units", own, row_count // 50 + 1)
        if policy := table.get("policy"):
            self.add("security_policies", own, *policy)
            self.add("security_predicates", own, own)
        for kind in ("indexes", "checks", "keys", "triggers"):
            for part in table[kind]:
                if kind != "indexes" or table[kind][part]["is_constraint"]:
                    self.add(
                        "objects",
                        number_of(part),
                        schema,
                        part,
                        "C ",
                        "CONSTRAINT",
                        own,
                    )
        for column, facts in table["columns"].items():
            default = number_of(f"{full_name}.{column}") if facts["default"] else 0
            row = [
                *type_facts(Type.parse(facts["type"])),
                default,
                bool(facts["identity"]),
                None,
                facts["is_masked"],
                facts["is_padded"],
            ]
            self.add("columns", own, position[column], column, *row)
            if default:
                self.add(
                    "default_constraints",
                    default,
                    f"DF_{column}",
                    f"({facts['default']})",
                )
            if facts["identity"]:
                self.add("identity_columns", own, position[column], *facts["identity"], None)
        for number, (name, index) in enumerate(table["indexes"].items(), 2):
            number, is_constraint = (
                1 if index["is_primary"] else number,
                index["is_constraint"],
            )
            nature = [
                min(number, 2),
                index["is_unique"],
                index["is_primary"],
                is_constraint and number > 1,
            ]
            self.add(
                "indexes",
                own,
                number,
                name,
                *nature,
                bool(index["filter"]),
                index["filter"],
                index["is_disabled"],
            )
            for place, column in enumerate(index["columns"], 1):
                self.add("index_columns", own, number, place, position[column], place)
            for column in index.get("included", []):
                self.add("index_columns", own, number, 99, position[column], 0, 0, 1)
        for name, check in table["checks"].items():
            self.add("check_constraints", own, name, check["text"])
        for name, key in table["keys"].items():
            parent, parent_columns = (
                number_of(key["parent"]),
                list(self.tables[key["parent"]]["columns"]),
            )
            number = number_of(schema + name)
            self.add(
                "foreign_keys",
                number,
                name,
                own,
                parent,
                "NO_ACTION",
                "NO_ACTION",
                key["is_unchecked"],
                key.get("is_disabled", False),
            )
            for place, (column, other) in enumerate(zip(key["columns"], key["parent_columns"], strict=True)):
                pair = [own, position[column], parent, parent_columns.index(other) + 1]
                self.add("foreign_key_columns", number, place, *pair)
        for name in table["triggers"]:
            self.add("triggers", number_of(name), name, own, "2020-01-01")


def functions(tables: Callable[[], Tables], server: str) -> dict[str, Callable[..., Any]]:
    """A schema's number is its name."""

    def name_of(number: int) -> list[Any]:
        return next(
            (name.split(".", 1) for name in tables() if number_of(name) == number),
            [None, None],
        )

    def part_of(part: str, text: str | None) -> int | None:
        if text is None or part == "nanosecond":
            return None if text is None else int(text.partition(".")[2][:7]) * 100
        return int(text[-6:].replace(":", ""))

    return {
        "OBJECT_ID": lambda name: number_of(plain_name(name)) if plain_name(name) in tables() else None,
        "OBJECT_NAME": lambda number: name_of(number)[1],
        "OBJECT_SCHEMA_NAME": lambda number: name_of(number)[0],
        "COL_NAME": lambda number, place: list(tables()[".".join(name_of(number))]["columns"])[place - 1],
        "SCHEMA_NAME": lambda schema="dbo": schema,
        "SCHEMA_ID": lambda name: name if name == "dbo" or any(t.startswith(f"{name}.") for t in tables()) else None,
        "TYPE_NAME": lambda number: NAMES[number],
        "DB_NAME": lambda: "shop",
        "QUOTENAME": lambda name: f"[{name.replace(']', ']]')}]",
        "SERVERPROPERTY": {"ServerName": server, "EngineEdition": 3}.get,
        "DATABASEPROPERTYEX": lambda _, name: {
            "Collation": DEFAULT_COLLATION,
            "Updateability": "READ_WRITE",
        }[name],
        "COLLATIONPROPERTY": lambda name, _: COLLATIONS[name][1] if name else None,
        "SQL_VARIANT_PROPERTY": lambda value, _: value and value[0],
        "DATALENGTH": lambda value: None if value is None else len(value),
        "DATEPART": part_of,
        "BINARY_CHECKSUM": lambda *values: number_of(repr(values)),
        "SYSUTCDATETIME": lambda: "2020-01-01 00:00:00.0000000",
        "CONVERTED": lambda value, spelt: Type.parse(spelt).cast(value),
    }
