//! Asking about many tables in few round trips.

use std::collections::{BTreeMap, HashMap};

use rowferry_core::{ErrorKind, Result};
use rowferry_sql::{Dialect, Row, TableId};

use crate::protocol::Outgoing;
use crate::session::MySql;

/// What is sent before any reply is read must fit the sockets' buffers, or both ends would wait to write.
const WINDOW_BYTES: usize = 32 << 10;
/// Past this, the whole database is asked about.
const MOST_LISTED_NAMES: usize = 500;

/// For more tables, the waits are little beside the answers, which would all be held twice.
const MOST_FORESEEN_TABLES: usize = 100;

/// A query of information_schema whose rows each belong to a table.
#[derive(Clone, Copy)]
pub struct PerTable<'a> {
    pub columns: &'a str,
    pub view: &'a str,
    /// The view's columns for the table's database and name.
    pub names: [&'a str; 2],
    /// Further conditions, and the order.
    pub rest: &'a str,
}

impl<'a> PerTable<'a> {
    pub const fn new(view: &'a str, columns: &'a str) -> Self {
        Self { columns, view, names: ["table_schema", "table_name"], rest: "" }
    }
}

impl MySql {
    /// Sends at once what `work` will ask of these tables, by view and by statement, so that it waits only once.
    pub fn foreseeing<T>(
        &mut self,
        ids: &[&TableId],
        views: &[PerTable<'_>],
        statements: &[fn(String) -> String],
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if ids.len() <= MOST_FORESEEN_TABLES {
            let schemas = by_schema(ids);
            let of_views = views
                .iter()
                .flat_map(|view| schemas.iter().map(|(schema, names)| self.spell(view, schema, names)));
            let of_tables = statements
                .iter()
                .flat_map(|statement| ids.iter().map(|id| statement(self.dialect.table(id))));
            let queries: Vec<String> = of_views.chain(of_tables).collect();
            let replies = self.query_each(queries.clone())?;
            self.foreseen = queries.into_iter().zip(replies).collect();
        }
        let outcome = work(self);
        self.foreseen.clear();
        outcome
    }

    /// Sends the queries without waiting for each reply. The server's refusal of one does not stop the others.
    pub fn query_each(&mut self, queries: Vec<String>) -> Result<Vec<Result<Vec<Row>>>> {
        if let Some(replies) = queries.iter().map(|query| self.foreseen.remove(query)).collect() {
            return Ok(replies);
        }
        let mut queries = queries.into_iter().peekable();
        let window_bytes = if self.server().takes_commands_ahead { WINDOW_BYTES } else { 0 };
        self.interruptibly(|Self { connection, .. }| {
            let mut replies = Vec::new();
            while queries.peek().is_some() {
                let (mut count, mut bytes) = (0, 0);
                while let Some(query) =
                    queries.next_if(|query| count == 0 || bytes + query.len() <= window_bytes)
                {
                    (count, bytes) = (count + 1, bytes + query.len());
                    connection.start(&mut Outgoing::statement(&query))?;
                }
                for _ in 0..count {
                    replies.push(match connection.reply() {
                        Err(error) if error.kind() != ErrorKind::Server => return Err(error),
                        reply => reply.map(|reply| reply.rows),
                    });
                }
            }
            Ok(replies)
        })
    }

    /// The replies to one statement for each table, made of its quoted name.
    pub fn ask_each(
        &mut self,
        ids: &[&TableId],
        statement: impl Fn(String) -> String,
    ) -> Result<Vec<Result<Vec<Row>>>> {
        let statements: Vec<String> = ids.iter().map(|id| statement(self.dialect.table(id))).collect();
        self.query_each(statements)
    }

    /// Each table's rows, from one query for each database.
    pub fn per_table(&mut self, ids: &[&TableId], query: PerTable<'_>) -> Result<Vec<Vec<Row>>> {
        let mut found: HashMap<(&str, String), Vec<Row>> = HashMap::new();
        for (schema, names) in by_schema(ids) {
            for mut row in self.query_each(vec![self.spell(&query, schema, &names)])?.remove(0)? {
                let shown = row.pop().flatten().unwrap_or_default();
                let name = if let [only] = names[..] { only.to_owned() } else { shown };
                found.entry((schema, name)).or_default().push(row);
            }
        }
        Ok(ids
            .iter()
            .map(|id| found.get(&(&*id.schema, id.name.clone())).cloned().unwrap_or_default())
            .collect())
    }

    fn spell(&self, query: &PerTable<'_>, schema: &str, names: &[&str]) -> String {
        let PerTable { columns, view, names: [schema_column, name_column], rest } = query;
        let literals: Vec<String> = names.iter().map(|name| self.dialect.literal(name)).collect();
        // Only a plain comparison keeps MariaDB from listing the database's folder.
        let among = match &literals[..] {
            [only] => format!("AND {name_column} = {only}"),
            all if all.len() <= MOST_LISTED_NAMES => format!("AND {name_column} IN ({})", all.join(", ")),
            _ => String::new(),
        };
        format!(
            "SELECT {columns}, {name_column} FROM information_schema.{view} \
             WHERE {schema_column} = {} {among} {rest}",
            self.dialect.literal(schema)
        )
    }
}

fn by_schema<'a>(ids: &[&'a TableId]) -> BTreeMap<&'a str, Vec<&'a str>> {
    let mut schemas: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    ids.iter().for_each(|id| schemas.entry(&id.schema).or_default().push(&id.name));
    schemas
}
