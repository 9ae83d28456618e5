//! Tables that several topics use.

use std::ops::RangeInclusive;

use rowferry_testkit::{Engine, NULL, Proxy, Run, Store, Table, Type, rowferry};

/// Rows enough for [`bulky`] to pass the size from which a table is sliced and indexed afterwards.
pub const LARGE_ROW_COUNT: u32 = 12_000;

/// `people (id, name)` with the given rows.
pub fn people(rows: &[(u32, &str)]) -> Table {
    Table::new("people", &[("id", Type::Integer), ("name", Type::Varchar(20))])
        .keyed(&["id"])
        .with(rows.iter().map(|(id, name)| [id.to_string(), name.to_string()]))
}

/// What a source delivers. Only key 2 is also in [`old_people`].
pub fn new_people() -> Table {
    people(&[(2, "Bea"), (3, "Çem"), (4, NULL), (5, "")])
}

/// What a sink holds before a run.
pub fn old_people() -> Table {
    people(&[(1, "old Al"), (2, "old Bea")])
}

/// Gives the source its new people and the sink its old ones.
pub fn create_people(source: &Store, sink: &Store) {
    source.create(&new_people());
    sink.create(&old_people());
}

/// A kilobyte that differs from row to row, and is too short for a server to compress.
pub fn filler(id: u32) -> String {
    format!("r{id:09}").repeat(100)
}

/// `bulky (id, filler)`, a kilobyte a row.
pub fn bulky(ids: RangeInclusive<u32>) -> Table {
    Table::new("bulky", &[("id", Type::Integer), ("filler", Type::Varchar(1000))])
        .keyed(&["id"])
        .with(ids.map(|id| [id.to_string(), filler(id)]))
}

/// `rowferry copy` of a whole database, with the proxy in front of the end that is `proxied`.
pub fn copy_through(proxy: &Proxy, proxied: &Store, source: &Store, sink: &Store) -> Run {
    let end = |store: &Store| {
        if std::ptr::eq(store, proxied) { proxy.address.to_string() } else { store.endpoint("bulky") }
    };
    rowferry().args(["copy", &end(source), &end(sink)])
}

/// `rowferry copy` between two URLs or paths.
pub fn copy_url(source: &str, sink: &str) -> Run {
    rowferry().args(["copy", source, sink])
}

/// Text that has broken some bulk format or other.
pub const AWKWARD_TEXT: &[&str] = &[
    "",
    " padded ",
    "NULL",
    "\\N",
    "\\.",
    "a\n\\.\nb",
    "tab\tcomma,semicolon;pipe|",
    "line\nfeed, return\r, both\r\n",
    "\"double\" 'single' `back`",
    "\"",
    "back\\slash C:\\new\\",
    "\\x41",
    "\x01\x08\x1a\x1e\x1f\x7f",
    "añejo 日本語 😀 e\u{301} \u{feff}\u{2028}\u{10ffff}",
    "'); DROP TABLE people; -- $1 ? %s",
];

/// The stores of files besides a folder of CSV, which only some cases run on.
pub const OTHER_FILES: &[Engine] =
    if cfg!(feature = "s3") { &[Engine::Jsonl, Engine::Minio] } else { &[Engine::Jsonl] };

/// Parquet and ORC, in a build that has them.
pub const COLUMNAR: &[Engine] =
    if cfg!(all(feature = "parquet", feature = "orc")) { Engine::COLUMNAR } else { &[] };

/// A folder on a disk, and one in a bucket.
pub const FOLDERS: &[Engine] =
    if cfg!(feature = "s3") { &[Engine::Csv, Engine::Minio] } else { &[Engine::Csv] };
