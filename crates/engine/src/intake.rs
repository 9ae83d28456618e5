//! How a source's values get into a plan's columns, and in what batches.

use rowferry_core::{Column, Intake, LoadPlan, OnError, OnRefusal, Pipeline, RateLimit, Rehearsal, Relation};

use crate::mapping;
use crate::planning::Part;

/// Small enough to stay in a core's cache from the reader's last write to the writer's last read.
pub(crate) const BATCH_BYTES: usize = 256 << 10;
/// Work that goes column by column needs some hundreds of values at a time, so a wide table gets larger batches.
const BATCH_BYTES_PER_COLUMN: usize = 5 << 10;
const WIDE_BATCH_BYTES: usize = 3 << 19;
const MOST_BATCH_BYTES: usize = 16 << 20;

pub(crate) fn intake(pipeline: &Pipeline, part: &Part<'_>, plan: &LoadPlan) -> Intake {
    intake_of(pipeline, &part.relation, &part.names, plan)
}

pub(crate) fn intake_of(
    pipeline: &Pipeline,
    relation: &Relation,
    names: &[Option<String>],
    plan: &LoadPlan,
) -> Intake {
    let on_refusal = match (pipeline.rehearsal, pipeline.on_error) {
        (Some(Rehearsal::CheckValues), _) => OnRefusal::Count,
        (_, OnError::NextTable) => OnRefusal::Drain,
        (_, OnError::SkipRow) => OnRefusal::Skip,
        _ => OnRefusal::Stop,
    };
    let agree = |(source, sink): (&Column, &Column)| {
        source.column_type.charset.is_none()
            && source.column_type.wire.is_some()
            && source.column_type.wire == sink.column_type.wire
    };
    let columns = &relation.columns;
    let most_bytes = match pipeline.rate_limit {
        Some(RateLimit::Total(rate) | RateLimit::PerReader(rate)) => {
            (rate.get() / 10).min(MOST_BATCH_BYTES as u64) as usize
        }
        None => MOST_BATCH_BYTES,
    };
    let routes = mapping::routes(pipeline, relation, names, plan);
    let keeps_text = routes.iter().all(|route| !route.assumed.trims && route.assumed.undecodable.is_none());
    let usual_bytes = (plan.columns.len() * BATCH_BYTES_PER_COLUMN).clamp(BATCH_BYTES, WIDE_BATCH_BYTES);
    Intake {
        routes,
        columns: plan.columns.clone(),
        key: plan.key.clone(),
        wire: matches!(on_refusal, OnRefusal::Stop | OnRefusal::Drain)
            && keeps_text
            && relation.filter.is_none()
            && relation.among.is_none()
            && columns.len() == plan.columns.len()
            && columns.iter().zip(&plan.columns).all(agree),
        on_refusal,
        batch_bytes: pipeline.batch_bytes.map_or(usual_bytes, usize::from).min(most_bytes),
        batch_rows: pipeline.batch_rows.map_or(usize::MAX, usize::from),
    }
}
