use std::path::PathBuf;

use rowferry_core::{
    Batch, Cancel, Collector, Column, ColumnType, Endpoint, Intake, Kind, LoadOptions, LoadRequest, Mode,
    Relation, Result, Route, Selection, Value, Wanted,
};

pub type Parameters<'a> = &'a [(&'a str, &'a str)];
/// Each value in its text form; `None` is NULL.
pub type Rows = Vec<Vec<Option<String>>>;

/// In expected rows, this stands for NULL.
pub const NULL: &str = "∅";

pub fn rows(rows: &[&[&str]]) -> Rows {
    let cell = |text: &&str| (*text != NULL).then(|| text.to_string());
    rows.iter().map(|row| row.iter().map(cell).collect()).collect()
}

pub fn columns(names: &[&str], kinds: &[Kind]) -> Vec<Column> {
    let kind = |position: usize| kinds.get(position).cloned().unwrap_or(Kind::TEXT);
    names
        .iter()
        .enumerate()
        .map(|(position, name)| Column::new(*name, ColumnType::new(kind(position))))
        .collect()
}

pub enum Sink<'a> {
    Created,
    Existing(&'a [Kind]),
    Untyped,
}

#[derive(Debug)]
pub struct Table {
    pub relation: Relation,
    pub rows: Rows,
}

impl Table {
    pub fn names(&self) -> Vec<&str> {
        self.relation.columns.iter().map(|column| column.name.as_str()).collect()
    }

    pub fn types(&self) -> Vec<String> {
        self.relation.columns.iter().map(|column| column.kind().to_string()).collect()
    }

    /// The first column's values, with [`NULL`] for NULL.
    pub fn values(&self) -> Vec<&str> {
        self.rows.iter().map(|row| row[0].as_deref().unwrap_or(NULL)).collect()
    }
}

/// A path in a folder of its own, and the parameters with which to open it.
pub struct Fixture {
    pub folder: tempfile::TempDir,
    pub path: PathBuf,
    pub endpoint: Endpoint,
    pub selection: Selection,
    pub cancel: Cancel,
}

impl Fixture {
    pub fn named(name: &str, parameters: Parameters<'_>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        let mut endpoint = Endpoint::new(path.to_str().unwrap());
        endpoint.parameters =
            parameters.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        Self { folder, path, endpoint, selection: Selection::default(), cancel: Cancel::default() }
    }

    pub fn holding(content: impl AsRef<[u8]>, parameters: Parameters<'_>) -> Self {
        let fixture = Self::named("t.csv", parameters);
        std::fs::write(&fixture.path, content).unwrap();
        fixture
    }

    pub fn text(&self) -> String {
        std::fs::read_to_string(&self.path).unwrap()
    }

    pub fn file_count(&self) -> usize {
        std::fs::read_dir(self.folder.path()).unwrap().count()
    }

    pub fn read(&self, sink: Sink<'_>) -> Result<Table> {
        let mut source = rowferry_files::open_source(&self.endpoint, &self.cancel)?;
        let mut relation =
            source.describe(std::slice::from_ref(&self.selection), &Default::default())?.remove(0)?;
        let targets = match sink {
            Sink::Existing(kinds) => {
                let names: Vec<&str> = relation.columns.iter().map(|column| column.name.as_str()).collect();
                let targets = columns(&names, kinds);
                source
                    .settle(&mut relation, Wanted::Columns(&targets.iter().map(Some).collect::<Vec<_>>()))?;
                targets
            }
            _ => {
                let wanted = if matches!(sink, Sink::Created) { Wanted::Types } else { Wanted::Anything };
                source.settle(&mut relation, wanted)?;
                relation.columns.clone()
            }
        };
        let slice = source.slice(&relation, rowferry_core::Cut::Fastest(4))?.slices.remove(0);
        let batches = collect(&targets, |out| source.read(&relation, &slice, out))?;
        Ok(Table { relation, rows: batches.iter().flat_map(rows_of).collect() })
    }

    /// The message and the hint of the error that reading must end in.
    pub fn refusal(&self, sink: Sink<'_>) -> String {
        self.read(sink).unwrap_err().to_string()
    }

    pub fn write(&self, mode: Mode, columns: &[Column], rows: &Rows) -> Result<()> {
        self.write_then(mode, columns, rows, || Ok(()))
    }

    /// Calls `before_the_end` once the rows are written; its error fails the run.
    pub fn write_then(
        &self,
        mode: Mode,
        columns: &[Column],
        rows: &Rows,
        before_the_end: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut sink = rowferry_files::open_sink(&self.endpoint, &self.cancel)?;
        sink.inspect(&[rowferry_core::Lookup { name: None, own_rows: 0 }], false)?;
        let run = sink.plan(&[LoadRequest {
            table: 0,
            relation: &Relation::default(),
            is_large: false,
            columns: columns.to_vec(),
            key: Vec::new(),
            key_is_named: false,
            types: Vec::new(),
            fit: None,
            recreates: false,
            mode,
            options: &LoadOptions::default(),
            standing: Default::default(),
            wants_resumable: false,
            may_share_unit: false,
            most_writers: 4,
            has_company: false,
            skips_rows: false,
            sending: rowferry_core::Sending::All,
            filter: None,
            key_is_unique: false,
        }])?;
        let (plan, unit) = (&run.loads[0], &run.units[0]);
        let batches = collect(&plan.columns, |out| {
            rows.iter().try_for_each(|row| {
                for (column, cell) in row.iter().enumerate() {
                    out.push(column, cell.as_ref().map_or(Value::Null, |text| Value::Text(text.as_bytes())));
                }
                out.end_row()
            })
        })?;
        sink.prepare(unit)?;
        let written =
            sink.write(plan, &mut batches.into_iter().map(Ok), None, &|rejected| Err(rejected.reason));
        match written.and_then(|count| before_the_end().map(|()| assert_eq!(count, rows.len() as u64))) {
            Ok(()) => sink.finish(unit, &[]),
            Err(error) => {
                sink.close();
                Err(error)
            }
        }
    }
}

fn collect(columns: &[Column], fill: impl FnOnce(&mut Collector<'_>) -> Result<()>) -> Result<Vec<Batch>> {
    let route = |position| Route {
        source: Kind::TEXT,
        target: Some(position),
        allowed: Vec::new(),
        mask: None,
        assumed: Default::default(),
    };
    let intake = Intake {
        routes: (0..columns.len()).map(route).collect(),
        columns: columns.to_vec(),
        key: Vec::new(),
        wire: false,
        on_refusal: rowferry_core::OnRefusal::Stop,
        batch_bytes: 1 << 20,
        batch_rows: 5,
    };
    let mut batches = Vec::new();
    let mut deliver = |batch| {
        batches.push(batch);
        Ok(())
    };
    let mut collector = Collector::new(&intake, &mut deliver);
    fill(&mut collector)?;
    collector.flush()?;
    Ok(batches)
}

fn rows_of(batch: &Batch) -> Rows {
    let text = |value: Value<'_>| {
        let mut text = Vec::new();
        value.write_text(&mut text);
        (value != Value::Null).then(|| String::from_utf8(text).unwrap())
    };
    let cells = batch.columns();
    (0..batch.row_count).map(|row| cells.iter().map(|cells| text(cells.get(row))).collect()).collect()
}

#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{part:?} is missing from: {message}");
    }
}
