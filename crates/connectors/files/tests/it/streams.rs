//! Named pipes, which behave as standard input and output do.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileTypeExt;
use std::process::Command;
use std::thread;

use rowferry_core::{ErrorKind, Kind, Mode, Result};

use crate::harness::{Fixture, Sink, Table, assert_mentions, columns, rows};

fn pipe() -> Fixture {
    let fixture = Fixture::named("t.csv", &[]);
    assert!(Command::new("mkfifo").arg(&fixture.path).status().unwrap().success());
    fixture
}

fn read_piped(text: &str, sink: Sink<'_>) -> Result<Table> {
    let fixture = pipe();
    thread::scope(|scope| {
        scope.spawn(|| fs::write(&fixture.path, text));
        fixture.read(sink)
    })
}

#[test]
fn a_pipe_is_read_whole_with_or_without_a_survey() {
    let numbers: Vec<String> = (0..60_000).map(|number| number.to_string()).collect();
    let text = format!("n\n{}\n", numbers.join("\n"));
    for sink in [Sink::Created, Sink::Existing(&[Kind::INT64]), Sink::Untyped] {
        assert_eq!(read_piped(&text, sink).unwrap().values(), numbers);
    }
}

#[test]
fn a_pipe_is_saved_only_for_a_spelling_that_shows_early() {
    let dates = "1/2/2024\n13/2/2024\n";
    let early = read_piped(&format!("d\n{dates}"), Sink::Existing(&[Kind::Date])).unwrap();
    assert_eq!(early.values(), ["2024-02-01", "2024-02-13"]);
    let late =
        read_piped(&format!("d\n{}{dates}", "2024-01-01\n".repeat(2000)), Sink::Existing(&[Kind::Date]));
    assert_mentions(&late.unwrap_err().to_string(), &["line 2002", "--date-order"]);
}

#[test]
fn cancelling_ends_a_wait_for_input() {
    let fixture = pipe();
    thread::scope(|scope| {
        let reader = scope.spawn(|| fixture.read(Sink::Untyped));
        let mut silent = File::create(&fixture.path).unwrap();
        silent.write_all(b"a\n1\n").unwrap();
        fixture.cancel.cancel();
        assert_eq!(reader.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    });
}

#[test]
fn a_pipe_is_written_and_not_replaced() {
    let fixture = pipe();
    thread::scope(|scope| {
        let reader = scope.spawn(|| fixture.text());
        fixture.write(Mode::Complete, &columns(&["a"], &[]), &rows(&[&["1"]])).unwrap();
        assert_eq!(reader.join().unwrap(), "a\n1\n");
    });
    assert!(fixture.path.metadata().unwrap().file_type().is_fifo());
}

#[test]
fn a_closed_pipe_is_an_error() {
    let fixture = pipe();
    let more_than_it_holds = vec![vec![Some("x".repeat(1 << 20))]; 2];
    thread::scope(|scope| {
        scope.spawn(|| drop(File::open(&fixture.path)));
        let error = fixture.write(Mode::Fresh, &columns(&["a"], &[]), &more_than_it_holds).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Io);
    });
}
