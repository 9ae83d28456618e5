//! A file changes completely or not at all.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use rowferry_core::{Error, Mode, Result};

use crate::harness::{Fixture, Sink, assert_mentions, columns, rows};

fn write(fixture: &Fixture, mode: Mode, value: &str) -> Result<()> {
    fixture.write(mode, &columns(&["a", "b"], &[]), &rows(&[&[value, "x"]]))
}

#[test]
fn a_failure_leaves_the_old_content_and_nothing_else() {
    for mode in [Mode::Complete, Mode::CompleteAtomic, Mode::Append] {
        let fixture = Fixture::holding("a,b\nold,x\n", &[]);
        let failed = fixture.write_then(mode, &columns(&["a", "b"], &[]), &rows(&[&["new", "x"]]), || {
            assert_eq!(fixture.text(), "a,b\nold,x\n");
            Err(Error::data("the source failed"))
        });
        assert!(failed.is_err());
        assert_eq!((fixture.text().as_str(), fixture.file_count()), ("a,b\nold,x\n", 1));
    }
}

#[test]
fn replacing_keeps_the_link_and_the_permissions() {
    let fixture = Fixture::named("t.csv", &[]);
    let real = fixture.folder.path().join("real.csv");
    symlink("real.csv", &fixture.path).unwrap();
    write(&fixture, Mode::Fresh, "old").unwrap();
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    write(&fixture, Mode::Complete, "new").unwrap();
    assert!(fixture.path.is_symlink());
    assert_eq!(fs::read_to_string(&real).unwrap(), "a,b\nnew,x\n");
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_killed_runs_work_file_is_removed() {
    let fixture = Fixture::named("t.csv", &[]);
    fs::write(fixture.folder.path().join(".t.csv.rowferry-work"), "a,b\nhalf of a long row that was cut")
        .unwrap();
    write(&fixture, Mode::Fresh, "new").unwrap();
    assert_eq!((fixture.text().as_str(), fixture.file_count()), ("a,b\nnew,x\n", 1));
}

#[test]
fn a_rehearsal_sees_the_file_and_touches_nothing() {
    let fixture = Fixture::holding("a\n1\n", &[]);
    let mut sink = rowferry_files::open_sink(&fixture.endpoint, &fixture.cancel).unwrap();
    let table = sink
        .inspect(&[rowferry_core::Lookup { name: None, own_rows: 0 }], true)
        .unwrap()
        .remove(0)
        .table
        .unwrap();
    assert!(table.has_rows && table.identity.is_some());
    assert_eq!(table.identity, fixture.read(Sink::Untyped).unwrap().relation.identity);
    assert_eq!(fixture.file_count(), 1);
}

#[test]
fn appending_follows_the_old_content() {
    for (old, new) in [
        ("", "a,b\nnew,x\n"),
        ("\u{feff}", "a,b\nnew,x\n"),
        ("a,b\n", "a,b\nnew,x\n"),
        ("A,B\nold,x", "A,B\nold,x\nnew,x\n"),
        ("\u{feff}a;b\r\nold;x\r\n", "\u{feff}a;b\r\nold;x\r\nnew;x\r\n"),
    ] {
        let fixture = Fixture::holding(old, &[]);
        write(&fixture, Mode::Append, "new").unwrap();
        assert_eq!(fixture.text(), new);
    }
}

#[test]
fn appending_other_columns_is_refused() {
    for old in ["b,a\n", "a,b,c\n1,2,3\n", "1,2,3\n"] {
        let fixture = Fixture::holding(old, &[]);
        assert_mentions(write(&fixture, Mode::Append, "new").unwrap_err().message(), &["cannot append"]);
        assert_eq!((fixture.text().as_str(), fixture.file_count()), (old, 1));
    }
}

#[test]
fn appends_at_the_same_time_take_turns() {
    let fixture = Fixture::named("t.csv", &[]);
    std::thread::scope(|scope| {
        for run in 0..4 {
            let (fixture, table) = (&fixture, vec![vec![Some(format!("run {run}"))]; 500]);
            scope.spawn(move || fixture.write(Mode::Append, &columns(&["a"], &[]), &table).unwrap());
        }
    });
    let table = fixture.read(Sink::Untyped).unwrap();
    let lengths: Vec<usize> = table.rows.chunk_by(|one, other| one == other).map(<[_]>::len).collect();
    assert_eq!((lengths, fixture.file_count()), (vec![500; 4], 1));
}

#[test]
fn what_cannot_be_done_is_refused_before_writing() {
    let fixture = Fixture::named("t.csv", &[]);
    assert_mentions(&write(&fixture, Mode::Incremental, "a").unwrap_err().to_string(), &["--mode append"]);
    let nowhere = Fixture::named("missing/t.csv", &[]);
    assert_mentions(write(&nowhere, Mode::Fresh, "a").unwrap_err().message(), &["folder", "missing"]);
    assert_eq!(fixture.file_count() + nowhere.file_count(), 0);
}

#[test]
fn encodings_never_substitute() {
    let fixture = Fixture::named("t.csv", &[("encoding", "latin1")]);
    write(&fixture, Mode::Fresh, "café").unwrap();
    assert_eq!(fs::read(&fixture.path).unwrap(), b"a,b\ncaf\xe9,x\n");
    assert_eq!(fixture.read(Sink::Untyped).unwrap().values(), ["café"]);
    for (encoding, value, code) in [("latin1", "&ж", "U+0436"), ("shift_jis", "¥1", "U+00A5")] {
        let error =
            write(&Fixture::named("t.csv", &[("encoding", encoding)]), Mode::Fresh, value).unwrap_err();
        assert_mentions(error.message(), &["column a", code, value]);
    }
}

#[test]
fn a_compressed_file_that_is_cut_short_fails() {
    for name in ["t.csv.gz", "t.csv.zst"] {
        let fixture = Fixture::named(name, &[]);
        write(&fixture, Mode::Fresh, "value").unwrap();
        let whole = fs::read(&fixture.path).unwrap();
        for length in 1..whole.len() {
            fs::write(&fixture.path, &whole[..length]).unwrap();
            assert_mentions(&fixture.refusal(Sink::Untyped), &[name, "cut short"]);
            assert!(write(&fixture, Mode::Append, "more").is_err());
        }
    }
}
