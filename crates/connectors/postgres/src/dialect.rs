use std::sync::Arc;

use rowferry_core::convert::{Loss, Refusal};
use rowferry_core::design::NameLimit;
use rowferry_core::{Case, Column, ColumnType, Error, Kind, Result};
use rowferry_sql::{Dialect, Features, TableId};

use crate::{ENGINE, nested, types};

#[derive(Clone, Copy)]
pub struct PostgresDialect;

impl Dialect for PostgresDialect {
    fn features(&self) -> Features {
        Features {
            engine: ENGINE,
            default_case: Some(Case::Lower),
            has_schemas: true,
            name_limit: NameLimit { most: 63, counts_characters: false },
            transactional_ddl: true,
            adds_key_later: true,
            parallel_writers: true,
        }
    }

    fn reads_back_cheaply(&self, _only_keys: bool) -> bool {
        true
    }

    fn created_types(&self, columns: &[Column], _key: &[usize]) -> Result<Vec<ColumnType>> {
        let created = |column: &Column| match column.column_type.native_in(ENGINE) {
            Some(_) => column.column_type.clone(),
            None => types::for_type(&column.column_type),
        };
        Ok(columns.iter().map(created).collect())
    }

    fn delivered_type(&self, source: &ColumnType, sink: &ColumnType) -> ColumnType {
        let mut delivered = sink.clone();
        match (&source.kind, source.native_in(ENGINE), sink.native_in(ENGINE).unwrap_or_default()) {
            (Kind::Time { .. } | Kind::Duration { .. }, _, "interval") => {
                delivered.kind = Kind::Duration { precision: 6 }
            }
            (Kind::Json { normalized: true }, _, "jsonb") => delivered.limits.guard = None,
            // The server would cut each element of the array down to size, unseen.
            (_, Some(from), to @ ("real[]" | "date[]")) if from.ends_with("[]") && from != to => {
                let refusal = Refusal::unless(Loss::Round, "may have elements that are finer than fit");
                delivered.limits.guard = Some(Arc::new(move |_| Err(refusal)));
            }
            _ => {}
        }
        nested::guarding_fields(source, delivered)
    }

    /// Where equality is missing or looks past a difference (1.0 and 1.00, 0 and -0), the stored bytes decide.
    fn differs(&self, left: &str, right: &str, column: &Column) -> String {
        match column.kind() {
            Kind::Bool | Kind::Int { .. } | Kind::Decimal { .. } | Kind::Bytes { .. } | Kind::Uuid => {}
            kind if kind.has_date() => {}
            Kind::Text { .. } => return format!("{left} IS DISTINCT FROM {right} COLLATE \"C\""),
            _ => return format!("record_image_ne(ROW({left}), ROW({right}))"),
        }
        format!("{left} IS DISTINCT FROM {right}")
    }

    fn is_duplicate(&self, error: &Error) -> bool {
        error.code() == Some("23505")
    }

    /// With the usual 4 MB, the join would write both tables to disk.
    fn set_apart(&self, table: &str, query: &str) -> Option<Vec<String>> {
        let create = format!("CREATE TEMPORARY TABLE {table} ON COMMIT DROP AS {query}");
        let settings = ["SET LOCAL work_mem = '128MB'", "SET LOCAL jit = off"];
        Some(settings.map(str::to_owned).into_iter().chain([create]).collect())
    }

    fn analyze(&self, table: &TableId) -> String {
        format!("ANALYZE {}", self.table(table))
    }

    /// Works in stages, as `vacuumdb --analyze-in-stages` does: a small sample now, and the full one by
    /// autovacuum, whose count of changes an ANALYZE of named columns does not reset. Where autovacuum may not
    /// come, the full one is taken now. An addition counts from a tenth of the rows, as it does for the server.
    fn analyze_sparingly(&self, table: &TableId, columns: &[Column], is_addition: bool) -> String {
        // Each step of the target samples 300 rows, and the time goes with rows times columns.
        let target = (400 / columns.len().max(1)).clamp(1, 10);
        let (full, names) =
            (self.analyze(table), self.list(columns.iter().map(|column| column.name.as_str())));
        let block = format!(
            "DECLARE t pg_class; usual text := current_setting('default_statistics_target'); BEGIN \
             SELECT * INTO t FROM pg_class WHERE oid = {}; \
             IF {is_addition} AND t.relkind = 'r' AND t.reltuples / 10 > pg_stat_get_mod_since_analyze(t.oid) \
             + pg_stat_get_xact_tuples_inserted(t.oid) + pg_stat_get_xact_tuples_updated(t.oid) THEN RETURN; END IF; \
             IF t.relkind <> 'r' OR t.relhassubclass OR t.reloptions::text LIKE '%autovacuum%' \
             OR NOT (current_setting('autovacuum')::bool AND current_setting('track_counts')::bool) \
             THEN {full}; RETURN; END IF; \
             SET LOCAL default_statistics_target = {target}; {full} ({names}); \
             PERFORM set_config('default_statistics_target', usual, true); END",
            crate::catalog::regclass(table),
        );
        format!("DO {}", self.literal(&block))
    }

    fn begin(&self) -> &'static str {
        "BEGIN ISOLATION LEVEL READ COMMITTED"
    }

    /// From version 18 the constraint keeps a name, which must not be that of a table still being loaded.
    fn not_null(&self, table_name: &str, column: &Column, is_renamed_later: bool) -> String {
        let name = format!("{table_name}_{}_not_null", column.name);
        if is_renamed_later && name.len() <= self.features().name_limit.most {
            format!("CONSTRAINT {} NOT NULL", self.quote(&name))
        } else {
            "NOT NULL".to_owned()
        }
    }

    fn clear_staging(&self, staging: &str, _: &str, _: bool) -> Vec<String> {
        vec![format!("TRUNCATE TABLE {staging}")]
    }

    fn prepare_merge(&self, staging: &str, key: &[&Column]) -> Vec<String> {
        vec![format!("ANALYZE {staging} ({})", self.list(key.iter().map(|column| column.name.as_str())))]
    }

    /// By default it would scan a whole table twice rather than look up a hundredth of its rows.
    fn assume_cached(&self) -> Option<&'static str> {
        Some("SET LOCAL random_page_cost = 1.1")
    }

    fn defer_constraints(&self) -> Option<[&'static str; 2]> {
        Some(["SET CONSTRAINTS ALL DEFERRED", "SET CONSTRAINTS ALL IMMEDIATE"])
    }

    fn insert_into(&self, table: &str, columns: &str) -> String {
        format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE")
    }
}
