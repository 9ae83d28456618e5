//! One conversation with a handler, from its start to its end.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;

use rowferry_core::convert::Refusal;
use rowferry_core::value::Timestamp;
use rowferry_core::{Cancel, Column, ColumnType, Error, Kind, Relation, Result, TableName, Value};

use crate::launch::Launch;
use crate::process::{CHUNK_BYTES, Patience, Process};
use crate::wire::{self, Body, Message};

pub struct Session {
    process: Process,
    buffer: Vec<u8>,
    /// Whether anything has been sent since the last acknowledgement.
    has_news: bool,
    patience: Patience,
}

/// A table as the handler hears of it.
pub struct Definition {
    name: TableName,
    source: [Option<String>; 2],
    /// With the source's types.
    columns: Vec<Column>,
    pub key: Vec<usize>,
}

impl Definition {
    pub fn new(
        name: Option<&TableName>,
        relation: &Relation,
        columns: &[Column],
        key: &[usize],
    ) -> Result<Self> {
        let mut seen = HashSet::new();
        if let Some(Column { name, .. }) = columns.iter().find(|column| !seen.insert(&column.name)) {
            return Err(Error::usage(format!("two columns would have the name {name}"))
                .with_selection_hint("rename one, or leave it out"));
        }
        Ok(Self {
            name: name.expect("the sink has tables").clone(),
            source: [relation.schema.clone().filter(|schema| !schema.is_empty()), relation.table.clone()],
            columns: columns.to_vec(),
            key: key.to_vec(),
        })
    }

    pub fn label(&self) -> String {
        self.name.to_string()
    }

    /// The types in which the values must come: the source's, since the protocol holds any value of those.
    pub fn columns(&self) -> Vec<Column> {
        let column = |column: &Column| {
            let mut own = ColumnType::new(column.kind().clone());
            if own.kind == Kind::Dynamic {
                own.limits.guard = Some(Arc::new(|value| match value {
                    Value::Text(text) if str::from_utf8(text).is_err() => Err(Refusal::new("is not UTF-8")),
                    _ => Ok(()),
                }));
            }
            Column::new(&column.name, own)
        };
        self.columns.iter().map(column).collect()
    }
}

impl Session {
    /// Returns once the handler is ready.
    pub fn start(
        launch: &Launch,
        (pipeline, state_folder): (&str, Option<&Path>),
        cancel: &Cancel,
    ) -> Result<Self> {
        let process = Process::start(launch.command(state_folder)?, launch.name(), cancel)
            .map_err(|cause| Error::io(format!("start the handler {}", launch.name()), cause))?;
        let patience = (launch.start_timeout, "--connect-timeout");
        let mut session = Self { process, buffer: Vec::new(), has_news: false, patience };
        session.send(Message::Hello, |body| {
            body.cell(Some(Value::Int(wire::VERSION)));
            body.text(pipeline);
            launch
                .settings
                .iter()
                .flat_map(|(name, value)| [name, value])
                .for_each(|text| body.text(text.as_str()));
        })?;
        session.await_reply(&format!("rowferry:ready {}", wire::VERSION))?;
        session.patience = (launch.inactivity_timeout, "--inactivity-timeout");
        Ok(session)
    }

    /// The message waits until a chunk is full or a reply is awaited.
    #[inline]
    pub fn send(&mut self, message: Message, fill: impl FnOnce(&mut Body<'_>)) -> Result<()> {
        if self.buffer.len() >= CHUNK_BYTES {
            self.process.send(&mut self.buffer, self.patience)?;
        }
        self.has_news = true;
        wire::write(&mut self.buffer, message, fill)
    }

    pub fn define(&mut self, number: usize, table: &Definition) -> Result<()> {
        self.send(Message::Table, |body| {
            body.number(number);
            body.text(table.name.schema.as_ref().map(|schema| &*schema.text).or(table.source[0].as_deref()));
            body.text(table.name.table.text.as_str());
            table.source.iter().for_each(|name| body.text(name.as_deref()));
            for (position, column) in table.columns.iter().enumerate() {
                body.text(column.name.as_str());
                body.text(wire::type_name(column.kind()));
                body.text(column.column_type.to_string().as_str());
                body.cell(Some(Value::Bool(column.nullable)));
                body.number(table.key.iter().position(|&part| part == position).map_or(0, |place| place + 1));
            }
        })
    }

    #[inline]
    pub fn begin(&mut self, id: &str, position: &str, committed_at: Timestamp) -> Result<()> {
        self.send(Message::Begin, |body| {
            body.text(id);
            body.text(position);
            body.cell(Some(Value::Instant(committed_at)));
        })
    }

    pub fn check(&mut self) -> Result<()> {
        self.process.check()
    }

    /// Returns once the handler has said that all so far is durable.
    pub fn flush(&mut self) -> Result<()> {
        if !self.has_news {
            return self.check();
        }
        // Random, so that neither a row that the handler prints nor a reply made ahead of time can pass for it.
        let token = format!("{:016x}", RandomState::new().hash_one(()));
        self.send(Message::Flush, |body| body.text(token.as_str()))?;
        self.await_reply(&format!("rowferry:ack {token}"))
    }

    fn await_reply(&mut self, expected: &str) -> Result<()> {
        self.process.send(&mut self.buffer, self.patience)?;
        self.process.await_reply(expected, self.patience)?;
        self.has_news = false;
        Ok(())
    }
}
