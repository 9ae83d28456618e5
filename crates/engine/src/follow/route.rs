//! One table's way to the sink, for as long as its definition stands.

use rowferry_core::change::{
    Alteration, ChangeWriter, Definition, OpenTable, OwnedRow, RowConverter, Shape, SinkCascade, TableRequest,
};
use rowferry_core::design::Fit;
use rowferry_core::{Column, Error, FollowKind, Kind, LoadPlan, Mode, Name, Result, SinkTable, Value};

use super::cascades;
use super::checks::{check_collations, check_columns, renamed_into_sight};
use super::journal::{self, Journal, OWN_COLUMNS};
use super::setting::Setting;
use super::state::Standing;
use super::tables::Table;
use crate::filter::Filter;
use crate::intake::intake;
use crate::planning::Part;
use crate::{design, mapping, masking};

pub(super) struct Route {
    pub label: String,
    pub filter: Option<Filter>,
    pub converter: RowConverter,
    pub journal: Option<Journal>,
    pub applies_cascades: bool,
    /// The columns that the sink table was opened with. Shards whose columns differ take turns at it.
    pub signature: Vec<(String, Kind)>,
}

/// A table's definition, matched to the sink's table.
pub(super) struct Draft<'a, 't> {
    setting: Setting<'a>,
    pub table: &'t Table<'a>,
    pub definition: &'t Definition,
    pub part: Part<'a>,
    alterations: Vec<Alteration>,
    cascades: Vec<SinkCascade>,
    /// The columns that the sink table computes, and may no longer once it is refitted.
    recomputed: Vec<String>,
    pub applies_cascades: bool,
    /// Whether the sink table has rows already.
    pub has_rows: bool,
    must_be_empty: bool,
}

impl<'a, 't> Draft<'a, 't> {
    pub fn new(
        setting: Setting<'a>,
        (tables, position): (&'t [Table<'a>], usize),
        definition: &'t Definition,
        writer: &mut dyn ChangeWriter,
    ) -> Result<Self> {
        let table = &tables[position];
        let part = table.part(setting.pipeline, definition, setting.sink)?;
        let ignores = setting.following.ignores_cascades;
        let applies_cascades =
            cascades::check(tables, (table, &part), definition, (setting.takes_cascades(), ignores))?;
        let (alterations, cascades, recomputed, has_rows) = Default::default();
        // With a bookmark, an interrupted snapshot has left rows of its own.
        let must_be_empty = setting.first_fills(tables, table, Mode::Fresh) && table.state.bookmark.is_none();
        let mut draft = Self {
            setting,
            table,
            definition,
            part,
            alterations,
            cascades,
            recomputed,
            applies_cascades,
            has_rows,
            must_be_empty,
        };
        match writer.look_up(table.sink_name.as_ref())? {
            _ if !setting.sink.typed || setting.shape != Shape::Tables => {}
            Some(existing) => {
                draft.has_rows = existing.has_rows;
                draft.match_columns(&existing)?;
                draft.check_namesakes(&existing)?;
                check_collations(setting, &draft.part, definition, Some(&existing))?;
            }
            None if setting.following.kind == FollowKind::Sync
                && table.state.standing == Standing::Following =>
            {
                return Err(Error::usage("its sink table is gone")
                    .with_hint(format!("copy it afresh with --recopy {}", table.state.table())));
            }
            None => {}
        }
        check_columns(setting, &draft.part, definition)?;
        if applies_cascades {
            draft.find_parents(tables, writer)?;
        }
        Ok(draft)
    }

    pub fn wanted_name(&self, column: &str) -> Option<Name> {
        self.table.wanted_name(self.setting.pipeline, &self.part.relation, column, self.setting.sink)
    }

    /// Puts the alterations and the columns into the sink's names.
    fn match_columns(&mut self, existing: &SinkTable) -> Result<()> {
        let case = self.setting.sink.default_case;
        let mut names: Vec<String> = existing.columns.iter().map(|column| column.name.clone()).collect();
        let find = |names: &[String], name: &Name| -> Result<Option<String>> {
            Ok(name.find(names.iter().map(String::as_str), case)?.map(|position| names[position].clone()))
        };
        let computed = existing.columns.iter().filter(|column| column.generated);
        let mut computed: Vec<String> = computed.map(|column| column.name.clone()).collect();
        for alteration in &self.definition.alterations {
            let (Alteration::Added(column)
            | Alteration::Dropped(column)
            | Alteration::Widened(column)
            | Alteration::Renamed { from: column, .. }) = alteration;
            let Some(wanted) = self.wanted_name(column) else {
                if let Alteration::Renamed { to, .. } = alteration
                    && self.wanted_name(to).is_some()
                {
                    return Err(renamed_into_sight(column, to));
                }
                continue;
            };
            let found = find(&names, &wanted)?;
            let name = found.clone().unwrap_or_else(|| wanted.stored(case));
            // Another shard may have been altered first.
            let is_done =
                self.table.is_shard && found.is_some() == matches!(alteration, Alteration::Added(_));
            let altered = match alteration {
                _ if is_done => continue,
                Alteration::Added(_) => Alteration::Added(name),
                Alteration::Widened(_) if computed.contains(&name) => continue,
                Alteration::Widened(_) => Alteration::Widened(name),
                Alteration::Renamed { to, .. } if let Some(to) = self.wanted_name(to) => {
                    if to.stored(case) == name {
                        continue;
                    }
                    names.retain(|other| *other != name);
                    Alteration::Renamed { from: name, to: to.stored(case) }
                }
                Alteration::Renamed { .. } | Alteration::Dropped(_) => Alteration::Dropped(name),
            };
            if let Alteration::Added(new) | Alteration::Renamed { to: new, .. } = &altered
                && !names.contains(new)
            {
                names.push(new.clone());
            }
            match &altered {
                Alteration::Added(name) => computed.retain(|other| other != name),
                Alteration::Renamed { from, to } => {
                    computed.retain(|other| other != to);
                    computed.iter_mut().filter(|name| *name == from).for_each(|name| name.clone_from(to));
                }
                _ => {}
            }
            self.alterations.push(altered);
        }
        for position in 0..self.part.names.len() {
            let Some(wanted) = self.wanted_name(&self.part.relation.columns[position].name) else { continue };
            self.part.names[position] = match find(&names, &wanted)? {
                Some(name) if !computed.contains(&name) => Some(name),
                Some(name) if self.refits() && self.may_send(position)? => {
                    self.recomputed.push(name.clone());
                    Some(name)
                }
                Some(_) => None,
                None if self.refits() || existing.columns.is_empty() => Some(wanted.stored(case)),
                None if !self.setting.changes_rows() => {
                    self.alterations.push(Alteration::Added(wanted.stored(case)));
                    Some(wanted.stored(case))
                }
                None => {
                    return Err(Error::usage(format!("{} has no column {wanted}", existing.label))
                        .with_selection_hint(format!(
                            "add it, leave it out, or copy the table afresh with --recopy {}",
                            self.table.state.table()
                        )));
                }
            };
        }
        Ok(())
    }

    fn check_namesakes(&self, existing: &SinkTable) -> Result<()> {
        let entry = self.table.chosen.entry;
        let Some(hint) = &entry.namesake_hint else { return Ok(()) };
        for (source, target) in &entry.renames {
            let namesake = existing.find(source, self.setting.sink.default_case)?;
            let is_filled = |name: &String| self.part.names.iter().flatten().any(|own| own == name);
            if let Some(Column { name, generated: false, .. }) = namesake.map(|own| &existing.columns[own])
                && !is_filled(name)
            {
                return Err(Error::usage(format!(
                    "the source's column {source} goes to {target}, and cannot fill {name} of {} as well",
                    existing.label
                ))
                .with_hint(hint));
            }
        }
        Ok(())
    }

    /// Whether a column that the sink has computed so far may get the source's values, which no mask has had to hide.
    fn may_send(&self, position: usize) -> Result<bool> {
        let (relation, unmasked) = (&self.part.relation, &self.setting.following.unmasked);
        let Column { name, generated, .. } = &relation.columns[position];
        let derived = masking::derived_from_masked(self.setting.pipeline, &self.part);
        if derived.is_empty() || relation.masks.contains_key(&position) {
            return Ok(true);
        }
        if *generated {
            return Ok(!derived.contains(&name.as_str()));
        }
        if unmasked.iter().any(|own| own.matches(name)) {
            return Ok(true);
        }
        Err(Error::usage(format!(
            "the sink computes the column {name}, but the source does not, and it has no mask"
        ))
        .with_selection_hint("give it a mask, leave it out, or accept it as it is with --unmasked"))
    }

    pub fn alters(&self) -> bool {
        !self.alterations.is_empty()
    }

    fn refits(&self) -> bool {
        self.setting.changes_rows()
            && (self.table.state.standing == Standing::ToReplace || self.definition.is_replaced)
    }

    /// Among the copied columns.
    pub fn copied_position(&self, column: &str) -> Option<usize> {
        let copied =
            self.part.relation.columns.iter().zip(&self.part.names).filter(|(_, name)| name.is_some());
        copied.map(|(source, _)| &source.name).position(|name| name == column)
    }

    fn find_parents(&mut self, tables: &[Table<'a>], writer: &mut dyn ChangeWriter) -> Result<()> {
        let Setting { pipeline, sink, .. } = self.setting;
        for cascade in self.definition.cascades.iter().filter(|cascade| cascade.is_chained) {
            let Some(parent) = tables.iter().find(|parent| parent.is(&cascade.parent)) else { continue };
            let existing = writer.look_up(parent.sink_name.as_ref())?.unwrap_or_default();
            let parent_column = |column: &String| {
                let name =
                    parent.wanted_name(pipeline, &self.part.relation, column, sink).ok_or_else(|| {
                        Error::usage(format!(
                            "the column {column} of {} is left out, and cascades need it",
                            cascade.parent
                        ))
                    })?;
                let found = existing.find(&name, sink.default_case)?;
                Ok(found.map_or_else(
                    || name.stored(sink.default_case),
                    |found| existing.columns[found].name.clone(),
                ))
            };
            self.cascades.push(SinkCascade {
                columns: cascade.columns.iter().filter_map(|column| self.copied_position(column)).collect(),
                parent: parent.target,
                parent_columns: cascade.parent_columns.iter().map(parent_column).collect::<Result<_>>()?,
                on_delete: cascade.on_delete,
                on_update: cascade.on_update,
            });
        }
        Ok(())
    }

    /// Hands `use_it` the request for the sink table.
    pub fn with_request<T>(&self, use_it: impl FnOnce(&TableRequest<'_>) -> Result<T>) -> Result<T> {
        let Setting { pipeline, following, .. } = self.setting;
        let (columns, key) = mapping::requested_columns(pipeline, &self.part.relation, &self.part.names);
        let is_journal = self.setting.writes_journal();
        let computes = self.refits() && self.part.relation.columns.iter().any(|column| column.generated);
        let mut request = TableRequest {
            name: self.table.sink_name.as_ref(),
            relation: &self.part.relation,
            columns,
            key,
            types: design::chosen_types(&self.part),
            options: &pipeline.load,
            is_journal,
            is_merged: self.table.is_shard,
            must_be_empty: self.must_be_empty,
            alterations: self.alterations.clone(),
            fill: &|position, column| self.fill(position, column),
            refits: self.refits(),
            fit: self.part.relation.design.as_deref().filter(|_| computes).map(|design| Fit {
                design,
                columns: design::placed(pipeline, &self.part),
                is_merged: self.table.is_shard,
                parents: Vec::new(),
            }),
            cascades: self.cascades.clone(),
        };
        if is_journal {
            (request.columns, request.key) =
                (journal::columns(&following.journal, request.columns)?, vec![0]);
            request.types.iter_mut().for_each(|(position, _)| *position += OWN_COLUMNS);
        }
        use_it(&request)
    }

    pub fn fill(&self, position: usize, column: &Column) -> Result<OwnedRow> {
        let mut fills = self.definition.fills.iter().filter(|_| !self.setting.writes_journal());
        let Some((name, fill)) = fills.find(|(name, _)| self.copied_position(name) == Some(position)) else {
            return Ok(OwnedRow::from_iter([Some(Value::Null)]));
        };
        let sources = self.part.relation.columns.iter();
        let names =
            sources.clone().map(|source| (source.name == *name).then(|| column.name.clone())).collect();
        let part = Part { chosen: self.part.chosen.clone(), relation: self.part.relation.clone(), names };
        let row: OwnedRow =
            sources.map(|source| fill.row().first().filter(|_| source.name == *name)).collect();
        let (mut converter, mut converted) =
            (self.converter(&part, vec![column.clone()], Vec::new()), OwnedRow::default());
        converter.convert(row.row(), &mut converted).map_err(|rejected| rejected.reason)?;
        Ok(converted)
    }

    fn converter(&self, part: &Part<'_>, columns: Vec<Column>, key: Vec<usize>) -> RowConverter {
        let plan = LoadPlan::direct(String::new(), String::new(), columns, key);
        let converter =
            if self.setting.keeps_log() { RowConverter::keeping_values } else { RowConverter::new };
        converter(intake(self.setting.pipeline, part, &plan))
    }

    pub fn into_route(mut self, OpenTable { label, mut columns, .. }: OpenTable) -> Result<Route> {
        for computed in
            columns.extract_if(.., |column| column.generated && self.recomputed.contains(&column.name))
        {
            self.part.names.iter_mut().for_each(|name| drop(name.take_if(|name| *name == computed.name)));
        }
        let (requested, key) =
            mapping::requested_columns(self.setting.pipeline, &self.part.relation, &self.part.names);
        let own: Vec<Column> =
            columns.drain(..if self.setting.writes_journal() { OWN_COLUMNS } else { 0 }).collect();
        let converter = self.converter(&self.part, columns, key);
        crate::masking::check_routes(&self.part.relation, converter.intake())?;
        Ok(Route {
            label,
            filter: self.part.filter().map(|text| Filter::new(text, &self.part.relation)).transpose()?,
            journal: (!own.is_empty()).then(|| Journal::new(&own, converter.intake())),
            converter,
            applies_cascades: self.applies_cascades,
            signature: requested
                .into_iter()
                .map(|column| (column.name, column.column_type.kind.clone()))
                .collect(),
        })
    }
}
