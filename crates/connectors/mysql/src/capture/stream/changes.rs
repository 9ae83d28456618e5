//! The rows of one event, as changes to their own table and to those that they cascade to.

use rowferry_core::change::{Cell, Changes, Followed, Op, OwnedRow, Row, Span};
use rowferry_core::design::Action;
use rowferry_core::{Result, Value};

use super::Output;
use super::tables::{Tables, Tracked};
use crate::capture::log::{RowsHead, RowsKind};
use crate::capture::lookup::Lookup;
use crate::capture::position::Place;
use crate::capture::rows::{Image, Plan, Scratch};
use crate::capture::shape::{ForeignKey, Shape};
use crate::protocol::{Fields, malformed};

const PARTIAL_ROWS: &str =
    "a session logged only parts of rows (binlog_row_image or binlog_row_value_options)";
const TORN_CHAIN: &str = "a cascade ran through tables that were copied at different times";
const UNKNOWN_LABEL: &str =
    "a label of an ENUM or a SET is not known; binlog_row_metadata = FULL would give it";

/// A table of the log, and the followed tables that need its rows.
#[derive(Default)]
pub struct Watch {
    /// The last table map, which the server repeats for every statement.
    map: Vec<u8>,
    /// The table itself comes last.
    readers: Vec<Reader>,
}

struct Reader {
    table: usize,
    /// The position of the log's table among this one's parents, unless they are the same.
    parent: Option<usize>,
    /// For the last table map.
    prepared: Option<Prepared>,
    is_active: bool,
}

struct Prepared {
    plan: Plan,
    links: Vec<Link>,
}

/// A foreign key, by the positions of its columns.
struct Link {
    /// For each of the child's columns, the parent's that it refers to.
    targets: Vec<Option<usize>>,
    on_delete: Action,
    on_update: Action,
}

#[derive(Default)]
pub struct Buffers {
    pub scratch: Scratch,
    parent_rows: [OwnedRow; 2],
}

impl Watch {
    pub fn add(&mut self, table: usize, parent: Option<usize>) {
        self.readers.push(Reader { table, parent, prepared: None, is_active: false });
        self.readers.sort_by_key(|reader| reader.parent.is_none());
    }

    #[inline]
    pub fn set_map(&mut self, map: &[u8]) {
        if self.map != map {
            map.clone_into(&mut self.map);
            self.readers.iter_mut().for_each(|reader| reader.prepared = None);
        }
    }
}

impl Link {
    fn new(key: &ForeignKey, child: &Shape, parent: &Shape) -> Option<Self> {
        let mut targets = vec![None; child.fields.len()];
        for (own, target) in
            child.positions(&key.columns)?.into_iter().zip(parent.positions(key.targets(parent))?)
        {
            targets[own] = Some(target);
        }
        let link = Self { targets, on_delete: key.on_delete.action(), on_update: key.on_update.action() };
        Some(link).filter(|link| link.targets.iter().flatten().count() == key.columns.len())
    }

    /// `after` is absent for a delete. Returns false if the old row lacks one of the columns.
    fn give(&self, table: usize, before: Row<'_>, after: Option<Row<'_>>, out: &mut Output<'_>) -> bool {
        let targets = || self.targets.iter().flatten().copied();
        let action = match after {
            Some(after)
                if targets()
                    .all(|target| after.cell(target).is_none_or(|new| Some(new) == before.cell(target))) =>
            {
                return true;
            }
            Some(_) => self.on_update,
            None => self.on_delete,
        };
        if !matches!(action, Action::Cascade | Action::SetNull)
            || targets().any(|target| before.cell(target) == Some(Value::Null))
        {
            return true;
        }
        if targets().any(|target| before.cell(target).is_none()) {
            return false;
        }
        let old = self.row(out.changes, |target| before.cell(target));
        let (op, new) = match (action, after) {
            (Action::SetNull, _) => (Op::UpdateMatching, self.row(out.changes, |_| Some(Value::Null))),
            (_, Some(after)) => (Op::UpdateMatching, self.row(out.changes, |target| after.cell(target))),
            (_, None) => (Op::DeleteMatching, Span::default()),
        };
        out.give(table, op, old, new);
        true
    }

    fn row<'a>(&self, changes: &mut Changes, cell: impl Fn(usize) -> Cell<'a>) -> Span {
        self.targets.iter().for_each(|target| changes.push_cell(target.and_then(&cell)));
        changes.end_row()
    }
}

impl Reader {
    /// Whether it reads a parent, and the child has a foreign key that acts on such rows.
    fn acts_on(&self, kind: RowsKind, child: &Tracked) -> bool {
        let Some((parent, shape)) = self.parent.zip(child.bookmark.shape.as_ref()) else { return false };
        let mut keys =
            shape.foreign_keys.iter().filter(|key| key.parent == child.bookmark.parents[parent].name);
        keys.any(|key| if kind == RowsKind::Delete { &key.on_delete } else { &key.on_update }.acts())
    }

    /// The inner error says why the rows cannot be read.
    fn prepare(&mut self, tracked: &Tracked, map: &[u8], end: Place) -> Result<Result<(), String>> {
        if tracked.redefined_at.is_some_and(|place| end < place) {
            return Ok(Err(
                "it was redefined after the position to start from, and its earlier form is not known".into(),
            ));
        }
        if self.prepared.is_some() {
            return Ok(Ok(()));
        }
        let parent = self.parent.map(|position| &tracked.bookmark.parents[position]);
        let own = tracked.bookmark.shape.as_ref();
        let (Some(own), Some(shape)) = (own, parent.map_or(own, |parent| parent.shape.as_ref())) else {
            return Ok(Err("the log does not show how it, or a table that it refers to, was made".into()));
        };
        let keys = own
            .foreign_keys
            .iter()
            .filter(|key| key.acts() && parent.is_some_and(|own| own.name == key.parent));
        let links: Option<Vec<Link>> = keys.map(|key| Link::new(key, own, shape)).collect();
        Ok(match (Plan::new(map, shape)?, links, parent) {
            (Ok(plan), Some(links), _) => {
                self.prepared = Some(Prepared { plan, links });
                Ok(())
            }
            (Err(difference), _, None) => {
                Err(format!("it was altered without that being logged: {difference}"))
            }
            _ => Err("a table that it refers to is not as it was known".into()),
        })
    }
}

/// Reads the rows of one event.
struct Reading<'a, 'b> {
    head: &'a RowsHead<'a>,
    buffers: &'a mut Buffers,
    lookup: &'a mut Lookup,
    out: &'a mut Output<'b>,
}

impl Reading<'_, '_> {
    /// Reads a row, or the two of an update. The inner error says why it cannot be given.
    #[inline]
    fn own(
        &mut self,
        tracked: &Tracked,
        table: usize,
        plan: &Plan,
        fields: &mut Fields<'_>,
    ) -> Result<Result<(), &'static str>> {
        let mut read = |given| {
            let push = |cell: Cell<'_>| self.out.changes.push_cell(cell);
            let image = plan.read(fields, given, &mut self.buffers.scratch, self.lookup, push)?;
            Result::<_>::Ok((self.out.changes.end_row(), image))
        };
        let [first, second] = self.head.given;
        let (before, after) = match self.head.kind {
            RowsKind::Insert => (None, Some(read(first)?)),
            RowsKind::Delete => (Some(read(first)?), None),
            _ => (Some(read(first)?), Some(read(second)?)),
        };
        let any = |flag: fn(&Image) -> bool| before.iter().chain(&after).any(|(_, image)| flag(image));
        if any(|image| image.lacks_label) {
            return Ok(Err(UNKNOWN_LABEL));
        }
        if any(|image| image.lacks_columns) {
            let before = before.map(|(span, _)| self.out.changes.row(span));
            if plan.is_versioned()
                || !before.is_some_and(|before| is_enough(tracked, before, after.is_some()))
            {
                return Ok(Err(PARTIAL_ROWS));
            }
        }
        let current =
            |row: Option<(Span, Image)>| row.filter(|(_, image)| !image.is_history).map(|(span, _)| span);
        match (current(before), current(after)) {
            (None, None) => {}
            (None, Some(after)) => self.out.give(table, Op::Insert, Span::default(), after),
            (Some(before), None) => self.out.give(table, Op::Delete, before, Span::default()),
            (Some(before), Some(after)) => self.out.give(table, Op::Update, before, after),
        }
        Ok(Ok(()))
    }

    fn parent(
        &mut self,
        table: usize,
        prepared: &Prepared,
        fields: &mut Fields<'_>,
    ) -> Result<Result<(), &'static str>> {
        let Buffers { scratch, parent_rows } = &mut *self.buffers;
        let count = if self.head.kind == RowsKind::Delete { 1 } else { 2 };
        let mut images = [None; 2];
        for ((row, image), given) in parent_rows.iter_mut().zip(&mut images).zip(self.head.given).take(count)
        {
            row.clear();
            *image = Some(prepared.plan.read(fields, given, scratch, self.lookup, |cell| row.push(cell))?);
        }
        if prepared.plan.is_versioned() && images.iter().flatten().any(|image| image.lacks_columns) {
            return Ok(Err(PARTIAL_ROWS));
        }
        let current = |position: usize| {
            images[position].filter(|image| !image.is_history).map(|_| parent_rows[position].row())
        };
        let Some(before) = current(0) else { return Ok(Ok(())) };
        let lacks_label = |link: &Link| {
            let is_absent = |target: &usize| current(1).is_some_and(|after| after.cell(*target).is_none());
            images[1].is_some_and(|image| image.lacks_label) && link.targets.iter().flatten().any(is_absent)
        };
        Ok(if prepared.links.iter().any(lacks_label) {
            Err(UNKNOWN_LABEL)
        } else if prepared.links.iter().all(|link| link.give(table, before, current(1), self.out)) {
            Ok(())
        } else {
            Err(PARTIAL_ROWS)
        })
    }
}

/// Whether an update or a delete can be given though it lacks columns.
#[cold]
fn is_enough(tracked: &Tracked, before: Row<'_>, is_update: bool) -> bool {
    let Followed { needs_whole_rows, needs_old, .. } = &tracked.followed;
    let Some(shape) = &tracked.bookmark.shape else { return false };
    let are_given =
        |names| shape.positions(names).is_some_and(|all| all.iter().all(|&own| before.cell(own).is_some()));
    let needs_all = *needs_whole_rows || shape.fields.iter().any(|field| field.is_generated);
    (before.is_whole() || !shape.key.is_empty() && are_given(&shape.key) && are_given(needs_old))
        && !(is_update && needs_all)
}

impl Tables {
    #[inline]
    pub(super) fn give_rows(
        &mut self,
        watch: usize,
        head: &RowsHead<'_>,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let (end, mut lost) = (out.spot.place, Vec::new());
        let cascades = head.kind != RowsKind::Insert && head.hides_cascades(self.lookup.server.is_mariadb);
        for reader in self.watches[watch].readers.iter().filter(|_| cascades) {
            let torn = reader
                .acts_on(head.kind, &self.all[reader.table])
                .then(|| self.torn_chain(reader.table, end));
            lost.extend(torn.flatten().map(|table| (table, TORN_CHAIN.to_owned())));
        }
        let Watch { map, readers } = &mut self.watches[watch];
        for reader in &mut *readers {
            let tracked = &self.all[reader.table];
            reader.is_active = tracked.wants(end)
                && (reader.parent.is_none() || cascades && reader.acts_on(head.kind, tracked));
            let readiness = match head.kind {
                _ if !reader.is_active => continue,
                RowsKind::PartialUpdate => Err(PARTIAL_ROWS.to_owned()),
                _ => reader.prepare(tracked, map, end)?,
            };
            if let Err(reason) = readiness {
                reader.is_active = false;
                lost.push((reader.table, reason));
            }
        }
        let mut reading = Reading { head, buffers: &mut self.buffers, lookup: &mut self.lookup, out };
        let mut rest = head.rows;
        while !rest.is_empty() && readers.iter().any(|reader| reader.is_active) {
            let (row, count) = (rest, readers.len());
            for position in 0..count {
                // Children go before a parent that is deleted, and after one that changes its key.
                let reader =
                    &mut readers[if head.kind == RowsKind::Delete { position } else { count - 1 - position }];
                let Some(prepared) = reader.prepared.as_ref().filter(|_| reader.is_active) else { continue };
                if prepared.plan.column_count() != head.column_count {
                    return Err(malformed());
                }
                let mut fields = Fields(row);
                let outcome = match reader.parent {
                    None => {
                        reading.own(&self.all[reader.table], reader.table, &prepared.plan, &mut fields)?
                    }
                    Some(_) => reading.parent(reader.table, prepared, &mut fields)?,
                };
                rest = Some(fields.0).filter(|rest| rest.len() < row.len()).ok_or_else(malformed)?;
                if let Err(reason) = outcome {
                    reader.is_active = false;
                    lost.push((reader.table, reason.to_owned()));
                }
            }
        }
        lost.iter().for_each(|(table, reason)| self.lose(*table, reason, out.changes));
        Ok(())
    }
}
