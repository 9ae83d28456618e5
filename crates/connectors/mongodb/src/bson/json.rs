//! BSON values as JSON text.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rowferry_core::value::write_hex;
use rowferry_core::{Error, Result, Value};

use super::{MOST_DEPTH, Raw, decimal, fields, malformed, tag, typed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// As `Extended`, but an ObjectId and a date are bare strings.
    Plain,
    /// Relaxed Extended JSON, except that a finite decimal is a bare number too.
    Extended,
    /// Extended JSON from which the [shell dialect](super::Dialect::Shell) reads the very same bytes.
    Exact,
}

pub fn write(value: Raw<'_>, style: Style, out: &mut Vec<u8>) -> Result<()> {
    write_nested(value, style, 0, out)
}

/// For a message, or for a command that is kept as text.
pub fn spell(value: Raw<'_>, style: Style) -> String {
    let mut text = Vec::new();
    write(value, style, &mut text).map_or("?".to_owned(), |()| String::from_utf8_lossy(&text).into_owned())
}

fn write_nested(value: Raw<'_>, style: Style, depth: usize, out: &mut Vec<u8>) -> Result<()> {
    let is_array = match value.tag {
        // A change event or a command wraps a few more levels around what is stored.
        _ if depth > MOST_DEPTH + 20 => {
            return Err(Error::data(format!("a document is nested more than {MOST_DEPTH} levels deep")));
        }
        tag::DOCUMENT => false,
        tag::ARRAY => true,
        tag::SCOPED_CODE => {
            let code = Raw::at(tag::CODE, &value.bytes[4..]).ok_or_else(malformed)?;
            let scope = Raw::at(tag::DOCUMENT, &value.bytes[4 + code.bytes.len()..]).ok_or_else(malformed)?;
            write_scalar(code, style, out);
            out.pop();
            out.extend_from_slice(br#","$scope":"#);
            write_nested(scope, style, depth + 1, out)?;
            out.push(b'}');
            return Ok(());
        }
        _ => {
            write_scalar(value, style, out);
            return Ok(());
        }
    };
    out.push(if is_array { b'[' } else { b'{' });
    for (position, field) in fields(value.bytes).enumerate() {
        let (name, member) = field?;
        out.extend((position > 0).then_some(b','));
        if style == Style::Exact && position == 0 && !is_array && typed::is_wrapper(name) {
            // Spelt with an escape, it is a name like any other.
            out.extend_from_slice(br#""\u0024"#);
            out.extend_from_slice(&name[1..]);
            out.extend_from_slice(b"\":");
        } else if !is_array {
            write_string(name, out);
            out.push(b':');
        }
        write_nested(member, style, depth + 1, out)?;
    }
    out.push(if is_array { b']' } else { b'}' });
    Ok(())
}

fn write_scalar(value: Raw<'_>, style: Style, out: &mut Vec<u8>) {
    let is_plain = style == Style::Plain;
    match value.tag {
        tag::NULL => out.extend_from_slice(b"null"),
        tag::BOOL => Value::Bool(value.bytes[0] != 0).write_text(out),
        tag::STRING => write_string(value.text().unwrap_or_default(), out),
        tag::INT | tag::LONG => {
            let number = Value::Int(value.integer().unwrap_or_default());
            let is_bare = value.tag == tag::INT || style != Style::Exact;
            write_number("$numberLong", is_bare, out, |out| number.write_text(out));
        }
        tag::DOUBLE => {
            let float = f64::from_le_bytes(value.fixed());
            write_number("$numberDouble", float.is_finite(), out, |out| {
                Value::Float64(float).write_text(out)
            });
        }
        tag::DECIMAL => {
            let is_bare = style != Style::Exact && decimal::is_finite(value.fixed());
            write_number("$numberDecimal", is_bare, out, |out| decimal::write(value.fixed(), out));
        }
        tag::OBJECT_ID => wrap("$oid", is_plain, out, |out| quote(out, |out| write_hex(value.bytes, out))),
        tag::DATE => write_date(value, is_plain, out),
        tag::BINARY => {
            let (subtype, bytes) = value.binary().unwrap_or_default();
            let base64 = STANDARD.encode(bytes);
            append(out, format_args!(r#"{{"$binary":{{"base64":"{base64}","subType":"{subtype:02x}"}}}}"#));
        }
        tag::TIMESTAMP => {
            let both = u64::from_le_bytes(value.fixed());
            append(out, format_args!(r#"{{"$timestamp":{{"t":{},"i":{}}}}}"#, both >> 32, both as u32));
        }
        tag::REGEX => wrap("$regularExpression", false, out, |out| {
            for (start, part) in
                [r#"{"pattern":"#, r#","options":"#].iter().zip(value.bytes.split(|&byte| byte == 0))
            {
                out.extend_from_slice(start.as_bytes());
                write_string(part, out);
            }
            out.push(b'}');
        }),
        tag::CODE | tag::SYMBOL => {
            let name = if value.tag == tag::CODE { "$code" } else { "$symbol" };
            wrap(name, false, out, |out| write_string(value.text().unwrap_or_default(), out));
        }
        tag::POINTER => wrap("$dbPointer", false, out, |out| {
            let (name, id) = value.bytes.split_at(value.bytes.len() - 12);
            out.extend_from_slice(br#"{"$ref":"#);
            write_scalar(Raw { tag: tag::STRING, bytes: name }, style, out);
            out.extend_from_slice(br#","$id":"#);
            write_scalar(Raw { tag: tag::OBJECT_ID, bytes: id }, style, out);
            out.push(b'}');
        }),
        tag::MIN_KEY => out.extend_from_slice(br#"{"$minKey":1}"#),
        tag::MAX_KEY => out.extend_from_slice(br#"{"$maxKey":1}"#),
        _ => out.extend_from_slice(br#"{"$undefined":true}"#),
    }
}

fn write_date(value: Raw<'_>, is_plain: bool, out: &mut Vec<u8>) {
    let parts = value.instant().map(|at| at.parts()).map(|(date, time)| (date.parts(), time.clock()));
    let Some(((year, month, day), clock)) = parts.filter(|((year, ..), _)| (1..=9999).contains(year)) else {
        let millis = Raw { tag: tag::LONG, ..value };
        return wrap("$date", false, out, |out| write_scalar(millis, Style::Exact, out));
    };
    let (hours, minutes, seconds, millis) = (clock.hours, clock.minutes, clock.seconds, clock.micros / 1000);
    wrap("$date", is_plain, out, |out| {
        append(
            out,
            format_args!(
                "\"{year:04}-{month:02}-{day:02}T{hours:02}:{minutes:02}:{seconds:02}.{millis:03}Z\""
            ),
        );
    });
}

fn append(out: &mut Vec<u8>, text: std::fmt::Arguments<'_>) {
    out.write_fmt(text).expect("a vector takes any text");
}

fn write_number(name: &str, is_bare: bool, out: &mut Vec<u8>, digits: impl FnOnce(&mut Vec<u8>)) {
    if is_bare { digits(out) } else { wrap(name, false, out, |out| quote(out, digits)) }
}

fn wrap(name: &str, is_bare: bool, out: &mut Vec<u8>, inside: impl FnOnce(&mut Vec<u8>)) {
    if is_bare {
        return inside(out);
    }
    out.push(b'{');
    write_string(name.as_bytes(), out);
    out.push(b':');
    inside(out);
    out.push(b'}');
}

fn quote(out: &mut Vec<u8>, inside: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    inside(out);
    out.push(b'"');
}

/// Bytes that are not UTF-8 are kept, so that conversion refuses them with their row's name.
fn write_string(text: &[u8], out: &mut Vec<u8>) {
    match str::from_utf8(text) {
        Ok(text) => serde_json::to_writer(out, text).expect("a vector takes any text"),
        Err(_) => quote(out, |out| out.extend_from_slice(text)),
    }
}
