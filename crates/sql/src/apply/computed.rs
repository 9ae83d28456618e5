//! Has a table that is copied afresh compute just what the source computes now.
//!
//! A column stays as it is only if its expression is the source's, word for word. Any other is made anew as a copy
//! would make it: with the source's expression, or else as a plain column that takes the source's values.

use rowferry_core::change::TableRequest;
use rowferry_core::design::{ColumnDesign, Design, IndexDesign};
use rowferry_core::{Column, Result};

use crate::create::Blueprint;
use crate::create::drift::add_column;
use crate::{Ddl, Dialect, Layout, Load, Table};

/// The statements go around the table's other alterations, which an expression could hold up or depend on.
#[derive(Default)]
pub(super) struct Recomputing {
    pub before: Vec<String>,
    pub after: Vec<String>,
    /// The columns that are dropped and added again.
    pub remade: Vec<String>,
}

/// Marks the columns of `table` that become plain where they stand.
pub(super) fn plan<S: Load>(
    session: &mut S,
    table: &mut Table,
    request: &TableRequest<'_>,
    blueprint: &Blueprint,
) -> Result<Recomputing> {
    let (dialect, design) = (session.dialect().clone(), session.designs(&[&*table])?.remove(0));
    let requested = |(place, old): (usize, &Column)| {
        Some(place).filter(|_| old.generated).zip(request.columns.iter().position(|own| own.name == old.name))
    };
    let computed: Vec<(usize, usize)> = table.columns.iter().enumerate().filter_map(requested).collect();
    let is_unchanged = |&(place, position): &(usize, usize)| {
        let old = &table.columns[place];
        let own = designed(&design, &old.name).and_then(|own| own.generated.as_ref());
        let fit = request.fit.as_ref().filter(|fit| fit.design.flavour == design.flavour);
        let theirs = fit.and_then(|fit| {
            let (name, _) = fit.columns.iter().find(|(_, placed)| placed.position == position)?;
            designed(fit.design, name)?.generated.as_ref()
        });
        own.zip(theirs).is_some_and(|(own, theirs)| !own.text.is_empty() && own.text == theirs.text)
            && old.column_type.native == request.columns[position].column_type.native
    };
    // One may be computed from another, so all go if any does.
    if computed.iter().all(is_unchanged) {
        return Ok(Recomputing::default());
    }

    let (mut out, alter) = (Recomputing::default(), format!("ALTER TABLE {}", dialect.table(&table.id)));
    for (place, position) in computed {
        let (old, clause) = (&mut table.columns[place], &blueprint.clauses[position].generated);
        let is_stored = designed(&design, &old.name).is_some_and(|own| !own.is_virtual);
        let name = dialect.quote(&old.name);
        if clause.is_none() && is_stored && dialect.style().layout == Layout::Separate {
            out.before.push(format!("{alter} ALTER COLUMN {name} DROP EXPRESSION"));
            old.generated = false;
            continue;
        }
        if dialect.style().layout == Layout::Fixed {
            let statements = session.redefine(&table.id, &old.name, clause.as_deref().unwrap_or_default())?;
            old.generated = clause.is_some();
            if old.generated { &mut out.after } else { &mut out.before }.extend(statements);
            continue;
        }
        let add = add_column(&dialect, &table.id, &blueprint.columns[position]);
        out.before.insert(0, format!("{alter} DROP COLUMN {name}"));
        out.after.push(format!("{add} {}", clause.as_deref().unwrap_or_default()));
        out.remade.push(old.name.clone());
    }
    let mut facts = session.load_facts(std::slice::from_ref(table))?.remove(0);
    session.add_indexes(&mut [(&table.id, &mut facts)])?;
    for index in design.indexes.iter().filter(|index| out.remade.iter().any(|name| may_cover(index, name))) {
        if let Some(index) = facts.indexes.iter().find(|own| own.name == index.name) {
            out.before.insert(0, index.drop.clone());
            out.after.push(index.restore.clone());
        }
    }
    Ok(out)
}

fn designed<'a>(design: &'a Design, column: &str) -> Option<&'a ColumnDesign> {
    design.columns.iter().find(|own| own.name == column)
}

fn may_cover(index: &IndexDesign, column: &str) -> bool {
    index.parts.iter().any(|part| part.column == column)
        || (index.parts.is_empty() || index.filter.is_some()) && index.definition.text.contains(column)
}
