//! Defines tables for a sink that keeps a log, which must later stand in for their source.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowferry_core::change::{Alteration, Definition, Origin};
use rowferry_core::design::Design;
use rowferry_core::{Column, Destination, Pipeline, ReadOptions, Relation, Result, Source, SourceTraits};

use super::checks::renamed_into_sight;
use super::route::Draft;
use super::state::Standing;
use super::tables::Table;

/// What a stream does not tell of its tables.
#[derive(Default)]
pub(super) struct SourceFacts {
    pub traits: Option<SourceTraits>,
    /// By their positions: the tables as they were when the epoch began, or when they were last seen to be altered.
    described: BTreeMap<usize, Relation>,
}

impl SourceFacts {
    /// Looks at the tables as they are now.
    pub fn read<'t>(
        &mut self,
        pipeline: &Pipeline,
        tables: impl Iterator<Item = (usize, &'t Table<'t>)>,
        mut source: Box<dyn Source>,
    ) -> Result<()> {
        let present = tables.filter(|(_, table)| table.exists && table.is_followed());
        let (positions, selections): (Vec<usize>, Vec<_>) =
            present.map(|(position, table)| (position, table.whole(pipeline))).unzip();
        if selections.is_empty() {
            return Ok(());
        }
        // A source of documents would otherwise read them all to find its columns.
        source.aim_at(Destination {
            engine: source.traits().engine,
            takes_rows_as_they_are: true,
            follows: true,
        });
        // The stream tells of a table that has just been dropped.
        let options = ReadOptions { may_lose_snapshot: true, ..ReadOptions::default() };
        let described = positions.into_iter().zip(source.describe(&selections, &options)?);
        let mut found: Vec<_> = described.filter_map(|(position, own)| Some((position, own.ok()?))).collect();
        source.design(&mut found.iter_mut().map(|(_, relation)| relation).collect::<Vec<_>>(), false)?;
        self.described.extend(found);
        Ok(())
    }

    /// A design says nothing of a table that has been altered before or since.
    fn design<'r>(&'r self, table: usize, relation: &'r Relation) -> Option<&'r Design> {
        let shape = |own: &'r Column| (&own.name, &own.column_type.native, own.generated);
        let is_same =
            |read: &&'r Relation| read.columns.iter().map(shape).eq(relation.columns.iter().map(shape));
        relation.design.as_deref().or_else(|| self.described.get(&table).filter(is_same)?.design.as_deref())
    }

    /// The table as its rows reach the sink: masked, and without the columns that are left out.
    pub fn logged(&self, table: usize, draft: &Draft<'_, '_>, opened: &[Column]) -> Result<Definition> {
        let (definition, relation, state) = (draft.definition, &draft.part.relation, &draft.table.state);
        let copied = |position: &usize| draft.copied_position(&relation.columns[*position].name);
        let masked = relation.masks.keys().map(|&position| relation.columns[position].name.clone());
        let design =
            self.design(table, relation).map(|own| Design { masked: masked.collect(), ..own.clone() });
        let sources = relation.columns.iter().zip(&draft.part.names).filter(|(_, name)| name.is_some());
        let column =
            |((source, _), own): ((&Column, _), &Column)| Column { name: source.name.clone(), ..own.clone() };
        let mut fills = Vec::new();
        for (name, _) in &definition.fills {
            if let Some(position) = draft.copied_position(name) {
                fills.push((name.clone(), draft.fill(position, &opened[position])?));
            }
        }
        Ok(Definition {
            relation: Relation {
                columns: sources.zip(opened).map(column).collect(),
                key: relation.key.iter().map(copied).collect::<Option<_>>().unwrap_or_default(),
                design: design.map(Arc::new),
                masks: BTreeMap::new(),
                // By it, a delivery refuses to write to the very table that is captured.
                identity: self.described.get(&table).unwrap_or(relation).identity.clone(),
                ..relation.clone()
            },
            alterations: alterations(draft)?,
            fills,
            unlogged: definition.unlogged.iter().filter_map(copied).collect(),
            cascades: definition.cascades.iter().filter(|_| draft.applies_cascades).cloned().collect(),
            is_replaced: definition.is_replaced || state.standing == Standing::ToReplace,
            misses_truncation: None,
            origin: self.traits.map(|SourceTraits { engine, has_schemas, .. }| Origin {
                engine,
                has_schemas,
                in_default_schema: state.in_default_schema,
                is_visible: state.is_visible,
            }),
        })
    }
}

fn alterations(draft: &Draft<'_, '_>) -> Result<Vec<Alteration>> {
    let is_copied = |name: &str| draft.wanted_name(name).is_some();
    let shown = |alteration: &Alteration| match alteration {
        Alteration::Renamed { from, to } => match (is_copied(from), is_copied(to)) {
            (false, false) => None,
            (false, true) => Some(Err(renamed_into_sight(from, to))),
            (true, false) => Some(Ok(Alteration::Dropped(from.clone()))),
            (true, true) => Some(Ok(alteration.clone())),
        },
        Alteration::Added(name) | Alteration::Dropped(name) | Alteration::Widened(name) => {
            is_copied(name).then(|| Ok(alteration.clone()))
        }
    };
    draft.definition.alterations.iter().filter_map(shown).collect()
}
