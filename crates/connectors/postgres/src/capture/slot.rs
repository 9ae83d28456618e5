//! The replication slot, which keeps the log, and whether it can still serve a position.

use std::time::Duration;

use rowferry_core::{Error, ErrorKind, Result, short_hash};
use rowferry_sql::{Catalog, Session};

use super::position::{Lsn, Origin, Position};
use crate::catalog::literal;
use crate::session::{Postgres, is_true, number, text};

pub struct Slot {
    /// Nothing before this can be read any more.
    pub confirmed: Lsn,
    /// The server keeps the log from here, and starts here whenever it decodes.
    pub restart: Lsn,
    pub process: Option<i32>,
    /// Whether the server has given up its log.
    is_lost: bool,
    /// Whether it is of another database or for another decoder.
    pub is_foreign: bool,
}

pub fn find(session: &mut Postgres, name: &str) -> Result<Option<Slot>> {
    let row = session.query(&format!(
        "SELECT confirmed_flush_lsn, restart_lsn, active_pid, \
                restart_lsn IS NULL OR to_json(s) ->> 'wal_status' = 'lost', \
                (database, plugin) IS DISTINCT FROM (current_database(), 'pgoutput') \
         FROM pg_replication_slots s WHERE slot_name = {}",
        literal(name)
    ))?;
    Ok(row.first().map(|row| Slot {
        confirmed: Lsn::parse(text(row, 0)).unwrap_or_default(),
        restart: Lsn::parse(text(row, 1)).unwrap_or_default(),
        process: text(row, 2).parse().ok(),
        is_lost: is_true(row, 3),
        is_foreign: is_true(row, 4),
    }))
}

/// The end of the log that can be decoded now.
pub fn flushed(session: &mut Postgres, name: &str) -> Result<Position> {
    let row = session.row(&format!(
        "SELECT pg_current_wal_flush_lsn(), ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int8, \
                (SELECT oid FROM pg_publication WHERE pubname = {})",
        literal(name)
    ))?;
    let database = short_hash([&*session.identity()?]);
    let origin = Origin { database, timeline: number(&row, 1), publication: number(&row, 2) };
    Ok(Position { lsn: Lsn::in_row(&row, 0)?, origin })
}

/// An address after every commit so far. Only flushed log is decoded, and it may take a commit to have it flushed.
pub fn head(session: &mut Postgres) -> Result<Lsn> {
    let row = session.row(
        "SELECT head, CASE WHEN pg_current_wal_flush_lsn() < head THEN txid_current() END \
         FROM pg_current_wal_insert_lsn() head",
    )?;
    Lsn::in_row(&row, 0)
}

/// The slot and the end of the log, if every change after the position can be read.
pub fn serving(session: &mut Postgres, name: &str, position: &Position) -> Result<(Slot, Lsn)> {
    let (slot, now) = (find(session, name)?, flushed(session, name)?);
    let (was, is) = (&position.origin, &now.origin);
    let gap = match slot.filter(|slot| !slot.is_foreign) {
        _ if was.database != is.database => "this is another server or database".to_owned(),
        _ if was.timeline != is.timeline => format!(
            "the server has gone from timeline {} to {}, by a failover or a restore",
            was.timeline, is.timeline
        ),
        None => format!("the replication slot {name} is gone"),
        Some(slot) if slot.is_lost => format!(
            "the server has invalidated the replication slot {name}, most likely for max_slot_wal_keep_size"
        ),
        Some(slot) if slot.confirmed > position.lsn => {
            format!(
                "the replication slot {name} has been advanced or made anew, and stands at {}",
                slot.confirmed
            )
        }
        _ if was.publication != is.publication => format!("the publication {name} has been dropped"),
        _ if now.lsn < position.lsn => format!("the server's log ends at {}, as after a restore", now.lsn),
        Some(slot) => return Ok((slot, now.lsn)),
    };
    Err(Error::data(format!("the changes after {} cannot be read: {gap}", position.lsn))
        .with_hint("run rowferry reset and start again; sync then needs --mode complete or mirror"))
}

/// Waits for every transaction that is open now.
pub fn create(session: &mut Postgres, name: &str) -> Result<Lsn> {
    let oldest = session.query(
        "SELECT pid, date_trunc('second', now() - xact_start) FROM pg_stat_activity \
         WHERE backend_xid IS NOT NULL AND xact_start < now() - interval '5 s' ORDER BY xact_start LIMIT 1",
    )?;
    if let Some(row) = oldest.first() {
        let (process, age) = (text(row, 0), text(row, 1));
        tracing::warn!(
            "the replication slot must wait for process {process}, whose transaction is {age} old"
        );
    }
    let row = session.row(&format!(
        "SET LOCAL lock_timeout = 0; SELECT lsn FROM pg_create_logical_replication_slot({}, 'pgoutput')",
        literal(name)
    ))?;
    Lsn::in_row(&row, 0)
}

/// A statement that lets go of the log before the address.
pub fn advance(name: &str, lsn: Lsn) -> String {
    format!(
        "SELECT pg_replication_slot_advance(slot_name, '{lsn}') FROM pg_replication_slots \
         WHERE slot_name = {} AND confirmed_flush_lsn < '{lsn}'",
        literal(name)
    )
}

/// The slot, once nothing uses it. The process of a run that has just ended takes a moment to notice.
pub fn wait_until_free(session: &mut Postgres, name: &str) -> Result<Option<Slot>> {
    let mut pause = Duration::from_millis(1);
    loop {
        match find(session, name)?.filter(|slot| !slot.is_foreign) {
            Some(Slot { process: Some(process), .. }) if pause > Duration::from_secs(2) => {
                let message = format!("the replication slot {name} is in use by process {process}");
                return Err(Error::new(ErrorKind::Connection, message).with_hint(format!(
                    "stop the run that reads it; if there is none, run SELECT pg_terminate_backend({process})"
                )));
            }
            Some(Slot { process: Some(_), .. }) => session.cancel.sleep(pause)?,
            slot => return Ok(slot),
        }
        pause *= 2;
    }
}

/// Returns whether there was one.
pub fn remove(session: &mut Postgres, name: &str) -> Result<bool> {
    let exists = wait_until_free(session, name)?.is_some();
    if exists {
        session.execute(&format!("SELECT pg_drop_replication_slot({})", literal(name)))?;
    }
    Ok(exists)
}
