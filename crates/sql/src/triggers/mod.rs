//! Changes from triggers that write to a backlog table, for a source whose log cannot be read.
//!
//! Each entry has a *number*: its transaction's or, where there is one writer at a time, its own. A *cut* says which
//! numbers one statement saw committed: all up to the greatest, but for those that were still open.
//!
//! - A stream goes from cut to cut, and a *batch* is what the later one holds and the earlier does not. A transaction
//!   that commits late is open in the one and held by the next, so it is given once, and whole.
//! - Within a batch, transactions come in the order of their last entries. One that waits for another's lock, or reads
//!   what it has committed, makes an entry after that one's last. So the changes to a row keep their order.
//! - The position names cuts, and never depends on what has been deleted. Deleting may lag or be repeated.
//! - A table's bookmark has the cut that its snapshot saw, and the stream leaves out just what that holds. The
//!   triggers are older than the snapshot, and creating them waits for the table's writers.
//! - Triggers do not see DDL. Before each batch, the catalog is compared with the bookmarks.
//!
//! Where nothing tells which numbers are open, [`stamped`] has the reader give them.

mod backlog;
mod batch;
mod bookmark;
mod chain;
mod hook;
mod position;
pub mod stamped;
mod stream;

use std::time::{Duration, Instant};

pub use hook::{Coverage, Entry, Look, PushRow, Site, Subject, TableShape, Triggers, Window, op};
use rowferry_core::change::{Backlog, Capture, ChangeStream, Followed, Readiness, Released, SourceTable};
use rowferry_core::{Cancel, Charset, Error, ErrorKind, Relation, Result};

use self::bookmark::Columns;
use self::position::Position;
use crate::{Table, TableId};

/// How long DDL is tried again while writers keep it out, and the pause in which they catch up.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(500);

/// The ways into this module, for a [session](crate::Extract::TRIGGERS) that has what it takes.
pub struct TriggerSupport<S> {
    pub(crate) capture: OpenCapture<S>,
    pub(crate) bookmarks: TakeBookmarks<S>,
}

type OpenCapture<S> = fn(&S, &str, Option<Charset>, &Cancel) -> Result<Box<dyn Capture>>;
type TakeBookmarks<S> = fn(&mut S, &str, &[&Relation], &[&Table]) -> Result<Vec<String>>;

impl<S: Triggers> TriggerSupport<S> {
    pub const FULL: Self = Self { capture: TriggerCapture::<S>::open, bookmarks: snapshot_bookmarks::<S> };
}

fn snapshot_bookmarks<S: Triggers>(
    session: &mut S,
    name: &str,
    relations: &[&Relation],
    tables: &[&Table],
) -> Result<Vec<String>> {
    let followed = |(relation, table): (&&Relation, &&Table)| Followed {
        table: SourceTable { schema: table.id.schema.clone(), name: table.id.name.clone() },
        own_rows_only: relation.own_rows_only,
        bookmark: None,
        needs_whole_rows: false,
        needs_old: Vec::new(),
    };
    session.hold(tables).map_err(retrying_if_locked::<S>)?;
    let site = Site::new(session, name)?;
    let looks = session.look(&site, &relations.iter().zip(tables).map(followed).collect::<Vec<_>>())?;
    if looks.iter().flatten().any(|look| look.triggers.is_none()) {
        return Err(Error::new(ErrorKind::Conflict, "one of the tables has lost its triggers"));
    }
    bookmark::take(
        session,
        &site,
        looks.into_iter().zip(tables).map(|(look, table)| Some((look?, *table))),
        relations,
    )
}

fn retrying_if_locked<S: Triggers>(error: Error) -> Error {
    if S::is_locked_out(&error) { error.with_kind(ErrorKind::Conflict) } else { error }
}

struct TriggerCapture<S> {
    session: S,
    site: Site,
    charset: Option<Charset>,
    cancel: Cancel,
}

type Described<T> = Option<(Look<T>, Table)>;

impl<S: Triggers> TriggerCapture<S> {
    fn open(beside: &S, name: &str, charset: Option<Charset>, cancel: &Cancel) -> Result<Box<dyn Capture>> {
        let mut session = beside.open_for_backlog()?;
        let site = Site::new(&mut session, name)?;
        Ok(Box::new(Self { session, site, charset, cancel: cancel.clone() }))
    }

    fn describe(&mut self, tables: &[Followed]) -> Result<Vec<Described<S::Shape>>> {
        let looks = self.session.look(&self.site, tables).map_err(retrying_if_locked::<S>)?;
        let present = tables.iter().zip(&looks).filter(|(_, look)| look.is_some()).map(|(own, _)| &own.table);
        let ids: Vec<TableId> =
            present.map(|own| TableId { schema: own.schema.clone(), name: own.name.clone() }).collect();
        let found = if ids.is_empty() { Ok(Vec::new()) } else { self.session.tables(&ids) };
        let mut found = found.map_err(retrying_if_locked::<S>)?.into_iter();
        Ok(looks.into_iter().map(|look| Some((look?, found.next()?))).collect())
    }

    /// Runs the statements that `plan` gives, in one transaction.
    fn alter(&mut self, plan: impl Fn(&mut S, &Site) -> Result<Vec<String>>) -> Result<()> {
        let started_at = Instant::now();
        loop {
            let session = &mut self.session;
            let outcome = session.execute(session.begin_altering()).and_then(|()| {
                plan(session, &self.site)?.iter().try_for_each(|statement| session.execute(statement))?;
                session.execute("COMMIT")
            });
            let Err(error) = outcome.map_err(retrying_if_locked::<S>) else { return Ok(()) };
            drop(session.execute("ROLLBACK"));
            if error.kind() != ErrorKind::Conflict || started_at.elapsed() >= PATIENCE {
                return Err(error);
            }
            tracing::info!("waiting for a transaction at the source to end, to change the triggers");
            self.cancel.sleep(PAUSE)?;
        }
    }

    fn disarm(&mut self, kept: &[Followed]) -> Result<bool> {
        let groups = self.session.disarming(&self.site, kept).map_err(retrying_if_locked::<S>)?;
        groups.iter().try_for_each(|group| self.alter(|_, _| Ok(group.clone())))?;
        Ok(!groups.is_empty())
    }

    /// One table at a time, so as never to hold one's lock while waiting for another's.
    fn arm<'a>(&mut self, tables: impl IntoIterator<Item = &'a Followed>) -> Result<()> {
        for table in tables {
            self.alter(|session, site| session.arming(site, table))
                .map_err(|error| error.context(format!("the triggers of {}", table.table)))?;
        }
        Ok(())
    }
}

fn creation<S: Triggers>(session: &mut S, site: &Site, tables: &[Followed]) -> Result<Vec<String>> {
    let mut statements = session.creation(site, tables)?;
    statements.extend(backlog::released_creation(session.dialect(), site));
    Ok(statements)
}

/// Those that wait for a snapshot. The others must have had their triggers all along.
fn unmarked(tables: &[Followed]) -> impl Iterator<Item = &Followed> {
    tables.iter().filter(|table| table.bookmark.is_none())
}

impl<S: Triggers> Capture for TriggerCapture<S> {
    fn logs_new_tables(&self) -> bool {
        false
    }

    fn check(&mut self, tables: &[Followed]) -> Result<Readiness> {
        self.session.check_database().map_err(retrying_if_locked::<S>)?;
        let mut readiness = Readiness::default();
        for (followed, described) in tables.iter().zip(self.describe(tables)?) {
            let Some((look, table)) = described else {
                readiness.definitions.push(None);
                continue;
            };
            if let Some(refusal) = look.refusal.or(table.unreadable.clone()) {
                return Err(refusal.context(format!("table {}", followed.table)));
            }
            let columns = Columns::of(&mut self.session, &table, &look.shape)?;
            let mut definition = columns.define(&mut self.session, followed, self.charset)?;
            definition.misses_truncation = self.session.misses_truncation(&table);
            definition.relation.identity = Some(table.identity);
            readiness.definitions.push(Some(definition));
        }
        if !self.exists()? {
            readiness.statements = creation(&mut self.session, &self.site, tables)?;
        }
        for table in unmarked(tables) {
            readiness.statements.extend(self.session.arming(&self.site, table)?);
        }
        Ok(readiness)
    }

    fn exists(&mut self) -> Result<bool> {
        backlog::exists(&mut self.session, &self.site)
    }

    fn start(&mut self, tables: &[Followed]) -> Result<String> {
        self.release()?;
        self.alter(|session, site| creation(session, site, tables))?;
        self.arm(tables).inspect_err(|_| drop(self.release()))?;
        self.head()
    }

    fn locate(&mut self, _text: &str) -> Result<String> {
        Err(Error::usage("triggers keep changes only from the pipeline's own position"))
    }

    fn include(&mut self, tables: &[Followed]) -> Result<()> {
        self.disarm(tables)?;
        self.arm(unmarked(tables))?;
        // A bookmark lists the entries that have no number yet.
        if unmarked(tables).next().is_some() {
            self.session.gather(&self.site, None, true)?;
        }
        Ok(())
    }

    fn bookmarks(&mut self, tables: &[Followed]) -> Result<Vec<String>> {
        let (looks, tables): (Vec<_>, Vec<_>) = self.describe(tables)?.into_iter().map(Option::unzip).unzip();
        let both = looks.into_iter().zip(&tables).map(|(look, table)| look.zip(table.as_ref()));
        bookmark::take(&mut self.session, &self.site, both, &[])
    }

    fn backlog(&mut self, position: &str) -> Result<Backlog> {
        let (session, site, position) = (&mut self.session, &self.site, Position::parse(position)?);
        let measured = backlog::check(session, site, &position)
            .and_then(|()| backlog::measure(session, site, &position.done));
        let (count, bytes) = measured.map_err(retrying_if_locked::<S>)?;
        let name = format!("the backlog table {} ({count} waiting)", site.backlog);
        Ok(Backlog { retained: Some((name, bytes)), ..Backlog::default() })
    }

    fn head(&mut self) -> Result<String> {
        let started_at = Instant::now();
        while !self.session.gather(&self.site, None, true)? {
            self.cancel.check()?;
            if started_at.elapsed() >= PATIENCE {
                return Err(Error::new(
                    ErrorKind::Conflict,
                    "the followed tables are never free of open transactions",
                ));
            }
        }
        Ok(Position::at(backlog::cut(&mut self.session, &self.site)?).to_string())
    }

    fn has_reached(&self, position: &str, target: &str) -> Result<bool> {
        Ok(Position::parse(position)?.done.covers(Position::parse(target)?.newest()))
    }

    fn show(&self, position: &str) -> String {
        Position::parse(position).map_or_else(|_| position.to_owned(), |own| own.done.last.to_string())
    }

    fn stream(&mut self, position: &str, tables: &[Followed], ends: bool) -> Result<Box<dyn ChangeStream>> {
        let beside = (&self.session, &self.site, self.charset);
        let stream = stream::Stream::open(beside, Position::parse(position)?, tables, ends);
        Ok(Box::new(stream.map_err(retrying_if_locked::<S>)?))
    }

    fn release(&mut self) -> Result<Released> {
        let mut released = Released::new();
        if self.disarm(&[])? {
            released.push(format!("the triggers {}_*", self.site.prefix));
        }
        let own = [self.site.backlog.clone(), self.site.released.clone()];
        if self.session.have_tables(&own)?.contains(&true) {
            self.alter(S::removal)?;
            released.push(format!("the backlog table {}", self.site.backlog));
        }
        Ok(released)
    }
}
