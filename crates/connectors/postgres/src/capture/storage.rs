//! Whether a table's rows can have changed in ways that the log does not show: by rewrites, by partitions that come
//! and go, or while they were not published.

use rowferry_core::Result;

use super::layout::{Layout, Member};
use super::table::{Verdict, needs_copy};
use crate::session::{Postgres, is_true};

/// Fails unless the publication has listed the table, unaltered, all along.
pub fn check_listings(known: &Layout, now: &Layout, publication: &str) -> Verdict<()> {
    for (oid, member) in &known.members {
        let Some(current) = now.members.get(oid) else { continue };
        let is_published = match member.listings.get(publication) {
            Some(listing) => current.listings.get(publication) == Some(listing),
            None => member.file == 0 || known.is_open(publication),
        };
        if !is_published {
            return needs_copy(format!("the publication {publication} was altered, or did not list it"));
        }
    }
    Ok(())
}

/// Takes in the new partitions, if the log has every row of theirs: they were created as such, or are empty.
pub fn adopt_partitions(
    session: &mut Postgres,
    known: &mut Layout,
    now: &Layout,
    publication: &str,
) -> Result<()> {
    let new: Vec<(&u32, &Member)> =
        now.members.iter().filter(|(oid, _)| !known.members.contains_key(oid)).collect();
    if new.is_empty() || !known.is_open(publication) || new.iter().any(|(_, member)| !is_logged(member)) {
        return Ok(());
    }
    let has_attached_branch = new.iter().any(|(_, member)| member.file == 0 && !member.now.is_born_partition);
    let attached = new.iter().filter(|(_, member)| has_attached_branch || !member.now.is_born_partition);
    let tests: Vec<String> = attached.map(|(oid, _)| format!("pg_relation_size({oid}::oid) = 0")).collect();
    if !tests.is_empty() {
        // It waits for whoever has a partition to themselves, who may be waiting for us.
        let query = format!("SET LOCAL lock_timeout = '1s'; SELECT {}", tests.join(" AND "));
        match session.row(&query) {
            Ok(row) if is_true(&row, 0) => {}
            Err(error) if error.kind() != rowferry_core::ErrorKind::Server => return Err(error),
            _ => return Ok(()),
        }
    }
    for (&oid, member) in new {
        let mut member = Member { is_unused: true, ..member.clone() };
        if member.now.is_born_partition && member.file != 0 && member.file != oid {
            // A table's first file has its id. Whatever replaced that remains to be explained.
            (member.file, member.toast) = (oid, 0);
        }
        known.members.insert(oid, member);
    }
    Ok(())
}

fn is_logged(member: &Member) -> bool {
    member.now.kind == 'p' || member.now.kind == 'r' && member.now.is_logged
}

/// Whether it has its known file, or else the one that the last truncation in the stream gave it.
pub fn has_known_file(known: &Member, current: &Member, now: &Layout) -> bool {
    let is_last_change =
        |xid| current.now.witnesses.contains(&xid) && now.columns.iter().all(|column| column.stamp != xid);
    known.file == current.file || known.truncated_by.is_some_and(is_last_change)
}

/// Takes over the catalog's members, once the stream has given everything before it.
pub fn settle(known: &mut Layout, now: &Layout, publication: &str) -> Verdict<()> {
    let what = if known.is_partitioned { "partition" } else { "table that inherits from it" };
    if now.members.keys().any(|oid| !known.members.contains_key(oid)) {
        return needs_copy(format!("it gained a {what}, whose rows the log may not have"));
    }
    // Every rewrite that changes values also changes a column's row in the catalog. VACUUM FULL and CLUSTER do not.
    let are_columns_untouched = now
        .columns
        .iter()
        .all(|column| known.column(column.number).is_some_and(|old| old.stamp == column.stamp));
    for (oid, member) in &known.members {
        let Some(current) = now.members.get(oid).filter(|current| current.link == member.link) else {
            if member.is_unused && !now.members.contains_key(oid) {
                continue;
            }
            return needs_copy(format!("a {what} was detached or dropped"));
        };
        if !is_logged(current) {
            return needs_copy(format!("{} was set UNLOGGED", current.now.name));
        }
        let is_as_logged = has_known_file(member, current, now)
            || member.toast != 0 && member.toast == current.toast
            || are_columns_untouched && member.listings.contains_key(publication);
        if !is_as_logged {
            return needs_copy("it was rewritten");
        }
    }
    let settled = |(&oid, current): (&u32, &Member)| {
        (oid, Member { is_unused: known.members[&oid].is_unused, ..current.clone() })
    };
    known.members = now.members.iter().map(settled).collect();
    Ok(())
}

/// What an added column holds in the rows that are older than it.
pub struct Fill {
    pub text: Option<String>,
    /// Any rewrite wipes the catalog's record of it, so that a NULL then proves nothing.
    pub is_proven: bool,
}

pub fn fill(known: &Layout, now: &Layout, column: &str) -> Verdict<Fill> {
    let mut fills = Vec::new();
    for (oid, member) in known.members.iter().filter(|(_, member)| member.file != 0 && !member.is_unused) {
        let Some(current) = now.members.get(oid) else { continue };
        if current.now.merged.iter().any(|merged| merged == column) {
            return needs_copy(format!(
                "it gained the column {column}, which {} had already",
                current.now.name
            ));
        }
        let text = current.now.missing.get(column).cloned();
        fills.push(Fill { is_proven: text.is_some() || has_known_file(member, current, now), text });
    }
    if fills.iter().any(|fill| fill.text != fills[0].text) {
        return needs_copy(format!(
            "it gained the column {column}, whose values differ between its partitions"
        ));
    }
    Ok(Fill {
        is_proven: fills.iter().all(|fill| fill.is_proven),
        text: fills.pop().and_then(|fill| fill.text),
    })
}
