//! A stream of changes as Debezium's events.

use std::time::Duration;

use rowferry_core::change::{
    Applied, ApplyOptions, Cell, ChangeTraits, ChangeWriter, Changes, Event, Op, OpenTable, RejectChange,
    Shape, TableRequest,
};
use rowferry_core::{Error, Remedy, Result, SinkTable, StateChange, TableName, failpoint};
use rowferry_local::LocalState;

use crate::admin::{self, Admin};
use crate::format::{Format, Transaction, sink_columns};
use crate::ledger::Ledger;
use crate::producer::Producer;
use crate::settings::Settings;
use crate::table::{Buffers, Layout, Outlet, Refused, Table};
use crate::topic::{Names, Topics};

pub const TRAITS: ChangeTraits = ChangeTraits {
    shape: Shape::Events,
    is_transactional: false,
    has_transactional_ddl: false,
    checks_foreign_keys: false,
    flush_interval: Duration::ZERO,
};

/// Refuses the settings that only a copy can honour.
pub fn check(settings: &Settings) -> Result<()> {
    match () {
        _ if settings.format == Some(Format::Flat) => {
            Err(Error::usage("a flat message cannot tell of a change")
                .with_hint("say format=debezium or format=avro"))
        }
        _ if settings.literal_key.is_some() => {
            Err(Error::usage("a change has its row's key, and takes no other")
                .with_hint("leave the parameter key out; --key names the columns"))
        }
        _ if settings.client.get("enable.idempotence") != Some("true") => {
            Err(Error::usage("without idempotence, a retry could reorder a row's changes")
                .with_hint("leave enable.idempotence out"))
        }
        _ => Ok(()),
    }
}

struct Followed {
    table: Table,
    /// As the source names it, and as the sink does.
    source_name: String,
    name: String,
    /// Empty where keys may change freely.
    key_form: String,
    is_audit: bool,
    /// Whether the ledger knows of its messages.
    is_entered: bool,
}

impl Followed {
    fn send(
        &mut self,
        op: Op,
        rows: [&[Cell<'_>]; 2],
        ledger: &mut Ledger<'_>,
        outlet: &mut Outlet<'_>,
    ) -> Result<Refused> {
        if op == Op::Truncate {
            self.table.truncate(ledger.has_other_form(&self.name, &self.key_form), outlet)?;
            ledger.truncate(&self.name);
            self.is_entered = false;
            return Ok(None);
        }
        if !self.is_entered {
            self.check_earlier(ledger, outlet.producer)?;
            ledger.admit(&self.name, &self.key_form)?;
        }
        let refused = self.table.send_change(op, rows, outlet)?;
        if !self.is_entered && refused.is_none() {
            ledger.count_message(&self.name);
            self.is_entered = true;
        }
        Ok(refused)
    }

    /// Refuses to go on where the topic would not end with the source's rows.
    fn check_earlier(&self, ledger: &Ledger<'_>, producer: &Producer) -> Result<()> {
        let (name, topic) = (&self.name, self.table.topic());
        let fault = match () {
            _ if self.is_audit => return Ok(()),
            _ if ledger.has_arrived(name) && !admin::has_had_messages(producer, topic)? => {
                format!("the topic {topic} has been made anew, and has lost the rows of {name}")
            }
            _ if ledger.has_other_form(name, &self.key_form) => format!(
                "the keys of {name} would not be spelt or placed as before: its key, the format, topic.prefix or \
                 the partitions have changed"
            ),
            _ => return Ok(()),
        };
        Err(Error::data(fault).with_hint(format!(
            "go on with --recopy {}, which sends a truncation and then all its rows",
            self.source_name
        )))
    }
}

pub struct ChangeMessages<'a> {
    producer: &'a Producer,
    admin: &'a mut Admin,
    state: &'a LocalState,
    options: ApplyOptions,
    topics: Topics,
    /// By their numbers.
    tables: Vec<Option<Followed>>,
    ledger: Ledger<'a>,
    transaction: Transaction,
    buffers: Buffers,
}

impl<'a> ChangeMessages<'a> {
    pub fn new(
        producer: &'a Producer,
        admin: &'a mut Admin,
        state: &'a LocalState,
        options: &ApplyOptions,
    ) -> Result<Self> {
        let ledger = Ledger::read(state)?;
        let (topics, tables, transaction, buffers) = Default::default();
        Ok(Self {
            producer,
            admin,
            state,
            options: options.clone(),
            topics,
            tables,
            ledger,
            transaction,
            buffers,
        })
    }
}

impl ChangeWriter for ChangeMessages<'_> {
    /// A message's columns owe nothing to those of earlier ones.
    fn look_up(&mut self, _: Option<&TableName>) -> Result<Option<SinkTable>> {
        Ok(None)
    }

    fn commits_to_open(&mut self, _: &TableRequest<'_>) -> Result<bool> {
        Ok(false)
    }

    fn open_table(&mut self, number: usize, request: &TableRequest<'_>) -> Result<OpenTable> {
        let settings = &self.producer.settings;
        let format = settings.format.unwrap_or(Format::Debezium);
        let names =
            Names::new(request.name.expect("the sink has tables"), request.relation, request.is_merged);
        let given = (&request.columns[..], &request.key[..]);
        let is_audit = self.options.is_audit;
        if request.key.is_empty() && !request.relation.key.is_empty() && !is_audit {
            return Err(Error::usage(
                "a column of its key is left out, so that a change could not name its row",
            )
            .with_hint("send it, with a hash for a mask if need be, or name another key with --key"));
        }
        let (topic, has_company) = self.topics.give(&settings.template, &names)?;
        let has_had_company = settings.template.is_shared() && self.ledger.has_other_than(&names.whole);
        let layout = Layout {
            topic,
            has_company: has_company || has_had_company,
            has_unique_key: true,
            names,
            columns: sink_columns(given, &request.types, format, settings.spells_decimals)?,
            key: request.key.clone(),
            format,
            source_engine: self.options.source_engine,
            is_audit,
        };
        let (label, columns, name) =
            (layout.topic.clone(), layout.columns.clone(), layout.names.whole.clone());
        let (table, note) = Table::open(layout, self.producer, self.admin)?;
        if request.must_be_empty && !has_had_company && admin::has_messages(self.producer, &label)? {
            return Err(Error::usage(format!(
                "the topic {label} has messages already, perhaps of rows that the source no longer has"
            ))
            .with_hint("say --mode complete, which sends a truncation first, or --mode append")
            .with_remedy(Remedy::Mode));
        }
        let mut notes = Vec::from_iter(note);
        if request.key.is_empty() {
            notes.push(format!(
                "the changes of {name} have no key, so they share one partition and cannot be compacted; --key names one"
            ));
        }
        self.tables.resize_with(self.tables.len().max(number + 1), || None);
        // A history is not folded by key, and shards may each have a key of their own.
        let key_form =
            if is_audit || request.is_merged { String::new() } else { table.key_form(self.producer) };
        let source_name = request.relation.label.clone();
        self.tables[number] =
            Some(Followed { table, source_name, name, key_form, is_audit, is_entered: false });
        Ok(OpenTable { label, columns, notes })
    }

    fn drop_table(&mut self, _: Option<&TableName>) -> Result<()> {
        Err(Error::usage("a topic is never removed"))
    }

    fn apply(&mut self, changes: &Changes, reject: RejectChange<'_>) -> Result<Vec<Applied>> {
        self.transaction.read_clock();
        let outlet = &mut Outlet {
            producer: self.producer,
            transaction: &mut self.transaction,
            buffers: &mut self.buffers,
        };
        let mut rows: [Vec<Cell<'_>>; 2] = Default::default();
        for event in &changes.events {
            match event {
                Event::Begin(begin) => {
                    outlet.transaction.begin(
                        changes.text(begin.id),
                        changes.text(begin.position),
                        begin.committed_at,
                    );
                }
                Event::Change(change) => {
                    for (cells, span) in rows.iter_mut().zip([change.before, change.after]) {
                        cells.clear();
                        cells.extend(changes.row(span).cells());
                    }
                    let followed = self.tables[change.table].as_mut().expect("the table has been opened");
                    if let Some(mut refused) =
                        followed.send(change.op, [&rows[0], &rows[1]], &mut self.ledger, outlet)?
                    {
                        refused.reason = refused.reason.context(format!("topic {}", followed.table.topic()));
                        reject(change.table, "publish", *refused)?;
                    }
                }
                _ => {}
            }
        }
        self.producer.check().map(|()| Vec::new())
    }

    fn commit(&mut self, state: &[StateChange]) -> Result<()> {
        self.producer.flush()?;
        failpoint("after acknowledgement");
        self.state.record(&[state, &self.ledger.take_changes()].concat())?;
        self.state.compact();
        Ok(())
    }

    fn roll_back(&mut self) -> Result<()> {
        Err(Error::usage("messages cannot be taken back"))
    }
}
