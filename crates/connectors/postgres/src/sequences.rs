//! Moves the sink's sequences past the loaded keys, with whatever right the user has over them.

use rowferry_core::Result;
use rowferry_sql::{Dialect, GuardedCounter, LoadFacts, Row, TableId};

use crate::catalog::literal;
use crate::dialect::PostgresDialect;
use crate::session::{Postgres, is_true, text};

/// About the tables `$1`. A sequence in a schema that the user may not look into goes by its oid.
pub const SEQUENCES: &str = "\
    SELECT attrelid, attname, seqrelid::regclass, seqincrement, seqstart, has_column_privilege(attrelid, attnum, 'SELECT'), \
           has_sequence_privilege(seqrelid, 'SELECT') AND is_reached, has_sequence_privilege(seqrelid, 'UPDATE'), \
           has_sequence_privilege(seqrelid, 'USAGE'), quote_ident(current_user), \
           CASE WHEN is_reached THEN seqrelid::regclass::text ELSE seqrelid::text END \
    FROM (SELECT refobjid, adrelid, adnum FROM pg_attrdef JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = oid \
          WHERE adrelid = ANY ($1) AND refclassid = 'pg_class'::regclass \
          UNION SELECT objid, refobjid, refobjsubid FROM pg_depend \
          WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY ($1) AND deptype = 'i') AS used(sequence, owner, number) \
    JOIN pg_sequence ON seqrelid = sequence JOIN pg_attribute ON attrelid = owner AND attnum = number \
    JOIN pg_class s ON s.oid = seqrelid CROSS JOIN has_schema_privilege(s.relnamespace, 'USAGE') AS is_reached \
    JOIN pg_type t ON t.oid = atttypid WHERE typcategory = 'N'";

/// With only USAGE, a sequence moves by one number at a time. This many take some seconds.
const MOST_DRAWS: u32 = 10_000_000;

impl Postgres {
    /// Takes in a row of [`SEQUENCES`]. Sequences only ever move forward, since another table may draw on the same one.
    pub fn add_sequence(&mut self, id: &TableId, row: &Row, facts: &mut LoadFacts) -> Result<()> {
        let (table, column) = (PostgresDialect.table(id), PostgresDialect.quote(text(row, 1)));
        let [sequence, step, start, user] = [2, 3, 4, 9].map(|position| text(row, position));
        let [reads_keys, may_read, may_set, may_draw] = [5, 6, 7, 8].map(|position| is_true(row, position));
        let (name, (extreme, beyond)) =
            (literal(text(row, 10)), if step.starts_with('-') { ("min", "<") } else { ("max", ">") });
        // The run may widen the sequence before these statements run.
        let [least, most] = ["seqmin", "seqmax"]
            .map(|bound| format!("(SELECT {bound} FROM pg_sequence WHERE seqrelid = {name}::regclass)"));
        let furthest = format!(
            "SELECT {extreme}({column}) AS used FROM {table} WHERE {column} BETWEEN {least} AND {most}"
        );
        if reads_keys && may_read && may_set {
            facts.sequence_updates.push(format!(
                "SELECT setval({name}, used::int8) FROM {sequence}, ({furthest}) AS t WHERE used {beyond}= last_value"
            ));
            return Ok(());
        }
        let next = match (may_read, may_draw) {
            (true, _) => {
                format!("(SELECT last_value::numeric + is_called::int * ({step})::int8 FROM {sequence})")
            }
            (_, true) => format!("coalesce(pg_sequence_last_value({name})::numeric + ({step}), {start})"),
            _ => start.to_owned(),
        };
        if reads_keys && may_draw {
            facts.sequence_updates.push(format!(
                "WITH t AS ({furthest}) SELECT 1 FROM (SELECT generate_series(0, {MOST_DRAWS})) AS draws \
                 WHERE (SELECT (used::numeric - {next}) / ({step}) FROM t) BETWEEN 0 AND {MOST_DRAWS} \
                 AND nextval({name})::numeric + ({step}) {beyond} (TABLE t) LIMIT 1"
            ));
        }
        let is_unseen = reads_keys && !may_read && !may_draw;
        let old_key = if is_unseen { self.row(&furthest)?.pop().flatten() } else { None };
        let grant = match reads_keys {
            true => format!("GRANT SELECT, UPDATE ON SEQUENCE {sequence} TO {user}"),
            false => format!(
                "GRANT SELECT ON {table} TO {user}; GRANT SELECT, UPDATE ON SEQUENCE {sequence} TO {user}"
            ),
        };
        facts.guarded_counters.push(GuardedCounter {
            column: text(row, 1).to_owned(),
            grant,
            overrun: reads_keys
                .then(|| format!("SELECT used FROM ({furthest}) AS t WHERE used {beyond}= {next}")),
            unless_old: old_key.map(|key| format!(" AND used {beyond} {key}")),
        });
        Ok(())
    }
}
