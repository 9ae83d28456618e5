//! Reads only the rows that may have changed since an earlier run.
//!
//! Commit order is not the column's order: a transaction may take a value, and commit after a greater one has been
//! copied. So the greatest value is taken first, then the open transactions are listed, and then comes the
//! snapshot. Any later transaction takes a value that is no smaller. Hence, once all the listed ones had ended
//! before some run's snapshot, that run has copied every row below the value, and the value is *safe*. Until then
//! it is saved as pending, with the list. Where not all can be listed, a look-back stands in for the proof.

mod scale;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rowferry_core::{
    Cancel, Column, Error, Kind, Narrowed, Relation, Result, Since, Watermark, damaged_state, short_hash,
};
use scale::Scale;
use serde::{Deserialize, Serialize};

use crate::{Dialect, Extract, OpenTransactions, Table};

/// How long a run waits for the transactions that are open as it starts.
const PATIENCE: Duration = Duration::from_secs(1);

/// The watermark column within the rows that are selected.
pub(super) struct Gauge {
    name: String,
    quoted: String,
    is_nullable: bool,
    /// As a query must ask for it, to get every digit.
    shown: String,
    /// Ends where a condition goes.
    from: String,
    /// `None` for an untyped column without a value.
    scale: Option<Scale>,
    /// Taken before the snapshot.
    greatest: Option<String>,
    /// Whether the open transactions tell of every write to it.
    is_local: bool,
}

/// What is saved between runs.
#[derive(Serialize, Deserialize)]
struct Mark {
    /// Stands for the watermark column and the copied ones.
    basis: String,
    scale: Option<Scale>,
    safe: Option<String>,
    /// Whether `safe` is known to be so, and needs no look-back.
    is_proven: bool,
    pending: Option<Pending>,
}

#[derive(Serialize, Deserialize)]
struct Pending {
    value: String,
    waits_for: BTreeSet<String>,
}

/// The source's transactions just before the snapshot.
pub(super) struct Horizon {
    open: OpenTransactions,
    /// Those that were open already when the greatest values had been taken.
    stragglers: BTreeSet<String>,
}

impl Horizon {
    pub fn wait_for(session: &mut impl Extract, cancel: &Cancel) -> Result<Option<Self>> {
        let Some(open) = session.open_transactions()? else { return Ok(None) };
        let mut horizon = Self { stragglers: &open.running | &open.prepared, open };
        let started_at = Instant::now();
        while !horizon.stragglers.is_empty() && started_at.elapsed() < PATIENCE {
            cancel.sleep(started_at.elapsed().max(Duration::from_millis(2)).min(PATIENCE / 10))?;
            let Some(open) = session.open_transactions()? else { return Ok(None) };
            horizon = Self { stragglers: unfinished(&horizon.stragglers, &open), open };
        }
        Ok(Some(horizon))
    }
}

/// Whether no look-back is needed beside it.
fn is_proof(horizon: Option<&Horizon>) -> bool {
    horizon.is_some_and(|horizon| !horizon.open.is_partial)
}

/// A transaction that has gone may only have been prepared, under another name.
fn unfinished(earlier: &BTreeSet<String>, now: &OpenTransactions) -> BTreeSet<String> {
    let (mut left, gone): (BTreeSet<_>, BTreeSet<_>) =
        earlier.iter().cloned().partition(|id| now.running.contains(id) || now.prepared.contains(id));
    if !gone.is_empty() {
        left.extend(now.prepared.iter().cloned());
    }
    left
}

impl Gauge {
    /// `from` is the table with its filter, and ends where a further condition goes.
    pub fn new(
        session: &mut impl Extract,
        table: &Table,
        from: String,
        watermark: &Watermark,
    ) -> Result<Self> {
        let dialect = session.dialect().clone();
        let names = table.columns.iter().map(|column| column.name.as_str());
        let position = watermark.column.find(names, dialect.features().default_case)?;
        let column: &Column = &table.columns[position.ok_or_else(|| {
            Error::usage(format!("there is no column {}", watermark.column)).with_hint(
                "name one that every chosen table has, or give each table its own in a pipeline file",
            )
        })?];
        let quoted = dialect.quote(&column.name);
        let mut gauge = Self {
            name: column.name.clone(),
            shown: match column.kind() {
                Kind::Float32 => format!("{quoted} + 0e0"),
                Kind::Instant { .. } => dialect.legible(&quoted, column),
                _ => quoted.clone(),
            },
            quoted,
            is_nullable: column.nullable,
            from,
            scale: Scale::of(column)?,
            greatest: None,
            is_local: table.is_stored,
        };
        if gauge.scale.is_none() {
            gauge.scale = gauge.scale_of_values(session)?;
        }
        if let Since::LastRun(_) = watermark.since {
            let ceiling = gauge.scale.and_then(|scale| scale.ceiling(&dialect));
            let condition = ceiling.map_or("IS NOT NULL".to_owned(), |ceiling| format!("<= {ceiling}"));
            // A zero date or a NaN is no point to go on from.
            let is_usable = |value: &String| gauge.literal(value, 0, &dialect).is_some();
            gauge.greatest = gauge.greatest_where(session, &condition)?.filter(is_usable);
        }
        Ok(gauge)
    }

    /// An untyped column sorts numbers before text and text before bytes, so its two ends tell what it holds.
    fn scale_of_values(&self, session: &mut impl Extract) -> Result<Option<Scale>> {
        let Self { quoted, from, .. } = self;
        let mut end = |order: &str| -> Result<Option<Scale>> {
            let query = format!(
                "SELECT typeof({quoted}), {quoted} {from}{quoted} IS NOT NULL ORDER BY 2 {order} LIMIT 1"
            );
            Ok(match &session.query(&query)?.concat()[..] {
                [Some(class), Some(value)] if class == "text" => Some(Scale::of_text(value)),
                [Some(class), _] if class == "blob" => {
                    return Err(Error::usage(format!("{quoted} holds bytes")));
                }
                [_, _] => Some(Scale::Number),
                _ => None,
            })
        };
        let (least, greatest) = (end("ASC")?, end("DESC")?);
        if (least == Some(Scale::Number)) != (greatest == Some(Scale::Number)) {
            return Err(Error::usage(format!(
                "{quoted} holds both numbers and text, so it has no one order"
            ))
            .with_hint("store its values in one way"));
        }
        Ok(greatest)
    }

    fn greatest_where(&self, session: &mut impl Extract, condition: &str) -> Result<Option<String>> {
        let Self { quoted, shown, from, .. } = self;
        let query = format!("SELECT {shown} {from}{quoted} {condition} ORDER BY {quoted} DESC LIMIT 1");
        Ok(session.query(&query)?.concat().pop().flatten())
    }

    fn literal(&self, value: &str, distance: i64, dialect: &impl Dialect) -> Option<String> {
        self.scale.unwrap_or(Scale::Text).literal(value, distance, dialect)
    }

    fn distance(&self, look_back: Option<&str>) -> Result<i64> {
        self.scale.zip(look_back).map_or(Ok(0), |(scale, look_back)| scale.distance(look_back))
    }

    /// Returns the condition that the rows to read meet, unless all do.
    pub fn narrow(
        &self,
        session: &mut impl Extract,
        relation: &Relation,
        watermark: &Watermark,
        horizon: Option<&Horizon>,
    ) -> Result<(Option<String>, Narrowed)> {
        let look_back = watermark.look_back.as_deref();
        let distance = self.distance(look_back)?;
        match &watermark.since {
            Since::Value(value) => self.above(session, relation, value.as_deref(), distance),
            Since::LastRun(saved) => {
                self.since(session, relation, saved.as_deref(), look_back, horizon.filter(|_| self.is_local))
            }
        }
    }

    fn above(
        &self,
        session: &mut impl Extract,
        relation: &Relation,
        value: Option<&str>,
        distance: i64,
    ) -> Result<(Option<String>, Narrowed)> {
        let (Self { name, quoted, .. }, dialect) = (self, session.dialect().clone());
        if !relation.columns.iter().any(|column| column.name.to_lowercase() == name.to_lowercase()) {
            return Err(Error::usage(format!("the column {name} is not among the selected ones"))
                .with_hint("add it to the source's columns"));
        }
        let above = |distance| {
            let literal = |value| {
                self.literal(value, distance, &dialect).ok_or_else(|| {
                    Error::usage(format!("{value:?} is not a value of the column {name}"))
                        .with_hint("write a decimal number, yyyy-mm-dd, hh:mm:ss or yyyy-mm-dd hh:mm:ss[.f], as its type asks")
                })
            };
            value.map(|value| Ok(format!("> {}", literal(value)?))).transpose()
        };
        let greatest = self.greatest_where(session, above(0)?.as_deref().unwrap_or("IS NOT NULL"))?;
        let narrowed = Narrowed { greatest: greatest.or(value.map(str::to_owned)), ..Narrowed::default() };
        Ok((above(distance)?.map(|above| format!("{quoted} {above}")), narrowed))
    }

    fn since(
        &self,
        session: &mut impl Extract,
        relation: &Relation,
        saved: Option<&str>,
        look_back: Option<&str>,
        horizon: Option<&Horizon>,
    ) -> Result<(Option<String>, Narrowed)> {
        let (Self { name, quoted, from, .. }, dialect) = (self, session.dialect().clone());
        let copied = relation.columns.iter().map(|column| column.name.as_str());
        let basis = short_hash([name.as_str()].into_iter().chain(copied));
        let look_back_unless = |is_proven: bool| match (look_back, self.scale) {
            (None, Some(scale)) if !is_proven => scale.default_look_back().map(Some),
            _ => Ok(look_back),
        };
        look_back_unless(is_proof(horizon))?;

        let mut notes = Vec::new();
        let mut earlier: Option<Mark> =
            saved.map(serde_json::from_str).transpose().map_err(|_| damaged_state())?;
        if earlier.take_if(|mark| mark.basis != basis || mark.scale != self.scale).is_some() {
            notes.push(
                "the watermark column or the copied ones have changed, so all rows are read".to_owned(),
            );
        }
        let literal = |value, distance| self.literal(value, distance, &dialect).ok_or_else(damaged_state);
        let mut condition = None;
        if let Some(Mark { safe: Some(safe), is_proven, .. }) = &earlier {
            let look_back = look_back_unless(*is_proven)?;
            let (reached, lowered) = (literal(safe, 0)?, literal(safe, self.distance(look_back)?)?);
            if session.query(&format!("SELECT 1 {from}{quoted} >= {reached} LIMIT 1"))?.is_empty() {
                notes.push(format!("{name} has fallen below its watermark, so all rows are read"));
                earlier = None;
            } else {
                let or_null = if self.is_nullable { format!(" OR {quoted} IS NULL") } else { String::new() };
                condition = Some(format!("({quoted} >= {lowered}{or_null})"));
                let less = look_back.map(|amount| format!(", less a look-back of {amount}"));
                notes.push(format!("reading {name} from {safe}{}", less.unwrap_or_default()));
            }
        }
        let start = Mark { basis, scale: self.scale, safe: None, is_proven: false, pending: None };
        let next = self.advance(earlier.unwrap_or(start), horizon);
        if next.pending.is_some() {
            notes.push("the watermark waits for a transaction that is still open at the source".to_owned());
        }
        let to_save = Some(serde_json::to_string(&next).expect("a mark holds only text and lists"));
        Ok((condition, Narrowed { greatest: self.greatest.clone(), to_save, notes }))
    }

    fn advance(&self, mut mark: Mark, horizon: Option<&Horizon>) -> Mark {
        let Some(value) = self.greatest.clone() else { return mark };
        let Some(Horizon { open, stragglers }) = horizon.filter(|horizon| !horizon.stragglers.is_empty())
        else {
            return Mark { safe: Some(value), is_proven: is_proof(horizon), pending: None, ..mark };
        };
        // The older value is kept until it is safe, or overlapping transactions could put that off for ever.
        if let Some(pending) = &mut mark.pending {
            pending.waits_for = unfinished(&pending.waits_for, open);
        }
        if let Some(ripe) = mark.pending.take_if(|pending| pending.waits_for.is_empty()) {
            (mark.safe, mark.is_proven) = (Some(ripe.value), !open.is_partial);
        }
        mark.pending.get_or_insert_with(|| Pending { value, waits_for: stragglers.clone() });
        mark
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transaction_is_followed_through_being_prepared() {
        let ids = |ids: &[&str]| ids.iter().map(|&id| id.to_owned()).collect::<BTreeSet<_>>();
        let now = |running, prepared| OpenTransactions {
            running: ids(running),
            prepared: ids(prepared),
            is_partial: false,
        };
        assert_eq!(unfinished(&ids(&["a"]), &now(&["a", "b"], &["x"])), ids(&["a"]));
        assert_eq!(unfinished(&ids(&["a"]), &now(&["b"], &["x"])), ids(&["x"]));
        assert_eq!(unfinished(&ids(&["x"]), &now(&["b"], &[])), ids(&[]));
    }
}
