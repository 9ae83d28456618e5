//! Unique keys and other indexes.

use rowferry_core::design::IndexDesign;

use super::{COLUMN_CHANGES, Draft, MERGED, NO_EQUIVALENT, names};
use crate::{Dialect, Layout};

/// The narrowest engine's limits.
const MOST_PARTS: usize = 16;
const MOST_INDEX_CLAUSES: usize = 63;

const TOO_LONG: &str = "the sink can index only the start of such long values";

/// An index as the sink gets it.
struct Shape {
    /// What follows its name and its table.
    definition: String,
    is_unique: bool,
    is_constraint: bool,
    is_verbatim: bool,
    /// A second key, which keeps values unique of which this index holds only the start.
    whole_values: Option<String>,
}

impl<D: Dialect> Draft<'_, D> {
    pub(super) fn add_indexes(&mut self) {
        let design = self.fit.design;
        if let Some(name) =
            design.key_name.as_ref().filter(|_| self.is_same_flavour() && !self.request.key_is_named)
        {
            self.blueprint.key_name = Some(self.dialect.quote(&self.names.in_schema(self.id, name)));
        }
        match &design.key_deferral {
            Some(words) if self.is_same_flavour() => self.blueprint.key_deferral = Some(words.clone()),
            Some(_) => self.omit("deferral of the primary key".to_owned(), NO_EQUIVALENT),
            None => {}
        }
        for index in &design.indexes {
            let columns = || index.parts.iter().map(|part| part.column.as_str());
            let label = match &*index.name {
                "" => format!("unique key on {}", columns().collect::<Vec<_>>().join(", ")),
                name => format!("index {name}"),
            };
            let positions: Option<Vec<usize>> =
                columns().map(|name| Some(self.fit.columns.get(name)?.position)).collect();
            match positions
                .ok_or(COLUMN_CHANGES)
                .and_then(|positions| Ok((self.shape(index, &positions, &label)?, positions)))
            {
                Ok((shape, positions)) => self.add_index(index, &label, shape, positions),
                Err(reason) => self.omit(label, reason),
            }
        }
    }

    /// A key that might call two rows equal which the source does not becomes a plain index.
    fn shape(
        &mut self,
        index: &IndexDesign,
        positions: &[usize],
        label: &str,
    ) -> Result<Shape, &'static str> {
        let (dialect, layout) = (self.dialect, self.dialect.style().layout);
        let binds_rows = index.is_unique || index.is_constraint;
        if let Some(definition) =
            self.verbatim(&index.definition).filter(|_| !(binds_rows && self.fit.is_merged))
        {
            let (is_unique, is_constraint) = (index.is_unique, index.is_constraint);
            return Ok(Shape { definition, is_unique, is_constraint, is_verbatim: true, whole_values: None });
        }
        if positions.is_empty() {
            return Err(if self.fit.is_merged && binds_rows {
                MERGED
            } else {
                self.obstacle(&index.definition)
            });
        }
        let is_full = layout == Layout::Clauses && self.blueprint.movable_lines.len() >= MOST_INDEX_CLAUSES;
        let types: Vec<_> =
            positions.iter().map(|&position| &self.blueprint.columns[position].column_type).collect();
        let prefixes = dialect
            .index_prefixes(&types)
            .filter(|_| !is_full && types.len() <= MOST_PARTS)
            .ok_or(NO_EQUIVALENT)?;
        let makes_constraint = dialect.makes_constraint(&types, index.is_constraint);
        let condition = index
            .filter
            .as_ref()
            .filter(|_| layout != Layout::Clauses && dialect.has_partial_indexes())
            .and_then(|filter| self.condition(filter));
        let loses_filter = index.filter.is_some() && condition.is_none();
        let has_nulls = positions.iter().any(|&position| self.blueprint.columns[position].nullable);
        let joins_nulls = has_nulls && !dialect.has_distinct_nulls() && !dialect.has_partial_indexes();
        let doubts = [
            (self.fit.is_merged, MERGED),
            (index.parts.iter().any(|part| self.unaltered(&part.column).is_none()), COLUMN_CHANGES),
            (loses_filter, NO_EQUIVALENT),
            (joins_nulls && positions.len() > 1, "the sink would take NULLs in it for equal"),
            (prefixes.iter().any(Option::is_some), TOO_LONG),
        ];
        let doubt = doubts.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason);
        let whole_values = (index.is_unique && doubt == Some(TOO_LONG)).then(|| {
            let names =
                positions.iter().map(|&position| dialect.quote(&self.blueprint.columns[position].name));
            dialect.unique_long_values(&names.zip(prefixes.iter().map(Option::is_some)).collect::<Vec<_>>())
        });
        let whole_values = whole_values.flatten();
        match doubt {
            _ if whole_values.is_some() => {}
            Some(reason) if index.is_unique => self.omit(format!("uniqueness of {label}"), reason),
            _ if loses_filter => self.omit(format!("condition of {label}"), NO_EQUIVALENT),
            _ => {}
        }
        let is_unique = index.is_unique && doubt.is_none();
        let not_null: Vec<String> = (positions.iter().map(|&position| &self.blueprint.columns[position]))
            .filter(|column| is_unique && column.nullable && !dialect.has_distinct_nulls() && !joins_nulls)
            .map(|column| format!("{} IS NOT NULL", dialect.quote(&column.name)))
            .collect();
        let is_plain = not_null.is_empty() && index.parts.iter().all(|part| !part.is_descending);
        let is_constraint = is_unique && makes_constraint && is_plain;
        let parts = index.parts.iter().zip(positions).zip(prefixes).map(|((part, &position), prefix)| {
            let prefix = prefix.map(|length| format!("({length})")).unwrap_or_default();
            let direction = if part.is_descending { " DESC" } else { "" };
            format!("{}{prefix}{direction}", dialect.quote(&self.blueprint.columns[position].name))
        });
        let keyword = if is_constraint && layout != Layout::Clauses { "UNIQUE " } else { "" };
        let conditions: Vec<String> = condition.map(|(own, _)| own).into_iter().chain(not_null).collect();
        let filter = if conditions.is_empty() {
            String::new()
        } else {
            format!(" WHERE {}", conditions.join(" AND "))
        };
        let definition = format!("{keyword}({}){filter}", parts.collect::<Vec<_>>().join(", "));
        Ok(Shape { definition, is_unique, is_constraint, is_verbatim: false, whole_values })
    }

    fn add_index(&mut self, index: &IndexDesign, label: &str, shape: Shape, positions: Vec<usize>) {
        let (dialect, layout, table) =
            (self.dialect, self.dialect.style().layout, self.dialect.table(self.id));
        let Shape { definition, is_unique, is_constraint, is_verbatim, whole_values } = shape;
        let name = self.index_name(index, &positions);
        let (quoted, unique) = (dialect.quote(&name), if is_unique { "UNIQUE " } else { "" });
        if let Some(parts) = whole_values {
            let name = format!("whole_{}", rowferry_core::short_hash([name.as_str()]));
            let line = format!("UNIQUE KEY {} {parts}", dialect.quote(&name));
            self.blueprint.movable_lines.push((name, line));
        }
        match layout {
            Layout::Clauses => {
                let method = index.method.as_ref().map_or(unique.to_owned(), |method| format!("{method} "));
                let line = format!("{method}KEY {quoted} {definition}");
                let first = index.parts.first().map(|part| &part.column);
                let is_numbered = self
                    .fit
                    .design
                    .columns
                    .iter()
                    .any(|own| Some(&own.name) == first && own.identity.is_some());
                if is_numbered {
                    self.blueprint.numbered_index = positions.first().copied();
                }
                // Without a primary key, adding a unique one would write the table anew.
                if is_numbered || index.method.is_some() || is_unique && self.request.key.is_empty() {
                    self.blueprint.lines.push(line);
                } else {
                    self.blueprint.movable_lines.push((name, line));
                }
            }
            Layout::Separate if is_constraint => {
                self.build(
                    label,
                    format!("ALTER TABLE {table} ADD CONSTRAINT {quoted} {definition}"),
                    is_verbatim,
                    is_unique.then_some(&name),
                );
            }
            Layout::Fixed if is_constraint => self.blueprint.lines.push(definition),
            Layout::Separate => self.build(
                label,
                format!("CREATE {unique}INDEX {quoted} ON {table} {definition}"),
                is_verbatim,
                is_unique.then_some(&name),
            ),
            Layout::Fixed => {
                let table = dialect.quote(&self.id.name);
                self.build(
                    label,
                    format!("CREATE {unique}INDEX {quoted} ON {table} {definition}"),
                    is_verbatim,
                    is_unique.then_some(&name),
                );
            }
        }
        if is_unique && index.filter.is_none() {
            self.blueprint.unique_keys.push(positions);
        }
    }

    /// Where names that repeat at the source must not at the sink, each gets its table's in front.
    fn index_name(&mut self, index: &IndexDesign, positions: &[usize]) -> String {
        let (id, is_per_table) = (self.id, self.dialect.style().layout == Layout::Clauses);
        let lacks_table = !index.name.starts_with(&format!("{}_", id.name));
        let name = match &*index.name {
            "" => names::made_up(
                id,
                positions.iter().map(|&position| &*self.blueprint.columns[position].name),
                "key",
            ),
            name if self.fit.design.has_own_index_names && !is_per_table && lacks_table => {
                format!("{}_{name}", id.name)
            }
            name if (self.dialect.style().reserves_index_name)(name) => {
                format!("index_{name}")
            }
            name => name.to_owned(),
        };
        if is_per_table { self.names.in_table(id, "index", &name) } else { self.names.in_schema(id, &name) }
    }
}
