//! The publication, which says whose changes are decoded.
//!
//! It has no row filter and no column list, since either can make the source's own updates fail. Changes come
//! under each partition's own name, since otherwise the truncation of one would not be published.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rowferry_core::Result;
use rowferry_sql::{Dialect, Session};

use super::layout::{FIRST_WITH_GENERATED, Layout};
use crate::catalog::literal;
use crate::dialect::PostgresDialect;
use crate::session::{Postgres, is_true, number, text};

const FIRST_WITH_PARTITIONED: u32 = 13;
pub const LOCK_NOT_AVAILABLE: &str = "55P03";
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The tables to list for these, quoted, by id. Being listed keeps a partition from being set UNLOGGED. A partitioned
/// table brings its future partitions along, which is safe only if they inherit a replica identity.
pub fn listed<'a>(version: u32, layouts: impl IntoIterator<Item = &'a Layout>) -> BTreeMap<u32, &'a str> {
    let of_layout = |layout: &'a Layout| {
        let members = layout.members.iter().filter(move |&(&oid, member)| {
            member.file != 0
                || oid == layout.oid && version >= FIRST_WITH_PARTITIONED && member.now.has_primary_key
        });
        members.map(|(&oid, member)| (oid, member.now.name.as_str()))
    };
    layouts.into_iter().flat_map(of_layout).collect()
}

fn options(version: u32) -> String {
    let by_leaf = if version >= FIRST_WITH_PARTITIONED { ", publish_via_partition_root = false" } else { "" };
    let generated = if version >= FIRST_WITH_GENERATED { ", publish_generated_columns = stored" } else { "" };
    format!("(publish = 'insert, update, delete, truncate'{by_leaf}{generated})")
}

pub fn creation(version: u32, name: &str, tables: &BTreeMap<u32, &str>) -> String {
    let tables: Vec<String> = tables.values().map(|table| format!("ONLY {table}")).collect();
    let tables = if tables.is_empty() { String::new() } else { format!(" FOR TABLE {}", tables.join(", ")) };
    format!("CREATE PUBLICATION {}{tables} WITH {}", PostgresDialect.quote(name), options(version))
}

pub fn exists(session: &mut Postgres, name: &str) -> Result<bool> {
    Ok(!session.query(&format!("SELECT FROM pg_publication WHERE pubname = {}", literal(name)))?.is_empty())
}

/// Returns whether there was one.
pub fn remove(session: &mut Postgres, name: &str) -> Result<bool> {
    let exists = exists(session, name)?;
    if exists {
        session.execute(&format!("DROP PUBLICATION {}", PostgresDialect.quote(name)))?;
    }
    Ok(exists)
}

/// Has it list no more than the `kept` tables, and list the `fresh` ones, which are about to be copied, as it must.
/// Whatever else has been done to it is left for the stream to notice.
pub fn adjust(
    session: &mut Postgres,
    name: &str,
    kept: &BTreeSet<u32>,
    fresh: &BTreeMap<u32, &str>,
) -> Result<()> {
    let alter = format!("ALTER PUBLICATION {}", PostgresDialect.quote(name));
    let [is_altered, listings] = session.results(&format!(
        "SELECT NOT (pubinsert AND pubupdate AND pubdelete AND pubtruncate) \
                OR to_json(p) ->> 'pubviaroot' = 'true' OR to_json(p) ->> 'pubgencols' <> 's' \
         FROM pg_publication p WHERE pubname = {0}; \
         SELECT prrelid, prrelid::regclass, coalesce(to_json(r) ->> 'prqual', to_json(r) ->> 'prattrs') IS NOT NULL \
         FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid WHERE pubname = {0}",
        literal(name)
    ))?;
    if !fresh.is_empty() && is_true(&is_altered.concat(), 0) {
        session.execute(&format!("{alter} SET {}", options(session.connection.major_version)))?;
    }
    let mut present = BTreeSet::new();
    for listing in &listings {
        let oid: u32 = number(listing, 0);
        if !kept.contains(&oid) || fresh.contains_key(&oid) && is_true(listing, 2) {
            session.execute(&format!("{alter} DROP TABLE ONLY {}", text(listing, 1)))?;
        } else {
            present.insert(oid);
        }
    }
    let mut absent = fresh.iter().filter(|(oid, _)| !present.contains(oid));
    absent.try_for_each(|(_, table)| add(session, &alter, table))
}

/// Adds the table at a moment when nobody writes to it. A transaction that spans that moment would be decoded in
/// part, and before the fixes of May 2025 it could hide the table's later changes too. Writers never queue for long.
fn add(session: &mut Postgres, alter: &str, table: &str) -> Result<()> {
    let statements = format!(
        "{alter} ADD TABLE ONLY {table}; SET LOCAL lock_timeout = '200ms'; LOCK ONLY {table} IN SHARE MODE"
    );
    wait_for(session, &format!("a moment when no transaction writes to {table}"), |session| {
        match session.execute(&statements) {
            Err(error) if error.code() == Some(LOCK_NOT_AVAILABLE) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    })
}

/// Waits until no transaction that has written to the tables can be in the log as committed, and yet be invisible,
/// as it is while it waits for a synchronous standby. Its locks outlast that. One that is idle has not committed.
pub fn wait_for_commits(session: &mut Postgres, tables: &BTreeMap<u32, &str>) -> Result<()> {
    if tables.is_empty() {
        return Ok(());
    }
    let ids: Vec<String> = tables.keys().map(u32::to_string).collect();
    let query = format!(
        "SELECT DISTINCT virtualtransaction FROM pg_locks l \
         WHERE locktype = 'relation' AND granted AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock') \
           AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND relation IN ({}) \
           AND NOT EXISTS (SELECT FROM pg_stat_activity a WHERE a.pid = l.pid AND state LIKE 'idle%')",
        ids.join(", ")
    );
    let mut writers = session.query(&query)?;
    wait_for(session, "the transactions that are writing to the tables", |session| {
        if !writers.is_empty() {
            let still = session.query(&query)?;
            writers.retain(|writer| still.contains(writer));
        }
        Ok(writers.is_empty())
    })
}

/// Asks less and less often, and says so once if it takes long.
pub fn wait_for(
    session: &mut Postgres,
    what: &str,
    mut has_come: impl FnMut(&mut Postgres) -> Result<bool>,
) -> Result<()> {
    let mut pause = Duration::from_millis(1);
    while !has_come(session)? {
        session.cancel.sleep(pause)?;
        if pause < LONGEST_PAUSE && pause * 2 >= LONGEST_PAUSE {
            tracing::warn!("waiting for {what}");
        }
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    Ok(())
}
