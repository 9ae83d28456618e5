//! Snapshots, slices, and rows out of Oracle.
//!
//! One reader needs only a read-only transaction, and no grant. Several read each table AS OF one SCN. Where that is
//! not allowed, the first reads alone: readers never see different moments.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rowferry_core::{
    Charset, Collector, Column, ColumnType, Endpoint, Error, Isolation, Kind, ReadOptions, Relation, Result,
    Wanted,
};
use rowferry_jvm::{text, unless_refused};
use rowferry_sql::triggers::TriggerSupport;
use rowferry_sql::{Dialect, Extract, ResultColumn, Role, Session, Table, TableId, open_several, slicing};

use crate::decode::{Decoder, known_type};
use crate::dialect::BEGIN;
use crate::link::{Fields, Form, Query, TakeRow};
use crate::session::Oracle;
use crate::spelling;
use crate::types::{self, Type, Zone};

const FETCH_BYTES: usize = 4 << 20;
const MOST_FETCHED_ROWS: usize = 4096;
/// Taken for a value whose size cannot be asked beforehand.
const UNKNOWN_BYTES: usize = 1 << 20;
const SAMPLED_ROWS: f64 = 200_000.0;
const SETTLING_SECONDS: u32 = 6;
const TABLES_PER_PROBE: usize = 100;

#[derive(Clone)]
pub enum Snapshot {
    /// Each statement sees its own moment.
    None,
    Transaction,
    AsOf {
        scn: u64,
        tables: Arc<HashSet<TableId>>,
    },
}

struct Pushing<'a, 'b> {
    decoder: &'a mut Decoder,
    out: &'a mut Collector<'b>,
}

impl TakeRow for Pushing<'_, '_> {
    #[inline]
    fn take_row(&mut self, fields: &mut impl Fields) -> Result<()> {
        self.decoder.push_row(fields, self.out)?;
        self.out.end_row()
    }
}

impl Oracle {
    pub fn begin_reading(&mut self) -> Result<()> {
        // To OceanBase, READ ONLY says nothing of what is seen.
        let manner = if self.settings.is_oceanbase { "ISOLATION LEVEL SERIALIZABLE" } else { "READ ONLY" };
        self.execute_all(&["COMMIT", BEGIN, &format!("SET TRANSACTION {manner}")])?;
        self.snapshot = Snapshot::Transaction;
        Ok(())
    }

    /// Oracle dates a snapshot only to within some seconds, and refuses one that may be older than the table's DDL.
    fn outlast_alterations(&mut self, tables: &[TableId]) -> Result<()> {
        let recent =
            format!("FROM all_objects WHERE {{}} AND last_ddl_time > SYSDATE - {SETTLING_SECONDS} / 86400");
        for _ in 0..SETTLING_SECONDS {
            let found = self.about(&Vec::from_iter(tables), "owner, object_name", "1", &recent)?;
            if tables.iter().all(|id| found.of(id).is_empty()) {
                break;
            }
            self.cancel.sleep(Duration::from_secs(1))?;
        }
        Ok(())
    }

    /// The present SCN, if all the tables can be read as of it.
    fn flashback_point(&mut self, tables: &[&Table]) -> Result<u64> {
        let scn = match unless_refused(self.value("SELECT current_scn FROM v$database"))? {
            Some(scn) => scn,
            None => self.value("SELECT DBMS_FLASHBACK.GET_SYSTEM_CHANGE_NUMBER() FROM DUAL")?,
        };
        let scn: u64 =
            scn.and_then(|scn| scn.parse().ok()).ok_or_else(|| Error::server("the server gave no SCN"))?;
        for tables in tables.chunks(TABLES_PER_PROBE) {
            let probe = |table: &&Table| {
                format!("SELECT 1 FROM {} AS OF SCN {scn} WHERE ROWNUM = 1", self.dialect.table(&table.id))
            };
            self.link.query(&tables.iter().map(probe).collect::<Vec<_>>().join(" UNION ALL "))?;
        }
        Ok(scn)
    }

    fn in_snapshot(&self, query: &str) -> String {
        let mut query = query.to_owned();
        if let Snapshot::AsOf { scn, tables } = &self.snapshot {
            for (schema, name, end) in spelling::sources(&query).into_iter().rev() {
                if tables.contains(&TableId { schema, name }) {
                    query.insert_str(end, &format!(" AS OF SCN {scn}"));
                }
            }
        }
        query
    }

    fn peer(
        settings: &crate::settings::Settings,
        cancel: &rowferry_core::Cancel,
        snapshot: &Snapshot,
    ) -> Result<Self> {
        let mut peer = Self::open(settings, Role::Source, cancel)?;
        peer.snapshot = snapshot.clone();
        Ok(peer)
    }

    fn is_heap(&mut self, table: &Table) -> Result<bool> {
        let found = self.about(
            &[&table.id],
            "owner, table_name",
            "1",
            "FROM all_tables WHERE {} AND iot_type IS NULL",
        )?;
        Ok(table.is_stored && !self.settings.is_oceanbase && !found.of(&table.id).is_empty())
    }

    /// The Rust driver fetches whole values, a fixed number of rows at a time. So the widest row is looked for first.
    fn rows_per_fetch(&mut self, query: &str, columns: &[Column], names: &[String]) -> Result<usize> {
        let (mut bytes, mut lengths) = (0, Vec::new());
        for (column, name) in columns.iter().zip(names) {
            match (known_type(column)?, column.kind()) {
                (own, _) if own.is_lob() => lengths.push(format!("NVL(LENGTH({name}), 0)")),
                (own, _) if own.is_long() => bytes += UNKNOWN_BYTES,
                (_, Kind::Text { max_chars: Some(size), .. } | Kind::Bytes { max_bytes: Some(size), .. }) => {
                    bytes += *size as usize + 64
                }
                _ => bytes += 96,
            }
        }
        if !lengths.is_empty() {
            let widest = self.value(&format!("SELECT MAX({}) FROM ({query}\n)", lengths.join(" + ")))?;
            bytes += widest.and_then(|widest| widest.parse().ok()).unwrap_or(0);
        }
        Ok((FETCH_BYTES / bytes.max(1)).clamp(1, MOST_FETCHED_ROWS))
    }

    /// Refuses a column that could not be read exactly.
    pub fn check_readable(&self, column: &Column) -> Result<()> {
        let is_garbled = known_type(column)?.is_national()
            && self.link.is_native()
            && self.national_charset != "AL16UTF16";
        if is_garbled && column.column_type.charset.is_none() {
            let problem = format!(
                "Oracle's Rust driver cannot read the column {} in {}",
                column.name, self.national_charset
            );
            return Err(Error::usage(problem).with_hint(crate::settings::USE_JDBC));
        }
        Ok(())
    }

    /// The shared code knows the columns of a backlog only by their kinds, and by names without quotes.
    fn as_stored(&self, column: &Column) -> Column {
        let stored = match column.kind() {
            _ if column.column_type.native.is_some() => return column.clone(),
            Kind::Int { .. } => Type::Decimal { precision: 18, scale: 0 },
            &Kind::Timestamp { precision } => Type::Timestamp { digits: precision, zone: Zone::None },
            _ => Type::varchar(1),
        };
        Column::new(column.name.to_uppercase(), stored.column_type(self.dialect.repertoire))
    }

    fn with_national_charset(&self, column: &mut Column) {
        if matches!(Type::of(&column.column_type), Some(Type::Text { is_national: true, .. })) {
            column.column_type.charset = self.settings.reading.national_charset;
        }
    }
}

impl Extract for Oracle {
    const TRIGGERS: Option<TriggerSupport<Self>> = Some(TriggerSupport::FULL);

    fn value_options(&self) -> &'static [&'static str] {
        &[
            Endpoint::NATIONAL_CHARSET,
            Endpoint::TRIM_PADDING,
            Endpoint::UNDECODABLE_TEXT,
            Endpoint::INTERVAL_FORMAT,
            Endpoint::ZONES_AS_OFFSETS,
        ]
    }

    fn lock_out_writers(&mut self, tables: &[TableId]) -> Result<Self> {
        let names: Vec<String> = tables.iter().map(|id| self.dialect.table(id)).collect();
        let mut holder = Self::open(&self.settings, Role::Source, &self.cancel)?;
        holder.execute_all(&[BEGIN, &format!("LOCK TABLE {} IN SHARE MODE WAIT 30", names.join(", "))])?;
        Ok(holder)
    }

    fn begin_snapshot(&mut self, tables: &[TableId], _: bool, options: &ReadOptions) -> Result<()> {
        if options.triggers.is_some() {
            self.outlast_writers(tables)?;
        }
        match options.isolation {
            Isolation::ReadUncommitted | Isolation::ReadCommitted => Ok(()),
            _ => self.outlast_alterations(tables).and_then(|()| self.begin_reading()),
        }
    }

    fn describe(&mut self, query: &str, table: Option<&Table>) -> Result<Vec<ResultColumn>> {
        let described = self.link.describe(&format!("SELECT * FROM ({query}\n) WHERE 1 = 0"))?;
        let labels: Vec<&str> = described.iter().map(|(label, _)| label.as_str()).collect();
        let origins = table.map(|table| table.origins(&self.dialect, query, &labels)).unwrap_or_default();
        let column = |(position, (label, name)): (usize, &(String, String))| ResultColumn {
            column: Column::new(label, types::column_type(name, self.dialect.repertoire)),
            origin: origins.get(position).copied().flatten(),
        };
        Ok(described.iter().enumerate().map(column).collect())
    }

    fn assume_charset(&mut self, types: Vec<&mut ColumnType>, charset: Charset) -> Result<()> {
        let is_short =
            |own: &&mut ColumnType| matches!(Type::of(own), Some(Type::Text { is_national: false, .. }));
        match types.into_iter().filter(is_short).map(|own| own.charset = Some(charset)).count() {
            0 => {
                Err(Error::usage("--source-charset applies to CHAR and VARCHAR2 columns, and none is copied"))
            }
            _ => Ok(()),
        }
    }

    fn estimate(&mut self, _: &str) -> Result<Option<(u64, u64)>> {
        Ok(None)
    }

    /// A sink without types gets a timestamp with its zone, which an instant would lose.
    fn settle(&mut self, _: &str, relation: &mut Relation, wanted: Wanted<'_>) -> Result<()> {
        for column in &mut relation.columns {
            self.with_national_charset(column);
            self.check_readable(column)?;
            if matches!(
                (wanted, known_type(column)?),
                (Wanted::Anything, Type::Timestamp { zone: Zone::Own, .. })
            ) {
                column.column_type.kind = Kind::Other;
            }
        }
        Ok(())
    }

    fn share_snapshot(&mut self, tables: &[&Table], most: usize) -> Result<Vec<Self>> {
        if matches!(self.snapshot, Snapshot::Transaction) {
            if most == 0 || tables.iter().any(|table| !table.is_stored) {
                return Ok(Vec::new());
            }
            self.execute("COMMIT")?;
            match self.flashback_point(tables) {
                Ok(scn) => {
                    let tables = Arc::new(tables.iter().map(|table| table.id.clone()).collect());
                    self.snapshot = Snapshot::AsOf { scn, tables };
                }
                Err(error) if error.kind() != rowferry_core::ErrorKind::Server => return Err(error),
                Err(error) => {
                    tracing::info!(
                        "reading on one connection, as several need SELECT on V_$DATABASE and FLASHBACK on the tables: {}",
                        error.message()
                    );
                    return self.begin_reading().map(|()| Vec::new());
                }
            }
        }
        let Self { settings, cancel, snapshot, .. } = &*self;
        open_several(most, cancel, || Self::peer(settings, cancel, snapshot))
    }

    fn rejoined(&self) -> Option<Self> {
        let can_rejoin = matches!(self.snapshot, Snapshot::AsOf { .. });
        can_rejoin.then(|| Self::peer(&self.settings, &self.cancel, &self.snapshot).ok())?
    }

    fn holds_still(&self, _: &Table) -> bool {
        !matches!(self.snapshot, Snapshot::None)
    }

    fn has_addresses(&mut self, table: &Table) -> Result<bool> {
        self.is_heap(table)
    }

    fn index_hint(&mut self, _: &Table, _: bool) -> Result<Option<String>> {
        Ok(None)
    }

    fn is_in_key_order(&mut self, table: &Table) -> Result<bool> {
        Ok(!self.is_heap(table)?)
    }

    /// The bounds come from a sample of blocks, since the map of extents takes a DBA's rights.
    fn slice_conditions(&mut self, table: &Table, count: usize) -> Result<Vec<String>> {
        if !self.is_heap(table)? {
            return Ok(Vec::new());
        }
        let percent =
            (100.0 * SAMPLED_ROWS / table.estimated_rows.unwrap_or(0).max(1) as f64).clamp(0.0001, 99.0);
        let starts = self.link.query(&format!(
            "SELECT ROWIDTOCHAR(MIN(address)) FROM (SELECT ROWID AS address, NTILE({count}) OVER (ORDER BY ROWID) AS part \
             FROM {} SAMPLE BLOCK ({percent:.4})) GROUP BY part ORDER BY MIN(address)",
            self.dialect.table(&table.id)
        ))?;
        let bound = |row| format!("CHARTOROWID({})", self.dialect.literal(text(row, 1)));
        Ok(slicing::ranges("ROWID", &starts.iter().skip(1).map(bound).collect::<Vec<_>>(), false))
    }

    fn read(&mut self, query: &str, columns: &[Column], out: &mut Collector<'_>) -> Result<()> {
        let columns = &columns.iter().map(|column| self.as_stored(column)).collect::<Vec<_>>();
        let names: Vec<String> = columns.iter().map(|column| self.dialect.quote(&column.name)).collect();
        let mut decoder = Decoder::new(columns, &names, self.dialect.repertoire, self.settings.reading)?;
        let (list, forms): (Vec<String>, Vec<Form>) = decoder.fields.iter().cloned().unzip();
        let query = self.in_snapshot(query);
        let fitting =
            if self.link.is_native() { self.rows_per_fetch(&query, columns, &names)? } else { usize::MAX };
        let text = &format!("SELECT {} FROM ({query}\n)", list.join(", "));
        let query = Query { text, forms: &forms, columns, most_rows: fitting.min(out.batch_rows()) };
        decoder.is_driver_lenient = !self.link.is_native();
        self.link.read(&query, &mut Pushing { decoder: &mut decoder, out })
    }
}
