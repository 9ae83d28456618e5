//! A SQL database as a source.

mod among;
mod options;
mod select;
mod watermark;

use std::collections::HashMap;

use options::Hold;
use rowferry_core::change::Capture;
use rowferry_core::{
    Cancel, Charset, Collector, Column, Cut, Error, ErrorKind, KeyBounds, Kind, Listed, Locking, Narrowed,
    ReadOptions, Reader, Relation, Result, Selection, Since, Slice, Slices, Source, SourceTraits, TableName,
    Wanted, Watermark, WireFormat,
};
use select::{OpenEnded, Select};
use watermark::{Gauge, Horizon};

use crate::catalog::{find_tables, no_such_table};
use crate::{Dialect, Extract, ResultColumn, Role, Table, TableId, slicing};

pub struct SqlSource<S> {
    session: S,
    charset: Option<Charset>,
    cancel: Cancel,
    options: ReadOptions,
    /// By the relation's position.
    selects: Vec<Select>,
    gauges: HashMap<usize, Result<Gauge>>,
    horizon: Option<Horizon>,
    /// On all the tables.
    hold: Option<Hold<S>>,
    /// Whether other readers see the same rows.
    has_peers: bool,
}

impl<S: Extract> SqlSource<S> {
    pub fn open(settings: &S::Settings, cancel: &Cancel) -> Result<Self> {
        Ok(Self::on(S::open(settings, Role::Source, cancel)?, cancel, None))
    }

    pub fn with_charset(self, charset: Option<Charset>) -> Self {
        Self { charset, ..self }
    }

    fn on(session: S, cancel: &Cancel, hold: Option<Hold<S>>) -> Self {
        let (options, selects, gauges) = Default::default();
        Self {
            session,
            charset: None,
            cancel: cancel.clone(),
            options,
            selects,
            gauges,
            horizon: None,
            hold,
            has_peers: false,
        }
    }

    /// Does what watermarks need done before the snapshot.
    fn gauge(&mut self, selections: &[Selection], ids: &[Result<Option<TableId>>]) -> Result<()> {
        let marked = selections.iter().zip(ids).enumerate().filter_map(|(position, (selection, id))| {
            Some(((position, selection, selection.watermark.as_ref()?), id.clone().ok()??))
        });
        let (marked, ids): (Vec<_>, Vec<_>) = marked.unzip();
        let tables = if ids.is_empty() { Vec::new() } else { self.session.tables(&ids)? };
        for (&(position, selection, watermark), table) in marked.iter().zip(tables) {
            let from = format!("FROM {}", table.scope(self.session.dialect(), selection.own_rows_only));
            let from = OpenEnded::new(from, selection.filter.as_deref()).start(None);
            self.gauges.insert(position, Gauge::new(&mut self.session, &table, from, watermark));
        }
        if marked.iter().any(|(.., watermark)| matches!(watermark.since, Since::LastRun(_))) {
            self.horizon = Horizon::wait_for(&mut self.session, &self.cancel)?;
        }
        Ok(())
    }

    /// Whether further readers could see these selects' very rows, and would have work.
    fn may_share<'a>(&self, selects: impl Iterator<Item = &'a Select>) -> bool {
        let selects: Vec<&Select> = selects.collect();
        // What a query reads is not known, so it cannot be held still while snapshots are made to agree.
        selects.iter().all(|select| select.table.is_some())
            && self.options.locking != Locking::EachTable
            && (selects.len() > 1 || selects.iter().any(|select| select.is_sliceable))
    }

    /// The table of each selection; `None` for a query.
    fn resolve(&mut self, selections: &[Selection]) -> Result<Vec<Result<Option<TableId>>>> {
        let name_of =
            |selection: &'_ Selection| selection.table.clone().filter(|_| selection.query.is_none());
        let names: Vec<TableName> = selections.iter().filter_map(name_of).collect();
        let mut found = find_tables(&mut self.session, &names.iter().collect::<Vec<_>>())?.into_iter();
        let resolve = |selection: &Selection| match name_of(selection) {
            Some(name) => found.next().unwrap_or(Ok(None))?.map(Some).ok_or_else(|| no_such_table(&name)),
            None => Ok(None),
        };
        Ok(selections.iter().map(resolve).collect())
    }

    fn describe_query(&mut self, selection: &Selection) -> Result<(Relation, Select)> {
        let query =
            selection.query.as_ref().ok_or_else(|| Error::usage("neither a table nor a query is named"))?;
        let query = without_terminator(query).to_owned();
        let columns = self.session.describe(&query, None).map_err(|error| error.context("the query"))?;
        let (estimated_rows, estimated_bytes) = self.session.estimate(&query)?.unzip();
        let relation = Relation {
            label: "query".to_owned(),
            untraced: (0..columns.len()).collect(),
            columns: columns.into_iter().map(|result| result.column).collect(),
            estimated_rows,
            estimated_bytes,
            ..Relation::default()
        };
        Ok((relation, Select { query, ..Select::default() }))
    }

    fn describe_table(&mut self, table: Table, selection: &Selection) -> Result<(Relation, Select)> {
        let dialect = self.session.dialect().clone();
        if let Some(reason) = &table.unreadable {
            return Err(reason.clone());
        }
        if selection.columns.is_none()
            && !selection.spares_hidden_columns
            && self.session.hides_columns(&table.id)
        {
            let seen = dialect.list(table.columns.iter().map(|column| column.name.as_str()));
            return Err(Error::usage(
                "the user may read only some of its columns, and cannot see the others",
            )
            .with_hint(format!(
                "GRANT SELECT ON {} to the user, or name the columns to copy with --columns; it sees {seen}",
                dialect.table(&table.id)
            )));
        }
        let is_wanted =
            |(_, column): &(usize, &Column)| !selection.without.iter().any(|name| name.matches(&column.name));
        let wanted = || table.columns.iter().enumerate().filter(is_wanted);
        // A line break follows each of the user's fragments, in case it ends in a comment.
        let list = match &selection.columns {
            Some(columns) => format!("{columns}\n"),
            None => dialect.list(wanted().map(|(_, column)| column.name.as_str())) + " ",
        };
        let select = format!("SELECT {list}FROM {}", table.scope(&dialect, selection.own_rows_only));
        let open = OpenEnded::new(select.clone(), selection.filter.as_deref());
        let (mut query, mut open_ended) = (open.whole(), Some(open));
        let is_whole = selection.filter.is_none() && table.is_stored;
        let mut described = if is_whole && selection.columns.is_none() {
            Ok(wanted()
                .map(|(position, column)| ResultColumn { column: column.clone(), origin: Some(position) })
                .collect())
        } else {
            self.session.describe(&query, Some(&table))
        };
        if let (Err(error), Some(filter)) = (&described, &selection.filter)
            && error.kind() != ErrorKind::Connection
        {
            // A filter that goes on with ORDER BY or LIMIT takes no brackets, and no further condition.
            (query, open_ended) = (format!("{select} WHERE {filter}"), None);
            described = self.session.describe(&query, Some(&table));
        }
        let results = described?;

        // An expression might be an aggregate or a window, which slices would compute piece by piece.
        let picks_columns =
            results.iter().all(|result| result.origin.is_some()) && !list.to_lowercase().contains("distinct");
        let is_sliceable = table.is_stored
            && open_ended.is_some()
            && (selection.columns.is_none() || picks_columns)
            && options::against_slices(&self.options).is_none();
        let key = table.key.iter().map(|&part| results.iter().position(|result| result.origin == Some(part)));
        let estimate = if is_whole { None } else { self.session.estimate(&query)? };
        let unwanted = table.columns.iter().enumerate().filter(|column| !is_wanted(column));
        let is_own = |result: &ResultColumn| {
            let name = |origin: usize| table.columns[origin].name.to_lowercase();
            !table.is_view
                && result.origin.is_some_and(|origin| name(origin) == result.column.name.to_lowercase())
        };
        let is_delivered =
            |position| results.iter().any(|result| result.origin == Some(position) && is_own(result));
        let unselected = table.columns.iter().enumerate().filter(|(position, _)| !is_delivered(*position));
        let lists_members = selection.hides_values && !(selection.own_rows_only && table.has_heirs);
        let members = if lists_members { self.session.members(&table.id)? } else { Vec::new() };
        let mut relation = Relation {
            unselected: unselected.map(|(_, column)| column.name.clone()).collect(),
            members: members.into_iter().map(|id| (id.schema, id.name)).collect(),
            untraced: (0..results.len()).filter(|&position| !is_own(&results[position])).collect(),
            left_out: unwanted.map(|(_, column)| column.name.clone()).collect(),
            label: table.id.to_string(),
            table: Some(table.id.name.clone()),
            schema: Some(table.id.schema.clone()),
            key: key.collect::<Option<_>>().unwrap_or_default(),
            columns: results
                .into_iter()
                .map(|result| match result.origin {
                    Some(position) => Column { name: result.column.name, ..table.columns[position].clone() },
                    None => result.column,
                })
                .collect(),
            has_unique_key: !table.unique_key.is_empty(),
            enforces_key: is_sliceable && (selection.own_rows_only || !table.has_heirs),
            identity: Some(table.identity.clone()),
            own_rows_only: selection.own_rows_only,
            estimated_rows: estimate.map(|(rows, _)| rows).or(table.estimated_rows),
            estimated_bytes: estimate.map(|(_, bytes)| bytes).or(table.estimated_bytes),
            ..Relation::default()
        };
        let select = Select { query, table: Some(table), open_ended, is_sliceable };
        self.measure(&mut relation, &select)?;
        Ok((relation, select))
    }
}

/// Even bounds on the key's first column, if it holds integers.
fn key_bounds(session: &mut impl Extract, table: &Table, count: usize) -> Result<Option<KeyBounds>> {
    let first = table.slicing_key().first().map(|&part| &table.columns[part]);
    let Some(column) = first.filter(|column| matches!(column.kind(), Kind::Int { .. } | Kind::Dynamic))
    else {
        return Ok(None);
    };
    let bounds = slicing::integer_bounds(session, &table.id, &column.name, count)?;
    Ok((!bounds.is_empty()).then(|| KeyBounds { column: column.name.clone(), bounds }))
}

/// About `count` slices that are groups of partitions, or ranges of those where the partitions are few.
fn by_partition(
    session: &mut impl Extract,
    table: &Table,
    open: &OpenEnded,
    count: usize,
) -> Result<Option<Vec<Slice>>> {
    let clauses = session.partitions(table, count)?;
    let Some(ranges_each) = count.checked_div(clauses.len()) else { return Ok(None) };
    let conditions = if ranges_each > 1 { session.slice_conditions(table, ranges_each)? } else { Vec::new() };
    let slices = |clause: &String| {
        let part = OpenEnded { head: format!("{} {clause}", open.head), ..open.clone() };
        match &conditions[..] {
            [] => vec![Slice(part.whole())],
            all => all.iter().map(|condition| Slice(part.start(None) + condition)).collect(),
        }
    };
    Ok(Some(clauses.iter().flat_map(slices).collect()))
}

impl<S: Extract> Reader for SqlSource<S> {
    fn read(&mut self, relation: &Relation, slice: &Slice, out: &mut Collector<'_>) -> Result<()> {
        let table = self.selects.get(relation.position).and_then(|select| select.table.as_ref());
        let own_hold = match table.filter(|_| self.options.locking == Locking::EachTable) {
            Some(table) => Some(Hold::take(&mut self.session, std::slice::from_ref(&table.id))?),
            None => None,
        };
        self.session.read(&slice.0, &relation.columns, out)?;
        own_hold.iter().chain(&self.hold).try_for_each(Hold::confirm)
    }

    /// Under a hold, the connection that was lost may be the holder's.
    fn is_dispensable(&self) -> bool {
        self.has_peers && self.hold.is_none() && self.session.can_be_spared()
    }

    fn rejoin(&mut self) -> bool {
        self.session.rejoined().map(|session| self.session = session).is_some()
    }

    fn confirm_invitations(&mut self) -> Result<()> {
        self.hold.iter().try_for_each(Hold::confirm)
    }
}

impl<S: Extract> Source for SqlSource<S> {
    fn traits(&self) -> SourceTraits {
        let features = self.session.dialect().features();
        SourceTraits { engine: features.engine, has_schemas: features.has_schemas, is_repeatable: true }
    }

    fn wire_format(&self) -> Option<WireFormat> {
        S::WIRE_FORMAT
    }

    fn value_options(&self) -> Vec<&'static str> {
        let of_charset = self.charset.map(|_| rowferry_core::Endpoint::UNDECODABLE_TEXT);
        self.session.value_options().iter().copied().chain(of_charset).collect()
    }

    fn identity(&mut self) -> Result<String> {
        self.session.identity()
    }

    fn stream_identity(&mut self) -> Result<String> {
        self.session.stream_identity()
    }

    fn list(&mut self, schema: Option<&str>) -> Result<Option<Vec<Listed>>> {
        let mut listed = self.session.list_tables(schema)?;
        for own in listed.iter_mut().filter(|listed| listed.name.starts_with("_rowferry_")) {
            own.kind = rowferry_core::ListedKind::Internal;
        }
        Ok(Some(listed))
    }

    fn describe(&mut self, selections: &[Selection], options: &ReadOptions) -> Result<Vec<Result<Relation>>> {
        options::check(options, selections)?;
        self.options = options.clone();
        let resolved = self.resolve(selections)?;
        let ids: Vec<TableId> = resolved.iter().flatten().flatten().cloned().collect();
        self.gauge(selections, &resolved)?;
        if options.locking == Locking::AllTables && !ids.is_empty() {
            self.hold = Some(Hold::take(&mut self.session, &ids)?);
        }
        self.session.begin_snapshot(&ids, selections.len() == 1, options)?;
        let mut tables = if ids.is_empty() { Vec::new() } else { self.session.tables(&ids)? }.into_iter();
        let default_case = self.session.dialect().features().default_case;
        let mut relations = Vec::new();
        for (position, (selection, id)) in selections.iter().zip(resolved).enumerate() {
            let described = id.and_then(|id| match id.and_then(|id| Some((tables.next()?, id))) {
                Some((table, id)) => self
                    .describe_table(table, selection)
                    .map_err(|error| error.context(format!("table {id}"))),
                None => self.describe_query(selection),
            });
            let (relation, select) = match described {
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => (Err(error), Select::default()),
                Ok((relation, select)) => {
                    let database = self.session.database();
                    (Ok(Relation { position, default_case, database, ..relation }), select)
                }
            };
            relations.push(relation);
            self.selects.push(select);
        }
        if let Some(charset) = self.charset {
            let columns =
                relations.iter_mut().flatten().flat_map(|relation: &mut Relation| &mut relation.columns);
            self.session.assume_charset(columns.map(|column| &mut column.column_type).collect(), charset)?;
        }
        Ok(relations)
    }

    fn narrow(&mut self, relation: &mut Relation, watermark: &Watermark) -> Result<Narrowed> {
        let select = &mut self.selects[relation.position];
        let gauge = self.gauges.remove(&relation.position).transpose()?;
        let (Some(gauge), Some(open)) = (gauge, &mut select.open_ended) else {
            return Err(Error::usage("a watermark cannot be added to a query")
                .with_hint("choose the rows with --table, --columns and a plain --where"));
        };
        let (condition, narrowed) =
            gauge.narrow(&mut self.session, relation, watermark, self.horizon.as_ref())?;
        if let Some(condition) = condition {
            open.conditions.push(condition);
            (select.query, open.is_narrowed) = (open.whole(), true);
            if let Some((rows, bytes)) = self.session.estimate(&select.query)? {
                (relation.estimated_rows, relation.estimated_bytes) = (Some(rows), Some(bytes));
            }
        }
        Ok(narrowed)
    }

    fn settle(&mut self, relation: &mut Relation, wanted: Wanted<'_>) -> Result<()> {
        self.session.settle(&self.selects[relation.position].query, relation, wanted)
    }

    fn design(&mut self, relations: &mut [&mut Relation], is_whole: bool) -> Result<Vec<String>> {
        let of_tables = relations
            .iter_mut()
            .filter_map(|relation| Some((self.selects[relation.position].table.as_ref()?, relation)));
        let (tables, relations): (Vec<&Table>, Vec<_>) = of_tables.unzip();
        if !tables.is_empty() {
            for (relation, design) in relations.into_iter().zip(self.session.designs(&tables)?) {
                relation.design = Some(design.into());
            }
        }
        if is_whole { self.session.routines() } else { Ok(Vec::new()) }
    }

    fn connect_ahead(&mut self, count: usize) {
        let may_share = self.selects.is_empty() || self.may_share(self.selects.iter());
        self.session.connect_ahead(if may_share { count } else { 0 });
    }

    fn more_readers(&mut self, relations: &[&Relation], most: usize) -> Result<Vec<Box<dyn Reader>>> {
        let selects = || relations.iter().map(|relation| &self.selects[relation.position]);
        if !self.may_share(selects()) {
            return Ok(Vec::new());
        }
        let tables: Vec<&Table> = selects().filter_map(|select| select.table.as_ref()).collect();
        let sessions = self.session.share_snapshot(&tables, most)?;
        self.has_peers = !sessions.is_empty();
        let reader = |session| {
            let hold = self.hold.as_ref().map(Hold::share);
            Box::new(Self { has_peers: true, ..Self::on(session, &self.cancel, hold) }) as _
        };
        Ok(sessions.into_iter().map(reader).collect())
    }

    /// While writers are kept out, any session sees the same rows, and has nothing to do for that.
    fn invite(&mut self, relation: &Relation) -> Result<Option<String>> {
        let select = &self.selects[relation.position];
        let Some(table) = select.table.as_ref().filter(|_| select.is_sliceable) else { return Ok(None) };
        Ok(self.session.invitation(table)?.or_else(|| self.hold.as_ref().map(|_| String::new())))
    }

    fn accept(&mut self, invitation: &str) -> Result<()> {
        if invitation.is_empty() { Ok(()) } else { self.session.execute(invitation) }
    }

    fn bookmarks(&mut self, relations: &[&Relation]) -> Result<Vec<String>> {
        let tables = relations.iter().map(|relation| self.selects[relation.position].table.as_ref());
        let tables: Option<Vec<&Table>> = tables.collect();
        let tables = tables.ok_or_else(|| Error::usage("a query has no changes to follow"))?;
        match self.options.triggers.as_ref().zip(S::TRIGGERS) {
            Some((name, triggers)) => (triggers.bookmarks)(&mut self.session, name, relations, &tables),
            None => self.session.bookmarks(&tables),
        }
    }

    fn capture(&mut self, name: &str) -> Result<Box<dyn Capture>> {
        self.session.capture(name)
    }

    fn capture_by_triggers(&mut self, name: &str) -> Result<Box<dyn Capture>> {
        let triggers = S::TRIGGERS.ok_or_else(|| rowferry_core::has_no_triggers(self.traits().engine))?;
        (triggers.capture)(&self.session, name, self.charset, &self.cancel)
    }

    fn slice(&mut self, relation: &Relation, cut: Cut<'_>) -> Result<Slices> {
        let select = &self.selects[relation.position];
        let whole = || Slices::whole(Slice(select.query.clone()));
        let (Some(table), Some(open)) = (&select.table, &select.open_ended) else { return Ok(whole()) };
        if !select.is_sliceable || !self.session.holds_still(table) {
            return Ok(whole());
        }
        if let Some(keys) = &relation.among {
            let conditions = among::conditions(self.session.dialect(), table, keys).unwrap_or_default();
            let slices: Vec<Slice> =
                conditions.iter().map(|own| Slice(format!("{}{own}", open.start(None)))).collect();
            return Ok(if slices.is_empty() { whole() } else { Slices { slices, bounds: None } });
        }
        let (bounds, count) = match cut {
            Cut::Fastest(..=1) | Cut::Resumable(..=1) => return Ok(whole()),
            Cut::Again(bounds) => (Some(bounds.clone()), 1),
            Cut::Fastest(count) if !self.session.is_in_key_order(table)? => (None, count),
            Cut::Fastest(count) | Cut::Resumable(count) => {
                (key_bounds(&mut self.session, table, count)?, count)
            }
        };
        if (bounds.is_none() || matches!(cut, Cut::Fastest(_)))
            && let Some(slices) = by_partition(&mut self.session, table, open, count)?
        {
            return Ok(Slices { slices, bounds: None });
        }
        let column = bounds
            .as_ref()
            .and_then(|bounds| table.columns.iter().find(|column| column.name == bounds.column));
        let conditions = match bounds.as_ref().zip(column) {
            Some((KeyBounds { bounds, .. }, column)) => {
                let bounds: Vec<String> = bounds.iter().map(i128::to_string).collect();
                slicing::ranges(&self.session.dialect().quote(&column.name), &bounds, column.nullable)
            }
            None if count > 1 => self.session.slice_conditions(table, count)?,
            None => Vec::new(),
        };
        let wants_hint = !self.options.without_index_hints && !conditions.is_empty();
        let hint = if wants_hint { self.session.index_hint(table, bounds.is_some())? } else { None };
        let start = open.start(hint.as_deref());
        let slices: Vec<Slice> =
            conditions.iter().map(|condition| Slice(format!("{start}{condition}"))).collect();
        Ok(if slices.is_empty() { whole() } else { Slices { slices, bounds } })
    }
}

/// A query is wrapped in others, so its last semicolon must go, with any line comments after it.
fn without_terminator(query: &str) -> &str {
    let is_comment = |line: &str| line.trim().is_empty() || line.trim_start().starts_with("--");
    // An odd quote means that the semicolon is inside a string, which ends in what looked like a comment.
    let ends_there = |(before, after): &(&str, &str)| {
        after.lines().all(is_comment)
            && (after.trim().is_empty()
                || ['\'', '"'].iter().all(|&quote| before.matches(quote).count() % 2 == 0))
    };
    query.rsplit_once(';').filter(ends_there).map_or(query, |(before, _)| without_terminator(before))
}

#[cfg(test)]
mod tests {
    use super::without_terminator;

    #[test]
    fn only_the_closing_semicolon_goes() {
        assert_eq!(without_terminator("SELECT 1;; -- it's done\n"), "SELECT 1");
        assert_eq!(without_terminator("SELECT 'a; -- b'"), "SELECT 'a; -- b'");
    }
}
