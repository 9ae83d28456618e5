//! The values that JSON lacks, from the shell's constructors and from Extended JSON.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rowferry_core::value::{Timestamp, parse_uuid};

use super::parse::Problem;
use super::{
    EPOCH_MILLIS, Raw, UUID_SUBTYPE, decimal, fields, json, parse_object_id, tag, write_binary, write_fixed,
    write_string,
};

/// Appends a value made from the arguments, and returns its type.
type Make = fn(&[Raw<'_>], &mut Vec<u8>) -> Option<u8>;

/// The name in Extended JSON, the names in the shell, and the maker.
const TYPES: &[(&str, &[&str], Make)] = &[
    ("$oid", &["ObjectId"], |all, out| {
        Some(write_fixed(out, tag::OBJECT_ID, parse_object_id(only(all)?.text()?)?))
    }),
    ("$date", &["ISODate", "Date"], date),
    ("$numberInt", &["NumberInt", "Int32"], |all, out| {
        Some(write_fixed(out, tag::INT, number(all)?.parse::<i32>().ok()?.to_le_bytes()))
    }),
    ("$numberLong", &["NumberLong", "Long"], |all, out| {
        Some(write_fixed(out, tag::LONG, number(all)?.parse::<i64>().ok()?.to_le_bytes()))
    }),
    ("$numberDouble", &["Double"], |all, out| Some(double(number(all)?.parse().ok()?, out))),
    ("$numberDecimal", &["NumberDecimal", "Decimal128"], |all, out| {
        Some(write_fixed(out, tag::DECIMAL, decimal::from_text(number(all)?.as_bytes())?))
    }),
    ("$uuid", &["UUID"], |all, out| Some(write_binary(out, UUID_SUBTYPE, &parse_uuid(only(all)?.text()?)?))),
    ("$binary", &["BinData"], binary),
    ("$timestamp", &["Timestamp"], |all, out| {
        let [time, increment] = pair(all, ["t", "i"])?.map(|part| u32::try_from(part.integer()?).ok());
        Some(write_fixed(out, tag::TIMESTAMP, (u64::from(time?) << 32 | u64::from(increment?)).to_le_bytes()))
    }),
    ("$regularExpression", &["RegExp"], |all, out| match pair(all, ["pattern", "options"]) {
        Some([pattern, options]) => write_regex(pattern.text()?, options.text()?, out),
        None => write_regex(only(all)?.text()?, b"", out),
    }),
    ("$minKey", &["MinKey"], |_, _| Some(tag::MIN_KEY)),
    ("$maxKey", &["MaxKey"], |_, _| Some(tag::MAX_KEY)),
    ("$undefined", &["undefined"], |_, _| Some(tag::UNDEFINED)),
    ("$symbol", &[], |all, out| Some(write_string(out, only(all)?.text()?)).and(Some(tag::SYMBOL))),
    ("$code", &["Code"], code),
    ("$dbPointer", &[], |all, out| {
        let [name, id] = pair(all, ["$ref", "$id"]).filter(|[_, id]| id.tag == tag::OBJECT_ID)?;
        write_string(out, name.text()?);
        Some(write_fixed::<12>(out, tag::POINTER, id.fixed()))
    }),
];

pub fn is_wrapper(name: &[u8]) -> bool {
    name.starts_with(b"$") && TYPES.iter().any(|(wrapper, ..)| wrapper.as_bytes() == name)
}

/// Reads a document whose first name [is a wrapper's](is_wrapper).
pub fn unwrap(wrapper: Raw<'_>, out: &mut Vec<u8>) -> Option<u8> {
    let (names, values): (Vec<_>, Vec<_>) = fields(wrapper.bytes).map_while(Result::ok).unzip();
    let ([name] | [name @ b"$code", b"$scope"]) = names[..] else { return None };
    TYPES.iter().find(|(wrapper, ..)| wrapper.as_bytes() == name)?.2(&values, out)
}

pub fn construct(name: &[u8], arguments: &[u8], out: &mut Vec<u8>) -> Result<u8, Problem> {
    match name {
        b"NaN" if arguments.is_empty() => return Ok(double(f64::NAN, out)),
        b"Infinity" if arguments.is_empty() => return Ok(double(f64::INFINITY, out)),
        _ => {}
    }
    let known = TYPES.iter().find(|(_, names, _)| names.iter().any(|own| own.as_bytes() == name));
    let values: Vec<_> = fields(arguments).map_while(Result::ok).map(|(_, value)| value).collect();
    known.ok_or("this is no value; text needs quotes")?.2(&values, out)
        .ok_or("a constructor has wrong arguments")
}

pub fn write_regex(pattern: &[u8], options: &[u8], out: &mut Vec<u8>) -> Option<u8> {
    let mut options = options.to_vec();
    options.sort_unstable();
    for part in [pattern, &options] {
        out.extend_from_slice(Some(part).filter(|part| !part.contains(&0))?);
        out.push(0);
    }
    Some(tag::REGEX)
}

fn only<'a>(all: &[Raw<'a>]) -> Option<Raw<'a>> {
    if let [only] = all { Some(*only) } else { None }
}

/// Two arguments, or one document that has them by name.
fn pair<'a>(all: &[Raw<'a>], [first, second]: [&str; 2]) -> Option<[Raw<'a>; 2]> {
    all.try_into().ok().or_else(|| Some([only(all)?.get(first)?, only(all)?.get(second)?]))
}

/// The spelling of one argument, which may be in quotes.
fn number(all: &[Raw<'_>]) -> Option<String> {
    let value = only(all)?;
    let quoted = value.text().map(|text| String::from_utf8_lossy(text).into_owned());
    Some(quoted.unwrap_or_else(|| json::spell(value, json::Style::Extended)))
}

fn double(float: f64, out: &mut Vec<u8>) -> u8 {
    write_fixed(out, tag::DOUBLE, float.to_le_bytes())
}

/// A time without a zone is in UTC.
fn date(all: &[Raw<'_>], out: &mut Vec<u8>) -> Option<u8> {
    let spelt = |text| {
        let parsed =
            Timestamp::parse(text).filter(|parsed| parsed.value.is_real() && parsed.finer_digit.is_none())?;
        let micros = parsed.value.0.checked_sub(parsed.offset.unwrap_or(0))?;
        (micros % 1000 == 0).then_some(micros / 1000 + EPOCH_MILLIS)
    };
    let millis = match all {
        [] => SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_millis() as i64,
        [value] => value.integer().or_else(|| spelt(value.text()?))?,
        _ => return None,
    };
    Some(write_fixed(out, tag::DATE, millis.to_le_bytes()))
}

fn binary(all: &[Raw<'_>], out: &mut Vec<u8>) -> Option<u8> {
    let [subtype, base64] = pair(all, ["subType", "base64"])?;
    let subtype = match subtype.text() {
        Some(digits) => u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?,
        None => subtype.integer()?.try_into().ok()?,
    };
    Some(write_binary(out, subtype, &STANDARD.decode(base64.text()?).ok()?))
}

fn code(all: &[Raw<'_>], out: &mut Vec<u8>) -> Option<u8> {
    match all {
        [code] => Some(write_string(out, code.text()?)).and(Some(tag::CODE)),
        [code, scope] if scope.tag == tag::DOCUMENT => {
            out.extend_from_slice(&((4 + code.bytes.len() + scope.bytes.len()) as u32).to_le_bytes());
            write_string(out, code.text()?);
            out.extend_from_slice(scope.bytes);
            Some(tag::SCOPED_CODE)
        }
        _ => None,
    }
}
