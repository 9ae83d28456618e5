use std::process::Command;

use super::{Client, split_escaped};
use crate::{Family, Rows, Store};

pub struct Psql;

const SCHEMA: &str = "
WITH relations AS (
  SELECT c.*, c.oid::regclass AS name FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE nspname !~ '^pg_|^information_schema$')
SELECT concat_ws(' ', name, relkind, relpersistence, relreplident, reloptions, relacl, relowner::regrole,
                 obj_description(oid, 'pg_class')) FROM relations
UNION ALL
SELECT concat_ws(' ', name, attname, format_type(atttypid, atttypmod), attnotnull, attidentity,
                 pg_get_expr(adbin, adrelid), col_description(attrelid, attnum))
FROM relations r JOIN pg_attribute ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped
LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
UNION ALL
SELECT concat_ws(' ', pg_get_indexdef(indexrelid), indisvalid, indisclustered, indisreplident)
FROM relations r JOIN pg_index ON indrelid = r.oid
UNION ALL
SELECT concat_ws(' ', name, conname, pg_get_constraintdef(c.oid), obj_description(c.oid, 'pg_constraint'))
FROM relations r JOIN pg_constraint c ON conrelid = r.oid
UNION ALL
SELECT concat_ws(' ', pg_get_triggerdef(t.oid), tgenabled)
FROM relations r JOIN pg_trigger t ON tgrelid = r.oid AND NOT tgisinternal";

impl Client for Psql {
    fn command(&self, store: &Store) -> Command {
        let address = store.address();
        let mut command = store.client_program();
        command
            .args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--host", &store.socket()])
            .args(["--port", &address.port.to_string(), "--username", &address.user, &address.database])
            .env("PGPASSWORD", &address.password)
            .env("PGCLIENTENCODING", "UTF8")
            .env("PGAPPNAME", "judge")
            .env(
                "PGOPTIONS",
                "-c timezone=UTC -c datestyle=ISO,YMD -c intervalstyle=postgres -c extra_float_digits=3 \
                 -c bytea_output=hex -c statement_timeout=0 -c standard_conforming_strings=on",
            );
        command
    }

    fn query(&self, store: &Store, sql: &str) -> Vec<Vec<String>> {
        split_escaped(&store.sql(&format!("COPY ({sql}) TO STDOUT")), "\\N")
    }

    fn read(&self, store: &Store, table: &str) -> Rows {
        let table = Family::Postgres.quote(table);
        let columns = store.list(&format!(
            "SELECT attname FROM pg_attribute WHERE attrelid = {}::regclass AND attnum > 0 AND NOT attisdropped \
             ORDER BY attnum",
            Family::Postgres.quote_text(&table)
        ));
        Rows { columns, cells: self.query(store, &format!("TABLE {table}")) }
    }

    fn tables_query(&self) -> &'static str {
        "SELECT tablename FROM pg_tables WHERE schemaname !~ '^pg_|^information_schema$'"
    }

    fn key_query(&self, table: &str) -> String {
        format!(
            "SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey) \
             WHERE indisprimary AND indrelid = quote_ident({table})::regclass ORDER BY array_position(indkey, attnum)"
        )
    }

    fn schema(&self, store: &Store) -> Vec<String> {
        store.list(SCHEMA)
    }
}
