//! Debezium's envelope, as a template: runs of bytes that never change, with a slot after each.

use std::time::{SystemTime, UNIX_EPOCH};

use rowferry_core::Value;
use rowferry_core::change::Cell;
use rowferry_core::value::{EPOCH_MICROS, Timestamp};

use super::{Record, Schema, Syntax};
use crate::topic::Names;

const SNAPSHOT_STATES: &str =
    "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";

/// The source transaction in hand. Times are microseconds since 1970.
#[derive(Default)]
pub struct Transaction {
    id: String,
    position: String,
    committed_at: i64,
    now: i64,
    /// Tells it from the run's other transactions.
    serial: u64,
    event_count: i64,
}

impl Transaction {
    /// For rows that come from no log.
    pub fn of_copy() -> Self {
        let mut own = Self::default();
        own.read_clock();
        Self { committed_at: own.now, ..own }
    }

    pub fn begin(&mut self, id: &str, position: &str, committed_at: Timestamp) {
        id.clone_into(&mut self.id);
        position.clone_into(&mut self.position);
        self.committed_at = committed_at.0.saturating_add(EPOCH_MICROS);
        (self.serial, self.event_count) = (self.serial + 1, 0);
    }

    pub fn read_clock(&mut self) {
        self.now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64;
    }

    fn lsn(&self) -> Option<i64> {
        let (high, low) = self.position.split_once('/')?;
        let [high, low] = [high, low].map(|half| u32::from_str_radix(half, 16).ok().map(i64::from));
        Some(high? << 32 | low?)
    }

    /// Without a GTID, a transaction is named by its position.
    fn gtid(&self) -> Option<&str> {
        (self.id != self.position && self.id.contains([':', '-'])).then_some(&self.id)
    }

    fn binlog(&self) -> (&str, i64) {
        let place = self.position.rsplit_once(':').filter(|(file, _)| file.contains('.'));
        place.and_then(|(file, offset)| Some((file, offset.parse().ok()?))).unwrap_or_default()
    }
}

/// A row that is not given is empty.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// One of `c`, `r`, `u`, `d` and `t`.
    pub op: u8,
    pub before: &'a [Cell<'a>],
    pub after: &'a [Cell<'a>],
}

#[derive(Clone, Copy)]
enum Slot {
    Before,
    After,
    Op,
    IsSnapshot,
    Committed(Unit),
    Now(Unit),
    Xid,
    Lsn,
    Gtid,
    File,
    Offset,
    Row,
    Position,
    Block,
}

#[derive(Clone, Copy)]
enum Unit {
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    fn count(self, micros: i64) -> Value<'static> {
        Value::Int(match self {
            Unit::Millis => micros.div_euclid(1000),
            Unit::Micros => micros,
            Unit::Nanos => micros.saturating_mul(1000),
        })
    }
}

enum Content<'a> {
    Fixed(Value<'a>),
    Slot(Slot),
    Fields(Vec<Field<'a>>),
}

struct Field<'a>(&'static str, Schema, Content<'a>);

pub struct Envelope {
    syntax: Syntax,
    row: Record,
    /// With each slot, whether it may be null.
    parts: Vec<(Vec<u8>, Slot, bool)>,
    end: Vec<u8>,
    /// The table's last transaction, and how many events it has had in that.
    order: (u64, i64),
    pub schema: Schema,
}

impl Envelope {
    pub fn new(syntax: Syntax, row: Record, names: &Names, prefix: &str, engine: &str) -> Self {
        let (long, value) = (|| Schema::simple("int64"), row.schema.clone().optional(true));
        let counters =
            [("id", Schema::simple("string")), ("total_order", long()), ("data_collection_order", long())];
        let block = Schema::record(
            "event.block".to_owned(),
            counters.map(|(name, own)| (name.to_owned(), own)).into(),
        );
        let fields = vec![
            Field("before", value.clone(), Content::Slot(Slot::Before)),
            Field("after", value, Content::Slot(Slot::After)),
            source(names, prefix, engine),
            Field("transaction", block.version(1).optional(true), Content::Slot(Slot::Block)),
            Field("op", Schema::simple("string"), Content::Slot(Slot::Op)),
            Field("ts_ms", long().optional(true), Content::Slot(Slot::Now(Unit::Millis))),
            Field("ts_us", long().optional(true), Content::Slot(Slot::Now(Unit::Micros))),
            Field("ts_ns", long().optional(true), Content::Slot(Slot::Now(Unit::Nanos))),
        ];
        let schema = record(format!("{}.Envelope", names.qualified(prefix)), &fields).version(2);
        let mut envelope = Self { syntax, row, parts: Vec::new(), end: Vec::new(), order: (0, 0), schema };
        envelope.compile(fields);
        envelope
    }

    fn compile(&mut self, fields: Vec<Field<'_>>) {
        let syntax = self.syntax;
        syntax.mark(b"{", &mut self.end);
        for Field(name, schema, content) in fields {
            self.end.extend(syntax.label(name));
            match content {
                Content::Fixed(value) => write_value(syntax, value, schema.is_optional, &mut self.end),
                Content::Slot(slot) => {
                    self.parts.push((std::mem::take(&mut self.end), slot, schema.is_optional))
                }
                Content::Fields(fields) => self.compile(fields),
            }
            syntax.mark(b",", &mut self.end);
        }
        syntax.close(b'}', &mut self.end);
    }

    pub fn write(&mut self, event: Event<'_>, transaction: &mut Transaction, out: &mut Vec<u8>) {
        let (syntax, is_snapshot, op) = (self.syntax, event.op == b'r', [event.op]);
        let in_table = if self.order.0 == transaction.serial { self.order.1 + 1 } else { 1 };
        (self.order, transaction.event_count) = ((transaction.serial, in_table), transaction.event_count + 1);
        let number = |number: Option<i64>| number.map_or(Value::Null, Value::Int);
        for (fixed, slot, is_optional) in &self.parts {
            out.extend_from_slice(fixed);
            let value = match slot {
                Slot::Before | Slot::After => {
                    match if matches!(slot, Slot::Before) { event.before } else { event.after } {
                        [] => syntax.null(out),
                        cells => {
                            syntax.present(out);
                            self.row.write(cells, out);
                        }
                    }
                    continue;
                }
                Slot::Block if is_snapshot => Value::Null,
                Slot::Block => {
                    write_block(syntax, transaction, in_table, out);
                    continue;
                }
                Slot::Op => Value::Text(&op),
                Slot::IsSnapshot => Value::Text(if is_snapshot { b"true" } else { b"false" }),
                Slot::Committed(unit) => unit.count(transaction.committed_at),
                Slot::Now(unit) => unit.count(transaction.now),
                Slot::Xid => number(transaction.id.parse().ok()),
                Slot::Lsn => number(transaction.lsn()),
                Slot::Gtid => transaction.gtid().map_or(Value::Null, |gtid| Value::Text(gtid.as_bytes())),
                Slot::File => Value::Text(transaction.binlog().0.as_bytes()),
                Slot::Offset => Value::Int(transaction.binlog().1),
                Slot::Row if is_snapshot => Value::Int(0),
                Slot::Row => Value::Int((transaction.event_count - 1).min(i32::MAX.into())),
                Slot::Position if transaction.position.is_empty() => Value::Null,
                Slot::Position => Value::Text(transaction.position.as_bytes()),
            };
            write_value(syntax, value, *is_optional, out);
        }
        out.extend_from_slice(&self.end);
    }
}

#[inline]
fn write_value(syntax: Syntax, value: Value<'_>, is_optional: bool, out: &mut Vec<u8>) {
    if matches!(value, Value::Null) {
        return syntax.null(out);
    }
    if is_optional {
        syntax.present(out);
    }
    syntax.value(value, out);
}

fn write_block(syntax: Syntax, transaction: &Transaction, in_table: i64, out: &mut Vec<u8>) {
    syntax.present(out);
    syntax.mark(b"{\"id\":", out);
    syntax.text(transaction.id.as_bytes(), out);
    syntax.mark(b",\"total_order\":", out);
    syntax.int(transaction.event_count, out);
    syntax.mark(b",\"data_collection_order\":", out);
    syntax.int(in_table, out);
    syntax.mark(b"}", out);
}

fn record(name: String, fields: &[Field<'_>]) -> Schema {
    Schema::record(
        name,
        fields.iter().map(|Field(name, schema, _)| ((*name).to_owned(), schema.clone())).collect(),
    )
}

/// Has the fields that Debezium's connector for the engine has.
fn source<'a>(names: &'a Names, prefix: &'a str, engine: &'a str) -> Field<'a> {
    let simple = Schema::simple;
    let optional = |base| simple(base).optional(true);
    let text =
        |name, text: &'a str| Field(name, simple("string"), Content::Fixed(Value::Text(text.as_bytes())));
    let slot = |name, schema, slot| Field(name, schema, Content::Slot(slot));
    let null = |name, base| Field(name, optional(base), Content::Fixed(Value::Null));
    let connector = if engine == "postgres" { "postgresql" } else { engine };
    let schema = names.schema.as_deref().unwrap_or_default();
    let snapshot = optional("string").named("io.debezium.data.Enum").with("allowed", SNAPSHOT_STATES);
    let mut fields = vec![
        text("version", env!("CARGO_PKG_VERSION")),
        text("connector", connector),
        text("name", prefix),
        slot("ts_ms", simple("int64"), Slot::Committed(Unit::Millis)),
        slot("snapshot", snapshot, Slot::IsSnapshot),
        text("db", names.database.as_deref().unwrap_or(schema)),
        null("sequence", "string"),
        slot("ts_us", optional("int64"), Slot::Committed(Unit::Micros)),
        slot("ts_ns", optional("int64"), Slot::Committed(Unit::Nanos)),
    ];
    match engine {
        "postgres" => fields.extend([
            text("schema", schema),
            text("table", &names.table),
            slot("txId", optional("int64"), Slot::Xid),
            slot("lsn", optional("int64"), Slot::Lsn),
            null("xmin", "int64"),
            null("origin", "string"),
            null("origin_lsn", "int64"),
        ]),
        "mysql" => fields.extend([
            Field("table", optional("string"), Content::Fixed(Value::Text(names.table.as_bytes()))),
            Field("server_id", simple("int64"), Content::Fixed(Value::Int(0))),
            slot("gtid", optional("string"), Slot::Gtid),
            slot("file", simple("string"), Slot::File),
            slot("pos", simple("int64"), Slot::Offset),
            slot("row", simple("int32"), Slot::Row),
            null("thread", "int64"),
            null("query", "string"),
        ]),
        _ => {
            fields.extend([text("table", &names.table), slot("position", optional("string"), Slot::Position)])
        }
    }
    let schema = record(format!("io.debezium.connector.{connector}.Source"), &fields).version(1);
    Field("source", schema, Content::Fields(fields))
}
