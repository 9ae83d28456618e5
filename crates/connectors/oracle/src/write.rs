//! Rows into Oracle, as array inserts, and the locks that keep other runs out.

use std::collections::BTreeMap;

use rowferry_core::{Batches, Error, ErrorKind, LoadPlan, Result, Value, short_hash};
use rowferry_jvm::unless_refused;
use rowferry_local::LocalLocks;
use rowferry_sql::{Catalog, Dialect, Load};

use crate::encode::{Binds, Encoder, Shape};
use crate::errors;
use crate::link::Form;
use crate::session::{CREATE_SCRATCH, Oracle};
use crate::spelling;

/// The most rows and bytes in one call.
const USUAL: (usize, usize) = (10_000, 4 << 20);
const DIRECT: (usize, usize) = (LoadPlan::LOAD_MODE_ROWS, 64 << 20);
const LOCK_IS_HELD: u32 = 20_731;
/// DBMS_LOCK keeps the higher numbers for itself.
const LOCK_NUMBERS: u64 = 1 << 30;

/// Rows that share a statement.
#[derive(Default)]
struct Group {
    binds: Binds,
    row_count: usize,
}

struct Inserter<'a> {
    session: &'a mut Oracle,
    /// Up to its VALUES, without the word INSERT.
    head: String,
    /// With the position of its column.
    encoders: Vec<(usize, Encoder)>,
    groups: BTreeMap<Vec<Shape>, Group>,
    confirmed: u64,
    /// The temporary table of long documents, quoted; empty until there is one.
    parking: String,
    parked_count: i64,
}

impl Inserter<'_> {
    /// Returns the document's number.
    fn park(&mut self, document: &[u8]) -> Result<i64> {
        let Self { session, parking, parked_count, .. } = self;
        if parking.is_empty() {
            let own = session.attribute("SID")?.unwrap_or_default();
            *parking = session.dialect.quote(&format!("_rowferry_documents_{own}"));
            let create =
                format!("{CREATE_SCRATCH}{parking} (slot NUMBER(18), content CLOB) ON COMMIT DELETE ROWS");
            session.make_scratch(parking, &create)?;
        }
        if *parked_count == 0 {
            session.link.execute(&format!("DELETE FROM {parking}"))?;
        }
        *parked_count += 1;
        let insert =
            format!("INSERT INTO {parking} VALUES ({}, {})", session.link.mark(1), session.link.mark(2));
        let binds = Binds::of(&[parked_count.to_string().as_bytes(), document]);
        session.link.insert(insert, vec![Form::Number, Form::Text], binds).map(|_| *parked_count)
    }

    fn flush(&mut self, is_direct: bool) -> Result<()> {
        self.parked_count = 0;
        for (shapes, Group { binds, row_count }) in std::mem::take(&mut self.groups) {
            let (link, mut forms) = (&mut self.session.link, Vec::new());
            let mut mark = |form| {
                forms.push(if form == Form::Clob { Form::Number } else { form });
                match (form, link.mark(forms.len())) {
                    (Form::Clob, slot) => {
                        format!("(SELECT content FROM {} WHERE slot = {slot})", self.parking)
                    }
                    (_, mark) => mark,
                }
            };
            let values = self
                .encoders
                .iter()
                .zip(shapes)
                .map(|((_, encoder), shape)| encoder.expression(shape, &mut mark));
            let (hint, values) =
                (if is_direct { "/*+ APPEND_VALUES */ " } else { "" }, values.collect::<Vec<_>>().join(", "));
            let statement = format!("INSERT {hint}{} VALUES ({values})", self.head);
            self.confirmed += match forms.is_empty() {
                true => (0..row_count).map(|_| link.execute(&statement)).sum::<Result<u64>>()?,
                false => link.insert(statement, forms, binds)?,
            };
            if is_direct {
                link.execute("COMMIT")?;
            }
        }
        Ok(())
    }
}

fn lock_number(name: &str) -> u64 {
    u64::from_str_radix(&short_hash([name]), 16).unwrap_or_default() % LOCK_NUMBERS
}

impl Oracle {
    /// DBMS_LOCK answers 0 if it has given the lock, and 4 if the session had it.
    fn take_server_lock(&mut self, name: &str) -> Result<bool> {
        let block = format!(
            "BEGIN IF DBMS_LOCK.REQUEST({}, 6, 0, FALSE) NOT IN (0, 4) THEN RAISE_APPLICATION_ERROR(-{LOCK_IS_HELD}, 'held'); END IF; END;",
            lock_number(name)
        );
        match self.link.execute(&block) {
            Err(error) if errors::is_any(&error, &[LOCK_IS_HELD]) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    fn take_server_locks(&mut self, names: &[String]) -> Result<bool> {
        for (count, name) in names.iter().enumerate() {
            if !self.take_server_lock(name)? {
                return names[..count].iter().try_for_each(|taken| self.unlock(taken)).map(|()| false);
            }
        }
        Ok(true)
    }
}

impl Load for Oracle {
    fn lock_name(&self, name: &str) -> String {
        format!("{name}_{}", short_hash([&*self.schema]))
    }

    fn try_lock(&mut self, names: &[String]) -> Result<bool> {
        if self.local_locks.is_none() {
            if let Some(is_taken) = unless_refused(self.take_server_locks(names))? {
                return Ok(is_taken);
            }
            static TOLD: std::sync::Once = std::sync::Once::new();
            TOLD.call_once(|| {
                tracing::info!(
                    "without EXECUTE on DBMS_LOCK, only runs on this machine are kept out of the sink"
                )
            });
        }
        let database = self.identity()?;
        self.local_locks.get_or_insert_with(LocalLocks::default).try_lock(&database, names)
    }

    fn unlock(&mut self, name: &str) -> Result<()> {
        match &mut self.local_locks {
            Some(locks) => locks.unlock(name),
            None => {
                let release = format!(
                    "DECLARE answer INTEGER; BEGIN answer := DBMS_LOCK.RELEASE({}); END;",
                    lock_number(name)
                );
                self.link.execute(&release)?;
            }
        }
        Ok(())
    }

    /// In load mode each full batch goes by the direct path and is committed. The rest waits for the load's own commit.
    fn load(&mut self, plan: &LoadPlan, batches: Batches<'_>) -> Result<u64> {
        let encoder = |column| Encoder::new(column, self.dialect.repertoire);
        let mut encoders: Vec<(usize, Encoder)> = plan.columns.iter().map(encoder).enumerate().collect();
        encoders.sort_by_key(|(_, encoder)| encoder.must_come_last());
        let has_shapes = encoders.iter().any(|(_, encoder)| encoder.is_long());
        let is_direct = plan.commits_batches && !has_shapes && !self.settings.is_oceanbase;
        let (most_rows, most_bytes) = if is_direct { DIRECT } else { USUAL };
        let list =
            self.dialect.list(encoders.iter().map(|&(position, _)| plan.columns[position].name.as_str()));
        let head = format!("INTO {} ({list})", spelling::respelt(&plan.destination));
        let mut shapes = vec![Shape::Usual; encoders.len()];
        let mut inserter = Inserter {
            session: self,
            head,
            encoders,
            groups: BTreeMap::new(),
            confirmed: 0,
            parking: String::new(),
            parked_count: 0,
        };
        let (mut row_count, mut byte_count) = (0, 0);
        for batch in batches {
            let batch = batch?;
            let columns = batch.columns();
            for row in 0..batch.row_count {
                let mut slots = Vec::new();
                for (place, shape) in shapes.iter_mut().enumerate().take_while(|_| has_shapes) {
                    let (position, encoder) = inserter.encoders[place];
                    let value = columns[position].get(row);
                    *shape = encoder.shape(value);
                    if let (Shape::Parked, Value::Text(document)) = (*shape, value) {
                        slots.push(inserter.park(document)?);
                        byte_count += document.len();
                    }
                }
                let Inserter { encoders, groups, .. } = &mut inserter;
                let group = match groups.len() {
                    1 if !has_shapes => groups.values_mut().next().expect("there is one"),
                    _ => groups.entry(shapes.clone()).or_default(),
                };
                let before = group.binds.byte_count();
                for (&(position, encoder), &shape) in encoders.iter().zip(&shapes) {
                    let value = if shape == Shape::Parked {
                        Value::Int(slots.remove(0))
                    } else {
                        columns[position].get(row)
                    };
                    encoder.bind(value, shape, &mut group.binds);
                }
                group.row_count += 1;
                (row_count, byte_count) = (row_count + 1, byte_count + group.binds.byte_count() - before);
                if row_count >= most_rows || byte_count >= most_bytes {
                    inserter.flush(is_direct)?;
                    (row_count, byte_count) = (0, 0);
                }
            }
        }
        inserter.flush(false).map(|()| inserter.confirmed)
    }

    fn blames_a_row(error: &Error) -> bool {
        error.kind() == ErrorKind::Data
    }
}
