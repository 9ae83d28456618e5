//! ReplicaDB's formats and `columns.types`.

use rowferry_core::{Cancel, Kind, Mode};

use crate::harness::{Fixture, NULL, Parameters, Sink, assert_mentions, columns, rows};

fn line(parameters: Parameters<'_>) -> String {
    let fixture = Fixture::named("t.csv", parameters);
    let columns = columns(&["n", "a", "b", "c", "d", "e"], &[Kind::INT64]);
    fixture.write(Mode::Complete, &columns, &rows(&[&["1", "#a", "b,\"\\\n", NULL, "", "e "]])).unwrap();
    fixture.text()
}

#[test]
fn each_format_has_its_own_spelling() {
    for (format, expected) in [
        ("default", "1,\"#a\",\"b,\"\"\\\n\",,\"\",\"e \"\r\n"),
        ("TDF", "1\t\"#a\"\t\"b,\"\"\\\n\"\t\t\"\"\t\"e \"\r\n"),
        ("INFORMIX_UNLOAD", "1|\"#a\"|\"b,\"\"\\\\\n\"||\"\"|\"e \"\n"),
        ("MONGO_CSV", "1,\"#a\",\"b,\"\"\\\n\",,\"\",\"e \"\r\n"),
        ("MYSQL", "1\t#a\tb,\"\\\\\\n\t\\N\t\te \n"),
        ("ORACLE", "1,\"#a\",\"b,\"\"\\\\\",\\N,\"\",e\n"),
        ("POSTGRESQL_CSV", "\"1\",\"#a\",\"b,\"\"\\\n\",,\"\",\"e \"\n"),
        ("POSTGRESQL_TEXT", "\"1\"\t\"#a\"\t\"b,\"\"\\\\\n\"\t\\N\t\"\"\t\"e \"\n"),
    ] {
        assert_eq!(line(&[("format", format)]), expected, "{format}");
    }
}

#[test]
fn each_quote_mode_has_its_own_spelling() {
    for (mode, expected) in [
        ("all", "\"1\",\"#a\",\"b,\"\"\\\\\n\",\"\\N\",\"\",\"e \"~"),
        ("NON_NUMERIC", "1,\"#a\",\"b,\"\"\\\\\n\",\\N,\"\",\"e \"~"),
        ("NONE", "1,#a,b\\,\"\\\\\\n,\\N,\"\",e ~"),
    ] {
        let overrides =
            [("format.escape", "\\"), ("format.nullString", "\\N"), ("format.recordSeparator", "~")];
        assert_eq!(
            line(&[&[("format", "DEFAULT"), ("format.quoteMode", mode)], &overrides[..]].concat()),
            expected
        );
    }
}

#[test]
fn wrong_settings_are_refused() {
    for (key, value, expected) in [
        ("file.format", "avro", "cannot use the file format"),
        ("format", "CSV2", "RFC4180"),
        ("format.quoteMode", "SOME", "ALL_NON_NULL"),
        ("format.quoteMode", "NONE", "escape"),
        ("format.delimiter", "||", "exactly one character"),
        ("format.delimiter", "\"", "same as the quote"),
        ("format.delimiter", "\n", "line break"),
        ("format.nullString", "a,b", "NULL text"),
        ("format.trim", "maybe", "true or false"),
        ("encoding", "klingon", "windows-1252"),
    ] {
        let fixture = Fixture::named("t.csv", &[("format", "DEFAULT"), (key, value)]);
        let error = rowferry_files::open_sink(&fixture.endpoint, &Cancel::default()).err().unwrap();
        assert_mentions(error.message(), &[expected]);
    }
}

#[test]
fn text_that_would_read_back_as_null_is_refused() {
    let fixture = Fixture::named("t.csv", &[("format", "MYSQL"), ("format.nullString", "NULL")]);
    let error = fixture.write(Mode::Complete, &columns(&["a"], &[]), &rows(&[&["NULL"]])).unwrap_err();
    assert_mentions(error.message(), &["column a", "\"NULL\""]);
    assert_eq!(fixture.file_count(), 0);
}

#[test]
fn bytes_are_written_in_hex() {
    for (format, expected) in [("DEFAULT", "\\x6162\r\n\\x\r\n"), ("MYSQL", "\\\\x6162\n\\\\x\n")] {
        let fixture = Fixture::named("t.csv", &[("format", format)]);
        fixture.write(Mode::Complete, &columns(&["a"], &[Kind::BYTES]), &rows(&[&["ab"], &[""]])).unwrap();
        assert_eq!(fixture.text(), expected);
        assert_eq!(fixture.read(Sink::Existing(&[Kind::BYTES])).unwrap().values(), ["\\x6162", "\\x"]);
    }
}

#[test]
fn fields_are_read_as_their_declared_types() {
    let types = "varchar, TINYINT ,NUMERIC,FLOAT,DATE,TIMESTAMP,BOOLEAN,BLOB";
    let text = "\u{feff}\"\",-128,1.50,123123123.33,2021-8-2,2021-08-20 16:26:11.120000000,Yes,007\n\n,\"\",,,,,off,,,\n";
    let table = Fixture::holding(text, &[("format", "DEFAULT"), ("columns.types", types)])
        .read(Sink::Created)
        .unwrap();
    let expected = rows(&[
        &["", "-128", "1.50", "123123120.0", "2021-08-02", "2021-08-20 16:26:11.12", "true", "007"],
        &[NULL, NULL, NULL, NULL, NULL, NULL, "false", NULL],
    ]);
    assert_eq!(table.rows, expected);
}

#[test]
fn a_field_that_is_not_of_its_type_fails_whatever_the_sink() {
    for (kind, value) in
        [("TINYINT", "128"), ("DATE", "20/8/21"), ("DATE", "25/12/2024"), ("BOOLEAN", "maybe")]
    {
        let fixture =
            Fixture::holding(format!("\n{value}"), &[("format", "DEFAULT"), ("columns.types", kind)]);
        for sink in [Kind::TEXT, Kind::INT64, Kind::Date] {
            assert_mentions(&fixture.refusal(Sink::Existing(&[sink])), &["t.csv, line 2", value]);
        }
    }
}

#[test]
fn short_and_long_records_fail() {
    for (text, expected) in
        [("a,b\nc\n", "1 field, not 2"), ("a,b\nc,d,e\n", "\"e\" is left over"), ("a,b\n\n", "1 field")]
    {
        assert_mentions(
            &Fixture::holding(text, &[("format", "RFC4180")]).refusal(Sink::Untyped),
            &["line 2", expected],
        );
    }
}

#[test]
fn escapes_and_blanks_are_read_as_the_format_says() {
    let read =
        |text: &str, format| Fixture::holding(text, &[("format", format)]).read(Sink::Untyped).unwrap().rows;
    assert_eq!(
        read("a\\tb\\q\\\t\\\nc\t\\N\t\\\\N\t\n", "MYSQL"),
        rows(&[&["a\tb\\q\t\nc", NULL, "\\N", ""]])
    );
    assert_eq!(read(" a \t \" b \" \t \n", "TDF"), rows(&[&["a", " b ", NULL]]));
    assert_eq!(read(" a ,\" b\\\" \",\\N,\n", "ORACLE"), rows(&[&["a", "b\"", NULL, NULL]]));
}

#[test]
fn only_listed_names_find_sink_columns() {
    let parameters = [("format", "DEFAULT"), ("format.firstRecordAsHeader", "true")];
    for (header, names) in [("id,name", ["id", "name"]), ("INTEGER, INTEGER", ["column1", "column2"])] {
        let mut fixture = Fixture::holding(format!("{header}\n1,a\n"), &parameters);
        let table = fixture.read(Sink::Untyped).unwrap();
        assert_eq!((table.names(), table.relation.unnamed), (names.to_vec(), true));

        fixture.selection.columns = Some("name, \"Id\"".into());
        fixture.selection.filter = Some("false".into());
        let table = fixture.read(Sink::Untyped).unwrap();
        assert_eq!((table.names(), table.relation.unnamed), (vec!["name", "Id"], false));
        assert_eq!(table.rows, rows(&[&["1", "a"]]));
    }
}

#[test]
fn an_empty_file_with_types_has_no_rows() {
    let fixture = Fixture::holding("", &[("format", "DEFAULT"), ("columns.types", "INTEGER,DATE")]);
    assert_eq!(fixture.read(Sink::Created).unwrap().rows, rows(&[]));
}
