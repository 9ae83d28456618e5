//! One spelling for all the texts of a JSON document that an engine would store alike.

use std::collections::BTreeMap;

use rowferry_core::Value;
use serde_json::value::RawValue;

use super::canonical::write_number;
use super::cells::put;

/// What lies deeper is compared as it is spelt, which bounds the stack and the time.
const MOST_DEPTH: usize = 128;

/// `None` if the text is no JSON. With `rounds`, numbers count only as far as a double holds them.
pub(super) fn write(text: &[u8], rounds: bool, out: &mut Vec<u8>) -> Option<()> {
    write_part(serde_json::from_slice(text).ok()?, rounds, 0, out)
}

fn write_part(part: &RawValue, rounds: bool, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    let text = part.get();
    match text.as_bytes()[0] {
        b'{' if depth < MOST_DEPTH => {
            out.push(b'{');
            for (name, member) in serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok()? {
                put(Value::Text(name.as_bytes()), out);
                write_part(member, rounds, depth + 1, out)?;
            }
            out.push(b'}');
        }
        b'[' if depth < MOST_DEPTH => {
            out.push(b'[');
            for element in serde_json::from_str::<Vec<&RawValue>>(text).ok()? {
                write_part(element, rounds, depth + 1, out)?;
            }
            out.push(b']');
        }
        b'"' => put(Value::Text(serde_json::from_str::<String>(text).ok()?.as_bytes()), out),
        b'-' | b'0'..=b'9' if rounds && text.parse::<i64>().is_err() && text.parse::<u64>().is_err() => {
            write_number(format!("{:e}", text.parse::<f64>().ok()?).as_bytes(), out)
        }
        b'-' | b'0'..=b'9' => write_number(text.as_bytes(), out),
        _ => put(Value::Bytes(text.as_bytes()), out),
    }
    Some(())
}
