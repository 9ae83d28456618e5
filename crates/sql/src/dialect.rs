use rowferry_core::design::NameLimit;
use rowferry_core::{Case, Column, ColumnType, Error, LoadRequest, Result};

use crate::{Ddl, TableId};

#[derive(Clone, Copy, Debug)]
pub struct Features {
    /// The connector's name, as in [`Native::engine`](rowferry_core::Native::engine).
    pub engine: &'static str,
    pub default_case: Option<Case>,
    /// Whether a database holds several schemas, which can be created.
    pub has_schemas: bool,
    pub name_limit: NameLimit,
    /// Whether a rollback undoes DDL and TRUNCATE. If not, each of them commits.
    pub transactional_ddl: bool,
    /// Whether a primary key is better added after a load than declared with the table.
    pub adds_key_later: bool,
    /// Whether several connections can write to one table at once.
    pub parallel_writers: bool,
}

/// How one engine spells things. Tables and columns passed as `&str` are already quoted.
///
/// The provided methods give standard SQL.
pub trait Dialect: Ddl + Clone + Send + Sync {
    fn features(&self) -> Features;

    /// Whether reading a table, or only its keys, costs much less than merging rows into it, and holds up no
    /// writer that the merge would not.
    fn reads_back_cheaply(&self, _only_keys: bool) -> bool {
        false
    }

    /// Refuses a load that this engine cannot carry out safely.
    fn check_request(&self, _request: &LoadRequest<'_>) -> Result<()> {
        Ok(())
    }

    /// The type to create for each column: the same one within an engine, and otherwise the natural one that
    /// holds every value, with the native name for DDL and the limits that the catalog would then report.
    fn created_types(&self, columns: &[Column], key: &[usize]) -> Result<Vec<ColumnType>>;

    /// The type in which the bulk path wants a source's values for a sink column.
    fn delivered_type(&self, _source: &ColumnType, sink: &ColumnType) -> ColumnType {
        sink.clone()
    }

    /// True when the two columns' values differ in any way at all, NULLs and letter case included.
    fn differs(&self, left: &str, right: &str, column: &Column) -> String;

    /// Whether [moving a counter](crate::LoadFacts::sequence_updates) leaves a transaction open.
    fn moves_counters_in_transactions(&self) -> bool {
        self.features().transactional_ddl
    }

    /// Whether two staging tables can be joined quickly only by an index, though one alone needs none.
    fn joins_only_by_index(&self) -> bool {
        false
    }

    fn today(&self) -> &'static str {
        "CURRENT_DATE"
    }

    /// Whether a statement failed on a primary or unique key.
    fn is_duplicate(&self, error: &Error) -> bool;

    /// Whether a DROP TABLE failed because a foreign key refers to the table, where the catalog can hide one.
    fn is_referred_to(&self, _error: &Error) -> bool {
        false
    }

    /// Whether the server lacked room, memory or a working disk, or the user a right, so that the error says nothing
    /// about the statement. This goes by SQLSTATE.
    fn lacks_means(&self, error: &Error) -> bool {
        let state = error.code().filter(|code| code.len() == 5).unwrap_or_default();
        ["53", "57", "58", "XX", "42501", "25006"].iter().any(|start| state.starts_with(start))
    }

    /// Refreshes the planner's statistics; empty if the engine has no such statement.
    fn analyze(&self, table: &TableId) -> String;

    /// The same, for a table on which that could take longer than the load of these columns did. After an
    /// addition to its rows, the old statistics may still hold.
    fn analyze_sparingly(&self, table: &TableId, _columns: &[Column], _is_addition: bool) -> String {
        self.analyze(table)
    }

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    /// A timestamp, given with a space before its time, as a constant that no setting reads in another way.
    fn timestamp_literal(&self, text: &str) -> String {
        self.literal(text)
    }

    fn table(&self, id: &TableId) -> String {
        format!("{}.{}", self.quote(&id.schema), self.quote(&id.name))
    }

    /// Quotes the names and joins them with commas.
    fn list<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> String {
        names.into_iter().map(|name| self.quote(name)).collect::<Vec<_>>().join(", ")
    }

    /// What follows the list of a SELECT that reads no table.
    fn without_table(&self) -> &'static str {
        ""
    }

    fn begin(&self) -> &'static str {
        "START TRANSACTION"
    }

    /// Without them, a statement that the server refuses ends its transaction, so no row is skipped for that.
    fn has_savepoints(&self) -> bool {
        true
    }

    /// Declares that a column of a new table, whose final name is given unquoted, takes no NULL.
    fn not_null(&self, _table_name: &str, _column: &Column, _is_renamed_later: bool) -> String {
        "NOT NULL".to_owned()
    }

    /// What follows the column list of CREATE TABLE.
    fn table_options(&self, _columns: &[Column], _key: &[usize]) -> String {
        String::new()
    }

    /// A temporary table as statements name it.
    fn temporary_table(&self, name: &str) -> String {
        self.quote(name)
    }

    /// Whether parallel writers get along in a table that has indexes. If not, they only fill new tables.
    fn shares_indexed_tables(&self) -> bool {
        true
    }

    /// Makes an empty table with these columns of `like`, which compare as they do there, and no constraints.
    fn create_staging(&self, staging: &str, like: &str, columns: &[Column], temporary: bool) -> String {
        let columns = self.list(columns.iter().map(|column| column.name.as_str()));
        let kind = if temporary { "TEMPORARY TABLE" } else { "TABLE" };
        format!("CREATE {kind} {staging} AS SELECT {columns} FROM {like} WHERE 1 = 0")
    }

    /// Statements, safe inside a transaction, that empty a staging table which `create` made, and free its room.
    fn clear_staging(&self, staging: &str, _create: &str, _temporary: bool) -> Vec<String> {
        vec![format!("DELETE FROM {staging}")]
    }

    /// Indexes an empty staging table, for an engine that could neither join it otherwise nor index it later.
    fn index_staging(&self, _staging: &str, _key: &[&Column]) -> Option<String> {
        None
    }

    /// Statements, safe inside a transaction, that make joining the loaded staging table on `key` fast.
    fn prepare_merge(&self, _staging: &str, _key: &[&Column]) -> Vec<String> {
        Vec::new()
    }

    /// Tells the planner, for the rest of the transaction, that the tables have just been read and are cached.
    fn assume_cached(&self) -> Option<&'static str> {
        None
    }

    /// True when two values of a key column are one key to the table's primary key.
    fn same_key(&self, left: &str, right: &str, _column: &Column) -> String {
        format!("{left} = {right}")
    }

    /// Makes an INSERT or UPDATE of a table that [hides conflicts](crate::LoadFacts::hides_conflicts) fail on one.
    fn failing_on_conflict(&self, statement: String) -> String {
        statement
    }

    /// Sets columns of `table`, aliased `t`, to expressions over `staging`, aliased `s`.
    fn update_from(
        &self,
        table: &str,
        staging: &str,
        assignments: &[(String, String)],
        join: &str,
        filter: &str,
    ) -> String {
        let assignments: Vec<String> =
            assignments.iter().map(|(column, value)| format!("{column} = {value}")).collect();
        format!(
            "UPDATE {table} AS t SET {} FROM {staging} AS s WHERE {join} AND ({filter})",
            assignments.join(", ")
        )
    }

    /// One statement that inserts these columns of the rows that `table` lacks and, as
    /// [`update_from`](Self::update_from) does, updates those that meet a filter. `None` if two are no slower.
    fn merge(
        &self,
        _table: &str,
        _staging: &str,
        _join: &str,
        _update: Option<(&[(String, String)], &str)>,
        _columns: &[String],
    ) -> Option<String> {
        None
    }

    /// Deletes the rows of `table` that meet `filter` and join one of the derived table `rows`.
    fn delete_matching(&self, table: &str, rows: &str, join: &str, filter: &str) -> String {
        format!("DELETE FROM {table} WHERE EXISTS (SELECT 1 FROM {rows} WHERE {join}) AND {filter}")
    }

    /// Statements, safe inside a transaction, that put the result of a large join into a new temporary table.
    /// `None` where a merge is no faster for setting the rows that differ apart first.
    fn set_apart(&self, _table: &str, _query: &str) -> Option<Vec<String>> {
        None
    }

    /// A column's value in an expression whose text form loses nothing.
    fn legible(&self, value: &str, _column: &Column) -> String {
        value.to_owned()
    }

    /// A type for text of any length.
    fn long_text(&self) -> &'static str {
        "text"
    }

    /// Whether [`put_state`](Self::put_state) works. If not, each row is deleted and inserted.
    fn has_upsert(&self) -> bool {
        true
    }

    /// Writes rows to a state table, in place of those with the same key.
    fn put_state(&self, table: &str, rows: &str) -> String {
        format!(
            "INSERT INTO {table} VALUES {rows} ON CONFLICT (table_hash, entry) DO UPDATE SET content = excluded.content"
        )
    }

    /// The start of an INSERT that writes given values into identity columns too.
    fn insert_into(&self, table: &str, columns: &str) -> String {
        format!("INSERT INTO {table} ({columns})")
    }

    fn rename_table(&self, from: &TableId, to: &TableId) -> String {
        format!("ALTER TABLE {} RENAME TO {}", self.table(from), self.quote(&to.name))
    }

    /// Makes an empty twin of a table. Only for one that [is replaceable](crate::LoadFacts::is_replaceable).
    fn create_like(&self, twin: &TableId, like: &TableId) -> String {
        format!("CREATE TABLE {} LIKE {}", self.table(twin), self.table(like))
    }

    /// Renames `table` to `retired` and `twin` to `table` in one atomic step. Only for a replaceable table.
    fn swap_tables(&self, table: &TableId, twin: &TableId, retired: &TableId) -> String {
        let [table, twin, retired] = [table, twin, retired].map(|id| self.table(id));
        format!("RENAME TABLE {table} TO {retired}, {twin} TO {table}")
    }

    /// A statement that alters `table`, applied to its twin instead.
    fn on_twin(&self, statement: &str, table: &TableId, twin: &TableId) -> String {
        statement.replacen(&self.table(table), &self.table(twin), 1)
    }

    /// Whether the fast-load path must commit each batch.
    fn commits_in_load_mode(&self) -> bool {
        false
    }

    /// Whether a table can be made that goes away with its session. If not, a staging table is an ordinary one.
    fn has_session_tables(&self) -> bool {
        true
    }

    /// The most values that may follow IN.
    fn most_listed_values(&self) -> usize {
        20_000
    }

    /// Whether a primary key keeps a second row out. If it is only declared, a load looks for one itself.
    fn enforces_primary_keys(&self) -> bool {
        true
    }

    /// Whether a sink's connection checks foreign keys, and follows their actions.
    fn enforces_foreign_keys(&self) -> bool {
        true
    }

    /// The statements that stop and resume checking foreign keys on this connection, for an engine that checks
    /// row by row, where tables in a cycle could not be cleared or loaded in any order.
    fn suspend_foreign_keys(&self) -> Option<[&'static str; 2]> {
        None
    }

    /// The statements that put off the checks that allow it, and that run all pending ones.
    fn defer_constraints(&self) -> Option<[&'static str; 2]> {
        None
    }
}
