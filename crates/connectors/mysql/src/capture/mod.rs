//! MySQL and MariaDB as sources of changes, read from the row binary log.
//!
//! The log does not describe its tables, so each table's [bookmark](bookmark::Bookmark) holds its shape at its
//! snapshot's [place](marking). The [stream] carries the shape along by reading the logged statements, and checks it
//! against every table map. The server keeps nothing for a pipeline.

mod bookmark;
mod checks;
mod ddl;
mod gtid;
mod log;
mod lookup;
mod marking;
mod position;
mod rows;
mod shape;
mod status;
mod stream;
#[cfg(test)]
mod tests;

pub use marking::Marking;
use rowferry_core::change::{Backlog, Capture, ChangeStream, Followed, Readiness, Released};
use rowferry_core::{Error, ErrorKind, Result};
use rowferry_sql::TableId;
pub use stream::is_working_table;

use self::bookmark::Taken;
use self::gtid::Gtids;
use self::log::Start;
use self::lookup::Lookup;
use self::position::{Place, Position, Spot};
use self::status::Proof;
use crate::session::MySql;

pub struct Binlog {
    session: MySql,
    /// What the next look at the backlog asks for.
    proof: Proof,
}

impl Binlog {
    pub fn open(beside: &MySql) -> Result<Self> {
        Ok(Self { session: Lookup::beside(beside).connect()?, proof: Proof::Age })
    }
}

fn ids(tables: &[Followed]) -> Vec<TableId> {
    let id = |own: &Followed| TableId { schema: own.table.schema.clone(), name: own.table.name.clone() };
    tables.iter().map(id).collect()
}

impl Capture for Binlog {
    fn logs_new_tables(&self) -> bool {
        true
    }

    fn check(&mut self, tables: &[Followed]) -> Result<Readiness> {
        let session = &mut self.session;
        let mut readiness = Readiness { notes: session.check_server()?, ..Readiness::default() };
        let (ids, filters) = (ids(tables), session.log_status()?.filters);
        let described = session.describe_for_log(&ids.iter().collect::<Vec<_>>())?;
        for (position, ((id, followed), own)) in ids.iter().zip(tables).zip(described).enumerate() {
            let blame = |error: Error| error.context(format!("table {id}")).about(position);
            let Some(own) = own.map_err(blame)? else {
                readiness.definitions.push(None);
                continue;
            };
            session.check_table(id, &own, &filters, &mut readiness.notes).map_err(blame)?;
            if own.shape.fields.iter().any(|field| field.sure_labels.is_some())
                && !session.has_full_metadata()?
            {
                readiness.notes.push(format!(
                    "the catalog may garble labels of {id}, so the first use of one makes it need a new copy; \
                     to avoid that: SET GLOBAL binlog_row_metadata = 'FULL';"
                ));
            }
            let charset = session.settings.assumed_charset;
            readiness.definitions.push(Some(own.shape.definition(
                &followed.table,
                &own.parents,
                session.server(),
                charset,
            )));
        }
        Ok(readiness)
    }

    fn exists(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn start(&mut self, _: &[Followed]) -> Result<String> {
        Ok(self.session.position_at_end()?.to_string())
    }

    fn locate(&mut self, text: &str) -> Result<String> {
        let position = match (Gtids::parse(text).filter(|gtids| !gtids.is_empty()), Spot::parse(text)) {
            (Some(gtids), _) => {
                Position { server: self.session.server().log_name.clone(), spot: None, gtids: Some(gtids) }
            }
            (None, Some(spot)) => {
                let files = self.session.log_files()?;
                let Some(end) = files.iter().find(|end| end.file() == spot.file() && end.place >= spot.place)
                else {
                    return Err(Error::usage(format!("the source's binary log has no {spot}"))
                        .with_hint("SHOW BINARY LOGS lists its files"));
                };
                let next = Place { offset: end.place.offset.min(spot.place.offset + 1), ..spot.place };
                Lookup::beside(&self.session).scan(&spot, next, |_, _, _, _| Ok(()))?;
                self.session.position_at(&spot)?
            }
            (None, None) => {
                return Err(Error::usage(format!("{text:?} is not a position in a binary log")).with_hint(
                    "write a file and an offset, as in binlog.000042:1570, or the GTIDs that are done",
                ));
            }
        };
        self.session.distance_from(&position, Proof::Content)?;
        Ok(position.to_string())
    }

    fn include(&mut self, _: &[Followed]) -> Result<()> {
        Ok(())
    }

    fn bookmarks(&mut self, tables: &[Followed]) -> Result<Vec<String>> {
        let (session, ids) = (&mut self.session, ids(tables));
        let ids: Vec<&TableId> = ids.iter().collect();
        let describe =
            |session: &mut MySql| session.describe_for_log(&ids)?.into_iter().collect::<Result<Vec<_>>>();
        let (before, place) = (describe(session)?, session.log_status()?.spot.place);
        if before != describe(session)? {
            return Err(Error::new(ErrorKind::Conflict, "a table was altered just now")
                .with_hint("run the command again"));
        }
        let taken = Taken { server: session.server().log_name.clone(), place, holds_rows: false };
        ids.iter().zip(before).map(|(id, own)| session.bookmark(id, own, &taken)).collect()
    }

    fn backlog(&mut self, position: &str) -> Result<Backlog> {
        let bytes_behind = self.session.distance_from(&Position::parse(position)?, self.proof)?;
        self.proof = Proof::Length;
        Ok(Backlog { bytes_behind, retained: None })
    }

    fn head(&mut self) -> Result<String> {
        Ok(self.session.head()?.to_string())
    }

    fn has_reached(&self, position: &str, target: &str) -> Result<bool> {
        Ok(Position::parse(position)?.has_reached(&Position::parse(target)?))
    }

    fn show(&self, position: &str) -> String {
        Position::parse(position).map_or_else(|_| position.to_owned(), |position| position.shown())
    }

    fn stream(&mut self, position: &str, tables: &[Followed], ends: bool) -> Result<Box<dyn ChangeStream>> {
        let position = Position::parse(position)?;
        let has_place = self.session.distance_from(&position, Proof::Content)?.is_some();
        let start = match (position.spot.as_ref().filter(|_| has_place), &position.gtids) {
            (Some(spot), _) => Start::At(spot),
            (None, Some(gtids)) => Start::After(gtids),
            (None, None) => return Err(position::unreadable_state("position")),
        };
        let head = self.session.log_status()?.spot.place;
        let lookup = Lookup::beside(&self.session);
        Ok(Box::new(stream::Stream::open(lookup, start, position.gtids.clone(), head, tables, ends)?))
    }

    fn release(&mut self) -> Result<Released> {
        Ok(Released::new())
    }
}
