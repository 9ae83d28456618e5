//! One table at the source and at the sink, set up so that both are read into the same columns.

use rowferry_core::{
    Batch, Collector, Column, Cut, Intake, LoadPlan, OnRefusal, Pipeline, Relation, Result, Route, Source,
    WireFormat,
};

use super::Side;
use super::canonical::{Rule, Stages};
use super::cells::put;
use super::spill::Spill;
use super::stored::Stored;
use crate::planning::{BATCH_BYTES, Load, intake};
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
    /// Where in a side's batches each of the plan's columns is.
    pub order: [Vec<usize>; 2],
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
        let stored_column = |position: usize| match stored {
            Some(stored) => &stored.relation.columns[stored.order[position]],
            None => &plan.columns[position],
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
        let agrees = |position: usize| {
            let (column, stored) = (&plan.columns[position], stored_column(position));
            rules[position].has_one_spelling(column) && column.column_type.wire == stored.column_type.wire
        };
        let wire = format.filter(|_| {
            source.iter().all(|(_, intake)| intake.wire)
                && stored.is_none_or(|stored| {
                    stored.order == in_order && stored.relation.columns.len() == rules.len()
                })
                && in_order.iter().copied().all(agrees)
        });
        source.iter_mut().for_each(|(_, intake)| intake.wire = wire.is_some());
        let sink =
            stored.map(|Stored { relation, .. }| (relation, unchanged(&relation.columns, wire.is_some())));
        Self {
            plan,
            key: plan.key.clone(),
            rules,
            wire,
            parts: [source, sink.into_iter().collect()],
            pieces: Default::default(),
            order: [in_order, stored.map(|stored| stored.order.clone()).unwrap_or_default()],
        }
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

/// Takes values that are already of these columns' kinds.
pub(super) fn unchanged(columns: &[Column], wire: bool) -> Intake {
    let route = |(position, column): (usize, &Column)| Route {
        source: column.kind().clone(),
        target: Some(position),
        allowed: Vec::new(),
        mask: None,
        assumed: Default::default(),
    };
    let unlimited = |column: &Column| {
        let mut column = Column::new(&column.name, column.column_type.clone());
        column.column_type.limits = Default::default();
        column
    };
    Intake {
        routes: columns.iter().enumerate().map(route).collect(),
        columns: columns.iter().map(unlimited).collect(),
        key: Vec::new(),
        wire,
        on_refusal: OnRefusal::Stop,
        batch_bytes: BATCH_BYTES,
        batch_rows: usize::MAX,
    }
}
