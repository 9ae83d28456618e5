//! Describing queries and streaming their rows.

use rowferry_core::change::Capture;
use rowferry_core::{Collector, Column, ColumnType, Error, ReadOptions, Result, Value};
use rowferry_sql::{Dialect, Extract, OpenTransactions, ResultColumn, Row, Session, Table, TableId, tokens};

use crate::capture::Binlog;
use crate::decode::RowDecoder;
use crate::protocol::{Definition, number, text};
use crate::session::MySql;
use crate::types::{self, Charset, Declared};

/// Warnings that the server cut a value, put NULL or `?` in its place, or left rows out.
const LOSSY_WARNINGS: [u16; 6] = [1260, 1300, 1301, 1931, 1977, 3854];
const GUESSED_ROW_BYTES: u64 = 128;

impl Extract for MySql {
    fn lock_out_writers(&mut self, tables: &[TableId]) -> Result<Self> {
        self.open_lock_holder(tables)
    }

    fn begin_snapshot(&mut self, tables: &[TableId], _: bool, options: &ReadOptions) -> Result<()> {
        self.begin(tables, options)
    }

    fn open_transactions(&mut self) -> Result<Option<OpenTransactions>> {
        self.writing_transactions()
    }

    fn hides_columns(&self, table: &TableId) -> bool {
        self.reading.partly_hidden.contains(table)
    }

    fn describe(&mut self, query: &str, table: Option<&Table>) -> Result<Vec<ResultColumn>> {
        self.reading.has_subquery |= tokens(query, crate::LEXIS)
            .is_none_or(|words| words.iter().skip(1).any(|(word, _)| word.is("SELECT") || word.is("TABLE")));
        let origin = |result: &Definition| {
            let [database, name, column] = &result.origin;
            let table = table.filter(|table| table.id.schema == *database && table.id.name == *name)?;
            table.columns.iter().position(|own| own.name == *column)
        };
        let mut results = self.result_columns(query)?;
        let mut collations = Vec::new();
        if results.iter().any(|result| origin(result).is_none() && !result.is_binary()) {
            (results, collations) = self.with_own_collations(query)?;
        }
        let describe = |result: &Definition| {
            let origin = origin(result);
            let column_type = match table.zip(origin) {
                Some((table, position)) => table.columns[position].column_type.clone(),
                None => {
                    let collation = collations.iter().find(|row| number(row, 0) == Some(result.collation));
                    let collation = collation.map(|row| (text(row, 1), number(row, 2).unwrap_or(1)));
                    types::column_type(&types::result_declaration(result, collation)?, self.server())
                }
            };
            Ok(ResultColumn { column: Column::new(&result.name, column_type), origin })
        };
        results.iter().map(describe).collect()
    }

    fn assume_charset(&mut self, types: Vec<&mut ColumnType>, charset: rowferry_core::Charset) -> Result<()> {
        let mislabelled: Vec<_> = types.into_iter().filter(|own| types::is_latin1(own)).collect();
        if mislabelled.is_empty() {
            return Err(Error::usage(
                "--source-charset is for mislabelled latin1 columns, and none is copied",
            )
            .with_hint("leave it out: the server converts other text itself"));
        }
        mislabelled.into_iter().for_each(|column_type| types::relabel(column_type, charset));
        Ok(())
    }

    fn estimate(&mut self, query: &str) -> Result<Option<(u64, u64)>> {
        let row_bytes = self.only_layout().and_then(|layout| layout.row_bytes).unwrap_or(GUESSED_ROW_BYTES);
        Ok(self.explained_rows(query)?.map(|row_count| (row_count, row_count.saturating_mul(row_bytes))))
    }

    fn connect_ahead(&mut self, count: usize) {
        self.spares.keep(count + usize::from(count > 0 && self.expects_to_lock()));
    }

    fn share_snapshot(&mut self, tables: &[&Table], most: usize) -> Result<Vec<Self>> {
        self.more_readers(tables, most)
    }

    fn holds_still(&self, table: &Table) -> bool {
        self.is_still(table)
    }

    fn has_addresses(&mut self, _: &Table) -> Result<bool> {
        Ok(false)
    }

    fn partitions(&mut self, table: &Table, count: usize) -> Result<Vec<String>> {
        if self.server().is_oceanbase { self.partition_clauses(&table.id, count) } else { Ok(Vec::new()) }
    }

    fn index_hint(&mut self, table: &Table, _: bool) -> Result<Option<String>> {
        Ok(self.force_index(table))
    }

    fn is_in_key_order(&mut self, table: &Table) -> Result<bool> {
        Ok(self.is_ordered_by(table, table.slicing_key().first()))
    }

    fn slice_conditions(&mut self, table: &Table, count: usize) -> Result<Vec<String>> {
        self.ranges(table, count)
    }

    fn read(&mut self, query: &str, columns: &[Column], out: &mut Collector<'_>) -> Result<()> {
        let query = &*self.at_shared_version(query)?;
        let at_once = self.server().is_mariadb_from([10, 2, 0]) && self.server().takes_commands_ahead;
        let decoder = self.interruptibly(|Self { connection, .. }| {
            let (statement, sent) = connection.prepare_and_execute(query, at_once)?;
            let is_doubtful = |column: &Column| doubtful_charset(column).is_some();
            let mut decoder = RowDecoder::new(&sent, columns, is_doubtful)?;
            if connection.each_row(|row| decoder.decode(row, out))? > 0
                && let Some(loss) =
                    connection.warnings()?.iter().find(|warning| LOSSY_WARNINGS.contains(&warning.code))
            {
                return Err(Error::data(format!(
                    "the source did not send every value whole: {}",
                    loss.message
                )));
            }
            connection.close(statement)?;
            Ok(decoder)
        })?;
        self.reading.marking.confirm_lock()?;
        let mut suspects = columns.iter().zip(decoder.saw_question_mark).filter(|(_, saw)| *saw);
        suspects.try_for_each(|(column, _)| self.check_conversion(query, &columns[0], column))
    }

    fn stream_identity(&mut self) -> Result<String> {
        Ok(format!("{} {}", crate::ENGINE, self.settings.database.as_deref().unwrap_or_default()))
    }

    fn bookmarks(&mut self, tables: &[&Table]) -> Result<Vec<String>> {
        self.snapshot_bookmarks(tables)
    }

    fn capture(&mut self, _: &str) -> Result<Box<dyn Capture>> {
        if self.server().is_oceanbase {
            return Err(rowferry_core::has_no_changes(crate::oceanbase::NAME));
        }
        Ok(Box::new(Binlog::open(self)?))
    }
}

impl MySql {
    fn result_columns(&mut self, query: &str) -> Result<Vec<Definition>> {
        self.interruptibly(|Self { connection, .. }| {
            let statement = connection.prepare(query)?;
            connection.close(statement)
        })
    }

    /// The query's columns before they are converted for us, and the id, name and width of their collations.
    fn with_own_collations(&mut self, query: &str) -> Result<(Vec<Definition>, Vec<Row>)> {
        self.execute("SET character_set_results = NULL")?;
        let results = self.result_columns(query);
        self.execute("SET character_set_results = utf8mb4")?;
        let results = results?;
        let ids: Vec<String> = results.iter().map(|result| result.collation.to_string()).collect();
        let (view, name) = match self.server().is_mariadb_from([10, 10, 1]) {
            true => ("collation_character_set_applicability", "full_collation_name"),
            false => ("collations", "collation_name"),
        };
        let collations = self.query(&format!(
            "SELECT id, {name}, maxlen FROM information_schema.{view} \
             JOIN information_schema.character_sets USING (character_set_name) WHERE id IN ({})",
            ids.join(", ")
        ))?;
        Ok((results, collations))
    }

    /// The server sends `?` for bytes that have no character, and says nothing. So where a `?` came, this looks
    /// in the same snapshot for a value that conversion gives more of them than it had.
    fn check_conversion(&mut self, query: &str, first: &Column, column: &Column) -> Result<()> {
        let [first_name, name] = [first, column].map(|column| self.dialect.quote(&column.name));
        let other_characters = |text: &str| format!("CHAR_LENGTH(REPLACE({text}, '?', ''))");
        let rows = self.query(&format!(
            "SELECT CONCAT({first_name}), HEX(LEFT({name}, 40)) FROM ({query}\n) AS q WHERE {} <> {} LIMIT 1",
            other_characters(&name),
            other_characters(&format!("CONVERT({name} USING utf8mb4)"))
        ))?;
        let Some(row) = rows.first() else { return Ok(()) };
        Err(Error::data(format!(
            "column {} ({}), row with {} = {}: the value X'{}' holds bytes that have no character in Unicode",
            column.name,
            column.column_type,
            first.name,
            Value::Number(text(row, 0).as_bytes()).display(),
            text(row, 1)
        ))
        .with_hint(format!(
            "correct the value, or copy its bytes with --columns '…, CAST({name} AS BINARY) AS {name}'"
        )))
    }
}

fn doubtful_charset(column: &Column) -> Option<Charset<'_>> {
    Declared::of(&column.column_type)?.charset().filter(|charset| !charset.always_converts())
}
