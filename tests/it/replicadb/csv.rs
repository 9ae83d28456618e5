//! CSV files as ReplicaDB's users configure them.

use rowferry_testkit::{Engine, NULL, Store, Table, Topic, Type};

use super::run;
use crate::fixtures::{AWKWARD_TEXT, new_people};

const HEADER: &str = "sink.connect.parameter.format.firstRecordAsHeader=true";

pub fn register(topic: &mut Topic) {
    let (sqlite, csv) = (&[Engine::Sqlite], &[Engine::Csv]);
    topic.routes("file_keeps_booleans_empty_text_and_its_first_field", csv, Engine::DATABASES, reading);
    topic.routes("written_values", &[Engine::Postgres], csv, written_values);
    topic.routes("appending_writes_one_header", sqlite, csv, appending);
    topic.routes("formats_read_back_equal", sqlite, csv, formats_read_back);
    topic.routes("postgres_loads_the_postgresql_csv_format", sqlite, &[Engine::Postgres], loaded_by_postgres);
    topic.routes("unknown_formats_are_refused", sqlite, csv, unknown_formats);
    topic.routes("a_header_that_shows_swapped_columns_is_refused", csv, sqlite, swapped_columns);
}

fn reading(source: &Store, sink: &Store) {
    let columns = [("id", Type::Integer), ("flag", Type::Boolean), ("name", Type::Text)];
    let table =
        Table::new("people", &columns).with([["1", "true", ""], ["2", "false", NULL], ["3", "true", "x"]]);
    sink.create(&table.emptied());
    let options =
        ["source.connect.parameter.columns.types=integer, Boolean, VARCHAR", "source.columns=id,flag,name"];
    source.write_file("people.csv", "\u{feff}1,YES,\"\"\r\n2,off,\n3,t,x,\n");
    run(source, sink).options(&options).succeeds();
    sink.assert_holds(&table);

    for (content, word) in [("1,maybe,x\n", "maybe"), ("1,t\n", "line 1"), ("1,t,x,surplus\n", "line 1")] {
        source.write_file("people.csv", content);
        run(source, sink).options(&options).fails_naming(&[word]);
    }
    sink.assert_holds(&table);
}

/// With no options file.
fn written_values(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE people AS SELECT true AS flag, 1.50 AS price, 1::float8 AS one, 123123123::float8 AS large, \
         timestamp '2021-08-20 16:26:11' AS moment, '\\x00ff'::bytea AS bin, NULL::integer AS absent, 'é,' AS word",
    );
    run(source, sink).succeeds();
    assert_eq!(
        sink.read_file("people.csv"),
        "true,1.50,1.0,1.23123123E8,2021-08-20 16:26:11.0,\\x00ff,,\"é,\"\r\n"
    );
}

fn appending(source: &Store, sink: &Store) {
    source.create(&new_people());
    for _ in 0..2 {
        run(source, sink).mode("incremental").options(&[HEADER]).succeeds();
    }
    sink.assert_holds(&new_people().with(new_people().rows.cells));
    run(source, sink).options(&[HEADER]).succeeds();
    sink.assert_holds(&new_people());
    assert_eq!(sink.tables(), ["people"]);
}

fn awkward() -> Table {
    let rows =
        AWKWARD_TEXT.iter().chain([&NULL]).enumerate().map(|(id, text)| [id.to_string(), text.to_string()]);
    Table::new("people", &[("id", Type::Integer), ("body", Type::Text)]).with(rows)
}

fn formats_read_back(database: &Store, files: &Store) {
    database.create(&awkward());
    let formats: &[&[&str]] = &[
        &["format=RFC4180"],
        &["format=INFORMIX_UNLOAD"],
        &["format=mysql"],
        &["format=POSTGRESQL_TEXT"],
        &["format.quoteMode=NONE", "format.escape=^", "format.nullString=^N"],
    ];
    for format in formats {
        let mut lines = vec!["source.connect.parameter.columns.types=INTEGER,VARCHAR".to_string()];
        let on =
            |side: &'static str| format.iter().map(move |line| format!("{side}.connect.parameter.{line}"));
        let writing: Vec<_> = on("sink").collect();
        lines.extend(on("source"));
        run(database, files).options(&writing.iter().map(String::as_str).collect::<Vec<_>>()).succeeds();
        database.sql("DELETE FROM people");
        let reading: Vec<_> = lines.iter().map(String::as_str).collect();
        run(files, database).options(&reading).args(["--source-columns", "id,body"]).succeeds();
        database.read("people").assert_equal(&awkward().rows, &awkward().rules(), &format.join(" "));
    }
}

fn loaded_by_postgres(source: &Store, judge: &Store) {
    source.create(&awkward());
    let file = source.path("people.csv");
    let options = [
        &format!("source.connect=jdbc:{}", source.endpoint("")),
        &format!("sink.connect=file://{file}"),
        "source.table=people",
        "source.where=body IS NULL OR instr(body, char(10) || '\\\\.') = 0",
        "sink.connect.parameter.format=POSTGRESQL_CSV",
    ];
    rowferry_testkit::rowferry().options(&options).succeeds();
    judge.create(&awkward().emptied());
    judge.sql(&format!("\\copy people FROM '{file}' (FORMAT csv)"));
    // psql itself stops at a line that holds only its end-of-data marker, even inside quotes.
    let mut expected = awkward();
    expected.rows.cells.retain(|row| !row[1].contains("\n\\."));
    judge.assert_holds(&expected);
}

fn unknown_formats(source: &Store, sink: &Store) {
    source.create(&new_people());
    let cases = [
        ("sink.file.format=avro", "avro"),
        ("sink.connect.parameter.format=LOTUS", "LOTUS"),
        ("sink.connect.parameter.format.quoteMode=SOMETIMES", "SOMETIMES"),
        ("sink.connect.parameter.format.delimiter=;;", "delimiter"),
    ];
    for (line, word) in cases {
        run(source, sink).options(&[line]).fails_naming(&[word]);
    }
    assert!(sink.tables().is_empty());
}

fn swapped_columns(source: &Store, sink: &Store) {
    sink.sql("CREATE TABLE people (given text, family text)");
    source.write_file("people.csv", "family,given\nLee,Ann\n");
    let header = "source.connect.parameter.format.firstRecordAsHeader=true";
    run(source, sink).options(&[header]).fails_naming(&["headed family", "source.columns"]);
    run(source, sink).options(&[header, "source.columns=family,given"]).succeeds();
    assert_eq!(sink.list("SELECT given FROM people"), ["Ann"]);
}
