//! A SQL database as a source.

use std::collections::HashMap;

use rowferry_core::{
    Cancel, Collector, Column, Error, ErrorKind, Reader, Relation, Result, Selection, Slice, Source,
    TableName, Wanted,
};

use crate::catalog::{find_table, no_such_table};
use crate::{Dialect, Extract, Role, Table};

pub struct SqlSource<S> {
    session: S,
    /// By the relation's label.
    selects: HashMap<String, Select>,
}

struct Select {
    query: String,
    /// The table, and the query up to where a further condition goes, if adding one only picks rows.
    sliceable: Option<(Table, String)>,
}

impl<S: Extract> SqlSource<S> {
    pub fn open(settings: &S::Settings, cancel: &Cancel) -> Result<Self> {
        Ok(Self::on(S::open(settings, Role::Source, cancel)?))
    }

    fn on(session: S) -> Self {
        Self { session, selects: HashMap::new() }
    }

    fn describe_query(&mut self, query: &str) -> Result<(Relation, Select)> {
        let query = query.trim_end_matches(|c: char| c == ';' || c.is_whitespace()).to_owned();
        self.session.begin_snapshot(None)?;
        let columns = self.session.describe(&query, None).map_err(|error| error.context("the query"))?;
        let (estimated_rows, estimated_bytes) = self.session.estimate(&query)?.unzip();
        let relation = Relation {
            label: "query".to_owned(),
            columns: columns.into_iter().map(|result| result.column).collect(),
            estimated_rows,
            estimated_bytes,
            ..Relation::default()
        };
        Ok((relation, Select { query, sliceable: None }))
    }

    fn describe_table(&mut self, name: &TableName, selection: &Selection) -> Result<(Relation, Select)> {
        let dialect = self.session.dialect().clone();
        let id = find_table(&mut self.session, name)?.ok_or_else(|| no_such_table(name))?;
        self.session.begin_snapshot(Some(&id))?;
        let table = self.session.table(&id)?;

        // A line break follows each of the user's fragments, in case it ends in a comment.
        let list = match &selection.columns {
            Some(columns) => format!("{columns}\n"),
            None => dialect.list(table.columns.iter().map(|column| column.name.as_str())) + " ",
        };
        let select = format!("SELECT {list}FROM {}", dialect.table(&id));
        let mut query = match &selection.filter {
            Some(filter) => format!("{select} WHERE ({filter}\n)"),
            None => select.clone(),
        };
        let mut open_ended =
            Some(format!("{query} {} ", if selection.filter.is_some() { "AND" } else { "WHERE" }));
        let mut described = self.session.describe(&query, Some(&table));
        if let (Err(error), Some(filter)) = (&described, &selection.filter)
            && error.kind() != ErrorKind::Connection
        {
            // A filter that goes on with ORDER BY or LIMIT takes no brackets, and no further condition.
            (query, open_ended) = (format!("{select} WHERE {filter}"), None);
            described = self.session.describe(&query, Some(&table));
        }
        let results = described.map_err(|error| error.context(format!("table {id}")))?;

        // An expression might be an aggregate or a window, which slices would compute piece by piece.
        let picks_columns =
            results.iter().all(|result| result.origin.is_some()) && !list.to_lowercase().contains("distinct");
        let key = table.key.iter().map(|&part| results.iter().position(|result| result.origin == Some(part)));
        let estimate = if table.is_stored && selection.filter.is_none() {
            None
        } else {
            self.session.estimate(&query)?
        };
        let relation = Relation {
            label: id.to_string(),
            table: Some(id.name.clone()),
            schema: (name.schema.is_some() && dialect.features().has_schemas).then_some(id.schema),
            key: key.collect::<Option<_>>().unwrap_or_default(),
            columns: results
                .into_iter()
                .map(|result| match result.origin {
                    Some(position) => Column { name: result.column.name, ..table.columns[position].clone() },
                    None => result.column,
                })
                .collect(),
            identity: Some(table.identity.clone()),
            estimated_rows: estimate.map(|(rows, _)| rows).or(table.estimated_rows),
            estimated_bytes: estimate.map(|(_, bytes)| bytes).or(table.estimated_bytes),
            ..Relation::default()
        };
        let is_sliceable = table.is_stored && (selection.columns.is_none() || picks_columns);
        Ok((
            relation,
            Select { query, sliceable: open_ended.filter(|_| is_sliceable).map(|start| (table, start)) },
        ))
    }
}

impl<S: Extract> Reader for SqlSource<S> {
    fn read(&mut self, relation: &Relation, slice: &Slice, out: &mut Collector<'_>) -> Result<()> {
        self.session.read(&slice.0, &relation.columns, out)
    }
}

impl<S: Extract> Source for SqlSource<S> {
    fn engine(&self) -> &'static str {
        self.session.dialect().features().engine
    }

    fn describe(&mut self, selection: &Selection) -> Result<Relation> {
        let (mut relation, select) = match (&selection.query, &selection.table) {
            (Some(query), _) => self.describe_query(query)?,
            (None, Some(name)) => self.describe_table(name, selection)?,
            (None, None) => {
                return Err(
                    Error::usage("no table is named").with_hint("add --table NAME, or --query with a SELECT")
                );
            }
        };
        if relation.columns.is_empty() {
            return Err(Error::usage(format!("{} has no columns", relation.label)));
        }
        relation.default_case = self.session.dialect().features().default_case;
        self.selects.insert(relation.label.clone(), select);
        Ok(relation)
    }

    fn settle(&mut self, relation: &mut Relation, wanted: Wanted<'_>) -> Result<()> {
        self.session.settle(&self.selects[&relation.label].query, relation, wanted)
    }

    fn more_readers(&mut self, relation: &Relation, most: usize) -> Result<Vec<Box<dyn Reader>>> {
        let Some((table, _)) = &self.selects[&relation.label].sliceable else { return Ok(Vec::new()) };
        let sessions = self.session.share_snapshot(table, most)?;
        Ok(sessions.into_iter().map(|session| Box::new(Self::on(session)) as _).collect())
    }

    fn slice(&mut self, relation: &Relation, count: usize) -> Result<Vec<Slice>> {
        let select = &self.selects[&relation.label];
        if let Some((table, start)) = select.sliceable.as_ref().filter(|_| count > 1) {
            let conditions = self.session.slice_conditions(table, count)?;
            if !conditions.is_empty() {
                return Ok(conditions.iter().map(|condition| Slice(format!("{start}{condition}"))).collect());
            }
        }
        Ok(vec![Slice(select.query.clone())])
    }
}
