//! MySQL's and MariaDB's types.

use rowferry_testkit::Engine;
use rowferry_testkit::canonical::{boolean, double, instant, json, number, padded, real, temporal, text};

use super::Judge::{By, RoundTrip};
use super::{Column, Group};

pub const GROUPS: &[Group] = &[
    group("numbers", Engine::MYSQL, NUMBERS),
    group("strings", Engine::MYSQL, STRINGS),
    group("times", Engine::MYSQL, TIMES),
    group("built_in_specials", Engine::MYSQL, SPECIALS),
    group("own_types", &[Engine::MariaDb], MARIADB_ONLY),
    group("own_types", &[Engine::MySql], MYSQL_ONLY),
];

pub const fn group(name: &'static str, sources: &'static [Engine], columns: &'static [Column]) -> Group {
    Group { name, sources, definitions: "", columns }
}

/// `YEAR` and `ZEROFILL` print with leading zeros.
fn zero_filled(value: &str) -> String {
    value.trim_start_matches('0').into()
}

#[rustfmt::skip]
const NUMBERS: &[Column] = &[
    Column("tinyint", By(number), &["-128", "127"]),
    Column("tinyint(1)", By(number), &["0", "1", "2", "-128"]),
    Column("tinyint unsigned", By(number), &["0", "255"]),
    Column("smallint", By(number), &["-32768", "32767"]),
    Column("smallint unsigned", By(number), &["65535"]),
    Column("mediumint", By(number), &["-8388608", "8388607", "-5"]),
    Column("mediumint unsigned", By(number), &["16777215"]),
    Column("int", By(number), &["-2147483648", "2147483647"]),
    Column("int unsigned", By(number), &["4294967295"]),
    Column("int(6) zerofill", By(zero_filled), &["42", "4294967295"]),
    Column("bigint", By(number), &["-9223372036854775808", "9223372036854775807", "9007199254740993"]),
    Column("bigint unsigned", By(number), &["18446744073709551615", "9223372036854775808", "0"]),
    Column("decimal(10,2)", By(number), &["-99999999.99", "0.01", "19.90"]),
    Column("decimal(20,0) unsigned", By(number), &["99999999999999999999"]),
    Column("decimal(65,30)", By(number), &[
        "99999999999999999999999999999999999.999999999999999999999999999999", "-0.000000000000000000000000000001", "0",
    ]),
    Column("float", By(real), &["3.4028234e38", "-1.17549435e-38", "0.1", "16777215", "1.2345678"]),
    Column("double", By(double), &["1.7976931348623157e308", "-2.2250738585072014e-308", "0.30000000000000004", "1e23"]),
    Column("double(12,4)", By(double), &["12345678.1234", "-0.0001"]),
];

#[rustfmt::skip]
const STRINGS: &[Column] = &[
    Column("char(5)", By(padded), &["'ab'", "'日本語のテ'", "' a'", "''"]),
    Column("varchar(4)", By(text), &["'😀😀😀😀'", "'a  '", "''", "'NULL'", "'007'"]),
    Column("varchar(20) collate utf8mb4_bin", By(text), &["'Not bytes: é'"]),
    // This latin1 is Windows-1252, with the five unassigned bytes mapped to control characters.
    Column("varchar(20) charset latin1", By(text), &["'€ Œ é ÿ'", "_latin1 x'818d9d'"]),
    Column("varchar(20) charset cp1251", By(text), &["'Привет'"]),
    Column("varchar(20) charset sjis", By(text), &["'表示ソ'"]),
    Column("varchar(20) charset utf16", By(text), &["'a😀\\t\\n'"]),
    Column("varchar(20) charset utf8mb3", By(text), &["'日本語'"]),
    Column("tinytext", By(text), &["REPEAT('x', 255)", "''"]),
    Column("text", By(text), &["REPEAT('x', 65535)", "'\\\\N'"]),
    Column("mediumtext", By(text), &["REPEAT('é', 40000)"]),
    Column("longtext", By(text), &["REPEAT('😀', 20000)"]),
    Column("binary(4)", By(text), &["x'61'", "x'00000000'", "x'20202020'"]),
    Column("varbinary(20)", By(text), &["x''", "x'00'", "x'5c4e'", "x'ff0a0d091a5c2722'", "'abc '"]),
    Column("tinyblob", By(text), &["REPEAT(x'fe', 255)"]),
    Column("blob", By(text), &["REPEAT(x'5c', 65535)"]),
    Column("mediumblob", By(text), &["REPEAT(x'00', 70000)"]),
    Column("longblob", By(text), &["x'c328'"]),
    Column("enum('b', '2', '1', 'it''s, é', '')", By(text), &["'b'", "'1'", "'2'", "'it''s, é'", "''"]),
    Column("set('x', 'y', '1')", By(text), &["''", "'x,1'", "'y'", "'1'"]),
    Column("json", By(json), &[r#"'{"a": [1, null, "é😀"], "bb": {}}'"#, "'null'", "'[18446744073709551615, 0.1]'"]),
];

#[rustfmt::skip]
const TIMES: &[Column] = &[
    Column("date", By(temporal), &["'0001-01-01'", "'1000-01-01'", "'1582-10-10'", "'2000-02-29'", "'9999-12-31'"]),
    Column("time", By(temporal), &["'-838:59:59'", "'838:59:59'", "'00:00:00'", "'24:00:00'"]),
    Column("time(6)", By(temporal), &["'-00:00:00.000001'", "'100:02:03.456789'", "'16:26:11.1234'"]),
    Column("time(2)", By(temporal), &["'-01:02:03.45'"]),
    Column("datetime", By(temporal), &["'1000-01-01 00:00:00'", "'2021-03-14 02:30:00'", "'2021-11-07 01:30:00'"]),
    Column("datetime(6)", By(temporal), &["'9999-12-31 23:59:59.999999'", "'1969-12-31 23:59:59.000001'"]),
    Column("timestamp null", By(instant), &["'1970-01-01 00:00:01'", "'2038-01-19 03:14:07'"]),
    Column("timestamp(6) null", By(instant), &["'2021-11-07 05:30:00.000001'", "'2021-11-07 06:30:00.5'"]),
    Column("year", By(zero_filled), &["1901", "2155", "0"]),
];

#[rustfmt::skip]
const SPECIALS: &[Column] = &[
    Column("bit(1)", By(boolean), &["b'1'", "b'0'"]),
    Column("bit(10)", By(text), &["b'101'", "b'1111111111'"]),
    Column("bit(64)", By(text), &["18446744073709551615", "0", "x'5c0a095c0a095c4e'"]),
    Column("geometry", RoundTrip, &[
        "ST_GeomFromText('POINT(0.30000000000000004 -2)')", "ST_GeomFromText('LINESTRING(0 0, 1 1)', 3857)",
        "ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 1), LINESTRING(0 0, 2 2))')",
    ]),
    Column("point", RoundTrip, &["ST_GeomFromText('POINT(48.85 2.35)', 4326)"]),
    Column("polygon", RoundTrip, &["ST_GeomFromText('POLYGON((0 0, 4 0, 4 4, 0 0))')"]),
    Column("multipoint", RoundTrip, &["ST_GeomFromText('MULTIPOINT(0 0, 1 2)')"]),
];

#[rustfmt::skip]
const MARIADB_ONLY: &[Column] = &[
    Column("uuid", By(text), &["'123e4567-e89b-12d3-a456-426614174000'", "'00000000-0000-0000-0000-000000000000'"]),
    Column("inet4", By(text), &["'192.0.2.1'"]),
    Column("inet6", By(text), &["'2001:db8::1'", "'::ffff:192.0.2.1'"]),
    // MariaDB keeps JSON as written.
    Column("json", By(text), &[r#"'{"b": 1,  "a": 2, "a": 3}'"#, "'[1.0000000000000000000000001]'"]),
];

#[rustfmt::skip]
const MYSQL_ONLY: &[Column] = &[
    Column("point srid 4326", RoundTrip, &["ST_GeomFromText('POINT(48.85 2.35)', 4326)"]),
    Column("varchar(20) collate utf8mb4_0900_as_cs", By(text), &["'É '"]),
];
