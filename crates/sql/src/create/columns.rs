//! Defaults, generated values, numbering, comments and checks.

use rowferry_core::convert::Converter;
use rowferry_core::design::{Check, ColumnDesign, Expression, Identity, Omission};
use rowferry_core::{Column, ColumnType, Kind, Value};

use super::expression::Sort;
use super::{COLUMN_CHANGES, Draft, MERGED, NO_EQUIVALENT, names, run};
use crate::{Constant, Dialect, Layout, Numbered};

/// The most characters where a comment is a clause.
const LONGEST_COMMENT: usize = 1024;

impl<D: Dialect> Draft<'_, D> {
    pub(super) fn add_columns(&mut self) {
        let (dialect, design) = (self.dialect, self.fit.design);
        let table = dialect.table(self.id);
        if let Some(clause) = self.comment(design.comment.as_ref(), format!("TABLE {table}"), "comment") {
            self.blueprint.options.push(clause);
        }
        for column in &design.columns {
            let Some(position) = self.fit.columns.get(&*column.name).map(|placed| placed.position) else {
                continue;
            };
            let name = &column.name;
            if let Some(identity) = column.identity {
                self.add_numbering(name, position, identity);
            }
            if let Some(expression) = &column.default {
                match self.default_value(position, expression) {
                    Some(value) => {
                        self.blueprint.clauses[position].default = Some(value).filter(|value| value != "NULL")
                    }
                    None => self.omit(format!("default of column {name}"), self.obstacle(expression)),
                }
            }
            if let Some(expression) = &column.generated {
                self.blueprint.clauses[position].generated = self.generated(column, position, expression);
                if self.blueprint.clauses[position].generated.is_none() {
                    self.omit(
                        format!("expression of column {name}"),
                        "it became a plain column with its values",
                    );
                }
            }
            let created = &self.blueprint.columns[position];
            let subject = format!("COLUMN {table}.{}", dialect.quote(&created.name));
            let declared = created.column_type.to_string().to_lowercase();
            if let Some(collation) =
                column.collation.as_ref().filter(|own| !declared.ends_with(&own.to_lowercase()))
            {
                self.omit(format!("collation {collation} of column {name}"), NO_EQUIVALENT);
            }
            let clause = self.comment(column.comment.as_ref(), subject, &format!("comment on column {name}"));
            self.blueprint.clauses[position].others.extend(clause);
        }
        design.left_behind.iter().for_each(|what| self.omit(what.clone(), Omission::NEVER));
    }

    /// Returns the clause, where a comment is one.
    fn comment(&mut self, comment: Option<&String>, subject: String, what: &str) -> Option<String> {
        let (comment, dialect) = (comment?, self.dialect);
        let is_storable = |character: char| character != '\0' && character <= '\u{ffff}';
        match dialect.style().layout {
            Layout::Separate if !comment.contains('\0') && dialect.takes_comment(comment) => {
                self.blueprint
                    .steps
                    .push(run(format!("COMMENT ON {subject} IS {}", dialect.literal(comment))));
            }
            Layout::Clauses
                if comment.chars().count() <= LONGEST_COMMENT && comment.chars().all(is_storable) =>
            {
                // Only a plain literal will do here. The sink's session always reads backslashes as escapes.
                return Some(format!("COMMENT '{}'", comment.replace('\\', "\\\\").replace('\'', "''")));
            }
            _ => self.omit(what.to_owned(), NO_EQUIVALENT),
        }
        None
    }

    fn add_numbering(&mut self, name: &str, position: usize, identity: Identity) {
        let (key, column) = (&self.request.key, &self.blueprint.columns[position]);
        let numbered = Numbered {
            table: self.id,
            column,
            identity,
            is_whole_key: *key == [position],
            leads_an_index: key.first() == Some(&position) || self.blueprint.numbered_index == Some(position),
            sequence: self.names.in_schema(self.id, &names::made_up(self.id, [column.name.as_str()], "seq")),
        };
        let is_first = self.blueprint.numbering.in_column.is_empty();
        match self.dialect.numbering(&numbered).filter(|numbering| is_first || numbering.in_column.is_empty())
        {
            Some(mut numbering) => {
                self.blueprint.steps.extend(numbering.statements.drain(..).map(run));
                self.blueprint.clauses[position].others.push(numbering.in_column.clone());
                self.blueprint.numbering = numbering;
            }
            None => self.omit(format!("numbering of column {name}"), NO_EQUIVALENT),
        }
    }

    fn default_value(&self, position: usize, expression: &Expression) -> Option<String> {
        let (source, created) = (&self.request.columns[position], &self.blueprint.columns[position]);
        let has_same_type = source.column_type.native == created.column_type.native;
        if self.is_same_flavour()
            && has_same_type
            && expression.needs.iter().all(|need| self.met_needs.contains(need))
        {
            return Some(expression.text.clone());
        }
        let term = self.translated(expression)?;
        let constant = match (term.sort, created.kind()) {
            (Sort::Null, _) => return Some("NULL".to_owned()),
            (Sort::Now | Sort::Today, Kind::Date) => Constant::Today,
            (Sort::Now, kind) if kind.has_date() => Constant::Now,
            _ => Constant::Literal(self.literal(&term.constant?, source, created)?),
        };
        self.dialect.default_value(constant, &created.column_type)
    }

    /// A constant goes the way of the column's values, so that it is refused or spelt as they are.
    fn literal(&self, text: &str, source: &Column, created: &Column) -> Option<String> {
        if matches!(source.kind(), Kind::Bytes { .. } | Kind::Bits { .. } | Kind::Dynamic)
            || text.contains('\0')
        {
            return None;
        }
        let plain = Column::new("", ColumnType::new(source.kind().clone()));
        let delivered =
            Column::new("", self.dialect.delivered_type(&source.column_type, &created.column_type));
        let (mut read, mut place) =
            (Converter::new(&Kind::TEXT, &plain, &[]), Converter::new(source.kind(), &delivered, &[]));
        let (value, _) = read.convert(Value::Text(text.as_bytes())).ok()?;
        let (value, _) = place.convert(value).ok()?;
        let mut written = Vec::new();
        value.write_text(&mut written);
        let written = String::from_utf8(written).ok()?;
        match (value, delivered.kind()) {
            (Value::Bool(is_true), _) => Some(if is_true { "TRUE" } else { "FALSE" }.to_owned()),
            (Value::Int(_), _) => Some(written),
            // An engine without types has a spelling of its own for these.
            (_, Kind::Time { .. } | Kind::Duration { .. } | Kind::Instant { .. })
                if self.dialect.style().is_untyped =>
            {
                None
            }
            _ => Some(self.dialect.literal(&written)),
        }
    }

    fn generated(&self, column: &ColumnDesign, position: usize, expression: &Expression) -> Option<String> {
        let created = &self.blueprint.columns[position];
        let is_stored = |clauses: &super::Clauses| clauses.generated.is_none();
        let is_in_key = self.request.key.contains(&position);
        let is_last_stored = self.blueprint.clauses.iter().filter(|clauses| is_stored(clauses)).count() == 1;
        let is_possible = self.dialect.takes_generated_columns() && !self.fit.is_merged;
        if !is_possible || is_in_key || is_last_stored || self.unaltered(&column.name).is_none() {
            return None;
        }
        let kind = self.request.columns[position].kind();
        let text = match self.verbatim(expression) {
            Some(text) if self.request.columns[position].column_type.native == created.column_type.native => {
                text
            }
            _ => {
                let used = self.mentioned(expression)?;
                let is_generated = |name: &str| {
                    self.fit.design.columns.iter().any(|own| own.name == name && own.generated.is_some())
                };
                if used.iter().any(|name| is_generated(name) || self.is_off_limits(name))
                    || self.is_off_limits(&column.name)
                {
                    return None;
                }
                self.dialect.operand("", kind, &created.column_type)?;
                let term = self.translated(expression)?;
                let is_untyped = self.fit.design.is_untyped || self.dialect.style().is_untyped;
                match (&term.sort, kind) {
                    (Sort::Truth, Kind::Bool) | (Sort::Integer { .. }, Kind::Int { .. }) => term.sql,
                    (Sort::Integer { .. } | Sort::Decimal { .. }, Kind::Decimal { .. }) if !is_untyped => {
                        term.sql
                    }
                    _ => return None,
                }
            }
        };
        Some(self.dialect.generated(&text, column.is_virtual, created.nullable))
    }

    /// Where all is a clause, no expression may use a column that the server itself fills or changes.
    fn is_off_limits(&self, name: &str) -> bool {
        let design = self.fit.design;
        let mut changing = design
            .references
            .iter()
            .filter(|key| key.on_delete.changes_rows() || key.on_update.changes_rows());
        self.dialect.style().layout == Layout::Clauses
            && (design.columns.iter().any(|column| column.name == name && column.identity.is_some())
                || changing.any(|key| key.columns.iter().any(|column| column == name)))
    }

    pub(super) fn add_checks(&mut self) {
        for check in &self.fit.design.checks {
            let label =
                format!("check {}", if check.name.is_empty() { &check.condition.text } else { &check.name });
            if let Err(reason) = self.add_check(check, &label) {
                self.omit(label, reason);
            }
        }
    }

    fn add_check(&mut self, check: &Check, label: &str) -> Result<(), &'static str> {
        let (dialect, layout) = (self.dialect, self.dialect.style().layout);
        if self.fit.is_merged {
            return Err(MERGED);
        }
        if !dialect.takes_constraints() {
            return Err(NO_EQUIVALENT);
        }
        if !check.is_valid && layout != Layout::Separate {
            return Err("the source's own rows may break it");
        }
        let (condition, is_verbatim) =
            self.condition(&check.condition).ok_or_else(|| self.obstacle(&check.condition))?;
        let used = self.mentioned(&check.condition).ok_or(COLUMN_CHANGES)?;
        if !is_verbatim && used.iter().any(|name| self.is_off_limits(name)) {
            return Err(NO_EQUIVALENT);
        }
        let name = match layout {
            _ if check.name.is_empty() => None,
            _ if dialect.style().has_shared_check_names => Some(self.names.in_schema(self.id, &check.name)),
            _ => Some(self.names.in_table(self.id, "constraint", &check.name)),
        };
        let start =
            name.as_ref().map(|name| format!("CONSTRAINT {} ", dialect.quote(name))).unwrap_or_default();
        let line = format!("{start}CHECK ({condition})");
        if layout == Layout::Separate {
            let unchecked = if check.is_valid { "" } else { " NOT VALID" };
            self.build(
                label,
                format!("ALTER TABLE {} ADD {line}{unchecked}", dialect.table(self.id)),
                is_verbatim,
                Some(&name.unwrap_or_default()),
            );
        } else {
            self.blueprint.lines.push(line);
        }
        Ok(())
    }
}
