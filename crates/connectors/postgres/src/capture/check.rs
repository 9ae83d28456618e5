//! What must hold before anything is made at the source, and the statements that make it hold.

use rowferry_core::change::Followed;
use rowferry_core::{Error, Result};

use super::layout::{FIRST_WITH_GENERATED, Layout, Member};
use super::{publication, slot};
use crate::session::{Postgres, is_true, number, text};

const MOST_SHOWN: usize = 20;

/// Each is what is wrong, and the way out.
#[derive(Default)]
pub struct Faults(Vec<(String, String)>);

impl Faults {
    fn add(&mut self, fault: impl Into<String>, remedy: impl Into<String>) {
        self.0.push((fault.into(), remedy.into()));
    }

    pub fn into_result(self) -> Result<()> {
        match &self.0[..] {
            [] => Ok(()),
            [(fault, remedy)] => Err(Error::usage(fault).with_hint(remedy)),
            all => {
                let shown = all.iter().take(MOST_SHOWN);
                let lines: String = shown.map(|(fault, remedy)| format!("\n- {fault}\n  {remedy}")).collect();
                let more = if all.len() > MOST_SHOWN { "\n- and so on" } else { "" };
                Err(Error::usage(format!(
                    "changes cannot be followed, for {} reasons:{lines}{more}",
                    all.len()
                )))
            }
        }
    }
}

/// Returns the user's quoted name, and notes.
pub fn server(session: &mut Postgres, name: &str, faults: &mut Faults) -> Result<(String, Vec<String>)> {
    let row = session.row(
        "SELECT pg_is_in_recovery(), quote_ident(current_user), current_setting('wal_level'), \
                (SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = current_user) OR EXISTS ( \
                    SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER')), \
                has_database_privilege(current_database(), 'CREATE'), quote_ident(current_database()), \
                current_setting('max_replication_slots'), (SELECT count(*) FROM pg_replication_slots), \
                current_setting('max_wal_senders'), (SELECT count(*) FROM pg_stat_replication), \
                current_setting('synchronous_standby_names') LIKE '%*%', \
                (SELECT setting FROM pg_settings WHERE name = 'max_slot_wal_keep_size')",
    )?;
    if is_true(&row, 0) {
        return Err(Error::usage("the server is a standby, on which no publication can be made")
            .with_hint("name the primary as the source"));
    }
    let (user, slot) = (text(&row, 1), slot::find(session, name)?);
    if text(&row, 2) != "logical" {
        faults.add(
            format!("wal_level is {}, and must be logical", text(&row, 2)),
            "run ALTER SYSTEM SET wal_level = logical; and restart the server. On Amazon RDS and Aurora set \
             rds.logical_replication = 1, on Google Cloud SQL cloudsql.logical_decoding = on, and on Azure \
             wal_level = logical",
        );
    }
    if !is_true(&row, 3) {
        faults.add(
            format!("the user {user} may not replicate"),
            format!("run ALTER ROLE {user} REPLICATION; or, on Amazon RDS and Aurora, GRANT rds_replication TO {user};"),
        );
    }
    if !is_true(&row, 4) && !publication::exists(session, name)? {
        let remedy = format!("run GRANT CREATE ON DATABASE {} TO {user};", text(&row, 5));
        faults.add(format!("the user {user} may not create a publication"), remedy);
    }
    if slot.as_ref().is_some_and(|slot| slot.is_foreign) {
        let fault = format!("the replication slot {name} belongs to another database or program");
        faults.add(fault, "give this pipeline another --name");
    }
    let needs_sender = slot.as_ref().is_none_or(|slot| slot.process.is_none());
    for (setting, cell, is_needed) in
        [("max_replication_slots", 6, slot.is_none()), ("max_wal_senders", 8, needs_sender)]
    {
        let (most, used): (u32, u32) = (number(&row, cell), number(&row, cell + 1));
        if is_needed && used >= most {
            faults.add(
                format!("{setting} is {most}, and {used} are in use"),
                format!(
                    "free one, or run ALTER SYSTEM SET {setting} = {}; and restart the server. On a managed \
                     service, raise the parameter of that name",
                    used + 5
                ),
            );
        }
    }
    let mut notes = Vec::new();
    if is_true(&row, 10) {
        notes.push(
            "synchronous_standby_names has *, so the source may take this pipeline for a standby, and have \
             its commits wait for the sink; name the standbys instead"
                .to_owned(),
        );
    }
    if slot.is_none() && matches!(text(&row, 11), "" | "-1") {
        notes.push(format!(
            "while the pipeline is stopped, the replication slot {name} keeps the source's log without limit, \
             until rowferry reset releases it"
        ));
    }
    Ok((user.to_owned(), notes))
}

pub fn table(
    version: u32,
    (name, user): (&str, &str),
    followed: &Followed,
    layout: &Layout,
    faults: &mut Faults,
) {
    let listed = publication::listed(version, [layout]);
    for (oid, member) in &layout.members {
        let table = &member.now.name;
        let leave_out = format!("leave {} out with --exclude", followed.table);
        match member.now.kind {
            'v' | 'm' => faults.add(format!("{table} is a view, whose changes are not logged"), leave_out),
            'f' => faults.add(format!("{table} is a foreign table, whose changes are not logged"), leave_out),
            'r' if !member.now.is_logged => faults.add(
                format!("{table} is unlogged"),
                format!("run ALTER TABLE {table} SET LOGGED; or {leave_out}"),
            ),
            'r' => identity(version, followed, layout, member, faults),
            _ => {}
        }
        let is_to_be_listed =
            followed.bookmark.is_none() && listed.contains_key(oid) && !member.listings.contains_key(name);
        if is_to_be_listed && !member.now.is_owned && matches!(member.now.kind, 'r' | 'p') {
            faults.add(
                format!("only the owner of {table} may publish it"),
                format!("grant the owner's role to {user}, or run ALTER TABLE {table} OWNER TO {user};"),
            );
        }
    }
}

fn identity(version: u32, followed: &Followed, layout: &Layout, member: &Member, faults: &mut Faults) {
    let (table, identity) = (&member.now.name, &member.now.identity);
    let full = format!("run ALTER TABLE {table} REPLICA IDENTITY FULL;");
    let is_outside = |name: &&String| !identity.contains(name);
    let unlogged =
        layout.columns.iter().find(|column| !column.is_logged).filter(|_| version >= FIRST_WITH_GENERATED);
    if member.now.logs_whole_rows {
        if let Some(column) = unlogged {
            faults.add(
                format!(
                    "the replica identity of {table} takes in the virtual column {}, so publishing it would make \
                     its updates and deletes fail",
                    column.name
                ),
                format!("give it a primary key, and run ALTER TABLE {table} REPLICA IDENTITY DEFAULT;"),
            );
        }
    } else if identity.is_empty() {
        let is_enough = !layout.key.is_empty() && !followed.needs_whole_rows && followed.needs_old.is_empty();
        let remedy = match member.now.spare_index.as_ref().filter(|_| is_enough) {
            Some(index) => format!("run ALTER TABLE {table} REPLICA IDENTITY USING INDEX {index};"),
            None => full,
        };
        faults.add(
            format!(
                "{table} has no replica identity, so publishing it would make its updates and deletes fail"
            ),
            remedy,
        );
    } else if layout.key.is_empty() || layout.key_names().any(|name| is_outside(&name)) {
        faults.add(
            format!("the replica identity of {table} does not tell the rows of {} apart", followed.table),
            full,
        );
    } else if let Some(column) = followed.needs_old.iter().find(is_outside) {
        faults.add(format!("the old value of {column} is needed, and {table} does not log it"), full);
    } else if followed.needs_whole_rows
        && member.toast != 0
        && let Some(column) =
            layout.columns.iter().find(|column| column.is_toastable && is_outside(&&column.name))
    {
        faults.add(
            format!(
                "whole rows are needed, and {table} does not log a large value of {} when an update leaves it as it is",
                column.name
            ),
            full,
        );
    }
}
