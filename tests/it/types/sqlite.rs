//! SQLite's storage classes, under declared types that they honour and ones that they do not.

use rowferry_testkit::Engine;
use rowferry_testkit::canonical::{boolean, double, number, temporal, text};

use super::Judge::By;
use super::{Column, Group};

pub const GROUPS: &[Group] = &[
    Group { name: "as_declared", sources: &[Engine::Sqlite], definitions: "", columns: AS_DECLARED },
    Group { name: "against_the_declaration", sources: &[Engine::Sqlite], definitions: "", columns: STRAY },
];

#[rustfmt::skip]
const AS_DECLARED: &[Column] = &[
    Column("INTEGER", By(number), &["-9223372036854775808", "9223372036854775807", "0"]),
    Column("REAL", By(double), &[
        "ieee754_from_blob(x'7fefffffffffffff')", "ieee754_from_blob(x'0000000000000001')", "0.1 + 0.2", "3",
    ]),
    // Whatever its name, a float in SQLite has 64 bits.
    Column("FLOAT", By(double), &["0.1 + 0.2"]),
    Column("TEXT", By(text), &["''", "'007'", "' é😀 '", "'1e5'", "'NULL'", "printf('%.70000c', 'x')"]),
    Column("VARCHAR(4)", By(text), &["'😀😀😀😀'", "'a  '"]),
    Column("BLOB", By(text), &["x''", "x'00'", "x'ff0a0d091a5c2722'"]),
    Column("NUMERIC", By(number), &["9223372036854775807", "1.5", "-0.25"]),
    Column("DECIMAL(10,2)", By(number), &["19.9", "-99999999.99", "5"]),
    Column("BOOLEAN", By(boolean), &["1", "0"]),
    Column("DATE", By(temporal), &["'2021-08-20'", "'9999-12-31'"]),
    Column("TIME", By(temporal), &["'16:26:11'", "'23:59:59.999'"]),
    Column("DATETIME", By(temporal), &["'2021-03-14 02:30:00'", "'2021-08-20 16:26:11.1234'"]),
];

#[rustfmt::skip]
const STRAY: &[Column] = &[
    Column("SMALLINT", By(number), &["1", "9223372036854775807"]),
    Column("INTEGER", By(text), &["1", "2.5", "'n/a'", "''"]),
    Column("REAL", By(text), &["1.5", "'unknown'"]),
    Column("VARCHAR(3)", By(text), &["'abc'", "'far longer than three'"]),
    Column("CHAR(5)", By(text), &["'a '", "'a'"]),
    Column("DECIMAL(5,2)", By(number), &["1.25", "1.0625", "123456789"]),
    Column("BOOLEAN", By(text), &["1", "2", "'maybe'"]),
    Column("DATE", By(text), &["'2021-08-20'", "'2021-02-30'", "'yesterday'", "1629476771"]),
    Column("DATETIME", By(text), &["'2021-08-20 16:26:11.123456789'", "2459447.5"]),
    Column("", By(text), &["9007199254740993", "0.1 + 0.2", "'text'", "x'00ff'"]),
];
