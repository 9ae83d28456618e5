//! CSV under `rowferry copy`: what it detects, its options, compression and pipes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use rowferry_testkit::{Engine, NULL, Need, Store, Topic, copy, rowferry, shared_data};

use crate::fixtures::{new_people, old_people};

/// A name, a file's content, options, and the cells that a database then holds, row by row.
type Reading = (&'static str, &'static [u8], &'static [&'static str], &'static [&'static str]);

#[rustfmt::skip]
const READINGS: &[Reading] = &[
    ("semicolons", b"a;b\n1;x,y\n2;z\n", &[], &["1", "x,y", "2", "z"]),
    ("tabs", b"a\tb\r\n1\tx\r\n", &[], &["1", "x"]),
    ("pipes", b"a|b\n1|x", &[], &["1", "x"]),
    ("byte_order_mark", b"\xef\xbb\xbfa,b\n1,x\n", &["--columns", "a"], &["1"]),
    ("one_column_with_null", b"a\nx\n\n\"\"\ny\n", &[], &["x", NULL, "", "y"]),
    ("named_delimiter_and_quote", b"a:b\n1:'x:''y'\n", &["--delimiter", ":", "--quote", "'"], &["1", "x:'y"]),
    ("null_text", b"a,b,c\nNA,\"NA\",\n", &["--null", "NA"], &[NULL, "NA", ""]),
    ("no_header", b"1,x\n2,y\n", &["--no-header"], &["1", "x", "2", "y"]),
    ("windows_1252", b"a,b\n1,caf\xe9 \x80\n", &["--encoding", "windows-1252"], &["1", "café €"]),
    ("utf_16", b"\xff\xfea\0,\0b\0\n\x001\0,\0\xe9\0\n\0", &["--encoding", "utf-16le"], &["1", "é"]),
    ("day_first", b"a,b\n1,01/02/2021\n", &["--date-order", "dmy"], &["1", "2021-02-01"]),
    ("month_first", b"a,b\n1,01/02/2021\n", &["--date-order", "mdy"], &["1", "2021-01-02"]),
    ("decimal_comma", b"a;b\n1;1,234\n", &["--decimal-mark", "comma"], &["1", "1.234"]),
];

/// A name, a file's content, and words that the refusal must hold.
const MALFORMED: &[(&str, &[u8], &[&str])] = &[
    ("short_record", b"id,name\n1,a\n2,\"b\nb\"\n3\n", &["people.csv", "line 5"]),
    ("long_record", b"id,name\n1,a\n2,b\n3,c,surplus\n", &["people.csv", "line 4"]),
    ("open_quote", b"id,name\n1,a\n2,\"never closed\n", &["people.csv", "line 3"]),
    ("not_utf_8", b"id,name\n1,a\n2,caf\xe9\n", &["line 3", "--encoding"]),
    ("word_for_a_number", b"id,name\n1,a\ntwo,b\n", &["id", "two"]),
    ("no_bytes", b"", &["people.csv"]),
];

pub fn register(topic: &mut Topic) {
    let (csv, sqlite, postgres) = (&[Engine::Csv], &[Engine::Sqlite], &[Engine::Postgres]);
    for &(name, content, options, cells) in READINGS {
        topic.routes(name, csv, sqlite, move |source, sink| {
            source.write_file("t.csv", content);
            copy(source, sink, "t").args(options).succeeds();
            assert_eq!(sink.read("t").cells.concat(), cells);
        });
    }
    for &(name, content, words) in MALFORMED {
        topic.routes(name, csv, postgres, move |source, sink| {
            source.write_file("people.csv", content);
            sink.create(&old_people());
            copy(source, sink, "people").mode("complete").fails_naming(words);
            sink.assert_holds(&old_people());
        });
    }
    topic.routes("ambiguity_names_the_option", csv, postgres, ambiguity);
    topic.routes("written_with_options", sqlite, csv, written_with_options);
    topic.routes("pipes_in_and_out", csv, Engine::DATABASES, pipes);
    topic.routes("append_follows_the_file", sqlite, csv, append_follows_the_file);
    topic.routes("gzip", sqlite, csv, |source, sink| compressed(source, sink, "gz", Path::new("gzip")));
    topic.needing(Need::Zstd).routes("zstd", sqlite, csv, |source, sink| {
        compressed(source, sink, "zst", &Need::zstd_program().unwrap());
    });
    topic.needing(Need::SharedData).routes("csv_spectrum", csv, Engine::ALL, csv_spectrum);
    topic.routes("readme_example", csv, sqlite, readme_example);
}

fn ambiguity(source: &Store, sink: &Store) {
    sink.sql("CREATE TABLE days (a integer, b date); CREATE TABLE prices (a integer, b numeric)");
    source.write_file("days.csv", "a,b\n1,01/02/2021\n");
    copy(source, sink, "days").fails_naming(&["--date-order"]);
    source.write_file("prices.csv", "a;b\n1;1,234\n");
    copy(source, sink, "prices").fails_naming(&["--decimal-mark"]);

    // With no table to say what they are, they are not guessed at either.
    sink.sql("DROP TABLE days, prices");
    for (table, option, text) in
        [("days", "--date-order", "01/02/2021"), ("prices", "--decimal-mark", "1,234")]
    {
        if copy(source, sink, table).finish().naming(&[option]).code == Some(0) {
            assert_eq!(sink.read(table).column("b"), [text]);
        }
    }
}

fn written_with_options(source: &Store, sink: &Store) {
    source.create(&new_people());
    copy(source, sink, "people").succeeds();
    assert_eq!(sink.read_file("people.csv").replace("\r\n", "\n"), "id,name\n2,Bea\n3,Çem\n4,\n5,\"\"\n");

    let options = [
        "--delimiter",
        ";",
        "--null",
        "Bea",
        "--no-header",
        "--encoding",
        "windows-1252",
        "--where",
        "id < 5",
    ];
    copy(source, sink, "people").mode("complete").args(options).succeeds();
    let mut written = fs::read(sink.endpoint("people")).unwrap();
    written.retain(|&byte| byte != b'\r');
    assert_eq!(written, b"2;\"Bea\"\n3;\xc7em\n4;Bea\n");

    source.sql("UPDATE people SET name = '😀' WHERE id = 3");
    copy(source, sink, "people").mode("complete").args(options).fails_naming(&["name"]);
}

fn pipes(files: &Store, database: &Store) {
    files.create(&new_people());
    // A real pipe, which cannot be read twice.
    let mut cat = Command::new("cat").arg(files.endpoint("people")).stdout(Stdio::piped()).spawn().unwrap();
    let endpoint = database.endpoint("");
    rowferry()
        .args(["copy", "-", &endpoint, "--table", "people"])
        .stdin(cat.stdout.take().unwrap())
        .succeeds();
    cat.wait().unwrap();
    database.assert_holds(&new_people());

    let outcome = rowferry().args(["copy", &endpoint, "-", "--table", "people"]).succeeds();
    files.write_file("piped.csv", outcome.stdout);
    files.assert_holds(&new_people().named("piped"));

    // However standard output is spelt, the report stays out of the rows.
    for sink in ["file://localhost/dev/stdout", "FILE:/dev/stdout", "file:/dev/%73tdout", "/proc/self/fd/1"] {
        let outcome = rowferry().args(["copy", &endpoint, sink, "--table", "people"]).succeeds();
        assert_eq!(outcome.stdout, files.read_file("piped.csv"), "{sink}");
    }
}

fn append_follows_the_file(source: &Store, sink: &Store) {
    source.create(&new_people());
    sink.write_file("people.csv", "id,name\n1,no line end");
    copy(source, sink, "people").mode("append").succeeds();
    sink.assert_holds(&new_people().with([["1", "no line end"]]));

    sink.write_file("people.csv", "other,columns\n1,2\n");
    copy(source, sink, "people").mode("append").fails_naming(&["people.csv"]);
    assert_eq!(sink.read_file("people.csv"), "other,columns\n1,2\n");
}

fn compressed(database: &Store, files: &Store, extension: &str, program: &Path) {
    let filter = |arguments: &[&str], from: &str, to: &str| {
        let (input, output) = (File::open(files.path(from)).unwrap(), File::create(files.path(to)).unwrap());
        assert!(
            Command::new(program).args(arguments).stdin(input).stdout(output).status().unwrap().success()
        );
    };
    let table = crate::fixtures::bulky(1..=500);
    let (packed, endpoint) = (format!("bulky.csv.{extension}"), database.endpoint(""));
    files.create(&table);
    filter(&["-c"], "bulky.csv", &packed);
    rowferry().args(["copy", &files.path(&packed), &endpoint]).succeeds();
    database.assert_holds(&table);

    let bytes = fs::read(files.path(&packed)).unwrap();
    files.write_file(&packed, &bytes[..bytes.len() - 3]);
    rowferry().args(["copy", &files.path(&packed), &endpoint]).mode("complete").fails_naming(&[&packed]);
    database.assert_holds(&table);

    for mode in ["complete", "append"] {
        rowferry().args(["copy", &endpoint, &files.path(&packed), "--table", "bulky"]).mode(mode).succeeds();
    }
    filter(&["-d", "-c"], &packed, "bulky.csv");
    files.assert_holds(&table.clone().with(table.rows.cells));
}

fn csv_spectrum(source: &Store, sink: &Store) {
    let files: Vec<_> =
        fs::read_dir(shared_data("csv-spectrum/csvs")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 11);
    for file in files {
        let name = file.file_stem().unwrap().to_str().unwrap();
        fs::copy(&file, source.endpoint(name)).unwrap();
        copy(source, sink, name).succeeds();
        let expected = fs::read(shared_data(&format!("csv-spectrum/json/{name}.json"))).unwrap();
        let mut expected: Vec<BTreeMap<String, String>> = serde_json::from_slice(&expected).unwrap();
        let rows = sink.read(name);
        let mut found: Vec<BTreeMap<_, _>> =
            rows.cells.into_iter().map(|row| rows.columns.iter().cloned().zip(row).collect()).collect();
        expected.sort();
        found.sort();
        assert_eq!(found, expected, "{name}");
    }
}

fn readme_example(files: &Store, shop: &Store) {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    std::os::unix::fs::symlink(&examples, shop.path("examples")).unwrap();
    rowferry().args(["copy", "examples/orders.csv", "sqlite:shop.db"]).in_folder(&shop.path("")).succeeds();

    fs::rename(shop.path("shop.db"), shop.path(Store::SQLITE_FILE)).unwrap();
    fs::copy(examples.join("orders.csv"), files.endpoint("orders")).unwrap();
    let expected = files.read("orders");
    assert!(!expected.cells.is_empty());
    // SQLite has no booleans, and shows no trailing zeros in a number.
    let as_sqlite_shows: rowferry_testkit::canonical::Rule =
        |value| rowferry_testkit::canonical::boolean(&rowferry_testkit::canonical::number(value));
    shop.read("orders").assert_equal(&expected, &vec![as_sqlite_shows; expected.columns.len()], "shop.db");
}
