//! Notices that a sink table no longer fits its source, where it is then to be replaced.

use std::mem::discriminant;

use rowferry_core::{Column, ColumnType, Drift, Error, Kind, Name, Pipeline, Result, SinkTable, SinkTraits};

use crate::mapping;
use crate::planning::{Load, Part};

/// Has the load create its table anew, if the user wants that of one that has drifted.
pub(crate) fn recreate_if_wanted(pipeline: &Pipeline, load: &mut Load<'_>, sink: SinkTraits) -> Result<()> {
    let is_wanted = pipeline.load.drift == Drift::Recreate && sink.typed && !load.is_finished();
    let Some(table) = load.found.table.as_ref().filter(|_| is_wanted) else { return Ok(()) };
    let mode = load.mode(pipeline);
    let has_drifted = |part: &Part<'_>| {
        let names =
            mapping::sink_column_names(pipeline, part.chosen.entry, mode, &part.relation, Some(table), sink);
        names.ok().is_none_or(|names| differs(table, part, &names))
    };
    if !load.parts.iter().any(has_drifted) {
        return Ok(());
    }
    if table.has_rows && !mode.replaces() {
        return Err(Error::usage(format!(
            "the columns of {} no longer fit the source's, and recreating it would lose rows that the mode {} keeps",
            table.label,
            mode.name()
        ))
        .with_hint("use --on-drift alter, or --mode complete"));
    }
    (load.found.table, load.recreates) = (None, true);
    Ok(())
}

/// `names` has the sink's name for each source column. What a source only guesses, such as a CSV file's types or
/// that a query's column takes NULL, is no difference.
fn differs(table: &SinkTable, Part { chosen, relation, .. }: &Part<'_>, names: &[Option<String>]) -> bool {
    let is_unfit = |own: &Column| {
        let Some(position) = names.iter().position(|name| name.as_ref() == Some(&own.name)) else {
            return !own.generated && !relation.is_sparse;
        };
        let (source, entry) = (&relation.columns[position], chosen.entry);
        let is_it = |name: &Name| mapping::is_named(name, &source.name);
        let is_key = relation.key.contains(&position) || entry.key.iter().flatten().any(is_it);
        let needs_null =
            source.nullable && !own.nullable && !is_key && !relation.untraced.contains(&position);
        let is_chosen = entry.types.iter().any(|(name, _)| is_it(name));
        own.column_type.widened_for(&source.column_type).is_some()
            || source.column_type.native.is_some()
                && (needs_null || !is_chosen && !takes(&own.column_type, &source.column_type))
    };
    table.columns.iter().any(is_unfit)
}

/// Whether a column that is wide enough takes the source's sort of values, as one made for it on any sink would.
fn takes(own: &ColumnType, source: &ColumnType) -> bool {
    if let (Some(own), Some(source)) = (own.element(), source.element()) {
        let (own, source) = (&own.column_type, &source.column_type);
        return own.widened_for(source).is_none() && takes(own, source);
    }
    match (&own.kind, &source.kind) {
        (Kind::Enum { labels: own }, Kind::Enum { labels }) => {
            labels.iter().all(|label| label.is_empty() || own.contains(label))
        }
        _ if own.native == source.native => true,
        (Kind::Other, Kind::Other) => false,
        (Kind::Text { .. } | Kind::Dynamic, _)
        | (_, Kind::Dynamic)
        | (Kind::Int { .. }, Kind::Bool)
        | (Kind::Decimal { .. } | Kind::Numeric, Kind::Int { .. } | Kind::Decimal { .. })
        | (Kind::Float64, Kind::Float32)
        | (Kind::Duration { .. }, Kind::Time { .. })
        | (Kind::Other, Kind::Duration { .. })
        | (Kind::Timestamp { .. }, Kind::Instant { .. }) => true,
        (own, source) => discriminant(own) == discriminant(source),
    }
}
