//! Files that are damaged, or past a limit. Every run is also checked for a panic and a hang.

use std::fs;

use rowferry_testkit::{Engine, Store, Topic};

use super::{NESTED, convert};

pub fn register(topic: &mut Topic) {
    topic.each("a_cut_file_is_named", Engine::COLUMNAR, cut_short);
    topic.each("a_changed_byte_never_panics", Engine::COLUMNAR, changed_bytes);
    topic.each("a_page_checksum_is_checked", &[Engine::Parquet], checksum);
    topic.each("nesting_has_a_limit", Engine::COLUMNAR, nesting);
    topic.each("a_value_has_a_limit", Engine::COLUMNAR, large_value);
}

/// Copies a file of these bytes, and says whether that worked. If not, it must be named and leave nothing.
#[track_caller]
fn is_read(store: &Store, bytes: &[u8]) -> bool {
    let (path, sink) = (store.endpoint("damaged"), store.path("out.csv"));
    fs::write(&path, bytes).unwrap();
    let outcome = convert(&path, &sink).finish();
    let is_written = fs::remove_file(&sink).is_ok();
    outcome.exited(i32::from(!is_written)).naming(&[&path]);
    is_written
}

fn cut_short(store: &Store) {
    store.pyarrow(NESTED);
    let whole = fs::read(store.endpoint("nested")).unwrap();
    assert!(is_read(store, &whole));
    for length in [0, 1, 3, 4, 12, whole.len() / 2, whole.len() - 9, whole.len() - 1] {
        assert!(!is_read(store, &whole[..length]), "the first {length} bytes");
    }
    assert!(!is_read(store, &whole[whole.len() / 4..]));
    assert!(!is_read(store, b"id,name\n1,Al\n"));
}

/// Neither format has to have checksums, so a changed byte may well be another value.
fn changed_bytes(store: &Store) {
    let plain = "compression='uncompressed' if EXTENSION == '.orc' else 'none'";
    store.pyarrow(&format!(
        "{NESTED}\nwrite(nested.replace_schema_metadata(), 'nested' + EXTENSION, {plain})"
    ));
    let whole = fs::read(store.endpoint("nested")).unwrap();
    let change = |round: usize| {
        let mut bytes = whole.clone();
        bytes[round * 7919 % whole.len()] ^= [0xff, 0x80, 0x01, 0x10][round % 4];
        !is_read(store, &bytes)
    };
    assert!((0..100).filter(|&round| change(round)).count() > 10);
}

fn checksum(store: &Store) {
    store.pyarrow(
        "write(pa.table({'word': ['precious']}), 'checked.parquet', compression='none', write_page_checksum=True)",
    );
    let mut bytes = fs::read(store.endpoint("checked")).unwrap();
    let position = bytes.windows(8).position(|word| word == b"precious").unwrap();
    bytes[position] = b'g';
    assert!(!is_read(store, &bytes));
}

fn nesting(store: &Store) {
    store.pyarrow(
        r#"sys.setrecursionlimit(10_000)
column = pa.array([1])
for depth in range(1, 1001):
    column = pa.StructArray.from_arrays([column], ["a"]) if depth % 2 else pa.ListArray.from_arrays([0, 1], column)
    if depth in (32, 33, 1000):
        write(pa.table({"deep": column}), f"deep{depth}" + EXTENSION, **({} if EXTENSION == ".orc" else dict(store_schema=False)))"#,
    );
    convert(&store.endpoint("deep32"), &store.endpoint("again")).succeeds();
    let json = format!("{}1{}", r#"[{""a"":"#.repeat(16), "}]".repeat(16));
    assert_eq!(super::text_of(store, "again"), format!("deep\n\"{json}\"\n"));
    for table in ["deep33", "deep1000"] {
        convert(&store.endpoint(table), "-").fails_naming(&[table, "32 levels"]);
    }
}

fn large_value(store: &Store) {
    store.pyarrow("write(pa.table({'body': [bytes(2**28 + 1)]}), 'huge' + EXTENSION, compression='zstd')");
    convert(&store.endpoint("huge"), &store.endpoint("out")).fails_naming(&["huge", "256 MiB"]);
    assert_eq!(store.tables(), ["huge"]);
}
