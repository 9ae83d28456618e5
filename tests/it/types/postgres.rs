//! PostgreSQL's types.

use rowferry_testkit::Engine;
use rowferry_testkit::canonical::{boolean, double, instant, json, number, padded, real, temporal, text};

use super::Judge::{By, CastBack};
use super::{Column, Group};

pub const GROUPS: &[Group] = &[
    group("numbers", NUMBERS),
    group("strings", STRINGS),
    group("times", TIMES),
    group("built_in_specials", SPECIALS),
    group("arrays_and_ranges", COLLECTIONS),
    Group { definitions: USER_TYPES, ..group("user_types", USER_DEFINED) },
];

const fn group(name: &'static str, columns: &'static [Column]) -> Group {
    Group { name, sources: Engine::POSTGRES, definitions: "", columns }
}

#[rustfmt::skip]
const NUMBERS: &[Column] = &[
    Column("smallint", By(number), &["-32768", "32767", "0"]),
    Column("integer", By(number), &["-2147483648", "2147483647", "0"]),
    Column("bigint", By(number), &["-9223372036854775808", "9223372036854775807", "9007199254740993"]),
    Column("oid", By(number), &["0", "4294967295"]),
    Column("numeric(10,2)", By(number), &["-99999999.99", "0.01", "0", "19.90", "-0.07"]),
    Column("numeric(4,4)", By(number), &["0.9999", "-0.0001"]),
    Column("numeric(18,4)", By(number), &["99999999999999.9999", "-12345678901234.5678", "10000"]),
    Column("numeric(38,0)", By(number), &["repeat('9', 38)::numeric", "-1", "100000000"]),
    Column("numeric(65,30)", By(number), &["(repeat('9', 35) || '.' || repeat('9', 30))::numeric", "-1e-30"]),
    Column("numeric(100,50)", By(number), &["(repeat('1', 50) || '.' || repeat('7', 50))::numeric", "-1e-50"]),
    Column("numeric(5,-3)", By(number), &["99999000", "-1000", "0"]),
    Column("numeric", By(number), &["1e100", "-1e-100", "1.50", "0", "123456789012345678901234567890.000000001"]),
    Column("real", By(real), &["3.4028235e38", "-1.17549435e-38", "1e-45", "0.1", "16777216", "1.2345678"]),
    Column("double precision", By(double), &[
        "1.7976931348623157e308", "-2.2250738585072014e-308", "5e-324", "0.30000000000000004", "1e22", "1e23", "3",
    ]),
    Column("boolean", By(boolean), &["true", "false"]),
    Column("money", CastBack, &["'-92233720368547758.08'", "'92233720368547758.07'", "'1234.50'"]),
];

#[rustfmt::skip]
const STRINGS: &[Column] = &[
    Column("text", By(text), &["''", "' '", "'007'", "'1e5'", "'true'", "E'\\\\N'", "repeat('é😀', 20000)"]),
    Column("varchar(4)", By(text), &["'😀😀😀😀'", "'a  '", "''", "'1.50'"]),
    Column("varchar(20000)", By(text), &["repeat('😀', 20000)"]),
    Column("varchar", By(text), &["repeat('x', 70000)", "''"]),
    Column("char(5)", By(padded), &["'ab'", "'日本語のテ'", "' a'", "''"]),
    Column("char(300)", By(padded), &["repeat('x', 300)", "'y'"]),
    Column("name", By(text), &["'pg_class'", "repeat('n', 63)"]),
    Column("\"char\"", By(text), &["'x'"]),
    Column("bytea", By(text), &[
        "''", "'\\x00'", "'\\x5c4e'", "'\\xff0a0d091a5c2722'", "'abc'",
        "(SELECT decode(string_agg(lpad(to_hex(n), 2, '0'), ''), 'hex') FROM generate_series(0, 255) n)",
    ]),
    Column("uuid", By(text), &[
        "'00000000-0000-0000-0000-000000000000'", "'123e4567-e89b-12d3-a456-426614174000'",
        "'ffffffff-ffff-ffff-ffff-ffffffffffff'",
    ]),
    Column("json", By(text), &[
        r#"'{"b": 1,  "a": 2, "a": 3}'"#, "'null'", "'1.0000000000000000000000001'", r#"'"\u00e9"'"#, "' [ ] '",
    ]),
    Column("jsonb", By(json), &[
        r#"'{"a": [1, null, "é\n\"😀"], "bb": {}}'"#, "'null'", r#"'""'"#, "'[123456789012345678901234567890.10]'",
    ]),
    Column("xml", By(text), &["'<a b=\"1\">é &amp; <c/></a>'", "'plain content'"]),
];

#[rustfmt::skip]
const TIMES: &[Column] = &[
    Column("date", By(temporal), &["'0001-01-01'", "'1582-10-10'", "'1969-12-31'", "'2000-02-29'", "'9999-12-31'"]),
    Column("time", By(temporal), &["'00:00:00'", "'23:59:59.999999'", "'24:00:00'", "'16:26:11.1234'"]),
    Column("time(0)", By(temporal), &["'12:00:00'"]),
    Column("timetz", CastBack, &["'16:26:11.1234+05:30'", "'00:00:00-15:59'", "'24:00:00+00'", "'01:02:03+00:19:32'"]),
    Column("timestamp", By(temporal), &[
        "'0001-01-01 00:00:00'", "'1969-12-31 23:59:59.999999'", "'9999-12-31 23:59:59.999999'",
        // In the gap and in the overlap of the zone that the binary runs in.
        "'2021-03-14 02:30:00'", "'2021-11-07 01:30:00'", "'1999-12-31 23:59:59.000001'",
    ]),
    Column("timestamp(3)", By(temporal), &["'2021-08-20 16:26:11.12'"]),
    Column("timestamptz", By(instant), &[
        "'1900-01-01 00:00:00+00'", "'1970-01-01 00:00:00+00'", "'2021-11-07 01:30:00-04'",
        "'2021-11-07 01:30:00-05'", "'2038-01-19 03:14:08.000001+00'", "'9999-12-31 23:59:59.999999+00'",
    ]),
    Column("interval", CastBack, &[
        "'0'", "'1 year 2 months 3 days 04:05:06.789'", "'-1 month +1 day -00:00:00.000001'", "'36 hours'",
        "'178000000 years'", "'-2562047788:00:54'",
    ]),
    Column("interval year to month", CastBack, &["'1-6'"]),
];

#[rustfmt::skip]
const SPECIALS: &[Column] = &[
    Column("bit(1)", By(boolean), &["B'1'", "B'0'"]),
    Column("bit(10)", By(text), &["B'0000000101'", "B'1111111111'"]),
    Column("bit(70)", By(text), &["repeat('01', 35)::bit(70)"]),
    Column("varbit", By(text), &["B''", "B'0'", "B'00'", "B'101010101'"]),
    Column("inet", CastBack, &["'192.0.2.1'", "'192.0.2.1/24'", "'2001:db8::1'", "'::ffff:192.0.2.1'"]),
    Column("cidr", CastBack, &["'192.0.2.0/24'", "'2001:db8::/32'"]),
    Column("macaddr", CastBack, &["'08:00:2b:01:02:03'"]),
    Column("macaddr8", CastBack, &["'08:00:2b:01:02:03:04:05'"]),
    Column("point", CastBack, &["'(0.30000000000000004,-1e300)'"]),
    Column("line", CastBack, &["'{1,-1,0.5}'"]),
    Column("lseg", CastBack, &["'[(0,0),(1,1)]'"]),
    Column("box", CastBack, &["'(2,2),(0,0)'"]),
    Column("path", CastBack, &["'[(0,0),(1,1)]'", "'((0,0),(1,1),(2,0))'"]),
    Column("polygon", CastBack, &["'((0,0),(1,1),(2,0))'"]),
    Column("circle", CastBack, &["'<(1,2),3>'"]),
    Column("tsvector", CastBack, &["'cat:1A,3 ''it''''s'':2'", "''"]),
    Column("tsquery", CastBack, &["'cat & (dog | !rat:*)'"]),
    Column("jsonpath", CastBack, &["'$.a[*] ? (@ > 1)'"]),
    Column("pg_lsn", CastBack, &["'16/B374D848'"]),
    Column("xid8", CastBack, &["'18446744073709551615'"]),
    Column("tid", CastBack, &["'(1,2)'"]),
    Column("regtype", CastBack, &["'integer'"]),
];

#[rustfmt::skip]
const COLLECTIONS: &[Column] = &[
    Column("integer[]", CastBack, &["'{}'", "'{1,NULL,-3}'", "'{{1,2},{3,4}}'", "'[0:1]={7,8}'"]),
    Column("text[]", CastBack, &[r#"ARRAY['', 'NULL', NULL, 'a,b', '"', '\', '{}', ' é ', E'\n']"#]),
    Column("varchar(3)[]", CastBack, &["'{abc}'"]),
    Column("numeric[]", CastBack, &["'{1.50,NaN,1e-40}'"]),
    Column("float8[]", CastBack, &["'{0.30000000000000004,-Infinity}'"]),
    Column("bytea[]", CastBack, &["ARRAY['\\x00ff'::bytea, '']"]),
    Column("timestamptz[]", CastBack, &["'{2021-08-20 16:26:11.1234+02,infinity}'"]),
    Column("jsonb[]", CastBack, &[r#"ARRAY['{"a": "\""}'::jsonb, 'null', NULL]"#]),
    Column("box[]", CastBack, &["'{(1,1),(0,0);(2,2),(1,1)}'"]),
    Column("int4range", CastBack, &["'empty'", "'[1,10)'", "'(,)'"]),
    Column("int8range", CastBack, &["'[1,)'"]),
    Column("numrange", CastBack, &["'(1.50,2.5]'"]),
    Column("daterange", CastBack, &["'[2021-02-01,infinity]'"]),
    Column("tsrange", CastBack, &["'[2021-02-01 10:00,2021-02-03)'"]),
    Column("tstzrange", CastBack, &["'[2021-02-01 10:00+02,)'"]),
    Column("int4multirange", CastBack, &["'{}'", "'{[1,3),[5,8)}'"]),
];

const USER_TYPES: &str = "
    CREATE TYPE mood AS ENUM ('sad', '', 'it''s \"ok\", é');
    CREATE DOMAIN price AS numeric(10,2) CHECK (VALUE >= 0);
    CREATE DOMAIN tags AS text[];
    CREATE TYPE pair AS (label text, feeling mood, amount price);
    CREATE TYPE floatrange AS RANGE (subtype = float8);";

#[rustfmt::skip]
const USER_DEFINED: &[Column] = &[
    Column("mood", By(text), &["'sad'", "''", "'it''s \"ok\", é'"]),
    Column("mood[]", CastBack, &["'{sad,NULL,\"\"}'"]),
    Column("price", By(number), &["19.90"]),
    Column("tags", CastBack, &["'{a,b}'"]),
    Column("pair", CastBack, &["ROW('a,\"b)', 'sad', 1.5)", "ROW('', NULL, NULL)", "ROW(NULL, NULL, NULL)"]),
    Column("pair[]", CastBack, &["ARRAY[ROW('x y', '', 0)::pair]"]),
    Column("floatrange", CastBack, &["'[0.1,0.30000000000000004]'"]),
];
