//! Takes each table's changes and definitions, and puts them to the sink by its route.

use std::collections::{BTreeMap, BTreeSet};

use rowferry_core::change::{Alteration, Definition, News, Op, OwnedRow, Row};
use rowferry_core::{Error, FollowKind, Kind, Mode, Rejected, Result};

use super::delivery::Delivery;
use super::logging::SourceFacts;
use super::route::{Draft, Route};
use super::setting::Setting;
use super::state::{CommittedPart, Done, TableState};
use super::tables::{Table, check_masks};
use crate::Progress;

pub(super) struct Router<'a> {
    pub setting: Setting<'a>,
    pub tables: Vec<Table<'a>>,
    pub delivery: Delivery<'a>,
    pub source_facts: SourceFacts,
    progress: &'a Progress,
    /// One for each table. A sink table is opened only when it is needed: after a kill, it may be an alteration
    /// ahead of the table's first definition.
    definitions: Vec<Option<Definition>>,
    routes: Vec<Option<Route>>,
    /// The columns with which each sink table is open.
    signatures: BTreeMap<usize, Vec<(String, Kind)>>,
    has_opened_cascades: bool,
    /// The tables whose states have changed since the last transaction ended.
    touched: BTreeSet<usize>,
    /// What the transaction in hand has had so far, and how much of it an earlier epoch committed.
    seen: BTreeMap<usize, Done>,
    committed: BTreeMap<usize, Done>,
    /// Room for a change's rows, and for a journal's.
    rows: [OwnedRow; 3],
}

impl<'a> Router<'a> {
    pub fn new(
        setting: Setting<'a>,
        tables: Vec<Table<'a>>,
        delivery: Delivery<'a>,
        progress: &'a Progress,
    ) -> Self {
        let part = delivery.checkpoint.part.as_ref();
        let committed =
            |(position, table): (usize, &Table<'_>)| Some((position, *part?.tables.get(&table.state.key())?));
        Self {
            setting,
            committed: tables.iter().enumerate().filter_map(committed).collect(),
            definitions: tables.iter().map(|_| None).collect(),
            routes: tables.iter().map(|_| None).collect(),
            tables,
            delivery,
            source_facts: SourceFacts::default(),
            progress,
            signatures: BTreeMap::new(),
            has_opened_cascades: false,
            touched: BTreeSet::new(),
            seen: BTreeMap::new(),
            rows: Default::default(),
        }
    }

    /// What is changed in it takes effect with the transaction in hand.
    pub fn state(&mut self, table: usize) -> &mut TableState {
        self.touched.insert(table);
        &mut self.tables[table].state
    }

    /// Ends the transaction in hand or, with `is_commit` false, a stretch between two.
    pub fn end(&mut self, position: Option<&str>, is_commit: bool) {
        let seen = std::mem::take(&mut self.seen);
        if is_commit {
            self.committed.clear();
            self.delivery.checkpoint.part = None;
        }
        for (table, committed) in &mut self.committed {
            committed.alterations =
                committed.alterations.saturating_sub(seen.get(table).map_or(0, |seen| seen.alterations));
            let part = self.delivery.checkpoint.part.get_or_insert_default();
            part.tables.insert(self.tables[*table].state.key(), *committed);
        }
        let touched = std::mem::take(&mut self.touched);
        self.delivery.end(position, touched.into_iter().map(|table| &self.tables[table].state));
    }

    pub fn define(&mut self, table: usize, mut definition: Definition) -> Result<()> {
        self.routes[table] = None;
        self.has_opened_cascades = false;
        if definition.is_replaced {
            self.check_hidden_columns(table, &definition)?;
        }
        for alteration in &definition.alterations {
            match (alteration, &mut self.state(table).columns) {
                (Alteration::Renamed { from, to }, Some(columns)) => {
                    let mask = columns.remove(from);
                    columns.remove(to);
                    columns.extend(mask.map(|mask| (to.clone(), mask)));
                }
                (Alteration::Dropped(name), Some(columns)) => drop(columns.remove(name)),
                _ => {}
            }
        }
        let (count, seen) =
            (definition.alterations.len(), self.seen.get(&table).map_or(0, |seen| seen.alterations));
        let made =
            self.committed.get(&table).map_or(0, |committed| committed.alterations.saturating_sub(seen));
        definition.alterations.drain(..count.min(made as usize));
        let is_altered = !definition.alterations.is_empty() || definition.is_replaced;
        self.definitions[table] = Some(definition);
        if is_altered {
            self.open(table)?;
        }
        if count > 0 {
            self.has_changed_all_over(table);
            self.seen.entry(table).or_default().alterations += count as u64;
        }
        Ok(())
    }

    pub fn accepts_fresh_copy(&self, table: usize) -> bool {
        self.setting.following.recopy.iter().any(|own| self.tables[table].is_named_by(own))
    }

    /// Names are all that a fresh copy has to go by, and they may have moved.
    fn check_hidden_columns(&self, table: usize, new: &Definition) -> Result<()> {
        let names =
            |own: &Definition| Vec::from_iter(own.relation.columns.iter().map(|column| column.name.clone()));
        let has_moved = self.definitions[table].as_ref().is_some_and(|old| names(old) != names(new));
        if has_moved && !self.accepts_fresh_copy(table) && self.hides_columns(table) {
            let name = self.tables[table].state.table();
            return Err(Error::data(format!("the trail gives {name} afresh, with other columns")).with_hint(format!(
                "see that its masks and left-out columns still name the right ones, and go on with --recopy {name}"
            )));
        }
        Ok(())
    }

    /// The other tables that the sink carries cascades on to, or from. Their rows must be of one moment.
    pub fn chained_with(&self, table: usize) -> Vec<usize> {
        let parents = |definition: &Option<Definition>| {
            let chained =
                definition.iter().flat_map(|own| &own.cascades).filter(|cascade| cascade.is_chained);
            chained.filter_map(|cascade| self.tables.iter().position(|own| own.is(&cascade.parent))).collect()
        };
        let groups = rowferry_core::linked_groups(&self.definitions.iter().map(parents).collect::<Vec<_>>());
        groups
            .into_iter()
            .filter(|group| group.contains(&table))
            .flatten()
            .filter(|own| *own != table)
            .collect()
    }

    /// Makes the table's sink table ready for its rows.
    pub fn open(&mut self, table: usize) -> Result<()> {
        self.routes[table] = None;
        let name = self.tables[table].state.table();
        self.open_route(table).map_err(|error| error.context(format!("table {name}")))
    }

    fn open_route(&mut self, table: usize) -> Result<()> {
        let (part, target) = (self.committed_part(), self.tables[table].target);
        let delivery = &mut self.delivery;
        let definition =
            self.definitions[table].as_ref().ok_or_else(|| Error::data("the log has not defined it"))?;
        let draft = Draft::new(self.setting, (&self.tables, table), definition, &mut *delivery.writer)?;
        let columns = check_masks(self.setting.pipeline, &self.tables[table].state, &draft.part)?;
        if draft.with_request(|request| delivery.writer.commits_to_open(request))? {
            let has_altered = self.seen.values().any(|seen| seen.alterations > 0);
            if delivery.has_applied_part || delivery.has_part_for(target) || has_altered {
                delivery.commit_part(part)?;
            } else if delivery.has_work() {
                delivery.commit_whole()?;
            }
        } else if self.signatures.contains_key(&target) {
            delivery.apply()?;
        }
        delivery.is_open |= draft.alters();
        let opened = draft.with_request(|request| delivery.writer.open_table(target, request))?;
        self.progress.change_stream(|report| opened.notes.iter().for_each(|note| report.note(note.clone())));
        if self.setting.keeps_log() {
            delivery
                .add_news(target, News::Defined(self.source_facts.logged(table, &draft, &opened.columns)?));
        }
        let starts_empty = self.setting.following.is_delivery && !draft.has_rows;
        let route = draft.into_route(opened)?;
        let (own, kind) = (&self.tables[table], self.setting.following.kind);
        let mode = own.mode(self.setting.pipeline);
        let owns_rows = kind == FollowKind::Sync && (mode == Mode::Fresh || mode.replaces());
        if own.chosen.entry.key.is_some() && (owns_rows || starts_empty) {
            delivery.must_be_unique.insert(target);
        }
        delivery.labels.insert(target, route.label.clone());
        self.signatures.insert(target, route.signature.clone());
        self.routes[table] = Some(route);
        if let Some(definition) = &mut self.definitions[table] {
            definition.alterations.clear();
            definition.is_replaced = false;
        }
        if columns != self.tables[table].state.columns {
            self.state(table).columns = columns;
        }
        Ok(())
    }

    /// What would be committed of the transaction in hand, if all of it so far were.
    fn committed_part(&self) -> CommittedPart {
        let mut part = CommittedPart {
            transaction: self.delivery.transaction.position.clone(),
            tables: BTreeMap::new(),
        };
        for (table, done) in self.seen.iter().chain(&self.committed) {
            let most = part.tables.entry(self.tables[*table].state.key()).or_default();
            *most = Done {
                changes: most.changes.max(done.changes),
                alterations: most.alterations.max(done.alterations),
            };
        }
        part
    }

    /// Whether a column of the table may be masked or left out.
    pub fn hides_columns(&self, table: usize) -> bool {
        let Setting { pipeline, sink, .. } = self.setting;
        let part = self.definitions[table]
            .as_ref()
            .and_then(|own| self.tables[table].part(pipeline, own, sink).ok());
        part.is_none_or(|part| !part.relation.masks.is_empty() || part.names.contains(&None))
    }

    fn has_changed_all_over(&mut self, table: usize) {
        self.delivery.changed.iter_mut().for_each(|changed| changed.add_whole(&self.tables[table].sink_key));
    }

    /// Whether an earlier epoch committed the table's next change.
    fn is_committed(&self, table: usize) -> bool {
        let part = self.delivery.checkpoint.part.as_ref();
        part.is_some_and(|part| part.transaction == self.delivery.transaction.position)
            && self.committed.get(&table).map_or(0, |done| done.changes)
                > self.seen.get(&table).map_or(0, |seen| seen.changes)
    }

    pub fn change(&mut self, table: usize, op: Op, before: Row<'_>, after: Row<'_>) -> Result<()> {
        if !self.is_committed(table) {
            self.make_ready(table, op)?;
            self.pass_on(table, op, before, after)?;
        }
        self.seen.entry(table).or_default().changes += 1;
        Ok(())
    }

    fn make_ready(&mut self, table: usize, op: Op) -> Result<()> {
        if matches!(op, Op::DeleteMatching | Op::UpdateMatching) && !self.has_opened_cascades {
            for other in 0..self.tables.len() {
                let has_cascades =
                    self.definitions[other].as_ref().is_some_and(|own| !own.cascades.is_empty());
                if has_cascades {
                    self.has_changed_all_over(other);
                }
                if has_cascades && self.routes[other].is_none() {
                    self.open(other)?;
                }
            }
            self.has_opened_cascades = true;
        }
        let Table { is_shard, target, .. } = self.tables[table];
        match &self.routes[table] {
            Some(route) if !is_shard || self.signatures.get(&target) == Some(&route.signature) => Ok(()),
            _ => self.open(table),
        }
    }

    fn pass_on(&mut self, table: usize, op: Op, before: Row<'_>, after: Row<'_>) -> Result<()> {
        let (target, delivery) = (self.tables[table].target, &mut self.delivery);
        let route = self.routes[table].as_mut().expect("the table was made ready");
        let in_table = |error: Error| error.context(format!("table {}", self.tables[table].state.table()));
        let Some((op, before, after)) = filtered(route, op, before, after).map_err(in_table)? else {
            return Ok(());
        };
        let tells_nothing = op == Op::Update
            && !before.is_empty()
            && self.setting.changes_rows()
            && route.converter.has_same_key(before, after)
            && after.is_whole();
        let before = if tells_nothing { Row::default() } else { before };
        let [old, new, entry] = &mut self.rows;
        old.clear();
        new.clear();
        entry.clear();
        let mut converted =
            route.converter.convert(before, old).and_then(|()| route.converter.convert(after, new));
        if self.setting.needs_whole_rows() && op == Op::Update && converted.is_ok() && !new.row().is_whole() {
            let reason = Error::data("an update lacks a value that it left unchanged")
                .with_hint("have the source log whole rows, and go on with --recopy or --on-error skip-row");
            converted = Err(Box::new(Rejected { reason, values: Vec::new() }));
        }
        if let Some(journal) = &mut route.journal {
            let numbered = (delivery.sequence + 1, &delivery.transaction);
            converted = converted.and_then(|()| journal.write(numbered, (op, old.row(), new.row()), entry));
        }
        if let Some(changed) = &mut delivery.changed {
            let intake = route.converter.intake();
            let names_rows = converted.is_ok() && matches!(op, Op::Insert | Op::Update | Op::Delete);
            let key =
                intake.key.first().filter(|_| names_rows).map(|&first| (first, &*intake.columns[first].name));
            changed.add(&self.tables[table].sink_key, key, [old.row(), new.row()]);
        }
        if let Err(rejected) = converted {
            return delivery.reject(&route.label, *rejected);
        }
        let counts = delivery.counts(target);
        counts.count(op);
        if !route.converter.tally.adjusted.is_empty() {
            counts.adjusted += std::mem::take(&mut route.converter.tally.adjusted).values().sum::<u64>();
        }
        if route.journal.is_none() {
            return delivery.add(target, op, old.row(), new.row());
        }
        delivery.sequence += 1;
        delivery.add(target, Op::Insert, Row::default(), entry.row())
    }
}

/// What a change is to the rows that meet the filter: an update that crosses it is an insert or a delete.
fn filtered<'r>(
    route: &mut Route,
    op: Op,
    before: Row<'r>,
    after: Row<'r>,
) -> Result<Option<(Op, Row<'r>, Row<'r>)>> {
    if matches!(op, Op::DeleteMatching | Op::UpdateMatching) {
        return Ok(route.applies_cascades.then_some((op, before, after)));
    }
    let Some(filter) = route.filter.as_mut().filter(|_| op != Op::Truncate) else {
        return Ok(Some((op, before, after)));
    };
    let old = if before.is_empty() { after } else { before };
    let was_in = matches!(op, Op::Update | Op::Delete) && filter.passes(&|position| old.cell(position))?;
    let is_in = op != Op::Delete
        && filter.passes(&|position| after.cell(position).or_else(|| before.cell(position)))?;
    Ok(match (was_in, is_in) {
        (false, false) => None,
        (true, false) => Some((Op::Delete, old, Row::default())),
        // Sent as an update, it is the sink that finds that a value is lacking.
        (false, true) if op == Op::Update && after.is_whole() => Some((Op::Insert, Row::default(), after)),
        (_, true) => Some((op, before, after)),
    })
}
