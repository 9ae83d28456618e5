//! An object for each row, named by one column and holding another.

use std::collections::VecDeque;
use std::sync::Arc;

use rowferry_core::convert::Refusal;
use rowferry_core::{
    Batches, Column, ColumnType, Endpoint, Error, Found, Kind, LoadPlan, LoadRequest, Mode, Name, Result,
    SinkTable, Spelling, Value,
};
use rowferry_local::SeenKeys;

use super::{Hold, Target, unless_denied};
use crate::bytes::{Extent, Location, Object, Pending, Trace};
use crate::settings;

const MOST_KEY_BYTES: usize = 1024;
const MOST_REQUESTS: usize = 32;
const MOST_BYTES_UNDER_WAY: usize = 32 << 20;

pub fn are_rows_objects(endpoint: &Endpoint) -> Result<bool> {
    Ok(settings::flag(endpoint, "row.isObject")? == Some(true))
}

pub struct RowObjects {
    prefix: Object,
    /// The key's column and the content's, by name and then by position.
    names: [Name; 2],
    positions: [usize; 2],
    may_repeat_keys: bool,
    /// Why what is there cannot be seen.
    denial: Option<Error>,
}

impl RowObjects {
    pub fn new(endpoint: &Endpoint, location: Location) -> Result<Self> {
        let Location::Object(prefix) = location else {
            return Err(Error::usage(format!(
                "an object for each row needs S3, and {location} is not there"
            )));
        };
        let name = |key: &str| {
            let text = settings::text(endpoint, key)
                .ok_or_else(|| Error::usage(format!("row.isObject needs {key}")));
            text.map(|text| Name::parse(text.trim(), Spelling::AsWritten))
        };
        let names = [name("row.keyColumn")?, name("row.contentColumn")?];
        Ok(Self { prefix, names, positions: [0; 2], may_repeat_keys: true, denial: None })
    }
}

/// Refuses a value that a store, or a program that saves objects as files, could take for a way out of the prefix.
fn check_key(value: Value<'_>, most_bytes: usize) -> Result<(), Refusal> {
    let Value::Text(key) = value else { return Ok(()) };
    let is_no_name = |part: &[u8]| matches!(part.trim_ascii(), b"" | b"." | b"..");
    match () {
        _ if key.len() > most_bytes => Err(Refusal::new("is too long for an object's key")),
        _ if key.iter().any(u8::is_ascii_control) => {
            Err(Refusal::new("has a control character, so it is no object's key"))
        }
        _ if key.split(|byte| b"/\\".contains(byte)).any(is_no_name) => {
            Err(Refusal::new("has a part that is empty, . or .., so it is no object's key"))
        }
        _ => Ok(()),
    }
}

impl Target for RowObjects {
    fn inspect(&mut self, _: Hold) -> Result<Found> {
        let listed = unless_denied(self.prefix.bucket.list(&self.prefix.key, Extent::Glance))?;
        let listed = listed.map_err(|denial| self.denial = Some(denial)).unwrap_or_default();
        let table = SinkTable { label: self.prefix.to_string(), has_rows: true, ..SinkTable::default() };
        Ok(Found { table: (!listed.is_empty()).then_some(table), ..Found::default() })
    }

    fn plan(&mut self, request: &LoadRequest<'_>) -> Result<LoadPlan> {
        let label = self.prefix.to_string();
        let hint = "--mode overwrite replaces the objects of the same keys, and leaves all others";
        match (request.mode, self.denial.clone()) {
            (Mode::Fresh, Some(denial)) => return Err(denial.with_hint(hint)),
            (Mode::Fresh | Mode::Overwrite | Mode::Incremental, _) => {}
            (mode, _) => {
                let message = format!("the mode {} cannot write an object for each row", mode.name());
                return Err(Error::usage(message).with_hint(hint));
            }
        }
        let find = |name: &Name| {
            let position = name.find(request.columns.iter().map(|column| column.name.as_str()), None)?;
            position.ok_or_else(|| Error::usage(format!("there is no column {name} to make objects of")))
        };
        let [key, content] = [find(&self.names[0])?, find(&self.names[1])?];
        self.positions = [key, content];
        self.may_repeat_keys = !(request.key_is_unique && request.key == [key]);
        let most_bytes = MOST_KEY_BYTES.saturating_sub(self.prefix.join("").key.len());
        let column = |(position, column): (usize, &Column)| {
            let is_bytes = matches!(column.kind(), Kind::Bytes { .. } | Kind::Dynamic);
            let mut own = ColumnType::new(if is_bytes && position != key { Kind::BYTES } else { Kind::TEXT });
            own.limits.guard = (position == key)
                .then(|| Arc::new(move |value: Value<'_>| check_key(value, most_bytes)) as _);
            Column { nullable: position != key && position != content, ..Column::new(&column.name, own) }
        };
        let columns = request.columns.iter().enumerate().map(column).collect();
        Ok(LoadPlan::direct(label.clone(), label, columns, vec![key]))
    }

    fn start(&mut self) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, _: &LoadPlan, batches: Batches<'_>) -> Result<u64> {
        let mut under_way: VecDeque<(Pending<()>, usize)> = VecDeque::new();
        let (mut bytes_under_way, mut row_count) = (0, 0);
        let mut seen = SeenKeys::default();
        for batch in batches {
            let batch = batch?;
            let columns = batch.columns();
            for row in 0..batch.row_count {
                let [Value::Text(key), Value::Text(content) | Value::Bytes(content)] =
                    self.positions.map(|position| columns[position].get(row))
                else {
                    unreachable!("the plan asks for text and bytes that are not NULL")
                };
                let object = self.prefix.join(&String::from_utf8_lossy(key));
                if self.may_repeat_keys && !seen.add(key)? {
                    return Err(Error::data(format!("two rows would both be the object {object}"))
                        .with_hint("choose a key that no two rows share"));
                }
                bytes_under_way += content.len();
                while (under_way.len() >= MOST_REQUESTS || bytes_under_way > MOST_BYTES_UNDER_WAY)
                    && let Some((answer, byte_count)) = under_way.pop_front()
                {
                    answer()?;
                    bytes_under_way -= byte_count;
                }
                under_way.push_back((object.bucket.put(&object.key, content.to_vec()), content.len()));
                row_count += 1;
            }
        }
        under_way.into_iter().try_for_each(|(answer, _)| answer()).map(|()| row_count)
    }

    fn trace(&self) -> Result<Option<Trace>> {
        Ok(None)
    }

    fn publish(&mut self) -> Result<()> {
        Ok(())
    }

    fn discard(&mut self) {}
}
