//! Works out the statements that follow a source table's alterations. It plays them over the sink's columns first,
//! so that only their outcome is spelt out.

use rowferry_core::change::{Alteration, TableRequest};
use rowferry_core::{Column, Drift, Kind, Result, Value};

use super::ChangeSyntax;
use super::table::set_list;
use super::types::{can_hold, widened};
use crate::create::drift::{add_column, added_type, inner_labels};
use crate::{Ddl, Dialect, Layout, Load, Table};

/// A column of the sink table.
struct Tracked<'a> {
    /// `None` if it is to be added.
    stored: Option<&'a Column>,
    name: String,
    /// Whether the source has dropped it.
    is_gone: bool,
    may_be_narrow: bool,
    is_filled: bool,
}

#[derive(Default)]
pub(super) struct Altering {
    /// Enum columns, and the labels that their types must have.
    pub labels: Vec<(Column, Vec<String>)>,
    pub statements: Vec<String>,
    /// The columns that no foreign key can stay on meanwhile.
    pub unsettled: Vec<String>,
    pub drops_key: bool,
}

pub(super) struct Alterer<'a, S> {
    pub session: &'a mut S,
    pub table: &'a Table,
    pub request: &'a TableRequest<'a>,
    pub follows_drops: bool,
}

impl<'a, S: Load> Alterer<'a, S> {
    pub fn plan(&mut self, alterations: &[Alteration]) -> Result<Altering> {
        let (dialect, request, table) = (self.session.dialect().clone(), self.request, self.table);
        let fits = request.refits || request.options.drift == Drift::Alter;
        let stored = |column: &'a Column| Tracked {
            stored: Some(column),
            name: column.name.clone(),
            is_gone: false,
            may_be_narrow: fits,
            is_filled: false,
        };
        let mut columns: Vec<Tracked<'a>> = table.columns.iter().map(stored).collect();
        for alteration in alterations {
            self.play(&mut columns, alteration)?;
        }
        for source in request.columns.iter().filter(|_| fits) {
            if find(&columns, &source.name).is_none() {
                columns.push(added(&source.name, false));
            }
        }

        let alter = format!("ALTER TABLE {}", dialect.table(&table.id));
        let (mut altering, mut renames, mut additions) = (Altering::default(), Vec::new(), Vec::new());
        if self.has_outlived_key(&columns)
            && let Some(statement) = self.session.drop_key(table)?
        {
            altering.statements.push(statement);
            altering.unsettled.extend(table.key.iter().map(|&part| table.columns[part].name.clone()));
            altering.drops_key = true;
        }
        for column in &columns {
            let position =
                request.columns.iter().position(|source| source.name == column.name && !column.is_gone);
            match column.stored {
                Some(old) if column.is_gone && self.drops() => {
                    altering.statements.extend(self.drop(&alter, old)?)
                }
                Some(old) => {
                    self.fit(column, old, position, &mut altering)?;
                    renames
                        .extend((old.name != column.name).then(|| (old.name.clone(), column.name.clone())));
                }
                None => {}
            }
            if let Some(position) = position.filter(|_| column.stored.is_none() || column.is_filled) {
                additions.push((column, position));
            }
        }
        // A name may be wanted before it is free, as when two columns trade theirs.
        if renames.iter().any(|(_, to)| renames.iter().any(|(from, _)| from.eq_ignore_ascii_case(to))) {
            let (away, back): (Vec<_>, Vec<_>) = (renames.into_iter().enumerate())
                .map(|(number, (from, to))| {
                    ((from, format!("_rowferry_{number}")), (format!("_rowferry_{number}"), to))
                })
                .unzip();
            renames = [away, back].concat();
        }
        let rename = |(from, to): &(String, String)| {
            format!("{alter} RENAME COLUMN {} TO {}", dialect.quote(from), dialect.quote(to))
        };
        altering.statements.extend(renames.iter().map(rename));
        for (column, position) in additions {
            altering.statements.extend(self.add(&alter, column, position, &columns)?);
        }
        if altering.drops_key && self.can_add_key() {
            let key = dialect.list(request.key.iter().map(|&part| request.columns[part].name.as_str()));
            altering.statements.push(format!("{alter} ADD PRIMARY KEY ({key})"));
        }
        Ok(altering)
    }

    /// Whether the primary key would refuse rows that the source now allows. One that the sink fills by itself stays.
    fn has_outlived_key(&self, columns: &[Tracked<'_>]) -> bool {
        let (request, table) = (self.request, self.table);
        let mut own = table.key.iter().map(|&part| &table.columns[part]);
        let is_requested = |old: &Column| request.columns.iter().any(|source| source.name == old.name);
        let is_in_key = |&part: &usize| own.clone().any(|old| old.name == request.columns[part].name);
        let is_implied = !request.key.is_empty() && request.key.iter().all(is_in_key);
        let is_lost = own.clone().any(|old| !is_requested(old) && !old.has_default);
        let is_replaced = !request.key.is_empty() && !is_implied && own.all(is_requested);
        !request.is_journal
            && !table.key.is_empty()
            && (table.key.iter().any(|&part| is_gone(columns, &table.columns[part]))
                || request.refits && (is_lost || is_replaced))
    }

    /// Where DDL commits, the old rows are still there, and only a key that takes in the old one is sure to hold.
    fn can_add_key(&self) -> bool {
        let (request, table) = (self.request, self.table);
        let new = || request.key.iter().map(|&part| &request.columns[part].name);
        let holds = table.key.iter().all(|&part| new().any(|name| *name == table.columns[part].name))
            && new().all(|name| table.columns.iter().any(|old| old.name == *name && !old.nullable));
        request.refits
            && !request.key.is_empty()
            && (self.session.dialect().features().transactional_ddl || holds)
    }

    fn drops(&self) -> bool {
        self.follows_drops && !self.request.is_journal
    }

    fn play(&mut self, columns: &mut Vec<Tracked<'a>>, alteration: &Alteration) -> Result<()> {
        match alteration {
            Alteration::Widened(name) => {
                find(columns, name).into_iter().for_each(|at| columns[at].may_be_narrow = true)
            }
            Alteration::Dropped(name) => match find(columns, name) {
                Some(at) if columns[at].stored.is_none() => drop(columns.remove(at)),
                Some(at) => columns[at].is_gone = true,
                None => {}
            },
            // If the column is not there, the sink's owner has renamed it already.
            Alteration::Renamed { from, to } => {
                if let Some(at) = find(columns, from) {
                    columns[at].name.clear();
                    self.free_name(columns, to);
                    columns[at].name.clone_from(to);
                }
            }
            Alteration::Added(name) => match columns.iter().position(|column| column.name == *name) {
                Some(at) if self.can_take_over(&columns[at])? => {
                    let is_filled = !self.request.is_journal;
                    columns[at] =
                        Tracked { stored: columns[at].stored, may_be_narrow: true, ..added(name, is_filled) };
                }
                _ => {
                    self.free_name(columns, name);
                    columns.push(added(name, !self.request.is_journal));
                }
            },
        }
        Ok(())
    }

    /// Whether a column that has the name of an added one can serve as that: its type will do, and it holds no values
    /// other than a journal's.
    fn can_take_over(&mut self, column: &Tracked<'_>) -> Result<bool> {
        let (Some(old), Some(source)) =
            (column.stored, self.request.columns.iter().find(|own| own.name == column.name))
        else {
            return Ok(false);
        };
        let dialect = self.session.dialect().clone();
        let (table, name) = (dialect.table(&self.table.id), dialect.quote(&old.name));
        let values = format!("SELECT 1 FROM {table} WHERE {name} IS NOT NULL LIMIT 1");
        Ok(!old.generated
            && can_hold(old, source, &added_type(self.session, source)?)
            && (self.request.is_journal || self.session.query(&values)?.is_empty()))
    }

    /// A column that was dropped and kept gives way, with its values.
    fn free_name(&self, columns: &mut [Tracked<'_>], name: &str) {
        let features = self.session.dialect().features();
        let is_same = |own: &str, other: &str| {
            own == other || features.default_case.is_none() && own.eq_ignore_ascii_case(other)
        };
        if let Some(at) = columns.iter().position(|column| is_same(&column.name, name)) {
            let candidates = (1..).map(|number| features.name_limit.fit(&format!("{name}_dropped_{number}")));
            let mut free = candidates.filter(|new| columns.iter().all(|column| !is_same(&column.name, new)));
            let name = free.next().unwrap_or_default();
            (columns[at].name, columns[at].is_gone) = (name, true);
        }
    }

    fn drop(&mut self, alter: &str, old: &Column) -> Result<Vec<String>> {
        let (dialect, mut statements) = (self.session.dialect().clone(), Vec::new());
        if dialect.style().layout == Layout::Fixed {
            let indexes = self.session.designs(&[self.table])?.remove(0).indexes;
            let own = indexes.iter().filter(|index| index.parts.iter().any(|part| part.column == old.name));
            statements.extend(own.map(|index| format!("DROP INDEX {}", dialect.quote(&index.name))));
        }
        statements.push(format!("{alter} DROP COLUMN {}", dialect.quote(&old.name)));
        Ok(statements)
    }

    /// Has a column with a default get NULL from now on, and keep its values.
    fn retire(&mut self, old: &Column) -> Result<Vec<String>> {
        let (dialect, id) = (self.session.dialect().clone(), &self.table.id);
        let loosen = match old.nullable {
            true => Vec::new(),
            false => self.session.alter_column(id, old, &Column { nullable: true, ..old.clone() })?,
        };
        if let Some([before, after]) = dialect.drop_default(id, old) {
            return Ok([before, loosen, after].concat());
        }
        Ok([self.session.redefine(id, &old.name, "")?, loosen].concat())
    }

    /// Makes a column hold the source's at `position`, or NULL if the source no longer has it.
    fn fit(
        &mut self,
        column: &Tracked<'_>,
        old: &Column,
        position: Option<usize>,
        out: &mut Altering,
    ) -> Result<()> {
        let (dialect, request, table) = (self.session.dialect().clone(), self.request, self.table);
        let is_key = !out.drops_key && table.key.iter().any(|&part| table.columns[part].name == old.name);
        let mut new = old.clone();
        match position {
            _ if old.generated => {}
            None if column.is_gone && old.has_default && !is_key => {
                out.statements.extend(self.retire(old)?);
                return Ok(());
            }
            None => new.nullable |= !is_key && (column.is_gone || column.may_be_narrow && !old.has_default),
            Some(_) if !column.may_be_narrow => {}
            Some(position) => {
                let source = &request.columns[position];
                new.nullable |= source.nullable && !is_key;
                out.labels.extend(inner_labels(&old.column_type, &source.column_type));
                match (old.kind(), source.kind()) {
                    _ if request.types.iter().any(|(chosen, _)| *chosen == position) => {}
                    (Kind::Enum { labels: own }, Kind::Enum { labels }) if S::Dialect::HAS_ENUM_TYPES => {
                        out.labels.extend(
                            labels
                                .iter()
                                .any(|label| !own.contains(label))
                                .then(|| (old.clone(), labels.clone())),
                        );
                    }
                    _ if request.refits && !can_hold(old, source, &added_type(self.session, source)?) => {
                        let mut source = source.clone();
                        self.session.adopt_types(&mut [&mut source])?;
                        new.column_type =
                            dialect.created_types(&[source], if is_key { &[0] } else { &[] })?.remove(0);
                        out.unsettled.push(old.name.clone());
                        out.statements.extend(dialect.retype(&table.id, &new, is_key));
                        return Ok(());
                    }
                    _ => new.column_type = widened(&dialect, old, source, is_key)?.unwrap_or(new.column_type),
                }
            }
        }
        // Where constraints are statements of their own, a key can join texts of any two lengths.
        let is_free = dialect.style().layout == Layout::Separate && matches!(old.kind(), Kind::Text { .. });
        if new.column_type.native != old.column_type.native && !is_free {
            out.unsettled.push(old.name.clone());
        }
        if new.nullable != old.nullable || new.column_type.native != old.column_type.native {
            out.statements.extend(self.session.alter_column(&table.id, old, &new)?);
        }
        Ok(())
    }

    /// The column takes NULL, and keeps no default: the old rows' value says nothing about later ones.
    fn add(
        &mut self,
        alter: &str,
        column: &Tracked<'_>,
        position: usize,
        all: &[Tracked<'_>],
    ) -> Result<Vec<String>> {
        let (dialect, request) = (self.session.dialect().clone(), self.request);
        let source = &request.columns[position];
        let column_type = match (column.stored, request.types.iter().find(|(chosen, _)| *chosen == position))
        {
            (Some(old), _) => widened(&dialect, old, source, false)?.unwrap_or(old.column_type.clone()),
            (None, Some((_, text))) => crate::create::named_type(self.session, text, &source.name)?,
            (None, None) => added_type(self.session, source)?,
        };
        let new = Column::new(&source.name, column_type);
        let delivered = Column::new(&new.name, dialect.delivered_type(&source.column_type, &new.column_type));
        let fill =
            column.is_filled.then(|| (request.fill)(position, &delivered)).transpose()?.unwrap_or_default();
        let fill = fill
            .row()
            .first()
            .filter(|value| *value != Value::Null)
            .map(|value| dialect.constant(value, &delivered));
        let (name, add) = (
            dialect.quote(&new.name),
            column.stored.is_none().then(|| add_column(&dialect, &self.table.id, &new)),
        );
        Ok(match (add, fill) {
            (add, None) => Vec::from_iter(add),
            (Some(add), Some(fill)) if dialect.fills_by_default(&new) => {
                vec![format!("{add} DEFAULT {fill}"), format!("{alter} ALTER COLUMN {name} SET DEFAULT NULL")]
            }
            (add, Some(fill)) => {
                // An update must not stamp its time on other columns.
                let is_time = |other: &&Tracked<'_>| {
                    other.stored.is_some_and(|old| old.kind().has_date() && !old.generated)
                        && other.name != new.name
                        && !(other.is_gone && self.drops())
                };
                let kept = all
                    .iter()
                    .filter(is_time)
                    .map(|other| (dialect.quote(&other.name), dialect.quote(&other.name)));
                let assignments: Vec<_> = kept.chain([(name, fill)]).collect();
                let update =
                    format!("UPDATE {} SET {}", dialect.table(&self.table.id), set_list(&assignments));
                add.into_iter().chain([update]).collect()
            }
        })
    }
}

fn is_gone(columns: &[Tracked<'_>], old: &Column) -> bool {
    columns.iter().any(|column| column.is_gone && column.stored.is_some_and(|own| own.name == old.name))
}

fn find(columns: &[Tracked<'_>], name: &str) -> Option<usize> {
    columns.iter().position(|column| column.name == name && !column.is_gone)
}

fn added<'a>(name: &str, is_filled: bool) -> Tracked<'a> {
    Tracked { stored: None, name: name.to_owned(), is_gone: false, may_be_narrow: false, is_filled }
}
