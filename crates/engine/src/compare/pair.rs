//! One table at the source and at the sink, set up so that both are read into the same columns.

use rowferry_core::{
    Batch, Collector, Column, Cut, Intake, KeyBounds, Kind, LoadPlan, OnRefusal, Pipeline, Relation, Result,
    Route, Slices, Source, WireFormat,
};

use super::canonical::{Rule, Stages};
use super::cells::put;
use super::spill::Spill;
use super::stored::Stored;
use super::{Side, is_compared, is_sifted};
use crate::intake::{BATCH_BYTES, intake};
use crate::planning::Load;
use crate::slicing::Piece;

pub(super) struct Pair<'a> {
    pub plan: &'a LoadPlan,
    /// Positions in the plan's columns.
    pub key: Vec<usize>,
    /// One for each of the plan's columns; none if the sink has nothing to compare with.
    pub rules: Vec<Rule>,
    /// Present if the rows of both sides are hashed undecoded.
    pub wire: Option<WireFormat>,
    /// By side, as are the others.
    pub parts: [Vec<(&'a Relation, Intake)>; 2],
    pub pieces: [Vec<Piece>; 2],
    /// Where in a side's batches each of the plan's columns is; the sink's may be only the key's.
    pub order: [Vec<usize>; 2],
    /// The same for just those columns that both sides have.
    pub shared: [Vec<usize>; 2],
    /// The key's columns, as the sink gives them.
    pub stored_key: Vec<Column>,
    /// Whether all that is wanted is the source's rows that the sink lacks, byte for byte.
    pub only_sifts: bool,
    /// Whether each side's own primary key is the key, and no two of its values can be spelt alike.
    has_unique_keys: bool,
    /// Whether both sides are cut at the same keys.
    pub is_aligned: bool,
}

impl<'a> Pair<'a> {
    pub fn new(
        pipeline: &Pipeline,
        (load, plan): (&'a Load<'_>, &'a LoadPlan),
        stored: Option<&'a Stored>,
        on_refusal: OnRefusal,
        format: Option<WireFormat>,
    ) -> Self {
        let mut source: Vec<_> = (load.parts.iter())
            .map(|part| (&part.relation, Intake { on_refusal, ..intake(pipeline, part, plan) }))
            .collect();
        let stored_column = |position: usize| {
            stored.and_then(|stored| stored.column(position)).unwrap_or(&plan.columns[position])
        };
        let (first, first_intake) = &source[0];
        let copied = first.columns.iter().zip(&first_intake.routes);
        let rule = |(source, route): (&Column, &Route)| {
            let delivered = &plan.columns[route.target?];
            let mut declared = load.found.table.iter().flat_map(|table| &table.columns);
            let declared = declared.find(|column| column.name == delivered.name);
            Some(Rule::new(Stages {
                source,
                route,
                delivered,
                declared,
                stored: stored_column(route.target?),
            }))
        };
        let rules: Vec<Rule> = copied.filter_map(rule).collect();

        let in_order: Vec<usize> = (0..plan.columns.len()).collect();
        let only_sifts = is_sifted(load);
        let agrees = |position: usize| {
            let (column, stored) = (&plan.columns[position], stored_column(position));
            (only_sifts || rules[position].has_one_spelling(column))
                && column.column_type.wire == stored.column_type.wire
        };
        let wire = format.filter(|_| {
            source.iter().all(|(_, intake)| intake.wire)
                && stored.is_none_or(|stored| {
                    stored.order.iter().flatten().eq(&in_order)
                        && stored.relation.columns.len() == rules.len()
                })
                && in_order.iter().copied().all(agrees)
        });
        source.iter_mut().for_each(|(_, intake)| intake.wire = wire.is_some());
        let on_refusal = if only_sifts { OnRefusal::Drain } else { OnRefusal::Stop };
        let sink = stored.map(|stored| {
            (&stored.relation, Intake { on_refusal, ..unchanged(&as_read(stored, plan), wire.is_some()) })
        });
        let has_unique_keys = match (&source[..], stored) {
            ([(relation, intake)], Some(stored)) if load.parts[0].chosen.entry.key.is_none() => {
                is_keyed_alike(relation, intake, stored, &plan.key, only_sifts)
            }
            _ => false,
        };
        let at_sink: Vec<usize> =
            stored.iter().flat_map(|stored| stored.order.iter().flatten().copied()).collect();
        let compared = in_order.iter().copied().filter(|&position| is_compared(load, plan, position));
        Self {
            shared: [compared.collect(), at_sink.clone()],
            stored_key: plan.key.iter().map(|&part| stored_column(part).clone()).collect(),
            only_sifts,
            has_unique_keys,
            is_aligned: false,
            plan,
            key: plan.key.clone(),
            rules,
            wire,
            parts: [source, sink.into_iter().collect()],
            pieces: Default::default(),
            order: [in_order, at_sink],
        }
    }

    /// Cuts both sides at the same keys into about `count` slices, if it can. With `needs_order`, it does so only
    /// where the rows lie in the key's order, as they must if the servers cannot cache them all.
    pub fn align(
        &mut self,
        [source, sink]: [&mut dyn Source; 2],
        count: usize,
        needs_order: bool,
    ) -> Result<()> {
        if !self.has_unique_keys {
            return Ok(());
        }
        let cut = |side: Side, source: &mut dyn Source, cut: Cut<'_>| -> Result<Option<Slices>> {
            let slices = source.slice(self.parts[side as usize][0].0, cut);
            Ok(Some(slices.map_err(|error| error.context(side.name()))?).filter(|own| own.bounds.is_some()))
        };
        if needs_order && cut(Side::Sink, sink, Cut::Fastest(2))?.is_none() {
            return Ok(());
        }
        let by_key = if needs_order { Cut::Fastest(count) } else { Cut::Resumable(count) };
        let Some(Slices { slices, bounds: Some(bounds) }) = cut(Side::Source, source, by_key)? else {
            return Ok(());
        };
        let stored = self.parts[Side::Sink as usize][0].0;
        let bounds = KeyBounds { column: stored.columns[stored.key[0]].name.clone(), ..bounds };
        if let Some(twins) = cut(Side::Sink, sink, Cut::Again(&bounds))? {
            let piece = |(number, slice)| Piece { number, part: 0, slice };
            self.pieces = [slices, twins.slices].map(|all| all.into_iter().enumerate().map(piece).collect());
            self.is_aligned = true;
        }
        Ok(())
    }

    /// Cuts one side into `count` slices for each of its parts.
    pub fn cut(&mut self, side: Side, source: &mut dyn Source, count: usize) -> Result<()> {
        let pieces = &mut self.pieces[side as usize];
        for (part, (relation, _)) in self.parts[side as usize].iter().enumerate() {
            let slices =
                source.slice(relation, Cut::Fastest(count)).map_err(|error| error.context(side.name()))?;
            let numbered = (pieces.len()..).zip(slices.slices);
            pieces.extend(numbered.map(|(number, slice)| Piece { number, part, slice }));
        }
        Ok(())
    }

    /// The values of a spilled row, as [`put`] writes them.
    pub fn cells(&self, rows: &Spill, offset: u64) -> Result<Vec<u8>> {
        let mut row = Vec::new();
        rows.read_frame(offset, &mut row)?;
        let Some(format) = self.wire else { return Ok(row) };
        let (intake, mut cells) = (unchanged(&self.plan.columns, false), Vec::new());
        let mut deliver = |batch: Batch| {
            batch.columns().iter().for_each(|column| put(column.get(0), &mut cells));
            Ok(())
        };
        let mut collector = Collector::new(&intake, &mut deliver);
        (format.decode)(&row, &self.plan.columns, &mut collector)?;
        collector.flush()?;
        drop(collector);
        Ok(cells)
    }
}

/// A time that is finer than a microsecond is delivered as text, and so must come back.
fn as_read(stored: &Stored, plan: &LoadPlan) -> Vec<Column> {
    let mut columns = stored.relation.columns.clone();
    for (delivered, position) in plan.columns.iter().zip(&stored.order) {
        let &Some(position) = position else { continue };
        let kind = columns[position].kind();
        if *delivered.kind() == Kind::Other && (kind.has_date() || matches!(kind, Kind::Time { .. })) {
            columns[position].column_type.kind = Kind::Other;
        }
    }
    columns
}

/// Whether both sides enforce `key`, which starts with an integer, and neither a mask, a conversion nor a collation
/// can make two of its values one.
fn is_keyed_alike(
    source: &Relation,
    intake: &Intake,
    stored: &Stored,
    key: &[usize],
    only_sifts: bool,
) -> bool {
    let sink = &stored.relation;
    let is_alike = |(part, &position): (usize, &usize)| {
        let route = &intake.routes[source.key[part]];
        let is_exact = match (&route.source, sink.columns[sink.key[part]].kind()) {
            (Kind::Int { .. }, Kind::Int { .. }) => true,
            // Sifting takes nothing but the very integer for equal.
            (Kind::Int { .. }, Kind::Dynamic) => only_sifts,
            (Kind::Uuid, Kind::Uuid) | (Kind::Date, Kind::Date) => part > 0,
            _ => false,
        };
        is_exact
            && route.mask.is_none()
            && route.target == Some(position)
            && Some(sink.key[part]) == stored.order[position]
    };
    [source, sink].iter().all(|relation| relation.enforces_key && relation.key.len() == key.len())
        && !key.is_empty()
        && key.iter().enumerate().all(is_alike)
}

/// Takes values that are already of these columns' kinds.
pub(super) fn unchanged(columns: &[Column], wire: bool) -> Intake {
    Intake { wire, ..Intake::unchanged(columns, BATCH_BYTES) }
}
