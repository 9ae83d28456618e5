//! Files as people and spreadsheets save them.

use crate::harness::{Fixture, NULL, Sink, Table, assert_mentions, rows};

fn read(text: &str) -> Table {
    Fixture::holding(text, &[]).read(Sink::Untyped).unwrap()
}

#[test]
fn every_layout_gives_the_same_table() {
    for text in [
        "id,name\n1,\"a,b;c\"\n2,d",
        "\u{feff}id,name\r\n1,\"a,b;c\"\r\n2,d\r\n\r\n",
        "id,name\r1,\"a,b;c\"\r2,d\r",
        "id;name\n1;\"a,b;c\"\n2;d\n",
        "id\tname\n1\ta,b;c\n2\td\n",
        "id|name\n1|a,b;c\n2|d\n",
        "\"id\";\"name\"\n\"1\";\"a,b;c\"\n\"2\";\"d\"\n",
        "id, name\n1, \"a,b;c\"\n2, d\n",
        " id ,name \n1,\"a,b;c\"\n\n  \n2,d\n",
        "id,name,,\n1,\"a,b;c\",,\n2,d,,\n",
        "id,name\n1,\"a,b;c\",\n2,d,\n",
        "sep=~\nid~name\n1~a,b;c\n2~d\n",
        "\n\nid,name\n1,\"a,b;c\"\n2,d\n",
        "Orders\nid,name\n1,\"a,b;c\"\n2,d\n",
        "Orders,\n,\nid,name\n1,\"a,b;c\"\n2,d\n",
        "Orders, March\n\nid\tname\n1\ta,b;c\n2\td\n",
        "Orders\n\nid, name\n1, \"a,b;c\"\n2, d\n",
    ] {
        let table = read(text);
        assert_eq!(table.names(), ["id", "name"], "{text:?}");
        assert_eq!(table.rows, rows(&[&["1", "a,b;c"], &["2", "d"]]), "{text:?}");
    }
}

#[test]
fn rows_of_a_table_are_never_taken_for_a_title() {
    for stacked in [
        "id,name\n1,Ann\n\nid,name,city\n3,Cy,Rome\n",
        "n,day\n1,Mon\n2,Tue\n\nid,name,city\n3,Cy,Rome\n",
        "id,name,,\n1,Ann,,\n,,,\nid,name,qty,price\n3,Cy,1,2\n",
    ] {
        assert_mentions(&Fixture::holding(stacked, &[]).refusal(Sink::Untyped), &["line", "second table"]);
    }
    assert_eq!(
        read("Account,123\nFrom,2024-01-01\nTo,2024-02-01\n\nid,name,city\n3,Cy,Rome\n").values(),
        ["3"]
    );
    assert_eq!(read("By,Ann\nRows,1\nDay,Monday\n\nid,name,city\n3,Cy,Rome\n").values(), ["3"]);
    assert_eq!(read(",score\nann,n/a\nbob,5\ncy,7\n").values(), ["ann", "bob", "cy"]);
}

#[test]
fn one_column_is_not_split_at_what_its_values_hold() {
    assert_eq!(read("tags\na;b\nc;d\n").values(), ["a;b", "c;d"]);
    assert_eq!(read("price\n1;5\n\n2;5\n").values(), ["1;5", NULL, "2;5"]);
}

#[test]
fn a_first_row_of_values_is_no_header() {
    let table = read("1,Ada,2024-01-01\n2,Bo,2024-01-02\n");
    assert_eq!((table.names(), table.values()), (vec!["column1", "column2", "column3"], vec!["1", "2"]));
    assert!(table.relation.unnamed);
    assert_eq!(read("city,lat,2024-01-01\nOslo,59.9,3\n").names(), ["city", "lat", "2024-01-01"]);

    let years = "city,2023,2024\nOslo,7,8\n";
    assert_mentions(
        &Fixture::holding(years, &[]).refusal(Sink::Untyped),
        &["line 1", "--header", "--no-header"],
    );
    let table =
        Fixture::holding(years, &[("format.firstRecordAsHeader", "true")]).read(Sink::Untyped).unwrap();
    assert_eq!(table.names(), ["city", "2023", "2024"]);
}

#[test]
fn every_column_gets_a_name_of_its_own() {
    assert_eq!(read(",a,A,a_2,a\n1,2,3,4,5\n").names(), ["column1", "a", "A_3", "a_2", "a_4"]);
}

#[test]
fn a_row_of_delimiters_is_a_row_of_nulls_unless_told_otherwise() {
    let text = "a,b\n1,2\n,\n";
    assert_eq!(read(text).rows, rows(&[&["1", "2"], &[NULL, NULL]]));
    let fixture = Fixture::holding(text, &[("format.ignoreEmptyLines", "true")]);
    assert_eq!(fixture.read(Sink::Untyped).unwrap().rows, rows(&[&["1", "2"]]));
}

#[test]
fn columns_are_selected_by_name() {
    let mut fixture = Fixture::holding("id,Name,age\n1,a,9\n", &[]);
    fixture.selection.columns = Some("age, name".into());
    let table = fixture.read(Sink::Created).unwrap();
    assert_eq!((table.names(), &table.rows), (vec!["age", "Name"], &rows(&[&["9", "a"]])));
    assert_eq!(table.relation.table.as_deref(), Some("t"));

    fixture.selection.columns = Some("size".into());
    assert_mentions(&fixture.refusal(Sink::Created), &["no column size", "id, Name, age"]);
    fixture.selection.filter = Some("id = 1".into());
    assert_mentions(&fixture.refusal(Sink::Created), &["--where", "sqlite:"]);
}

#[test]
fn malformed_files_fail_with_their_line() {
    let cases: [(&[u8], &[&str]); 9] = [
        (b"a,b\n\"x\r\ny\",1\n2\n", &["line 4", "1 field, not 2"]),
        (b"a,b\n1,2,3\n4,5,6\n", &["line 2", "\"3\" is left over"]),
        (b"a,b\nx,y,z\np,1,2\n", &["line 2", "\"z\" is left over"]),
        (b"name\nDoe, John\n", &["line 2", "left over"]),
        (b"a,b\n1,2\n3,\"open\n4,5\n", &["line 3", "never closed"]),
        (b"a,b\n1,\"x\"y\n", &["line 2", "follows the quote"]),
        (b"a,b\n1,\"x\ncaf\xe9\"\n", &["line 3", "UTF-8", "--encoding"]),
        (b"a\0,\0b\0\n\0", &["utf-16le"]),
        (b"", &["empty"]),
    ];
    for (text, parts) in cases {
        assert_mentions(&Fixture::holding(text, &[]).refusal(Sink::Untyped), parts);
    }
}

#[test]
fn limits_are_stated() {
    let endless = format!("a,b\n1,\"{}", "x\n".repeat(1 << 20));
    let fixture = Fixture::holding(endless, &[("format.maxRecordMiB", "1")]);
    assert_mentions(&fixture.refusal(Sink::Untyped), &["line 2", "over 1 MiB"]);
    let wide = Fixture::holding("a,".repeat(20_000), &[]);
    assert_mentions(&wide.refusal(Sink::Untyped), &["line 1", "16384 fields"]);
    assert_eq!(read(&"a,".repeat(16_000)).names().len(), 16_000);
}

#[test]
fn other_formats_are_refused_by_name() {
    assert_mentions(&Fixture::named("t.avro", &[]).refusal(Sink::Untyped), &["reads and writes csv"]);
    assert_mentions(&Fixture::named("t.db", &[]).refusal(Sink::Untyped), &["sqlite:"]);
    assert_mentions(
        &Fixture::named("t.json", &[("file.format", "CSV")]).refusal(Sink::Untyped),
        &["cannot open"],
    );
}
