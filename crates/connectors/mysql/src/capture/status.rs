//! Where the log ends, which files it has, and whether it goes on from a position.

use rowferry_core::{Error, Result};
use rowferry_sql::{Dialect, Session};

use super::gtid::Gtids;
use super::log::{Start, kind};
use super::lookup::Lookup;
use super::position::{Place, Position, Spot, gap};
use crate::protocol::{code, malformed, number, text};
use crate::session::MySql;

pub struct LogStatus {
    pub spot: Spot,
    /// The only databases that are logged, and those that are not, with commas between them.
    pub filters: [String; 2],
}

/// How far to make sure that a file is the one that a position was in. Each costs more than the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub enum Proof {
    Length,
    Age,
    Content,
}

impl MySql {
    pub fn log_status(&mut self) -> Result<LogStatus> {
        let is_renamed = self.server().is_mysql_from([8, 2, 0]);
        let row = self
            .about_log(if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" })?
            .concat();
        let spot = number(&row, 1).and_then(|offset| Spot::new(text(&row, 0), offset));
        let spot = spot.ok_or_else(|| Error::usage("the source keeps no binary log"))?;
        Ok(LogStatus { spot, filters: [2, 3].map(|position| text(&row, position).to_owned()) })
    }

    /// The end of each file, from the oldest on.
    pub(super) fn log_files(&mut self) -> Result<Vec<Spot>> {
        let rows = self.about_log("SHOW BINARY LOGS")?;
        Ok(rows.iter().filter_map(|row| Spot::new(text(row, 0), number(row, 1)?)).collect())
    }

    fn about_log(&mut self, query: &str) -> Result<Vec<rowferry_sql::Row>> {
        self.query(query).map_err(|error| self.blame_rights(error))
    }

    pub(super) fn blame_rights(&mut self, error: Error) -> Error {
        match (matches!(error.code(), Some(code::ACCESS_DENIED | code::PRIVILEGE_DENIED)), self.account()) {
            (true, Ok(account)) => Error::usage("the user may not read the binary log")
                .with_hint(format!("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {account};")),
            _ => error,
        }
    }

    /// The user, as GRANT names it.
    pub(super) fn account(&mut self) -> Result<String> {
        let row = self.query("SELECT CURRENT_USER()")?.concat();
        let (user, host) = text(&row, 0).rsplit_once('@').ok_or_else(malformed)?;
        Ok(format!("{}@{}", self.dialect.quote(user), self.dialect.quote(host)))
    }

    fn gtids(&mut self, expression: &str) -> Result<Option<Gtids>> {
        Ok(self
            .about_log(&format!("SELECT {expression}"))?
            .concat()
            .pop()
            .flatten()
            .and_then(|text| Gtids::parse(&text)))
    }

    /// On MySQL, `None` unless every transaction gets a GTID.
    fn all_gtids(&mut self) -> Result<Option<Gtids>> {
        match self.server().is_mariadb {
            true => self.gtids("@@global.gtid_binlog_pos"),
            false => self.gtids("IF(@@global.gtid_mode = 'ON', @@global.gtid_executed, NULL)"),
        }
    }

    fn mariadb_gtids_at(&mut self, spot: &Spot) -> Result<Option<Gtids>> {
        self.gtids(&format!("BINLOG_GTID_POS({}, {})", self.dialect.literal(&spot.file()), spot.place.offset))
    }

    /// Its parts are read one after the other, so it is a position to reach and not one to start from.
    pub(super) fn head(&mut self) -> Result<Position> {
        let (gtids, spot) = (self.all_gtids()?, self.log_status()?.spot);
        Ok(Position { server: self.server().log_name.clone(), spot: Some(spot), gtids })
    }

    /// In a moment with no commit under way, MySQL's own GTIDs are those of the log's end, and no file need be read.
    pub(super) fn position_at_end(&mut self) -> Result<Position> {
        const ATTEMPTS: usize = 20;
        let mut end = self.log_status()?.spot;
        for _ in 0..if self.server().is_mariadb { 0 } else { ATTEMPTS } {
            let is_quiet = text(&self.query("SELECT @@global.gtid_owned")?.concat(), 0).is_empty();
            let gtids = self.all_gtids()?;
            if std::mem::replace(&mut end, self.log_status()?.spot) == end && is_quiet {
                let spot = Some(Spot { begun_at: self.file_begun_at(&end)?, ..end });
                return Ok(Position { server: self.server().log_name.clone(), spot, gtids });
            }
        }
        self.position_at(&end)
    }

    /// The position of a place that lies between two groups.
    pub(super) fn position_at(&mut self, spot: &Spot) -> Result<Position> {
        let begun_at = self.file_begun_at(spot)?;
        let mut gtids =
            if self.server().is_mariadb { self.mariadb_gtids_at(spot)? } else { self.all_gtids()? };
        // MySQL's own set may lack what is logged but has not yet reached the engine.
        if let Some(gtids) = gtids.as_mut().filter(|_| !self.server().is_mariadb) {
            let past_format = Place { offset: spot.place.offset.max(PAST_FORMAT), ..spot.place };
            Lookup::beside(self).scan(&spot.file_start(), past_format, |_, event, gatherer, ending| {
                if event.kind == kind::PREVIOUS_GTIDS {
                    *gtids = Gtids::decode(event.body)?;
                }
                ending.and(gatherer.group.gtid.as_ref()).inspect(|gtid| gtids.add(gtid));
                Ok(())
            })?;
        }
        Ok(Position {
            server: self.server().log_name.clone(),
            spot: Some(Spot { begun_at, ..spot.clone() }),
            gtids,
        })
    }

    /// The bytes after the position, if it has a place in this log; `None` if its GTIDs must be used.
    pub(super) fn distance_from(&mut self, position: &Position, proof: Proof) -> Result<Option<u64>> {
        let Some(spot) = position.spot.as_ref().filter(|_| position.server == self.server().log_name) else {
            let cause = "this is another server, and it does not have the transactions that were applied";
            return self.check_gtids(position, cause).map(|()| None);
        };
        let files = self.log_files()?;
        if files.first().is_some_and(|oldest| oldest.stem == spot.stem && oldest.place.file > spot.place.file)
        {
            return self.check_gtids(position, &format!("{} has been purged", spot.file())).map(|()| None);
        }
        match files.iter().position(|end| end.file() == spot.file() && end.place >= spot.place) {
            Some(own) if self.is_same_file(position, spot, proof)? => {
                Ok(Some(files[own..].iter().map(|end| end.place.offset).sum::<u64>() - spot.place.offset))
            }
            _ => {
                Err(gap(format!("{spot} is not what it was, so the log was reset or this is another server")))
            }
        }
    }

    fn is_same_file(&mut self, position: &Position, spot: &Spot, proof: Proof) -> Result<bool> {
        if proof >= Proof::Age && self.file_begun_at(spot)? != spot.begun_at {
            return Ok(false);
        }
        // MariaDB's servers have no names that are sure to differ.
        let is_asked =
            proof == Proof::Content && self.server().is_mariadb && spot.place.offset <= u32::MAX.into();
        let Some(own) = position.gtids.as_ref().filter(|_| is_asked) else { return Ok(true) };
        Ok(self.mariadb_gtids_at(spot)?.is_some_and(|there| own.holds(&there)))
    }

    fn file_begun_at(&mut self, spot: &Spot) -> Result<u32> {
        let dump = Lookup::beside(self).dump(Start::At(&spot.file_start()));
        Ok(dump.map_err(|error| self.blame_rights(error))?.spot.begun_at)
    }

    fn check_gtids(&mut self, position: &Position, cause: &str) -> Result<()> {
        let own = position.gtids.as_ref().filter(|own| !own.is_empty()).ok_or_else(|| gap(cause))?;
        let is_known = match self.server().is_mariadb {
            true => self.gtids("@@global.gtid_binlog_state")?.is_some_and(|state| own.are_known_to(&state)),
            false => self.all_gtids()?.is_some_and(|all| all.holds(own)),
        };
        // The server refuses if it has purged any of the others.
        match is_known.then(|| Lookup::beside(self).dump(Start::After(own))) {
            Some(Ok(_)) => Ok(()),
            Some(Err(error)) if error.kind() != rowferry_core::ErrorKind::Data => {
                Err(self.blame_rights(error))
            }
            Some(Err(_)) if position.spot.is_none() || position.server != self.server().log_name => {
                Err(gap("transactions that come after it have been purged"))
            }
            _ => Err(gap(cause)),
        }
    }
}

/// An offset inside the event that follows the description of a MySQL file, and lists the GTIDs before it.
const PAST_FORMAT: u64 = 140;
