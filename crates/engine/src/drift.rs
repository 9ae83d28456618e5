//! Notices that a sink table no longer fits its source, where it is then to be replaced.

use rowferry_core::{Column, Drift, Error, Pipeline, Result, SinkTraits};

use crate::mapping;
use crate::planning::{Load, Part};

/// Has the load create its table anew, if the user wants that of one that has drifted.
pub(crate) fn recreate_if_wanted(pipeline: &Pipeline, load: &mut Load<'_>, sink: SinkTraits) -> Result<()> {
    let is_wanted = pipeline.load.drift == Drift::Recreate && sink.typed && !load.is_finished();
    let Some(table) = load.found.table.as_ref().filter(|_| is_wanted) else { return Ok(()) };
    let mode = load.mode(pipeline);
    let has_drifted = |Part { chosen, relation, .. }: &Part<'_>| {
        let is_too_narrow = |(source, name): (&Column, &Option<String>)| {
            let own = table.columns.iter().find(|own| Some(&own.name) == name.as_ref());
            own.is_some_and(|own| own.column_type.widened_for(&source.column_type).is_some())
        };
        let names = mapping::sink_column_names(pipeline, chosen.entry, mode, relation, Some(table), sink);
        names.ok().is_none_or(|names| relation.columns.iter().zip(&names).any(is_too_narrow))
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
